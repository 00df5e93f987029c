//! The fields that Kyverno rules set to a fixed value or demand one of, so that rules can be compared without
//! comparing each with every other.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Demand, Topic, View};
use crate::lang::jmespath::is_dynamic;
use crate::lang::pattern::{Anchor, Key};
use crate::model::kyverno::{Check, Patch, Rule};
use crate::model::{Document, Object};
use crate::yaml::Node;

pub(super) type FixedFields = HashMap<(PathBuf, String), Vec<FixedField>>;

#[derive(Clone)]
pub struct FixedField {
    pub document: Arc<Document>,
    rule: usize,
    pub value: Node,
}

impl FixedField {
    pub fn rule(&self) -> Option<&Rule> {
        match &self.document.object {
            Object::KyvernoPolicy(policy) => policy.rules.get(self.rule),
            _ => None,
        }
    }

    /// The dotted paths and scalar values that a rule sets or demands, whatever the object holds.
    pub fn of(rule: &Rule) -> Vec<(String, &Node)> {
        let tree =
            match (rule.mutate().map(|it| (&it.patch, it.targets.is_unset())), rule.validate().map(|it| &it.check)) {
                (Some((Patch::StrategicMerge(tree), true)), _) | (_, Some(Check::Pattern(tree))) => tree,
                _ => return Vec::new(),
            };
        let has_condition =
            tree.any(&mut |node| node.entries().iter().any(|entry| Key::parse(&entry.key).is_condition()));
        let mut pending = if has_condition || !rule.preconditions.node.is_absent() {
            Vec::new()
        } else {
            vec![(String::new(), tree)]
        };
        let mut fields = Vec::new();
        while let Some((path, node)) = pending.pop() {
            for entry in node.entries().iter().filter(|entry| !entry.value.conditional) {
                if let Key { anchor: None | Some(Anchor::Equality | Anchor::Add), name } = Key::parse(&entry.key) {
                    let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
                    let is_fixed = entry.value.as_bool().is_some()
                        || entry.value.as_int().is_some()
                        || entry.value.as_str().is_some_and(|text| !is_dynamic(text));
                    if is_fixed { fields.push((path, &entry.value)) } else { pending.push((path, &entry.value)) }
                }
            }
        }
        fields
    }
}

impl<'a> View<'a> {
    /// The rules beside a document, in its folder, that fix a field. Other folders are often other environments.
    pub fn fixing(&self, document: &Document, field: &str) -> &'a [FixedField] {
        let folder = |document: &Document| document.file.path().parent().unwrap_or(self.root()).to_owned();
        self.demand(Demand::Beside(Topic::KyvernoPolicy, folder(document)));
        let fields = self.project.fixed_fields.get_or_init(|| {
            let mut fields = FixedFields::new();
            for document in self.project.documents.iter().flatten().filter(|document| !document.partial) {
                let Object::KyvernoPolicy(policy) = &document.object else { continue };
                for (index, rule) in policy.rules.iter().enumerate() {
                    for (path, value) in FixedField::of(rule) {
                        let field = FixedField { document: document.clone(), rule: index, value: value.clone() };
                        fields.entry((folder(document), path)).or_default().push(field);
                    }
                }
            }
            fields
                .values_mut()
                .for_each(|list| list.sort_by(|one, other| one.document.file.path().cmp(other.document.file.path())));
            fields
        });
        fields.get(&(folder(document), field.to_owned())).map_or(&[], Vec::as_slice)
    }
}
