//! Tests a value against a pattern, with Kyverno's rules for anchors.

use std::fmt::Write;

use super::scalar;
use crate::lang::jmespath::whole;
use crate::lang::pattern::{Anchor, Member, Pattern};
use crate::lang::{Fault, Glob, Meter};
use crate::source::{Span, Text};
use crate::yaml::{Node, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    Fails,
    /// A failure while a conditional or existence key was never met, which Kyverno reports as an error.
    Errs,
    /// An `X()` key is there.
    Forbidden,
    /// A condition is not met. Once a map or a list has weighed it, it no longer skips its map by itself.
    Skips {
        is_weighed: bool,
    },
}

#[derive(Debug)]
pub struct Mismatch {
    pub miss: Miss,
    /// The keys and indices that lead to the place, innermost first.
    steps: Vec<Text>,
    /// The innermost key of the pattern.
    pub cause: Span,
    /// The innermost node of the resource.
    pub at: Span,
}

impl Mismatch {
    pub fn skips(&self) -> bool {
        matches!(self.miss, Miss::Skips { .. })
    }

    pub fn path(&self) -> String {
        self.steps.iter().rev().fold(String::new(), |mut path, step| {
            let _ = write!(path, "{}{step}", if path.is_empty() || step.starts_with('[') { "" } else { "." });
            path
        })
    }

    fn within(mut self, step: Text, cause: Span, value: &Node) -> Mismatch {
        self.steps.push(step);
        let or = |inner: Span, outer| if inner == Span::EMPTY { outer } else { inner };
        Mismatch { cause: or(self.cause, cause), at: or(self.at, value.span), ..self }
    }
}

type Tested = Result<Option<Mismatch>, Fault>;

fn miss(miss: Miss) -> Tested {
    Ok(Some(Mismatch { miss, steps: Vec::new(), cause: Span::EMPTY, at: Span::EMPTY }))
}

fn fails_unless(fits: bool) -> Tested {
    if fits { Ok(None) } else { miss(Miss::Fails) }
}

pub fn test(value: &Node, pattern: &Pattern, meter: &Meter) -> Tested {
    let mut matcher = Matcher { meter, anchors: Vec::new() };
    let Some(mut mismatch) = matcher.value(value, pattern, Place::Other)? else { return Ok(None) };
    if mismatch.miss == Miss::Fails && matcher.anchors.iter().any(|(_, was_found)| !was_found) {
        mismatch.miss = Miss::Errs;
    }
    Ok(Some(Mismatch { at: if mismatch.at == Span::EMPTY { value.span } else { mismatch.at }, ..mismatch }))
}

/// Keys may be globs only directly under the labels and annotations of some metadata.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Metadata,
    Labels,
    Other,
}

struct Matcher<'a> {
    meter: &'a Meter,
    /// The conditional and existence keys that were visited, and whether each was ever there.
    anchors: Vec<(&'a Member, bool)>,
}

impl<'a> Matcher<'a> {
    fn value(&mut self, value: &Node, pattern: &'a Pattern, place: Place) -> Tested {
        self.meter.spend(1)?;
        match pattern {
            _ if value.is_unknown() || value.conditional => Err(Fault::templated()),
            Pattern::Map(members) if value.is_map() => self.map(value, members, place),
            Pattern::List(patterns) if value.is_list() => match patterns.first() {
                Some(each @ Pattern::Map(_)) => self.items(value, std::iter::repeat(each)),
                Some(each @ Pattern::Scalar(_)) => self.value(value, each, place),
                Some(Pattern::List(_)) if value.items().len() >= patterns.len() => self.items(value, patterns.iter()),
                Some(Pattern::List(_)) => miss(Miss::Errs),
                None => miss(Miss::Fails),
            },
            Pattern::Scalar(wanted) => {
                let values = if value.is_list() { whole(value)?.items() } else { std::slice::from_ref(value) };
                let length = |node: &Node| 1 + node.as_str().map_or(0, str::len) / 10;
                self.meter.spend(values.iter().map(length).sum::<usize>().saturating_mul(length(wanted)))?;
                // Kyverno tells a skip from a failure by its message, which quotes the value.
                let reads_as_skip = |text: &str| {
                    ["conditional anchor mismatch", "global anchor mismatch"].iter().any(|it| text.contains(it))
                };
                match values.iter().all(|value| scalar::fits(value, wanted)) {
                    false if values.iter().filter_map(Node::as_str).any(reads_as_skip) => {
                        miss(Miss::Skips { is_weighed: false })
                    }
                    fits => fails_unless(fits),
                }
            }
            _ => miss(Miss::Fails),
        }
    }

