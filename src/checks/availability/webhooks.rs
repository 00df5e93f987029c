use super::{exclude_by_selector, last_excluded, request_in};
use crate::checks::Context;
use crate::kube::names::{KUBE_SYSTEM, NAMESPACE_NAME_LABEL, NODES_GROUP};
use crate::kube::{Kind, Operation};
use crate::model::Object;
use crate::model::field::Field;
use crate::model::kyverno::{Body, Filter, KindSelector};
use crate::model::resources::FailurePolicy;
use crate::model::webhook::Webhook;
use crate::scope::{Attribute, Bag, Request, Scope, Test};
use crate::source::words::and_list;
use crate::source::{Fix, Safety, Severity, Span, Spanned};

const TIMEOUT_RANGE: std::ops::RangeInclusive<i64> = 1..=30;
/// The API server gives up on a write after this long, whatever the webhooks' failure policies say.
const REQUEST_DEADLINE_SECONDS: i64 = 34;
/// Controllers give each attempt to renew their leadership this long.
const LEASE_RENEWAL_SECONDS: i64 = 5;

fn webhooks<'a>(context: &Context<'a>) -> &'a [Webhook] {
    match &context.document.object {
        Object::Webhooks(configuration) => &configuration.webhooks,
        _ => &[],
    }
}

fn request(context: &Context, kind: &str, operation: Operation, namespace: &str) -> Option<Request> {
    Some(request_in(context.project, Kind::built_in(kind)?, operation, namespace))
}

fn reaches(scope: &Scope, request: Option<Request>) -> bool {
    request.is_some_and(|request| scope.can_contain(&request).is_yes())
}

pub fn blocks_own_backend(context: &mut Context) {
    for webhook in webhooks(context).iter().filter(|webhook| webhook.fails_closed().is_yes()) {
        let Some(namespace) = webhook.service_namespace.known() else { continue };
        // The backend's Pods may carry a label or a name that the webhook passes over.
        let scope = webhook.scope().replace(&|test| {
            matches!(test, Test::Is(Attribute::Name, _) | Test::Has(Bag::Labels, ..)).then_some(Scope::Unknown)
        });
        if !reaches(&scope, request(context, "Pod", Operation::Create, namespace)) {
            continue;
        }
        let (name, backend) = (&namespace.value, context.document.locate(namespace.span));
        let edit = exclude_by_selector(context.file(), &webhook.node, &[], &[name]);
        let place = if webhook.node.entry("namespaceSelector").is_some() { "namespaceSelector" } else { "rules" };
        let mut requirements = webhook.resources.namespace_selector.requirements.iter();
        let listing =
            requirements.find(|it| it.key.as_str() == Some(NAMESPACE_NAME_LABEL) && it.values.find(name).is_some());
        let span = listing.and_then(|it| it.operator.span()).unwrap_or(webhook.node.key_span(place));
        let last = last_excluded(&webhook.resources.namespace_selector).map(|span| context.document.locate(span));
        let finding = context
            .report(span, format!("this webhook must admit the Pods in `{name}`, its own included: once they are all down, none can start again"))
            .related(backend, "its backend runs here")
            .help(format!("add a `namespaceSelector` that has `{name}` in a `NotIn` on `kubernetes.io/metadata.name`"))
            .fix(Fix::of(Safety::Unsafe, format!("exclude {name}"), [edit]))
            .identified_by(webhook.name.as_str().unwrap_or_default());
        if let Some(last) = last {
            finding.related(last, "add it after this");
        }
    }
}

fn as_node(request: Request) -> Request {
    let request = request.with(Attribute::User, "system:node:worker").with_entries(Bag::Labels, None);
    request.with_keys(Bag::Groups, &[NODES_GROUP, "system:authenticated"])
}

fn reaches_leader_leases(context: &Context, scope: &Scope) -> bool {
    let as_controller = |it: Request| {
        it.with(Attribute::User, "system:kube-controller-manager").with_keys(Bag::Groups, &["system:authenticated"])
    };
    reaches(scope, request(context, "Lease", Operation::Update, KUBE_SYSTEM).map(as_controller))
}

