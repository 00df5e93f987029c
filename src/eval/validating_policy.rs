//! Kyverno's ValidatingPolicy, with its copies for controllers and its exceptions.

use std::sync::OnceLock;

use jiff::Timestamp;

use super::program::{Bindings, decisive, under};
use super::{Admission, Cluster, Evaluator, Finish, Loaded, Membership, Outcome, Semantics, Verdict};
use crate::kube::pod_template_path;
use crate::lang::Fault;
use crate::lang::cel::Dialect;
use crate::lang::jmespath::with_floats;
use crate::model::cel_policy::{CelException, CelPolicy, Flavor};
use crate::model::resources::{FailurePolicy, exactly_or_all};
use crate::model::{Document, Object};
use crate::scope::{Attribute, Scope, Truth};
use crate::source::Text;
use crate::yaml::{Node, Style, Value};

const PRIORITY_LABEL: &str = "polex.kyverno.io/priority";

struct Policy<'a> {
    document: &'a Document,
    model: &'a CelPolicy,
    /// The policy as it is written, and then its copies.
    variants: Vec<Variant>,
    exceptions: Vec<(&'a Document, &'a CelException)>,
}

struct Variant {
    scope: Scope,
    /// The keys that lead to the Pod template, for a copy.
    template: Option<&'static [&'static str]>,
    copy: OnceLock<CelPolicy>,
}

pub fn load<'a>(documents: &[&'a Document], cluster: &Cluster) -> Loaded<'a> {
    let policies = documents.iter().filter_map(|document| Policy::of(document, documents, cluster));
    Ok(policies.filter(|it| !it.is_for_payloads()).map(|it| Box::new(it) as Box<dyn Evaluator>).collect())
}

/// The verdict of a policy in JSON mode, and `None` for any other document. `documents` holds its exceptions.
pub fn on_payload<'a>(
    document: &'a Document,
    documents: &[&'a Document],
    payload: &Node,
    cluster: &Cluster,
) -> Option<Verdict<'a>> {
    let policy = Policy::of(document, documents, cluster).filter(Policy::is_for_payloads)?;
    // Kyverno reads every number of a JSON file as a double, but not those of YAML.
    let object = if payload.style == Style::Block { payload.clone() } else { with_floats(payload) };
    let (finish, exceptions) =
        policy.run(policy.model, Bindings::without_request(cluster).with("object", object), cluster);
    Some(Verdict {
        policy: document,
        rule: Text::default(),
        blocking: !policy.model.denies().is_no(),
        finish,
        exceptions,
    })
}

/// The controllers that get a copy, by the way to their Pod template.
fn copies(model: &CelPolicy, kyverno: u32) -> Vec<(&'static [&'static str], Scope)> {
    let has_copies = match model.has_autogen(Some(kyverno)) {
        Truth::No => return Vec::new(),
        truth => Scope::when(truth),
    };
    let operations =
        model.constraints.rules.any(|rule| rule.operations.any(|it| exactly_or_all(Attribute::Operation, it)));
    let shared = Scope::all([
        has_copies,
        operations,
        Scope::equals(Attribute::Subresource, ""),
        model.constraints.namespace_selector.namespace_scope(),
    ]);
    let mut copies: Vec<(&[&str], Scope)> = Vec::new();
    for (kind, path) in model.controllers().filter_map(|kind| Some((kind, pod_template_path(&kind.name)?))) {
        let scope = Scope::equals(Attribute::Group, &kind.group).intersect(Scope::equals(Attribute::Kind, &kind.name));
        match copies.iter_mut().find(|(known, _)| *known == path) {
            Some((_, known)) => *known = known.clone().union(scope),
            None => copies.push((path, scope)),
        }
    }
    copies.into_iter().map(|(path, scope)| (path, scope.intersect(shared.clone()))).collect()
}

/// Kyverno makes a copy by replacing text, in messages and string literals too.
fn moved(node: &Node, template: &str, kyverno: u32) -> Node {
    let Some(text) = node.as_str() else { return node.map_children(|child| moved(child, template, kyverno)) };
    let mut text = text.to_owned();
    for root in ["object", "oldObject"] {
        for field in ["spec", "metadata"] {
            text = text.replace(&format!("{root}.{field}"), &format!("{root}.{template}.{field}"));
        }
        if kyverno >= 19 {
            text =
                text.replace(&format!("{root}.{template}.metadata.namespace"), &format!("{root}.metadata.namespace"));
        }
    }
    node.with_value(Value::Str(text.into()))
}

