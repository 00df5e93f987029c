//! `check` and `explain`, as users call them.

mod common;

use std::fs;
use std::process::Stdio;

use common::{Run, Sandbox, admitlint, repository_path};

const WILDCARD: &str = include_str!("../fixtures/example/policies/require-owner.yaml");
const UNSCOPED: &str = include_str!("../fixtures/example/policies/no-host-network.yaml");
const ONLY_WILDCARD: [&str; 2] = ["--select", "wildcard-kind"];

#[test]
fn the_example_shows_the_five_headline_checks() {
    let run = Run::of(admitlint(&repository_path("")).args(["check", "fixtures/example"]), b"");
    for rule in [
        "wildcard-kind",
        "missing-system-namespace-exclude",
        "overbroad-exception",
        "missing-exception-expiry",
        "replaceable-by-vap",
    ] {
        assert!(
            run.stdout.contains(&format!("[{rule}]")) && run.stdout.contains(&format!("  {rule}\n")),
            "{rule}:\n{}",
            run.stdout
        );
    }
    assert!(run.code == 1 && !run.stdout.contains('\x1b'));
}

#[test]
fn json_follows_the_contract() {
    let report =
        Sandbox::with(&[("a/é.yaml", &WILDCARD.replace("[\"*\"]", "[é, \"*\"]"))]).check(&ONLY_WILDCARD).json();
    let finding = &report["findings"][0];
    assert_eq!(
        (&report["version"], &finding["path"], &finding["severity"]),
        (&1.into(), &"a/é.yaml".into(), &"warning".into())
    );
    assert_eq!(finding["start"], serde_json::json!({"line": 12, "column": 22}));
    assert_eq!((&report["summary"]["files"], &report["summary"]["warnings"]), (&1.into(), &1.into()));
}

#[test]
fn the_exit_code_follows_the_threshold_in_every_format() {
    let sandbox = Sandbox::with(&[("a.yaml", WILDCARD)]);
    for format in ["human", "concise", "json"] {
        assert_eq!(sandbox.run(&["check", "--format", format]).code, 1);
        assert_eq!(sandbox.run(&["check", "--format", format, "--fail-on", "error"]).code, 0);
    }
    sandbox.write("lint.toml", "fail-on = 'error'");
    assert_eq!((sandbox.run(&["check"]).code, sandbox.run(&["check", "--no-config"]).code), (0, 1));
}

#[test]
fn a_run_that_checks_nothing_does_not_pass_by_accident() {
    let sandbox = Sandbox::with(&[("a.yaml", "apiVersion: v1\nkind: Service\nspec: [")]);
    assert_eq!((sandbox.run(&["check"]).code, sandbox.run(&["check", "--allow-empty", "missing"]).code), (2, 2));
    let allowed = sandbox.check(&["--allow-empty"]);
    assert_eq!((allowed.code, allowed.findings().len()), (0, 0));
}

#[test]
fn folders_honour_gitignore_and_include_hidden_ones() {
    let files = [".git/a.yaml", ".hidden/a.YML", "build/a.yaml", "notes.txt"].map(|path| (path, WILDCARD));
    let sandbox = Sandbox::with(&files);
    sandbox.write(".gitignore", "build/");
    assert_eq!(sandbox.check(&ONLY_WILDCARD).findings(), [".hidden/a.YML:12 wildcard-kind"]);
    assert_eq!(sandbox.check(&["--select", "wildcard-kind", "build/a.yaml", "notes.txt"]).findings().len(), 2);
}

#[test]
fn configuration_sets_levels_by_group_rule_and_path() {
    let sandbox =
        Sandbox::with(&["a.yaml", "dev/a.yaml", "vendor/a.yaml", "nested/a.yaml"].map(|path| (path, WILDCARD)));
    let levels = "[rules]\navailability = 'off'\nwildcard-kind = 'error'\n[[overrides]]\npaths = ['dev/**']\nrules = { availability = 'advice' }";
    sandbox.write("lint.toml", format!("exclude = ['vendor']\n{levels}"));
    sandbox.write("nested/lint.toml", "");
    let report = sandbox.check(&ONLY_WILDCARD).json();
    let severities: Vec<_> =
        report["findings"].as_array().unwrap().iter().map(|it| it["severity"].as_str().unwrap()).collect();
    assert_eq!(severities, ["error", "advice", "warning"]);
    assert!(sandbox.check(&["--allow-empty", "vendor/a.yaml"]).findings().is_empty());
}

