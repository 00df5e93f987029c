//! The examples on the rules' pages, and the fixtures with their expected findings marked in place.

mod common;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use admitlint::analysis::{self, Options, Report, Workspace};
use admitlint::apply::Resource;
use admitlint::checks::{RULES, Rule, check_file};
use admitlint::fix;
use admitlint::project::{self, Catalog, Demand, Topic};
use admitlint::source::{Files, MemoryFiles, Safety, Severity, SourceFile};
use common::{TODAY, files_below, repository_path};

const ROOT: &str = "/project";

/// Paths within a project, with their text.
type Project = Vec<(String, String)>;

fn options() -> Options {
    Options::on(TODAY.parse().unwrap())
}

fn in_memory(project: &Project) -> MemoryFiles<'static> {
    let mut files = MemoryFiles::default();
    files.insert(SourceFile::new(Path::new(ROOT).join(".git"), ""));
    project.iter().for_each(|(path, text)| files.insert(SourceFile::new(Path::new(ROOT).join(path), text)));
    files
}

/// A project's `resources.yaml` is passed as `--resources`.
fn check(files: &dyn Files, path: &Path) -> Report {
    let given = Resource::read_all(files, &[Path::new(ROOT).join("resources.yaml")], &options()).ok();
    let resources = given.map(|all| all.into_iter().map(|it| (it.locate(it.root.span), it.root)).collect());
    analysis::check(files, &[path.to_owned()], &Options { resources, ..options() }).unwrap()
}

fn check_all(project: &Project) -> Report {
    check(&in_memory(project), Path::new(ROOT))
}

/// `path:line rule` for each finding.
fn places(report: &Report) -> Vec<String> {
    let place = |it: &admitlint::source::Finding| {
        format!("{}:{} {}", it.location.path().strip_prefix(ROOT).unwrap().display(), it.location.start().line, it.rule)
    };
    report.findings.iter().map(place).collect()
}

/// The files in the code blocks under a heading. A block's file is named after its language.
fn example(rule: &Rule, heading: &str) -> Project {
    let section = rule.page.split("\n## ").find(|section| section.starts_with(heading)).expect(rule.id);
    let file = |block: &str| {
        let (info, text) = block.split_once('\n').unwrap();
        (info.split_once(' ').map_or("policy.yaml", |(_, name)| name).to_owned(), text.to_owned())
    };
    section.split("```").skip(1).step_by(2).map(file).collect()
}

/// The rules of the group `gate` judge a change, and have tests of their own.
fn rules_with_examples() -> impl Iterator<Item = &'static Rule> {
    RULES.iter().filter(|rule| rule.group != "gate")
}

fn fixture(folder: &Path) -> Project {
    let file = |path: PathBuf| {
        (path.strip_prefix(folder).unwrap().display().to_string(), std::fs::read_to_string(&path).unwrap())
    };
    files_below(folder).into_iter().map(file).collect()
}

fn fixtures() -> Vec<Project> {
    std::fs::read_dir(repository_path("fixtures")).unwrap().map(|entry| fixture(&entry.unwrap().path())).collect()
}

/// The rules that warn, or worse.
fn failing(project: &Project) -> Vec<String> {
    let findings = check_all(project).findings.into_iter();
    findings.filter(|it| it.severity > Severity::Advice).map(|it| it.rule.into_owned()).collect()
}

fn all_projects() -> Vec<Project> {
    rules_with_examples().map(|rule| example(rule, "Bad")).chain(fixtures()).collect()
}

#[test]
fn every_rule_has_a_page_that_agrees_with_the_registry() {
    for rule in RULES {
        assert!(rule.page.starts_with(&format!("# {}\n\n", rule.id)), "{}", rule.id);
        assert!(rule.page.contains(&format!("Severity: {}. Group: {}.", rule.severity, rule.group)), "{}", rule.id);
    }
    assert_eq!(files_below(&repository_path("rules")).len(), RULES.len());
}

