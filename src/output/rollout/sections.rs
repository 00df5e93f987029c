//! What the tables say, in words that every format shares.

use std::cmp::Reverse;

use crate::checks::exceptions::End;
use crate::output::Style;
use crate::promote::{Counted, Entry, Mode, Readiness, Rollout, RuleReport, Share, Triage, Verdict};
use crate::source::words::{and_list, code, count, on_one_line};

const MAX_MESSAGE_CHARACTERS: usize = 240;

#[derive(Clone, Copy)]
pub(super) enum Tone {
    Good,
    Partial,
    Bad,
    Plain,
}

pub(super) struct Row {
    pub cells: Vec<String>,
    pub details: Vec<String>,
    pub tone: Tone,
}

pub(super) struct Section {
    pub title: &'static str,
    /// It holds no text of the user's.
    pub summary: String,
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

pub(super) fn sections(rollout: &Rollout, style: Style) -> Vec<Section> {
    match &rollout.rules {
        Some(rules) => vec![triage(rules), verdicts(rules, style)],
        None => [register(rollout, style)].into_iter().chain(shares(&rollout.register.shares)).collect(),
    }
}

pub(super) fn place_name(namespace: &str) -> &str {
    if namespace.is_empty() { "(cluster)" } else { namespace }
}

fn labelled(label: &str, items: impl IntoIterator<Item = String>) -> Option<String> {
    Some(and_list(items)).filter(|it| !it.is_empty()).map(|list| format!("{label} {list}"))
}

fn triage_row(RuleReport { triage, verdict }: &RuleReport) -> Row {
    let Triage { workloads, namespaces, owners, messages, failing, .. } = triage;
    let mut places: Vec<_> = namespaces.iter().filter(|(_, tally)| tally.failing() > 0).collect();
    places.sort_by_key(|(_, tally)| Reverse(tally.failing()));
    let message = |Counted { name, workloads }: &Counted| {
        let text = on_one_line(name);
        let more = if text.chars().count() > MAX_MESSAGE_CHARACTERS { "…" } else { "" };
        format!("{workloads} × \"{text:.MAX_MESSAGE_CHARACTERS$}{more}\"")
    };
    let remarks = [
        triage.fails_nearly_everything.then(|| "it fails nearly everything, so it is probably miswritten".to_owned()),
        verdict.is_none().then(|| "it is not among the policies given".to_owned()),
        labelled(
            "namespaces:",
            places.iter().map(|(name, tally)| format!("{} ({})", place_name(name), tally.failing())),
        ),
        labelled("owners:", owners.iter().map(|it| format!("{} ({})", it.name, it.workloads))),
        labelled("workloads:", failing.iter().map(|it| it.workload.to_string())),
    ];
    let name = Some(triage.name()).filter(|it| !it.is_empty()).unwrap_or_else(|| "(unnamed)".to_owned());
    let numbers = [workloads.fail, workloads.error, workloads.targets()].map(|it| it.to_string());
    Row {
        cells: [name].into_iter().chain(numbers).collect(),
        details: remarks.into_iter().flatten().chain(messages.iter().map(message)).collect(),
        tone: if triage.fails_nearly_everything { Tone::Bad } else { Tone::Plain },
    }
}

pub(super) fn triage(rules: &[RuleReport]) -> Section {
    let rows: Vec<Row> = rules.iter().filter(|it| it.triage.workloads.failing() > 0).map(triage_row).collect();
    let summary = match rows.len() {
        0 => "no workload fails a rule".to_owned(),
        total => format!("{} with failing workloads, most first", count(total, "rule")),
    };
    Section { title: "Failures", summary, columns: &["Rule", "Failing", "Errors", "Workloads"], rows }
}

pub(super) fn verdict_words(verdict: &Verdict) -> (&'static str, Tone) {
    match verdict.readiness {
        _ if verdict.mode == Mode::Enforce => ("enforced", Tone::Plain),
        Readiness::Ready => ("ready", Tone::Good),
        Readiness::ReadyInNamespaces => ("ready in some namespaces", Tone::Partial),
        Readiness::Blocked => ("blocked", Tone::Bad),
        Readiness::NoEvidence => ("no evidence", Tone::Plain),
    }
}

pub(super) fn verdicts(rules: &[RuleReport], style: Style) -> Section {
    let mut judged: Vec<(&Triage, &Verdict)> =
        rules.iter().filter_map(|it| Some((&it.triage, it.verdict.as_ref()?))).collect();
    judged.sort_by_key(|(_, it)| (it.mode == Mode::Enforce, it.readiness));
    let runs = judged.chunk_by(|one, other| verdict_words(one.1).0 == verdict_words(other.1).0);
    let totals: Vec<String> = runs.map(|run| format!("{} {}", run.len(), verdict_words(run[0].1).0)).collect();
    let row = |(triage, verdict): &(&Triage, &Verdict)| {
        let (word, tone) = verdict_words(verdict);
        let ready = verdict.ready_in.iter().filter(|_| verdict.readiness == Readiness::ReadyInNamespaces);
        let places =
            [labelled("ready in", ready.map(code)), labelled("enforced in", verdict.enforced_in.iter().map(code))];
        let place = style.line(&verdict.location);
        let details = places.into_iter().flatten().chain(verdict.reasons.iter().cloned()).collect();
        Row { cells: vec![triage.name(), word.to_owned(), place], details, tone }
    };
    Section {
        title: "Verdicts",
        summary: if totals.is_empty() { "no rules".to_owned() } else { totals.join(", ") },
        columns: &["Rule", "Verdict", "Where"],
        rows: judged.iter().filter(|(_, it)| it.mode != Mode::Enforce).map(row).collect(),
    }
}

pub(super) fn expiry(entry: &Entry) -> String {
    match entry.end {
        End::On(date) => date.to_string(),
        End::Unreadable => "unreadable".to_owned(),
        End::Never => "never".to_owned(),
    }
}

pub(super) fn entry_tone(rollout: &Rollout, entry: &Entry) -> Tone {
    match entry.days_left {
        Some(..0) => Tone::Bad,
        _ if rollout.is_due(entry) => Tone::Partial,
        _ => Tone::Plain,
    }
}

fn percent(Share { exempt, targets, .. }: &Share) -> String {
    (exempt * 100 + targets / 2).checked_div(*targets).map_or("-".to_owned(), |share| format!("{share}%"))
}

pub(super) fn register(rollout: &Rollout, style: Style) -> Section {
    let entries = &rollout.register.entries;
    let row = |entry: &Entry| {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let name =
            entry.namespace.iter().map(|it| it.as_str()).chain([entry.name.as_str()]).collect::<Vec<_>>().join("/");
        let place = style.line(&entry.location);
        let share = |it: &Share| {
            format!("{} of the {} of {} ({})", it.exempt, count(it.targets, "target"), it.rule, percent(it))
        };
        let details = [
            Some(format!("exempts: {}", entry.exempts)),
            Some(format!("from: {}", entry.rules.join(", "))),
            labelled("share:", entry.shares.iter().map(share)),
            Some(format!("reason: {}", entry.reason.as_deref().unwrap_or("none given"))),
        ];
        Row {
            cells: vec![
                name,
                expiry(entry),
                or_dash(entry.days_left.map(|it| it.to_string())),
                or_dash(entry.owner.clone()),
                place,
            ],
            details: details.into_iter().flatten().collect(),
            tone: entry_tone(rollout, entry),
        }
    };
    let total = |test: &dyn Fn(&Entry) -> bool| entries.iter().filter(|it| test(it)).count();
    let summary = format!(
        "{} in all, {} due by {} ({} expired), {} without an expiry",
        entries.len(),
        total(&|it| rollout.is_due(it)),
        rollout.due_by,
        total(&|it| it.days_left.is_some_and(i32::is_negative)),
        total(&|it| it.end == End::Never),
    );
    let columns = &["Exception", "Expires", "Days left", "Owner", "Where"];
    Section { title: "Exceptions", summary, columns, rows: entries.iter().map(row).collect() }
}

pub(super) fn shares(shares: &[Share]) -> Option<Section> {
    let row = |it: &Share| Row {
        cells: vec![it.rule.clone(), it.exempt.to_string(), it.targets.to_string(), percent(it)],
        details: Vec::new(),
        tone: Tone::Plain,
    };
    (!shares.is_empty()).then(|| Section {
        title: "Exempt targets",
        summary: format!("{} with exceptions, the largest share first", count(shares.len(), "rule")),
        columns: &["Rule", "Exempt", "Targets", "Share"],
        rows: shares.iter().map(row).collect(),
    })
}
