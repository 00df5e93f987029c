//! Suites of `gator verify`.

use std::sync::Arc;

use super::inputs::{Inputs, requester, text};
use super::{Case, Status, Suite, Tested};
use crate::apply::{Refusal, Resource, Secrets};
use crate::eval::{Admission, Cluster, LoadError, Outcome, Policies, Verdict};
use crate::kube::Operation;
use crate::lang::regex;
use crate::model::{Document, Header, Object};
use crate::source::words::count;
use crate::source::{Related, SourceFile};
use crate::yaml::{Node, Value};

const GROUP: &str = "test.gatekeeper.sh";

pub fn may_be_in(file: &SourceFile) -> bool {
    file.text().contains(GROUP) && file.text().contains("Suite")
}

fn is_skipped(node: &Node) -> bool {
    node.get("skip").as_bool() == Some(true)
}

/// Gives the reasons for which tests could not be run.
pub fn run(inputs: &Inputs, root: &Node, suite: &mut Suite) -> Vec<Refusal> {
    let header = Header::read(root);
    if header.group != GROUP || header.kind != "Suite" || is_skipped(root) {
        return Vec::new();
    }
    match inputs.fields(root, "apiVersion kind metadata skip tests[]") {
        Ok(root) => root.get("tests").items().iter().filter_map(|test| run_test(inputs, test, suite).err()).collect(),
        Err(error) => vec![error.into()],
    }
}

fn run_test(inputs: &Inputs, test: &Node, suite: &mut Suite) -> Result<(), Refusal> {
    let test = inputs.fields(test, "name template constraint expansion cases[] invalid skip")?;
    if is_skipped(&test) {
        return Ok(());
    }
    let name = text(test.get("name"));
    let case_at = |case: &Node| {
        Case::passed((&name, ""), text(case.get("name")), inputs.locate(case.headline(case.span).unwrap_or(case.span)))
    };
    let path = |key| match test.entry(key) {
        Some(entry) => inputs.path(&entry.value),
        None => Err(inputs.error(test.key_span("name"), format!("a test needs a `{key}`"))),
    };
    let paths = [path("template")?, path("constraint")?];
    let set = inputs.policies(&paths);
    if test.get("invalid").as_bool() == Some(true) {
        suite.cases.push(match set {
            Err(Refusal::Invalid(faults)) if faults.iter().all(|it| it.location.path() == paths[1]) => case_at(&test),
            Err(refusal) => return Err(refusal),
            Ok(_) => case_at(&test).ending(Status::Unsupported, "it needs Gatekeeper to refuse the constraint"),
        });
        return Ok(());
    }
    let set = set?;
    let documents: Vec<&Document> = set.documents.iter().map(Arc::as_ref).collect();
    let constraint = documents.iter().find(|it| matches!(it.object, Object::Constraint(_)));
    let constraint = constraint.ok_or_else(|| inputs.error(test.get("constraint").span, "this is no constraint"))?;
    let without_inventory = Policies::load(&documents, &inputs.cluster([]))?;
    let mut is_made_to_fail = false;
    for case in test.get("cases").items() {
        let case = inputs.fields(case, "name object inventory[] assertions[] skip")?;
        if is_skipped(&case) {
            continue;
        } else if test.get("expansion").is_present() {
            suite.cases.push(case_at(&case).ending(Status::Unsupported, "it needs the object to be expanded"));
            continue;
        }
        let inventory = inputs.resources(case.get("inventory").items())?;
        let cluster = inputs.cluster(inventory.iter().map(|it| &it.root));
        let (object, admission) = request(inputs, &case, &cluster)?;
        // Rego keeps the inventory that it first sees.
        let mut verdicts = match inventory.is_empty() {
            true => without_inventory.evaluate(&admission, &cluster),
            false => Policies::load(&documents, &cluster)?.evaluate(&admission, &cluster),
        };
        verdicts.retain(|it| std::ptr::eq(it.policy, *constraint) && it.finish.outcome > Outcome::Pass);
        let mut judged = judge(inputs, &case, &verdicts, case_at(&case))?;
        judged.message = Secrets::of(&admission).mask(&judged.message, inputs.file.text());
        if judged.status == Status::Failed {
            let at = verdicts.first().map_or(object.root.span, |verdict| verdict.finish.at);
            judged.related.push(Related { location: object.locate(at), message: "the object".to_owned() });
        }
        is_made_to_fail |= judged.status == Status::Passed && !verdicts.is_empty();
        suite.cases.push(judged);
    }
    suite.rules.push(Tested::new(constraint, "", is_made_to_fail));
    Ok(())
}

