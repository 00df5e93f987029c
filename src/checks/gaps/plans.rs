//! Policies on Terraform and OpenTofu plans that miss a part of the plan.

use crate::checks::Context;
use crate::checks::paths::{self, Read};
use crate::model::Object;
use crate::source::{Severity, Span};

/// How providers name the attributes that are numbers.
const NUMERIC_ENDINGS: [&str; 5] = ["_port", "_count", "_days", "_gb", "_period"];

/// The start of a text, without spaces and quotes.
fn compact(text: &str) -> String {
    text.chars().filter(|it| !it.is_whitespace() && !"'\"`".contains(*it)).take(200).collect()
}

pub fn plan_gap(context: &mut Context) {
    let is_json_mode = context.cel_policy().is_some_and(|policy| policy.json_mode.or_default(false) == Some(true));
    if !is_json_mode && !matches!(context.document.object, Object::JsonPolicy(_)) {
        return;
    }
    paths::check(context);
    let (root, file) = (context.document.root(), context.file());
    // Each kyverno-json rule stands alone, while a CEL policy's parts share their variables.
    let parts: Vec<Span> = if is_json_mode {
        vec![root.span]
    } else {
        root.at("spec.rules").items().iter().map(|rule| rule.span).collect()
    };
    let of_plan = |read: &&Read| read.parent.declares("after_unknown") || read.parent.declares("child_modules");
    let reads: Vec<(String, Span)> =
        context.reads.iter().filter(of_plan).map(|read| (read.name.to_string(), read.span(file))).collect();
    for part in parts {
        let all = |name: &'static str| {
            reads.iter().filter(move |(read, span)| read == name && part.contains(*span)).map(|(_, span)| *span)
        };
        let rest = |span: Span| compact(file.slice(Span::new(span.end(), part.end())));
        let text = file.slice(part);
        // Beside a read of `after`, the test is there to pass over destroys.
        let guards_after = all("after").next().is_some() && !text.contains("[0]");
        for span in all("actions").filter(|span| {
            ["==[delete]", "!=[delete]", "[0]==delete", "[0]!=delete"].iter().any(|test| rest(*span).starts_with(test))
                && !text.contains("create")
                && !guards_after
        }) {
            context
                .report(span, "a replacement has both `delete` and `create` in its actions, and passes this")
                .help("ask whether the actions contain `delete`");
        }
        let is_quoted = |span: &Span| {
            let after: String = file
                .slice(Span::new(span.end(), part.end()))
                .chars()
                .filter(|it| !it.is_whitespace())
                .take(200)
                .collect();
            // One step down are the resource's own attributes. Tags, further down, are strings.
            let Some((name, value)) = after.strip_prefix('.').and_then(|it| it.split_once(['=', '!'])) else {
                return false;
            };
            let Some((value, _)) = value.strip_prefix("='").and_then(|it| it.split_once('\'')) else { return false };
            let is_number = NUMERIC_ENDINGS.iter().any(|end| name.ends_with(end)) && value.parse::<u32>().is_ok();
            name.chars().all(|it| it.is_alphanumeric() || it == '_') && (is_number || value.parse::<bool>().is_ok())
        };
        for span in all("after").chain(all("before")).filter(is_quoted) {
            context
                .report(span, "such an attribute is a boolean or a number in the plan, and never equals a string")
                .help("take away the quotes, or in JMESPath write backticks");
        }
        if let Some(span) =
            all("resources").next().filter(|_| all("child_modules").next().is_none() && !text.contains("child_modules"))
        {
            context
                .report(span, "this leaves out the resources of child modules")
                .help("read `resource_changes`, which lists them all");
        }
        for (side, action) in [("after", "destroy"), ("before", "create")] {
            let is_guarded = all("actions").next().is_some()
                || all(side).any(|span| !rest(span).starts_with(['.', ':']))
                || text.contains(&format!("?{side}"))
                || text.contains("has(");
            let descends = |span: &Span| rest(*span).starts_with(if is_json_mode { '.' } else { ':' });
            if let Some(span) = all(side).find(descends).filter(|_| !is_guarded) {
                context
                    .report(span, format!("`{side}` is null on a {action}, so this fails for every plan that has one"))
                    .help(format!("leave out the changes whose `{side}` is null"));
            }
        }
        let is_beside_delete = |span: &Span| {
            let line = compact(file.line_before(span.start()));
            let filter = line.rsplit("[?").next().unwrap_or_default();
            filter.contains("actions,delete)&&")
                && !filter.contains(['!', '|'])
                && !filter.contains("create")
                && rest(*span).starts_with('.')
        };
        if let Some(span) = all("after").find(is_beside_delete).filter(|_| all("before").next().is_none()) {
            context.report(span, "`after` is null on a destroy, so this finds only replacements").help("read `before`");
        }
        let requires = |span: &Span| {
            let after = rest(*span);
            let value_end = after.trim_start_matches(|it: char| it.is_alphanumeric() || it == '.' || it == '_');
            let before = file
                .line_before(span.start())
                .trim_end_matches(|it: char| it.is_alphanumeric() || it == '.' || it == '_');
            after.starts_with('.')
                && (value_end.starts_with("==null") || before.ends_with("!(") || before.ends_with("has("))
        };
        if let Some(span) = all("after").find(requires).filter(|_| !text.contains("after_unknown")) {
            context
                .report(
                    span,
                    "a value that is known only after apply is missing from `after`, so this takes it for unset",
                )
                .severity(Severity::Advice)
                .help("also look at the same path under `after_unknown`");
        }
    }
}
