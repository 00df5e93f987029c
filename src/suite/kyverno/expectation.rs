//! One entry of `results`.

use crate::apply::Resource;
use crate::eval::{LoadError, Outcome, Verdict};
use crate::model::cel_policy::Flavor;
use crate::model::kyverno::{Body, copy_names};
use crate::model::{Document, Header, Object};
use crate::source::words::closest;
use crate::source::{Span, Text};
use crate::suite::inputs::{Inputs, text};
use crate::suite::{Case, Status};
use crate::yaml::Node;

const FIELDS: &str = "policy rule result status kind namespace resource resources[] resourceSpecs[] patchedResource \
    patchedResources generatedResource cloneSourceResource isValidatingAdmissionPolicy isMutatingAdmissionPolicy \
    isValidatingPolicy isDeletingPolicy isImageValidatingPolicy isGeneratingPolicy isMutatingPolicy";

/// The results that can be expected. `warn` is the failure of a policy that is not scored.
const RESULTS: [(&str, Outcome); 5] = [
    ("pass", Outcome::Pass),
    ("fail", Outcome::Fail),
    ("warn", Outcome::Fail),
    ("error", Outcome::Error),
    ("skip", Outcome::Skip),
];

pub struct Expectation {
    node: Node,
    pub policy: Text,
    pub rule: Text,
    word: &'static str,
    outcome: Outcome,
    /// Of the result.
    pub span: Span,
}

/// The rule that an expectation is about.
pub struct Target<'a> {
    pub document: &'a Document,
    /// As the policy writes it. Empty for a policy without rules.
    pub rule: &'a str,
}

/// A resource that an expectation names.
pub struct Named {
    pub name: Text,
    pub span: Span,
    /// Places among the suite's resources.
    pub found: Vec<usize>,
}

impl Expectation {
    pub fn read(inputs: &Inputs, node: &Node) -> Result<Expectation, LoadError> {
        let node = inputs.fields(node, FIELDS)?;
        let key = if node.get("result").is_absent() && node.get("status").is_present() { "status" } else { "result" };
        let span = node.entry(key).map_or(node.key_span("policy"), |entry| entry.key.span.to(entry.value.span));
        let known = RESULTS.into_iter().find(|(word, _)| node.get(key).as_str() == Some(word));
        let (word, outcome) =
            known.ok_or_else(|| inputs.error(span, "`result` must be pass, fail, warn, error or skip"))?;
        Ok(Expectation { policy: text(node.get("policy")), rule: text(node.get("rule")), word, outcome, span, node })
    }