/// A case's object is created, unless it is a whole AdmissionReview.
fn request(inputs: &Inputs, case: &Node, cluster: &Cluster) -> Result<(Resource, Admission), LoadError> {
    let refuse = |message| inputs.error(case.key_span("object"), message);
    let name = case.entry("object").ok_or_else(|| refuse("a case needs an `object`"))?;
    let resources = <[Resource; 1]>::try_from(inputs.resources(std::slice::from_ref(&name.value))?);
    let [resource] = resources.map_err(|_| refuse("this file must hold exactly one object"))?;
    let header = Header::read(&resource.root);
    let review = match (header.group.as_str(), header.kind.as_str()) {
        ("admission.k8s.io", "AdmissionReview") => resource.root.get("request").clone(),
        _ => Node::map([("object", resource.root.clone())]),
    };
    let operation = Operation::parse(&text(review.get("operation"))).unwrap_or(Operation::Create);
    let old = review.get("oldObject");
    let subject =
        if operation == Operation::Delete || review.get("object").is_absent() { old } else { review.get("object") };
    if !subject.is_map() {
        return Err(refuse("this AdmissionReview has no object to review"));
    }
    let kind = (cluster.kind_of(subject), &*text(review.get("subResource")));
    let mut admission =
        Admission::new(cluster, kind, operation, (subject.clone(), Some(old)), requester(review.get("userInfo")));
    if old.is_map() && operation != Operation::Delete {
        admission.old_object = old.without_spans();
    }
    Ok((resource, admission))
}

/// The first assertion that does not hold fails the case.
fn judge(inputs: &Inputs, written: &Node, violations: &[Verdict], case: Case) -> Result<Case, LoadError> {
    if let Some(verdict) = violations.iter().find(|it| it.finish.outcome == Outcome::NotEvaluated) {
        return Ok(case.ending(Status::Unsupported, format!("it needs {}", verdict.finish.message)));
    } else if written.get("assertions").items().is_empty() {
        return Err(inputs.error(case.location.span, "a case needs at least one assertion"));
    }
    let messages = || violations.iter().map(|verdict| verdict.finish.message.as_str());
    for assertion in written.get("assertions").items() {
        let assertion = inputs.fields(assertion, "violations message")?;
        let (number, pattern) = (assertion.get("violations"), text(assertion.get("message")));
        let filter = regex(&pattern).map_err(|_| inputs.error(assertion.get("message").span, "this is no regex"))?;
        let found = messages().filter(|message| filter.is_match(message)).count();
        let (holds, expected) = match (&number.value, number.as_str()) {
            (Value::Absent | Value::Null | Value::Bool(true), _) | (_, Some("yes")) => {
                (found > 0, "a violation".into())
            }
            (Value::Bool(false), _) | (_, Some("no")) => (found == 0, "no violation".into()),
            (&Value::Int(exact @ 0..), _) => (found as i64 == exact, count(exact as usize, "violation")),
            _ => return Err(inputs.error(number.span, "`violations` must be `yes`, `no` or a count")),
        };
        if !holds {
            let matching = if pattern.is_empty() { String::new() } else { format!(" matching `{pattern}`") };
            let all: String = messages().map(|message| format!(" [{message}]")).collect();
            let location = inputs.locate(assertion.headline(assertion.span).unwrap_or(assertion.span));
            let message = format!("expected {expected}{matching}, but found {found}{all}");
            return Ok(Case { location, ..case }.ending(Status::Failed, message));
        }
    }
    Ok(case)
}
