//! The explanation of each rule that reports on, or is suppressed at, the cursor.

use super::Section;
use crate::checks::Rule;
use crate::lsp::workspace::Workspace;
use crate::source::{Location, Span};

pub fn sections(workspace: &Workspace, cursor: &Location) -> Vec<Section> {
    let reported = workspace.findings_in(cursor.path()).map(|finding| (&*finding.rule, finding.location.span));
    let suppressions = workspace.manifest(cursor.path()).into_iter().flat_map(|it| &it.parsed().suppressions);
    let suppressed = suppressions.flat_map(|it| &it.rules).map(|name| (name.as_str(), name.span));
    let mut named: Vec<(&str, Span)> = reported.chain(suppressed).filter(|(_, it)| it.contains(cursor.span)).collect();
    named.sort();
    named.dedup_by_key(|(id, _)| *id);
    named.into_iter().filter_map(|(id, span)| Some(Section { span, text: explanation(Rule::named(id)?) })).collect()
}

/// A page's headings are too large for a tooltip, so they become bold lines.
fn explanation(rule: &Rule) -> String {
    let mut is_in_example = false;
    let body = rule.explanation().lines().skip(1).map(|line| {
        is_in_example ^= line.starts_with("```");
        match line.strip_prefix("## ").filter(|_| !is_in_example) {
            Some(heading) => format!("**{heading}**\n\n"),
            None => format!("{line}\n"),
        }
    });
    format!("**{}**\n{}", rule.id, body.collect::<String>())
}
