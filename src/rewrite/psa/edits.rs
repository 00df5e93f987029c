//! The labels for one policy, as edits to the project's Namespaces.

use std::sync::Arc;

use super::namespaces::{Namespaces, as_written};
use super::{plan, study};
use crate::apply::empty_cluster;
use crate::checks::Settings;
use crate::convert::psa::{Labels, label_entries};
use crate::model::{Document, Family};
use crate::project::View;
use crate::source::{Edit, SourceFile, is_test_material};
use crate::yaml::edit::{self, New};
use crate::yaml::to_yaml;

#[derive(Default)]
pub struct LabelEdits {
    pub namespaces: usize,
    pub files: Vec<(Arc<SourceFile>, Vec<Edit>)>,
    /// The manifests of namespaces that the project does not declare.
    pub new_documents: Vec<String>,
}

/// `None` if no namespace gets labels, or one can't be edited.
pub fn label_edits<'a>(
    project: &'a View<'a>,
    document: &'a Arc<Document>,
    settings: &'a Settings,
) -> Option<LabelEdits> {
    let cluster = empty_cluster(settings);
    let studied = [study(project, document, settings, (&cluster, &[]))?];
    let plan = plan::plan(&studied, Namespaces::of(project, &|_| false), &[], cluster.kubernetes());
    let mut all = LabelEdits::default();
    for site in plan.sites.iter().filter(|site| site.labels.iter().any(Option::is_some)) {
        if site.namespace.labels.is_none() {
            all.namespaces += 1;
            all.new_documents.push(to_yaml(&site.namespace.labelled(site.labels)));
            continue;
        }
        let declarations = project.definitions(&Family::Namespace, &site.namespace.name).into_iter();
        let mut is_changed = false;
        for declared in declarations.filter(|it| !is_test_material(it.file.path(), project.root())) {
            let edits = relabel(declared, site.labels)?;
            is_changed |= !edits.is_empty();
            match all.files.iter_mut().find(|(file, _)| file.path() == declared.file.path()) {
                Some((_, earlier)) => earlier.extend(edits),
                None => all.files.extend((!edits.is_empty()).then(|| (declared.file.clone(), edits))),
            }
        }
        all.namespaces += usize::from(is_changed);
    }
    (all.namespaces > 0).then_some(all)
}

fn relabel(namespace: &Document, labels: Labels) -> Option<Vec<Edit>> {
    let root = as_written(namespace);
    let (written, mut edits, mut missing) = (root.at("metadata.labels"), Vec::new(), Vec::new());
    for (key, value) in label_entries(labels) {
        match written.entry(&key) {
            Some(entry) if entry.value.is_same_as(&value) => {}
            Some(entry) => edits.push(edit::replace_text(&entry.value, value.as_str()?)?),
            None => missing.push((key, New::of(&value)?)),
        }
    }
    if !missing.is_empty() {
        edits.push(match written.is_map() {
            true => edit::extend(&namespace.file, written, New::Map(missing))?,
            false => edit::insert(&namespace.file, &root, &["metadata", "labels"], New::Map(missing))?,
        });
    }
    Some(edits)
}