/// What stops working while requests in this scope are refused.
fn control_plane_harm(context: &Context, scope: &Scope) -> Vec<&'static str> {
    let concerns = |kind| Kind::built_in(kind).is_some_and(|kind| scope.may_concern(kind));
    let by_node = |kind, operation, namespace| request(context, kind, operation, namespace).map(as_node);
    let status = |request: Request| request.with(Attribute::Subresource, "status");
    let harms = [
        (concerns("Node") && reaches(scope, by_node("Node", Operation::Create, "")), "no Node can register"),
        (
            concerns("Node") && reaches(scope, by_node("Node", Operation::Update, "").map(status)),
            "no Node can report its status",
        ),
        (
            concerns("Lease")
                && reaches(
                    scope,
                    by_node("Lease", Operation::Update, "kube-node-lease")
                        .map(|it| it.with_entries(Bag::Labels, Some(Vec::new()))),
                ),
            "Nodes can't renew their Leases and turn NotReady",
        ),
        (
            concerns("Lease") && reaches_leader_leases(context, scope),
            "the scheduler and the controller manager lose their Leases",
        ),
        (
            ["SubjectAccessReview", "TokenReview"]
                .into_iter()
                .any(|kind| concerns(kind) && reaches(scope, request(context, kind, Operation::Create, ""))),
            "kubelets and aggregated APIs can't check who calls them",
        ),
    ];
    harms.into_iter().filter(|(applies, _)| *applies).map(|(_, harm)| harm).collect()
}

pub fn blocks_control_plane(context: &mut Context) {
    for webhook in webhooks(context).iter().filter(|webhook| webhook.fails_closed().is_yes()) {
        let harms = control_plane_harm(context, &webhook.scope());
        if !harms.is_empty() {
            let resources = &webhook.resources;
            let culprit = resources
                .rules
                .iter()
                .find(|rule| !control_plane_harm(context, &resources.rule_scope(rule)).is_empty());
            let groups = culprit.map(|rule| context.document.locate(rule.groups.span));
            let finding = context
                .report(culprit.map_or(webhook.node.key_span("rules"), |rule| rule.resources.span), format!("while this webhook is down, {}", and_list(harms)))
                .help("leave those resources out of `rules`, or set `failurePolicy: Ignore`; a `namespaceSelector` has no effect on cluster-scoped kinds")
                .identified_by(webhook.name.as_str().unwrap_or_default());
            if let Some(groups) = groups {
                finding.related(groups, "in these groups");
            }
        }
    }
    kyverno_on_nodes(context);
}

/// Kyverno's own filters act inside Kyverno, so they are no help while it is down.
fn kyverno_on_nodes(context: &mut Context) {
    let Object::KyvernoPolicy(policy) = &context.document.object else { return };
    let is_exposed = policy.failure_policy.is_default(FailurePolicy::Fail).is_yes()
        && policy.admission.is_default(true).is_yes()
        && policy.webhook_conditions.is_unset();
    let filters = policy.rules.iter().filter(|rule| is_exposed && !matches!(rule.body, Body::Generate(_)));
    let filters: Vec<&Filter> = filters.flat_map(|rule| rule.matches.filters.iter()).collect();
    for (name, operation, harm) in [
        ("Node", "CREATE", "no Node can register, so Kyverno may have nowhere to start again"),
        ("Lease", "UPDATE", "Nodes can't renew their Leases and turn NotReady"),
    ] {
        let is_sent = |it: &&&Filter| it.operations.is_unset() || it.operations.holds(operation).is_yes();
        let is_named = |it: &&Spanned<KindSelector>| {
            it.kind.as_str() == name
                && it.subresource.as_str().is_empty()
                && Kind::built_in(name).is_some_and(|kind| it.fits(kind))
        };
        if let Some(kind) = filters.iter().filter(is_sent).flat_map(|filter| filter.kinds.iter()).find(is_named) {
            context
                .report(kind.span, format!("while Kyverno is down {harm}"))
                .help("set `spec.webhookConfiguration.failurePolicy: Ignore`")
                .identified_by(name);
        }
    }
}

