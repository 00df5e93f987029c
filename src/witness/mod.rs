//! Generates the requests that tell a policy's branches apart, and compares two sets of policies on them.
//!
//! Finding no difference is evidence, not proof: it holds for the requests that were tried.

mod bench;
mod case;
mod clues;
mod comparing;
mod format;
mod manifest;
mod report;
mod search;
mod seeds;
mod shrink;
mod slots;
mod targets;
mod values;

use bench::Bench;
pub use report::{Class, Comparison, Decision, Difference, Judgement, Request, Witness};

use crate::eval::{Admission, Cluster, LoadError, Verdict};
use crate::model::Document;
use crate::yaml::Node;

/// Policies of any dialects, with their bindings, templates and exceptions, and the cluster that they see.
#[derive(Clone, Copy)]
pub struct Side<'s, 'a> {
    pub documents: &'s [&'a Document],
    pub cluster: &'a Cluster,
}

/// What to vary besides that which the policies read.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// Every field that the Pod Security Standards restrict.
    pub pod_security: bool,
}

/// One generated request.
pub struct Generated<'g, 'a> {
    pub request: &'g Request,
    pub admission: &'g Admission,
    /// With the Namespace and the other objects that the request needs.
    pub cluster: &'g Cluster,
    pub verdicts: &'g [Verdict<'a>],
}

/// Evaluates both sets on generated requests, and on the creation of each `given` manifest. The same input gives the
/// same result.
pub fn compare(
    before: &[&Document],
    after: &[&Document],
    cluster: &Cluster,
    given: &[Node],
) -> Result<Comparison, LoadError> {
    compare_sides([before, after].map(|documents| Side { documents, cluster }), given)
}

/// As [`compare`], where the objects that the policies look up may differ too.
pub fn compare_sides(sides: [Side; 2], given: &[Node]) -> Result<Comparison, LoadError> {
    Ok(comparing::compare(Bench::new(&sides, &Extras::default())?, given))
}

/// Calls `visit` once for each distinct request that is generated for some policies.
pub fn generate<'a>(
    side: Side<'_, 'a>,
    extras: &Extras,
    mut visit: impl FnMut(Generated<'_, 'a>),
) -> Result<(), LoadError> {
    search::search(&mut Bench::new(&[side], extras)?, &mut |_, trial, bench| {
        for (side, verdicts) in bench.sides.iter().zip(&trial.verdicts) {
            visit(Generated { request: &trial.request, admission: &trial.admission, cluster: &side.cluster, verdicts });
        }
    });
    Ok(())
}
