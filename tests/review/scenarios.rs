//! What `review` does on each fake forge.

use crate::common::{Run, Sandbox, admitlint};
use crate::fake::{BOT, Comment, Fake, Fault, Reply, SOMEBODY, TOKEN};
use crate::repository::{Repository, exception, isolated, policy};
use crate::{fake_github, fake_gitlab};

const RULES: &str = "--select=wildcard-kind,exception-unknown-rule,expired-exception,gate";

struct Job {
    repository: Repository,
    forge: Fake,
    variables: Vec<(&'static str, String)>,
    is_github: bool,
}

/// A job on each forge for a pull request from one set of files to another.
fn jobs(base: &[(&str, &str)], change: &[(&str, &str)]) -> [Job; 2] {
    [true, false].map(|is_github| {
        let repository = Repository::with(base);
        change.iter().for_each(|(path, text)| repository.write(path, text));
        repository.commit();
        let forge = Fake::start(repository.path(), if is_github { fake_github::route } else { fake_gitlab::route });
        let variables = if is_github { fake_github::variables } else { fake_gitlab::variables }(&forge.origin);
        Job { repository, forge, variables, is_github }
    })
}

fn two_new_findings() -> [Job; 2] {
    jobs(&[("old.yaml", &policy("old", "*"))], &[("a.yaml", &policy("a", "*")), ("b.yaml", &policy("b", "*"))])
}

impl Job {
    fn run(&self, arguments: &[&str]) -> Run {
        let mut command = admitlint(self.repository.path());
        let run = Run::of(isolated(&mut command).envs(self.variables.clone()).arg("review").args(arguments), b"");
        assert!(!run.stdout.contains(TOKEN) && !run.stderr.contains(TOKEN));
        run
    }

    /// Reviews, and expects an exit code.
    fn review(&self, code: i32) -> Run {
        let run = self.run(&[RULES]);
        assert_eq!(run.code, code, "{}", run.stderr);
        run
    }

    fn comments(&self) -> Vec<Comment> {
        self.forge.state().comments.clone()
    }

    /// Where the bot's inline comments are.
    fn inline(&self) -> Vec<String> {
        let own = self.comments().into_iter().filter(|comment| comment.author == BOT);
        own.filter_map(|comment| comment.place).map(|(path, _, line)| format!("{path}:{line}")).collect()
    }

    fn summary(&self) -> Comment {
        let mut summaries = self.comments();
        summaries.retain(|comment| comment.author == BOT && comment.place.is_none());
        assert_eq!(summaries.len(), 1, "{summaries:?}");
        summaries.remove(0)
    }

    fn take_writes(&self) -> Vec<String> {
        self.forge.state().log.drain(..).filter(|it| !it.starts_with("GET") && !it.ends_with("graphql")).collect()
    }

    fn fail(&self, method: &'static str, paths: [&'static str; 2], takes_effect: bool, reply: Reply) {
        let path = if self.is_github { paths[0] } else { paths[1] };
        self.forge.state().faults.push(Fault { method, path, takes_effect, reply });
    }
}

const INLINE: [&str; 2] = ["reviews", "discussions"];
const GENERAL: [&str; 2] = ["issues/7/comments", "notes"];
const PULL: [&str; 2] = ["pulls/7", "versions"];

#[test]
fn a_second_run_repeats_nothing_and_a_fix_clears_up() {
    for job in two_new_findings() {
        job.review(1);
        let summary = job.summary();
        assert_eq!(job.inline(), ["a.yaml:12", "b.yaml:12"]);
        assert!(summary.body.contains("2 warnings") && !summary.body.contains("old.yaml"));
        job.take_writes();
        job.review(1);
        assert_eq!(job.take_writes(), [""; 0]);

        job.repository.write("a.yaml", policy("a", "ConfigMap"));
        job.repository.commit_file("b.yaml", format!("# moved\n{}", policy("b", "*")));
        job.review(1);
        assert_eq!((job.inline(), job.summary().id), (vec!["b.yaml:12".to_owned()], summary.id));
        let findings = job.summary().body.split("## admitlint").last().unwrap().to_owned();
        assert!(findings.contains("`b.yaml:13`") && !findings.contains("a.yaml"));

        job.repository.commit_file("b.yaml", policy("b", "ConfigMap"));
        job.review(0);
        assert!(job.inline().is_empty() && job.summary().body.contains("no findings"));
    }
}

