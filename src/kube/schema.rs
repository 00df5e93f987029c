//! Field schemas, read in place from the text of a table so that start-up pays nothing for them.

use std::borrow::Cow;
use std::sync::{LazyLock, OnceLock};

use super::Kind;
use crate::source::Span;

/// Kinds, a blank line, and then one object type per line. `docs/architecture.md` has the format.
#[derive(Debug)]
pub struct Table {
    text: Cow<'static, str>,
    kinds: OnceLock<Vec<Kind>>,
    /// The places of the kinds, sorted by their names.
    by_name: OnceLock<Vec<usize>>,
    objects: OnceLock<Vec<Object>>,
}

/// An object type's line, which is split when it is first asked for.
#[derive(Debug)]
struct Object {
    line: Span,
    cells: OnceLock<Box<[Cell]>>,
}

/// A field, by its places in the table's text.
#[derive(Debug)]
struct Cell {
    name: Span,
    spelling: Span,
    required: bool,
    defaulted: bool,
}

static KUBERNETES: Table = Table::new(Cow::Borrowed(include_str!("schemas/kubernetes.txt")));
static KYVERNO_1_17: Table = Table::new(Cow::Borrowed(include_str!("schemas/kyverno-1.17.txt")));
static KYVERNO_1_19: Table = Table::new(Cow::Borrowed(include_str!("schemas/kyverno-1.19.txt")));

/// Written by hand: the request, a Terraform plan, Gatekeeper's kinds and the API server's own files.
static CONTEXT: Table = Table::new(Cow::Borrowed(include_str!("schemas/context.txt")));

/// Fields that the API server demands or defaults without its schema saying so, each with one that stands beside it.
const FILLED_IN: [(&str, &str); 11] = [
    ("image", "terminationMessagePath"),
    ("imagePullPolicy", "terminationMessagePath"),
    ("dnsPolicy", "containers"),
    ("restartPolicy", "containers"),
    ("securityContext", "containers"),
    ("template", "minReadySeconds"),
    ("replicas", "minReadySeconds"),
    ("type", "clusterIP"),
    ("type", "stringData"),
    ("reclaimPolicy", "provisioner"),
    ("secretName", "defaultMode"),
];

static METADATA: LazyLock<Schema> =
    LazyLock::new(|| Schema::built_in("Pod").and_then(|pod| pod.child("metadata")).unwrap_or(Schema::any()));

impl Table {
    pub(super) const fn new(text: Cow<'static, str>) -> Table {
        Table { text, kinds: OnceLock::new(), by_name: OnceLock::new(), objects: OnceLock::new() }
    }

    /// The built-in kinds of Kubernetes 1.34, alpha and beta ones included.
    pub fn kubernetes() -> &'static Table {
        &KUBERNETES
    }

    /// Kyverno's own kinds, each table with the minor version that it was made from.
    pub fn kyverno() -> [(u32, &'static Table); 2] {
        [(17, &KYVERNO_1_17), (19, &KYVERNO_1_19)]
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Stable versions come first, and of those the core group's.
    pub fn kinds(&self) -> &[Kind] {
        self.kinds.get_or_init(|| self.text.lines().map_while(Kind::parse).collect())
    }

    pub fn find(&self, group: &str, version: &str, name: &str) -> Option<&Kind> {
        self.named(name).find(|kind| kind.group == group && kind.version == version)
    }

    /// The kinds of this name, in the order of [`Table::kinds`].
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Kind> {
        let kinds = self.kinds();
        let order = self.by_name.get_or_init(|| {
            let mut order: Vec<usize> = (0..kinds.len()).collect();
            order.sort_by_key(|&index| &kinds[index].name);
            order
        });
        let from = &order[order.partition_point(|&index| kinds[index].name.as_str() < name)..];
        from.iter().map(|&index| &kinds[index]).take_while(move |kind| kind.name == name)
    }

    /// The schema of one of this table's kinds.
    pub fn schema<'a>(&'a self, kind: &'a Kind) -> Schema<'a> {
        Schema { table: self, spelling: &kind.schema }
    }

    pub(super) fn object_count(&self) -> usize {
        self.objects().len()
    }

    fn objects(&self) -> &[Object] {
        self.objects.get_or_init(|| {
            let breaks: Vec<usize> = memchr::memchr_iter(b'\n', self.text.as_bytes()).collect();
            let object = |pair: &[usize]| Object { line: Span::new(pair[0] + 1, pair[1]), cells: OnceLock::new() };
            breaks.windows(2).skip(self.kinds().len()).map(object).collect()
        })
    }

    fn cells(&self, index: usize) -> &[Cell] {
        let Some(Object { line, cells }) = self.objects().get(index) else { return &[] };
        cells.get_or_init(|| {
            let mut end = line.start();
            let cells = self.text[line.range()].trim_end_matches('\r').split('\t');
            let parse = |cell: &str| {
                let start = end;
                end += cell.len() + 1;
                Cell::parse(cell, start)
            };
            cells.filter_map(parse).collect()
        })
    }

    fn field(&self, cell: &Cell) -> Field<'_> {
        let schema = Schema { table: self, spelling: &self.text[cell.spelling.range()] };
        Field { name: &self.text[cell.name.range()], schema, required: cell.required, defaulted: cell.defaulted }
    }
}

