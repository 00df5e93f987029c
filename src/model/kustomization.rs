//! What changes manifests on their way to a cluster: Kustomize's and Flux's kustomizations.
//!
//! A Chainsaw test is read as one too, since like a kustomization it names files that are not whole objects.

use super::Header;
use super::field::Names;
use crate::source::{SourceFile, Text};
use crate::yaml::Node;

#[derive(Debug, Default)]
pub struct Kustomization {
    /// Files and folders, relative to the kustomization's folder.
    pub resources: Vec<Text>,
    /// Flux's `path`: a folder relative to the repository's root, with everything below it.
    pub source_path: Option<Text>,
    /// Folders whose kustomizations also change this one's resources.
    pub components: Vec<Text>,
    /// Files that hold further transformers or replacements.
    pub transformer_files: Vec<Text>,
    pub patches: Vec<PatchSource>,
    pub changes: Vec<Change>,
    /// Files of a test that hold only the fields to compare.
    pub assertions: Vec<Text>,
}

#[derive(Debug)]
pub struct PatchSource {
    pub target: Target,
    pub file: Option<Text>,
    /// A string that holds the patch.
    pub inline: Option<Node>,
}

/// Which documents are meant. It errs towards more: selectors and regular expressions match everything.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub group: Option<Text>,
    pub kind: Option<Text>,
    pub name: Option<Text>,
    /// Whether the patch has a `target` at all. Without one, it names the document itself.
    pub is_given: bool,
}

/// A field whose final value is decided by a kustomization.
#[derive(Clone, Debug)]
pub struct Change {
    pub target: Target,
    pub path: Vec<Step>,
    pub effect: ChangeEffect,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A key, or an index in a list.
    Key(Text),
    /// The items of a list in which a key has a value.
    Where(Text, Text),
    Each,
}

#[derive(Clone, Debug)]
pub enum ChangeEffect {
    Replace,
    /// Replaces it only where it is already set.
    ReplaceExisting,
    /// Replaces it with this text, which changes nothing where it has that already.
    Rename(Text),
    /// Adds a prefix or a suffix.
    Affix,
    /// Adds members to a collection.
    Extend,
}

impl Target {
    pub fn read(node: &Node) -> Target {
        let literal = |key| {
            let is_literal =
                |text: &&str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:".contains(&byte));
            node.get(key).as_str().filter(is_literal).map(Text::from)
        };
        Target { group: literal("group"), kind: literal("kind"), name: literal("name"), is_given: !node.is_absent() }
    }

    fn of_kind(kind: &str) -> Target {
        Target { kind: Some(kind.into()), ..Target::default() }
    }

    pub fn fits(&self, kind: &str, name: Option<&str>) -> bool {
        // A target may spell the name with the prefix or suffix that a lower layer gave it.
        let fits_name = self.name.as_ref().zip(name).is_none_or(|(wanted, name)| wanted.contains(name));
        fits_name && self.kind.as_ref().is_none_or(|wanted| wanted == kind || kind.is_empty())
    }
}

fn keys(path: &[&str]) -> Vec<Step> {
    path.iter().map(|&key| if key == "*" { Step::Each } else { Step::Key(key.into()) }).collect()
}

/// Kustomize's `a.[name=x].b.[dotted.key]`.
fn field_path(text: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let bracketed = rest.strip_prefix('[').and_then(|inside| inside.split_once(']'));
        let (step, after) = bracketed.unwrap_or_else(|| rest.split_at(rest.find('.').unwrap_or(rest.len())));
        match step.split_once('=').filter(|_| bracketed.is_some()) {
            Some((key, value)) => steps.push(Step::Where(key.into(), value.into())),
            None => steps.extend(keys(&[step])),
        }
        rest = after.strip_prefix('.').unwrap_or(after);
    }
    steps
}

impl Kustomization {
    pub fn is_file_name(name: &std::ffi::OsStr) -> bool {
        Kustomization::FILE_NAMES.iter().any(|known| name == *known)
    }

    pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

    pub(super) fn read(file: &SourceFile, root: &Node, header: &Header) -> Option<Kustomization> {
        let mut kustomization = Kustomization::default();
        match (header.group.as_str(), header.kind.as_str()) {
            ("chainsaw.kyverno.io", "Test" | "StepTemplate") => kustomization.read_test(root),
            ("kustomize.toolkit.fluxcd.io", "Kustomization") => {
                let spec = root.get("spec");
                kustomization.source_path = Some(spec.get("path").as_str().unwrap_or(".").into());
                kustomization.read_fields(spec);
                kustomization.read_fields(spec.get("commonMetadata"));
            }
            ("kustomize.config.k8s.io" | "", "Kustomization" | "Component" | "")
                if file.path().file_name().is_some_and(Kustomization::is_file_name) =>
            {
                kustomization.read_fields(root);
            }
            _ => return None,
        }
        Some(kustomization)
    }