#[test]
fn a_clean_change_gets_no_comment() {
    for job in jobs(&[("old.yaml", &policy("old", "*"))], &[("README.md", "text")]) {
        job.review(0);
        assert_eq!(job.comments(), []);
    }
}

#[test]
fn findings_outside_the_diff_and_a_loosened_gate_are_in_the_summary() {
    let (before, expired) = (policy("p", "ConfigMap"), exception("elsewhere", "2026-01-01"));
    let base = [("p.yaml", &*before), ("e.yaml", &exception("p", "2027-06-01")), ("expired.yaml", &expired)];
    let renamed = before.replace("owner-label", "has-owner");
    for job in jobs(&base, &[("p.yaml", &renamed), ("lint.toml", "exclude = ['x']\n")]) {
        job.review(1);
        assert_eq!(job.inline(), ["lint.toml:1"]);
        let body = job.summary().body;
        let places = ["loosens the gate", "`e.yaml:12`", "`expired.yaml:8`"].map(|text| body.find(text).unwrap());
        assert!(places.is_sorted(), "{body}");
    }
}

#[test]
fn a_finding_on_an_unchanged_line_of_a_hunk_is_commented_there() {
    let before = policy("a", "*");
    let after = format!(
        "# moved\n{}",
        before.replace("owner-label", "has-owner").replace("    validate:", "    validate: # x")
    );
    for job in jobs(&[("a.yaml", &before)], &[("a.yaml", &after)]) {
        job.review(1);
        assert_eq!(job.inline(), ["a.yaml:13"]);
    }
}

#[test]
fn comments_of_other_authors_and_those_with_replies_are_left_alone() {
    for job in two_new_findings() {
        job.review(1);
        let own = job.comments();
        let mut state = job.forge.state();
        state.comments.retain(|comment| comment.place.is_some());
        own.iter().for_each(|comment| _ = state.add(Comment { author: SOMEBODY, ..comment.clone() }));
        state.add(Comment { author: SOMEBODY, body: "Why?".into(), reply_to: Some(own[0].id), ..own[0].clone() });
        drop(state);
        let others = || job.comments().into_iter().filter(|comment| comment.author == SOMEBODY).collect::<Vec<_>>();
        let before = others();
        job.repository.git(&["rm", "a.yaml", "b.yaml"]);
        job.repository.commit_file("c.yaml", policy("c", "*").replace("owner", "team"));
        job.review(1);
        assert_eq!((job.inline(), others()), (vec!["a.yaml:12".to_owned(), "c.yaml:12".to_owned()], before));
        assert!(job.summary().body.contains("c.yaml"));
    }
}

#[test]
fn jobs_with_different_labels_keep_to_their_own_comments() {
    for job in two_new_findings() {
        for _ in 0..2 {
            job.run(&[RULES, "--label=a", "a.yaml"]);
            job.run(&[RULES, "--label=a-b", "b.yaml"]);
        }
        assert_eq!((job.inline().len(), job.comments().len()), (2, 4));
        assert_eq!(job.run(&["--label=a-->"]).code, 2);
    }
}

#[test]
fn applying_a_suggestion_mends_the_finding() {
    let text = policy("a", "Pod").replace("Audit", "Enforce");
    for job in jobs(&[], &[("a.yaml", &text)]) {
        let rule = "--select=missing-system-namespace-exclude";
        assert_eq!(job.run(&[rule]).code, 1);
        let Comment { body, place, .. } = job.comments().remove(0);
        assert!(body.contains("This changes what is admitted"), "{body}");
        let (_, first, last) = place.unwrap();
        let suggested = body.split_once("```suggestion").unwrap().1.lines().skip(1).take_while(|line| *line != "```");
        let mut lines: Vec<&str> = text.lines().collect();
        lines.splice(first - 1..last, suggested);
        job.repository.commit_file("a.yaml", lines.join("\n"));
        assert_eq!((job.run(&[rule]).code, job.inline().len()), (0, 0));
    }
}

