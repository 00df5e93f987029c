//! The names by which documents refer to each other.

use super::field::Field;
use super::{Document, Object};
use crate::lang::Glob;
use crate::source::{Span, Text};

/// A family of names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    /// ClusterPolicy and Policy.
    KyvernoPolicy,
    /// One of the kinds that are written in CEL.
    CelPolicy(Text),
    /// The constraint kinds that templates define.
    ConstraintKind,
    Namespace,
    /// Services, ConfigMaps and other ordinary resources of one kind.
    Resource(Text),
    /// Named by their file.
    AdmissionConfiguration,
}

/// A place that defines a name or refers to one.
#[derive(Clone, Debug)]
pub struct Symbol {
    pub family: Family,
    /// A pattern where a template or a kustomization decides part of it.
    pub name: Glob,
    pub span: Span,
}

impl Document {
    pub fn definition(&self) -> Option<Symbol> {
        let family = match &self.object {
            Object::KyvernoPolicy(_) => Family::KyvernoPolicy,
            Object::CelPolicy(_) => Family::CelPolicy(self.header.kind.clone()),
            Object::Namespace(_) => Family::Namespace,
            Object::Resource => Family::Resource(self.header.kind.clone()),
            Object::AdmissionConfiguration(_) => {
                let name = Glob::exact(self.file.path().file_name()?.to_str()?);
                return Some(Symbol { family: Family::AdmissionConfiguration, name, span: self.name_span() });
            }
            Object::ConstraintTemplate(template) => {
                return self.symbol(
                    Family::ConstraintKind,
                    &template.kind,
                    template.spec.at("crd.spec.names.kind").span,
                );
            }
            _ => return None,
        };
        self.symbol(family, &self.meta.name, self.meta.node.get("name").span)
    }

    pub fn references(&self) -> Vec<Symbol> {
        let unlisted =
            |family, complete: bool| (!complete).then(|| Symbol { family, name: Glob::any(), span: Span::EMPTY });
        match &self.object {
            Object::Exception(exception) => (exception.entries.iter())
                .filter_map(|entry| {
                    let symbol =
                        self.symbol(Family::KyvernoPolicy, &entry.policy, entry.node.get("policyName").span)?;
                    Some(
                        entry
                            .policy_name()
                            .map_or(symbol.clone(), |(_, name)| Symbol { name: Glob::exact(name), ..symbol }),
                    )
                })
                .chain(unlisted(Family::KyvernoPolicy, exception.entries.complete))
                .collect(),
            Object::CelException(exception) => (exception.policies.iter())
                .filter_map(|policy| {
                    let kind = policy.kind.as_str().unwrap_or("ValidatingPolicy");
                    self.symbol(Family::CelPolicy(kind.into()), &policy.name, Span::EMPTY)
                })
                .collect(),
            Object::Binding(binding) => {
                let family = Family::CelPolicy(binding.policy_kind().into());
                self.symbol(family, &binding.policy_name, binding.spec.get("policyName").span).into_iter().collect()
            }
            Object::Constraint(_) => {
                let kind = self.root().get("kind");
                self.symbol(Family::ConstraintKind, &Field::name(kind), kind.span).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// What its name may turn out as once a template or a kustomization is through with it.
    pub fn name_pattern(&self) -> Glob {
        pattern_of(self.written_name())
    }

    fn symbol(&self, family: Family, name: &Field<Text>, span: Span) -> Option<Symbol> {
        match name {
            Field::Absent => None,
            Field::Known(name) => Some(Symbol { family, name: Glob::exact(name), span: name.span }),
            Field::Unknown => Some(Symbol { family, name: pattern_of(self.file.slice(span)), span }),
        }
    }
}

/// What a name may turn out as, judging by the text around its actions. Plain text may get a prefix or suffix.
fn pattern_of(written: &str) -> Glob {
    let written = written.trim_matches(['"', '\'']);
    let pattern = match (written.find(['{', '$']), written.rfind(['}', ')'])) {
        (Some(first), Some(last)) if first < last => format!("*{}*{}*", &written[..first], &written[last + 1..]),
        (None, None) => format!("*{written}*"),
        _ => "*".to_owned(),
    };
    Glob::Pattern(pattern.into())
}
