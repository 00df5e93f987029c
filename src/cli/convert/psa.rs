use std::path::PathBuf;

use super::{ConvertArguments, Verdict, deliver};
use crate::apply::Resource;
use crate::cli::failure::Failure;
use crate::cli::session::Session;
use crate::cli::streams::note;
use crate::kube::names::is_dns_label;
use crate::rewrite::psa;
use crate::source::Files;

pub fn namespace(name: &str) -> Result<String, &'static str> {
    is_dns_label(name).then(|| name.to_owned()).ok_or("a namespace has only lowercase letters, digits and `-`")
}

pub fn run(
    session: &Session,
    arguments: &ConvertArguments,
    (files, paths, resources): (&dyn Files, &[PathBuf], &[Resource]),
) -> Result<Verdict, Failure> {
    let labelling = psa::convert(files, paths, &session.options, (&arguments.namespace, resources))?;
    if labelling.lacks_namespaces {
        return Err(Failure::new("nothing to label: the project declares no Namespace, and the rules name none")
            .help("name each one with --namespace, or give their manifests with --resources"));
    } else if labelling.rewrites.is_empty() && !arguments.allow_empty {
        return Err(Failure::empty("nothing to convert: found no Kyverno ClusterPolicy or Policy"));
    }
    let verdict = deliver(session, arguments, &labelling.rewrites)?;
    labelling.summary.iter().flat_map(|paragraph| paragraph.lines()).for_each(note);
    Ok(verdict)
}