    fn items(&mut self, list: &Node, patterns: impl Iterator<Item = &'a Pattern>) -> Tested {
        let (mut has_passed, mut has_skipped) = (false, false);
        for (index, (item, pattern)) in list.items().iter().zip(patterns).enumerate() {
            match self.value(item, pattern, Place::Other)? {
                None => has_passed = true,
                Some(mismatch) if mismatch.skips() => has_skipped = true,
                Some(mismatch) => return Ok(Some(mismatch.within(format!("[{index}]").into(), Span::EMPTY, item))),
            }
        }
        whole(list)?;
        if has_skipped && !has_passed { miss(Miss::Skips { is_weighed: true }) } else { Ok(None) }
    }

    fn map(&mut self, map: &Node, members: &'a [Member], place: Place) -> Tested {
        // Kyverno keeps only the string patterns under labels and annotations.
        let members = members.iter().filter(|member| place != Place::Labels || member.pattern.as_str().is_some());
        for member in members.clone().filter(|it| matches!(it.anchor, Some(Anchor::Conditional | Anchor::Existence))) {
            let is_there = map.entry(key_of(member, map, place)).is_some();
            match self.anchors.iter_mut().find(|(seen, _)| seen.anchor == member.anchor && seen.name == member.name) {
                Some((_, was_found)) => *was_found |= is_there,
                None => self.anchors.push((member, is_there)),
            }
        }
        let (mut has_passed, mut has_skipped, mut skips_itself) = (false, false, false);
        for member in members.clone().filter(|member| member.is_leading()) {
            match self.member(map, member, place)? {
                None => has_passed = true,
                Some(Mismatch { miss: Miss::Skips { is_weighed }, .. }) => {
                    (has_skipped, skips_itself) = (true, skips_itself || !is_weighed);
                }
                Some(_) if skips_itself => {}
                failure => return Ok(failure),
            }
        }
        if skips_itself || has_skipped && !has_passed {
            return miss(Miss::Skips { is_weighed: true });
        }
        let mut others = members.filter(|member| !member.is_leading());
        others.find_map(|member| self.member(map, member, place).transpose()).transpose()
    }

    fn member(&mut self, map: &Node, member: &'a Member, place: Place) -> Tested {
        let key = key_of(member, map, place);
        let value = self.meter.read(map, key)?;
        let inner = match (key, place) {
            ("metadata", _) => Place::Metadata,
            ("labels" | "annotations", Place::Metadata) => Place::Labels,
            _ => Place::Other,
        };
        let is_there = !matches!(value.value, Value::Absent);
        let tested = match member.anchor {
            None | Some(Anchor::Add) if member.pattern.as_str() == Some("*") => fails_unless(!value.is_absent()),
            None | Some(Anchor::Add) => self.value(value, &member.pattern, inner),
            Some(Anchor::Conditional) if !is_there => miss(Miss::Skips { is_weighed: false }),
            _ if !is_there => Ok(None),
            Some(Anchor::Equality) => self.value(value, &member.pattern, inner),
            Some(Anchor::Negation) => miss(Miss::Forbidden),
            Some(Anchor::Existence) => self.exists(value, &member.pattern),
            Some(Anchor::Conditional | Anchor::Global) => match self.value(value, &member.pattern, inner)? {
                Some(_) => miss(Miss::Skips { is_weighed: false }),
                None => Ok(None),
            },
        };
        Ok(tested?.map(|mismatch| mismatch.within(key.into(), member.span, value)))
    }

    fn exists(&mut self, list: &Node, pattern: &'a Pattern) -> Tested {
        let (Pattern::List(patterns), true) = (pattern, list.is_list()) else { return miss(Miss::Fails) };
        'patterns: for pattern in patterns {
            for item in whole(list)?.items().iter().filter(|_| matches!(pattern, Pattern::Map(_))) {
                if self.value(item, pattern, Place::Other)?.is_none() {
                    continue 'patterns;
                }
            }
            return miss(Miss::Fails);
        }
        Ok(None)
    }
}

