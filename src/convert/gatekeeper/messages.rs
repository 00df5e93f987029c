//! `sprintf`, and how it spells values.

use super::rules::{Solver, one};
use crate::convert::cel::Cel;
use crate::convert::text::concat;
use crate::convert::value::{Scalar, Sequence, Value};
use crate::convert::{Decline, Translated};

impl<'a> Solver<'_, 'a> {
    pub fn formatted(&self, format: &str, values: &[&Value<'a>]) -> Translated<Cel> {
        let (mut parts, mut values, mut rest) = (Vec::<Cel>::new(), values.iter(), format);
        while let Some((before, after)) = rest.split_once('%') {
            parts.push(before.into());
            parts.push(match after.chars().next() {
                Some('%') => "%".into(),
                Some(verb @ ('v' | 's' | 'd' | 'q')) => match values.next() {
                    Some(value) => self.spelt(value, verb == 'q'),
                    None => format!("%!{verb}(MISSING)").into(),
                },
                _ => return Err(Decline::new("its `sprintf` has a verb other than `%v`, `%s`, `%d` and `%q`")),
            });
            rest = &after[1..];
        }
        Ok(concat(parts.into_iter().chain([rest.into()])))
    }

    /// Strings are quoted inside a collection.
    fn spelt(&self, value: &Value<'a>, is_quoted: bool) -> Cel {
        let joined = |texts: Vec<Cel>| concat(texts.into_iter().flat_map(|text| [", ".into(), text]).skip(1));
        let items = |items: &Sequence<'a>| match items.fixed() {
            Some(fixed) => Some(joined(fixed.into_iter().map(|item| self.spelt(item, true)).collect())),
            None => {
                let texts = items.flat_map(&mut |item| one(Scalar::text(self.spelt(item, true))));
                Some(texts.and_then(|texts| texts.cel()).ok()?.method("join", [", ".into()]))
            }
        };
        let between = |open: &str, inner: Cel, close: &str| concat([open.into(), inner, close.into()]);
        let spelt = match value {
            _ if let Some(scalar) = value.as_scalar() => {
                Some(if is_quoted && scalar.is_string() { between("\"", scalar.spelt(), "\"") } else { scalar.spelt() })
            }
            Value::List(list) => items(list).map(|inner| between("[", inner, "]")),
            Value::Set(members) => items(members).map(|inner| between("{", inner, "}")),
            Value::Record(fields) => {
                let known = fields.iter().filter_map(|(key, cases)| Some((key, &cases.0.first()?.1)));
                let entries =
                    known.map(|(key, value)| concat([format!("\"{key}\": ").into(), self.spelt(value, true)]));
                Some(between("{", joined(entries.collect()), "}"))
            }
            Value::Null => Some("null".into()),
            _ => None,
        };
        spelt.unwrap_or_else(|| {
            self.note("a message has `...` in place of a part of the object, which CEL can't print");
            "...".into()
        })
    }
}
