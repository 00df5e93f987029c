//! The rules that can judge a payload, in either language.

use std::cell::OnceCell;

use super::json_rule::Prepared;
use crate::eval::validating_policy::on_payload;
use crate::eval::{Cluster, Finish, LoadError, Outcome};
use crate::model::cel_policy::Flavor;
use crate::model::json_policy::{JsonPolicy, JsonRule};
use crate::model::{Document, Object};
use crate::source::Text;
use crate::source::words::closest;
use crate::yaml::Node;

pub(super) struct Rule<'a> {
    pub policy: &'a Document,
    pub name: Text,
    /// Its part of the policy.
    pub written: &'a Node,
    pub blocking: bool,
    pub language: Language<'a>,
}

pub(super) enum Language<'a> {
    Assertions(Prepared<'a>),
    /// With the run's exceptions, and a copy of the policy for each of its validations.
    Cel(Vec<&'a Document>, OnceCell<Vec<Document>>),
}

impl<'a> Rule<'a> {
    pub fn load(policy: &'a Document, documents: &[&'a Document]) -> Result<Vec<Rule<'a>>, LoadError> {
        Ok(match &policy.object {
            Object::JsonPolicy(model) => {
                validate(policy, model)?;
                let rule = |rule: &'a JsonRule| Rule {
                    policy,
                    name: rule.name.as_str().unwrap_or_default().into(),
                    written: &rule.node,
                    blocking: true,
                    language: Language::Assertions(Prepared::new(rule, policy)),
                };
                model.rules.iter().map(rule).collect()
            }
            Object::CelPolicy(model)
                if model.flavor == Flavor::Validating && model.json_mode.is_default(false).is_no() =>
            {
                let exceptions = documents.iter().copied().filter(|it| matches!(it.object, Object::CelException(_)));
                let language = Language::Cel(exceptions.collect(), OnceCell::new());
                vec![Rule {
                    policy,
                    name: Text::default(),
                    written: &model.spec,
                    blocking: !model.denies().is_no(),
                    language,
                }]
            }
            _ => Vec::new(),
        })
    }

    /// A pass, a skip or each failure. Nothing, if the rule does not apply.
    pub fn run(&self, data: &Node, cluster: &Cluster) -> Vec<Finish> {
        let (exceptions, copies) = match &self.language {
            Language::Assertions(rule) => return rule.run(data, cluster),
            Language::Cel(exceptions, copies) => (exceptions, copies),
        };
        let run = |policy| on_payload(policy, exceptions, data, cluster).map(|verdict| verdict.finish);
        let Some(first) = run(self.policy) else { return Vec::new() };
        if first.outcome != Outcome::Fail {
            return vec![first];
        }
        // Kyverno stops at the first failure. Showing the later ones saves a round of planning for each.
        let copies = copies.get_or_init(|| {
            let alone = |it: &Node| self.policy.root().with_at(&["spec", "validations"], Node::list([it.clone()]));
            let later = self.written.get("validations").items().iter().skip(1);
            later.filter_map(|validation| self.policy.with_root(alone(validation), false)).collect()
        });
        let key = super::blame::key(&first);
        let later =
            copies.iter().filter_map(run).filter(|it| it.outcome == Outcome::Fail && super::blame::key(it) != key);
        [first].into_iter().chain(later).collect()
    }

    pub fn identifier(&self, data: &Node, cluster: &Cluster) -> Option<String> {
        match &self.language {
            Language::Assertions(rule) => rule.identifier(data, cluster),
            Language::Cel(..) => None,
        }
    }

    /// A message for a finish that owes nothing to the payload.
    pub fn plain_message(&self, finish: &Finish) -> String {
        let mut message = None;
        self.written.walk(&mut |node| {
            let holds_cause = finish.cause.as_ref().is_some_and(|cause| node.span.contains(cause.span));
            message = message.or(node.get("message").as_str().filter(|_| holds_cause));
        });
        match finish.outcome {
            Outcome::Fail => message.unwrap_or("the rule is not met").trim().to_owned(),
            Outcome::Error => "the error is not shown, since it may quote a sensitive value".to_owned(),
            Outcome::NotEvaluated => "something that is not at hand".to_owned(),
            Outcome::Pass | Outcome::Skip => String::new(),
        }
    }
}

/// What kyverno-json refuses to load, or can never run.
fn validate(document: &Document, policy: &JsonPolicy) -> Result<(), LoadError> {
    let refuse = |span, message: String| Err(LoadError { location: document.locate(span), message });
    let only = |node: &Node, keys: &[&str]| match node.entries().iter().find(|it| !keys.contains(&it.key.as_str())) {
        Some(entry) => {
            let meant = closest(&entry.key, keys.iter().copied()).map(|it| format!(": did you mean `{it}`?"));
            refuse(entry.key.span, format!("there is no field `{}` here{}", *entry.key, meant.unwrap_or_default()))
        }
        None => Ok(()),
    };
    only(document.root().get("spec"), &["rules"])?;
    if policy.rules.is_empty() || !policy.rules.complete {
        return refuse(
            document.name_span(),
            "`spec.rules` must be a list of rules that no template decides".to_owned(),
        );
    }
    for rule in policy.rules.iter() {
        only(&rule.node, &["name", "context", "match", "exclude", "identifier", "feedback", "assert"])?;
        rule.node.get("context").items().iter().try_for_each(|entry| only(entry, &["name", "variable"]))?;
        for part in rule.parts() {
            only(&part.node, &["any", "all"])?;
            if part.any.is_unset() && part.all.is_unset() {
                return refuse(
                    rule.node.key_span("name"),
                    "`assert`, `match` and `exclude` each need `any` or `all`".to_owned(),
                );
            }
        }
        for entry in rule.asserts.node.children().flat_map(Node::items) {
            only(entry, &["check", "message"])?;
            if entry.get("check").is_absent() {
                return refuse(entry.span, "an assertion needs a `check`".to_owned());
            }
        }
    }
    Ok(())
}
