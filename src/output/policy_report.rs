//! A PolicyReport of `wgpolicyk8s.io`.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::json::write_value;
use crate::apply::{Evaluation, RuleResult};
use crate::eval::Outcome;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PolicyReport<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: serde_json::Value,
    results: Vec<Entry<'a>>,
    summary: serde_json::Value,
}

#[derive(Serialize)]
struct Entry<'a> {
    source: &'static str,
    policy: &'a str,
    rule: &'a str,
    result: &'static str,
    message: String,
    resources: [Reference<'a>; 1],
    properties: Properties,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference<'a> {
    api_version: &'a str,
    kind: &'a str,
    name: &'a str,
    namespace: &'a str,
}

/// A report's properties are strings.
#[derive(Serialize)]
struct Properties {
    action: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    evaluated: Option<&'static str>,
}

fn entry(result: &RuleResult) -> Entry<'_> {
    let RuleResult { policy, rule, outcome, blocking, message, subject } = result;
    let is_unevaluated = *outcome == Outcome::NotEvaluated;
    Entry {
        source: "admitlint",
        policy,
        rule,
        result: match outcome {
            Outcome::Pass => "pass",
            Outcome::Fail => "fail",
            // A report has no word for "not evaluated". Where the rule blocks, a gate must not take it for a pass.
            Outcome::NotEvaluated if *blocking => "error",
            Outcome::Skip | Outcome::NotEvaluated => "skip",
            Outcome::Error => "error",
        },
        message: if is_unevaluated { format!("not evaluated: the rule needs {message}") } else { message.clone() },
        resources: [Reference {
            api_version: &subject.api_version,
            kind: &subject.kind,
            name: &subject.name,
            namespace: &subject.namespace,
        }],
        properties: Properties {
            action: if *blocking { "Enforce" } else { "Audit" },
            evaluated: is_unevaluated.then_some("false"),
        },
    }
}

pub fn write_policy_report(out: &mut dyn Write, evaluation: &Evaluation) -> io::Result<()> {
    let results: Vec<Entry> = evaluation.results.iter().map(entry).collect();
    let total = |word: &str| (word.to_owned(), results.iter().filter(|entry| entry.result == word).count().into());
    let summary = serde_json::Value::Object(["pass", "fail", "warn", "error", "skip"].map(total).into_iter().collect());
    let metadata = json!({"name": "admitlint"});
    write_value(
        out,
        &PolicyReport { api_version: "wgpolicyk8s.io/v1alpha2", kind: "PolicyReport", metadata, results, summary },
    )
}
