//! CEL expressions in policies, and the requests for which they hold.

use std::cell::Cell;
use std::sync::OnceLock;

use super::field::{Field, List};
use super::subject::Subject;
use crate::lang::cel::{self, BinaryOperator, Expr, ExprKind, Literal};
use crate::lang::{Glob, SyntaxError};
use crate::scope::Scope;
use crate::source::Text;
use crate::yaml::Node;

/// A string that holds CEL. It is parsed when first asked for.
#[derive(Clone, Debug)]
pub struct Expression {
    pub node: Node,
    parsed: OnceLock<Option<Result<Expr, SyntaxError>>>,
}

impl Expression {
    pub fn read(node: &Node) -> Expression {
        Expression { node: node.clone(), parsed: OnceLock::new() }
    }

    /// `None` if the expression is missing or unknown.
    pub fn parsed(&self) -> Option<&Result<Expr, SyntaxError>> {
        self.parsed.get_or_init(|| self.node.as_str().map(cel::parse)).as_ref()
    }

    pub fn tree(&self) -> Option<&Expr> {
        self.parsed()?.as_ref().ok()
    }

    /// The requests for which the expression is true, as far as matching can tell.
    pub fn scope(&self, variables: &[Named]) -> Scope {
        Lowering { variables, budget: Cell::new(Lowering::BUDGET) }.lower_tree(self, 0)
    }
}

/// A match condition or a variable.
#[derive(Clone, Debug)]
pub struct Named {
    pub node: Node,
    pub name: Field<Text>,
    pub expression: Expression,
}

impl Named {
    pub fn read(node: &Node) -> Named {
        Named {
            node: node.clone(),
            name: Field::name(node.get("name")),
            expression: Expression::read(node.get("expression")),
        }
    }
}

impl List<Named> {
    /// The requests that meet all of these match conditions.
    pub fn conditions_scope(&self) -> Scope {
        self.all(|condition| condition.expression.scope(&[]))
    }
}

#[derive(Clone, Debug)]
pub struct Validation {
    pub node: Node,
    pub expression: Expression,
    pub message_expression: Expression,
}

/// The CEL that decides a verdict, in any of the dialects that have it.
#[derive(Clone, Debug)]
pub struct Program {
    pub variables: List<Named>,
    pub validations: List<Validation>,
    pub audit_annotations: List<Expression>,
}

impl Program {
    /// `validations` names the key that lists them.
    pub fn read(node: &Node, validations: &str) -> Program {
        let validation = |node: &Node| Validation {
            node: node.clone(),
            expression: Expression::read(node.get("expression")),
            message_expression: Expression::read(node.get("messageExpression")),
        };
        Program {
            variables: List::maps(node.get("variables"), Named::read),
            validations: List::all_maps(node.get(validations), validation),
            audit_annotations: List::all_maps(node.get("auditAnnotations"), |it| {
                Expression::read(it.get("valueExpression"))
            }),
        }
    }

    /// Where, and for whom, some validation can fail.
    pub fn failing(&self) -> Scope {
        self.validations.any(|validation| !validation.expression.scope(&self.variables)).placement()
    }
}

struct Lowering<'a> {
    variables: &'a [Named],
    /// Variables that use earlier ones twice would else double the work with each step.
    budget: Cell<usize>,
}

impl<'a> Lowering<'a> {
    const BUDGET: usize = 5000;
    const MAX_VARIABLE_DEPTH: usize = 8;

    fn spend(&self, depth: usize) -> bool {
        self.budget.set(self.budget.get().saturating_sub(1));
        self.budget.get() > 0 && depth <= Self::MAX_VARIABLE_DEPTH
    }

