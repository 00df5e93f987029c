use super::*;

fn verdict(policy: &str, lines: &[&str], config: &str) -> String {
    let project = project(policy, lines);
    project.write("lint.toml", config);
    let rules = promote(&project, &["--format", "json"]).json()["rules"].clone();
    let rule = rules.as_array().unwrap().iter().find(|it| it["rule"] == "r").unwrap().clone();
    let gate = promote(&project, &["--require", "p/r"]).code;
    assert_eq!(gate, i32::from(rule["verdict"] != "ready"));
    format!("{} {} {}", rule["verdict"].as_str().unwrap(), rule["ready_in"], rule["reasons"])
}

#[test]
fn each_verdict_comes_with_its_reason() {
    let week_and = |line| [WEEK[0], WEEK[1], line].to_vec();
    let expected = "[[promote.expected]]\nrule = 'p'\nnamespace = 'sh*'\n";
    let everything =
        ["r fail Pod x a 0", "r fail Pod x b 0", "r fail Pod x c 0", "r fail Pod x d 0", "r fail Pod x e 9"];
    for (lines, config, start, reason) in [
        (WEEK.to_vec(), "", "ready ", "2 workloads judged over 7 days"),
        (WEEK.to_vec(), "promote.min-days = 8", "no-evidence", "span 7 days"),
        (vec!["other pass Pod dev a 0"], "", "no-evidence", "never have run"),
        (vec!["r skip Pod dev a 0", "r skip Pod dev b 9"], "", "no-evidence", "only skipped"),
        (week_and("r fail Pod shop c 7"), "", "ready-in-namespaces [\"dev\"]", "1 unexpected failure in `shop`"),
        (week_and("r fail Pod dev c 7"), "", "blocked", "1 unexpected failure in `dev`"),
        (week_and("r fail Pod dev c 7"), "promote.max-failures = 1", "ready ", "1 unexpected failure"),
        (week_and("r error Pod dev c 7"), "promote.max-failures = 1", "blocked", "1 error"),
        (week_and("r fail Pod shop c 7"), expected, "ready ", "expects 1 failure"),
        (week_and("r error Pod shop c 7"), expected, "ready-in", "1 error"),
        (week_and("r fail Pod kube-public c 7"), "", "ready ", "would not reach 1 failure"),
        (everything.to_vec(), "", "blocked", "probably miswritten"),
        (WEEK.to_vec(), "system-namespaces = ['storage']", "blocked", "missing-system-namespace-exclude"),
    ] {
        let found = verdict(&audited(), &lines, config);
        assert!(found.starts_with(start) && found.contains(reason), "{lines:?} {config}: {found}");
    }
}

#[test]
fn what_would_go_wrong_under_enforce_blocks_a_clean_rule() {
    let wildcard = policy("  background: false\n", &[rule("r", AUDIT)]).replace("kinds: [Pod]", "kinds: ['*']");
    assert!(verdict(&wildcard, &WEEK, "").contains("`wildcard-kind` under Enforce"));
    assert!(verdict(&policy("  admission: false\n", &[rule("r", AUDIT)]), &WEEK, "").starts_with("blocked"));
    let refused = policy("", &[rule("q", "      failureActon: Audit\n"), rule("r", AUDIT)]);
    assert!(verdict(&refused, &WEEK, "").starts_with("blocked"));
    let beside_a_faulty_one =
        policy("", &[rule("q", AUDIT).replace("kube-system, kyverno, cilium", "x"), rule("r", AUDIT)]);
    assert!(verdict(&beside_a_faulty_one, &WEEK, "").starts_with("ready "));
}

#[test]
fn a_rule_that_is_mostly_excepted_is_blocked() {
    let project = project(&audited(), &[]);
    let lines = list(&["r pass Pod dev a 0", "r skip Pod dev b 7", "r skip Pod dev c 7"]);
    project.write("r.json", lines.replace("\"no\"", "\"rule is skipped due to policy exception x/y\""));
    let rule = first_rule(&project, &[]);
    assert!(rule["verdict"] == "blocked" && rule["reasons"].to_string().contains("exempt 2 of its 3"), "{rule}");
}

#[test]
fn a_gate_is_never_passed_by_a_misspelt_name_or_another_namespace() {
    let project = project(&audited(), &[WEEK[0], WEEK[1], "r fail Pod shop c 7"]);
    let code = |namespace| promote(&project, &["--require", "p", "--namespace", namespace]).code;
    assert_eq!(["dev", "shop", "*", "unseen"].map(code), [0, 1, 1, 1]);
    let run = promote(&project, &["--require", "p/rr"]);
    assert!(run.code == 2 && run.stderr.contains("did you mean `p/r`?"), "{}", run.stderr);
}

#[test]
fn only_looser_criteria_are_pointed_out_in_a_change() {
    let project = project(&audited(), &[]);
    project.write("lint.toml", "");
    for arguments in ["init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm base"] {
        let mut git = std::process::Command::new("git");
        assert_eq!(Run::of(git.current_dir(project.path()).args(arguments.split(' ')), b"").code, 0);
    }
    let loosenings = |config: &str| {
        project.write("lint.toml", config);
        project.check(&["--since", "HEAD"]).findings().iter().filter(|it| it.ends_with("gate-loosened")).count()
    };
    assert_eq!(loosenings("[promote]\nmin-days = 14\nmax-failures = 0\n"), 0);
    assert_eq!(loosenings("[promote]\nmin-days = 1\nmax-failures = 2\nexpected = [{rule = 'p'}]\n"), 3);
    assert_eq!(loosenings("[promote]\nblocking-warnings = ['availability', 'expressions', 'logic']\n"), 1);
}
