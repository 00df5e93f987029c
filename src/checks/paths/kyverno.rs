//! Walks a Kyverno rule, with the variables that each part of it can see.

use super::jmespath::{Dialect, Typer};
use super::matched::{Matched, request_with};
use super::pattern::{self, Purpose};
use super::{Class, Embedded, Shape, cel_policy, condition, key_as_string};
use crate::checks::Context;
use crate::kube::{ApiVersion, Schema, Table};
use crate::lang::jmespath::{self, Ast};
use crate::model::field::List;
use crate::model::kyverno::{Body, Check, Conditions, ContextEntry, Exception, Foreach, Patch, Policy, Rule, Source};
use crate::source::words::closest;
use crate::source::{Fix, Safety, Severity, Span, Text};
use crate::yaml::{self, Node};

#[derive(Clone)]
struct Variables<'a> {
    names: Vec<(Text, Shape<'a>)>,
    /// False if a template may add context entries.
    complete: bool,
    object: Shape<'a>,
    /// The part of the rule in which a mention of a field may guard a read of it.
    guards: Node,
    is_cluster_scoped: bool,
    /// For a default such as `|| false`, which lacks its backticks and so gives null.
    bare_default: Severity,
}

impl<'a> Variables<'a> {
    fn new(matched: &Matched<'a>, guards: &Node) -> Variables<'a> {
        let object = matched.shape();
        let request = ("request".into(), request_with(&object, &["roles", "clusterRoles"]));
        let others =
            ["images", "serviceAccountName", "serviceAccountNamespace"].map(|name| (name.into(), Shape::default()));
        Variables {
            names: [request].into_iter().chain(others).collect(),
            complete: true,
            object,
            guards: guards.clone(),
            is_cluster_scoped: matched.is_cluster_scoped(),
            bare_default: Severity::Warning,
        }
    }

    fn define(&mut self, context: &mut Context<'a>, entries: &List<ContextEntry>) {
        self.complete &= entries.complete && entries.iter().all(|entry| entry.name.known().is_some());
        // Entries load on first use, so one may refer to a later one.
        let names = entries.iter().filter_map(|entry| entry.name.as_str()?.split('.').next());
        self.names.extend(names.map(|name| (name.into(), Shape::default())));
        for entry in entries.iter() {
            self.strings(context, &entry.node);
            if let (Source::ConfigMap, Some(name)) = (entry.source, entry.name.as_str()) {
                self.names.push((
                    name.into(),
                    Shape::record(["data", "metadata"].map(|part| (part.into(), Shape::default()))),
                ));
            }
            for query in ["apiCall", "imageRegistry", "globalReference"].map(|it| entry.node.get(it).get("jmesPath")) {
                if let Some(text) = query.as_str().filter(|text| !text.is_empty() && !text.contains("{{")) {
                    Typer { embedded: Embedded::new(query, 0), text, dialect: Dialect::Kyverno }.parse(context);
                }
            }
            let variable = entry.node.get("variable");
            if variable.is_map() && variable.get("value").is_absent() {
                let shape = self.bare(context, variable.get("jmesPath"));
                let is_plain = variable.get("default").is_absent();
                self.names.extend(entry.name.as_str().filter(|_| is_plain).map(|name| (name.into(), shape)));
            }
        }
    }

    /// A string that is one expression, without braces.
    fn bare(&self, context: &mut Context<'a>, node: &Node) -> Shape<'a> {
        match node.as_str().filter(|text| !text.contains("{{")) {
            Some(text) => {
                self.expression(context, &Typer { embedded: Embedded::new(node, 0), text, dialect: Dialect::Kyverno }).0
            }
            None => Shape::default(),
        }
    }

    fn expression(&self, context: &mut Context<'a>, typer: &Typer) -> (Shape<'a>, Option<Ast>) {
        let Some(ast) = typer.parse(context) else { return (Shape::default(), None) };
        let (findings, reads) = (context.findings.len(), context.reads.len());
        let root = if self.complete { Shape::record(self.names.iter().cloned()) } else { Shape::default() };
        let shape = typer.shape(context, &ast, &root);
        let undefined = context.reads[reads..]
            .iter()
            .filter(|read| read.found.is_none() && read.parent.field_names().iter().any(|it| it == "request"));
        let undefined: Vec<_> = undefined.map(|read| (read.span(context.file()), read.name.clone())).collect();
        for finding in &mut context.findings[findings..] {
            if let Some((_, name)) = undefined.iter().find(|(span, _)| *span == finding.location.span) {
                (finding.rule, finding.message, finding.fix) = (
                    "invalid-expression".into(),
                    format!(
                        "`{}` is read as a variable, which is not defined here",
                        finding.location.file.slice(finding.location.span)
                    ),
                    None,
                );
                match name.as_str() {
                    // As a default it gives null, which often does what was meant.
                    "" | "true" | "false" | "null" => finding
                        .severity(self.bare_default)
                        .help("write a string in single quotes, and other values in backticks"),
                    _ => finding
                        .severity(Severity::Error)
                        .help("define it under `context`")
                        .suggest(closest(name, self.names.iter().map(|(it, _)| it.as_str()))),
                };
            }
        }
        let reads_namespace =
            jmespath::field_path(&ast).is_some_and(|path| path == ["request", "object", "metadata", "namespace"]);
        if reads_namespace && self.is_cluster_scoped {
            let span = typer.embedded.span(context, Span::new(0, typer.text.len()));
            context
                .report_as(
                    "unknown-path",
                    span,
                    "the matched kinds are cluster-scoped, so they have no `metadata.namespace`",
                )
                .help("a Namespace's own name is `request.object.metadata.name`");
        }
        (shape, Some(ast))
    }

    /// Checks each `{{ }}` in a string, and gives the shape of the string's value.
    fn string(&self, context: &mut Context<'a>, node: &Node, decides: bool) -> Shape<'a> {
        let Some(text) = node.as_str().filter(|text| text.contains("{{")) else {
            return Class::of(node).map(Shape::of_class).unwrap_or_default();
        };
        let mut shape = Shape::default();
        for span in jmespath::variables(text) {
            let typer = Typer {
                embedded: Embedded::new(node, span.start()),
                text: &text[span.range()],
                dialect: Dialect::Kyverno,
            };
            // `@` stands for the value at the same place in the object.
            if typer.text.contains('@') && !typer.text.contains('|') && !typer.text.contains('[') {
                continue;
            }
            let reads = context.reads.len();
            let (found, ast) = self.expression(context, &typer);
            if decides && ast.as_ref().is_some_and(fails_on_absence) {
                self.require_guard(context, node, reads);
            }
            if jmespath::sole_variable(text).is_some() {
                shape = found;
            }
        }
        shape
    }

    fn require_guard(&self, context: &mut Context<'a>, reader: &Node, first_read: usize) {
        let Some(read) = context.reads[first_read..].iter().rfind(|read| read.may_be_absent).cloned() else { return };
        let (mut mentions, no_guards) = (0, [reader, self.guards.at("validate.message"), self.guards.get("name")]);
        self.guards.walk(&mut |node| {
            let keys = node.entries().iter().map(|entry| entry.key.as_str());
            mentions += keys
                .chain(node.as_str().filter(|_| no_guards.iter().all(|it| it.span != node.span)))
                .filter(|text| text.contains(read.name.as_str()))
                .filter(|text| jmespath::sole_variable(text).is_none_or(|it| it.contains(['|', '(', '='])))
                .count();
        });
        if mentions == 0 {
            context
                .report_as(
                    "unguarded-field",
                    read.span(context.file()),
                    format!("`{}` may be absent, and then this rule ends in an error instead of a verdict", read.name),
                )
                .severity(Severity::Advice)
                .help("give it a default, such as `|| ''`");
        }
    }

    /// Every string and key at or below a node.
    fn strings(&self, context: &mut Context<'a>, tree: &Node) {
        tree.walk(&mut |node| {
            if node.as_str().is_some_and(|text| text.contains("{{")) {
                self.string(context, node, false);
            }
            for entry in node.entries().iter().filter(|entry| entry.key.contains("{{") && !entry.key.span.is_empty()) {
                let key = key_as_string(context, entry);
                self.string(context, &key, false);
            }
        });
    }

    fn conditions(&self, context: &mut Context<'a>, conditions: &Conditions) {
        for condition in conditions.iter() {
            let reads = context.reads.len();
            let lenient = condition::is_unmet_by_default(condition)
                .then(|| Variables { bare_default: Severity::Advice, ..self.clone() });
            let key = lenient.as_ref().unwrap_or(self).string(context, &condition.key, true);
            let field = context.reads[reads..].last().cloned();
            condition.key.children().for_each(|item| self.strings(context, item));
            self.strings(context, &condition.value);
            condition::check_types(context, condition, &key);
            condition::check_values(context, condition, field.as_ref());
        }
    }

    fn check(&self, context: &mut Context<'a>, check: &Check, root: &Shape<'a>, depth: usize) {
        match check {
            Check::Pattern(node) | Check::AnyPattern(node) => {
                self.strings(context, node);
                let patterns =
                    if matches!(check, Check::AnyPattern(_)) { node.items() } else { std::slice::from_ref(node) };
                patterns.iter().for_each(|it| pattern::check(context, it, root, Purpose::Validate));
            }
            Check::Deny(conditions) => self.conditions(context, conditions),
            Check::Foreach(entries) => {
                for entry in entries.iter() {
                    let (inner, element) = self.enter(context, entry, depth);
                    let is_scoped =
                        element.class() == Some(Class::Map) && entry.node.get("elementScope").as_bool() != Some(false);
                    inner.check(context, &entry.body, &if is_scoped { element } else { Shape::default() }, depth + 1);
                }
            }
            Check::PodSecurity(_) | Check::Cel(..) | Check::Other | Check::Unread => {}
        }
    }

    fn patch(&self, context: &mut Context<'a>, patch: &Patch, root: &Shape<'a>, depth: usize) {
        match patch {
            Patch::StrategicMerge(node) => {
                self.strings(context, node);
                pattern::check(context, node, root, Purpose::Mutate);
            }
            Patch::Json(node) => {
                self.strings(context, node);
                let operations = yaml::parse_embedded(node, context.file().text()).trees;
                for path in operations.iter().flat_map(|tree| tree.root.items()).map(|operation| operation.get("path"))
                {
                    super::pointer(context, &Embedded::new(path, 0), path.as_str().unwrap_or_default(), root);
                }
            }
            Patch::Foreach(entries) => {
                for entry in entries.iter() {
                    self.enter(context, entry, depth).0.patch(context, &entry.body, root, depth + 1);
                }
            }
            Patch::Unread => {}
        }
    }

    /// The variables inside a `foreach` entry, and its element.
    fn enter<T>(&self, context: &mut Context<'a>, entry: &Foreach<T>, depth: usize) -> (Variables<'a>, Shape<'a>) {
        if let Some(inside) = entry.list.as_str().and_then(jmespath::sole_variable) {
            context
                .report_as(
                    "invalid-expression",
                    entry.list.span,
                    "`list` takes JMESPath without braces, so this entry never runs",
                )
                .fix(Fix::of(Safety::Unsafe, "remove the braces", [yaml::edit::replace_text(&entry.list, inside)]));
        }
        let list = self.bare(context, &entry.list);
        let element = if list.class() == Some(Class::Map) { list } else { list.item() };
        let mut inner = self.clone();
        for suffix in [String::new(), depth.to_string()] {
            inner.names.extend([
                (format!("element{suffix}").into(), element.clone()),
                (format!("elementIndex{suffix}").into(), Shape::default()),
            ]);
        }
        inner.define(context, &entry.context);
        inner.conditions(context, &entry.preconditions);
        (inner, element)
    }
}

/// A bare path that is missing is an error in Kyverno, and so is its null in these functions.
fn fails_on_absence(ast: &Ast) -> bool {
    let subject = match ast {
        Ast::Function { name, args, .. } if matches!(name.as_str(), "length" | "contains" | "keys") => args.first(),
        _ => Some(ast),
    };
    subject.and_then(jmespath::field_path).is_some()
}

fn refuse_elements(context: &mut Context, message: &Node) {
    let text = message.as_str().unwrap_or_default();
    if let Some(span) = jmespath::variables(text).into_iter().find(|it| text[it.range()].trim().starts_with("element"))
    {
        let span = context.span_in(message, span);
        context
            .report_as(
                "invalid-expression",
                span,
                "the rule's message stands outside `foreach`, so Kyverno refuses an element in it",
            )
            .help("move this text to the `message` of a condition inside the entry");
    }
}

fn check_old_object(context: &mut Context, rule: &Rule, first_read: usize) {
    let filters = &rule.matches.filters;
    let only_creates = !filters.is_empty()
        && rule.matches.node.is_fully_known()
        && filters.iter().all(|filter| filter.operations.texts().eq(["CREATE"]));
    let read = context.reads[first_read..].iter().find(|read| only_creates && read.name == "oldObject");
    if let Some(span) = read.map(|read| read.span(context.file())) {
        context
            .report_as("null-object", span, "`oldObject` is null on CREATE, which is all that this rule matches")
            .severity(Severity::Warning)
            .help("add UPDATE to the operations");
    }
}

pub fn check_rule<'a>(context: &mut Context<'a>, policy: &Policy, rule: &'a Rule) {
    let mut matched = Matched::by_kyverno(context, &rule.matches);
    if !policy.autogen.copies(rule).is_empty()
        && rule.node.any(&mut |node| node.as_str().is_some_and(|it| it.contains(".kind") || it.contains("template")))
    {
        matched = matched.with_all_workloads();
    }
    if let Some(Check::Cel(cel, program)) = rule.validate().map(|validate| &validate.check) {
        cel_policy::check_rule(context, rule, cel, program, &matched);
    }
    let (mut variables, first_read) = (Variables::new(&matched, &rule.node), context.reads.len());
    if rule.node.get("imageExtractors").is_absent() {
        variables.names.push(("images".into(), Shape::of(Schema::context("Images"))));
    }
    let targets = rule.mutate().is_some_and(|mutate| !mutate.targets.is_unset());
    if targets {
        variables.names.push(("target".into(), Shape::default()));
    }
    variables.define(context, &rule.context);
    variables.conditions(context, &rule.preconditions);
    let root = if targets { Shape::default() } else { variables.object.clone() };
    match &rule.body {
        Body::Validate(validate) => {
            variables.check(context, &validate.check, &root, 0);
            if let Check::Foreach(_) = validate.check {
                // The message is filled in among the variables of the entry that failed.
                variables.complete = false;
                refuse_elements(context, validate.node.get("message"));
            }
            variables.strings(context, validate.node.get("message"));
        }
        Body::Mutate(mutate) => {
            variables.complete &=
                mutate.targets.complete && mutate.targets.iter().all(|target| target.get("context").is_absent());
            variables.patch(context, &mutate.patch, &root, 0);
        }
        Body::Generate(generate) if generate.get("foreach").is_absent() => {
            variables.strings(context, generate);
            let ApiVersion { group, version } =
                ApiVersion::parse(generate.get("apiVersion").as_str().unwrap_or_default());
            if let Some(kind) =
                generate.get("kind").as_str().and_then(|name| Table::kubernetes().find(group, version, name))
            {
                pattern::check(
                    context,
                    generate.get("data"),
                    &Shape::of(Table::kubernetes().schema(kind)),
                    Purpose::Mutate,
                );
            }
        }
        Body::Generate(_) | Body::VerifyImages(_) | Body::Unread => {}
    }
    check_old_object(context, rule, first_read);
}

pub fn check_exception<'a>(context: &mut Context<'a>, exception: &Exception) {
    let mut variables = Variables::new(&Matched::by_kyverno(context, &exception.matches), &exception.spec);
    // It also sees the context of whichever rule it is asked about.
    let mentioned =
        |node: &Node| node.as_str().and_then(jmespath::sole_variable).is_some_and(|it| !it.starts_with("request."));
    variables.complete = !exception.conditions.node.any(&mut |node| mentioned(node));

    variables.conditions(context, &exception.conditions);
}
