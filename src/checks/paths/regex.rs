//! Regular expressions that CEL is given as literals.

use regex_syntax::ast::{self, ErrorKind};

use crate::checks::Context;

/// Reports only the errors that RE2 shares with Rust's parser.
pub fn check(context: &mut Context) {
    for expression in context.expressions() {
        let Some(tree) = expression.tree() else { continue };
        tree.walk(&mut |part| {
            let argument = ["matches", "find", "findAll"].into_iter().find_map(|name| part.as_method(name)?.1.first());
            let error = argument.and_then(|it| {
                Some((
                    it.span,
                    ast::parse::Parser::new().parse(it.as_string().filter(|text| !text.contains("\\Q"))?).err()?,
                ))
            });
            let is_shared = |kind: &ErrorKind| {
                matches!(
                    kind,
                    ErrorKind::GroupUnclosed
                        | ErrorKind::GroupUnopened
                        | ErrorKind::UnsupportedLookAround
                        | ErrorKind::ClassRangeInvalid
                )
            };
            if let Some((span, error)) = error.filter(|(_, error)| {
                is_shared(error.kind())
                    || *error.kind() == ErrorKind::RepetitionMissing && error.pattern().starts_with(['*', '+'])
                    || *error.kind() == ErrorKind::ClassUnclosed && !error.pattern().contains(']')
            }) {
                let span = context.span_in(&expression.node, span);
                context.report_as(
                    "invalid-expression",
                    span,
                    format!("this regular expression is refused: {}", error.kind()),
                );
            }
        });
    }
}