impl<'a> Policy<'a> {
    fn of(document: &'a Document, documents: &[&'a Document], cluster: &Cluster) -> Option<Policy<'a>> {
        let Object::CelPolicy(model) = &document.object else { return None };
        if !matches!(model.flavor, Flavor::Validating | Flavor::ImageValidating) {
            return None;
        }
        // The Kyverno CLI applies a namespaced policy everywhere.
        let home = match model.namespaced && cluster.semantics == Semantics::Cluster {
            true => document
                .meta
                .namespace
                .scope(Scope::Everything, |name| Scope::equals(Attribute::Namespace, name))
                .intersect(Scope::namespaced()),
            false => Scope::Everything,
        };
        let seen = home.subtract(cluster.skipped_by_kyverno.clone());
        let variant =
            |template, scope: Scope| Variant { scope: scope.intersect(seen.clone()), template, copy: OnceLock::new() };
        let mut variants = vec![variant(None, model.constraints.scope())];
        variants.extend(copies(model, cluster.kyverno()).into_iter().map(|(path, scope)| variant(Some(path), scope)));
        let exception = |candidate: &&'a Document| {
            let Object::CelException(exception) = &candidate.object else { return None };
            let expiry = exception.spec.get("expiresAt").as_str().and_then(|text| text.parse::<Timestamp>().ok());
            let is_expired = cluster.kyverno() >= 19 && expiry.is_some_and(|expiry| expiry < cluster.now);
            let is_named = exception.names(&document.header.kind, document.written_name());
            (is_named && !is_expired).then_some((*candidate, &**exception))
        };
        Some(Policy { document, model, variants, exceptions: documents.iter().filter_map(exception).collect() })
    }

    fn is_for_payloads(&self) -> bool {
        self.model.json_mode.is_default(false).is_no()
    }

    fn run(&self, model: &CelPolicy, bindings: Bindings, cluster: &Cluster) -> (Finish, Vec<&'a Document>) {
        let ignores_errors = model.failure_policy.is_default(FailurePolicy::Fail).is_no();
        let holds = |bindings: &Bindings, conditions| match bindings.matches(conditions) {
            Err(Fault::Error(_)) if ignores_errors => Ok(false),
            other => other,
        };
        let (mut matched, mut unexcepted) = (Vec::new(), Ok(true));
        for &(document, exception) in &self.exceptions {
            match holds(&bindings, &exception.conditions) {
                Ok(true) => matched.push((document, exception)),
                Ok(false) => {}
                Err(needs @ Fault::Needs(_)) => unexcepted = Err(needs),
                Err(fault) => return (Finish::from(fault).caused_by(document, exception.conditions.span), Vec::new()),
            }
        }
        let documents: Vec<&Document> = matched.iter().map(|(document, _)| *document).collect();
        let whole = matched.iter().filter(|(_, exception)| exception.waives_in_part.is_no()).count();
        if whole > 0 && (whole == matched.len() || cluster.kyverno() >= 19) {
            return (excepted(&documents), documents);
        }
        let waived =
            |key| Node::list(matched.iter().flat_map(|(_, it)| it.spec.get(key).items()).map(Node::without_spans));
        let waivers = Node::map([("allowedImages", waived("images")), ("allowedValues", waived("allowedValues"))]);
        let bindings = bindings.with("exceptions", waivers);
        let validate = || match model.flavor {
            Flavor::ImageValidating => Fault::needs("signatures and attestations from an image registry").into(),
            _ => match bindings.run(&model.program, self.document) {
                failure if failure.outcome != Outcome::Fail => failure,
                failure => bindings.annotation_error(&model.program, self.document).unwrap_or(failure),
            },
        };
        let finish = decisive(under(unexcepted, || under(holds(&bindings, &model.conditions), || vec![validate()])));
        let documents = if finish.outcome == Outcome::Pass { documents } else { Vec::new() };
        (finish.caused_by(self.document, model.conditions.span), documents)
    }
}

/// The first exception of the highest priority says how it is reported.
fn excepted(exceptions: &[&Document]) -> Finish {
    let priority = |it: &&&Document| {
        it.meta.labels.value(PRIORITY_LABEL).as_str().and_then(|it| it.parse::<u64>().ok()).unwrap_or(0)
    };
    let result = exceptions.iter().rev().max_by_key(priority).and_then(|it| it.root().at("spec.reportResult").as_str());
    Finish::new(if result == Some("pass") { Outcome::Pass } else { Outcome::Skip }, "an exception applies")
}

impl<'a> Evaluator<'a> for Policy<'a> {
    fn evaluate(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>) {
        let Policy { document, model, .. } = *self;
        for variant in &self.variants {
            let membership = admission.membership_of_either(&variant.scope);
            if membership == Membership::Outside {
                continue;
            }
            let copy = |path: &[&str]| {
                CelPolicy::read(&moved(&model.spec, &path.join("."), cluster.kyverno()), model.flavor, model.namespaced)
            };
            let running = variant.template.map_or(model, |path| variant.copy.get_or_init(|| copy(path)));
            let home = model.namespaced.then(|| document.meta.namespace.as_str().unwrap_or(&admission.namespace));
            let (finish, exceptions) =
                self.run(running, Bindings::new(admission, cluster, Dialect::Kyverno).within(home), cluster);
            // A policy that only scans in the background still reports.
            let blocking = !model.denies().is_no() && !model.runs_at_admission().is_no();
            let verdict = |finish| Verdict { policy: document, rule: Text::default(), blocking, finish, exceptions };
            verdicts.extend(finish.given(&membership).map(verdict));
        }
    }

    fn rules(&self) -> Vec<(&'a Document, Text)> {
        vec![(self.document, Text::default())]
    }
}
