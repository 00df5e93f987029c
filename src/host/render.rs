//! Runs the user's own `helm` and `kustomize`, without plugins and without a network.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Disk;
use crate::model::kustomization::Kustomization;
use crate::output::redacted;
use crate::source::{EntryKind, Files, RenderJob, Rendered, normalize};
use crate::yaml::{self, Node};

const ORIGIN_ANNOTATION: &str = "config.kubernetes.io/origin";

pub fn render(job: &RenderJob) -> Result<Vec<Rendered>, String> {
    let scratch = tempfile::tempdir().map_err(|error| format!("can't make a temporary folder: {error}"))?;
    let scratch_path = scratch.path().canonicalize().map_err(|error| error.to_string())?;
    match job {
        RenderJob::Helm { chart, values, namespace, api_versions, kubernetes_version } => {
            let mut helm = Command::new("helm");
            // A schema may refer to others by URL.
            helm.args(["template", "release", "--skip-schema-validation"]).arg(chart);
            helm.args(values.iter().flat_map(|file| ["--values".as_ref(), file.as_os_str()]));
            helm.args(namespace.iter().map(|name| format!("--namespace={name}")));
            helm.args(api_versions.iter().map(|version| format!("--api-versions={version}")));
            helm.args(kubernetes_version.iter().map(|version| format!("--kube-version={version}")));
            helm.env("HELM_PLUGINS", &scratch_path)
                .env("HELM_NO_PLUGINS", "1")
                .env("KUBECONFIG", scratch_path.join("none"));
            let origin = |text: &str| {
                let (_chart_name, within) =
                    text.lines().find_map(|line| line.strip_prefix("# Source: "))?.split_once('/')?;
                Some(normalize(&chart.join(within.trim())))
            };
            Ok(documents(&run(helm, "helm", chart)?, origin, &chart.join("Chart.yaml")))
        }
        RenderJob::Kustomize { folder } => {
            let own_file =
                kustomization_file(folder).ok_or_else(|| format!("{} has no kustomization", folder.display()))?;
            refuse_remote(&own_file, &mut HashSet::new())?;
            // Only a kustomization can ask for origins, so one is put on top of the user's.
            let up = "../".repeat(scratch_path.components().count().saturating_sub(1));
            let relative = format!("{up}{}", folder.components().skip(1).collect::<PathBuf>().display());
            let wrapper =
                format!("resources: [{}]\nbuildMetadata: [originAnnotations]\n", yaml::edit::quoted(&relative, true));
            std::fs::write(scratch_path.join("kustomization.yaml"), wrapper).map_err(|error| error.to_string())?;
            let mut kustomize = Command::new("kustomize");
            kustomize.arg("build").arg(&scratch_path).env("GIT_ALLOW_PROTOCOL", "none");
            let origin = |text: &str| {
                let root = first_root(text)?;
                let origin = first_root(root.at("metadata.annotations").get(ORIGIN_ANNOTATION).as_str()?)?;
                Some(normalize(&scratch_path.join(origin.get("path").as_str()?)))
            };
            Ok(documents(&run(kustomize, "kustomize", folder)?, origin, &own_file))
        }
    }
}

fn first_root(text: &str) -> Option<Node> {
    yaml::parse(text, &Node::is_map).trees.into_iter().next().map(|tree| tree.root)
}

fn run(mut command: Command, program: &str, subject: &Path) -> Result<String, String> {
    match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(format!("--render needs `{program}`, which is not on the PATH"))
        }
        Err(error) => Err(format!("can't run `{program}`: {error}")),
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => {
            let complaint = String::from_utf8_lossy(&output.stderr);
            Err(format!("`{program}` could not build {}\n{}", subject.display(), redacted(complaint.trim())))
        }
    }
}

fn documents(output: &str, origin: impl Fn(&str) -> Option<PathBuf>, fallback: &Path) -> Vec<Rendered> {
    let rendered = |text: &str| {
        let origin = origin(text).filter(|path| Disk.kind(path) == Some(EntryKind::File));
        Rendered { origin: origin.unwrap_or(fallback.to_owned()), text: format!("{text}\n") }
    };
    output.split("\n---\n").map(rendered).collect()
}

fn kustomization_file(folder: &Path) -> Option<PathBuf> {
    Kustomization::FILE_NAMES.iter().map(|name| folder.join(name)).find(|path| path.is_file())
}

/// Kustomize has no switch that keeps it offline, so whatever it would fetch is looked for first.
fn refuse_remote(file: &Path, seen: &mut HashSet<PathBuf>) -> Result<(), String> {
    const LOADING_KEYS: [&str; 14] = [
        "resources",
        "bases",
        "components",
        "transformers",
        "generators",
        "validators",
        "crds",
        "configurations",
        "patchesStrategicMerge",
        "path",
        "paths",
        "files",
        "envs",
        "targetFilePath",
    ];
    const FOLLOWED_KEYS: usize = 6;
    let (Ok(source), Some(folder)) = (Disk.read(file), file.parent()) else { return Ok(()) };
    if !seen.insert(file.canonicalize().unwrap_or(file.to_owned())) {
        return Ok(());
    }
    let mut trees = yaml::parse(source.text(), &|_| true).trees;
    let mut named: Vec<(usize, String)> = Vec::new();
    while let Some(tree) = trees.pop() {
        tree.root.walk(&mut |node| {
            for (rank, value) in
                LOADING_KEYS.iter().enumerate().filter_map(|(rank, key)| Some((rank, &node.entry(key)?.value)))
            {
                for text in value.items().iter().chain([value]).filter_map(Node::as_str) {
                    match text.contains('\n') {
                        true if rank < FOLLOWED_KEYS => trees.extend(yaml::parse(text, &Node::is_map).trees),
                        true => {}
                        false => named.push((rank, text.to_owned())),
                    }
                }
            }
        });
    }
    for (rank, name) in named {
        let path = normalize(&folder.join(&name));
        let is_repository = name.starts_with("git@") || name.starts_with("git::") || name.starts_with("github.com");
        if name.contains("://") || rank < FOLLOWED_KEYS && is_repository {
            return Err(format!("{} names `{}`, and --render uses no network", file.display(), redacted(&name)));
        }
        // A resource file is only data, but a transformer's may name further files.
        let next = if path.is_dir() { kustomization_file(&path) } else { (rank >= 3).then_some(path) };
        if let Some(next) = next.filter(|_| rank < FOLLOWED_KEYS) {
            refuse_remote(&next, seen)?;
        }
    }
    Ok(())
}