    /// Or else how each of its cases ends.
    pub fn target<'a>(&self, documents: &[&'a Document]) -> Result<Target<'a>, (Status, String)> {
        let unsupported = |what| Err((Status::Unsupported, format!("{what} is not run")));
        let written = |keys: &[&str]| keys.iter().any(|key| !text(self.node.get(key)).is_empty());
        if written(&["patchedResource", "patchedResources"]) {
            return unsupported("mutation");
        } else if written(&["generatedResource"]) {
            return unsupported("generation");
        }
        let name = self.policy.rsplit('/').next().unwrap_or_default();
        let policies =
            documents.iter().filter(|it| matches!(it.object, Object::KyvernoPolicy(_) | Object::CelPolicy(_)));
        let is_flagged = |it: &&&Document| self.node.get(&format!("is{}", it.header.kind)).as_bool() == Some(true);
        let is_at_home = |it: &&&Document| {
            self.policy.split_once('/').is_some_and(|(namespace, _)| it.meta.namespace.as_str() == Some(namespace))
        };
        let named = policies.clone().filter(|it| it.written_name() == name).rev();
        let Some(&document) = named.max_by_key(|it| (is_flagged(it), is_at_home(it))) else {
            let hint = hint(name, policies.map(|it| it.written_name()));
            return Err((Status::Failed, format!("the suite has no policy `{name}`{hint}")));
        };
        match &document.object {
            Object::CelPolicy(policy) => match policy.flavor {
                Flavor::Validating | Flavor::ValidatingAdmission => Ok(Target { document, rule: "" }),
                Flavor::Mutating | Flavor::MutatingAdmission => unsupported("mutation"),
                Flavor::Generating => unsupported("generation"),
                Flavor::Deleting => unsupported("deletion"),
                Flavor::ImageValidating => unsupported("image verification"),
            },
            Object::KyvernoPolicy(policy) => {
                let rules = policy.rules.iter().filter_map(|rule| Some((rule.name.as_str()?, &rule.body)));
                let original = rules.clone().find(|(name, _)| copy_names(name).contains(&self.rule));
                match original.or_else(|| rules.clone().find(|(name, _)| *name == self.rule)) {
                    Some((_, Body::Mutate(_))) => unsupported("mutation"),
                    Some((_, Body::Generate(_))) => unsupported("generation"),
                    Some((_, Body::VerifyImages(_))) => unsupported("image verification"),
                    Some((rule, _)) => Ok(Target { document, rule }),
                    None => {
                        let hint = hint(&self.rule, rules.map(|(name, _)| name));
                        Err((Status::Failed, format!("the policy has no rule `{}`{hint}", self.rule)))
                    }
                }
            }
            _ => unsupported("this kind of policy"),
        }
    }

    /// Where it names none, it is about every resource. `kind` only tells resources of one name apart.
    pub fn resources(&self, all: &[Resource], by_name: impl Fn(&str) -> Vec<usize>) -> Vec<Named> {
        let kind = text(self.node.get("kind"));
        let field = |index: usize, path| text(all[index].root.at(path));
        let find = |name: &str, namespace: &str, kind: &str| {
            let mut found = by_name(name);
            found.retain(|&index| namespace.is_empty() || field(index, "metadata.namespace") == namespace);
            let is_of_kind = |index: &usize| field(*index, "kind") == kind;
            if found.iter().any(is_of_kind) {
                found.retain(is_of_kind);
            }
            found
        };
        let names = self.node.get("resources").items().iter().chain(self.node.entry("resource").map(|it| &it.value));
        let by_text = names.map(|node| {
            let (written, namespace) = (text(node), text(self.node.get("namespace")));
            let (namespace, name) = written.split_once('/').unwrap_or((&namespace, &written));
            Named { found: find(name, namespace, &kind), name: written, span: node.span }
        });
        let by_spec = self.node.get("resourceSpecs").items().iter().map(|spec| {
            let [name, namespace, kind, group] = ["name", "namespace", "kind", "group"].map(|key| text(spec.get(key)));
            let mut found = find(&name, &namespace, &kind);
            found.retain(|&index| Header::read(&all[index].root).group == group);
            Named { found, name, span: spec.key_span("name") }
        });
        let named: Vec<Named> = by_text.chain(by_spec).collect();
        if named.is_empty() {
            vec![Named { name: kind, span: self.span, found: (0..all.len()).collect() }]
        } else {
            named
        }
    }

    /// The worst verdict of its rule, or of the rule's copies unless it names one of them.
    pub fn verdict<'v, 'a>(&self, target: &Target, verdicts: &'v [Verdict<'a>]) -> Option<&'v Verdict<'a>> {
        let copies = copy_names(&self.rule);
        let is_meant = |it: &&Verdict| target.rule.is_empty() || it.rule == self.rule || copies.contains(&it.rule);
        let own = verdicts.iter().filter(|it| std::ptr::eq(it.policy, target.document));
        own.filter(is_meant).max_by_key(|it| it.finish.outcome)
    }

    pub fn judge(&self, case: Case, verdict: Option<&Verdict>) -> Case {
        let expected = format!("expected `{}`, but", self.word);
        let Some(Verdict { finish, policy, .. }) = verdict else {
            return match self.outcome > Outcome::Pass {
                true => case.ending(Status::Failed, format!("{expected} the rule does not apply to this resource")),
                false => case.ending(Status::Passed, "the rule does not apply to this resource"),
            };
        };
        let is_scored = policy.meta.annotations.value("policies.kyverno.io/scored").as_str() != Some("false");
        let instead = match finish.outcome {
            Outcome::NotEvaluated => return case.ending(Status::Unsupported, format!("it needs {}", finish.message)),
            outcome if outcome == self.outcome && (self.word != "warn" || !is_scored) => return case,
            Outcome::Pass => return case.ending(Status::Failed, format!("{expected} the rule passes")),
            Outcome::Skip => "is skipped",
            Outcome::Error => "ends in an error",
            Outcome::Fail => "fails",
        };
        case.ending(
            Status::Failed,
            format!("{expected} the rule {instead}: {}", finish.message).trim_end_matches([':', ' ']),
        )
    }
}

fn hint<'a>(wrong: &str, names: impl Iterator<Item = &'a str>) -> String {
    closest(wrong, names).map(|meant| format!(" (did you mean `{meant}`?)")).unwrap_or_default()
}
