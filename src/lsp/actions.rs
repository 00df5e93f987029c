//! Code actions.

use std::borrow::Cow;
use std::sync::Arc;

use gen_lsp_types::{self as lsp, CodeActionKind};
use similar::{Algorithm, DiffTag};

use super::diagnostics::diagnostic;
use super::handshake::Client;
use super::rewrites::rewrites;
use super::workspace::Workspace;
use crate::apply::stops_loading;
use crate::checks::exceptions::expiry_edit;
use crate::checks::{self, Rule};
use crate::fix::{MAX_PASSES, fix_once};
use crate::project::{Manifest, SUPPRESSION_MARKER};
use crate::source::{Edit, Finding, Location, Safety, SourceFile, Span};
use crate::yaml::edit::is_json;

pub const FIX_ALL: CodeActionKind = CodeActionKind::Custom(Cow::Borrowed("source.fixAll.admitlint"));

/// No date, so it is reported until a person puts one in its place.
const EXPIRY_PLACEHOLDER: &str = "YYYY-MM-DD";
/// Each suppression is tried by parsing the file, which a selection of thousands of findings must not multiply.
const MAX_FINDINGS: usize = 32;

#[derive(Default)]
pub struct Action {
    pub title: String,
    pub edits: Vec<Edit>,
    pub edits_elsewhere: Vec<(Arc<SourceFile>, Vec<Edit>)>,
    pub is_preferred: bool,
    /// What a person must fill in, in the edited text.
    pub placeholder: Option<Span>,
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
        let own = Some((file, &self.edits)).filter(|(_, edits)| !edits.is_empty());
        let files = own.into_iter().chain(self.edits_elsewhere.iter().map(|(file, edits)| (&**file, edits)));
        let spelt = |file, edits: &[Edit]| edits.iter().map(|edit| buffers.text_edit(file, edit)).collect::<Vec<_>>();
        let edit = if client.takes_versioned_edits {
            let changes = files.map(|(file, edits)| {
                let text_document = lsp::OptionalVersionedTextDocumentIdentifier {
                    version: buffers.version(file.path()),
                    text_document_identifier: lsp::TextDocumentIdentifier { uri: buffers.uri(file.path()) },
                };
                let edits = spelt(file, edits).into_iter().map(Into::into).collect();
                lsp::TextDocumentEdit { text_document, edits }.into()
            });
            lsp::WorkspaceEdit { document_changes: Some(changes.collect()), ..Default::default() }
        } else {
            let changes = files.map(|(file, edits)| (buffers.uri(file.path()), spelt(file, edits)));
            lsp::WorkspaceEdit { changes: Some(changes.collect()), ..Default::default() }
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
    Some(Action { title, edits: fix.edits.clone(), is_preferred: is_safe, ..Action::default() })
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
    Some(Action { title: "Add an expiry date".into(), edits: vec![edit], placeholder, ..Action::default() })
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
            placeholder: Some(reason),
            ..Action::default()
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
    Some(Action { title: "Apply every safe admitlint fix".into(), edits, ..Action::default() })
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
