//! Types CEL against the matched kinds.

use std::collections::HashSet;

use super::{Class, Embedded, Shape, literals, step};
use crate::checks::Context;
use crate::kube::names::{ACCOUNT_FORM, NO_USER, is_no_user};
use crate::lang::cel::names::{self, COMPREHENSIONS, KYVERNO_NAMES, NAMESPACES};
use crate::lang::cel::{BinaryOperator, Expr, ExprKind, Literal};
use crate::lang::{PATCH_OPERATIONS, jmespath};
use crate::source::words::{closest, count};
use crate::source::{Finding, Severity, Span, Spanned, Text};

/// What an expression can see.
#[derive(Clone)]
pub struct Environment<'a> {
    pub names: Vec<(Text, Shape<'a>)>,
    /// Whether Kyverno's libraries are there.
    pub is_kyverno: bool,
    /// Whether the expression is an apply configuration.
    pub is_applied: bool,
    /// The fields that something tests for before this expression counts. Where and how is not followed, so that
    /// no way of guarding is mistaken for none.
    pub guarded: HashSet<Text>,
    /// What an error in the expression leads to, and how grave that is. `None` where absence is not worth a word.
    pub on_error: Option<(Severity, &'static str)>,
}

impl Environment<'_> {
    pub fn note_guards(&mut self, tree: &Expr) {
        self.guarded.extend(tested_fields(tree));
    }
}

/// The fields and keys whose presence an expression tests.
pub fn tested_fields(tree: &Expr) -> Vec<Text> {
    let mut tested = Vec::new();
    tree.walk(&mut |part| match &part.kind {
        ExprKind::Call { target: None, function, arguments } if function.value == "has" => {
            tested.extend(arguments.iter().filter_map(last_name));
        }
        // As in `labels.exists(key, key == 'tier')`.
        ExprKind::Call { function, arguments, .. } if function.value == "exists" => {
            if let [key, Expr { kind: ExprKind::Binary { operator: BinaryOperator::Equal, left, right }, .. }] =
                &arguments[..]
            {
                tested.extend(right.as_string().filter(|_| left.as_ident() == key.as_ident()).map(Text::from));
            }
        }
        ExprKind::Binary { operator: BinaryOperator::In, left, .. } => tested.extend(left.as_string().map(Text::from)),
        _ if part.is_optional() => tested.extend(last_name(part)),
        _ => {}
    });
    tested
}

fn last_name(expression: &Expr) -> Option<Text> {
    match &expression.kind {
        ExprKind::Select { field, .. } => Some(field.value.clone()),
        ExprKind::Index { index, .. } => index.as_string().map(Text::from),
        _ => None,
    }
}

pub struct Typer<'t, 'a> {
    pub context: &'t mut Context<'a>,
    pub embedded: Embedded<'t>,
    pub environment: &'t mut Environment<'a>,
}