#[test]
fn misspelt_configuration_ends_the_run_with_a_suggestion() {
    for (config, meant) in [("exlcude = []", "`exclude`"), ("[rules]\nwildcard-kinds = 'off'", "`wildcard-kind`")] {
        let run = Sandbox::with(&[("a.yaml", WILDCARD), ("lint.toml", config)]).run(&["check"]);
        assert!(
            run.code == 2 && run.stdout.is_empty() && run.stderr.contains("lint.toml:") && run.stderr.contains(meant),
            "{}",
            run.stderr
        );
    }
}

#[test]
fn standard_input_takes_the_place_of_a_file() {
    let sandbox = Sandbox::with(&[("lint.toml", "system-namespaces = ['storage']"), ("a.yaml", WILDCARD)]);
    let run = Run::of(
        admitlint(sandbox.path()).args(["check", "-", "--stdin-filename", "a.yaml", "--format", "concise"]),
        UNSCOPED.as_bytes(),
    );
    assert!(
        run.stdout.contains("a.yaml:8:5: warning")
            && run.stdout.contains("`storage`")
            && !run.stdout.contains("wildcard-kind")
    );
}

#[test]
fn a_broken_document_is_an_error_and_the_rest_is_checked() {
    let sandbox =
        Sandbox::with(&[("a.yaml", &format!("apiVersion: kyverno.io/v1\nkind: Policy\n  spec: 1\n---\n{WILDCARD}"))]);
    assert_eq!(sandbox.check(&ONLY_WILDCARD).findings(), ["a.yaml:3 invalid-yaml", "a.yaml:16 wildcard-kind"]);
}

#[test]
fn a_secret_is_not_shown_even_where_it_is_broken() {
    let run = Sandbox::with(&[("a.yaml", &format!("kind: Secret\nstringData:\n  key: hunter2: x\n---\n{WILDCARD}"))])
        .run(&["check"]);
    assert!(run.stdout.contains("invalid-yaml") && !run.stdout.contains("hunter2"), "{}", run.stdout);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::with(&[("a.yaml", &format!("{WILDCARD}---\n").repeat(500))]);
    let mut child =
        admitlint(sandbox.path()).arg("check").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.as_slice()), (Some(1), &b""[..]));
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_file_from_a_powershell_redirect_gives_the_same_findings() {
    let sandbox = Sandbox::with(&[("a.yaml", UNSCOPED)]);
    let clean = sandbox.check(&[]).stdout;
    sandbox.write("a.yaml", utf16(UNSCOPED));
    assert_eq!(sandbox.check(&[]).stdout, clean);
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let sandbox = Sandbox::with(&[("a.yaml", WILDCARD)]);
    fs::File::create(sandbox.path().join("dump.json")).unwrap().set_len(257 << 20).unwrap();
    let run = sandbox.run(&["check", "--format", "concise"]);
    assert!(
        run.code == 1 && run.stdout.contains("limit of 256 MiB") && run.stdout.contains("wildcard-kind"),
        "{}",
        run.stdout
    );
}

#[cfg(unix)]
#[test]
fn odd_files_neither_hang_nor_end_a_run() {
    let sandbox = Sandbox::with(&[("a.yaml", WILDCARD)]);
    sandbox.write("binary.yaml", (0..=255).collect::<Vec<u8>>());
    for (target, link) in
        [(".", "loop"), ("self.yaml", "self.yaml"), ("gone", "dangling.yaml"), ("pipe.yaml", "to-pipe.yaml")]
    {
        std::os::unix::fs::symlink(target, sandbox.path().join(link)).unwrap();
    }
    assert!(std::process::Command::new("mkfifo").arg(sandbox.path().join("pipe.yaml")).status().unwrap().success());
    assert_eq!(sandbox.check(&ONLY_WILDCARD).findings(), ["a.yaml:12 wildcard-kind"]);
    assert_eq!(sandbox.run(&["check", "pipe.yaml"]).code, 2);
}

