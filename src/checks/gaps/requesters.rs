//! Exemptions of the accounts that create Pods on everybody's behalf.

use crate::checks::Context;
use crate::kube::{Kind, Operation};
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::kyverno::Side;
use crate::scope::{Attribute, Request};

const CONTROLLERS: [&str; 5] = [
    "replicaset-controller",
    "daemon-set-controller",
    "statefulset-controller",
    "job-controller",
    "replication-controller",
];
const MESSAGE: &str = "this account creates the Pods of everybody's workloads, so exempting it exempts them all";

fn is_controller(user: &str) -> bool {
    user.strip_prefix("system:serviceaccount:kube-system:").is_some_and(|name| CONTROLLERS.contains(&name))
        || user == "system:kube-controller-manager"
}

pub fn exempts_controller(context: &mut Context) {
    let exempt = PodSecurityConfiguration::of(&context.document.object)
        .map(|settings| settings.exempt_usernames.items)
        .unwrap_or_default();
    for user in exempt.iter().filter(|user| is_controller(user)) {
        context.report(user.span, MESSAGE).help("exempt the namespace that needs it");
    }
    let Some(pod) = Kind::built_in("Pod") else { return };
    for rule in context
        .kyverno_rules()
        .iter()
        .filter(|rule| rule.validate().is_some() && rule.matches.kinds().any(|kind| kind.is_pod()))
    {
        for (filter, subject) in
            rule.excludes.filters.iter().flat_map(|filter| filter.subjects.iter().map(move |it| (filter, it)))
        {
            let Some(name) = subject.name.known() else { continue };
            let user = if subject.kind.as_str() == Some("ServiceAccount") {
                format!("system:serviceaccount:{}:{}", subject.namespace.as_str().unwrap_or_default(), name.value)
            } else {
                name.to_string()
            };
            if is_controller(&user)
                && filter
                    .scope(Side::Policy)
                    .contains(&Request::new(pod, Operation::Create, "default").with(Attribute::User, &user))
                    .is_yes()
            {
                context.report(name.span, MESSAGE).help("exclude the namespace or the workload that needs it");
            }
        }
    }
}