#[test]
fn on_a_trial_merge_comments_go_on_the_lines_of_the_head() {
    let old = policy("old", "ConfigMap");
    for job in jobs(&[("a.yaml", &old)], &[("a.yaml", &format!("{old}---\n{}", policy("new", "*")))]) {
        job.repository.git(&["checkout", "main"]);
        job.repository.commit_file("a.yaml", format!("{}---\n{old}", policy("theirs", "*")));
        job.repository.git(&["checkout", "--detach"]);
        job.repository.git(&["merge", "--no-edit", "change"]);
        job.review(1);
        assert_eq!(job.inline(), ["a.yaml:32"]);
        assert!(job.summary().body.contains("1 warning\n"));
    }
}

#[test]
fn a_checkout_without_the_head_can_not_pass() {
    for job in two_new_findings() {
        job.repository.git(&["checkout", "main"]);
        assert!(job.review(2).stderr.contains("not checked out"));
    }
}

#[test]
fn long_lists_are_paged_and_many_findings_stay_within_the_limits() {
    let many: Vec<String> = (0..500).map(|number| policy(&format!("p{number}"), "*")).collect();
    let (many, fillers) = (many.join("---\n"), Vec::from_iter((0..120).map(|number| format!("{number}.txt"))));
    let files = fillers.iter().map(|path| (path.as_str(), "text\n")).chain([("z.yaml", many.as_str())]);
    for job in jobs(&[], &files.collect::<Vec<_>>()) {
        let elsewhere = Fake::start(job.repository.path(), fake_github::route);
        job.forge.state().link_origin = Some(elsewhere.origin.clone());
        (0..230).for_each(|_| _ = job.forge.state().add(Comment { author: SOMEBODY, ..Comment::default() }));
        job.review(1);
        job.take_writes();
        job.review(1);
        assert_eq!((job.inline().len(), job.take_writes().len(), elsewhere.state().log.len()), (30, 0, 0));
        assert!(job.summary().body.contains("did not fit"));
    }
}

#[test]
fn a_line_that_the_forge_refuses_costs_only_its_own_comment() {
    for job in two_new_findings() {
        job.forge.state().refused_file = Some("a.yaml");
        job.review(1);
        assert_eq!(job.inline(), ["b.yaml:12"]);
        assert!(job.summary().body.contains("### Findings\n\n- **warning** `wildcard-kind` in `a.yaml:12`"));
    }
}

#[test]
fn a_retry_does_not_post_twice() {
    for takes_effect in [true, false] {
        for job in two_new_findings() {
            let broken = Reply::error(502, "Bad Gateway").header("retry-after", 0);
            job.fail("GET", PULL, false, broken.clone());
            job.fail("POST", INLINE, takes_effect, broken.clone());
            job.fail("POST", GENERAL, takes_effect, broken);
            job.review(1);
            assert_eq!((job.inline().len(), job.comments().len(), job.forge.state().faults.len()), (2, 3, 0));
        }
    }
}

#[test]
fn a_rate_limit_is_waited_out_unless_that_takes_too_long() {
    for job in two_new_findings() {
        let limited = Reply::error(if job.is_github { 403 } else { 429 }, "slow down");
        job.fail("POST", INLINE, false, limited.clone().header("retry-after", 3600));
        assert!(job.review(2).stderr.contains("rate limit"));
        job.fail("POST", INLINE, false, limited.header("retry-after", 0));
        job.review(1);
        assert_eq!(job.comments().len(), 3);
    }
}

