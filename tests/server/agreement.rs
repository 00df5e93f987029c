//! The server and `check` report the same.

use std::fs;

use super::*;
use crate::common::{files_below, repository_path};

fn fixtures() -> Vec<String> {
    let folders = fs::read_dir(repository_path("fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let mut names: Vec<String> =
        folders.filter(|it| it.is_dir()).map(|it| format!("fixtures/{}", it.file_name().unwrap().display())).collect();
    names.sort();
    names
}

/// UTF-32 columns are `check`'s, less one.
fn start_counting_characters(sandbox: &Sandbox) -> Client {
    start_with(sandbox, json!({"capabilities": {"general": {"positionEncodings": ["utf-32"]}}}))
}

/// Every diagnostic but the violations of open manifests, spelt as [`printed`] spells a finding.
fn shown(client: &mut Client) -> Vec<String> {
    client.settle();
    let place = |path: &str, range: &Value| {
        let [start, end] =
            ["start", "end"].map(|end| ["line", "character"].map(|it| range[end][it].as_u64().unwrap() + 1));
        format!("{path} {start:?} {end:?}")
    };
    let related = |it: &Value| place(&client.path_of(&it["location"]["uri"]), &it["location"]["range"]);
    let line = |path: &str, it: &Value| {
        let severity = ["error", "warning", "advice"][it["severity"].as_u64().unwrap() as usize - 1];
        describe(place(path, &it["range"]), &it["code"], severity, &it["message"], &it["relatedInformation"], related)
    };
    let is_violation = |it: &Value| matches!(it["message"].as_str(), Some("required here" | "in this rule"));
    let is_of_check = |it: &&Value| !is_violation(&it["relatedInformation"][0]);
    let mut lines: Vec<String> = client
        .diagnostics
        .iter()
        .flat_map(|(path, all)| all.iter().filter(is_of_check).map(|it| line(path, it)))
        .collect();
    lines.sort();
    lines
}

fn printed(sandbox: &Sandbox) -> Vec<String> {
    let place = |it: &Value| {
        let [start, end] = ["start", "end"].map(|end| ["line", "column"].map(|key| it[end][key].as_u64().unwrap()));
        format!("{} {start:?} {end:?}", it["path"].as_str().unwrap())
    };
    let line = |it: &Value| {
        describe(place(it), &it["rule"], it["severity"].as_str().unwrap(), &it["message"], &it["related"], place)
    };
    let report = sandbox.check(&["--allow-empty"]).json();
    let mut lines: Vec<String> = report["findings"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn describe(
    place: String,
    rule: &Value,
    severity: &str,
    message: &Value,
    related: &Value,
    place_of: impl Fn(&Value) -> String,
) -> String {
    let related: Vec<String> = related.as_array().into_iter().flatten().map(place_of).collect();
    format!("{place} {severity} {rule} {} {related:?}", message.as_str().unwrap().lines().next().unwrap())
}

#[test]
fn on_every_fixture() {
    let mut compared = 0;
    for fixture in fixtures() {
        let sandbox = Sandbox::copy_of(&fixture);
        let expected = printed(&sandbox);
        assert_eq!(shown(&mut start_counting_characters(&sandbox)), expected, "{fixture}");
        compared += expected.len();
    }
    println!("{compared} findings in {} projects", fixtures().len());
    assert!(compared > 0);
}

/// Deletes a line, copies one over another or types into one.
fn random_edit(random: &mut fastrand::Rng, text: &mut String) -> Value {
    let lines: Vec<&str> = text.split_inclusive('\n').chain(text.is_empty().then_some("")).collect();
    let line = random.usize(..lines.len());
    let (start, content) = (lines[..line].concat().len(), lines[line].trim_end());
    let (replaced, new) = match random.usize(..4) {
        0 => (start..start + lines[line].len(), String::new()),
        1 => (start..start + content.len(), random.choice(&lines).unwrap().trim_end().to_owned()),
        _ => {
            let at = start + content.floor_char_boundary(random.usize(..=content.len()));
            (at..at, random.choice(["x", "é😀", "[", "\r\n", "# "]).unwrap().to_owned())
        }
    };
    let range = [replaced.start, replaced.end].map(|at| {
        let column = text[..at].rsplit('\n').next().unwrap().chars().count();
        json!({"line": text[..at].matches('\n').count(), "character": column})
    });
    text.replace_range(replaced, &new);
    json!({"range": {"start": range[0], "end": range[1]}, "text": new})
}

/// The server sees only the edits, in buffers. `check` reads their outcome from a second copy.
#[test]
fn after_random_edits() {
    let mut random = fastrand::Rng::with_seed(std::env::var("SEED").map_or(3, |seed| seed.parse().unwrap()));
    for fixture in fixtures() {
        let (untouched, saved) = (Sandbox::copy_of(&fixture), Sandbox::copy_of(&fixture));
        let mut client = start_counting_characters(&untouched);
        let mut paths: Vec<String> =
            files_below(saved.path()).iter().map(|file| admitlint::source::slash_path(file, saved.path())).collect();
        paths.retain(|path| !path.ends_with("lint.toml") && !path.ends_with(".gitignore"));
        paths.iter().for_each(|path| client.open(path, &saved.read(path)));
        for _ in 0..25 {
            let path = random.choice(&paths).unwrap();
            let mut text = saved.read(path);
            let changes = if random.usize(..4) == 0 {
                text = untouched.read(path);
                json!([{"text": text}])
            } else {
                (0..random.usize(1..3)).map(|_| random_edit(&mut random, &mut text)).collect()
            };
            client.change(path, changes);
            saved.write(path, &text);
            assert_eq!(shown(&mut client), printed(&saved), "{fixture}/{path} is now:\n{text}");
        }
    }
}
