use crate::source::{Span, Spanned, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    Ident(Text),
    /// `operand.field`, or `operand.?field`.
    Select {
        operand: Box<Expr>,
        field: Spanned<Text>,
        optional: bool,
    },
    /// `operand[index]`, or `operand[?index]`.
    Index {
        operand: Box<Expr>,
        index: Box<Expr>,
        optional: bool,
    },
    Call {
        target: Option<Box<Expr>>,
        function: Spanned<Text>,
        arguments: Vec<Expr>,
    },
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    /// `Object.spec{field: value}`.
    Struct {
        name: Text,
        fields: Vec<(Spanned<Text>, Expr)>,
    },
    /// `?value` in a list, or the value of `?key: value`: left out if it is empty.
    IfPresent(Box<Expr>),
    Not(Box<Expr>),
    Negate(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Binary {
        operator: BinaryOperator,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Conditional {
        condition: Box<Expr>,
        then: Box<Expr>,
        otherwise: Box<Expr>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    String(Text),
    Bytes(Box<[u8]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOperator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Expr {
    pub fn as_string(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Literal(Literal::String(text)) => Some(text),
            _ => None,
        }
    }

    pub fn as_ident(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Ident(name) => Some(name),
            _ => None,
        }
    }

    /// The target and arguments, if this is a call of the named method.
    pub fn as_method(&self, name: &str) -> Option<(&Expr, &[Expr])> {
        match &self.kind {
            ExprKind::Call { target: Some(target), function, arguments } if function.value == name => {
                Some((target, arguments))
            }
            _ => None,
        }
    }

    /// The names in `a.b.?c['d']`, if the expression is nothing more than that.
    pub fn path(&self) -> Option<Vec<&str>> {
        self.path_with_room(0)
    }

    fn path_with_room(&self, further: usize) -> Option<Vec<&str>> {
        let (operand, last) = match &self.kind {
            ExprKind::Ident(name) => {
                let mut path = Vec::with_capacity(further + 1);
                path.push(name.as_str());
                return Some(path);
            }
            ExprKind::Select { operand, field, .. } => (operand, field.as_str()),
            ExprKind::Index { operand, index, .. } => (operand, index.as_string()?),
            _ => return None,
        };
        let mut path = operand.path_with_room(further + 1)?;
        path.push(last);
        Some(path)
    }

    /// Whether this is a selection with `?`, or follows one.
    pub fn is_optional(&self) -> bool {
        matches!(&self.kind, ExprKind::Select { operand, optional, .. } | ExprKind::Index { operand, optional, .. } if *optional || operand.is_optional())
    }

    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let (mut operands, mut items, mut pairs, mut fields) = ([None; 3], &[][..], &[][..], &[][..]);
        match &self.kind {
            ExprKind::Literal(_) | ExprKind::Ident(_) => {}
            ExprKind::Select { operand, .. }
            | ExprKind::IfPresent(operand)
            | ExprKind::Not(operand)
            | ExprKind::Negate(operand) => operands[0] = Some(operand),
            ExprKind::Index { operand: left, index: right, .. } | ExprKind::Binary { left, right, .. } => {
                operands = [Some(left), Some(right), None]
            }
            ExprKind::Conditional { condition, then, otherwise } => operands = [condition, then, otherwise].map(Some),
            ExprKind::Call { target, arguments, .. } => (operands[0], items) = (target.as_ref(), arguments),
            ExprKind::List(members) | ExprKind::And(members) | ExprKind::Or(members) => items = members,
            ExprKind::Map(entries) => pairs = entries,
            ExprKind::Struct { fields: members, .. } => fields = members,
        }
        let pairs = pairs.iter().flat_map(|(key, value)| [key, value]);
        operands
            .into_iter()
            .flatten()
            .map(Box::as_ref)
            .chain(items)
            .chain(pairs)
            .chain(fields.iter().map(|(_, value)| value))
    }

    /// The first answer that `find` gives for this expression or a part of it.
    pub fn find_map<'a, T>(&'a self, find: &mut impl FnMut(&'a Expr) -> Option<T>) -> Option<T> {
        find(self).or_else(|| self.children().find_map(|child| child.find_map(find)))
    }

    /// Calls `visit` for this expression and each part of it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.any(&mut |part| {
            visit(part);
            false
        });
    }

    /// Whether `test` holds for this expression or any part of it.
    pub fn any<'a>(&'a self, test: &mut impl FnMut(&'a Expr) -> bool) -> bool {
        match &self.kind {
            _ if test(self) => true,
            // Most of a tree is chains of fields and calls, which need no general iterator.
            ExprKind::Literal(_) | ExprKind::Ident(_) => false,
            ExprKind::Select { operand, .. } => operand.any(test),
            ExprKind::Call { target, arguments, .. } => {
                target.as_ref().is_some_and(|it| it.any(test)) || arguments.iter().any(|it| it.any(test))
            }
            _ => self.children().any(|child| child.any(test)),
        }
    }
}

/// CEL source for exactly this string.
pub fn string_literal(text: &str) -> String {
    let mut literal = String::with_capacity(text.len() + 2) + "'";
    for character in text.chars() {
        match character {
            '\'' | '\\' => literal.extend(['\\', character]),
            _ if character.is_control() => literal += &format!("\\u{:04x}", u32::from(character)),
            _ => literal.push(character),
        }
    }
    literal + "'"
}