#[test]
fn a_read_only_token_falls_back_to_annotations_and_the_job_summary() {
    for mut job in two_new_findings() {
        let runner = Sandbox::with(&[("summary", "earlier\n")]);
        job.variables.push(("GITHUB_STEP_SUMMARY", runner.path().join("summary").display().to_string()));
        job.forge.state().is_read_only = true;
        let run = job.review(1);
        assert_eq!(run.stdout.contains("\n::warning file=a.yaml,line=12,"), job.is_github);
        let summary = runner.read("summary");
        assert!(run.stderr.contains("may not comment") && summary.starts_with("earlier\n## No request was found"));
        assert!(summary.contains("\n## admitlint: 2 warnings"));
        assert_eq!(job.run(&[RULES, "--format=json"]).findings().len(), 2);
    }
}

#[test]
fn without_a_token_the_gate_still_holds_and_nothing_is_asked() {
    for mut job in two_new_findings() {
        job.variables.retain(|(name, _)| !name.ends_with("TOKEN"));
        assert!(job.review(2).stderr.contains("--since"));
        job.repository.git(&["update-ref", "refs/remotes/origin/main", "main"]);
        let base = job.forge.state().merge_base();
        job.variables.extend([("GITHUB_BASE_REF", "main".into()), ("CI_MERGE_REQUEST_DIFF_BASE_SHA", base)]);
        assert!(job.review(1).stdout.contains("2 warnings") && job.forge.state().log.is_empty());
    }
}

#[test]
fn flags_stand_in_for_the_environment_and_a_dry_run_posts_nothing() {
    for mut job in two_new_findings() {
        job.variables.clear();
        let (forge, version) = if job.is_github { ("github", 3) } else { ("gitlab", 4) };
        let api = format!("--api-url={}/api/v{version}/", job.forge.origin);
        let target = ["--forge", forge, &api, "--repository=team/policies", "--pull-request=7", "--token", TOKEN];
        let run = job.run(&[&[RULES, "--dry-run"], &target[..]].concat());
        assert!(run.stdout.starts_with("Would comment on a.yaml:12\n| <!--"), "{}{}", run.stdout, run.stderr);
        assert!(run.stdout.contains("Would post a summary\n"));
        assert_eq!((run.code, job.take_writes().len()), (1, 0));
    }
}

#[test]
fn the_token_follows_a_redirect_only_on_the_forge_and_is_never_shown() {
    for job in
        jobs(&[], &[("a.yaml", &policy(TOKEN, "*").replace("    validate:", &format!("    validate: # {TOKEN}")))])
    {
        let elsewhere = Fake::start(job.repository.path(), fake_github::route);
        job.fail("GET", PULL, false, Reply::error(307, "").header("location", &elsewhere.origin));
        assert!(job.review(2).stderr.contains("not followed") && elsewhere.state().log.is_empty());
        job.fail("GET", PULL, false, Reply::error(401, &format!("{TOKEN} has expired")));
        assert!(job.review(2).stderr.contains("has expired"));
        job.fail("GET", PULL, false, Reply::error(301, "").header("location", "?moved"));
        job.review(1);
        assert_eq!((job.run(&["--help"]).code, job.run(&[RULES, "--format=json"]).code), (0, 1));
        assert!(job.comments().iter().all(|comment| !comment.body.contains(TOKEN)));
    }
}

#[test]
fn text_from_a_policy_does_nothing_in_a_comment() {
    let hostile = r#"["x` @all <img src=x> [a](http://a.invalid)\n/close\n::error::x ##[group]"]"#;
    let text = exception("p", "2027-06-01").replace("[owner-label]", hostile);
    for job in jobs(&[("p.yaml", &policy("p", "ConfigMap"))], &[("e.yaml", &text)]) {
        let printed = job.run(&[RULES, "--dry-run"]).stdout + &job.review(1).stdout;
        assert!(!printed.contains("##[") && !printed.lines().any(|line| line.trim_start().starts_with("::")));
        for Comment { body, .. } in job.comments() {
            assert!(body.contains("@all"), "{body}");
            for line in body.lines().skip(1).take_while(|line| !line.starts_with("```suggestion")) {
                let is_inert = |outside: &str| !outside.contains(['@', '<', '[']) && !outside.contains("://");
                assert!(!line.starts_with('/') && line.split('`').step_by(2).all(is_inert), "{line}");
            }
        }
    }
}
