//! Code actions.

use std::borrow::Cow;
use std::sync::Arc;

use gen_lsp_types::{self as lsp, CodeActionKind};
use similar::{Algorithm, DiffTag};

use super::diagnostics::diagnostic;
use super::handshake::Client;
use super::workspace::Workspace;
use crate::apply::stops_loading;
use crate::checks::exceptions::expiry_edit;
use crate::checks::{self, Rule};
use crate::convert::Dialect;
use crate::fix::{MAX_PASSES, fix_once};
use crate::model::Document;
use crate::project::{Manifest, SUPPRESSION_MARKER};
use crate::rewrite;
use crate::source::words::count;
use crate::source::{Edit, Finding, Location, Safety, SourceFile, Span};
use crate::yaml::edit::is_json;

pub const FIX_ALL: CodeActionKind = CodeActionKind::Custom(Cow::Borrowed("source.fixAll.admitlint"));

/// No date, so it is reported until a person puts one in its place.
const EXPIRY_PLACEHOLDER: &str = "YYYY-MM-DD";
/// Each suppression is tried by parsing the file, which a selection of thousands of findings must not multiply.
const MAX_FINDINGS: usize = 32;

struct Action {
    title: String,
    edits: Vec<Edit>,
    is_preferred: bool,
    /// What a person must fill in, in the edited text.
    placeholder: Option<Span>,
}

pub fn offer(workspace: &Workspace, client: &Client, request: &lsp::CodeActionParams) -> Option<Vec<lsp::CodeAction>> {
    let Location { file, span } = workspace.buffers.locate(&request.text_document.uri, request.range)?;
    let is_wanted = |kind: CodeActionKind| {
        let kind = format!("{kind}.");
        request.context.only.as_ref().is_none_or(|only| only.iter().any(|it| kind.starts_with(&format!("{it}."))))
    };
    // Edits that were worked out for another text would damage this one.
    let findings = || workspace.findings_in(file.path()).filter(|finding| finding.location.file.text() == file.text());
    let lines = file.line_span(file.line_index(span.start())).to(file.line_span(file.line_index(span.end())));
    let is_selected =
        |finding: &&Finding| finding.location.span.overlaps(lines) || lines.contains(finding.location.span);
    let mut offered: Vec<lsp::CodeAction> = Vec::new();
    if is_wanted(CodeActionKind::QuickFix) {
        let selected: Vec<&Finding> = findings().filter(is_selected).take(MAX_FINDINGS).collect();
        // What mends a fault is listed before what hides one.
        let remedies = selected.iter().flat_map(|&it| [(it, own_fix(it)), (it, add_expiry(workspace, it))]);
        for (finding, action) in remedies.chain(selected.iter().map(|&it| (it, suppress(it)))) {
            let Some(action) = action.map(|action| action.spell(workspace, client, &file)) else { continue };
            if !offered.iter().any(|other| other.edit == action.edit) {
                let diagnostics = Some(vec![diagnostic(&workspace.buffers, finding)]);
                offered.push(lsp::CodeAction { kind: Some(CodeActionKind::QuickFix), diagnostics, ..action });
            }
        }
    }
    if is_wanted(CodeActionKind::RefactorRewrite) {
        let is_at_advice = findings().filter(is_selected).any(|finding| Rule::group_of(&finding.rule) == "simplify");
        let is_sound = !findings().any(stops_loading);
        let rewrites =
            is_sound.then(|| rewrites(workspace, &file, lines, is_at_advice)).flatten().into_iter().flatten();
        offered.extend(rewrites.map(|it| lsp::CodeAction {
            kind: Some(CodeActionKind::RefactorRewrite),
            ..it.spell(workspace, client, &file)
        }));
    }
    if is_wanted(FIX_ALL) {
        let action = fix_all(workspace, &file, findings().cloned().collect());
        offered.extend(action.map(|it| lsp::CodeAction { kind: Some(FIX_ALL), ..it.spell(workspace, client, &file) }));
    }
    Some(offered)
}

