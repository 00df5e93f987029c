//! Runs a policy's CEL on a request.

use std::cell::{Cell, OnceCell};
use std::cmp::Reverse;

use jiff::Timestamp;

use super::{Admission, Cluster, Finish, Membership, Outcome, params};
use crate::lang::cel::{self, Dialect, Evaluated, Expr, Interpreter, Query, Value, World};
use crate::lang::{Fault, Meter};
use crate::model::Document;
use crate::model::expression::{Expression, Named, Program, Validation};
use crate::model::field::List;
use crate::source::Text;
use crate::yaml::{self, Node};

const MAX_MESSAGE_BYTES: usize = 5 * 1024;

/// What the names in an expression stand for.
#[derive(Clone)]
pub struct Bindings<'a> {
    admission: Option<&'a Admission>,
    cluster: &'a Cluster,
    dialect: Dialect,
    /// These come before what the request gives.
    given: Vec<(&'static str, Node)>,
    /// Variables that the engine defines before the policy's own.
    built_in: &'a [Named],
    policy_namespace: Option<&'a str>,
    review: OnceCell<Node>,
}

/// The bindings, with the variables of one program.
struct Run<'a> {
    bindings: &'a Bindings<'a>,
    variables: &'a [Named],
    read_unknown_namespace: Cell<bool>,
}

impl<'a> Bindings<'a> {
    pub fn new(admission: &'a Admission, cluster: &'a Cluster, dialect: Dialect) -> Bindings<'a> {
        Bindings { admission: Some(admission), dialect, ..Bindings::without_request(cluster) }
    }

    /// For Kyverno's JSON mode.
    pub fn without_request(cluster: &'a Cluster) -> Bindings<'a> {
        let (given, review) = (Vec::new(), OnceCell::new());
        Bindings {
            admission: None,
            cluster,
            dialect: Dialect::Kyverno,
            given,
            built_in: &[],
            policy_namespace: None,
            review,
        }
    }

    /// Binds or replaces a name such as `object`, `oldObject` or `request`.
    pub fn with(mut self, name: &'static str, value: Node) -> Bindings<'a> {
        self.given.push((name, value));
        self
    }

    pub fn with_params(self, params: Node) -> Bindings<'a> {
        self.with("params", params)
    }

    pub fn with_variables(self, built_in: &'a [Named]) -> Bindings<'a> {
        Bindings { built_in, ..self }
    }

    /// For a namespaced policy, whose lookups name no namespace.
    pub fn within(self, policy_namespace: Option<&'a str>) -> Bindings<'a> {
        Bindings { policy_namespace, ..self }
    }

    fn start<'r>(&'r self, variables: &'r [Named]) -> Run<'r> {
        Run { bindings: self, variables, read_unknown_namespace: Cell::new(false) }
    }

    /// The value of one expression.
    pub fn value(&self, expression: &Expression, variables: &[Named]) -> Evaluated {
        let (run, meter) = (self.start(variables), Meter::default());
        run.value(&mut Interpreter::new(&run, &meter), expression)
    }

    /// A condition that is false outweighs any that has an error.
    pub fn conditions_hold(&self, conditions: &[Named]) -> Result<bool, Fault> {
        let holds = |condition: &Named| self.value(&condition.expression, &[])?.as_bool();
        cel::all(conditions.iter().map(holds))
    }

    /// The same, for a list to which a template may add.
    pub fn matches(&self, conditions: &List<Named>) -> Result<bool, Fault> {
        cel::all([self.conditions_hold(conditions), conditions.complete.then_some(true).ok_or_else(Fault::templated)])
    }

    /// The first validation that fails or has an error. One that can't be evaluated counts only if there is none.
    pub fn run(&self, program: &Program, document: &Document) -> Finish {
        decisive(self.failures(program, document, |finish| finish.outcome >= Outcome::Error))
    }

    /// The first of the audit annotations that has an error.
    pub fn annotation_error(&self, program: &Program, document: &Document) -> Option<Finish> {
        program.audit_annotations.iter().find_map(|expression| match self.value(expression, &program.variables) {
            Err(fault @ Fault::Error(_)) => Some(Finish::from(fault).caused_by(document, expression.node.span)),
            _ => None,
        })
    }

    /// The validations that don't pass, up to the first that `is_last`.
    pub fn failures(&self, program: &Program, document: &Document, is_last: impl Fn(&Finish) -> bool) -> Vec<Finish> {
        let (run, meter) = (self.start(&program.variables), Meter::default());
        let (mut interpreter, mut failures) = (Interpreter::new(&run, &meter), Vec::new());
        if !program.validations.complete || !program.variables.complete {
            return vec![Fault::templated().into()];
        }
        for (index, validation) in program.validations.iter().enumerate() {
            let value = run.value(&mut interpreter, &validation.expression);
            let at = meter.last_read();
            let finish = match value {
                Ok(Value::Bool(true)) => continue,
                _ if validation.node.conditional => Fault::templated().into(),
                Ok(Value::Bool(false)) => Finish::new(Outcome::Fail, run.message(&mut interpreter, validation, index)),
                Ok(_) => Finish::new(Outcome::Error, "the expression does not give a boolean"),
                Err(fault) => fault.into(),
            };
            failures.push(finish.at(at).caused_by(document, validation.expression.node.span));
            if failures.last().is_some_and(&is_last) {
                break;
            }
        }
        failures
    }
}

/// The failures that `run` finds, as far as the match conditions let it run.
pub fn under(conditions: Result<bool, Fault>, run: impl FnOnce() -> Vec<Finish>) -> Vec<Finish> {
    match conditions {
        Ok(true) => run(),
        Ok(false) => vec![Finish::new(Outcome::Skip, "a match condition is false")],
        Err(Fault::Needs(what)) => {
            let unsure = Membership::Unsure(what);
            run().into_iter().filter_map(|finish| finish.given(&unsure)).collect()
        }
        Err(fault) => vec![fault.into()],
    }
}

/// The first failure or error, or else the first of the weightiest outcome. Nothing at all is a pass.
pub fn decisive(finishes: impl IntoIterator<Item = Finish>) -> Finish {
    finishes.into_iter().min_by_key(|finish| Reverse(finish.outcome.min(Outcome::Error))).unwrap_or_else(Finish::pass)
}

fn tree(expression: &Expression) -> Evaluated<&Expr> {
    match expression.parsed() {
        Some(Ok(tree)) => Ok(tree),
        Some(Err(error)) if error.is_limit => Err(Fault::needs("a shorter or flatter expression")),
        Some(Err(error)) => Err(Fault::error(format!("the expression does not parse: {}", error.message))),
        None if expression.node.is_unknown() => Err(Fault::templated()),
        None => Err(Fault::error("the expression is missing")),
    }
}

impl Run<'_> {
    fn value<'r>(&self, interpreter: &mut Interpreter<'r>, expression: &'r Expression) -> Evaluated {
        interpreter.evaluate(tree(expression)?).map_err(|fault| match self.bindings.admission {
            Some(admission) if self.read_unknown_namespace.get() && fault == Fault::templated() => {
                Fault::needs(format!("the Namespace `{}`", admission.namespace))
            }
            _ => fault,
        })
    }

    fn message<'r>(&self, interpreter: &mut Interpreter<'r>, validation: &'r Validation, index: usize) -> String {
        let is_kyverno = self.bindings.dialect == Dialect::Kyverno;
        let computed = self.value(interpreter, &validation.message_expression);
        let computed = computed.as_ref().ok().and_then(|value| value.as_str().ok()).map(str::trim);
        let computed = computed.filter(|text| is_kyverno || text.len() <= MAX_MESSAGE_BYTES && !text.contains('\n'));
        let written = validation.node.get("message").as_str().map(str::trim);
        match computed.into_iter().chain(written).find(|text| !text.is_empty()) {
            Some(message) => message.to_owned(),
            None if is_kyverno => format!("CEL expression validation failed at index {index}"),
            None => format!("failed expression: {}", validation.expression.node.as_str().unwrap_or_default().trim()),
        }
    }

    fn namespace_object(&self, admission: &Admission) -> Node {
        let cluster = self.bindings.cluster;
        if !admission.kind.namespaced {
            return Node::NULL;
        }
        let namespace = cluster.namespace(&admission.namespace);
        if cluster.knows_namespace(&admission.namespace) {
            return namespace;
        }
        self.read_unknown_namespace.set(true);
        let open = |node: &Node| Node { open: true, ..node.clone() };
        let metadata = open(namespace.get("metadata")).with("labels", open(namespace.at("metadata.labels")));
        open(&namespace).with("metadata", metadata.with("annotations", yaml::Value::Unknown))
    }
}

