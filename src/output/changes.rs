//! What `diff` found, as text, Markdown and JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::json::write_value;
use super::markdown::MAX_JOB_SUMMARY_BYTES;
use super::markdown::escape::{block, code, prose};
use super::{Style, printable};
use crate::diff::{Change, Diff, Effect, Topic};
use crate::source::words::{and_list, count};
use crate::witness::{Decision, Judgement, Witness};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DiffFormat {
    /// Each change, with its manifest
    Human,
    /// For a CI job or a comment
    Markdown,
    /// One object, for scripts
    Json,
}

/// Each with its heading and its name in JSON.
const EFFECTS: [(Effect, &str, &str); 6] = [
    (Effect::Admits, "Newly admitted", "admits"),
    (Effect::MayAdmit, "Can't tell, for rules that block", "may-admit"),
    (Effect::Denies, "Newly denied", "denies"),
    (Effect::Reports, "Only reports change", "reports"),
    (Effect::Unknown, "Can't tell, for rules that don't block", "unknown"),
    (Effect::Neutral, "No change in behaviour found", "neutral"),
];

pub fn write_changes(out: &mut dyn Write, format: DiffFormat, diff: &Diff, style: Style) -> io::Result<()> {
    match format {
        DiffFormat::Human => human(out, diff, style),
        DiffFormat::Markdown => out.write_all(changes_as_markdown(diff, MAX_JOB_SUMMARY_BYTES, style).as_bytes()),
        DiffFormat::Json => write_value(out, &as_json(diff, style)),
    }
}

fn sections(diff: &Diff) -> impl Iterator<Item = (&'static str, &[Change])> {
    let title = |effect| EFFECTS.iter().find(|it| it.0 == effect).map_or("", |it| it.1);
    diff.changes
        .chunk_by(|one, other| one.effect == other.effect)
        .map(move |changes| (title(changes[0].effect), changes))
}

fn verdict(diff: &Diff) -> String {
    let has = |effect| diff.changes.iter().any(|change| change.effect == effect);
    let phrases =
        [(Effect::Admits, "admits more"), (Effect::MayAdmit, "may admit more"), (Effect::Denies, "denies more")];
    let held =
        phrases.into_iter().filter(|(effect, _)| has(*effect) && !(*effect == Effect::MayAdmit && has(Effect::Admits)));
    match and_list(held.map(|(_, phrase)| phrase)) {
        _ if diff.changes.is_empty() => "No policy behaves differently".to_owned(),
        none if none.is_empty() => "No request was found that is newly admitted or denied".to_owned(),
        phrases => format!("This change {phrases}"),
    }
}

/// Why the sides that object do so.
fn reasons(Witness { before, after, .. }: &Witness) -> impl Iterator<Item = String> {
    let sides = [("Before", before), ("Now", after)].into_iter().filter(|(_, it)| it.decision != Decision::Admitted);
    sides.map(|(when, judgement)| format!("{when}: {judgement}"))
}

fn human(out: &mut dyn Write, diff: &Diff, style: Style) -> io::Result<()> {
    let (bold, plain) = if style.color { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
    for (title, changes) in sections(diff) {
        writeln!(out, "{bold}{title}{plain}")?;
        for alike in changes.chunk_by(|one, other| one.subject == other.subject) {
            // A line that starts with `::` is a command to GitHub's runner, so no text of a user's starts one.
            writeln!(out, "\n  * {}", printable(&alike[0].subject))?;
            for change in alike {
                writeln!(
                    out,
                    "    - {}",
                    printable(&format!("{} ({})", change.message, style.line(&change.location)))
                )?;
                let Some(witness) = &change.witness else { continue };
                witness.request.to_yaml().lines().try_for_each(|line| writeln!(out, "      | {}", printable(line)))?;
                reasons(witness).try_for_each(|reason| writeln!(out, "      {}", printable(&reason)))?;
            }
        }
        writeln!(out)?;
    }
    writeln!(out, "{}.", verdict(diff))
}

/// Cut to a size.
pub fn changes_as_markdown(diff: &Diff, max_bytes: usize, style: Style) -> String {
    const CLOSING_BYTES: usize = 200;
    let (mut text, mut shown) = (format!("## {}\n", verdict(diff)), 0);
    'sections: for (title, changes) in sections(diff) {
        for (index, change) in changes.iter().enumerate() {
            let mut item = if index == 0 { format!("\n### {title}\n\n") } else { String::new() };
            item += &format!(
                "- {} in {}: {}\n",
                code(&change.subject),
                code(&style.line(&change.location)),
                prose(&change.message)
            );
            if let Some(witness) = &change.witness {
                item += &format!("{}\n", block(&witness.request.to_yaml()));
                item.extend(reasons(witness).map(|reason| format!("  - {}\n", prose(&reason))));
            }
            if text.len() + item.len() + CLOSING_BYTES > max_bytes {
                break 'sections;
            }
            (text, shown) = (text + &item, shown + 1);
        }
    }
    if shown < diff.changes.len() {
        let left_out = count(diff.changes.len() - shown, "more change");
        text += &format!("\n{left_out} did not fit within the size limit. `admitlint diff` shows all.\n");
    }
    text
}