impl Action {
    fn spell(self, workspace: &Workspace, client: &Client, file: &SourceFile) -> lsp::CodeAction {
        let buffers = &workspace.buffers;
        let (uri, edits) = (buffers.uri(file.path()), self.edits.iter().map(|edit| buffers.text_edit(file, edit)));
        let edit = if client.takes_versioned_edits {
            let text_document = lsp::OptionalVersionedTextDocumentIdentifier {
                version: buffers.version(file.path()),
                text_document_identifier: lsp::TextDocumentIdentifier { uri },
            };
            let change = lsp::TextDocumentEdit { text_document, edits: edits.map(Into::into).collect() };
            lsp::WorkspaceEdit { document_changes: Some(vec![change.into()]), ..Default::default() }
        } else {
            lsp::WorkspaceEdit { changes: Some([(uri, edits.collect())].into()), ..Default::default() }
        };
        let command = client.select_command.as_ref().zip(self.placeholder).map(|(command, span)| {
            let location = buffers.location(&Location { file: edited(file, &self.edits), span });
            lsp::Command {
                title: "Select the placeholder".into(),
                tooltip: None,
                command: command.clone(),
                arguments: Some(serde_json::to_value(location).into_iter().collect()),
            }
        });
        let is_preferred = self.is_preferred.then_some(true);
        lsp::CodeAction { title: self.title, is_preferred, edit: Some(edit), command, ..Default::default() }
    }
}

fn edited(file: &SourceFile, edits: &[Edit]) -> Arc<SourceFile> {
    Arc::new(file.with_text(Edit::apply_all(file.text(), edits)))
}

fn own_fix(finding: &Finding) -> Option<Action> {
    let fix = finding.fix.as_ref()?;
    let is_safe = fix.safety == Safety::Safe;
    let (first, rest) = fix.title.split_at(fix.title.ceil_char_boundary(1));
    let title = format!("{}{rest}{}", first.to_uppercase(), if is_safe { "" } else { " (changes what is admitted)" });
    Some(Action { title, edits: fix.edits.clone(), is_preferred: is_safe, placeholder: None })
}

/// A rewrite takes a comparison, so it is offered only on a policy's `kind` and on the advice to make one.
fn rewrites(workspace: &Workspace, file: &SourceFile, lines: Span, is_at_advice: bool) -> Option<Vec<Action>> {
    let manifest = workspace
        .manifest(file.path())
        .filter(|it| it.source.text() == file.text() && !it.parsed().is_template && !is_json(file))?;
    let is_meant = |document: &&Arc<Document>| {
        let root = document.root();
        let stands_alone = file.line_before(root.span.start()).is_empty();
        stands_alone && (lines.contains(root.key_span("kind")) || is_at_advice && root.span.overlaps(lines))
    };
    let extent = manifest.parsed().documents.iter().find(is_meant)?.root().span;
    workspace.ask(file.path(), |subject| {
        let document = subject.documents.iter().find(|it| it.root().span == extent && !it.partial);
        let action = |dialect: Dialect| {
            let rewrite = Some(rewrite::of_document(subject.view, document?, subject.settings, dialect))
                .filter(|it| !it.yaml.is_empty())?;
            let share = if rewrite.declined > 0 {
                format!(" {} of {} rules", rewrite.converted, rewrite.converted + rewrite.declined)
            } else {
                String::new()
            };
            let notes =
                if rewrite.remarks.len() > rewrite.declined { "; `admitlint convert` has notes on it" } else { "" };
            let title = format!(
                "Rewrite{share} as a {} (compared on {}{notes})",
                dialect.kind(),
                count(rewrite.requests, "request")
            );
            let replaced = Span::new(extent.start(), extent.start() + file.slice(extent).trim_end().len());
            let edits = vec![Edit::replace(replaced, rewrite.yaml.trim_end().replace('\n', file.line_break()))];
            Some(Action { title, edits, is_preferred: false, placeholder: None })
        };
        [Dialect::Vap, Dialect::ValidatingPolicy].into_iter().filter_map(action).collect()
    })
}

