//! The ValidatingPolicy of kyverno-json, and the keys of its assertion trees.

use super::field::{Field, List};
use crate::source::{Span, Text};
use crate::yaml::Node;

/// The parts that only a Terraform or OpenTofu plan has.
const PLAN_KEYS: [&str; 4] = ["resource_changes", "planned_values", "resource_drift", "output_changes"];

/// How many keys and strings of a policy name something.
pub fn mentions(part: &Node, word: &str) -> usize {
    let keys = part.entries().iter().map(|entry| entry.key.as_str());
    let own: usize = keys.chain(part.as_str()).map(|text| text.matches(word).count()).sum();
    own + part.children().map(|child| mentions(child, word)).sum::<usize>()
}

pub fn reads_plan(part: &Node) -> bool {
    PLAN_KEYS.iter().any(|key| mentions(part, key) > 0)
}

#[derive(Clone, Debug)]
pub struct JsonPolicy {
    pub rules: List<JsonRule>,
}

#[derive(Clone, Debug)]
pub struct JsonRule {
    pub node: Node,
    pub name: Field<Text>,
    pub context: List<Variable>,
    pub matches: Option<Assertions>,
    pub excludes: Option<Assertions>,
    /// An expression that names the payload in results.
    pub identifier: Field<Text>,
    pub asserts: Assertions,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub name: Field<Text>,
    /// Data, or an expression in parentheses.
    pub value: Node,
}

#[derive(Clone, Debug)]
pub struct Assertions {
    pub node: Node,
    pub any: List<Assertion>,
    pub all: List<Assertion>,
}

#[derive(Clone, Debug)]
pub struct Assertion {
    pub tree: Node,
    pub message: Node,
}

impl JsonPolicy {
    pub fn read(spec: &Node) -> JsonPolicy {
        JsonPolicy { rules: List::all_maps(spec.get("rules"), JsonRule::read) }
    }
}

impl JsonRule {
    fn read(node: &Node) -> JsonRule {
        let bare = |tree: &Node| Assertion { tree: tree.clone(), message: Node::NULL };
        let filter = |key| Some(node.get(key)).filter(|it| !it.is_absent()).map(|it| Assertions::read(it, bare));
        let explained = |it: &Node| Assertion { tree: it.get("check").clone(), message: it.get("message").clone() };
        let variable = |it: &Node| Variable { name: Field::name(it.get("name")), value: it.get("variable").clone() };
        JsonRule {
            node: node.clone(),
            name: Field::name(node.get("name")),
            context: List::maps(node.get("context"), variable),
            matches: filter("match"),
            excludes: filter("exclude"),
            identifier: Field::name(node.get("identifier")),
            asserts: Assertions::read(node.get("assert"), explained),
        }
    }

    /// Its `match`, `exclude` and `assert`.
    pub fn parts(&self) -> impl Iterator<Item = &Assertions> {
        self.matches.iter().chain(&self.excludes).chain([&self.asserts])
    }
}

impl Assertions {
    fn read(node: &Node, read: impl Fn(&Node) -> Assertion) -> Assertions {
        let list = |key| List::read_all(node.get(key), |item| Some(read(item)));
        Assertions { node: node.clone(), any: list("any"), all: list("all") }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Assertion> {
        self.any.iter().chain(self.all.iter())
    }
}

/// A key of an assertion tree: `~index.(expression)->name`, where all but the middle may be left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    /// For a step into each member, the name of its index, which may be empty.
    pub each: Option<&'a str>,
    /// A field's name or an expression, and where it stands in the key.
    pub body: &'a str,
    pub span: Span,
    pub is_expression: bool,
    pub binding: Option<&'a str>,
}

impl<'a> Step<'a> {
    pub fn parse(key: &'a str) -> Step<'a> {
        let is_word = |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let each = key.strip_prefix('~').and_then(|rest| rest.split_once('.')).filter(|(name, _)| is_word(name));
        let rest = each.map_or(key, |(_, rest)| rest);
        let bound = rest.rsplit_once("->").map(|(body, name)| (body, name.trim_start()));
        let bound = bound.filter(|(_, name)| !name.is_empty() && is_word(name));
        let written = bound.map_or(rest, |(body, _)| body);
        let inside = |open, close| written.strip_prefix(open)?.strip_suffix(close).filter(|it: &&str| !it.is_empty());
        // An expression may name its language, as in `(jp:length(@))`.
        let expression = inside('(', ')').filter(|it| !it.contains('\n')).map(|text| match text.split_once(':') {
            Some((language, rest)) if !language.is_empty() && is_word(language) && !rest.is_empty() => rest,
            _ => text,
        });
        let body = expression.or(inside('\\', '\\')).unwrap_or(written);
        if body.is_empty() {
            return Step { each: None, body: key, span: Span::new(0, key.len()), is_expression: false, binding: None };
        }
        let end = key.len() - rest.len() + written.len() - usize::from(body.len() < written.len());
        Step {
            each: each.map(|(name, _)| name),
            body,
            span: Span::new(end - body.len(), end),
            is_expression: expression.is_some(),
            binding: bound.map(|(_, name)| name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_taken_apart_from_the_outside_in() {
        for (key, expected) in [
            ("~i.(a.b)->all", (Some("i"), "a.b", true, Some("all"))),
            ("~.items", (Some(""), "items", false, None)),
            ("(jp:length(@))", (None, "length(@)", true, None)),
            (r"\(a)->b\->c", (None, "(a)->b", false, Some("c"))),
            ("~.", (None, "~.", false, None)),
        ] {
            let step = Step::parse(key);
            assert_eq!((step.each, step.body, step.is_expression, step.binding), expected);
            assert_eq!(&key[step.span.range()], step.body);
        }
    }
}
