//! Mutations are not run. A verdict that one of them may change is therefore none.

use super::{Admission, Cluster, Finish, Outcome, Semantics, Verdict};
use crate::kube::pod_security::{CONTROLS, pod_of};
use crate::kube::{Operation, POD_CONTROLLERS};
use crate::lang::cel::{Expr, ExprKind};
use crate::lang::jmespath::has_word;
use crate::lang::pattern::{Anchor, Key};
use crate::model::cel_policy::{CelPolicy, Flavor};
use crate::model::kyverno::{Patch, copy_names};
use crate::model::{Document, Object};
use crate::scope::{Attribute, Scope};
use crate::source::{Span, Text};
use crate::yaml::{self, Node};

pub struct Mutation<'a> {
    document: &'a Document,
    rule: Text,
    place: Span,
    scope: Scope,
    /// Merge patches, which change only what differs, and whether they are for the Pod of a controller too.
    merges: (Vec<&'a Node>, bool),
    /// The fields that other patches write.
    fields: Vec<Text>,
}

pub fn load<'a>(documents: &[&'a Document], cluster: &Cluster) -> Vec<Mutation<'a>> {
    let skipped =
        if cluster.semantics == Semantics::Cluster { cluster.skipped_by_kyverno.clone() } else { Scope::Nothing };
    let writing = || Scope::operations(&[Operation::Create, Operation::Update]);
    let mut mutations = Vec::new();
    for &document in documents {
        match &document.object {
            Object::KyvernoPolicy(policy) => {
                for (rule, mutate) in policy
                    .rules
                    .iter()
                    .filter_map(|rule| Some((rule, rule.mutate().filter(|it| it.targets.is_empty())?)))
                {
                    let scope = Scope::all([
                        policy.reach(&document.meta),
                        policy.selected_by(rule),
                        rule.preconditions_scope(),
                        writing(),
                    ]);
                    let mut mutation = Mutation {
                        document,
                        rule: rule.name.as_str().unwrap_or_default().into(),
                        place: rule.node.key_span("mutate"),
                        scope: scope.subtract(skipped.clone()),
                        merges: (Vec::new(), !policy.autogen.copies(rule).is_empty()),
                        fields: Vec::new(),
                    };
                    mutation.add(&mutate.patch);
                    mutations.push(mutation);
                }
            }
            Object::CelPolicy(policy) if matches!(policy.flavor, Flavor::Mutating | Flavor::MutatingAdmission) => {
                let scope = cel_scope(policy, cluster.kyverno()).subtract(if policy.flavor.is_native() {
                    Scope::Nothing
                } else {
                    skipped.clone()
                });
                let mut fields = Vec::new();
                policy
                    .effects
                    .iter()
                    .filter_map(|it| it.expression().tree())
                    .for_each(|tree| cel_fields(tree, &mut fields));
                let (place, merges) = (policy.spec.key_span("mutations"), (Vec::new(), false));
                mutations.push(Mutation { document, rule: Text::default(), place, scope, merges, fields });
            }
            _ => {}
        }
    }
    mutations
}

fn cel_scope(policy: &CelPolicy, kyverno: u32) -> Scope {
    let controllers = Scope::any(POD_CONTROLLERS.map(|kind| Scope::equals(Attribute::Kind, kind)));
    policy.scope().union(Scope::all([
        Scope::when(policy.has_autogen(Some(kyverno))),
        controllers,
        policy.constraints.filters(),
    ]))
}

/// The last key of a JSON pointer.
fn pointed_at(pointer: &str) -> Option<Text> {
    let is_key = |step: &&str| step.starts_with(|it: char| it.is_alphabetic());
    pointer.rsplit('/').find(is_key).map(|key| key.replace("~1", "/").into())
}

fn cel_fields(tree: &Expr, fields: &mut Vec<Text>) {
    let is_leaf =
        |value: &Expr| !value.any(&mut |part| matches!(part.kind, ExprKind::Struct { .. } | ExprKind::Map(_)));
    tree.walk(&mut |part| match &part.kind {
        ExprKind::Struct { name, .. } if name == "JSONPatch" => {
            part.walk(&mut |text| fields.extend(text.as_string().filter(|it| it.starts_with('/')).and_then(pointed_at)))
        }
        ExprKind::Struct { fields: set, .. } => fields.extend(
            set.iter()
                .filter(|(name, value)| name.value != "name" && is_leaf(value))
                .map(|(name, _)| name.value.clone()),
        ),
        ExprKind::Map(pairs) => fields.extend(pairs.iter().filter_map(|(key, _)| key.as_string().map(Text::from))),
        _ => {}
    });
}

