//! A suite's file, and the files that it names.

use std::path::PathBuf;
use std::sync::Arc;

use crate::analysis::{ConfigChoice, Options};
use crate::apply::{PolicySet, Refusal, Resource};
use crate::checks::Settings;
use crate::eval::{Cluster, LoadError, Requester, Semantics};
use crate::source::words::closest;
use crate::source::{EntryKind, Files, Location, SourceFile, Span, Spanned, Text, normalize};
use crate::yaml::{self, Entry, Node, Value};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub files: &'a dyn Files,
    pub file: &'a Arc<SourceFile>,
    pub settings: &'a Settings,
}

/// A name, which YAML may have read as a number. Empty if there is none.
pub fn text(node: &Node) -> Text {
    match &node.value {
        Value::Str(text) => text.clone(),
        Value::Int(_) | Value::Float(_) | Value::Bool(_) => node.to_json().to_string().into(),
        _ => Text::default(),
    }
}

/// From the `userInfo` of a request.
pub fn requester(user_info: &Node) -> Requester {
    let groups = user_info.get("groups").items().iter().map(text).collect();
    Requester { user: text(user_info.get("username")), groups, ..Requester::default() }
}

impl Inputs<'_> {
    pub fn locate(&self, span: Span) -> Location {
        Location { file: self.file.clone(), span }
    }

    pub fn error(&self, span: Span, message: impl Into<String>) -> LoadError {
        LoadError { location: self.locate(span), message: message.into() }
    }

    pub fn documents(&self) -> Result<Vec<Node>, LoadError> {
        let stream = yaml::parse_literally(self.file.text());
        match stream.problems.first() {
            Some(problem) => Err(self.error(problem.span, &problem.message)),
            None => Ok(stream.trees.into_iter().map(|tree| tree.root).filter(|root| !root.is_absent()).collect()),
        }
    }

    /// A map with its keys spelt as in `known`, since Go takes them in any case. A key that ends in `[]` holds a list.
    /// Any other key is refused, as it would be a test or a value that silently does not count.
    pub fn fields(&self, map: &Node, known: &str) -> Result<Node, LoadError> {
        if !map.is_map() && !map.is_absent() {
            return Err(self.error(map.span, "a map is expected here"));
        }
        let names =
            || known.split_whitespace().map(|name| name.strip_suffix("[]").map_or((name, false), |it| (it, true)));
        let respelt = |Entry { key, value }: &Entry| match names().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
            Some((name, true)) if !value.is_list() && !value.is_absent() => {
                Err(self.error(key.span, format!("`{name}` must be a list")))
            }
            Some((name, _)) => Ok(Entry { key: Spanned { value: name.into(), span: key.span }, value: value.clone() }),
            None => {
                let meant = closest(key, names().map(|(name, _)| name)).map(|it| format!(" (did you mean `{it}`?)"));
                Err(self.error(key.span, format!("there is no field `{}`{}", key.value, meant.unwrap_or_default())))
            }
        };
        Ok(map.with_value(Value::Map(map.entries().iter().map(respelt).collect::<Result<_, _>>()?)))
    }

    /// The file or folder that a string names, from the suite's folder.
    pub fn path(&self, name: &Node) -> Result<PathBuf, LoadError> {
        let written = text(name);
        let path = normalize(&self.file.path().with_file_name("").join(written.as_str()));
        match self.files.kind(&path) {
            _ if written.is_empty() => Err(self.error(name.span, "the name of a file is missing")),
            _ if written.contains("://") => Err(self.error(name.span, "nothing is fetched, so name a local file")),
            Some(_) => Ok(path),
            None => Err(self.error(name.span, format!("there is no file `{written}`"))),
        }
    }

    pub fn paths(&self, names: &[Node]) -> Result<Vec<PathBuf>, LoadError> {
        names.iter().map(|name| self.path(name)).collect()
    }

    pub fn read(&self, name: &Node) -> Result<Arc<SourceFile>, LoadError> {
        let file = self.files.read(&self.path(name)?);
        file.map_err(|error| self.error(name.span, format!("`{}` can't be read: {error}", text(name))))
    }

    /// Reads the first document of the file that a string names, or null if there is no such string.
    pub fn open<T>(
        &self,
        name: &Node,
        read: impl FnOnce(&Inputs, &Node) -> Result<T, LoadError>,
    ) -> Result<T, LoadError> {
        if text(name).is_empty() {
            return read(self, &Node::NULL);
        }
        let inputs = Inputs { file: &self.read(name)?, ..*self };
        read(&inputs, inputs.documents()?.first().unwrap_or(&Node::NULL))
    }

    pub fn resources(&self, names: &[Node]) -> Result<Vec<Resource>, LoadError> {
        let mut resources = Vec::new();
        for name in names {
            let path = self.path(name)?;
            let is_folder = self.files.kind(&path) == Some(EntryKind::Folder);
            let mut paths = if is_folder { self.files.list(&path) } else { vec![path] };
            paths.sort();
            for path in paths {
                let file = self.files.read(&path);
                let file = file.map_err(|error| self.error(name.span, format!("a manifest can't be read: {error}")))?;
                resources.extend(Resource::read_literally(&file, !is_folder)?);
            }
        }
        Ok(resources)
    }

    /// What lint.toml excludes or turns off has no say in which policies a suite has.
    pub fn policies(&self, paths: &[PathBuf]) -> Result<PolicySet, Refusal> {
        let Settings { today, config, .. } = self.settings;
        let options = Options { config: ConfigChoice::Defaults, targets: config.targets, ..Options::on(*today) };
        PolicySet::load(self.files, paths, &options)
    }

    pub fn cluster<'n>(&self, objects: impl IntoIterator<Item = &'n Node>) -> Cluster {
        let mut cluster = Cluster::new(Semantics::TestTool, self.settings.config.targets, self.settings.now());
        objects.into_iter().for_each(|object| cluster.add(object));
        cluster
    }
}
