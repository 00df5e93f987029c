//! The report formats, through the binary and the library.

mod common;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use admitlint::analysis::Report;
use admitlint::output::{self, Format, Style};
use admitlint::source::{Finding, Location, Severity, SourceFile, Span};
use common::{Run, Sandbox, admitlint};
use serde_json::{Value, json};

const FORMATS: [&str; 8] = ["human", "concise", "json", "sarif", "github", "gitlab", "junit", "markdown"];
const POLICY: &str = include_str!("../fixtures/example/policies/require-owner.yaml");

fn wildcards(project: &Sandbox, format: &str) -> Run {
    project.run(&["check", "--select", "wildcard-kind", "--format", format])
}

fn finding(path: &str, severity: Severity, text: &str) -> Finding {
    let file = Arc::new(SourceFile::new(Path::new("/project").join(path), "a: 1\n"));
    let location = Location { file, span: Span::new(0, 1) };
    let mut finding = Finding::new("wildcard-kind", severity, location.clone(), text.to_owned());
    finding.label(text).help(text).related(location, text);
    finding
}

fn written(format: Format, findings: Vec<Finding>) -> String {
    let (mut bytes, style) = (Vec::new(), Style { base: Path::new("/project"), color: false });
    output::write(&mut bytes, format, &Report { findings, ..Report::default() }, style).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn no_format_changes_the_exit_code() {
    let (project, empty) = (Sandbox::with(&[("a.yaml", POLICY)]), Sandbox::with(&[]));
    for format in FORMATS {
        assert_eq!(wildcards(&project, format).code, 1, "{format}");
        assert_eq!(wildcards(&empty, format).code, 2, "{format}");
    }
}

#[test]
fn allow_empty_gives_an_empty_result_in_each_format() {
    let empty = Sandbox::with(&[]);
    let run = |format| {
        let run = empty.run(&["check", "--allow-empty", "--format", format]);
        assert_eq!(run.code, 0, "{format}");
        run
    };
    assert_eq!(run("sarif").json()["runs"][0]["results"], json!([]));
    assert_eq!(run("gitlab").json(), json!([]));
    assert_eq!(run("github").stdout, "");
    assert!(run("junit").stdout.contains(r#"failures="0""#));
    assert!(run("markdown").stdout.starts_with("## admitlint: no findings"));
}

#[test]
fn forges_get_paths_from_the_root_of_the_repository() {
    let project = Sandbox::with(&[(".git/HEAD", ""), ("team/a, b.yaml", POLICY)]);
    let run = |format| {
        let arguments = ["check", "--select", "wildcard-kind", "--format", format];
        Run::of(admitlint(&project.path().join("team")).args(arguments), b"")
    };
    let sarif = run("sarif").json();
    let result = &sarif["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "team/a%2C%20b.yaml");
    assert_eq!((&place["region"]["startLine"], &result["level"]), (&json!(12), &json!("warning")));
    let rule_index = result["ruleIndex"].as_u64().unwrap() as usize;
    assert_eq!(sarif["runs"][0]["tool"]["driver"]["rules"][rule_index]["id"], "wildcard-kind");
    let quality = run("gitlab").json();
    assert_eq!(quality[0]["location"], json!({"path": "team/a, b.yaml", "lines": {"begin": 12, "end": 12}}));
    assert_eq!((&quality[0]["check_name"], &quality[0]["severity"]), (&json!("wildcard-kind"), &json!("major")));
    assert!(run("github").stdout.starts_with("::warning file=team/a%2C b.yaml,line=12,endLine=12,col="));
    assert!(run("concise").stdout.starts_with("a, b.yaml:12:"));
}

#[test]
fn fingerprints_are_unique_across_projects_and_survive_moved_lines() {
    let project =
        Sandbox::with(&[("a/lint.toml", ""), ("a/p.yaml", POLICY), ("b/lint.toml", ""), ("b/p.yaml", POLICY)]);
    let fingerprints = || -> BTreeSet<String> {
        let entries = wildcards(&project, "gitlab").json();
        entries.as_array().unwrap().iter().map(|entry| entry["fingerprint"].to_string()).collect()
    };
    let before = fingerprints();
    project.write("a/p.yaml", format!("# moved\n\n{POLICY}"));
    assert_eq!((before.len(), &before), (2, &fingerprints()));
}

#[test]
fn one_run_writes_several_reports() {
    let project = Sandbox::with(&[("a.yaml", POLICY)]);
    let outputs = ["--output", "sarif=out/a.sarif", "--output", "junit=out/a=b.xml"];
    let run = project.run(&[&["check", "--select", "wildcard-kind"], &outputs[..]].concat());
    assert_eq!((run.code, run.stdout), (1, wildcards(&project, "human").stdout));
    assert_eq!(project.read("out/a.sarif"), wildcards(&project, "sarif").stdout);
    assert_eq!(project.read("out/a=b.xml"), wildcards(&project, "junit").stdout);
    for wrong in ["sarif", "sarif=", "pdf=a", "json=a.yaml/below-a-file"] {
        assert_eq!(project.run(&["check", "--output", wrong]).code, 2, "{wrong}");
    }
}

#[test]
fn annotations_come_worst_first_and_say_what_was_left_out() {
    let mut findings = vec![finding("a.yaml", Severity::Warning, "mild"); 13];
    findings.push(finding("z.yaml", Severity::Error, "100% wrong"));
    let text = written(Format::Github, findings);
    assert!(
        text.starts_with("::error file=z.yaml,line=1,endLine=1,col=1,endColumn=2,title=wildcard-kind::100%25 wrong%0A")
    );
    assert_eq!((text.matches("::warning ").count(), text.matches("warning[wildcard-kind]").count()), (10, 3));
    assert!(text.contains("left out 3 findings"), "{text}");
}

#[test]
fn large_reports_stay_within_what_github_takes() {
    let mut findings = vec![finding("a.yaml", Severity::Advice, "mild"); 25_001];
    findings.push(finding("z.yaml", Severity::Error, "wrong"));
    let markdown = written(Format::Markdown, findings.clone());
    assert!(markdown.len() < 1 << 20 && markdown.contains("z.yaml") && markdown.contains("more findings did not fit"));
    let sarif: Value = serde_json::from_str(&written(Format::Sarif, findings)).unwrap();
    let run = &sarif["runs"][0];
    assert_eq!((run["results"].as_array().unwrap().len(), &run["results"][0]["level"]), (25_000, &json!("error")));
    assert!(run["invocations"][0].to_string().contains("2 findings left out"));
}

#[test]
fn text_from_a_policy_stays_text_in_every_format() {
    let pieces =
        ["::error::", "\n", "\r", "##[group]", "<x>", "&", "\"", "]]>", "\x1b[2J", "\0", "\u{ffff}", " ", "%0A"];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let text: String = (0..random.usize(1..8)).map(|_| random.choice(pieces).unwrap()).collect();
        let write = |format| written(format, vec![finding(&text, Severity::Error, &text)]);
        for format in [Format::Concise, Format::Json, Format::Sarif, Format::Gitlab, Format::Junit, Format::Markdown] {
            let report = write(format);
            assert!(!report.contains("##[") && !report.contains(['\x1b', '\0', '\r']), "{report}");
            assert!(!report.lines().any(|line| line.trim_start().starts_with("::")), "{report}");
        }
        let annotation = write(Format::Github);
        assert!(annotation.lines().count() == 1 && !annotation.contains("##["), "{annotation}");
        let xml = write(Format::Junit);
        assert_eq!([xml.matches('<').count(), xml.matches('>').count()], [9, 9], "{xml}");
        assert!(!xml.contains('\u{ffff}'));
        assert_eq!(serde_json::from_str::<Value>(&write(Format::Json)).unwrap()["findings"][0]["message"], text);
    }
}