fn topic_name(topic: Topic) -> &'static str {
    match topic {
        Topic::Added => "added",
        Topic::Removed => "removed",
        Topic::Moved => "moved",
        Topic::Action => "action",
        Topic::FailurePolicy => "failure-policy",
        Topic::Level => "level",
        Topic::Scope => "scope",
        Topic::Exception => "exception",
        Topic::Logic => "logic",
        Topic::Request => "request",
        Topic::Workload => "workload",
        Topic::File => "file",
    }
}

fn as_json(diff: &Diff, style: Style) -> Value {
    let judgement = |it: &Judgement| json!({"decision": it.decision.to_string(), "policy": it.policy.as_str(), "rule": it.rule.as_str(), "message": it.message, "error": it.is_error});
    let witness = |Witness { request, before, after }: &Witness| {
        let context = request.namespace_object().into_iter().chain(request.looked_up.iter().cloned());
        let texts = |texts: &[crate::source::Text]| Vec::from_iter(texts.iter().map(|it| it.to_string()));
        let requester = &request.requester;
        json!({
            "operation": request.operation.name(),
            "kind": request.kind.name.as_str(),
            "subresource": request.subresource.as_str(),
            "object": request.object.to_json(),
            "old_object": request.old_object.as_ref().map(|old| old.to_json()),
            "requester": {"user": requester.user.as_str(), "groups": texts(&requester.groups), "roles": texts(&requester.roles), "cluster_roles": texts(&requester.cluster_roles)},
            "context": context.map(|object| object.to_json()).collect::<Vec<_>>(),
            "before": judgement(before),
            "after": judgement(after),
        })
    };
    let change = |it: &Change| {
        json!({
            "effect": EFFECTS.iter().find(|effect| effect.0 == it.effect).map(|effect| effect.2),
            "topic": topic_name(it.topic),
            "subject": it.subject,
            "message": it.message,
            "path": style.path(it.location.path()),
            "line": it.location.start().line,
            "witness": it.witness.as_ref().map(witness),
        })
    };
    let summary = json!({"policies": diff.policies, "changes": diff.changes.len(), "weakens": diff.weakens()});
    json!({"version": 1, "changes": diff.changes.iter().map(change).collect::<Vec<_>>(), "summary": summary})
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Arc;

    use super::*;
    use crate::source::{Location, SourceFile, Span};

    #[test]
    fn json_holds_no_command_for_a_ci_runner() {
        let location = Location { file: Arc::new(SourceFile::new("/policy.yaml", "kind: Policy")), span: Span::EMPTY };
        let (subject, message) = ("Policy/##[error]".to_owned(), String::new());
        let change =
            Change { effect: Effect::Admits, topic: Topic::Removed, subject, location, message, witness: None };
        let (diff, mut out) = (Diff { changes: vec![change], policies: 1 }, Vec::new());
        write_changes(&mut out, DiffFormat::Json, &diff, Style { base: Path::new("/"), color: false }).unwrap();
        let text = String::from_utf8(out).unwrap();
        assert!(!text.contains("##["), "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["changes"][0]["subject"], "Policy/##[error]");
    }
}