    /// For `variables.name`, what it stands for, if that is known.
    fn variable(&self, expression: &Expr) -> Option<Option<&'a Expression>> {
        let ExprKind::Select { operand, field, .. } = &expression.kind else { return None };
        let defined = || self.variables.iter().rev().find(|variable| variable.name.as_str() == Some(field));
        (operand.as_ident()? == "variables").then(|| defined().map(|variable| &variable.expression))
    }

    fn resolved<'e>(&self, expression: &'e Expr) -> &'e Expr
    where
        'a: 'e,
    {
        self.variable(expression).flatten().and_then(Expression::tree).unwrap_or(expression)
    }

    fn lower_tree(&self, expression: &Expression, depth: usize) -> Scope {
        expression.tree().map_or(Scope::Unknown, |tree| self.lower(tree, depth))
    }

    fn lower(&self, expression: &Expr, depth: usize) -> Scope {
        if !self.spend(depth) {
            return Scope::Unknown;
        }
        if let Some(variable) = self.variable(expression) {
            return variable.map_or(Scope::Unknown, |variable| self.lower_tree(variable, depth + 1));
        }
        let lower = |part| self.lower(part, depth);
        match &expression.kind {
            ExprKind::Literal(Literal::Bool(value)) => Scope::when(*value),
            ExprKind::Not(operand) => !lower(operand),
            ExprKind::And(operands) => Scope::all(operands.iter().map(lower)),
            ExprKind::Or(operands) => Scope::any(operands.iter().map(lower)),
            ExprKind::Conditional { condition, then, otherwise } => {
                let condition = lower(condition);
                // A choice holds its condition twice.
                self.budget.set(self.budget.get().saturating_sub(condition.size()));
                if self.spend(depth) { condition.choose(lower(then), lower(otherwise)) } else { Scope::Unknown }
            }
            _ => self.test(expression).unwrap_or_else(|| match self.reads_placement(expression, depth) {
                true => Scope::Unknown,
                false => Scope::Content,
            }),
        }
    }

    fn test(&self, expression: &Expr) -> Option<Scope> {
        match &expression.kind {
            ExprKind::Binary {
                operator: operator @ (BinaryOperator::Equal | BinaryOperator::NotEqual),
                left,
                right,
            } => {
                let equals =
                    |subject, value: &Expr| self.fits(subject, &[Glob::exact(self.resolved(value).as_string()?)]);
                let equal = equals(left, right).or_else(|| equals(right, left))?;
                Some(if *operator == BinaryOperator::Equal { equal } else { !equal })
            }
            ExprKind::Binary { operator: BinaryOperator::In, left, right } => match &self.resolved(right).kind {
                ExprKind::List(items) => {
                    let values = items.iter().map(|item| item.as_string().map(Glob::exact));
                    self.fits(left, &values.collect::<Option<Vec<_>>>()?)
                }
                _ => Some(self.subject(right)?.0.member(left.as_string()?)?.exists()),
            },
            ExprKind::Call { target: None, function, arguments } if function.value == "has" => {
                match self.subject(arguments.first()?)?.0 {
                    Subject::Attribute(_) => None,
                    subject => Some(subject.exists()),
                }
            }
            ExprKind::Call { target: Some(target), function, arguments } => {
                let text = self.resolved(arguments.first()?).as_string().filter(|text| !Glob::has_wildcard(text))?;
                let pattern = match function.as_str() {
                    "startsWith" => format!("{text}*"),
                    "endsWith" => format!("*{text}"),
                    "contains" => format!("*{text}*"),
                    _ => return None,
                };
                self.fits(target, &[Glob::new(&pattern)])
            }
            _ => None,
        }
    }

    fn fits(&self, subject: &Expr, globs: &[Glob]) -> Option<Scope> {
        let (subject, default) = self.subject(subject)?;
        subject.fits(globs, default.as_deref())
    }

    /// What an expression reads, and the string that stands in for it when it is missing.
    fn subject(&self, expression: &Expr) -> Option<(Subject, Option<Text>)> {
        let expression = self.resolved(expression);
        match expression.as_method("orValue") {
            Some((target, [default])) => Some((Subject::of(&target.path()?)?, default.as_string().map(Text::from))),
            _ => Some((Subject::of(&expression.path()?)?, None)),
        }
    }

    /// Whether the value may depend on the namespace or the requester.
    fn reads_placement(&self, expression: &Expr, depth: usize) -> bool {
        !self.spend(depth)
            || expression.any(&mut |part| match (self.variable(part), &part.kind) {
                (Some(variable), _) => {
                    variable.and_then(Expression::tree).is_none_or(|tree| self.reads_placement(tree, depth + 1))
                }
                (None, ExprKind::Ident(name)) => matches!(name.as_str(), "namespaceObject" | "authorizer"),
                (None, _) => part.path().is_some_and(|path| {
                    matches!(path[..], ["request", "userInfo"])
                        || Subject::of(&path).is_some_and(|it| it.is_placement())
                }),
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kube::{Kind, Operation};
    use crate::scope::{Bag, Request, Truth};
    use crate::source::Span;
    use crate::yaml::Value;

    #[test]
    fn common_conditions_lower_to_scopes() {
        let request = Request::new(Kind::built_in("Pod").unwrap(), Operation::Create, "kube-system");
        let request = request.with_keys(Bag::Groups, &["system:nodes"]);
        for (text, expected) in [
            ("request.namespace != 'kube-system'", Truth::No),
            ("!(object.metadata.namespace in ['a', 'b']) && 'CREATE' == request.operation", Truth::Yes),
            ("!request.namespace.startsWith('kube-')", Truth::No),
            ("!('system:nodes' in request.userInfo.groups)", Truth::No),
            ("object.metadata.?labels[?'tier'].orValue('web') == 'web'", Truth::Yes),
            ("has(object.metadata.labels) && 'a' in object.metadata.labels", Truth::No),
            ("!(object.spec.hostNetwork == true)", Truth::Yes),
            ("!request.namespace.matches('^kube-')", Truth::Unknown),
        ] {
            let expression = Expression::read(&Node::new(Value::Str(text.into()), Span::EMPTY));
            assert_eq!(expression.scope(&[]).can_contain(&request), expected, "{text}");
        }
    }
}