impl World for Run<'_> {
    fn dialect(&self) -> Dialect {
        self.bindings.dialect
    }

    fn global(&self, name: &str) -> Option<Evaluated> {
        if let Some((_, node)) = self.bindings.given.iter().rfind(|(given, _)| *given == name) {
            return Some(Value::of(node));
        }
        let admission = self.bindings.admission?;
        Some(match name {
            "object" => Value::of(&admission.object),
            "oldObject" => Value::of(&admission.old_object),
            "request" => Value::of(self.bindings.review.get_or_init(|| admission.review())),
            "namespaceObject" => Value::of(&self.namespace_object(admission)),
            "params" => Ok(Value::Null),
            "authorizer" => Err(Fault::needs("the cluster's authorizer")),
            _ => return None,
        })
    }

    fn definition(&self, name: &str) -> Option<Evaluated<&Expr>> {
        let variable =
            self.bindings.built_in.iter().chain(self.variables).rfind(|it| it.name.as_str() == Some(name))?;
        Some(tree(&variable.expression))
    }

    fn now(&self) -> Timestamp {
        self.bindings.cluster.now
    }

    fn defaults_on_error(&self) -> bool {
        self.bindings.dialect == Dialect::Kyverno && self.bindings.cluster.kyverno() >= 19
    }

    fn is_namespaced_policy(&self) -> bool {
        self.bindings.policy_namespace.is_some()
    }

    fn image(&self, reference: &str) -> Option<&Node> {
        self.bindings.cluster.images.get(reference)
    }

    fn objects(&self, query: &Query) -> Evaluated<Vec<Node>> {
        let namespace = query.namespace.or(self.bindings.policy_namespace);
        params::answer(self.bindings.cluster, &Query { namespace, ..*query })
    }

    fn plural(&self, api_version: &str, kind: &str) -> Evaluated<Text> {
        Ok(params::kind_named(self.bindings.cluster, api_version, kind).plural)
    }
}
