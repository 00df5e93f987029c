//! Suites of `kyverno test`.

mod expectation;
mod values;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use expectation::{Expectation, Target};
use values::{Choice, Values};

use super::inputs::{Inputs, text};
use super::{Case, Status, Suite, Tested};
use crate::apply::{Refusal, Resource, Secrets};
use crate::eval::{Cluster, LoadError, Outcome, Policies, Verdict, validating_policy};
use crate::lang::jmespath::with_floats;
use crate::model::{Document, Header, Object};
use crate::source::{Related, Span, Text};
use crate::yaml::{self, Node};

const FIELDS: &str = "apiVersion kind metadata name policies[] resources[] jsonPayload targetResources[] variables \
    paramResources[] userinfo results[] checks[] values exceptions[] context clusterResources[]";

struct Run<'a> {
    inputs: &'a Inputs<'a>,
    documents: &'a [&'a Document],
    policies: Policies<'a>,
    cluster: Cluster,
    values: Values,
    resources: Vec<Resource>,
    by_name: HashMap<Text, Vec<usize>>,
    /// With its name.
    payload: Option<(Text, Node)>,
    /// By resource and values. A policy of the CEL family has no values.
    verdicts: HashMap<(usize, Option<Choice>), Vec<Verdict<'a>>>,
}

pub fn run(inputs: &Inputs, root: &Node, suite: &mut Suite) -> Result<(), Refusal> {
    let test = inputs.fields(root, FIELDS)?;
    let list = |key| test.get(key).items();
    let expectations = list("results").iter().map(|it| Expectation::read(inputs, it)).collect::<Result<Vec<_>, _>>()?;
    if list("policies").is_empty() {
        return Err(inputs.error(test.key_span("policies"), "it names no `policies`").into());
    }
    let exceptions = inputs.paths(list("exceptions"))?;
    let set = inputs.policies(&[inputs.paths(list("policies"))?, exceptions.clone()].concat())?;
    let counts = |document: &&Document| {
        !matches!(document.object, Object::Exception(_) | Object::CelException(_))
            || exceptions.iter().any(|path| document.file.path().starts_with(path))
    };
    let documents: Vec<&Document> = set.documents.iter().map(Arc::as_ref).filter(counts).collect();
    let (values, resources) = (Values::read(inputs, &test)?, resources(inputs, list("resources"))?);
    let cluster = cluster(inputs, &test, &values, &resources)?;
    let mut by_name: HashMap<Text, Vec<usize>> = HashMap::new();
    for (index, resource) in resources.iter().enumerate() {
        by_name.entry(text(resource.root.at("metadata.name"))).or_default().push(index);
    }
    let (policies, payload) = (Policies::load(&documents, &cluster)?, payload(inputs, test.get("jsonPayload"))?);
    let (documents, verdicts) = (&documents[..], HashMap::new());
    let mut run = Run { inputs, documents, policies, cluster, values, resources, by_name, payload, verdicts };
    expectations.iter().for_each(|expectation| run.check(expectation, suite));
    for check in list("checks") {
        let case = Case::passed(("checks", ""), "", inputs.locate(check.headline(check.span).unwrap_or(check.span)));
        suite.cases.push(case.ending(Status::Unsupported, "assertions on Kyverno's own responses are not run"));
    }
    let rules = run.policies.rules().into_iter().filter(|(document, rule)| can_be_made_to_fail(document, rule));
    suite.rules.extend(rules.map(|(document, rule)| Tested::new(document, &rule, false)));
    Ok(())
}

fn can_be_made_to_fail(document: &Document, name: &str) -> bool {
    match &document.object {
        Object::KyvernoPolicy(policy) => {
            policy.rules.iter().any(|rule| rule.name.as_str() == Some(name) && rule.validate().is_some())
        }
        Object::CelPolicy(_) => !document.header.kind.contains("Image"),
        _ => false,
    }
}

/// As the Kyverno CLI reads them: each in a namespace, and of those with one identity only the first.
fn resources(inputs: &Inputs, names: &[Node]) -> Result<Vec<Resource>, LoadError> {
    let (mut resources, mut seen) = (inputs.resources(names)?, HashSet::new());
    resources.retain_mut(|Resource { root, .. }| {
        if text(root.at("metadata.namespace")).is_empty() {
            *root = root.with_at(&["metadata", "namespace"], "default".into());
        }
        let Header { group, kind, .. } = Header::read(root);
        seen.insert([group, kind, text(root.at("metadata.namespace")), text(root.at("metadata.name"))])
    });
    Ok(resources)
}

