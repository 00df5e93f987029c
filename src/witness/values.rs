//! The values to try in one scalar field.

use super::clues::{Note, PLAIN, Sort};
use super::format::Format;
use crate::kube::{Quantity, Schema, Type};
use crate::yaml::{Node, Style, Value};

/// Marks a string that Kyverno may read as a glob or a quantity, and that is there for no other reason.
pub const ODD: Style = Style::SingleQuoted;

const MAX_NAMED: usize = 40;
const MAX_ESSENTIAL_MISSES: usize = 6;
const MAX_TEXT_LENGTH: usize = 300;

pub struct Wanted<'w> {
    pub schema: Schema<'w>,
    pub format: Format,
    pub is_built_in: bool,
    pub notes: &'w [&'w Note],
}

pub fn plain(schema: Schema, format: Format) -> Node {
    match schema.kind() {
        Type::Boolean => false.into(),
        Type::Integer | Type::IntOrString if format == Format::Port => 80.into(),
        Type::Integer | Type::Number | Type::IntOrString => 1.into(),
        Type::Quantity => "1".into(),
        Type::List(item) => Node::list([plain(item, format)]),
        Type::Map(_) | Type::Object => Node::map::<&str>([]),
        Type::String | Type::Any => {
            schema.choices().chain(format.usual().iter().copied()).next().unwrap_or(PLAIN).into()
        }
    }
}

/// With how many of them, from the first on, are essential.
pub fn values(wanted: &Wanted) -> (Vec<Node>, usize) {
    let (mut named, mut misses): (Vec<String>, Vec<String>) = Default::default();
    for note in wanted.notes {
        match note {
            Note::Is(_, text) => named.push(text.to_string()),
            Note::Near(text) => misses.push(text.to_string()),
            Note::Part(piece) => named.extend(wanted.format.around(piece)),
            Note::Count(length @ 2..MAX_TEXT_LENGTH) => {
                named.extend((length - 1..=length + 1).map(|it| "a".repeat(it)))
            }
            _ => {}
        }
    }
    if wanted.format == Format::Setting {
        named.extend(named.first().and_then(|first| serde_json::to_string(&[first]).ok()));
    }
    let kind = wanted.kind();
    let usual: Vec<&str> = match kind {
        Type::Boolean => vec!["true", "false"],
        Type::Integer | Type::Number => vec!["1", "0", "2"],
        Type::IntOrString => vec!["1", "0", "50%", "http"],
        Type::Quantity => vec!["1", "2Gi", "500m", "0"],
        _ if wanted.schema.choices().next().is_some() => wanted.schema.choices().take(12).collect(),
        _ => wanted.format.usual().to_vec(),
    };
    let mut values: Vec<Node> = Vec::new();
    let add = |values: &mut Vec<Node>, texts: &mut dyn Iterator<Item = &str>, most: usize| {
        let end = values.len().saturating_add(most);
        for value in texts.filter_map(|text| wanted.typed(kind, text)) {
            if values.len() < end && !values.iter().any(|known| is_same(known, &value)) {
                values.push(value);
            }
        }
    };
    add(&mut values, &mut named.iter().map(String::as_str), MAX_NAMED);
    add(&mut values, &mut usual.into_iter(), MAX_NAMED);
    add(&mut values, &mut misses.iter().map(String::as_str), MAX_ESSENTIAL_MISSES);
    let is_compared = wanted.notes.iter().any(|note| matches!(note, Note::Is(..) | Note::Link(_)));
    if is_compared && matches!(kind, Type::String) && matches!(wanted.format, Format::Free | Format::LabelValue) {
        let padded = named.iter().find(|text| text.parse::<u32>().is_ok()).map(|number| format!("0{number}"));
        let ordinary = values.len();
        add(&mut values, &mut ["*", padded.as_deref().unwrap_or("1")].into_iter(), 2);
        values[ordinary..].iter_mut().for_each(|value| value.style = ODD);
    }
    let essential = values.len();
    add(&mut values, &mut misses.iter().chain(&named).map(String::as_str), MAX_NAMED);
    (values, essential)
}

fn is_same(one: &Node, other: &Node) -> bool {
    one.as_str() == other.as_str() && one.as_number() == other.as_number() && one.as_bool() == other.as_bool()
}

impl Wanted<'_> {
    fn kind(&self) -> Type<'_> {
        let has = |sort| self.notes.iter().any(|note| matches!(note, Note::Is(it, _) if *it == sort));
        match self.schema.kind() {
            Type::Any if self.format != Format::Free => Type::String,
            Type::Any if has(Sort::Bool) => Type::Boolean,
            Type::Any if has(Sort::Number) => Type::Number,
            Type::Any => Type::String,
            known => known,
        }
    }

    fn typed(&self, kind: Type, text: &str) -> Option<Node> {
        let allowed = match self.format {
            Format::Port => 1..=65535,
            _ if self.is_built_in => 0..=i64::from(i32::MAX),
            _ => i64::MIN..=i64::MAX,
        };
        let integer = || text.parse().ok().filter(|it| allowed.contains(it)).map(Value::Int);
        let is_share = || text.strip_suffix('%').and_then(|it| it.parse::<u8>().ok()).is_some_and(|it| it <= 100);
        let value = match kind {
            Type::Boolean => Value::Bool(text.parse().ok()?),
            Type::Integer => integer()?,
            Type::Number => {
                integer().or_else(|| text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::Float))?
            }
            Type::IntOrString if text.parse::<i64>().is_ok() => integer()?,
            Type::IntOrString if self.format == Format::Port => {
                self.format.allows(text).then(|| Value::Str(text.into()))?
            }
            Type::IntOrString => is_share().then(|| Value::Str(text.into()))?,
            Type::Quantity => {
                Quantity::parse(text).filter(|_| text.starts_with(|it: char| it.is_ascii_digit()))?;
                Value::Str(text.into())
            }
            _ => {
                let mut choices = self.schema.choices().peekable();
                let is_allowed =
                    if choices.peek().is_some() { choices.any(|it| it == text) } else { self.format.allows(text) };
                let node = Node::from(is_allowed.then_some(text)?);
                return Some(if self.format.is_odd(text) { Node { style: ODD, ..node } } else { node });
            }
        };
        Some(value.into())
    }
}
