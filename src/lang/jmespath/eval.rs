use jiff::Timestamp;

use super::Query;
use super::community::without_operators;
use super::value::{equal, is_truthy, whole};
use crate::lang::{Fault, Meter};
use crate::source::Text;
use crate::yaml::{Node, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// Kyverno's fork, in which a path to a missing key is an error.
    Kyverno,
    /// jmespath-community, as kyverno-json uses it.
    Community,
}

#[derive(Clone, Copy)]
pub struct Interpreter<'a> {
    pub dialect: Dialect,
    pub meter: &'a Meter,
    pub now: Timestamp,
    /// The values of `$name`. A later one hides an earlier one.
    pub bindings: &'a [(Text, Node)],
}

impl Interpreter<'_> {
    /// Numbers in the data must be floats: see [`super::with_floats`].
    pub fn search(&self, text: &str, data: &Node) -> Result<Node, Fault> {
        let spelt = if self.dialect == Dialect::Community { without_operators(text) } else { text.into() };
        let found = self.walk(&*Query::parse(spelt.trim())?, data)?;
        match (&found.value, self.dialect) {
            (Value::Absent, Dialect::Kyverno) => {
                Err(Fault::error(format!("`{}` reads a key that is missing", text.trim())))
            }
            (Value::Absent, Dialect::Community) => Ok(Node::NULL),
            _ => Ok(found),
        }
    }

    /// The value where a missing key counts as null.
    pub(super) fn lenient(&self, query: &Query, current: &Node) -> Result<Node, Fault> {
        self.walk(query, current).map(|found| if matches!(found.value, Value::Absent) { Node::NULL } else { found })
    }

    /// Kyverno takes an error in what is flattened or filtered for null.
    fn forgiving(&self, query: &Query, current: &Node) -> Result<Node, Fault> {
        match self.walk(query, current) {
            Err(Fault::Error(_)) if self.dialect == Dialect::Kyverno => Ok(Node::NULL),
            found => found,
        }
    }

    pub(super) fn walk(&self, query: &Query, current: &Node) -> Result<Node, Fault> {
        self.meter.spend(1)?;
        let operand = |query| self.lenient(query, current);
        Ok(match query {
            Query::Current => current.clone(),
            Query::Literal(value) => value.clone(),
            Query::Field(name) if current.is_map() => self.meter.read(current, name)?.clone(),
            Query::Index(index) if current.is_list() => {
                let items = whole(current)?.items();
                let place = if *index < 0 {
                    items.len().checked_sub(index.unsigned_abs() as usize)
                } else {
                    Some(*index as usize)
                };
                place.and_then(|place| items.get(place)).cloned().unwrap_or(Node::NULL)
            }
            Query::Slice { start, stop, step } if current.is_list() => {
                self.meter.spend(current.items().len())?;
                slice(whole(current)?.items(), *start, *stop, *step)?
            }
            Query::Field(_) | Query::Index(_) | Query::Slice { .. } => Node::NULL,
            Query::Variable(name) => match self.bindings.iter().rfind(|(bound, _)| bound == name) {
                Some((_, value)) => value.clone(),
                None => return Err(Fault::error(format!("`${name}` is not defined"))),
            },
            Query::Let(bound, body) => {
                let mut bindings = self.bindings.to_vec();
                for (name, value) in bound {
                    bindings.push((name.clone(), operand(value)?));
                }
                Interpreter { bindings: &bindings, ..*self }.walk(body, current)?
            }
            Query::Chain(left, right) => match self.walk(left, current)? {
                missing @ Node { value: Value::Absent, .. } => missing,
                null if null.is_absent() && self.dialect == Dialect::Community => null,
                left => self.walk(right, &left)?,
            },
            Query::Pipe(left, right) => self.lenient(right, &operand(left)?)?,
            Query::Or(left, right) => match operand(left)? {
                left if self.holds(&left)? => left,
                _ => operand(right)?,
            },
            Query::And(left, right) => match operand(left)? {
                left if self.holds(&left)? => self.walk(right, current)?,
                left => left,
            },
            Query::Not(inner) => (!self.holds(&operand(inner)?)?).into(),
            Query::Equal(left, right) => equal(&operand(left)?, &operand(right)?, self.meter)?.into(),
            Query::Ordered(order, left, right) => match (operand(left)?.value, operand(right)?.value) {
                (Value::Float(left), Value::Float(right)) => order.holds(&left, &right).into(),
                (Value::Int(index), Value::Float(right)) if self.dialect == Dialect::Community => {
                    order.holds(&(index as f64), &right).into()
                }
                _ => Node::NULL,
            },
            Query::Flatten(inner) => match self.forgiving(inner, current)? {
                list if list.is_list() => {
                    let mut flat = Vec::new();
                    for item in whole(&list)?.items() {
                        let members = if item.is_list() { whole(item)?.items() } else { std::slice::from_ref(item) };
                        self.meter.spend(members.len())?;
                        flat.extend_from_slice(members);
                    }
                    Node::list(flat)
                }
                _ => Node::NULL,
            },
            Query::Values(inner) => match self.forgiving(inner, current)? {
                map if map.is_map() => {
                    // Kyverno's list of values starts with as many nulls.
                    let nulls = if self.dialect == Dialect::Kyverno { map.entries().len() } else { 0 };
                    Node::list(std::iter::repeat_n(Node::NULL, nulls).chain(whole(&map)?.children().cloned()))
                }
                _ => Node::NULL,
            },
            Query::Project { list, filter, each } => {
                let list = if filter.is_some() { self.forgiving(list, current)? } else { operand(list)? };
                if list.is_list() { self.project(whole(&list)?.items(), filter.as_deref(), each)? } else { Node::NULL }
            }
            Query::List(_) | Query::Map(_) if current.is_absent() => Node::NULL,
            Query::List(items) => Node::list(items.iter().map(operand).collect::<Result<Vec<_>, _>>()?),
            Query::Map(pairs) => {
                pairs.iter().try_fold(Node::map::<Text>([]), |map, (key, value)| Ok(map.with(key, operand(value)?)))?
            }
            Query::Call(name, arguments) => self.call(name, arguments, current)?,
            Query::Reference(_) => return Err(Fault::error("`&` stands outside a function that takes an expression")),
        })
    }

    fn holds(&self, value: &Node) -> Result<bool, Fault> {
        Ok(value.children().any(|child| !child.conditional) || is_truthy(whole(value)?))
    }

    fn project(&self, items: &[Node], filter: Option<&Query>, each: &Query) -> Result<Node, Fault> {
        let mut kept = Vec::new();
        for item in items {
            if filter.map_or(Ok(true), |filter| self.holds(&self.walk(filter, item)?))? {
                kept.extend(Some(self.walk(each, item)?).filter(|value| !value.is_absent()));
            }
        }
        // What a filter lets through is most often what a rule objects to.
        kept.first().into_iter().for_each(|first| self.meter.visit(first));
        Ok(Node::list(kept))
    }
}

