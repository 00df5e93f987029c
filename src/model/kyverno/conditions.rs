//! Preconditions, `deny` conditions and the conditions of exceptions.

use super::{ContextEntry, Source};
use crate::lang::{Glob, Order, jmespath};
use crate::model::field::{Field, List, literal};
use crate::model::subject::Subject;
use crate::scope::{Bag, Scope};
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub struct Conditions {
    pub node: Node,
    /// `None` if the key is missing, which unlike an empty list is true.
    pub any: Option<List<Condition>>,
    /// `all`, or the legacy bare list.
    pub all: List<Condition>,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub node: Node,
    pub key: Node,
    pub operator: Field<Operator>,
    pub value: Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equals,
    NotEquals,
    In,
    NotIn,
    AnyIn,
    AllIn,
    AnyNotIn,
    AllNotIn,
    Ordered(Order),
    DurationOrdered(Order),
}

impl Operator {
    #[rustfmt::skip]
    pub const NAMES: [&str; 18] = [
        "Equals", "NotEquals", "AnyIn", "AllIn", "AnyNotIn", "AllNotIn", "In", "NotIn", "Equal", "NotEqual",
        "GreaterThan", "GreaterThanOrEquals", "LessThan", "LessThanOrEquals", "DurationGreaterThan",
        "DurationGreaterThanOrEquals", "DurationLessThan", "DurationLessThanOrEquals",
    ];

    fn parse(word: &str) -> Option<Operator> {
        Some(match word {
            "Equal" | "Equals" => Operator::Equals,
            "NotEqual" | "NotEquals" => Operator::NotEquals,
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "AnyIn" => Operator::AnyIn,
            "AllIn" => Operator::AllIn,
            "AnyNotIn" => Operator::AnyNotIn,
            "AllNotIn" => Operator::AllNotIn,
            "GreaterThan" => Operator::Ordered(Order::Greater),
            "GreaterThanOrEquals" => Operator::Ordered(Order::AtLeast),
            "LessThan" => Operator::Ordered(Order::Less),
            "LessThanOrEquals" => Operator::Ordered(Order::AtMost),
            _ => match Operator::parse(word.strip_prefix("Duration").filter(|rest| !rest.starts_with('D'))?)? {
                Operator::Ordered(order) => Operator::DurationOrdered(order),
                _ => return None,
            },
        })
    }

    pub fn is_negative(self) -> bool {
        matches!(self, Operator::NotEquals | Operator::NotIn | Operator::AnyNotIn | Operator::AllNotIn)
    }
}

impl Conditions {
    pub fn read(node: &Node) -> Conditions {
        let list = |node: &Node| {
            List::maps(node, |node| Condition {
                node: node.clone(),
                key: node.get("key").clone(),
                operator: Field::word(node.get("operator"), Operator::parse),
                value: node.get("value").clone(),
            })
        };
        let (any, all) = if node.is_list() { (None, node) } else { (Some(node.get("any")), node.get("all")) };
        Conditions { node: node.clone(), any: any.filter(|any| !any.is_absent()).map(list), all: list(all) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.any.iter().flat_map(|any| any.iter()).chain(self.all.iter())
    }

    /// The requests for which the conditions hold. `context` is what their variables may come from.
    pub fn scope(&self, context: &[ContextEntry]) -> Scope {
        let any = self.any.as_ref().map_or(Scope::Everything, |any| any.any(|condition| condition.scope(context)));
        any.intersect(self.all.all(|condition| condition.scope(context)))
    }
}

impl Condition {
    /// The items of its value, and the value itself.
    pub fn values(&self) -> impl Iterator<Item = &Node> {
        self.value.items().iter().chain([&self.value])
    }

    pub fn scope(&self, context: &[ContextEntry]) -> Scope {
        self.test().unwrap_or_else(|| {
            let is_placed = |node| reads_placement(node, context);
            if is_placed(&self.key) || is_placed(&self.value) { Scope::Unknown } else { Scope::Content }
        })
    }

    fn test(&self) -> Option<Scope> {
        let operator = self.operator.known()?.value;
        let expression = jmespath::sole_variable(self.key.as_str()?).filter(|it| it.contains("request"))?;
        let ast = jmespath::parse(expression).ok()?;
        let (read, default) = jmespath::without_default(&ast);
        let subject = Subject::of(&jmespath::field_path(read).filter(|path| path[0] == "request")?)?;
        let values = match operator {
            Operator::Ordered(_) | Operator::DurationOrdered(_) => return None,
            Operator::Equals | Operator::NotEquals => std::slice::from_ref(&self.value),
            _ if self.value.is_list() && self.value.is_complete() => self.value.items(),
            _ => std::slice::from_ref(&self.value),
        };
        // Text that starts like a number or a JSON list may be compared as a quantity, a duration, a range or a list.
        let is_plain = |text: &str| {
            !text.starts_with(|first: char| first.is_ascii_digit() || first == '[') && !text.contains("$(")
        };
        let globs =
            values.iter().map(|value| literal(value).filter(|text| is_plain(text)).map(|text| Glob::new(&text)));
        let globs = globs.collect::<Option<Vec<Glob>>>()?;
        let fits = match (&subject, operator) {
            (Subject::Bag(Bag::Groups), Operator::AnyIn | Operator::AllNotIn) => {
                Scope::any(globs.into_iter().map(|group| Scope::has(Bag::Groups, group, Glob::any())))
            }
            _ => subject.fits(&globs, default.and_then(|default| default.as_str()))?,
        };
        Some(if operator.is_negative() { !fits } else { fits })
    }
}

/// Whether a value may depend on the namespace or the requester, directly or through a context entry.
pub(super) fn reads_placement(node: &Node, context: &[ContextEntry]) -> bool {
    const PLACEMENT: [&str; 6] = [
        "request.namespace",
        "metadata.namespace",
        "request.userInfo",
        "request.roles",
        "request.clusterRoles",
        "serviceAccountName",
    ];
    let mentions_placement = |node: &Node| {
        node.is_unknown() || node.as_str().is_some_and(|text| PLACEMENT.iter().any(|name| text.contains(name)))
    };
    let is_placed = |entry: &&ContextEntry| match entry.source {
        // A look-up of other objects in the namespace says nothing of which namespaces the rule is meant for.
        Source::ApiCall => entry.node.at("apiCall.urlPath").as_str().is_none_or(|path| {
            let after = path.split_once("/namespaces").map(|(_, after)| after.trim_matches('/'));
            after.is_some_and(|after| !after.contains('/'))
                || entry.node.at("apiCall.jmesPath").any(&mut { mentions_placement })
        }),
        _ => entry.node.any(&mut { mentions_placement }),
    };
    let has_placed_context = context.iter().any(|entry| is_placed(&entry));
    let uses_context =
        |text: &str| context.iter().any(|entry| entry.name.as_str().is_none_or(|name| text.contains(name)));
    node.any(&mut |node| mentions_placement(node) || has_placed_context && node.as_str().is_some_and(uses_context))
}
