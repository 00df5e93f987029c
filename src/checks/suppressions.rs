//! Applies suppression comments, and reports the ones that do nothing.

use std::sync::Arc;

use super::settings::FileLevels;
use super::{Rule, Settings};
use crate::config::Level;
use crate::project::{Manifest, Suppression};
use crate::source::words::closest;
use crate::source::{Edit, Finding, Fix, Location, Safety, Severity, SourceFile, Span};

pub fn apply(manifest: &Manifest, settings: &Settings, levels: &FileLevels, findings: &mut Vec<Finding>) {
    findings.sort_by_key(|finding| finding.location.span);
    let mut suppressed = vec![false; findings.len()];
    let mut faults = Faults { file: &manifest.source, found: Vec::new() };
    for suppression in &manifest.parsed().suppressions {
        let starting_before = |offset| findings.partition_point(|finding| finding.location.span.start() < offset);
        let covered = starting_before(suppression.covers.start())..starting_before(suppression.covers.end() + 1);
        let faults_before = faults.found.len();
        for name in &suppression.rules {
            let named: Vec<usize> = covered.clone().filter(|&index| is_named(&findings[index], name)).collect();
            if !settings.names().any(|known| known == name.value) {
                let help = closest(name, settings.names()).map(|meant| format!("did you mean `{meant}`?"));
                faults
                    .report("invalid-suppression", name.span, format!("there is no rule `{}`", name.value))
                    .help(help.unwrap_or("`admitlint explain` lists the rules".into()));
            } else if named.is_empty() && is_certainly_unused(manifest, levels, name) {
                faults
                    .report("unused-suppression", name.span, format!("`{}` reports nothing here", name.value))
                    .help("remove the suppression")
                    .fix(Fix::of(
                        Safety::Safe,
                        "remove the suppression",
                        [Some(removal(&manifest.source, suppression, name.span))],
                    ));
            }
            named.into_iter().for_each(|index| suppressed[index] = true);
        }
        if suppression.rules.is_empty() {
            faults
                .report("invalid-suppression", suppression.comment, "this comment suppresses nothing".into())
                .help("write `# admitlint: ignore[rule] reason`");
        } else if suppression.reason.is_empty() && faults.found.len() == faults_before {
            faults
                .report("invalid-suppression", suppression.comment, "this suppression gives no reason".into())
                .severity(Severity::Advice)
                .help("say after the brackets why the finding does not apply");
        }
    }
    let mut suppressed = suppressed.into_iter();
    findings.retain(|_| suppressed.next() != Some(true));
    findings.extend(faults.found);
}

struct Faults<'a> {
    file: &'a Arc<SourceFile>,
    found: Vec<Finding>,
}

impl Faults<'_> {
    fn report(&mut self, rule: &'static str, span: Span, message: String) -> &mut Finding {
        let finding = Finding::new(rule, Severity::Warning, Location { file: self.file.clone(), span }, message);
        self.found.push_mut(finding).identified_by(self.file.slice(span))
    }
}

fn is_named(finding: &Finding, name: &str) -> bool {
    (finding.rule == name || Rule::group_of(&finding.rule) == name) && !Rule::reports_unread_input(&finding.rule)
}

/// False where the rule did not get its chance: it is off, or the file is broken or may render differently.
fn is_certainly_unused(manifest: &Manifest, levels: &FileLevels, name: &str) -> bool {
    let parsed = manifest.parsed();
    let mut named = super::RULES
        .iter()
        .map(|rule| (rule.id, rule.group))
        .filter(|(id, group)| *id == name || *group == name)
        .chain([(name, Rule::group_of(name))])
        .filter(|(id, _)| super::RULES.iter().all(|rule| rule.group != *id));
    parsed.problems.is_empty()
        && !parsed.is_template
        && !parsed.is_rendered
        && named.all(|(id, group)| levels.level(id, group) != Some(Level::Off))
}

/// Removes one name from a comment, or the comment with its last name.
fn removal(file: &SourceFile, suppression: &Suppression, name: Span) -> Edit {
    let others = || suppression.rules.iter().map(|rule| rule.span).filter(|span| *span != name);
    let line = file.line_index(name.start());
    let before = file.line_before(suppression.comment.start()).trim_end();
    let span = match (others().find(|span| span.start() > name.start()), others().next_back()) {
        (Some(next), _) => Span::new(name.start(), next.start()),
        (None, Some(previous)) => Span::new(previous.end(), name.end()),
        (None, None) if before.is_empty() => Span::new(file.line_start(line), file.line_start(line + 1)),
        (None, None) => Span::new(file.line_start(line) + before.len(), suppression.comment.end()),
    };
    Edit::replace(span, "")
}
