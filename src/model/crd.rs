use std::sync::OnceLock;

use crate::kube::{Table, TableWriter};
use crate::yaml::Node;

/// A CustomResourceDefinition. Its schema is read when first asked for.
#[derive(Debug)]
pub struct Crd {
    root: Node,
    table: OnceLock<Table>,
}

impl Crd {
    pub(super) fn new(root: &Node) -> Crd {
        Crd { root: root.clone(), table: OnceLock::new() }
    }

    /// Whether its kind or its plural starts with this, in any case.
    pub fn starts_with(&self, stem: &str) -> bool {
        let mut names =
            ["spec.names.kind", "spec.names.plural"].into_iter().filter_map(|path| self.root.at(path).as_str());
        names.any(|name| name.get(..stem.len()).is_some_and(|start| start.eq_ignore_ascii_case(stem)))
    }

    pub fn table(&self) -> &Table {
        self.table.get_or_init(|| {
            let mut writer = TableWriter::default();
            writer.add_crd(&self.root);
            writer.finish()
        })
    }
}
