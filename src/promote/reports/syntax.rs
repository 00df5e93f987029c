//! JSON and YAML as a stream of keys and values.

use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use compact_str::ToCompactString;
use encoding_rs_io::DecodeReaderBytesBuilder;
use granit_parser::{Event, Parser, ScalarStyle};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::Reports;
use super::fields::Fields;
use crate::source::words::hidden_cause;
use crate::yaml::MAX_DEPTH;

const BUFFER_BYTES: usize = 1 << 16;

impl Reports {
    /// Reads reports and lists of them, of any size, as one snapshot or one for each list.
    pub fn read(&mut self, input: impl Read, owner_key: Option<&str>) -> Result<(), String> {
        let mut decoded = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(input);
        let mut start = Vec::new();
        decoded.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start).map_err(|error| error.to_string())?;
        let text = BufReader::with_capacity(BUFFER_BYTES, start.as_slice().chain(decoded));
        let mut fields = Fields::new(self, owner_key);
        let fed = match start.trim_ascii_start().first() {
            Some(b'{' | b'[') => json(text, &mut fields).map_err(|error| error.to_string()),
            _ => yaml(text, &mut fields),
        };
        let error = match fed {
            Ok(()) if fields.has_met_any => return Ok(()),
            Ok(()) => "it holds no report of wgpolicyk8s.io or openreports.io".to_owned(),
            Err(error) => error,
        };
        Err(hidden_cause(&String::from_utf8_lossy(&start)).map_or(error.clone(), |cause| format!("{error} ({cause})")))
    }
}

fn json(text: BufReader<impl Read>, fields: &mut Fields) -> serde_json::Result<()> {
    let mut values = serde_json::Deserializer::from_reader(text);
    loop {
        Feed { fields, is_key: false }.deserialize(&mut values)?;
        // What is left over is the next value.
        match values.end() {
            Err(error) if error.is_syntax() => {}
            end => return end,
        }
    }
}

struct Feed<'f, 'r> {
    fields: &'f mut Fields<'r>,
    is_key: bool,
}

impl<'de> DeserializeSeed<'de> for Feed<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! as_text {
    ($($visit:ident $type:ty),*) => {$(
        fn $visit<E: de::Error>(self, value: $type) -> Result<(), E> {
            self.visit_str(&value.to_compact_string())
        }
    )*};
}

impl<'de> Visitor<'de> for Feed<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    as_text!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64);

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        if self.is_key {
            self.fields.key(text);
            return Ok(());
        }
        self.fields.value(text).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.fields.open(false).map_err(de::Error::custom)?;
        while items.next_element_seed(Feed { fields: self.fields, is_key: false })?.is_some() {}
        self.fields.close().map_err(de::Error::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.fields.open(true).map_err(de::Error::custom)?;
        while entries.next_key_seed(Feed { fields: self.fields, is_key: true })?.is_some() {
            entries.next_value_seed(Feed { fields: self.fields, is_key: false })?;
        }
        self.fields.close().map_err(de::Error::custom)
    }
}

/// The characters of a text, which end early on an error.
fn characters<'a>(mut text: impl BufRead + 'a, failure: &'a mut Option<io::Error>) -> impl Iterator<Item = char> + 'a {
    let (mut line, mut at) = (String::new(), 0);
    let next = move || {
        if at == line.len() {
            line.clear();
            at = 0;
            text.read_line(&mut line).map_err(|error| *failure = Some(error)).ok()?;
        }
        line[at..].chars().next().inspect(|character| at += character.len_utf8())
    };
    std::iter::from_fn(next).fuse()
}

fn yaml(text: impl BufRead, fields: &mut Fields) -> Result<(), String> {
    let options = granit_parser::options! { flow_nesting_limit: MAX_DEPTH, block_nesting_limit: MAX_DEPTH };
    let mut failure = None;
    // For each open collection, whether a key comes next. Lists have `None`.
    let mut open: Vec<Option<bool>> = Vec::new();
    let fed = Parser::new_from_iter_with_options(characters(text, &mut failure), options).try_for_each(|event| {
        let (event, place) = event.map_err(|error| format!("{} at line {}", error.info(), error.marker().line()))?;
        let placed = |error: String| format!("{error} at line {}", place.start.line());
        let mut next_is_key = || open.last_mut().and_then(Option::as_mut).is_some_and(|it| std::mem::replace(it, !*it));
        match &event {
            Event::Scalar { value, style, .. } => {
                let is_null = matches!(style, ScalarStyle::Plain { .. }) && matches!(&**value, "" | "~" | "null");
                match next_is_key() {
                    true => fields.key(value),
                    false if is_null => {}
                    false => fields.value(value).map_err(placed)?,
                }
            }
            Event::Alias { .. } if fields.is_ignoring() => drop(next_is_key()),
            Event::Alias { .. } => {
                return Err(format!("aliases are not read in reports, and line {} has one", place.start.line()));
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } => {
                let is_map = matches!(event, Event::MappingStart { .. });
                next_is_key();
                open.push(is_map.then_some(true));
                fields.open(is_map).map_err(placed)?;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                open.pop();
                fields.close().map_err(placed)?;
            }
            _ => {}
        }
        Ok(())
    });
    failure.map_or(fed, |error| Err(error.to_string()))
}
