//! The clues in CEL.

use std::collections::BTreeSet;

use super::flow::As;
use super::{Clues, Flow, NAMESPACE, Note, OBJECT, OLD_OBJECT, Path, View};
use crate::eval::Cluster;
use crate::kube::ApiVersion;
use crate::lang::cel::{BinaryOperator, Expr, ExprKind, Literal};
use crate::model::expression::{Expression, Named, Program};
use crate::source::Text;
use crate::yaml::Node;

const LOOPS: [&str; 9] =
    ["all", "exists", "exists_one", "existsOne", "filter", "map", "sortBy", "transformList", "transformMap"];

struct Walk<'w, 'a> {
    clues: &'w mut Clues<'a>,
    cluster: &'w Cluster,
    names: Vec<(Text, Flow)>,
    /// Each with the paths that it reads.
    variables: Vec<(Text, Flow, BTreeSet<Path>)>,
}

impl Clues<'_> {
    pub(super) fn program(&mut self, cluster: &Cluster, (conditions, program): (&[Named], &Program), params: Flow) {
        let parameters =
            ["spec", "parameters"].into_iter().fold(params.only_constants(), |it, key| self.select(&it, key));
        // Gatekeeper's own come first, so that a policy's hide them.
        let variables = [("anyObject", Flow::at(OBJECT)), ("params", parameters)];
        let variables = variables.map(|(name, flow)| (name.into(), flow, BTreeSet::new())).into();
        let mut walk = Walk { clues: self, cluster, names: vec![("params".into(), params)], variables };
        for variable in program.variables.iter() {
            let first = walk.clues.clues.len();
            let value = walk.expression(&variable.expression);
            let read = walk.clues.clues[first..].iter().map(|clue| clue.path.clone()).collect();
            walk.variables.push((variable.name.as_str().unwrap_or_default().into(), value, read));
        }
        let validations = program.validations.iter().map(|validation| &validation.expression);
        for expression in conditions.iter().map(|condition| &condition.expression).chain(validations) {
            walk.condition_at(expression);
        }
    }

    pub(super) fn params(&mut self, cluster: &Cluster, kind: &Node, reference: &Node) -> Flow {
        if !kind.is_present() || !reference.is_present() {
            return Flow::default();
        }
        let metadata = reference.with("labels", reference.at("selector.matchLabels").clone());
        self.look_up(cluster, &cluster.kind_of(kind), &metadata)
    }
}

impl Walk<'_, '_> {
    fn expression(&mut self, expression: &Expression) -> Flow {
        self.clues.span = expression.node.span;
        expression.tree().map(|tree| self.flow(tree)).unwrap_or_default()
    }

    fn condition_at(&mut self, expression: &Expression) {
        self.clues.span = expression.node.span;
        expression.tree().into_iter().for_each(|tree| drop(self.condition(tree)));
    }

    fn condition(&mut self, expression: &Expr) -> Flow {
        let value = self.flow(expression);
        self.clues.mark(&value, &Note::Is(super::Sort::Bool, "true".into()));
        Flow::default()
    }

    fn flow(&mut self, expression: &Expr) -> Flow {
        match &expression.kind {
            ExprKind::Literal(literal) => match literal {
                Literal::Bool(value) => Flow::constant(*value),
                Literal::Int(value) => Flow::constant(*value),
                Literal::Uint(value) => Flow::constant(*value as f64),
                Literal::Double(value) => Flow::constant(*value),
                Literal::String(text) => Flow::constant(text.clone()),
                Literal::Null | Literal::Bytes(_) => Flow::default(),
            },
            ExprKind::Ident(name) => self.name(name),
            ExprKind::Select { operand, field, .. } if operand.as_ident() == Some("variables") => {
                let found = self.variables.iter().rfind(|(name, ..)| *name == field.value);
                found.iter().flat_map(|(.., read)| read).for_each(|path| self.clues.note(path, Note::Read));
                found.map(|(_, value, _)| value.clone()).unwrap_or_default()
            }
            ExprKind::Select { operand, field, .. } => {
                let operand = self.flow(operand);
                self.clues
                    .select(&operand, field.strip_prefix("__").and_then(|it| it.strip_suffix("__")).unwrap_or(field))
            }
            ExprKind::Index { operand, index, .. } => {
                let (operand, index) = (self.flow(operand), self.flow(index));
                self.clues.index(&operand, &index)
            }
            ExprKind::Call { target, function, arguments } => self.call(target.as_deref(), function, arguments),
            ExprKind::List(items) if items.is_empty() => Flow::constant(Node::list::<Node>([])),
            ExprKind::List(items) => Flow::any(items.iter().map(|item| self.flow(item))).wrapped(),
            ExprKind::Map(entries) if entries.is_empty() => Flow::constant(Node::map::<Text>([])),
            ExprKind::Map(entries) => Flow::map(
                entries.iter().map(|(key, value)| (key.as_string().unwrap_or_default().into(), self.flow(value))),
            ),
            ExprKind::Struct { .. } | ExprKind::IfPresent(_) | ExprKind::Negate(_) => {
                Flow::any(expression.children().map(|child| self.flow(child)))
            }
            ExprKind::Not(_) | ExprKind::And(_) | ExprKind::Or(_) => {
                Flow::any(expression.children().map(|child| self.condition(child)))
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                self.condition(condition);
                self.flow(then).or(self.flow(otherwise))
            }
            ExprKind::Binary { operator, left, right } => {
                let (left, right) = (self.flow(left), self.flow(right));
                self.binary(*operator, left, right)
            }
        }
    }

