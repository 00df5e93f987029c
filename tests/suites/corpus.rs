//! The suites of the public libraries, which pass in their own tools.

use std::path::PathBuf;

use serde_json::Value;

use crate::common::{Run, admitlint};

fn results(library: &str) -> (Vec<Value>, Value) {
    let corpus = PathBuf::from(std::env::var_os("POLICY_CORPUS").expect("POLICY_CORPUS names the corpus"));
    let report = Run::of(admitlint(&corpus.join(library)).args(["test", "--format", "json"]), b"").json();
    (report["results"].as_array().unwrap().clone(), report["errors"].clone())
}

fn message(result: &Value) -> &str {
    result["message"].as_str().unwrap()
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_kyverno_suites_pass() {
    let (mut results, errors) = results("kyverno-policies");
    results.retain(|it| !message(it).ends_with("is not run"));
    let others: Vec<&Value> = results.iter().filter(|it| it["status"] != "passed").collect();
    assert!(results.len() > 4000 && others.len() * 200 <= results.len(), "{others:#?}");
    let is_wrong_verdict = |it: &&&Value| it["status"] == "failed" && !message(it).contains("has no rule");
    assert_eq!(others.iter().find(is_wrong_verdict), None);
    // A copy of the library without its Chainsaw tests lacks some inputs.
    assert_eq!(errors.as_array().unwrap().iter().find(|it| !message(it).contains("there is no file")), None);
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_gator_suites_pass() {
    let (results, errors) = results("gatekeeper-library");
    assert!(results.len() > 250 && errors == Value::Array(Vec::new()), "{errors}");
    assert_eq!(results.iter().find(|it| it["status"] != "passed"), None);
}