pub fn timeout(context: &mut Context) {
    match &context.document.object {
        Object::KyvernoPolicy(policy) => drop(is_refused(context, &policy.timeout)),
        Object::CelPolicy(policy) => drop(is_refused(context, &policy.timeout)),
        Object::Webhooks(configuration) => {
            let before = context.findings.len();
            if configuration.mutating {
                timeouts_in_a_row(context);
            }
            let is_explained = context.findings.len() > before;
            for webhook in configuration.webhooks.iter() {
                if !is_refused(context, &webhook.timeout) && !is_explained {
                    long_timeout(context, webhook);
                }
            }
        }
        _ => {}
    }
}

fn is_refused(context: &mut Context, timeout: &Field<i64>) -> bool {
    let Some(seconds) = timeout.known().filter(|seconds| !TIMEOUT_RANGE.contains(seconds)) else { return false };
    context
        .report(seconds.span, format!("a timeout of {} seconds is refused", seconds.value))
        .help("use 1 to 30 seconds");
    true
}

fn timeout_span(webhook: &Webhook) -> Span {
    webhook.timeout.span().unwrap_or(webhook.node.key_span("name"))
}

fn reaches_pods(webhook: &Webhook) -> bool {
    let pod = Kind::built_in("Pod").map(|pod| Request::new(pod, Operation::Create, "default"));
    reaches(&webhook.scope(), pod)
}

fn long_timeout(context: &mut Context, webhook: &Webhook) {
    let Some(seconds) = webhook.timeout.or_default(Webhook::DEFAULT_TIMEOUT_SECONDS) else { return };
    if seconds >= LEASE_RENEWAL_SECONDS
        && webhook.fails_closed().is_no()
        && reaches_leader_leases(context, &webhook.scope())
    {
        let message = format!(
            "if its backend hangs, this webhook holds each Lease renewal for {seconds} seconds, and controllers lose leadership in spite of `Ignore`"
        );
        context
            .report(timeout_span(webhook), message)
            .severity(Severity::Warning)
            .help("exclude kube-system and kube-node-lease, or leave Leases out of `rules`");
    } else if seconds > Webhook::DEFAULT_TIMEOUT_SECONDS {
        context
            .report(
                timeout_span(webhook),
                format!("if its backend hangs, each request that this webhook matches waits {seconds} seconds"),
            )
            .severity(if reaches_pods(webhook) { Severity::Warning } else { Severity::Advice })
            .help("use 10 seconds or less");
    }
}

/// Mutating webhooks are called one after the other.
fn timeouts_in_a_row(context: &mut Context) {
    let is_open =
        |webhook: &&Webhook| webhook.fails_closed().is_no() && !webhook.node.conditional && reaches_pods(webhook);
    let seconds = |webhook: &Webhook| {
        webhook.timeout.or_default(Webhook::DEFAULT_TIMEOUT_SECONDS).filter(|it| TIMEOUT_RANGE.contains(it))
    };
    let in_a_row: Vec<&Webhook> = webhooks(context).iter().filter(is_open).collect();
    let total: i64 = in_a_row.iter().filter_map(|webhook| seconds(webhook)).sum();
    let (document, Some((first, others))) = (context.document, in_a_row.split_first()) else { return };
    if total > REQUEST_DEADLINE_SECONDS {
        let message = format!(
            "these webhooks are called in turn for each Pod, and their timeouts add up to {total} seconds: if they hang, the request fails after {REQUEST_DEADLINE_SECONDS} in spite of `Ignore`"
        );
        let finding =
            context.report(timeout_span(first), message).severity(Severity::Warning).help("shorten the timeouts");
        for webhook in others {
            finding.related(document.locate(timeout_span(webhook)), "and this one");
        }
    }
}