fn cluster(inputs: &Inputs, test: &Node, values: &Values, resources: &[Resource]) -> Result<Cluster, LoadError> {
    let roots = |names: &[Node]| Ok::<Vec<_>, _>(inputs.resources(names)?.into_iter().map(|it| it.root).collect());
    let mut objects = roots(test.get("paramResources").items())?;
    let context =
        inputs.open(test.get("context"), |inputs, root| inputs.fields(root.get("spec"), "resources[] images[]"))?;
    objects.extend_from_slice(context.get("resources").items());
    for name in test.get("clusterResources").items() {
        let spec = inputs.open(name, |_, root| Ok(root.get("spec").clone()))?;
        let crds = spec.get("crds").map_children(|crd| Node { span: name.span, ..crd.clone() });
        objects.extend(roots(crds.items())?.into_iter().chain(spec.get("resources").items().iter().cloned()));
    }
    let is_served = !test.get("clusterResources").items().is_empty();
    let served = resources.iter().map(|resource| &resource.root).filter(|_| is_served);
    let mut cluster = inputs.cluster(served.chain(&objects).chain(&values.namespaces));
    cluster.serves_context = is_served;
    cluster.images.extend(context.get("images").items().iter().map(|data| (text(data.get("image")), data.clone())));
    Ok(cluster)
}

fn payload(inputs: &Inputs, name: &Node) -> Result<Option<(Text, Node)>, LoadError> {
    if name.is_absent() {
        return Ok(None);
    }
    let stream = yaml::parse_data(inputs.read(name)?.text());
    match stream.trees.first().filter(|_| stream.problems.is_empty()) {
        Some(tree) => Ok(Some((text(name), with_floats(&tree.root)))),
        None => Err(inputs.error(name.span, "this payload is not JSON or YAML")),
    }
}

impl<'a> Run<'a> {
    fn check(&mut self, expectation: &Expectation, suite: &mut Suite) {
        let inputs = self.inputs;
        let case = |resource: &str, span: Span| {
            Case::passed((&expectation.policy, &expectation.rule), resource, inputs.locate(span))
        };
        let target = expectation.target(self.documents);
        if let (Ok(target), Some((name, payload))) = (&target, &self.payload)
            && let Some(verdict) =
                validating_policy::on_payload(target.document, self.documents, payload, &self.cluster)
        {
            let judged = expectation.judge(case(name, expectation.span), Some(&verdict));
            suite.rules.push(Tested::new(target.document, "", is_made_to_fail(&judged, &verdict)));
            return suite.cases.push(judged);
        }
        for named in expectation.resources(&self.resources, |name| self.by_name.get(name).cloned().unwrap_or_default())
        {
            match &target {
                Err((status, message)) => suite.cases.push(case(&named.name, named.span).ending(*status, message)),
                Ok(_) if named.found.is_empty() => {
                    let missing = case(&named.name, named.span);
                    suite.cases.push(missing.ending(Status::Failed, "the suite has no such resource"))
                }
                Ok(target) => {
                    for &index in &named.found {
                        let root = &self.resources[index].root;
                        let id = ["kind", "metadata.namespace", "metadata.name"].map(|path| text(root.at(path)));
                        self.check_one(expectation, target, index, case(&id.join("/"), named.span), suite);
                    }
                }
            }
        }
    }

    fn check_one(&mut self, expectation: &Expectation, target: &Target, index: usize, case: Case, suite: &mut Suite) {
        let (resource, Target { document, rule }) = (&self.resources[index], target);
        let choice = (!rule.is_empty()).then(|| self.values.choose(document.written_name(), rule, &resource.root));
        let request = || match choice {
            Some(choice) => self.values.request(&resource.root, choice, &self.cluster),
            None => self.values.plain_request(&resource.root, &self.cluster),
        };
        let verdicts = self.verdicts.entry((index, choice));
        let verdicts = verdicts.or_insert_with(|| self.policies.evaluate(&request(), &self.cluster));
        let verdict = expectation.verdict(target, verdicts);
        let mut case = expectation.judge(case, verdict);
        if let Some(verdict) = verdict.filter(|verdict| is_made_to_fail(&case, verdict)) {
            suite.rules.push(Tested::new(document, if rule.is_empty() { &verdict.rule } else { rule }, true));
        } else if case.status != Status::Passed {
            case.message = Secrets::of(&request()).mask(&case.message, document.file.text());
            let mut relate = |location, message: &str| case.related.push(Related { location, message: message.into() });
            relate(self.inputs.locate(expectation.span), "expected here");
            relate(resource.locate(verdict.map_or(Span::EMPTY, |it| it.finish.at)), "the resource");
            let cause = verdict.and_then(|it| it.finish.cause.clone());
            relate(cause.unwrap_or_else(|| Tested::new(document, rule, false).location), "the rule");
        }
        suite.cases.push(case);
    }
}

fn is_made_to_fail(case: &Case, verdict: &Verdict) -> bool {
    case.status == Status::Passed && verdict.finish.outcome == Outcome::Fail
}