/// Kyverno tests any one key that fits a glob. Here it is the first that would fail, as a gate must assume.
fn key_of<'k>(member: &'k Member, map: &'k Node, place: Place) -> &'k str {
    let (Pattern::Scalar(wanted), Place::Labels, true) = (&member.pattern, place, Glob::has_wildcard(&member.name))
    else {
        return &member.name;
    };
    let glob = Glob::new(&member.name);
    let is_condition = matches!(member.anchor, Some(Anchor::Conditional | Anchor::Global));
    let fitting = map.entries().iter().filter(|entry| glob.matches(&entry.key));
    fitting
        .min_by_key(|entry| scalar::fits(&entry.value, wanted) != is_condition)
        .map_or(&member.name, |entry| &entry.key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml;

    fn tested(pattern: &str, value: &str) -> Tested {
        let [pattern, value] = [pattern, value].map(|text| yaml::parse(text, &|_| true).trees.remove(0).root);
        test(&value, &Pattern::read(&pattern), &Meter::default())
    }

    fn outcome(pattern: &str, value: &str) -> &'static str {
        match tested(pattern, value).unwrap().map(|it| it.miss) {
            None => "pass",
            Some(Miss::Skips { .. }) => "skip",
            Some(Miss::Errs) => "error",
            Some(Miss::Fails | Miss::Forbidden) => "fail",
        }
    }

    #[test]
    fn anchors_follow_kyverno() {
        for (pattern, value, expected) in [
            ("{a: {=(b): 1}}", "{}", "fail"),
            ("{=(a): {b: 1}}", "{}", "pass"),
            ("{X(a): x}", "{a: null}", "fail"),
            ("{(a): 1, b: 2}", "{b: 3}", "skip"),
            ("{<(a): 1, b: 2}", "{b: 3}", "fail"),
            ("{<(a): 1, b: 2}", "{a: 2, b: 3}", "skip"),
            ("{^(l): [{a: 1}]}", "{}", "pass"),
            ("{^(l): [{a: 1}]}", "{l: []}", "fail"),
            ("{^(l): [{a: 1}], b: 1}", "{}", "error"),
            ("{l: [{a: 1}, {a: 2}]}", "{l: [{a: 1}, {a: 2}]}", "fail"),
            ("{l: [{(a): 1, b: 1}]}", "{l: [{a: 2}, {a: 1, b: 1}]}", "pass"),
            ("{l: [{(a): 1, b: 1}], c: 1}", "{l: [{a: 2}]}", "skip"),
            ("{=(i): [{(a): x, b: 1}], c: 1}", "{i: [{a: z}]}", "skip"),
            ("{=(i): [{(a): x, b: 1}], =(o): 1, c: 1}", "{i: [{a: z}]}", "fail"),
            ("{a: '*'}", "{a: {}}", "pass"),
            ("{=(a): '*'}", "{a: {}}", "fail"),
            ("{a: '?*'}", "{a: []}", "pass"),
            ("{metadata: {labels: {X(a): null}}}", "{metadata: {labels: {a: b}}}", "pass"),
            ("{metadata: {labels: {=(a/*): x}}}", "{metadata: {labels: {a/b: x, a/c: z}}}", "fail"),
            ("{metadata: {labels: {(a/*): x}}, b: 1}", "{metadata: {labels: {a/b: z, a/c: x}}}", "fail"),
            ("{l: [{a: 1}]}", "{l: {a: 1}}", "fail"),
            ("{l: [[1], [2]]}", "{l: [[1], [2]]}", "pass"),
            ("{l: [[1], [2]]}", "{l: [[1]]}", "error"),
            ("{a: x}", "{a: conditional anchor mismatch}", "skip"),
            ("{l: [{(a): 1, b: 1}]}", "{l: [{}, {a: 1, b: 2}]}", "fail"),
            ("{=(l): [{(a): 1, b: 1}], =(m): {^(c): [{d: 1}], e: 1}}", "{l: [{a: 1, b: 1}], m: {}}", "error"),
            ("{(a): 1, =(b): 1}", "{a: 2, b: 2}", "skip"),
            ("{(a): 1, =(b): 1}", "{a: 2, b: 1}", "skip"),
        ] {
            assert_eq!(outcome(pattern, value), expected, "{pattern} on {value}");
        }
    }

    #[test]
    fn a_mismatch_has_the_innermost_place_on_both_sides() {
        for (pattern, value, expected) in [
            ("{l: [{a: {b: 1}}]}", "{l: [{a: {b: 1}}, {a: {b: 22}}]}", ("l[1].a.b", "b: 1", "22")),
            ("{a: {b: 1}}", "{a: {c: 1}}", ("a.b", "b: 1", "{c: 1}")),
            ("{b: 1}", "{c: 1}", ("b", "b: 1", "{c: 1}")),
        ] {
            let found = tested(pattern, value).unwrap().unwrap();
            assert_eq!((&*found.path(), &pattern[found.cause.range()], &value[found.at.range()]), expected);
        }
    }

    #[test]
    fn a_value_that_a_template_decides_gets_no_verdict() {
        assert!(tested("a: x", "apiVersion: v1\nkind: Pod\na: {{ .Values.a }}").is_err());
    }

    #[test]
    fn long_texts_count_against_the_limit_on_steps() {
        let of_length = |length: usize| format!("a: {}", "x".repeat(length));
        assert!(tested(&of_length(5_000), &of_length(5_000)).is_ok());
        assert!(tested(&of_length(50_000), &of_length(50_000)).is_err());
    }
}