    /// Reads a file that `transformers` or `replacements` names, whose fields are spelt much like a kustomization's.
    pub fn read_transformer(root: &Node) -> Kustomization {
        let mut kustomization = Kustomization::default();
        kustomization.read_fields(root);
        kustomization.read_replacements(root.items().iter().chain([root]));
        match root.get("kind").as_str() {
            Some("NamespaceTransformer") => kustomization.move_to_namespace(root.at("metadata.namespace")),
            Some("PatchTransformer" | "PatchJson6902Transformer") => kustomization.read_patch(root),
            _ => {}
        }
        kustomization
    }

    fn read_test(&mut self, root: &Node) {
        root.walk(&mut |node| {
            let files = ["assert", "error", "patch"].map(|operation| node.get(operation).get("file").as_str());
            self.assertions.extend(files.into_iter().flatten().map(Text::from));
        });
    }

    fn read_fields(&mut self, node: &Node) {
        let paths = |key| Names::names(node.get(key)).items.into_iter().map(|path| path.value);
        let is_set = |keys: &[&str]| keys.iter().any(|key| node.entry(key).is_some());
        self.resources.extend(paths("resources").chain(paths("bases")));
        self.components.extend(paths("components"));
        self.transformer_files.extend(paths("transformers"));
        for patch in
            ["patches", "patchesJson6902", "patchesStrategicMerge"].iter().flat_map(|key| node.get(key).items())
        {
            self.read_patch(patch);
        }
        self.read_replacements(node.get("replacements").items().iter());
        if let Some(entry) = node.entry("namespace").or(node.entry("targetNamespace")) {
            self.move_to_namespace(&entry.value);
        }
        if is_set(&["namePrefix", "nameSuffix", "prefix", "suffix"]) {
            self.change(Target::default(), &["metadata", "name"], ChangeEffect::Affix);
            self.change(
                Target::default(),
                &["webhooks", "*", "clientConfig", "service", "name"],
                ChangeEffect::ReplaceExisting,
            );
            self.change(Target::default(), &["spec", "policyName"], ChangeEffect::Affix);
        }
        let listed_labels = node.get("labels").items().iter().map(|entry| ("labels", entry.get("pairs")));
        let maps = [
            ("labels", "commonLabels"),
            ("labels", "labels"),
            ("annotations", "commonAnnotations"),
            ("annotations", "annotations"),
        ];
        for (field, pairs) in maps.map(|(field, key)| (field, node.get(key))).into_iter().chain(listed_labels) {
            for entry in pairs.entries() {
                self.change(Target::default(), &["metadata", field, &entry.key], ChangeEffect::Replace);
            }
        }
    }

    fn read_patch(&mut self, patch: &Node) {
        let is_inline = |text: &str| text.contains(['\n', '{']);
        let (file, inline) = match patch.as_str() {
            Some(text) if is_inline(text) => (None, patch),
            Some(file) => (Some(file), patch.get("patch")),
            None => (patch.get("path").as_str(), patch.get("patch")),
        };
        let inline = (!inline.is_absent()).then(|| inline.clone());
        self.patches.push(PatchSource {
            target: Target::read(patch.get("target")),
            file: file.map(Text::from),
            inline,
        });
    }

    fn read_replacements<'a>(&mut self, replacements: impl Iterator<Item = &'a Node>) {
        for replacement in replacements {
            if replacement.entries().len() == 1 {
                self.transformer_files.extend(replacement.get("path").as_str().map(Text::from));
            }
            for target in replacement.get("targets").items() {
                let written = Names::names(target.get("fieldPaths"));
                for path in written.texts().chain(written.is_empty().then_some("metadata.name")) {
                    let target = Target::read(target.get("select"));
                    self.changes.push(Change { target, path: field_path(path), effect: ChangeEffect::Replace });
                }
            }
        }
    }

    fn move_to_namespace(&mut self, name: &Node) {
        let renamed = name.as_str().map_or(ChangeEffect::Replace, |name| ChangeEffect::Rename(name.into()));
        self.change(Target::default(), &["metadata", "namespace"], ChangeEffect::Replace);
        self.change(Target::of_kind("Namespace"), &["metadata", "name"], renamed);
        self.change(
            Target::default(),
            &["webhooks", "*", "clientConfig", "service", "namespace"],
            ChangeEffect::ReplaceExisting,
        );
    }

    fn change(&mut self, target: Target, path: &[&str], effect: ChangeEffect) {
        self.changes.push(Change { target, path: keys(path), effect });
    }
}