/// The type of a value.
#[derive(Clone, Copy, Debug)]
pub struct Schema<'a> {
    table: &'a Table,
    spelling: &'a str,
}

#[derive(Clone, Copy, Debug)]
pub enum Type<'a> {
    Any,
    String,
    Integer,
    Number,
    Boolean,
    /// Such as `500m`. Written as a number or a string, and stored as a string.
    Quantity,
    IntOrString,
    List(Schema<'a>),
    Map(Schema<'a>),
    Object,
}

#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub name: &'a str,
    pub schema: Schema<'a>,
    pub required: bool,
    /// The server fills it in when it is left out.
    pub defaulted: bool,
}

impl<'a> Schema<'a> {
    pub fn any() -> Schema<'static> {
        Schema { table: &KUBERNETES, spelling: "*" }
    }

    /// One of `s`, `i` and `b`: a string, an integer or a boolean.
    pub fn scalar(spelling: &'static str) -> Schema<'static> {
        Schema { table: &KUBERNETES, spelling }
    }

    /// A type of the hand-written table, or else `AnyObject`, which has only what all objects share.
    pub fn context(name: &str) -> Schema<'static> {
        let find = |name| CONTEXT.kinds().iter().find(|kind| kind.name == name);
        find(name).or_else(|| find("AnyObject")).map_or(Schema::any(), |kind| CONTEXT.schema(kind))
    }

    pub(super) fn metadata() -> Schema<'static> {
        *METADATA
    }

    /// The place of an object's type in its table.
    pub(super) fn object_index(self) -> Option<usize> {
        self.spelling.strip_prefix('@')?.parse().ok()
    }

    pub fn built_in(kind: &str) -> Option<Schema<'a>> {
        Kind::built_in(kind).map(|kind| KUBERNETES.schema(kind))
    }

    pub fn kind(self) -> Type<'a> {
        let inner = Schema { spelling: self.spelling.get(1..).unwrap_or_default(), ..self };
        match self.spelling.as_bytes().first() {
            Some(b's') => Type::String,
            Some(b'i') => Type::Integer,
            Some(b'n') => Type::Number,
            Some(b'b') => Type::Boolean,
            Some(b'q') => Type::Quantity,
            Some(b'x') => Type::IntOrString,
            Some(b'[' | b'<') => Type::List(inner),
            Some(b'{' | b'(') => Type::Map(inner),
            Some(b'@' | b'm') => Type::Object,
            _ => Type::Any,
        }
    }

    /// Whether this is a list or a map that server-side apply replaces whole.
    pub fn is_atomic(self) -> bool {
        self.spelling.starts_with(['[', '('])
    }

    /// The values that a string may have. None means any.
    pub fn choices(self) -> impl Iterator<Item = &'a str> + Clone {
        self.spelling.strip_prefix("s=").into_iter().flat_map(|choices| choices.split('|'))
    }

    /// The type that an object's fields are listed under.
    fn resolved(self) -> Schema<'a> {
        if self.spelling == "m" { *METADATA } else { self }
    }

    fn cells(self) -> (&'a Table, &'a [Cell]) {
        let resolved = self.resolved();
        (resolved.table, resolved.object_index().map_or(&[], |index| resolved.table.cells(index)))
    }

    /// An object's fields.
    pub fn fields(self) -> impl Iterator<Item = Field<'a>> + Clone {
        let (table, cells) = self.cells();
        cells.iter().map(|cell| table.field(cell))
    }

    pub fn required_fields(self) -> impl Iterator<Item = Field<'a>> {
        let (table, cells) = self.cells();
        cells.iter().filter(|cell| cell.required).map(|cell| table.field(cell))
    }

    pub fn field(self, name: &str) -> Option<Field<'a>> {
        let (table, cells) = self.cells();
        let text = table.text.as_bytes();
        cells.iter().find(|cell| text.get(cell.name.range()) == Some(name.as_bytes())).map(|cell| table.field(cell))
    }

    pub fn is_container(self) -> bool {
        self.field("terminationMessagePath").is_some() && self.field("image").is_some()
    }

    /// Whether every object that reaches validating admission has one of its fields.
    pub fn always_has(self, field: Field) -> bool {
        // Go writes a struct even when it is empty, and the schema gives those a default.
        let is_struct = field.defaulted && matches!(field.schema.kind(), Type::Object);
        let is_filled_in = |(name, sibling): &(&str, &str)| field.name == *name && self.field(sibling).is_some();
        field.required
            || std::ptr::eq(self.resolved().table, &KUBERNETES) && (is_struct || FILLED_IN.iter().any(is_filled_in))
    }

    /// Whether Go writes one of its fields as null when that is not set.
    pub fn may_hold_null(self, field: Field) -> bool {
        field.name == "rules" && ["Role", "ClusterRole"].into_iter().any(|kind| Schema::built_in(kind) == Some(self))
    }

    /// Whether an object keeps fields that its schema does not list.
    pub fn is_open(self) -> bool {
        let (table, index) = (self.resolved().table, self.resolved().object_index());
        index.is_some_and(|index| {
            table.objects().get(index).is_none_or(|it| table.text[it.line.range()].starts_with('*'))
        })
    }

    /// The schema of what a key leads to, if such a key can exist.
    pub fn child(self, key: &str) -> Option<Schema<'a>> {
        match self.kind() {
            Type::Any => Some(self),
            Type::Map(values) => Some(values),
            Type::Object => self.field(key).map(|field| field.schema).or_else(|| self.is_open().then(Schema::any)),
            _ => None,
        }
    }
}

