//! Changes that bear on policies from outside: files that do not load, values and patches, and what engines skip.

use std::path::Path;

use super::identity::of_data;
use super::reach::{Gain, gain};
use super::snapshot::Snapshot;
use super::{Change, Effect, Topic};
use crate::analysis::Options;
use crate::baseline::Base;
use crate::model::kustomization::Kustomization;
use crate::model::{Document, Object};
use crate::project;
use crate::scope::Scope;
use crate::source::{Files, Finding, Location, SourceFile, Span, is_manifest_path, normalize};
use crate::yaml::{self, Node, Problem};

fn about_file(location: Location, message: String) -> Change {
    let subject = location.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
    Change { effect: Effect::MayAdmit, topic: Topic::File, subject, location, message, witness: None }
}

/// The changed files that a revision can't parse, and those with a new fault for which a cluster refuses them.
fn unusable<'s>(
    [before, after]: [&'s Snapshot; 2],
    (base, head): (Base<'s>, &dyn Files),
) -> impl Iterator<Item = (&'s Path, Location, String)> {
    let lines = |files: &dyn Files, path| files.read(path).ok().map(|file| without_comments(&file));
    let unparsed = [(after, "can't be read"), (before, "could not be read before")].into_iter().flat_map(
        move |(revision, state)| {
            revision.unparsed(base.changes).map(move |(manifest, Problem { span, message, .. })| {
                (
                    manifest.path(),
                    Location { file: manifest.source.clone(), span: *span },
                    format!("{state}: {message}"),
                )
            })
        },
    );
    let edited =
        unparsed.filter(move |(path, ..)| lines(base.files, *path) != lines(head, base.changes.new_path(path)));
    let is_new = move |fault: &&Finding| {
        let is_same = |old: &Finding| {
            old.message == fault.message && base.changes.new_path(old.location.path()) == fault.location.path()
        };
        !before.faults.iter().any(is_same)
    };
    let refused = after.faults.iter().filter(is_new);
    edited.chain(refused.map(|it| (it.location.path(), it.location.clone(), format!("does not load: {}", it.message))))
}

pub fn changes(revisions: [&Snapshot; 2], (base, head): (Base, &dyn Files), options: &Options) -> Vec<Change> {
    let [before, after] = revisions;
    let mut changes = skips(before, after);
    changes.extend(expansions(before, after));
    let mut reported: Vec<&Path> = Vec::new();
    for (path, location, state) in unusable(revisions, (base, head)).filter(|(path, ..)| after.is_wanted(path)) {
        if !reported.contains(&path) {
            reported.push(path);
            changes.push(about_file(location, format!("The effect can't be told, because the file {state}.")));
        }
    }
    let changed = base.changes.paths.iter().filter(|path| options.render.is_none() && after.is_wanted(path));
    for path in changed.filter(|path| !reported.contains(&path.as_path())) {
        // A file that is only added or removed takes effect through another one that names it.
        let is_candidate = is_manifest_path(path) || path.extension().is_some_and(|it| it == "tpl");
        let old = is_candidate.then(|| base.files.read(path).ok()).flatten();
        let (Some(old), Ok(new)) = (old, head.read(base.changes.new_path(path))) else { continue };
        if shapes_policies([&old, &new], after, (base.files, head)) {
            let message = "The file may change what is deployed, and the effect can't be told without `--render`.";
            changes.push(about_file(Location { file: new, span: Span::EMPTY }, message.to_owned()));
        }
    }
    changes
}

/// Whether a changed file is a patch, a kustomization or a chart's input that bears on a policy.
fn shapes_policies([old, new]: [&SourceFile; 2], after: &Snapshot, (base, head): (&dyn Files, &dyn Files)) -> bool {
    let (path, folder) = (new.path(), new.path().parent().unwrap_or(new.path()));
    let policies = || after.documents().filter(|it| it.is_policy() && !it.partial);
    let holds_policy = |place: &Path| policies().any(|it| it.file.path().starts_with(place));
    let roots = |file: &SourceFile| {
        Node::list(yaml::parse(file.text(), &|root| !root.is_absent()).trees.into_iter().map(|it| it.root))
    };
    let differ = |one: &Node, other: &Node| of_data(one, "", true) != of_data(other, "", true);
    if path.file_name().is_some_and(Kustomization::is_file_name) {
        let [old, new] = [old, new].map(|file| roots(file).items().first().cloned().unwrap_or(Node::NULL));
        let listed = |root: &Node| {
            Vec::from_iter(
                root.get("resources").items().iter().filter_map(Node::as_str).map(|it| normalize(&folder.join(it))),
            )
        };
        let (earlier, later) = (listed(&old), listed(&new));
        let mut switched = earlier.iter().chain(&later).filter(|it| earlier.contains(it) != later.contains(it));
        let is_switched = switched.any(|it| base.kind(it).is_some() && head.kind(it).is_some() && holds_policy(it));
        let is_about_policies = holds_policy(folder) || later.iter().any(|it| holds_policy(it));
        let rest = |root: &Node| root.without_all(&["resources", "images", "replicas", "apiVersion", "kind"]);
        return is_switched || is_about_policies && differ(&rest(&old), &rest(&new));
    }
    let manifest = after.projects.iter().flat_map(|it| &it.manifests).find(|it| it.path() == path);
    let is_patch = manifest.is_some_and(|it| it.has(project::Topic::JsonPatch))
        && policies().any(|it| !it.root().is_fully_known())
        || after.documents().any(|it| it.partial && it.is_policy() && it.file.path() == path);
    let chart = path.ancestors().skip(1).take(3).find(|folder| head.kind(&folder.join("Chart.yaml")).is_some());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_templated =
        |it: &Document| chart.is_some_and(|chart| it.file.path().starts_with(chart)) && !it.root().is_fully_known();
    let is_input = (name.contains("values") || name.starts_with('_')) && policies().any(is_templated);
    (is_patch || is_input)
        && without_comments(old) != without_comments(new)
        && (yaml::has_unknowns(new.text()) || differ(&roots(old), &roots(new)))
}

fn without_comments(file: &SourceFile) -> String {
    let is_said = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    file.text().split_inclusive('\n').filter(is_said).collect()
}

/// An expansion that is gone, or is no longer what it was.
fn expansions(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let is_expansion = |it: &&Document| matches!(it.object, Object::Expansion(_));
    let spec = |it: &Document| of_data(it.root().get("spec"), "", true);
    let kept: Vec<_> = after.documents().filter(is_expansion).map(spec).collect();
    let lost = before.documents().filter(is_expansion).filter(|it| !kept.contains(&spec(it)));
    let message = "An ExpansionTemplate is changed or gone, so controllers may no longer be refused for their Pods.";
    lost.filter(|it| after.is_wanted(it.file.path()))
        .map(|it| about_file(it.locate(it.name_span()), message.to_owned()))
        .collect()
}

fn skips(before: &Snapshot, after: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    for new in &after.projects {
        let Some(old) = before.projects.iter().find(|old| old.settings.root == new.settings.root) else { continue };
        for (index, engine) in ["Kyverno", "Gatekeeper"].into_iter().enumerate() {
            let all = || new.documents.iter().chain(&old.documents);
            let is_install = |it: &Document| {
                matches!((index, &it.object), (0, Object::KyvernoInstall(_)) | (1, Object::GatekeeperConfig(_)))
            };
            let is_policy = |it: &Document| it.header.group.contains(&engine.to_lowercase());
            let Some(subject) = all().find(|it| is_install(it)).or_else(|| all().find(|it| is_policy(it))) else {
                continue;
            };
            for (is_weaker, from, to, verb) in
                [(true, old, new, "now also skips"), (false, new, old, "no longer skips")]
            {
                let (effect, message) = match gain(&from.skipped[index], &to.skipped[index], &Scope::Everything) {
                    Gain::Some(place) => (Effect::of(is_weaker, true), format!("{engine} {verb} all policies{place}.")),
                    Gain::Unknown if is_weaker => {
                        (Effect::MayAdmit, format!("What {engine} skips has changed, and can't be worked out."))
                    }
                    _ => continue,
                };
                let change = Change::new(effect, Topic::Scope, (subject, Span::EMPTY), message);
                changes.extend(
                    after.is_wanted(subject.file.path()).then_some(Change { subject: engine.to_owned(), ..change }),
                );
            }
        }
    }
    changes
}
