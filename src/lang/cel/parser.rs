use super::lexer::{self, Token};
use super::{BinaryOperator, Expr, ExprKind};
use crate::lang::SyntaxError;
use crate::source::{Span, Spanned, Text};

/// The deepest expression tree that is built.
pub const MAX_DEPTH: usize = 100;

const RESERVED: [&str; 17] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

/// From the loosest binding to the tightest.
const BINARY_LEVELS: [&[(&str, BinaryOperator)]; 3] = {
    use BinaryOperator::*;
    [
        &[
            ("==", Equal),
            ("!=", NotEqual),
            ("<", Less),
            ("<=", LessOrEqual),
            (">", Greater),
            (">=", GreaterOrEqual),
            ("in", In),
        ],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("/", Divide), ("%", Remainder)],
    ]
};

pub fn parse(text: &str) -> Result<Expr, SyntaxError> {
    SyntaxError::check_length(text)?;
    let mut parser = Parser { text, tokens: lexer::tokens(text)?, next: 0, nesting: 0, height: 0 };
    let expression = parser.expression()?;
    match parser.peek().value {
        Token::End => Ok(expression),
        _ => Err(parser.expected("an operator")),
    }
}

struct Parser<'a> {
    text: &'a str,
    /// Never empty, and `next` never passes the last.
    tokens: Vec<Spanned<Token>>,
    next: usize,
    /// How many expressions enclose the one being read, which bounds the parser's own recursion.
    nesting: usize,
    /// The height of the tallest tree built since the current operand began, which bounds later passes.
    height: usize,
}

type Parsed<T = Expr> = Result<T, SyntaxError>;

