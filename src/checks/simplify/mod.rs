//! Rules that need no policy engine.

mod vap;

pub use vap::replaceable_by_vap;

use super::Context;
use crate::convert::{Dialect, Job};
use crate::model::Object;

pub fn replaceable_by_psa(context: &mut Context) {
    let document = context.document;
    let (Object::KyvernoPolicy(policy), false) = (&document.object, document.partial) else { return };
    let job = Job { document, project: context.project, config: &context.settings.config, dialect: Dialect::Vap };
    for rule in policy.rules.iter() {
        let Some(labels) = job.labels_for(policy, rule) else { continue };
        let labels: String = labels.lines().map(|line| format!("\n  {line}")).collect();
        context
            .report(rule.node.get("validate").key_span("podSecurity"), "this rule needs no policy engine: Pod Security Admission applies the same standard from namespace labels")
            .help(format!("`admitlint convert --to psa` labels each namespace that the rule covers:{labels}\nlabels cover no future namespace, and reject Pods but not their controllers"));
    }
}
