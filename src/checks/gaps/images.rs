//! Tests of image names that admit look-alikes.

use super::prefixes::allowed_prefixes;
use crate::checks::Context;
use crate::lang::cel::{BinaryOperator, Expr, ExprKind, Literal};
use crate::lang::jmespath;
use crate::lang::pattern::{self, Key, Term};
use crate::model::expression::Expression;
use crate::model::gatekeeper::Constraint;
use crate::model::gatekeeper::Rego;
use crate::model::kyverno::{Body, Check, Condition, Conditions};
use crate::model::{Family, Object};
use crate::source::{Fix, Safety};
use crate::yaml::{Node, edit};

/// Whether a prefix ends inside a host name, so that a longer name fits it too.
pub(super) fn is_open_host(prefix: &str) -> bool {
    prefix.contains('.')
        && !prefix.ends_with(['.', '-'])
        && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte))
}

/// Registries on which anyone can take a free name.
const SHARED_REGISTRIES: [&str; 6] =
    ["docker.io", "ghcr.io", "quay.io", "gcr.io", "registry.gitlab.com", "public.ecr.aws"];
const END_WITH_SLASH: &str = "end it with `/`";

/// What else a prefix admits, if it ends inside the name of a host or of an account on a shared one.
fn lookalike(prefix: &str) -> Option<String> {
    let is_account = |name: &str| {
        name.ends_with(char::is_alphanumeric) && name.chars().all(|it| it.is_alphanumeric() || "-_".contains(it))
    };
    let ending = match prefix.split_once('/') {
        None if is_open_host(prefix) => ".example.net",
        Some((host, account)) if SHARED_REGISTRIES.contains(&host) && is_account(account) => "-x",
        _ => return None,
    };
    Some(format!("this also admits `{prefix}{ending}/…`, which anyone can own"))
}

pub fn loose_image_match(context: &mut Context) {
    let has_tag_check = context.file().slice(context.document.root().span).contains("*:*");
    let mut is_reported = false;
    for rule in context.kyverno_rules() {
        for tree in rule.patterns() {
            tree.walk(&mut |node| {
                for entry in node
                    .entries()
                    .iter()
                    .filter(|entry| matches!(Key::parse(&entry.key), key if key.name == "image" && !key.is_condition()))
                {
                    image_pattern(context, &entry.value, has_tag_check, &mut is_reported);
                }
            });
        }
        for check in rule.checks() {
            let Check::Deny(conditions) = check else { continue };
            allow_lists(conditions).for_each(|node| allowed_glob(context, node, node.as_str().unwrap_or_default()));
        }
        if let Body::VerifyImages(entries) = &rule.body {
            entries.iter().for_each(|entry| keyless(context, &entry.node));
        }
    }
    if let Some(policy) = context.cel_policy() {
        keyless(context, policy.spec.get("attestors"));
    }
    if let Object::Constraint(constraint) = &context.document.object {
        in_parameters(context, constraint);
    }
    for expression in admitting_expressions(context) {
        for (argument, message, help) in tests_that_admit(expression).into_iter().filter_map(image_test) {
            let span = context.span_in(&expression.node, argument.span);
            context.report(span, message).help(help);
        }
    }
}

fn in_parameters(context: &mut Context, constraint: &Constraint) {
    let (document, parameters) = (context.document, constraint.spec.get("parameters"));
    if !parameters.any(&mut |node| node.as_str().and_then(lookalike).is_some()) {
        return;
    }
    let [template] = context.project.nearest_definitions(document, &Family::ConstraintKind, &document.header.kind)[..]
    else {
        return;
    };
    let Object::ConstraintTemplate(template) = &template.object else { return };
    let Some(tree) = template.rego.as_ref().and_then(Rego::tree) else { return };
    for given in allowed_prefixes(tree).iter().map(|name| parameters.at(name)) {
        for node in given.items().iter().chain([given]) {
            let prefix = node.as_str().unwrap_or_default();
            if let Some(message) = lookalike(prefix) {
                let fix = Fix::of(Safety::Unsafe, END_WITH_SLASH, [edit::replace_text(node, &format!("{prefix}/"))]);
                context
                    .report(node.span, message)
                    .label("the template takes this as a prefix")
                    .help(END_WITH_SLASH)
                    .fix(fix);
            }
        }
    }
}

/// A policy's match condition is not among them: where that is loose, more is checked.
pub(super) fn admitting_expressions<'a>(context: &Context<'a>) -> Vec<&'a Expression> {
    let variables = context.programs().into_iter().flat_map(|program| program.variables.iter());
    match context.document.object {
        Object::CelException(_) => context.expressions(),
        _ => variables.map(|named| &named.expression).chain(context.validations()).collect(),
    }
}