    fn name(&mut self, name: &str) -> Flow {
        self.clues.reads_old_object |= name == OLD_OBJECT;
        match (self.names.iter().rfind(|(known, _)| known == name), name) {
            (Some((_, value)), _) => value.clone(),
            (None, OBJECT | OLD_OBJECT) => Flow::at(OBJECT),
            (None, "request" | NAMESPACE) => {
                self.clues.note(&[name.into()], Note::Read);
                Flow::at(name)
            }
            (None, _) => Flow::default(),
        }
    }

    fn binary(&mut self, operator: BinaryOperator, left: Flow, right: Flow) -> Flow {
        use BinaryOperator::{Add, Divide, In, Multiply, Remainder, Subtract};
        match operator {
            Add if let Some(tail) = right.text().filter(|_| left.places.is_empty()) => {
                let joined = left.scalars().into_iter().filter_map(|it| Some(format!("{}{tail}", it.as_str()?)));
                Flow::constant(Node::list(joined.filter(|text| text.len() < 1000)))
            }
            Add => left.or(right),
            Subtract | Multiply | Divide | Remainder => self.clues.combined(vec![left, right]),
            _ => {
                if operator == In {
                    self.clues.mark(&right, &Note::Collection);
                }
                self.clues.relate(&left, &right, As::Value);
                Flow::default()
            }
        }
    }

    /// The last of some expressions, with names bound to values.
    fn within(&mut self, bound: &[(&Expr, Flow)], body: &[Expr]) -> Flow {
        let outer = self.names.len();
        self.names
            .extend(bound.iter().map(|(name, value)| (name.as_ident().unwrap_or_default().into(), value.clone())));
        let last = body.iter().fold(Flow::default(), |_, expression| self.flow(expression));
        self.names.truncate(outer);
        last
    }

    fn call(&mut self, target: Option<&Expr>, name: &str, arguments: &[Expr]) -> Flow {
        let receiver = target.map(|target| self.flow(target));
        match (name, &receiver, arguments) {
            ("bind", _, [variable, value, body @ ..]) => {
                let value = self.flow(value);
                return self.within(&[(variable, value)], body);
            }
            ("optMap" | "optFlatMap", Some(value), [variable, body @ ..]) => {
                return self.within(&[(variable, value.clone())], body);
            }
            (_, Some(range), [first, rest @ ..]) if LOOPS.contains(&name) => {
                let item = self.clues.items(range, Note::Collection);
                let result = match rest {
                    [second, body @ ..] if !body.is_empty() && name != "map" => {
                        let value = self.clues.select(range, super::ANY_KEY).or(item.clone());
                        self.within(&[(first, item), (second, value)], body)
                    }
                    body => self.within(&[(first, item)], body),
                };
                return match name {
                    "filter" | "sortBy" => range.clone(),
                    "map" | "transformList" | "transformMap" => result.wrapped(),
                    _ => Flow::default(),
                };
            }
            _ => {}
        }
        // The name of a library is no value.
        let is_library =
            matches!(target.and_then(Expr::as_ident), Some("sets" | "resource" | "optional" | "math" | "json"));
        let receiver = receiver.filter(|_| !is_library);
        let values: Vec<Flow> = receiver.into_iter().chain(arguments.iter().map(|it| self.flow(it))).collect();
        self.function(name, values)
    }

    fn function(&mut self, name: &str, values: Vec<Flow>) -> Flow {
        match (name, &values[..]) {
            ("has" | "hasValue" | "type" | "isQuantity", _) => {}
            ("size", [value]) => return self.clues.size(value),
            ("orValue" | "or", [value, default]) => return self.clues.defaulted(value.clone(), default.clone()),
            ("startsWith" | "endsWith" | "contains" | "indexOf", [whole, part]) => self.clues.holds(whole, part),
            ("matches", [text, pattern]) => self.clues.compare(text, pattern, As::Regex),
            ("find" | "findAll" | "split" | "replace", [text, piece, ..]) => {
                self.clues.compare(text, piece, if name.starts_with("find") { As::Regex } else { As::Part });
                return text.clone().viewed(View::Part);
            }
            ("image" | "url" | "parseServiceAccount" | "substring", [text, ..]) => {
                return text.clone().viewed(View::Part);
            }
            ("isLessThan" | "isGreaterThan" | "compareTo" | "intersects" | "equivalent", [left, right]) => {
                self.clues.relate(left, right, As::Value)
            }
            ("Get" | "List", [version, plural, place @ ..]) => return self.look_up((version, plural), place, name),
            _ => return self.clues.combined(values),
        }
        Flow::default()
    }

    fn look_up(&mut self, (version, plural): (&Flow, &Flow), place: &[Flow], function: &str) -> Flow {
        let group = ApiVersion::parse(version.text().unwrap_or_default()).group;
        let Some(kind) = self.cluster.kinds().find(|it| it.group == group && Some(it.plural.as_str()) == plural.text())
        else {
            return Flow::default();
        };
        let keys: &[&str] = if function == "Get" { &["namespace", "name"] } else { &["namespace"] };
        let metadata = Node::map(keys.iter().zip(place).filter_map(|(key, part)| Some((*key, part.text()?.into()))));
        let object = self.clues.look_up(self.cluster, kind, &metadata);
        if function == "Get" { object } else { Flow::map([("items".into(), object.wrapped())]) }
    }
}