/// Adds the keys of the scalars that a merge patch may change in a value.
fn merged_fields(patch: &Node, value: &Node, fields: &mut Vec<Text>) {
    for entry in patch.entries() {
        let key = Key::parse(&entry.key);
        let old = value.get(key.name);
        match entry.value.children().any(|child| child.is_map()) || entry.value.is_map() {
            _ if key.is_condition() || key.name == "name" || key.anchor == Some(Anchor::Add) && old.is_present() => {}
            false if old.is_same_as(&entry.value) => {}
            false => fields.push(key.name.into()),
            true => {
                fields.extend((old.is_absent() && entry.value.is_list()).then(|| key.name.into()));
                merged_fields(&entry.value, old, fields);
            }
        }
    }
    for item in patch.items() {
        let olds = if value.items().is_empty() { std::slice::from_ref(value) } else { value.items() };
        olds.iter().for_each(|old| merged_fields(item, old, fields));
    }
}

impl<'a> Mutation<'a> {
    fn add(&mut self, patch: &'a Patch) {
        match patch {
            Patch::StrategicMerge(merge) => self.merges.0.push(merge),
            Patch::Foreach(entries) => entries.iter().for_each(|entry| self.add(&entry.body)),
            Patch::Json(text) => {
                let operations = yaml::parse(text.as_str().unwrap_or_default(), &Node::is_list).trees;
                for operation in operations.iter().flat_map(|tree| tree.root.items()) {
                    self.fields.extend(operation.get("path").as_str().and_then(pointed_at));
                    merged_fields(operation.get("value"), &Node::NULL, &mut self.fields);
                }
            }
            Patch::Unread => {}
        }
    }

    /// Reports itself as not evaluated, and with it each verdict of a rule that names a field which it may change.
    pub fn cast_doubt(&self, admission: &Admission, verdicts: &mut Vec<Verdict<'a>>) {
        if self.scope.can_contain(admission.matching()).is_no() {
            return;
        }
        let pod = pod_of(&admission.object, &admission.kind.name).filter(|_| self.merges.1);
        let mut fields = self.fields.clone();
        self.merges.0.iter().for_each(|patch| merged_fields(patch, pod.unwrap_or(&admission.object), &mut fields));
        for verdict in
            verdicts.iter_mut().filter(|it| it.finish.outcome != Outcome::NotEvaluated && it.exceptions.is_empty())
        {
            if let Some(field) = fields.iter().find(|field| reads(verdict, field)) {
                let needs = format!("the mutation of `{field}` by `{}`", self.document.written_name());
                verdict.finish = Finish { outcome: Outcome::NotEvaluated, message: needs, ..verdict.finish.clone() };
            }
        }
        let finish = Finish::new(Outcome::NotEvaluated, "a mutation to be run").caused_by(self.document, self.place);
        verdicts.push(Verdict {
            policy: self.document,
            rule: self.rule.clone(),
            blocking: false,
            finish,
            exceptions: Vec::new(),
        });
    }
}

/// Whether a verdict may rest on a field of this name.
fn reads(verdict: &Verdict, field: &str) -> bool {
    let is_control = || CONTROLS.iter().flat_map(|control| control.restrictions).any(|it| has_word(it.path, field));
    let names = |node: &Node| {
        let deciding = ["validate", "preconditions", "context", "validations", "variables", "matchConditions"];
        deciding.iter().any(|key| {
            node.get(key).without("message").any(&mut |part| {
                part.as_str().is_some_and(|text| has_word(text, field))
                    || part.entries().iter().any(|it| has_word(&it.key, field))
            })
        })
    };
    match &verdict.policy.object {
        Object::KyvernoPolicy(policy) => {
            let is_meant = |name: &str| name == verdict.rule || copy_names(name).contains(&verdict.rule);
            let mut rules = policy.rules.iter().filter(|rule| rule.name.as_str().is_some_and(is_meant));
            rules.any(|rule| names(&rule.node) || rule.node.at("validate.podSecurity").is_present() && is_control())
        }
        Object::CelPolicy(policy) => names(&policy.spec),
        Object::Constraint(_) => verdict.finish.cause.as_ref().is_some_and(|cause| has_word(cause.file.text(), field)),
        _ => is_control(),
    }
}
