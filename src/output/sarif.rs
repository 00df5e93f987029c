//! SARIF 2.1.0.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Style, json, printable, worst_first};
use crate::analysis::Report;
use crate::checks::Rule;
use crate::source::words::count;
use crate::source::{Finding, Location, Severity};

const SCHEMA: &str = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
/// GitHub refuses a whole run that has more.
const MAX_RESULTS: usize = 25_000;
/// GitHub keeps no more for one result.
const MAX_RELATED: usize = 100;

#[derive(Serialize)]
struct Log<'a> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run<'a>; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    tool: Value,
    invocations: [Value; 1],
    column_kind: &'static str,
    results: Vec<SarifResult<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SarifResult<'a> {
    rule_id: &'a str,
    rule_index: usize,
    level: &'static str,
    message: Message,
    locations: [Place; 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    related_locations: Vec<RelatedPlace>,
    partial_fingerprints: Fingerprints,
}

#[derive(Serialize)]
struct Message {
    text: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Fingerprints {
    primary_location_line_hash: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Place {
    physical_location: PhysicalLocation,
}

#[derive(Serialize)]
struct RelatedPlace {
    id: usize,
    message: Message,
    #[serde(flatten)]
    place: Place,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PhysicalLocation {
    artifact_location: Artifact,
    region: Region,
}

#[derive(Serialize)]
struct Artifact {
    uri: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Region {
    start_line: usize,
    start_column: usize,
    end_line: usize,
    end_column: usize,
}

pub fn write(out: &mut dyn Write, report: &Report, style: Style) -> io::Result<()> {
    let mut findings = worst_first(&report.findings);
    findings.truncate(MAX_RESULTS);
    let ids = Vec::from_iter(findings.iter().map(|finding| &*finding.rule).collect::<BTreeSet<&str>>());
    let rules: Vec<Value> = ids.iter().map(|id| descriptor(id)).collect();
    let run = Run {
        tool: json!({"driver": {"name": "admitlint", "version": env!("CARGO_PKG_VERSION"), "rules": rules}}),
        invocations: [invocation(report.findings.len() - findings.len())],
        column_kind: "unicodeCodePoints",
        results: findings.iter().map(|finding| result(finding, &ids, style)).collect(),
    };
    json::write_value(out, &Log { schema: SCHEMA, version: "2.1.0", runs: [run] })
}

fn invocation(left_out: usize) -> Value {
    let text = format!("{} left out, past the limit of {MAX_RESULTS} results", count(left_out, "finding"));
    let notifications = Vec::from_iter((left_out > 0).then(|| json!({"level": "warning", "message": {"text": text}})));
    json!({"executionSuccessful": true, "toolExecutionNotifications": notifications})
}

fn descriptor(id: &str) -> Value {
    let properties = json!({"tags": [Rule::group_of(id)]});
    let Some(rule) = Rule::named(id) else { return json!({"id": id, "properties": properties}) };
    json!({
        "id": id,
        "shortDescription": {"text": rule.summary()},
        "fullDescription": {"text": rule.summary()},
        "help": {"text": rule.explanation(), "markdown": rule.page},
        "defaultConfiguration": {"level": level(rule.severity)},
        "properties": properties,
    })
}

fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
        Severity::Advice => "note",
    }
}

fn result<'a>(finding: &'a Finding, sorted_ids: &[&str], style: Style) -> SarifResult<'a> {
    let related = finding.related.iter().take(MAX_RELATED).enumerate();
    let help = finding.help.iter().flat_map(|help| help.lines());
    SarifResult {
        rule_id: &finding.rule,
        rule_index: sorted_ids.partition_point(|id| *id < &*finding.rule),
        level: level(finding.severity),
        message: message([finding.message.as_str()].into_iter().chain(help)),
        locations: [place(&finding.location, style)],
        related_locations: related
            .map(|(id, it)| RelatedPlace { id, message: message([&*it.message]), place: place(&it.location, style) })
            .collect(),
        partial_fingerprints: Fingerprints { primary_location_line_hash: style.fingerprint(finding) },
    }
}

/// In a SARIF message, `[text](target)` is a link and `{0}` a placeholder.
fn message<'a>(lines: impl IntoIterator<Item = &'a str>) -> Message {
    let text = lines.into_iter().map(printable).collect::<Vec<_>>().join("\n");
    Message { text: text.replace("](", "] (").replace('{', "{{").replace('}', "}}") }
}

fn place(location: &Location, style: Style) -> Place {
    let (start, end) = (location.start(), location.end());
    let region =
        Region { start_line: start.line, start_column: start.column, end_line: end.line, end_column: end.column };
    let artifact_location = Artifact { uri: uri(&style.path(location.path())) };
    Place { physical_location: PhysicalLocation { artifact_location, region } }
}

fn uri(path: &str) -> String {
    let encoded = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    scheme.to_owned() + &path.bytes().map(encoded).collect::<String>()
}
