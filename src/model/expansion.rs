//! Gatekeeper's ExpansionTemplate, with which constraints see the objects that a controller is going to make.

use super::field::{Field, List, Names};
use crate::kube::{ApiVersion, Kind};
use crate::source::Text;
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub struct Expansion {
    /// Each entry's groups, versions and kinds.
    apply_to: List<[Names; 3]>,
    source: Field<Text>,
    generated: Node,
    /// Replaces that of each constraint.
    pub action: Field<Text>,
}

impl Expansion {
    pub(super) fn read(spec: &Node) -> Expansion {
        let names = |entry: &Node| ["groups", "versions", "kinds"].map(|key| Names::names(entry.get(key)));
        Expansion {
            apply_to: List::maps(spec.get("applyTo"), names),
            source: Field::name(spec.get("templateSource")),
            generated: spec.get("generatedGVK").clone(),
            action: Field::name(spec.get("enforcementAction")),
        }
    }

    pub fn generated_kind(&self) -> Option<&str> {
        self.generated.get("kind").as_str()
    }

    /// What it makes of an object of a kind that it applies to, without a namespace.
    pub fn expand(&self, kind: &Kind, object: &Node) -> Option<Node> {
        let fits = |lists: &[Names; 3]| {
            lists.iter().zip([&kind.group, &kind.version, &kind.name]).all(|(names, own)| names.find(own).is_some())
        };
        let template =
            Some(object.at(self.source.as_str()?)).filter(|it| it.is_map() && self.apply_to.iter().any(fits))?;
        let [group, version, name] =
            ["group", "version", "kind"].map(|key| self.generated.get(key).as_str().unwrap_or_default());
        let api_version = ApiVersion { group, version }.to_string();
        let own_name = format!("{}-{name}", object.at("metadata.name").as_str().unwrap_or_default()).to_lowercase();
        let typed = template.with("apiVersion", api_version).with("kind", name);
        Some(typed.with_at(&["metadata", "name"], own_name.into()))
    }
}
