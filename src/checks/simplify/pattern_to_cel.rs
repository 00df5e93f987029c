//! CEL for the patterns that are plain checks of fields. It declines whatever Kyverno reads in a special way.

use crate::kube::{Schema, Type};
use crate::lang::Glob;
use crate::lang::cel::string_literal;
use crate::lang::pattern::{self, Anchor, Key, Term};
use crate::yaml::{Node, Value};

/// Longer CEL is no longer a plain field check.
const MAX_LENGTH: usize = 500;

/// An expression, and the operator at its top if that is `&&` or `||`.
struct Cel {
    text: String,
    operator: Option<&'static str>,
}

impl Cel {
    fn atom(text: String) -> Cel {
        Cel { text, operator: None }
    }

    fn join(operator: &'static str, mut parts: Vec<Cel>) -> Option<Cel> {
        if parts.len() <= 1 {
            return parts.pop();
        }
        let operand = |part: Cel| {
            if part.operator.is_some_and(|it| it != operator) { format!("({})", part.text) } else { part.text }
        };
        Some(Cel { text: parts.into_iter().map(operand).collect::<Vec<_>>().join(operator), operator: Some(operator) })
    }
}

const AND: &str = " && ";
const OR: &str = " || ";

pub fn translate(pattern: &Node, schema: Schema) -> Option<String> {
    let cel = pattern.is_fully_known().then(|| value("object", pattern, schema, 0)).flatten()?;
    (cel.text.len() <= MAX_LENGTH).then_some(cel.text)
}

/// Holds when the value at `path`, which exists, fits the pattern. `lists` counts the lists around it.
fn value(path: &str, pattern: &Node, schema: Schema, lists: usize) -> Option<Cel> {
    let equals = |literal: &dyn std::fmt::Display| Some(Cel::atom(format!("{path} == {literal}")));
    match (&pattern.value, schema.kind()) {
        (Value::Map(entries), Type::Object | Type::Map(_)) => Cel::join(
            AND,
            entries
                .iter()
                .map(|it| entry(path, Key::parse(&it.key), &it.value, schema, lists))
                .collect::<Option<_>>()?,
        ),
        (Value::List(items), Type::List(item_schema)) if items.len() == 1 && items[0].is_map() => {
            let variable = ["item", "inner", "innermost"].get(lists)?;
            Some(Cel::atom(format!(
                "{path}.all({variable}, {})",
                value(variable, &items[0], item_schema, lists + 1)?.text
            )))
        }
        (Value::Bool(wanted), Type::Boolean) => equals(wanted),
        (Value::Str(wanted), Type::Boolean) if wanted == "true" || wanted == "false" => equals(wanted),
        (Value::Int(wanted), Type::Integer) => equals(wanted),
        (Value::Str(text), Type::String) => {
            let all =
                |terms: Vec<Term>| Cel::join(AND, terms.into_iter().map(|it| term(path, it)).collect::<Option<_>>()?);
            Cel::join(OR, pattern::alternatives(text).into_iter().map(all).collect::<Option<_>>()?)
        }
        _ => None,
    }
}

fn entry(parent: &str, key: Key, pattern: &Node, schema: Schema, lists: usize) -> Option<Cel> {
    let (path, present, absent, is_always_there, child) = match schema.kind() {
        Type::Map(values) if !Glob::has_wildcard(key.name) && pattern.as_str().is_some() => {
            let name = string_literal(key.name);
            (
                format!("{parent}[{name}]"),
                format!("{name} in {parent}"),
                format!("!({name} in {parent})"),
                false,
                values,
            )
        }
        // `namespace` is a reserved word in older API servers.
        Type::Object if key.name != "namespace" && key.name.bytes().all(|byte| byte.is_ascii_alphanumeric()) => {
            let (field, path) = (schema.field(key.name)?, format!("{parent}.{}", key.name));
            let is_always_there = parent == "object" && field.defaulted && key.name != "status"
                || matches!(key.name, "containers" | "name") && field.required;
            (path.clone(), format!("has({path})"), format!("!has({path})"), is_always_there, field.schema)
        }
        _ => return None,
    };
    match key.anchor {
        Some(Anchor::Negation) => Some(Cel::atom(absent)),
        None if pattern.as_str() == Some("*") => Some(Cel::atom(present)),
        None | Some(Anchor::Equality) if is_always_there => value(&path, pattern, child, lists),
        None => Cel::join(AND, vec![Cel::atom(present), value(&path, pattern, child, lists)?]),
        Some(Anchor::Equality) => Cel::join(OR, vec![Cel::atom(absent), value(&path, pattern, child, lists)?]),
        Some(_) => None,
    }
}

fn term(path: &str, term: Term) -> Option<Cel> {
    let (glob, negated) = match term {
        Term::Is(glob) => (glob, false),
        Term::IsNot(glob) => (glob, true),
        _ => return None,
    };
    // Text that starts like a number is compared as a quantity or a duration.
    if glob.is_empty() || glob.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let core = glob.trim_matches('*');
    let method = match (glob.starts_with('*'), glob.ends_with('*')) {
        _ if glob == "?*" => return Some(Cel::atom(format!("{path} {} ''", if negated { "==" } else { "!=" }))),
        _ if core.is_empty() || Glob::has_wildcard(core) => return None,
        (false, false) => {
            return Some(Cel::atom(format!("{path} {} {}", if negated { "!=" } else { "==" }, string_literal(core))));
        }
        (false, true) => "startsWith",
        (true, false) => "endsWith",
        (true, true) => "contains",
    };
    Some(Cel::atom(format!("{}{path}.{method}({})", if negated { "!" } else { "" }, string_literal(core))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_pod(pattern: &str) -> Option<String> {
        translate(&crate::yaml::parse(pattern, &|_| true).trees[0].root, Schema::built_in("Pod").unwrap())
    }

    #[test]
    fn plain_checks_are_translated() {
        assert_eq!(
            on_pod("spec: {=(hostPID): 'false'}").unwrap(),
            "!has(object.spec.hostPID) || object.spec.hostPID == false"
        );
        assert_eq!(
            on_pod("metadata: {labels: {team: '?*'}}").unwrap(),
            "has(object.metadata.labels) && 'team' in object.metadata.labels && object.metadata.labels['team'] != ''"
        );
        assert_eq!(
            on_pod("spec: {containers: [{image: 'a/* | !*:latest'}]}").unwrap(),
            "object.spec.containers.all(item, has(item.image) && (item.image.startsWith('a/') || !item.image.endsWith(':latest')))"
        );
    }

    #[test]
    fn what_kyverno_reads_in_a_special_way_is_declined() {
        for pattern in
            ["spec: {(hostPID): true}", "spec: {priority: '<5'}", "spec: {nodeName: '1.5'}", "spec: {hostPid: false}"]
        {
            assert_eq!(on_pod(pattern), None, "{pattern}");
        }
    }
}
