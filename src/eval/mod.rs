//! The verdict of a policy on a request.

mod admission;
pub mod assertion;
mod cluster;
mod gatekeeper;
mod kyverno;
mod mutation;
pub mod params;
pub mod payload;
pub mod pod_security;
pub mod program;
pub mod validating_policy;
mod vap;
mod verdict;

pub use admission::{Admission, Membership, Requester};
pub use cluster::{Cluster, Semantics};
pub use kyverno::{fits_pattern, with_variable};
pub use verdict::{Finish, Outcome, Verdict};

use crate::model::Document;
use crate::source::{Location, Text};

/// A policy, with its bindings, template or exceptions, that is ready for requests.
pub trait Evaluator<'a>: Sync {
    /// Adds a verdict for each of its rules that applies to the request.
    fn evaluate(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>);

    /// Its policy, and the names that its verdicts' rules can have, less those of copies for controllers.
    fn rules(&self) -> Vec<(&'a Document, Text)>;
}

/// Why a policy can't be evaluated at all.
#[derive(Clone, Debug)]
pub struct LoadError {
    pub location: Location,
    pub message: String,
}

/// What each dialect makes of the documents of a run.
pub type Loaded<'a> = Result<Vec<Box<dyn Evaluator<'a> + 'a>>, LoadError>;

/// The policies of a run.
pub struct Policies<'a> {
    evaluators: Vec<Box<dyn Evaluator<'a> + 'a>>,
    mutations: Vec<mutation::Mutation<'a>>,
}

impl<'a> Policies<'a> {
    pub fn load(documents: &[&'a Document], cluster: &Cluster) -> Result<Policies<'a>, LoadError> {
        let dialects = [
            kyverno::load(documents, cluster)?,
            vap::load(documents, cluster)?,
            validating_policy::load(documents, cluster)?,
            gatekeeper::load(documents, cluster)?,
            pod_security::load(documents, cluster)?,
        ];
        let evaluators = dialects.into_iter().flatten().collect();
        Ok(Policies { evaluators, mutations: mutation::load(documents, cluster) })
    }

    pub fn evaluate(&self, admission: &Admission, cluster: &Cluster) -> Vec<Verdict<'a>> {
        let mut verdicts = Vec::new();
        self.evaluators.iter().for_each(|evaluator| evaluator.evaluate(admission, cluster, &mut verdicts));
        self.mutations.iter().for_each(|mutation| mutation.cast_doubt(admission, &mut verdicts));
        verdicts
    }

    /// For requests that are taken to be past all mutations already.
    pub fn without_mutations(self) -> Policies<'a> {
        Policies { mutations: Vec::new(), ..self }
    }

    pub fn rules(&self) -> Vec<(&'a Document, Text)> {
        self.evaluators.iter().flat_map(|evaluator| evaluator.rules()).collect()
    }
}