impl<'a> Typer<'_, 'a> {
    fn report(&mut self, rule: &'static str, span: Span, message: impl Into<String>) -> &mut Finding {
        let span = self.embedded.span(self.context, span);
        self.context.report_as(rule, span, message)
    }

    pub fn shape(&mut self, expression: &Expr) -> Shape<'a> {
        match &expression.kind {
            ExprKind::Literal(Literal::String(text)) => {
                let is_variable = jmespath::sole_variable(text).is_some_and(|it| it.starts_with("request."));
                if is_variable && self.context.cel_policy().is_some() {
                    self.report(
                        "invalid-expression",
                        expression.span,
                        "nothing fills in `{{ }}` here, so this is plain text",
                    )
                    .severity(Severity::Warning)
                    .help("write the value in CEL, outside the quotes");
                }
                Shape::of_class(Class::String)
            }
            ExprKind::Literal(Literal::Bool(_)) => Shape::of_class(Class::Bool),
            ExprKind::Literal(Literal::Int(_) | Literal::Uint(_) | Literal::Double(_)) => {
                Shape::of_class(Class::Number)
            }
            ExprKind::Ident(name) => self.variable(name, expression.span),
            ExprKind::Select { operand, field, .. } => self.select(expression, operand, field),
            ExprKind::Index { operand, index, .. } => match index.as_string() {
                Some(key) => self.select(expression, operand, &Spanned { value: key.into(), span: index.span }),
                None => {
                    self.shape(index);
                    self.shape(operand).member()
                }
            },
            ExprKind::Call { target, function, arguments } => self.call(target.as_deref(), function, arguments),
            ExprKind::List(items) => {
                Shape::either(items.iter().map(|item| self.shape(item)).collect::<Vec<_>>()).list()
            }
            ExprKind::Binary { operator, left, right } => self.binary(*operator, left, right),
            ExprKind::Conditional { condition, then, otherwise } => {
                self.shape(condition);
                let shapes = [then, otherwise].map(|branch| (!is_empty_literal(branch)).then(|| self.shape(branch)));
                Shape::either(shapes.into_iter().flatten())
            }
            ExprKind::Struct { name, fields } => self.structure(name, fields),
            _ => {
                expression.children().for_each(|child| _ = self.shape(child));
                let is_bool = matches!(expression.kind, ExprKind::Not(_) | ExprKind::And(_) | ExprKind::Or(_));
                if is_bool { Shape::of_class(Class::Bool) } else { Shape::default() }
            }
        }
    }

    fn variable(&mut self, name: &str, span: Span) -> Shape<'a> {
        let Environment { names, is_kyverno, .. } = &*self.environment;
        if let Some((_, shape)) = names.iter().rev().find(|(known, _)| known == name) {
            return shape.clone();
        }
        if !(NAMESPACES.contains(&name) || *is_kyverno && KYVERNO_NAMES.contains(&name)) {
            let known = || names.iter().map(|(known, _)| known.as_str());
            let meant = closest(name, known())
                .or(known().find(|known| name.len() > 2 && known.starts_with(name)))
                .map(str::to_owned);
            let finding = self.report(
                "invalid-expression",
                span,
                format!("`{name}` is not declared here, so the expression is refused"),
            );
            match name {
                "params" => finding.help("only a policy with a `paramKind` has parameters"),
                _ => finding.suggest(meant),
            };
        }
        Shape::default()
    }

    fn select(&mut self, whole: &Expr, operand: &Expr, field: &Spanned<Text>) -> Shape<'a> {
        let parent = self.shape(operand);
        if operand.as_ident() == Some("variables") && parent.is_known() && !parent.field_names().contains(field) {
            let meant = closest(field, parent.field_names().iter().map(Text::as_str)).map(str::to_owned);
            let message = format!("no variable `{}` is defined above, so the expression is refused", field.value);
            self.report("invalid-expression", field.span, message).suggest(meant);
            return Shape::default();
        }
        if parent.is_free_map() && ["__dot__", "__slash__", "__dash__"].iter().any(|escape| field.contains(escape)) {
            let key = field.replace("__dot__", ".").replace("__slash__", "/").replace("__dash__", "-");
            self.report("unknown-path", field.span, "the keys of a map are not unescaped, so this key is never there")
                .help(format!("write `{0} in …` and `…[{0}]`", crate::lang::cel::string_literal(&key)));
        }
        // A field that is named like a keyword may be written between double underscores.
        let name = field.strip_prefix("__").and_then(|it| it.strip_suffix("__")).unwrap_or(field);
        let findings = self.context.findings.len();
        let (shape, may_be_absent) = step(self.context, &parent, name, self.embedded.place(field.span));
        if let Some(missing) =
            self.context.findings.get_mut(findings).filter(|_| !self.environment.is_kyverno && is_static(whole))
        {
            (missing.rule, missing.severity) = ("invalid-expression".into(), Severity::Error);
            missing.message = format!("the request has no field `{name}`, so the expression is refused");
        }
        if let Some((severity, outcome)) = self.environment.on_error.filter(|_| {
            may_be_absent
                && !whole.is_optional()
                && whole
                    .path()
                    .is_none_or(|path| path[0] != "params" && path != ["namespaceObject", "metadata", "labels"])
        }) && self.environment.guarded.insert(field.value.clone())
            && !self.is_just_reported(operand)
        {
            self.report(
                "unguarded-field",
                field.span,
                format!("`{name}` may be absent, and then the expression fails: {outcome}"),
            )
            .severity(severity)
            .help("test it with `has()`, or read it with `.?` and `orValue()`");
        }
        shape
    }

    /// One finding for a path is enough, however many of its steps may be absent.
    fn is_just_reported(&self, operand: &Expr) -> bool {
        let span = self.embedded.span(self.context, operand.span);
        self.context
            .findings
            .last()
            .is_some_and(|last| last.rule == "unguarded-field" && span.contains(last.location.span))
    }

    fn call(&mut self, target: Option<&Expr>, function: &Spanned<Text>, arguments: &[Expr]) -> Shape<'a> {
        let name = function.as_str();
        let is_bound = |name: &str| self.environment.names.iter().any(|(known, _)| known == name);
        let library = target.and_then(Expr::as_ident).filter(|name| !is_bound(name));
        // Kyverno adds libraries with each release.
        let is_new_library = self.environment.is_kyverno && library.is_some();
        let receiver = target.filter(|_| !is_new_library).map(|target| self.shape(target)).unwrap_or_default();
        self.check_function(function, (target.is_some() && library.is_none()).then_some(arguments.len()));
        match (name, arguments) {
            ("has", [argument]) if target.is_none() && !matches!(argument.kind, ExprKind::Select { .. }) => {
                self.report(
                    "invalid-expression",
                    argument.span,
                    "`has()` takes a field selection, so the expression is refused",
                )
                .help("for a key, write `'key' in map`");
            }
            ("bind", [variable, value, body]) => {
                let value = self.shape(value);
                return self.with_bound(std::slice::from_ref(variable), value, std::slice::from_ref(body));
            }
            (_, [_, _, ..]) if target.is_some() && COMPREHENSIONS.contains(&name) => {
                return self.comprehension(name, receiver, arguments);
            }
            _ => {}
        }
        let shapes: Vec<Shape> = arguments.iter().map(|argument| self.shape(argument)).collect();
        if let Some((span, text)) = arguments
            .first()
            .and_then(|it| Some((it.span, it.as_string()?)))
            .filter(|_| target.is_some() || name != "matches")
        {
            if let Some(fault) = literals::fault(name, text) {
                self.report("invalid-expression", span, fault);
            } else if matches!(name, "startsWith" | "endsWith") {
                self.check_glob(target, span, text);
            }
        }
        if matches!(name, "startsWith" | "endsWith" | "matches" | "contains") && library.is_none() {
            if let Some(class) = receiver.class().filter(|class| *class != Class::String) {
                let finding = self.report(
                    "type-mismatch",
                    function.span,
                    format!("`{name}` is for strings, and fails on {class}"),
                );
                finding.help(if class == Class::List { "write `value in list`" } else { "convert it with `string()`" });
            }
            return Shape::of_class(Class::Bool);
        }
        match (name, arguments) {
            ("has", _) => Shape::of_class(Class::Bool),
            ("size", _) => Shape::of_class(Class::Number),
            ("dyn", _) => shapes.into_iter().next().unwrap_or_default(),
            ("orValue", [default]) if is_empty_literal(default) || shapes[0].class() == receiver.class() => receiver,
            _ => Shape::default(),
        }
    }

    /// CEL compares letter by letter, and no name has a `*` in it.
    fn check_glob(&mut self, subject: Option<&Expr>, span: Span, text: &str) {
        // Parameters may hold patterns that the policy takes apart itself, so only the request's names count.
        let is_name = |path: Vec<&str>| {
            matches!(
                path[..],
                ["request", "namespace" | "name"]
                    | ["request", "userInfo", "username"]
                    | ["object" | "oldObject" | "namespaceObject", "metadata", "name" | "namespace"]
            )
        };
        if text.contains('*') && subject.and_then(Expr::path).is_some_and(is_name) {
            self.report("type-mismatch", span, "CEL has no wildcards, so this looks for the `*` itself")
                .help("use `startsWith` without it, or `matches`");
        }
    }

    /// A literal that the request's user or namespace is compared with.
    fn check_name(&mut self, subject: &Expr, literal: &Expr) {
        let Some((text, path)) = literal.as_string().and_then(|text| Some((text, subject.path()?))) else { return };
        let (message, help) = match path[..] {
            ["request", "userInfo", "username"] if is_no_user(text) => (NO_USER, ACCOUNT_FORM),
            ["request", "namespace"] | ["object", "metadata", "namespace"] if text.contains([',', '|']) => {
                ("no namespace has such a name", "list each namespace on its own")
            }
            _ => return,
        };
        self.report("impossible-name", literal.span, message).severity(Severity::Warning).help(help);
    }

    fn check_function(&mut self, function: &Spanned<Text>, method_arguments: Option<usize>) {
        let (name, is_kyverno) = (function.as_str(), self.environment.is_kyverno);
        let target = self.context.settings.config.targets.kubernetes.map(|version| version.minor);
        let meant = || closest(name, names::names());
        match (names::usable_since(name), names::method_arity(name).zip(method_arguments)) {
            (_, Some((wanted, given))) if wanted != given => {
                self.report(
                    "invalid-expression",
                    function.span,
                    format!("`{name}` takes {}, so the expression is refused", count(wanted, "argument")),
                );
            }
            (Some(since), _) if !is_kyverno && (since == u32::MAX || target.is_some_and(|target| target < since)) => {
                let when = if since == u32::MAX { String::new() } else { format!(" before Kubernetes 1.{since}") };
                self.report(
                    "invalid-expression",
                    function.span,
                    format!("the API server has no `{name}`{when}, so the expression is refused"),
                );
            }
            // Kyverno's own functions are many, and some differ from a standard one by little.
            (None, _) if is_kyverno && (name.len() < 7 || meant().is_none() || method_arguments.is_none()) => {}
            (None, _) => {
                let is_certain = meant().is_some() || target.is_some_and(|target| target <= 35);
                self.report(
                    "invalid-expression",
                    function.span,
                    format!("there is no function `{name}`, so the expression is refused"),
                )
                .severity(if is_certain { Severity::Error } else { Severity::Warning })
                .suggest(meant());
            }
            (Some(_), _) => {}
        }
    }

    fn comprehension(&mut self, name: &str, receiver: Shape<'a>, arguments: &[Expr]) -> Shape<'a> {
        let takes_two = name.starts_with("transform") || arguments.len() == 3 && name != "map";
        let (variables, bodies) = arguments.split_at(if takes_two { 2 } else { 1 });
        let member = match name {
            "optMap" | "optFlatMap" => receiver.clone(),
            _ if takes_two => receiver.member(),
            _ if receiver.is_free_map() => Shape::of_class(Class::String),
            _ => receiver.item(),
        };
        let result = self.with_bound(variables, member, bodies);
        match name {
            "all" | "exists" | "exists_one" | "existsOne" => Shape::of_class(Class::Bool),
            "filter" | "sortBy" => receiver.item().list(),
            "map" => result.list(),
            _ => Shape::default(),
        }
    }

    /// Types some bodies with variables bound, the last of them to `value`. Gives the last body's shape.
    fn with_bound(&mut self, variables: &[Expr], value: Shape<'a>, bodies: &[Expr]) -> Shape<'a> {
        let outer = self.environment.names.len();
        for (index, variable) in variables.iter().enumerate() {
            let shape = if index + 1 == variables.len() { value.clone() } else { Shape::default() };
            self.environment.names.extend(variable.as_ident().map(|name| (name.into(), shape)));
        }
        let result = bodies.iter().fold(Shape::default(), |_, body| self.shape(body));
        self.environment.names.truncate(outer);
        result
    }

    fn binary(&mut self, operator: BinaryOperator, left: &Expr, right: &Expr) -> Shape<'a> {
        use BinaryOperator::*;
        let (one, other, span) = (self.shape(left), self.shape(right), left.span.to(right.span));
        match (operator, &right.kind) {
            (In, ExprKind::List(items)) => items.iter().for_each(|item| self.check_name(left, item)),
            (Equal | NotEqual, _) => self.check_name(left, right),
            _ => {}
        }
        if let Some(text) = right.as_string().filter(|_| matches!(operator, Equal | NotEqual)) {
            self.check_glob(Some(left), right.span, text);
            if last_name(left).is_some_and(|name| name == "apiVersion") && text.contains('.') && !text.contains('/') {
                self.report(
                    "type-mismatch",
                    right.span,
                    "this is a group alone, and an `apiVersion` has a version too",
                )
                .severity(Severity::Warning)
                .help("add the version, or test with `startsWith` for the group and a `/`");
            }
        }
        match operator {
            _ if left.is_optional() && matches!(&right.kind, ExprKind::Literal(it) if *it != Literal::Null) => {
                self.report(
                    "invalid-expression",
                    span,
                    "`.?` gives an optional, which can't be compared with a plain value, so the expression is refused",
                )
                .help("add `.orValue(…)`");
            }
            Add if one.class() == Some(Class::List) => return Shape::either([one.item(), other.item()]).list(),
            Add | Subtract | Multiply | Divide | Remainder => return Shape::default(),
            In => {
                if let ExprKind::List(items) = &right.kind
                    && !self.environment.is_kyverno
                    && items.iter().any(is_dynamic)
                    && items.iter().any(is_static)
                {
                    self.report(
                        "invalid-expression",
                        right.span,
                        "the items of a list must have one type for the compiler, so the expression is refused",
                    )
                    .help("wrap the literals in `dyn()`");
                }
                if let (Some(sought), Some(held)) = (one.class(), other.item().class())
                    && sought != held
                {
                    self.report(
                        "type-mismatch",
                        span,
                        format!("this looks for {sought} in a list in which each item is {held}"),
                    );
                } else if let Some(value) = left.as_string().filter(|_| !other.item().choices().is_empty()) {
                    let span = self.embedded.span(self.context, left.span);
                    super::pattern::report_unknown_choice(self.context, span, value, &other.item().choices());
                }
                if let Some(key) =
                    left.as_string().filter(|_| other.class() == Some(Class::Map) && !other.is_free_map())
                {
                    step(self.context, &other, key, self.embedded.place(left.span));
                }
            }
            Less | LessOrEqual | Greater | GreaterOrEqual if one.is_quantity() || other.is_quantity() => {
                self.report("type-mismatch", span, "a quantity is a string here: it can't be ordered against a number, and as text `100Gi` comes before `20Gi`")
                    .help("compare with `quantity(a).isGreaterThan(quantity(b))`");
            }
            _ => match (one.class(), other.class()) {
                // Comparing with an empty string is a common way to ask whether anything is there.
                (Some(one), Some(other)) if one != other && !is_empty_literal(right) => {
                    let outcome =
                        if matches!(operator, Equal | NotEqual) { "are never equal" } else { "can't be ordered" };
                    let rule = if is_static(left) && is_static(right) { "invalid-expression" } else { "type-mismatch" };
                    self.report(rule, span, format!("this compares {one} with {other}, which {outcome}"));
                }
                _ if !one.choices().is_empty() => {
                    let span = self.embedded.span(self.context, right.span);
                    super::pattern::report_unknown_choice(
                        self.context,
                        span,
                        right.as_string().unwrap_or("*"),
                        &one.choices(),
                    );
                }
                _ => {}
            },
        }
        Shape::of_class(Class::Bool)
    }

    fn object(&self) -> Option<Shape<'a>> {
        self.environment.names.iter().find(|(name, _)| name == "object").map(|(_, shape)| shape.clone())
    }

    fn patch_field(&mut self, field: &str, value: &Expr) {
        match (field, value.as_string()) {
            ("op", Some(operation)) if !PATCH_OPERATIONS.contains(&operation) => {
                self.report(
                    "invalid-expression",
                    value.span,
                    format!("a JSON patch has no operation `{operation}`, so the mutation fails"),
                );
            }
            ("path", Some(path)) if path != "/" && path.len() + 2 == value.span.range().len() => {
                let embedded = Embedded::new(self.embedded.node, value.span.start() + 1);
                super::pointer(self.context, &embedded, path, &self.object().unwrap_or_default());
            }
            _ => {}
        }
    }

    /// `Object.spec{…}`, whose name is a path into the object.
    fn structure(&mut self, name: &str, fields: &[(Spanned<Text>, Expr)]) -> Shape<'a> {
        let object = self.object();
        let into = |shape: Shape<'a>, key| {
            Some(shape.field(key)).map(|it| if it.class() == Some(Class::List) { it.item() } else { it })
        };
        let parent = name
            .strip_prefix("Object")
            .and_then(|path| path.split('.').skip(1).try_fold(object?, into))
            .unwrap_or_default();
        let patch_fields = || ["op", "path", "from", "value"].map(|key| (key.into(), Shape::default()));
        let parent = if name == "JSONPatch" { Shape::record(patch_fields()) } else { parent };
        for (field, value) in fields {
            let given = self.shape(value);
            if name == "JSONPatch" {
                self.patch_field(field, value);
            }
            let wanted = step(self.context, &parent, field, self.embedded.place(field.span)).0;
            if let Some((given, wanted)) = given.class().zip(wanted.class()).filter(|(given, wanted)| given != wanted) {
                self.report(
                    "type-mismatch",
                    value.span,
                    format!("this is {given}, but the field is {wanted}, so the mutation fails"),
                );
            } else if wanted.is_atomic() && self.environment.is_applied {
                self.report(
                    "risky-mutation",
                    field.span,
                    format!(
                        "`{}` is atomic, and an apply configuration may not change such a field, so the mutation fails",
                        field.value
                    ),
                )
                .severity(Severity::Warning)
                .help("use a JSON patch");
            }
        }
        Shape::default()
    }
}

/// Whether the compiler knows the type, as it does not for anything read from an object.
pub fn is_static(expression: &Expr) -> bool {
    matches!(expression.kind, ExprKind::Literal(_))
        || expression.path().is_some_and(|path| path[0] == "request" && path.get(1) != Some(&"options"))
}

/// Whether the compiler certainly does not know the type.
pub fn is_dynamic(expression: &Expr) -> bool {
    !expression.is_optional()
        && expression.path().is_some_and(|path| matches!(path[0], "object" | "oldObject" | "params"))
}

fn is_empty_literal(expression: &Expr) -> bool {
    match &expression.kind {
        ExprKind::List(items) => items.is_empty(),
        ExprKind::Map(entries) => entries.is_empty(),
        ExprKind::Literal(Literal::String(text)) => text.is_empty(),
        kind => *kind == ExprKind::Literal(Literal::Null),
    }
}
