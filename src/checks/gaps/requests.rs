//! Subresources and operations that a check leaves out.

use super::coverage::{MAX_RELATED_BYTES, first_read, validates};
use crate::checks::Context;
use crate::checks::paths::{self, Matched};
use crate::kube::Kind;
use crate::model::cel_policy::CelPolicy;
use crate::model::expression::Expression;
use crate::model::kyverno::{KindSelector, Rule};
use crate::model::resources::ResourceRule;
use crate::source::{Severity, Span};

const SCALING: &str = "`kubectl scale` and autoscalers change `replicas`";
const DEBUGGING: &str = "`kubectl debug` adds containers";
const CONTENT: [&str; 5] = ["spec", "labels", "annotations", "data", "rules"];

pub fn unchecked_requests(context: &mut Context) {
    paths::check(context);
    let rules = context.kyverno_rules();
    if rules.iter().all(|rule| rule.matches.node.is_fully_known()) {
        let is_scale = |kind: &KindSelector| kind.kind.as_str() == "Scale" || kind.subresource.matches("scale");
        let sees_scaling = rules.iter().any(|rule| rule.matches.kinds().any(|it| is_scale(it)));
        rules.iter().for_each(|rule| in_rule(context, rule, sees_scaling));
    }
    let is_judged =
        |policy: &&CelPolicy| policy.runs_at_admission().is_yes() && policy.constraints.node.is_fully_known();
    if let Some(policy) = context.cel_policy().filter(is_judged).filter(|_| validates(context)) {
        in_cel_policy(context, policy);
    }
}

fn in_rule(context: &mut Context, rule: &Rule, sees_scaling: bool) {
    if rule.validate().is_none() {
        return;
    }
    let reads = |names: &[&str]| {
        let mut named = context.reads.iter().filter(|read| read.found.is_some() && names.contains(&read.name.as_str()));
        named.any(|read| rule.node.span.contains(read.span(context.file())))
    };
    let named = |names: &[&str]| rule.matches.kinds().find(|it| names.contains(&it.kind.as_str()));
    let scaled = named(&["Deployment", "StatefulSet", "ReplicaSet"]).filter(|_| !sees_scaling && reads(&["replicas"]));
    let filters = &rule.matches.filters;
    let is_create_only = filters.iter().all(|filter| filter.operations.texts().eq(["CREATE"]));
    let can_change = || {
        rule.matches.kinds().filter_map(|it| Kind::built_in(it.kind.as_str())).any(is_mutable) && reads(&CONTENT)
            || named(&["Pod"]).is_some() && reads(&["ephemeralContainers"])
    };
    if let Some(filter) = filters.first().filter(|_| is_create_only && can_change()) {
        only_create(context, filter.operations.span);
    }
    if let Some(kind) = scaled {
        let scale = format!("{}/scale", kind.kind.as_str());
        context
            .report(kind.span, format!("{SCALING} through `{scale}`, which no rule of this policy matches"))
            .severity(Severity::Advice)
            .help(format!("match `{scale}` too"));
    }
}

fn in_cel_policy(context: &mut Context, policy: &CelPolicy) {
    let rules = &policy.constraints.rules;
    let is_create_only = rules
        .iter()
        .all(|rule| rule.operations.texts().eq(["CREATE"]) && !rule.resources.texts().any(|it| it.contains('/')));
    let reads_debuggers =
        first_read(context, "ephemeralContainers").is_some() && !reads_only_what_debuggers_lack(context);
    if let Some(rule) = rules.first().filter(|_| is_create_only) {
        let reads_content = context.reads.iter().any(|read| CONTENT.contains(&read.name.as_str()));
        let kinds = Matched::by_resources(context, &policy.constraints).kinds;
        if reads_content && kinds.iter().any(|kind| is_mutable(kind) || kind.name == "Pod" && reads_debuggers) {
            only_create(context, rule.operations.span);
        }
    } else if reads_debuggers {
        missing_subresource(context, policy, &["pods"], ("ephemeralcontainers", DEBUGGING));
    }
    let is_update_only =
        |it: &ResourceRule| it.operations.texts().eq(["UPDATE"]) && !it.resources.texts().any(|it| it.contains('/'));
    let is_about_change = |it: &&Expression| {
        it.tree().is_none_or(|tree| tree.any(&mut |part| matches!(part.as_ident(), Some("oldObject" | "request"))))
    };
    if let Some(rule) =
        rules.first().filter(|_| rules.iter().all(is_update_only) && first_read(context, "spec").is_some())
        && !context.expressions().iter().any(is_about_change)
    {
        context
            .report(rule.operations.span, "only UPDATE is checked, so an object can be created with what this forbids")
            .severity(Severity::Advice)
            .help("add CREATE");
    }
    if first_read(context, "replicas").is_some() {
        missing_subresource(context, policy, &["deployments", "statefulsets", "replicasets"], ("scale", SCALING));
    }
}

/// The API server refuses these fields in an ephemeral container.
fn reads_only_what_debuggers_lack(context: &Context) -> bool {
    let is_lacked = |name: &str| matches!(name, "ports" | "resources" | "lifecycle") || name.ends_with("Probe");
    let of_containers = context.reads.iter().filter(|read| read.parent.is_container());
    let mut fields = of_containers.map(|read| read.name.as_str()).filter(|name| *name != "name").peekable();
    fields.peek().is_some() && fields.all(is_lacked)
}

fn is_mutable(kind: &Kind) -> bool {
    kind.name != "Pod" && kind.name != "Job" && kind.operations.len() > 1
}

fn only_create(context: &mut Context, operations: Span) {
    context
        .report(operations, "only CREATE is checked, so an object can be created in order and changed afterwards")
        .severity(Severity::Advice)
        .help("add UPDATE");
}

fn missing_subresource(context: &mut Context, policy: &CelPolicy, parents: &[&str], (subresource, way): (&str, &str)) {
    let listed = || policy.constraints.rules.iter().flat_map(|rule| rule.resources.iter());
    // It may have a policy of its own in the same file.
    let file = Some(context.file().text()).filter(|text| text.len() <= MAX_RELATED_BYTES).unwrap_or_default();
    let is_covered = |parent: &str| {
        let exact = format!("{parent}/{subresource}");
        let wild = [format!("{parent}/*"), format!("*/{subresource}"), "*/*".into()];
        file.lines().any(|line| line.split('#').next().is_some_and(|code| code.contains(&exact)))
            || listed().any(|it| it.as_str() == exact || wild.contains(&it.to_string()))
    };
    if let Some(parent) = listed().find(|it| parents.contains(&it.as_str()) && !is_covered(it)) {
        let path = format!("{}/{subresource}", parent.value);
        let help = match policy.flavor.is_native() || parent.as_str() != "pods" {
            true => format!("add `{path}`, with UPDATE"),
            false => format!("match `{path}` with UPDATE in a second policy, since here it would turn autogen off"),
        };
        // A policy that only reports loses nothing, as background scans see the result.
        let is_scanned = !policy.flavor.is_native() && !policy.denies().is_yes();
        context
            .report(parent.span, format!("{way} through `{path}`, which this policy does not match"))
            .advice_if(is_scanned)
            .help(help);
    }
}
