mod psa;

use std::io;
use std::path::{Path, PathBuf};

use super::Verdict;
use super::failure::Failure;
use super::reports::write_file;
use super::session::{Input, Session};
use super::streams::{note, print, remarks};
use crate::apply::{PolicySet, Resource};
use crate::convert::Dialect;
use crate::output::printable;
use crate::rewrite::{self, Rewrite, SIDES};
use crate::source::words::count;
use crate::witness::Class;

const EXAMPLES: &str = "\
Examples:
  admitlint convert --to vap policies/no-latest.yaml
  admitlint convert --to validating-policy policies/ --out converted/
  admitlint convert --to vap policies/ --resources manifests/
  admitlint convert --to psa policies/ --namespace shop
  admitlint convert policies/no-latest.yaml --against by-hand.yaml";

/// Rewrite policies, and compare each rewrite with its original
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct ConvertArguments {
    /// Files and folders, or `-` for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// What to rewrite them as
    #[arg(long, value_enum, ignore_case = true, required_unless_present = "against")]
    to: Option<Target>,
    /// Write a file for each policy to this folder, in place of standard output
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Replace files that are in the folder already
    #[arg(long, requires = "out")]
    force: bool,
    /// Compare on these manifests too (repeatable)
    #[arg(long, short, visible_alias = "resource", value_name = "PATH")]
    resources: Vec<PathBuf>,
    /// With `--to psa`, label this namespace and not those of the project (repeatable)
    #[arg(long, value_name = "NAME", value_parser = psa::namespace, conflicts_with = "against")]
    namespace: Vec<String>,
    /// Convert nothing, and compare the policies with this rewrite of them (repeatable)
    #[arg(long, value_name = "FILE", conflicts_with = "out")]
    against: Vec<PathBuf>,
    /// Exit with 0 when there is nothing to convert
    #[arg(long)]
    allow_empty: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    /// A ValidatingAdmissionPolicy with its bindings
    Vap,
    /// Kyverno's ValidatingPolicy with its exceptions
    ValidatingPolicy,
    /// Pod Security labels on namespaces
    Psa,
}

pub fn run(session: &Session, arguments: &ConvertArguments) -> Result<Verdict, Failure> {
    let mut input = Input::new();
    let [paths, resources, against] =
        [&arguments.paths, &arguments.resources, &arguments.against].map(|it| input.paths(session, it, None));
    let (paths, against, resources) =
        (paths?, against?, Resource::read_all(&input.files, &resources?, &session.options)?);
    let dialect = match arguments.to.filter(|_| against.is_empty()) {
        Some(Target::Psa) => return psa::run(session, arguments, (&input.files, &paths, &resources)),
        _ if !arguments.namespace.is_empty() => return Err(Failure::new("--namespace is only for `--to psa`")),
        Some(Target::Vap) => Dialect::Vap,
        Some(Target::ValidatingPolicy) => Dialect::ValidatingPolicy,
        None => {
            let [original, rewrite] =
                [&paths, &against].map(|paths| PolicySet::load(&input.files, paths, &session.options));
            return compare(&original?, &rewrite?, &resources);
        }
    };
    let rewrites = rewrite::convert(&input.files, &paths, &session.options, dialect, &resources)?;
    if rewrites.is_empty() && !arguments.allow_empty {
        PolicySet::load(&input.files, &paths, &session.options)?;
        return Err(Failure::empty(format!(
            "nothing to convert: found no policy that can become a {}",
            dialect.kind()
        )));
    }
    let verdict = deliver(session, arguments, &rewrites)?;
    if rewrites.iter().any(|rewrite| rewrite.converted > 0) {
        let requests = count(rewrites.iter().map(|it| it.requests).sum(), "request");
        note(&format!(
            "The rewrites were compared with the originals on {requests}, and differ only where a note says so."
        ));
    }
    Ok(verdict)
}

fn deliver(session: &Session, arguments: &ConvertArguments, rewrites: &[Rewrite]) -> Result<Verdict, Failure> {
    let written: Vec<&Rewrite> = rewrites.iter().filter(|rewrite| !rewrite.yaml.is_empty()).collect();
    match &arguments.out {
        Some(folder) => store(&written, folder, arguments.force)?,
        None => print(|out| {
            out.write_all(written.iter().map(|it| it.yaml.as_str()).collect::<Vec<_>>().join("---\n").as_bytes())
        })?,
    }
    rewrites.iter().for_each(|rewrite| remarks(&rewrite.remarks, session.style()));
    let total = |part: fn(&Rewrite) -> usize| rewrites.iter().map(part).sum::<usize>();
    let (converted, declined) = (total(|it| it.converted), total(|it| it.declined));
    note(&format!("Converted {converted} of {}.", count(converted + declined, "rule")));
    Ok(if declined > 0 { Verdict::Findings } else { Verdict::Clean })
}

/// Writes nothing unless it may write everything.
fn store(rewrites: &[&Rewrite], folder: &Path, may_replace: bool) -> Result<(), Failure> {
    let mut paths: Vec<PathBuf> = Vec::new();
    for rewrite in rewrites {
        // A name comes from a manifest, and must not lead out of the folder.
        let stem = rewrite.name.replace(|it: char| !it.is_alphanumeric() && it != '.', "-");
        // A repository often holds one policy once for each environment.
        let names = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        paths.extend(names.map(|name| folder.join(format!("{name}.yaml"))).find(|path| !paths.contains(path)));
    }
    if let Some(taken) = paths.iter().find(|path| !may_replace && path.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!("{} is there already, so nothing was written", taken.display()))
            .help("pass --force to replace it"));
    }
    paths.iter().zip(rewrites).try_for_each(|(path, rewrite)| write_file(path, rewrite.yaml.as_bytes()))?;
    note(&format!("Wrote {} to {}.", count(paths.len(), "file"), folder.display()));
    Ok(())
}

fn compare(original: &PolicySet, rewrite: &PolicySet, resources: &[Resource]) -> Result<Verdict, Failure> {
    let comparison = rewrite::compare_with(original, rewrite, resources)?;
    if comparison.objected_before + comparison.objected_after + comparison.unknown == 0 {
        return Err(Failure::new("nothing to compare: neither side objects to any request"));
    }
    print(|out| {
        for difference in &comparison.differences {
            let heading = match difference.class {
                Class::Real => "The two differ",
                Class::SwallowedError => "Kyverno passes over an error in `foreach`, and so the two differ",
                Class::Coercion => "Kyverno reads a string as a glob or a quantity, and so the two differ",
            };
            let text = format!("{heading} on this {}\n", difference.witness.describe(SIDES));
            text.split('\n').try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        }
        io::Result::Ok(())
    })?;
    let differences = comparison.real_differences().count();
    note(&format!("Compared on {}: {}.", count(comparison.requests, "request"), count(differences, "difference")));
    if let Some(needs) = comparison.unknown_reason.as_ref().filter(|_| comparison.unknown > 0) {
        note(&format!("{} of them could not be decided, as a rule needs {needs}.", comparison.unknown));
    }
    Ok(if differences + comparison.unknown > 0 { Verdict::Findings } else { Verdict::Clean })
}