impl Parser<'_> {
    fn peek(&self) -> &Spanned<Token> {
        &self.tokens[self.next]
    }

    fn is_at(&self, symbol: &str) -> bool {
        matches!(self.peek().value, Token::Symbol(found) if found.bytes().eq(symbol.bytes()))
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.is_at(symbol);
        self.next += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        let Spanned { value, span } = self.peek();
        match value {
            Token::End => {
                let last = self.tokens[self.next.saturating_sub(1)].span;
                SyntaxError::new(last, format!("expected {wanted}, but the expression ends"))
            }
            _ => SyntaxError::new(*span, format!("expected {wanted}, found `{}`", &self.text[span.range()])),
        }
    }

    fn too_deep(&self) -> SyntaxError {
        SyntaxError::limit(self.peek().span, format!("the expression is past the limit of {MAX_DEPTH} levels"))
    }

    /// A node that starts at `start` and ends with the token just read.
    fn node(&mut self, start: Span, kind: ExprKind) -> Parsed {
        self.height += 1;
        if self.height > MAX_DEPTH {
            return Err(self.too_deep());
        }
        Ok(Expr { kind, span: start.to(self.tokens[self.next.saturating_sub(1)].span) })
    }

    /// Reads a part whose height does not add to that of the parts beside it.
    fn part(&mut self, read: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        let beside = std::mem::take(&mut self.height);
        let part = read(self)?;
        self.height = self.height.max(beside);
        Ok(part)
    }

    fn expression(&mut self) -> Parsed {
        self.nesting += 1;
        if self.nesting > MAX_DEPTH {
            return Err(self.too_deep());
        }
        let expression = self.part(Self::conditional)?;
        self.nesting -= 1;
        Ok(expression)
    }

    fn conditional(&mut self) -> Parsed {
        let start = self.peek().span;
        let condition = self.or()?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let then = self.part(Self::or)?.into();
        self.expect(":")?;
        let otherwise = self.expression()?.into();
        self.node(start, ExprKind::Conditional { condition: condition.into(), then, otherwise })
    }

    fn or(&mut self) -> Parsed {
        self.chain("||", ExprKind::Or, |parser| parser.chain("&&", ExprKind::And, |parser| parser.binary(0)))
    }

    fn chain(&mut self, symbol: &str, join: fn(Vec<Expr>) -> ExprKind, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let start = self.peek().span;
        let first = operand(self)?;
        if !self.is_at(symbol) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.eat(symbol) {
            operands.push(self.part(operand)?);
        }
        self.node(start, join(operands))
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let Some(operators) = BINARY_LEVELS.get(level) else { return self.unary() };
        let start = self.peek().span;
        let mut left = self.binary(level + 1)?;
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            let right = self.part(|parser| parser.binary(level + 1))?.into();
            left = self.node(start, ExprKind::Binary { operator, left: left.into(), right })?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed {
        let first = self.next;
        while self.eat("!") || self.eat("-") {}
        let signs = first..self.next;
        let mut operand = self.member()?;
        for sign in signs.rev() {
            let Spanned { value, span } = &self.tokens[sign];
            let apply = if *value == Token::Symbol("!") { ExprKind::Not } else { ExprKind::Negate };
            operand = self.node(*span, apply(operand.into()))?;
        }
        Ok(operand)
    }

    fn member(&mut self) -> Parsed {
        let start = self.peek().span;
        let mut operand = self.primary()?;
        loop {
            let kind = if self.eat(".") {
                let optional = self.eat("?");
                let name = self.name()?;
                if !optional && self.eat("(") {
                    ExprKind::Call { target: Some(operand.into()), function: name, arguments: self.arguments()? }
                } else {
                    ExprKind::Select { operand: operand.into(), field: name, optional }
                }
            } else if self.eat("[") {
                let optional = self.eat("?");
                let index = self.expression()?.into();
                self.expect("]")?;
                ExprKind::Index { operand: operand.into(), index, optional }
            } else if let Some(name) = self.is_at("{").then(|| Some(operand.path()?.join("."))).flatten() {
                self.next += 1;
                ExprKind::Struct { name: name.into(), fields: self.members("}", |parser| parser.entry(Self::name))? }
            } else {
                return Ok(operand);
            };
            operand = self.node(start, kind)?;
        }
    }

    fn name(&mut self) -> Parsed<Spanned<Text>> {
        let Spanned { value: Token::Name { text, .. }, span } = self.peek().clone() else {
            return Err(self.expected("a name"));
        };
        self.next += 1;
        Ok(Spanned { value: text, span })
    }

    fn primary(&mut self) -> Parsed {
        let Spanned { value: token, span: start } = self.peek().clone();
        let kind = match token {
            Token::Literal(literal) => {
                self.next += 1;
                ExprKind::Literal(literal)
            }
            Token::Name { quoted: false, .. } | Token::Symbol(".") => {
                self.eat(".");
                let name = self.name()?;
                if RESERVED.contains(&name.as_str()) {
                    return Err(SyntaxError::new(name.span, format!("`{}` is a reserved word", *name)));
                }
                match self.eat("(") {
                    true => ExprKind::Call { target: None, function: name, arguments: self.arguments()? },
                    false => ExprKind::Ident(name.value),
                }
            }
            _ if self.eat("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                return Ok(inner);
            }
            _ if self.eat("[") => ExprKind::List(self.members("]", |parser| {
                let optional = parser.eat("?");
                parser.value(optional)
            })?),
            _ if self.eat("{") => ExprKind::Map(self.members("}", |parser| parser.entry(Self::expression))?),
            _ => return Err(self.expected("a value")),
        };
        self.node(start, kind)
    }

    fn entry<K>(&mut self, key: fn(&mut Self) -> Parsed<K>) -> Parsed<(K, Expr)> {
        let optional = self.eat("?");
        let key = key(self)?;
        self.expect(":")?;
        Ok((key, self.value(optional)?))
    }

    fn value(&mut self, optional: bool) -> Parsed {
        self.part(|parser| match parser.expression()? {
            value if optional => parser.node(value.span, ExprKind::IfPresent(value.into())),
            value => Ok(value),
        })
    }

    /// Members separated by commas, the last of which may be followed by one.
    fn members<T>(&mut self, close: &str, member: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut members = Vec::new();
        if !self.eat(",") {
            while !self.is_at(close) {
                members.push(member(self)?);
                if !self.eat(",") {
                    break;
                }
            }
        }
        self.expect(close)?;
        Ok(members)
    }

    fn arguments(&mut self) -> Parsed<Vec<Expr>> {
        let mut arguments = Vec::new();
        while arguments.is_empty() && !self.is_at(")") || self.eat(",") {
            arguments.push(self.expression()?);
        }
        self.expect(")")?;
        Ok(arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lang::cel::string_literal;

    /// The expression with each node that has children in parentheses.
    fn grouped(text: &str) -> String {
        fn write(expression: &Expr, text: &str) -> String {
            let children = expression.children();
            let inner: Vec<String> = children.map(|child| write(child, text)).collect();
            if inner.is_empty() { text[expression.span.range()].to_owned() } else { format!("({})", inner.join(" ")) }
        }
        write(&parse(text).unwrap(), text)
    }

    #[test]
    fn operators_bind_as_the_specification_says() {
        assert_eq!(grouped("a || b && !c || d"), "(a (b (c)) d)");
        assert_eq!(grouped("1 + 2 * 3 - 4 in x"), "(((1 (2 3)) 4) x)");
        assert_eq!(grouped("a ? 0x1Fu : c ? .5e3 : r'\\d' // note"), "(a 0x1Fu (c .5e3 r'\\d'))");
        assert_eq!(grouped("Object.spec{a: [?x, 1,], ?b: {'k': y}}"), "(((x) 1) (('k' y)))");
    }

    #[test]
    fn paths_see_through_optional_and_indexed_selection() {
        assert_eq!(
            parse("object.?metadata.labels[?'a/b']").unwrap().path().unwrap(),
            ["object", "metadata", "labels", "a/b"]
        );
    }

    #[test]
    fn errors_point_at_the_fault() {
        for (text, at) in
            [("a = 1", "="), ("f(a,)", ")"), ("a.b &&", "&&"), ("'\\d'", "'\\d"), ("a b", "b"), ("var", "var")]
        {
            assert_eq!(&text[parse(text).unwrap_err().span.range()], at);
        }
    }

    #[test]
    fn deep_expressions_are_refused_and_long_ones_are_not() {
        for deep in
            ["(".repeat(5000), "!".repeat(5000) + "a", "a".to_owned() + &".b".repeat(5000), "1+".repeat(5000) + "1"]
        {
            assert!(parse(&deep).unwrap_err().is_limit);
        }
        assert!(parse(&("a.b == 1 || ".repeat(5000) + "c")).is_ok());
    }

    #[test]
    fn any_string_survives_being_written_as_a_literal() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(0..6)).map(|_| *random.choice(&['\'', '"', '\\', '\n', 'é', 'u']).unwrap()).collect();
            assert_eq!(parse(&string_literal(&text)).unwrap().as_string(), Some(&*text));
        }
    }
}