/// The calls that stand under no negation, where a loose test admits too much.
pub(super) fn tests_that_admit(expression: &Expression) -> Vec<&Expr> {
    let (mut pending, mut calls) = (Vec::from_iter(expression.tree()), Vec::new());
    while let Some(part) = pending.pop() {
        calls.extend(matches!(part.kind, ExprKind::Call { .. }).then_some(part));
        let is_false = |it: &Expr| it.kind == ExprKind::Literal(Literal::Bool(false));
        let is_negation = match &part.kind {
            ExprKind::Binary { operator: BinaryOperator::Equal, right, .. } => is_false(right),
            kind => matches!(kind, ExprKind::Not(_)),
        };
        if !is_negation {
            pending.extend(part.children());
        }
    }
    calls
}

fn allowed_glob(context: &mut Context, node: &Node, glob: &str) {
    let host = glob.strip_prefix('*').and_then(|rest| Some(rest.split_once('/')?.0));
    let domain = host.map(|it| it.trim_start_matches('.')).filter(|it| is_open_host(it));
    if let Some((host, message)) = glob.strip_suffix('*').and_then(|prefix| Some((prefix, lookalike(prefix)?))) {
        let text = node.as_str().unwrap_or_default().replace(glob, &format!("{host}/*"));
        let fix = Fix::of(Safety::Unsafe, END_WITH_SLASH, [edit::replace_text(node, &text)]);
        context.report(node.span, message).suggest(Some(format!("{host}/*"))).fix(fix);
    } else if let Some(domain) = domain {
        context
            .report(
                node.span,
                format!("`*` also fits `/`, so this admits `example.net/a.{domain}/…`, which anyone can own"),
            )
            .help("name each host");
    }
}

/// The values of conditions that deny every image but those.
fn allow_lists(conditions: &Conditions) -> impl Iterator<Item = &Node> {
    let is_image = |key: &str| {
        let path = key.split("||").next().unwrap_or(key).trim_end();
        path.ends_with(".image") || path.ends_with(".reference")
    };
    let is_allow_list = move |it: &&Condition| {
        it.operator.known().is_some_and(|operator| operator.value.is_negative())
            && it.key.as_str().and_then(jmespath::sole_variable).is_some_and(is_image)
    };
    conditions.iter().filter(is_allow_list).flat_map(Condition::values)
}

fn image_pattern(context: &mut Context, node: &Node, has_tag_check: bool, is_reported: &mut bool) {
    let Some(text) = node.as_str() else { return };
    for term in pattern::alternatives(text).into_iter().flatten() {
        match term {
            Term::Is(glob) => allowed_glob(context, node, glob),
            Term::IsNot("*:latest") if !has_tag_check && !std::mem::replace(is_reported, true) => {
                context
                    .report(node.span, "an image without a tag also means `latest`, and passes this")
                    .help("write `*:* & !*:latest`");
            }
            _ => {}
        }
    }
}

fn image_test(part: &Expr) -> Option<(&Expr, String, &'static str)> {
    let ExprKind::Call { target: Some(target), function, arguments } = &part.kind else { return None };
    let (argument, text) = arguments
        .first()
        .and_then(|it| Some((it, it.as_string()?)))
        .filter(|_| target.path().is_some_and(|path| path.last() == Some(&"image")))?;
    let plain = text.replace("[.]", ".").replace("\\.", ".");
    let names_host = plain.trim_start_matches('^').split('/').next().is_some_and(is_open_host);
    match function.as_str() {
        "startsWith" => Some((argument, lookalike(text)?, END_WITH_SLASH)),
        "matches" | "contains" if names_host && !text.starts_with('^') => Some((
            argument,
            "this is found anywhere in the name, so another registry passes by having it in its path".into(),
            "anchor it with `^`, or use `startsWith`",
        )),
        "matches" => Some((argument, lookalike(plain.trim_start_matches('^'))?, END_WITH_SLASH)),
        _ => None,
    }
}

fn keyless(context: &mut Context, tree: &Node) {
    tree.walk(&mut |node| {
        let is_open = |key: &str, spellings: &[&str]| {
            node.get(key).as_str().is_some_and(|it| spellings.contains(&it)).then(|| node.get(key).span)
        };
        let open =
            is_open("subject", &["*", "https://github.com/*"]).or(is_open("subjectRegExp", &[".*", ".+", "^.*$"]));
        if let Some(span) = open.filter(|_| node.get("additionalExtensions").is_absent()) {
            context
                .report(span, "anyone can get a certificate from a public issuer, so this accepts anyone's signature")
                .help("name the workflow or the account that signs");
        }
    });
}