fn slice(items: &[Node], start: Option<i32>, stop: Option<i32>, step: i32) -> Result<Node, Fault> {
    let (length, backwards) = (items.len() as i64, i64::from(step < 0));
    let bounded = |end: i32| (i64::from(end) + if end < 0 { length } else { 0 }).clamp(-backwards, length - backwards);
    let stride = step.unsigned_abs() as usize;
    let at = |index: i64| items.get(index as usize).cloned();
    match step {
        0 => Err(Fault::error("a slice has a step of 0")),
        1.. => Ok(Node::list((start.map_or(0, bounded)..stop.map_or(length, bounded)).step_by(stride).filter_map(at))),
        _ => {
            let range = stop.map_or(-1, bounded) + 1..=start.map_or(length - 1, bounded);
            Ok(Node::list(range.rev().step_by(stride).filter_map(at)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lang::jmespath::{to_text, with_floats};

    fn search(text: &str) -> String {
        let data = serde_json::json!({"a": {"b": 2}, "l": [{"n": "x", "v": 1}, {"n": "y"}], "s": "a-b"});
        let meter = Meter::default();
        let interpreter =
            Interpreter { dialect: Dialect::Kyverno, meter: &meter, now: Timestamp::UNIX_EPOCH, bindings: &[] };
        let found = interpreter.search(text, &with_floats(&(&data).into())).and_then(|it| to_text(&it, &meter));
        found.unwrap_or_else(|fault| if fault == Fault::Limit { "limit" } else { "error" }.to_owned())
    }

    #[test]
    fn a_missing_key_is_an_error_only_in_a_bare_path() {
        let found = ["a.c", "a.c[0]", "a && a.c", "a.c || 'd'", "a.c | @", "a.c[]", "a.b.c", "l[].v", "length(a.c)"];
        assert_eq!(found.map(search), ["error", "error", "error", "d", "null", "null", "null", "[1]", "error"]);
    }

    #[test]
    fn functions_give_what_kyverno_gives() {
        for (text, expected) in [
            ("l[?v > `0`].n | join(',', @)", "x"),
            ("a.*.to_string(@)", r#"["null","2"]"#),
            ("l[::-1].{n:n v:v}", r#"[{"n":"y","v":null},{"n":"x","v":1}]"#),
            ("sort_by(items(a, 'k', 'v'), &k)[0].k", "b"),
            ("compare('a', 'a') == `0`", "false"),
            ("regex_replace_all('(a)-(b)', s, '${2}$1')", "ba"),
            ("sum(['1Gi', '512Mi'])", "1536Mi"),
            ("divide('1Gi', '512Mi')", "2"),
            ("divide('7', `2`)", "3"),
            ("add('1h', '30m')", "error"),
            ("multiply('90s', `2`)", "3m0s"),
            ("semver_compare('1.2.3', '>=1.0.0 <1.2.0 || 1.2.x')", "true"),
            ("time_add('2027-01-01T00:00:00+01:00', '36h')", "2027-01-02T12:00:00+01:00"),
            ("time_parse('Jan 2 2006', 'Mar 5 2027')", "2027-03-05T00:00:00Z"),
            ("time_since('', '1969-12-31T23:00:00Z', '')", "1h0m0s"),
            ("path_canonicalize('/a//b/../c/')", "/a/c"),
            ("image_normalize('nginx')", "docker.io/nginx:latest"),
            ("parse_yaml('a: [1]').a[0]", "1"),
            ("md5('')", "d41d8cd98f00b204e9800998ecf8427e"),
        ] {
            assert_eq!(search(text), expected, "{text}");
        }
    }

    #[test]
    fn a_value_that_doubles_meets_the_limit() {
        assert_eq!(search(&format!("to_string(a{})", "|[@,@]".repeat(50))), "limit");
    }
}
