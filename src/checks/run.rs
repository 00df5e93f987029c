//! Runs the rules on one file.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::{Context, RULES, Rule, Settings, custom, fingerprint, suppressions};
use crate::config::Level;
use crate::model::Document;
use crate::project::{Demand, Manifest, Topic, View};
use crate::source::words::hidden_cause;
use crate::source::{Edit, Finding, Location, ReadError, Severity, SourceFile, Span, is_test_material};
use crate::yaml::{Problem, ProblemKind};

#[derive(Clone, Debug, Default)]
pub struct FileReport {
    /// In order of place.
    pub findings: Vec<Finding>,
    /// How many policy documents were checked.
    pub documents: usize,
    /// The file holds a policy, or a part of one, that could not be read.
    pub unreadable: Option<ProblemKind>,
}

pub fn check_file<'a>(
    project: &'a View<'a>,
    manifest: &Manifest,
    documents: &'a [Arc<Document>],
    settings: &'a Settings,
) -> FileReport {
    let levels = settings.levels_for(manifest.path());
    let enabled: Vec<&'static Rule> =
        RULES.iter().filter(|rule| levels.level(rule.id, rule.group) != Some(Level::Off)).collect();
    let parsed = manifest.parsed();
    let problems = if manifest.holds_policy() { &parsed.problems[..] } else { &[] };
    let mut findings = problem_findings(&manifest.source, problems);
    let policies = || documents.iter().filter(|document| document.is_policy() || custom::applies(settings, document));
    for document in policies() {
        let mut context = Context::new(document, project, settings);
        for (rule, check) in
            enabled.iter().filter(|_| document.is_policy()).filter_map(|rule| Some((*rule, rule.check?)))
        {
            context.rule = rule;
            check(&mut context);
        }
        custom::check(&mut context);
        for mut finding in context.findings {
            finding.fix.take_if(|fix| fix.edits.iter().any(|edit| is_off_limits(edit, document, &parsed.actions)));
            fingerprint::identify(&mut finding, document);
            if parsed.is_rendered {
                finding.message += &format!(" (in the rendered {})", document.id());
            }
            findings.push(finding);
        }
    }
    if findings.iter().any(|finding| finding.severity > Severity::Advice) {
        // A kustomization anywhere in the project may change the field that a finding rests on.
        project.demand(Demand::All(Topic::Overlay));
    }
    if manifest.holds_policy() || policies().next().is_some() {
        suppressions::apply(manifest, settings, &levels, &mut findings);
    }
    let unreadable = problems.iter().map(|problem| problem.kind).min_by_key(|kind| *kind == ProblemKind::Template);
    FileReport { findings: finish(findings, manifest.path(), settings), documents: policies().count(), unreadable }
}

/// The finding for a file that could not be read at all.
pub fn unreadable_file(path: &Path, error: &ReadError, settings: &Settings) -> FileReport {
    let location = Location { file: Arc::new(SourceFile::new(path, "")), span: Span::EMPTY };
    let mut finding =
        Finding::new("unreadable-file", Severity::Error, location, format!("this file was not checked: {error}"));
    finding.help("if it holds no policy, add it to `exclude` in lint.toml");
    FileReport { findings: finish(vec![finding], path, settings), documents: 0, unreadable: Some(ProblemKind::Limit) }
}

fn finish(mut findings: Vec<Finding>, path: &Path, settings: &Settings) -> Vec<Finding> {
    let levels = settings.levels_for(path);
    findings.retain_mut(|finding| {
        match levels.level(&finding.rule, Rule::group_of(&finding.rule)) {
            Some(Level::Off) => return false,
            Some(Level::On(severity)) => finding.severity = severity,
            None if is_hazard_once_deployed(finding) && is_test_material(path, &settings.root) => {
                finding.severity = Severity::Advice;
            }
            None => {}
        }
        true
    });
    findings.sort_by(|one, other| one.order().cmp(&other.order()));
    // An alias, or a document that is rendered more than once, repeats a finding at one place.
    findings.dedup_by(|one, other| one.order() == other.order());
    fingerprint::assign(&mut findings, path, &settings.root);
    fold_repeats(findings)
}

/// A set of policies in one file mostly leaves out the same requests, which is said once, with every place.
fn fold_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let mut kept: Vec<Finding> = Vec::with_capacity(findings.len());
    let mut first_of: HashMap<String, usize> = HashMap::new();
    for finding in findings {
        let first = match finding.rule == "unchecked-requests" && finding.severity > Severity::Advice {
            true => *first_of.entry(finding.message.clone()).or_insert(kept.len()),
            false => kept.len(),
        };
        match kept.get_mut(first) {
            Some(first) => _ = first.related(finding.location, "and here"),
            None => kept.push(finding),
        }
    }
    kept
}

fn is_hazard_once_deployed(finding: &Finding) -> bool {
    finding.severity == Severity::Warning
        && matches!(
            Rule::group_of(&finding.rule),
            "availability" | "exceptions" | "references" | "apiserver" | "gaps" | "validity"
        )
}

fn problem_findings(file: &Arc<SourceFile>, problems: &[Problem]) -> Vec<Finding> {
    let cause =
        problems.first().and_then(|_| hidden_cause(file.text())).map(|cause| format!(" ({cause})")).unwrap_or_default();
    let first_template = problems.iter().position(|problem| problem.kind == ProblemKind::Template);
    let reported = problems
        .iter()
        .enumerate()
        .filter(|(index, it)| it.kind != ProblemKind::Template || Some(*index) == first_template);
    let finding = |(_, Problem { kind, span, message }): (usize, &Problem)| {
        let at = |rule, severity, message| {
            Finding::new(rule, severity, Location { file: file.clone(), span: *span }, message)
        };
        match kind {
            ProblemKind::Syntax => {
                at("invalid-yaml", Severity::Error, format!("this document can't be read: {message}{cause}"))
            }
            ProblemKind::Limit => {
                at("unreadable-file", Severity::Error, format!("this document was not checked: {message}"))
            }
            ProblemKind::Template => {
                let mut finding = at(
                    "unchecked-template",
                    Severity::Advice,
                    "this template was not checked: it can't be read without rendering it".into(),
                );
                finding.label(message).help("check what it renders to, with `--render`");
                finding
            }
        }
    };
    reported.map(finding).collect()
}

/// Whether an edit would touch a template action, or text that an alias shares.
pub fn is_off_limits(edit: &Edit, document: &Document, actions: &[Span]) -> bool {
    let file = &document.file;
    let lines = file.line_span(file.line_index(edit.span.start())).to(edit.span);
    let touches = |span: &Span| span.start() <= lines.end() && lines.start() <= span.end();
    let next_action = actions.get(actions.partition_point(|action| action.end() < lines.start()));
    next_action.is_some_and(touches) || document.tree.shared.iter().any(touches)
}