impl PartialEq for Schema<'_> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.table, other.table) && self.spelling == other.spelling
    }
}

impl Cell {
    fn parse(text: &str, start: usize) -> Option<Cell> {
        let (marked, _) = text.split_once(' ')?;
        let name = marked.trim_end_matches(['!', '~']);
        let marks = &marked[name.len()..];
        Some(Cell {
            name: Span::new(start, start + name.len()),
            spelling: Span::new(start + marked.len() + 1, start + text.len()),
            required: marks.contains('!'),
            defaulted: marks.contains('~'),
        })
    }
}

impl Type<'_> {
    /// With its article: "a list".
    pub fn describe(self) -> &'static str {
        match self {
            Type::Any => "any value",
            Type::String => "a string",
            Type::Integer => "an integer",
            Type::Number => "a number",
            Type::Boolean => "a boolean",
            Type::Quantity => "a quantity",
            Type::IntOrString => "an integer or a string",
            Type::List(_) => "a list",
            Type::Map(_) | Type::Object => "a map",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_schemas_have_types_choices_and_required_fields() {
        let spec = Schema::built_in("Pod").unwrap().child("spec").unwrap();
        let containers = spec.field("containers").unwrap();
        let Type::List(container) = containers.schema.kind() else { panic!("containers is a list") };
        assert!(containers.required && !spec.field("initContainers").unwrap().required);
        assert_eq!(
            container.child("imagePullPolicy").unwrap().choices().collect::<Vec<_>>(),
            ["Always", "IfNotPresent", "Never"]
        );
        assert!(spec.child("hostNetwrok").is_none());
    }

    #[test]
    fn kyverno_kinds_share_the_built_in_metadata() {
        for (_, table) in Table::kyverno() {
            let policy = table.schema(table.find("kyverno.io", "v1", "ClusterPolicy").unwrap());
            assert!(matches!(policy.child("metadata").unwrap().child("labels").unwrap().kind(), Type::Map(_)));
        }
    }
}