#[test]
fn unsafe_fixes_are_applied_only_on_request() {
    let sandbox = Sandbox::with(&[("a.yaml", UNSCOPED)]);
    assert_eq!(sandbox.run(&["check", "--fix"]).code, 1);
    let preview = sandbox.run(&["check", "--diff", "--unsafe-fixes"]);
    assert!(
        preview.code == 1 && preview.stdout.contains("\n+            namespaces: [kube-system]\n"),
        "{}",
        preview.stdout
    );
    assert_eq!(sandbox.read("a.yaml"), UNSCOPED);
    assert_eq!(sandbox.run(&["check", "--fix", "--unsafe-fixes"]).code, 0);
}

#[cfg(unix)]
#[test]
fn a_fix_keeps_comments_line_ends_encoding_permissions_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let sandbox = Sandbox::with(&[]);
    let (file, link) = (sandbox.path().join("policy.txt"), sandbox.path().join("a.yaml"));
    sandbox.write(&file, utf16(UNSCOPED));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file, &link).unwrap();
    assert_eq!(sandbox.run(&["check", "--fix", "--unsafe-fixes"]).code, 0);
    let added = "    exclude:\n      any:\n        - resources:\n            namespaces: [kube-system]\n";
    assert_eq!(fs::read(&file).unwrap(), utf16(&format!("{UNSCOPED}{added}")));
    assert!(link.is_symlink() && fs::metadata(&file).unwrap().permissions().mode() & 0o777 == 0o640);
}

#[test]
fn a_fix_leaves_template_actions_and_shared_text_alone() {
    let with_exclude =
        |list: &str| format!("{UNSCOPED}    exclude:\n      any:\n      - resources:\n          namespaces: {list}\n");
    for text in [with_exclude("&spare [dev]"), with_exclude("[dev] {{/* more to come */}}")] {
        let sandbox = Sandbox::with(&[("a.yaml", &text)]);
        assert_eq!((sandbox.run(&["check", "--fix", "--unsafe-fixes"]).code, sandbox.read("a.yaml")), (1, text));
    }
}

#[test]
fn explain_lists_the_rules_and_shows_a_page() {
    let sandbox = Sandbox::with(&[]);
    assert!(sandbox.run(&["explain"]).stdout.contains("expired-exception"));
    assert!(sandbox.run(&["explain", "wildcard-kind"]).stdout.contains("## Good"));
    let misspelt = sandbox.run(&["explain", "wildcard-kinds"]);
    assert!(misspelt.code == 2 && misspelt.stderr.contains("`wildcard-kind`"));
}

#[test]
fn a_custom_rule_is_selected_suppressed_and_reported_like_the_others() {
    let config = "[[custom-rules]]\nid = 'needs-team'\nkinds = ['Job']\nassert = 'metadata.labels.team'\nmessage = 'no team'\nseverity = 'error'";
    let job = |labels: &str| format!("apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: a\n  labels: {labels}\n");
    let suppressed = format!("# admitlint: ignore[needs-team] it has no team yet\n{}", job("{}"));
    let files = [
        ("bad.yaml", job("{}")),
        ("good.yaml", job("{team: a}")),
        ("unknown.yaml", job("{{ toJson .Values.labels }}")),
        ("suppressed.yaml", suppressed),
    ];
    let sandbox = Sandbox::with(&[("lint.toml", config)]);
    files.iter().for_each(|(path, text)| sandbox.write(path, text));
    for selection in [&[][..], &["--select", "custom"], &["--select", "needs-team", "--fail-on", "error"]] {
        let run = sandbox.check(selection);
        assert_eq!((run.code, run.findings()), (1, vec!["bad.yaml:4 needs-team".to_owned()]));
    }
    assert_eq!(sandbox.check(&["--ignore", "needs-team"]).code, 0);
    sandbox.write("lint.toml", config.replace("labels.team", "labels["));
    assert!(sandbox.check(&[]).stderr.contains("lint.toml:4:"));
}