#[test]
fn bad_examples_are_reported_and_good_ones_are_not() {
    let mut failures = Vec::new();
    for rule in rules_with_examples() {
        let (bad, good) = (check_all(&example(rule, "Bad")), check_all(&example(rule, "Good")));
        if !bad.findings.iter().any(|it| it.rule == rule.id && it.severity <= rule.severity) {
            failures.push(format!("{}: the bad example gives {:?}", rule.id, places(&bad)));
        }
        if good.documents == 0 || good.findings.iter().any(|it| it.rule == rule.id || it.severity == Severity::Error) {
            failures.push(format!("{}: the good example gives {:?}", rule.id, places(&good)));
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn fixtures_give_exactly_the_marked_findings() {
    for project in fixtures() {
        let mut expected = BTreeSet::new();
        for (path, text) in &project {
            for (index, line) in text.lines().enumerate() {
                let rules = line.split_once("# expect: ").into_iter().flat_map(|(_, rules)| rules.split(", "));
                expected.extend(rules.map(|rule| format!("{path}:{} {rule}", index + 1)));
            }
        }
        // Advice is checked where a fixture marks that rule.
        let mut report = check_all(&project);
        report.findings.retain(|it| {
            it.severity > Severity::Advice || expected.iter().any(|line| line.ends_with(&format!(" {}", it.rule)))
        });
        let found = BTreeSet::from_iter(places(&report));
        let (missing, extra): (Vec<_>, Vec<_>) =
            (expected.difference(&found).collect(), found.difference(&expected).collect());
        assert!(missing.is_empty() && extra.is_empty(), "missing: {missing:#?}\nnot marked: {extra:#?}");
    }
}

#[test]
fn what_the_author_may_well_mean_is_advice_and_a_small_change_makes_it_a_warning() {
    let project = fixture(&repository_path("fixtures/doubts"));
    assert_eq!(failing(&project), Vec::<String>::new());
    let changes = [
        (r#", restrictedField: "spec.volumes[*].hostPath", values: [/sys]"#, "", "missing-exception-expiry"),
        ("kube-system, calico-system", "kube-system, shop", "missing-exception-expiry"),
        ("# The importer runs", "# TODO: the importer runs", "missing-exception-reason"),
        ("# The importer runs as root until its volume has been moved.", "# importer", "missing-exception-reason"),
        ("oldObject.metadata.name", "oldObject.spec.hostname", "wildcard-kind"),
        ("  matchResources: {objectSelector: {matchLabels: {pinned: \"true\"}}}\n", "", "wildcard-kind"),
        ("input.review.kind.kind == \"Ingress\"", "input.review.object.spec.rules", "wildcard-kind"),
        ("      cel:", "      failureAction: Enforce\n      cel:", "null-object"),
        ("[[- if .Values.enabled ]]", "script: 'if [[ .x ]]'\nbroken: [[ $x", "invalid-yaml"),
        ("retired.example.com", "registry.example.com", "missing-system-namespace-exclude"),
        ("kinds: [Pod]}", "kinds: [Pod], names: [e*]}", "missing-system-namespace-exclude"),
        ("operations: [UPDATE]}", "operations: [CREATE, UPDATE]}", "missing-system-namespace-exclude"),
        ("/var/lib/exporter", "/var/lib/kubelet", "missing-exception-reason"),
        ("/var/lib/exporter", "/var/lib", "missing-exception-reason"),
        ("NET_RAW", "SYS_ADMIN", "missing-exception-reason"),
        ("[kube-system]", "[shop]", "missing-exception-reason"),
        (
            "# The importer runs as root until its volume has been moved.\n",
            "# The importer runs as root until its volume has been moved.\n---\n",
            "missing-exception-reason",
        ),
        ("    namespaceSelector: {matchLabels: {frozen: \"true\"}}\n", "", "wildcard-kind"),
        ("operator: Exists}", "operator: DoesNotExist}", "wildcard-kind"),
        ("request.namespace == 'vault'", "request.namespace != 'vault'", "wildcard-kind"),
        ("operator: Equals", "operator: NotEquals", "invalid-expression"),
        ("value: retired", "value: \"*\"", "invalid-expression"),
    ];
    for (old, new, rule) in changes {
        let changed = project.iter().map(|(path, text)| (path.clone(), text.replace(old, new))).collect();
        assert_eq!(failing(&changed), [rule], "with `{new}` for `{old}`");
    }
}

#[test]
fn a_policy_for_controllers_alone_reaches_system_namespaces() {
    let (path, text) = example(Rule::named("missing-system-namespace-exclude").unwrap(), "Bad").remove(0);
    let rule = "{name: owner, match: {any: [{resources: {kinds: [KIND]}}]}, \
        validate: {failureAction: Enforce, pattern: {metadata: {labels: {owner: '?*'}}}}}";
    let head = text.split_once("  rules:").unwrap().0;
    for kind in ["Deployment", "DaemonSet", "CronJob"] {
        let report = check_all(&vec![(path.clone(), format!("{head}  rules: [{}]\n", rule.replace("KIND", kind)))]);
        let finding = report.findings.iter().find(|it| it.severity == Severity::Warning).unwrap();
        assert_eq!(finding.label, Some(format!("this denies a typical add-on's {kind}")));
    }
}

/// Copies of a rule's bad example in one file, each under a name of its own.
fn repeated(rule: &str, copies: usize) -> Project {
    let (path, text) = example(Rule::named(rule).unwrap(), "Bad").remove(0);
    let copy = |index| text.replace("ame: example", &format!("ame: example-{index}"));
    vec![(path, (0..copies).map(copy).collect::<Vec<_>>().join("---\n"))]
}

#[test]
fn a_library_of_policies_needs_no_bindings() {
    let unbound = |copies| failing(&repeated("policy-without-binding", copies)).len();
    assert_eq!([unbound(9), unbound(10)], [9, 0]);
}

#[test]
fn a_gap_that_the_policies_of_a_file_share_is_reported_once_with_every_place() {
    let findings = check_all(&repeated("unchecked-requests", 3)).findings;
    let gaps = findings.iter().filter(|it| it.rule == "unchecked-requests");
    assert_eq!(gaps.map(|it| it.related.len()).collect::<Vec<_>>(), [2]);
}

#[test]
fn an_exception_for_a_policy_from_elsewhere_does_not_depend_on_every_policy() {
    let files = in_memory(&example(Rule::named("missing-exception-reason").unwrap(), "Good"));
    let Workspace { settings, manifests, .. } = &analysis::load(&files, &[ROOT.into()], &options()).unwrap()[0];
    let site = settings.site(&files);
    let answers = project::settle(site, manifests, Catalog::Read(Vec::new()), |view, manifest, documents| {
        check_file(view, manifest, documents, settings)
    });
    let demands = &answers[0].demands.topics;
    assert!(demands.contains(&Demand::Named(Topic::KyvernoPolicy, "example".into())), "{demands:?}");
    assert!(!demands.contains(&Demand::All(Topic::KyvernoPolicy)), "{demands:?}");
}

#[test]
fn one_file_alone_gets_the_findings_that_it_gets_in_its_project() {
    for project in fixtures() {
        let files = in_memory(&project);
        let whole = check(&files, Path::new(ROOT));
        for (path, _) in project.iter().filter(|(path, _)| !path.contains("admission-config")) {
            let path = Path::new(ROOT).join(path);
            let fingerprints = |report: &Report| -> Vec<String> {
                report
                    .findings
                    .iter()
                    .filter(|it| it.location.path() == path)
                    .map(|it| it.fingerprint.clone())
                    .collect()
            };
            assert_eq!(fingerprints(&check(&files, &path)), fingerprints(&whole), "{}", path.display());
        }
    }
}

#[test]
fn every_fix_parses_removes_its_finding_and_converges() {
    let mut fixed_rules = BTreeSet::new();
    let with_crlf =
        |project: &Project| project.iter().map(|(path, text)| (path.clone(), text.replace('\n', "\r\n"))).collect();
    for project in all_projects().into_iter().flat_map(|project| [with_crlf(&project), project]) {
        let files = in_memory(&project);
        let before = check(&files, Path::new(ROOT));
        let invalid = |report: &Report| {
            report
                .findings
                .iter()
                .filter(|it| it.rule.starts_with("invalid-") && it.severity == Severity::Error)
                .count()
        };
        for finding in before.findings.iter().filter(|finding| finding.fix.is_some()) {
            let change =
                fix::fix_once(std::slice::from_ref(finding), Safety::Unsafe).unwrap_or_else(|| panic!("{finding:#?}"));
            let text = change.after.text();
            assert!(
                !text.contains("\r\n") || !text.replace("\r\n", "").contains('\n'),
                "mixed line ends after {finding:#?}"
            );
            let mut fixed = files.clone();
            fixed.insert(change.after.clone());
            let after = check(&fixed, Path::new(ROOT));
            let alike = |report: &Report| {
                report.findings.iter().filter(|it| it.rule == finding.rule && it.message == finding.message).count()
            };
            assert!(alike(&after) < alike(&before) && invalid(&after) <= invalid(&before), "{finding:#?} gave\n{text}");
            fixed_rules.insert(finding.rule.to_string());
        }
        let outcome = fix::fix(&files, &[ROOT.into()], &options(), Safety::Unsafe).unwrap();
        assert!(outcome.report.findings.iter().all(|finding| finding.fix.is_none()), "{:#?}", outcome.report.findings);
    }
    let documented: BTreeSet<String> =
        rules_with_examples().filter(|rule| !rule.page.contains("Fix: none.")).map(|rule| rule.id.to_owned()).collect();
    assert_eq!(fixed_rules.symmetric_difference(&documented).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn fingerprints_survive_moved_lines() {
    for project in fixtures() {
        let moved = project.iter().map(|(path, text)| (path.clone(), format!("\n\n{text}"))).collect();
        let fingerprints =
            |project| check_all(project).findings.into_iter().map(|it| it.fingerprint).collect::<Vec<_>>();
        assert_eq!(fingerprints(&project), fingerprints(&moved));
    }
}

#[test]
fn the_fingerprint_recipe_is_fixed() {
    let report = check_all(&example(Rule::named("wildcard-kind").unwrap(), "Bad"));
    let finding = report.findings.iter().find(|finding| finding.rule == "wildcard-kind").unwrap();
    assert_eq!(
        finding.identity,
        "wildcard-kind\nClusterPolicy/example\nspec/rules/check/match/any/resources/kinds/*\n0"
    );
    assert_eq!(finding.fingerprint, "ae6f6af7478340118707eca714198584");
}

#[test]
fn damaged_files_are_checked_and_fixed_without_a_panic() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = ["", "é", "{{ .X }}", "{{", "[", "- ", ": ", "\"", "'", "*", "null", "1", "\n", "(", "${A}", ".", "|"];
    for project in all_projects() {
        for _ in 0..12 {
            let mut damaged = project.clone();
            let text = &mut damaged[random.usize(..project.len())].1;
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..6));
            text.replace_range(start..end, pieces[random.usize(..pieces.len())]);
            let Ok(outcome) = fix::fix(&in_memory(&damaged), &[ROOT.into()], &options(), Safety::Unsafe) else {
                continue;
            };
            for location in outcome.report.findings.iter().map(|finding| &finding.location) {
                assert!(location.file.text().get(location.span.range()).is_some(), "{location:?} in {damaged:?}");
            }
        }
    }
}
