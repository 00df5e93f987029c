//! Kyverno's ClusterPolicy and Policy.

mod operators;
mod pattern;
mod request;
mod rule;
mod scalar;
mod substitution;
mod validate;
mod variables;

pub use scalar::fits as fits_pattern;

use std::collections::HashMap;

use request::Request;
use rule::ReadyRule;
use variables::Variables;
pub use variables::with_variable;

use super::{Admission, Cluster, Evaluator, Loaded, Membership, Outcome, Semantics, Verdict};
use crate::model::kyverno::{Body, Exception, ExceptionEntry, Policy};
use crate::model::{Document, Object};
use crate::scope::{Attribute, Scope};
use crate::source::Text;

type Exceptions<'a> = Vec<(&'a Document, &'a Exception, &'a ExceptionEntry)>;

/// All the policies of a run, which share what is derived from each request.
struct Engine<'a> {
    policies: Vec<ReadyPolicy<'a>>,
}

struct ReadyPolicy<'a> {
    document: &'a Document,
    policy: &'a Policy,
    reach: Scope,
    rules: Vec<ReadyRule<'a>>,
}

pub fn load<'a>(documents: &[&'a Document], cluster: &Cluster) -> Loaded<'a> {
    let mut exceptions: HashMap<&str, Exceptions> = HashMap::new();
    for document in documents {
        let Object::Exception(exception) = &document.object else { continue };
        for entry in exception.entries.iter() {
            exceptions.entry(entry.policy.as_str().unwrap_or_default()).or_default().push((document, exception, entry));
        }
    }
    let ready = |document: &&'a Document| match &document.object {
        Object::KyvernoPolicy(policy) => Some(ReadyPolicy::new(document, policy, &exceptions, cluster)),
        _ => None,
    };
    Ok(vec![Box::new(Engine { policies: documents.iter().filter_map(ready).collect() })])
}

impl<'a> ReadyPolicy<'a> {
    fn new(
        document: &'a Document,
        policy: &'a Policy,
        exceptions: &HashMap<&str, Exceptions<'a>>,
        cluster: &Cluster,
    ) -> ReadyPolicy<'a> {
        let namespace = policy.namespaced.is_yes().then(|| document.meta.namespace.as_str().unwrap_or("default"));
        let key = namespace.into_iter().chain([document.written_name()]).collect::<Vec<_>>().join("/");
        let exceptions = exceptions.get(key.as_str()).cloned().unwrap_or_default();
        let has_copies = policy.rules.iter().any(|rule| !policy.autogen.copies(rule).is_empty());
        let written = || {
            let deciding = policy.rules.iter().filter(|rule| !matches!(rule.body, Body::Mutate(_) | Body::Generate(_)));
            deciding.filter(|rule| !has_copies || !rule.name.as_str().is_some_and(|name| name.starts_with("autogen-")))
        };
        let copies =
            written().flat_map(|rule| policy.autogen.copies(rule).into_iter().map(move |copy| (rule, Some(copy))));
        let rules = written().map(|rule| (rule, None)).chain(copies);
        let own_namespace = |name| Scope::namespaced().intersect(Scope::equals(Attribute::Namespace, name));
        let reach = match namespace {
            _ if document.meta.namespace.is_unknown() && !policy.namespaced.is_no() => Scope::Unknown,
            Some(name) => own_namespace(name),
            None => Scope::Everything,
        };

        let rules =
            rules.map(|(rule, copy)| ReadyRule::new((document, policy), (rule, copy), &exceptions, cluster.semantics));
        ReadyPolicy { document, policy, reach, rules: rules.collect() }
    }

    fn evaluate(&self, request: &Request, verdicts: &mut Vec<Verdict<'a>>) {
        let reach = request.admission.membership(&self.reach);
        if reach == Membership::Outside {
            return;
        }
        for verdict in self.rules.iter().filter_map(|rule| rule.evaluate(request, &reach)) {
            let is_applied = matches!(verdict.finish.outcome, Outcome::Pass | Outcome::Fail);
            verdicts.push(verdict);
            if is_applied && self.policy.stops_at_first_rule.or_default(false) == Some(true) {
                return;
            }
        }
    }
}

impl<'a> Evaluator<'a> for Engine<'a> {
    fn evaluate(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>) {
        let is_skipped = cluster.semantics == Semantics::Cluster
            && cluster.skipped_by_kyverno.contains(admission.matching()).is_yes();
        if !is_skipped {
            let request = Request::new(admission, cluster);
            self.policies.iter().for_each(|policy| policy.evaluate(&request, verdicts));
        }
    }

    fn rules(&self) -> Vec<(&'a Document, Text)> {
        let of_policy = |policy: &ReadyPolicy<'a>| {
            let written = policy.rules.iter().filter(|rule| !rule.is_copy());
            written.map(|rule| (policy.document, rule.name.clone())).collect::<Vec<_>>()
        };
        self.policies.iter().flat_map(of_policy).collect()
    }
}
