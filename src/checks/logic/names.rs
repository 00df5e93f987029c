//! Names that nothing can have.

use crate::checks::Context;
use crate::kube::Kind;
use crate::kube::names::{ACCOUNT_FORM, FREELY_NAMED_KINDS, NO_USER, is_dns_label, is_no_user};
use crate::model::Object;
use crate::model::field::{Names, literal};
use crate::model::kyverno::{Filter, KindSelector, Rule};
use crate::source::Severity;
use crate::yaml::Node;

pub fn impossible_name(context: &mut Context) {
    for filter in context.kyverno_matches().into_iter().flat_map(|matching| matching.filters.iter()) {
        namespaces(context, &filter.namespaces);
        objects(context, filter);
        let users = filter.subjects.iter().filter(|subject| subject.kind.as_str() == Some("User"));
        for name in users.filter_map(|user| user.name.known()).filter(|name| is_no_user(name)) {
            context.report(name.span, NO_USER).severity(Severity::Warning).help(ACCOUNT_FORM);
        }
        let groups = filter.subjects.iter().filter(|subject| subject.kind.as_str() == Some("Group"));
        for name in groups.filter_map(|group| group.name.known()).filter(|it| it.starts_with("system:serviceaccount:"))
        {
            context
                .report(name.span, "no group has this name: it is a ServiceAccount's, as a user")
                .severity(Severity::Warning)
                .help("write `kind: User`, or name the group `system:serviceaccounts:NAMESPACE`");
        }
        for subject in filter.subjects.iter().filter(|subject| subject.kind.as_str() == Some("ServiceAccount")) {
            if let Some(name) = subject.name.known().filter(|name| name.contains(':')) {
                let meant = name.rsplit(':').next().unwrap_or_default();
                let fix = context.respelling(name.span, meant);
                context.report(name.span, "Kyverno puts `system:serviceaccount:` and the namespace before this name itself, so it matches nobody").suggest(Some(meant)).fix(fix);
            }
        }
    }
    images(context);
    match &context.document.object {
        Object::Webhooks(configuration) => {
            let names = configuration.webhooks.iter().filter_map(|webhook| webhook.service_name.known());
            for name in names.filter(|name| name.split('.').count() > 1 && name.split('.').all(is_dns_label)) {
                let meant = name.split('.').next();
                context.report(name.span, "this is a host's name, and a Service's has no dots").suggest(meant);
            }
        }
        Object::KyvernoPolicy(policy) => {
            let own = policy
                .rules
                .iter()
                .filter_map(Rule::validate)
                .flat_map(|validate| validate.enforcement.overrides.iter());
            policy.enforcement.overrides.iter().chain(own).for_each(|entry| namespaces(context, &entry.namespaces));
        }
        Object::Constraint(constraint) => {
            [&constraint.namespaces, &constraint.excluded_namespaces].into_iter().for_each(|it| namespaces(context, it))
        }
        _ => {}
    }
    for rule in context.match_resources().into_iter().flat_map(|it| it.rules.iter().chain(it.excluded.iter())) {
        for name in rule.names.iter().filter(|name| name.contains('*')) {
            context
                .report(name.span, "`resourceNames` has no wildcards, so this matches no object")
                .help("test the name in a match condition");
        }
    }
}

fn objects(context: &mut Context, filter: &Filter) {
    let is_free = |it: &KindSelector| {
        Kind::built_in(it.kind.as_str()).is_none_or(|kind| FREELY_NAMED_KINDS.contains(&kind.name.as_str()))
    };
    let is_strict = !filter.kinds.is_empty() && filter.kinds.has(|it| is_free(it)).is_no();
    for name in filter.names.iter() {
        let is_operator = name.starts_with(['!', '^']);
        let severity = match name.contains('/') || is_strict && (is_operator || name.contains(['|', ','])) {
            true => Severity::Error,
            false if is_operator => Severity::Warning,
            false => continue,
        };
        context
            .report(name.span, "this is taken letter by letter, so it fits no object's name")
            .severity(severity)
            .help("a name is a glob, with only `*` and `?`: list each one, and use `exclude` to negate");
    }
}

fn namespaces(context: &mut Context, names: &Names) {
    // `<name>` and names in capitals are left for somebody to fill in.
    for name in names
        .iter()
        .filter(|name| !name.is_empty() && !name.contains(['<', '_']) && !is_dns_label(&name.replace(['*', '?'], "x")))
    {
        let help = match () {
            _ if name.starts_with('!') => "there is no negation here: use `exclude`",
            _ if name.contains([',', ' ', '|']) => "list each namespace on its own",
            _ if name.contains(['.', '^', '$', '[', '(', '+']) => {
                "this is a glob, not a regular expression: use only `*` and `?`"
            }
            _ => "a namespace's name has only lower-case letters, digits and `-`",
        };
        context.report(name.span, format!("no namespace can be called `{}`", name.value)).help(help);
    }
}

/// The globs that choose the images to verify.
fn images(context: &mut Context) {
    let entries = context.kyverno_rules().iter().flat_map(|rule| rule.node.get("verifyImages").items());
    let listed = entries.flat_map(|entry| entry.get("imageReferences").items());
    let in_cel = context.cel_policy().into_iter().flat_map(|it| it.spec.get("matchImageReferences").items());
    for node in listed.chain(in_cel.map(|reference| reference.get("glob"))).collect::<Vec<&Node>>() {
        let help = match literal(node) {
            Some(glob) if glob.starts_with('^') || glob.ends_with('$') || glob.contains("/.*") => {
                "this is a glob, not a regular expression"
            }
            Some(glob) if glob.ends_with('/') => "end it with `*`",
            _ => continue,
        };
        context.report(node.span, "no image has such a name, so this verifies none").help(help);
    }
}