fn add_expiry(workspace: &Workspace, finding: &Finding) -> Option<Action> {
    if finding.rule != "missing-exception-expiry" {
        return None;
    }
    let actions = &workspace.manifest(finding.location.path())?.parsed().actions;
    let edit = workspace.ask(finding.location.path(), |subject| {
        let document = subject.documents.iter().find(|it| it.root().span.contains(finding.location.span))?;
        let edit = expiry_edit(document, &subject.settings.config.exceptions, EXPIRY_PLACEHOLDER)?;
        (!checks::is_off_limits(&edit, document, actions)).then_some(edit)
    })??;
    let start = edit.span.start() + edit.text.rfind(EXPIRY_PLACEHOLDER)?;
    let placeholder = Some(Span::new(start, start + EXPIRY_PLACEHOLDER.len()));
    Some(Action { title: "Add an expiry date".into(), edits: vec![edit], is_preferred: false, placeholder })
}

/// Puts a comment above the finding's line, or above the nearest enclosing one if that line is inside a string.
fn suppress(finding: &Finding) -> Option<Action> {
    let (Location { file, span }, rule) = (&finding.location, &finding.rule);
    let is_about_comments = Rule::group_of(rule) == "suppressions";
    if is_json(file) || is_about_comments || Rule::reports_unread_input(rule) || finding.fingerprint.is_empty() {
        return None;
    }
    let problems = Manifest::sniff(file.clone())?.parsed().problems.len();
    let indent = |line: usize| file.line(line).len() - file.line(line).trim_start_matches(' ').len();
    let enclosing =
        |&line: &usize| (0..line).rfind(|&it| indent(it) < indent(line) && !file.line(it).trim().is_empty());
    std::iter::successors(Some(file.line_index(span.start())), enclosing).find_map(|line| {
        let comment = format!("{}# {SUPPRESSION_MARKER} ignore[{rule}] ", " ".repeat(indent(line)));
        let (start, text) = (file.line_start(line), comment.clone() + file.line_break());
        let (reason, moved) = (Span::at(start + comment.len()), Span::at(span.start() + text.len()));
        let edits = vec![Edit::insert(start, text)];
        let after = Manifest::sniff(edited(file, &edits))?;
        let parsed = after.parsed();
        let is_covered = parsed.suppressions.iter().any(|it| it.comment.contains(reason) && it.covers.contains(moved));
        (is_covered && parsed.problems.len() <= problems).then(|| Action {
            title: format!("Suppress `{rule}` here, with a reason"),
            edits,
            is_preferred: false,
            placeholder: Some(reason),
        })
    })
}

/// What `check --fix` would make of the file.
fn fix_all(workspace: &Workspace, file: &SourceFile, findings: Vec<Finding>) -> Option<Action> {
    let pass = |findings: &[Finding]| fix_once(findings, Safety::Safe).map(|change| change.after);
    let passes = std::iter::successors(pass(&findings), |fixed| {
        let mut findings = workspace.findings_for(fixed)?;
        findings.retain(|finding| finding.location.path() == file.path());
        pass(&findings)
    });
    let edits = line_edits(file, &*passes.take(MAX_PASSES).last()?);
    Some(Action { title: "Apply every safe admitlint fix".into(), edits, is_preferred: false, placeholder: None })
}

/// Replaces only the lines that differ, which leaves the cursor and the folds where they are.
fn line_edits(before: &SourceFile, after: &SourceFile) -> Vec<Edit> {
    fn span(file: &SourceFile, lines: std::ops::Range<usize>) -> Span {
        Span::new(file.line_start(lines.start), file.line_start(lines.end))
    }
    let [old, new] = [before, after]
        .map(|file| (0..file.line_count()).map(|line| file.slice(span(file, line..line + 1))).collect::<Vec<_>>());
    let steps = similar::capture_diff_slices(Algorithm::Myers, &old, &new);
    (steps.iter().filter(|step| step.tag() != DiffTag::Equal))
        .map(|step| Edit::replace(span(before, step.old_range()), after.slice(span(after, step.new_range()))))
        .collect()
}
