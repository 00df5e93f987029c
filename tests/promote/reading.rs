use std::process::Command;

use admitlint::yaml::to_yaml;

use super::common::{admitlint, files_below};
use super::*;

#[test]
fn a_workload_counts_once_with_its_worst_result() {
    let lines = [
        "autogen-r pass Deployment shop web 0",
        "autogen-r fail ReplicaSet shop web-55d8f6dcdd 0",
        "r pass Pod shop web-6d88f6dcdd-k6bc5 0",
        "autogen-r pass Deployment shop meshed 0",
        "r warn Pod shop meshed-6d88f6dcdd-k6bc5 0",
        "r warn Pod shop meshed-6d88f6dcdd-x7k2p 0",
        "autogen-cronjob-r fail CronJob ops backup 0",
        "autogen-r fail Job ops backup-29985120 0",
    ];
    let rule = first_rule(&project(&audited(), &lines), &[]);
    assert_eq!(rule["workloads"], json!({"pass": 1, "fail": 2, "error": 0, "exempt": 0, "skip": 0}));
    assert_eq!(rule["results"], json!({"pass": 3, "fail": 3, "warn": 2, "error": 0, "skip": 0, "unstated": 0}));
    assert_eq!((&rule["failing"][0]["name"], &rule["failing"][1]["name"]), (&json!("backup"), &json!("meshed")));
}

#[test]
fn a_later_snapshot_mends_a_failure_but_another_cluster_does_not() {
    let (project, later) = (project(&audited(), &["r fail Pod dev a 0"]), list(&["r pass Pod dev a 8"]));
    project.write("later.json", &later);
    project.write("other.json", later.replace("Pod/dev/a", "another-uid"));
    assert_eq!(first_rule(&project, &["--reports", "later.json"])["verdict"], "ready");
    assert_eq!(first_rule(&project, &["--reports", "other.json"])["verdict"], "blocked");
}

#[test]
fn any_spelling_of_the_same_results_gives_the_same_counts() {
    let mut random = fastrand::Rng::with_seed(10);
    for _ in 0..4 {
        let words: Vec<&str> =
            (0..30).map(|_| random.choice(["pass", "fail", "warn", "error", "skip"]).unwrap()).collect();
        let line = |(index, word)| format!("r {word} Pod n{} pod{index} {}", index % 3, index % 9);
        let reports: Vec<Value> = words.iter().enumerate().map(|it| report(&line(it))).collect();
        let with_resources = |report: &Value| {
            let mut result = report["results"][0].clone();
            result["resources"] = json!([report["scope"]]);
            result
        };
        let merged = json!({"apiVersion": "openreports.io/v1alpha1", "kind": "ClusterReport",
            "results": reports.iter().map(with_resources).collect::<Vec<_>>()});
        let (listed, yaml) = (json!({"items": reports}), |value: &Value| to_yaml(&value.into()));
        let spellings: [Vec<u8>; 5] = [
            listed.to_string().into(),
            reports.iter().map(|it| format!("{it}\n")).collect::<String>().into(),
            reports.iter().map(yaml).collect::<Vec<_>>().join("---\n").replace('\n', "\r\n").into(),
            format!("\u{feff}{}", yaml(&listed)).encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("\u{feff}{merged:#}").into(),
        ];
        let project = project(&audited(), &[]);
        let arguments = ["promote", "p.yaml", "--reports", "-", "--format", "json"];
        let read = spellings.map(|bytes| Run::of(admitlint(project.path()).args(arguments), &bytes).json());
        assert!(read.iter().all(|it| *it == read[0]));
        let failures = words.iter().filter(|it| matches!(**it, "fail" | "warn")).count();
        assert_eq!(read[0]["rules"][0]["workloads"]["fail"], failures);
    }
}

#[test]
fn reports_that_would_be_read_only_in_part_end_the_run() {
    let whole = list(&WEEK);
    for (text, cause) in [
        (whole[..whole.len() - 30].to_owned(), "EOF"),
        (whole.replacen("\"pass\"", "\"failed\"", 1), "`failed` is not pass"),
        (whole.replacen("PolicyReport", "policyreport", 1), "no known type"),
        (audited(), "no report"),
        (list(&[]), "are empty"),
        ("a: &a 1\nitems: [*a]\n".to_owned(), "alias"),
        ("[".repeat(5000), "limit"),
    ] {
        let run = promote(&Sandbox::with(&[("p.yaml", &audited()), ("r.json", &text)]), &[]);
        assert!(run.code == 2 && run.stdout.is_empty() && run.stderr.contains(cause), "{cause}: {}", run.stderr);
    }
}

#[test]
fn markup_in_a_message_stays_text() {
    let project = project(&audited(), &[]);
    project
        .write("r.json", list(&["r fail Pod <i> a 0"]).replace("\"no\"", r#""<script>x</script> | `<b>` \u001b[2J""#));
    let [human, markdown, html] = ["human", "markdown", "html"].map(|it| promote(&project, &["--format", it]).stdout);
    assert!(human.contains("\\u{1b}[2J") && markdown.contains("`<script>x</script> \\|`"), "{human}{markdown}");
    assert!(
        html.contains("&lt;script&gt;x")
            && !["<script", "<i>", "<code><b>", "http:", "https:"].iter().any(|it| html.contains(it))
    );
}

#[test]
#[ignore = "needs the corpus and jq"]
fn corpus_reports_are_counted_as_jq_counts_them() {
    const COUNT: &str =
        "[.[] | (.items[]? // .) | .results[]? | .result // \"unstated\"] | group_by(.) | map({(.[0]): length}) | add";
    let corpus = std::path::absolute(std::env::var_os("POLICY_CORPUS").unwrap()).unwrap();
    let (project, mut compared) = (project(&audited(), &[]), 0);
    for file in files_below(&corpus.join("teams")) {
        let Ok(text) = std::fs::read_to_string(&file) else { continue };
        if !text.contains("wgpolicyk8s.io/")
            || !text.contains("results")
            || file.extension().is_some_and(|it| it == "tsv")
        {
            continue;
        }
        let trees = admitlint::yaml::parse_data(text.trim_start_matches('\u{feff}')).trees;
        let documents: Value = trees.iter().map(|tree| tree.root.to_json()).collect();
        let expected = Run::of(Command::new("jq").arg(COUNT), documents.to_string().as_bytes()).json();
        let ours = project.run(&["promote", "p.yaml", "--format", "json", "--reports", file.to_str().unwrap()]).json();
        for word in ["pass", "fail", "warn", "error", "skip", "unstated"] {
            let total: u64 =
                ours["rules"].as_array().unwrap().iter().map(|it| it["results"][word].as_u64().unwrap()).sum();
            assert_eq!(total, expected[word].as_u64().unwrap_or(0), "{word} in {}", file.display());
        }
        compared += 1;
    }
    assert!(compared > 0);
}
