//! What a comparison found.

use std::fmt;

use crate::eval::{Cluster, Outcome, Requester, Verdict};
use crate::kube::{Kind, Operation};
use crate::scope::USUAL_USER;
use crate::source::Text;
use crate::source::words::{on_one_line, rule_name};
use crate::yaml::{Node, to_yaml};

/// What a set of policies does with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Decision {
    Admitted,
    /// Admitted with a warning or a report.
    Reported,
    Denied,
    /// A rule that could change the decision was not evaluated.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    Real,
    /// Kyverno passed over the error of an element in a `foreach`, and the other side objects.
    SwallowedError,
    /// It takes a string that Kyverno reads as a glob or a quantity.
    Coercion,
}

/// A request as its sender would write it.
#[derive(Clone, Debug)]
pub struct Request {
    /// For a subresource, the kind of its parent.
    pub kind: Kind,
    pub subresource: Text,
    pub operation: Operation,
    /// Without the API server's defaults. On DELETE, what is deleted.
    pub object: Node,
    pub old_object: Option<Node>,
    pub requester: Requester,
    /// The labels and annotations that its Namespace needs, as a `metadata`.
    pub namespace: Option<Node>,
    /// The ConfigMaps, params and other objects that the policies look up and the cluster lacks.
    pub looked_up: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Judgement {
    pub decision: Decision,
    /// The policy and the rule that decided. Like the message, they are empty for an admitted request.
    pub policy: Text,
    pub rule: Text,
    pub message: String,
    /// The rule ended in an error, not in a failure.
    pub is_error: bool,
}

#[derive(Clone, Debug)]
pub struct Witness {
    pub request: Request,
    pub before: Judgement,
    pub after: Judgement,
}

#[derive(Clone, Debug)]
pub struct Difference {
    pub class: Class,
    /// The more lenient side lets an update by because the old object fails too.
    pub is_existing_violation: bool,
    pub witness: Witness,
}

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// The distinct requests that both sides were given, the unknown ones included.
    pub requests: usize,
    /// How many each side reported or denied.
    pub objected_before: usize,
    pub objected_after: usize,
    /// How many one side or both could not decide.
    pub unknown: usize,
    /// For one of those, the end of the sentence "it needs …".
    pub unknown_reason: Option<String>,
    /// By side, the policies and rules that objected to no generated request, and so were not put to the test.
    pub never_objected: [Vec<(Text, Text)>; 2],
    /// One for each class, pair of decisions and objecting rule. Real ones come first.
    pub differences: Vec<Difference>,
    /// The smallest request on which a rule of the first side ends in an error.
    pub error: Option<Witness>,
}

impl Comparison {
    pub fn real_differences(&self) -> impl Iterator<Item = &Witness> {
        self.differences.iter().filter(|it| it.class == Class::Real).map(|it| &it.witness)
    }
}

impl Decision {
    pub fn of(verdicts: &[Verdict]) -> Decision {
        Decision::decided_by(verdicts).0
    }

    pub(super) fn decided_by<'v, 'a>(verdicts: &'v [Verdict<'a>]) -> (Decision, Option<&'v Verdict<'a>>) {
        let is_unknown = |verdict: &Verdict| verdict.finish.outcome == Outcome::NotEvaluated;
        let by = |decision, test: &dyn Fn(&Verdict) -> bool| {
            verdicts.iter().find(|it| test(it)).map(|it| (decision, Some(it)))
        };
        by(Decision::Denied, &|it| it.denies())
            .or_else(|| by(Decision::Unknown, &|it| is_unknown(it) && it.blocking))
            .or_else(|| by(Decision::Reported, &|it| it.finish.outcome >= Outcome::Error))
            .or_else(|| by(Decision::Unknown, &is_unknown))
            .unwrap_or((Decision::Admitted, None))
    }

    pub fn objects(self) -> bool {
        matches!(self, Decision::Reported | Decision::Denied)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Decision::Admitted => "admitted",
            Decision::Reported => "reported",
            Decision::Denied => "denied",
            Decision::Unknown => "unknown",
        })
    }
}

impl Judgement {
    pub fn of(verdicts: &[Verdict]) -> Judgement {
        let (decision, verdict) = Decision::decided_by(verdicts);
        Judgement {
            decision,
            policy: verdict.map(|it| it.policy.written_name()).unwrap_or_default().into(),
            rule: verdict.map(|it| it.rule.clone()).unwrap_or_default(),
            message: verdict.map(|it| it.finish.message.clone()).unwrap_or_default(),
            is_error: verdict.is_some_and(|it| it.finish.outcome == Outcome::Error),
        }
    }
}

/// Such as "denied by `policy/rule`: message".
impl fmt::Display for Judgement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Judgement { decision, policy, rule, .. } = self;
        let message = on_one_line(&self.message);
        let name = rule_name(policy, rule);
        let why = match decision {
            Decision::Admitted => return write!(formatter, "{decision}"),
            Decision::Unknown => return write!(formatter, "{decision}: `{name}` needs {message}"),
            _ if self.is_error => ", with an error: ",
            _ if message.is_empty() => "",
            _ => ": ",
        };
        write!(formatter, "{decision} by `{name}`{why}{message}")
    }
}

impl Request {
    /// The creation of a manifest as it is, by the usual requester.
    pub fn creating(object: &Node, cluster: &Cluster) -> Request {
        Request {
            kind: cluster.kind_of(object),
            subresource: Text::default(),
            operation: Operation::Create,
            object: object.without_spans(),
            old_object: None,
            requester: Requester::authenticated(USUAL_USER, &[]),
            namespace: None,
            looked_up: Vec::new(),
        }
    }

    /// Its headline, with its objects indented below.
    pub fn describe(&self) -> String {
        let objects: String = self.to_yaml().lines().map(|line| format!("    {line}\n")).collect();
        format!("{}:\n{objects}", self.headline())
    }

    /// Such as "UPDATE of a Pod's `ephemeralcontainers`, by `alice`".
    pub fn headline(&self) -> String {
        let Request { kind, subresource, operation, requester, .. } = self;
        let article = if kind.name.starts_with(['A', 'E', 'I', 'O']) { "an" } else { "a" };
        let mut line = format!("{operation} of {article} {}", kind.name);
        line.extend((!subresource.is_empty()).then(|| format!("'s `{subresource}`")));
        let implied = Requester::authenticated(&requester.user, &[]);
        let mut who: Vec<String> = Vec::new();
        who.extend((requester.user != USUAL_USER).then(|| format!("`{}`", requester.user)));
        who.extend(
            requester.groups.iter().filter(|it| !implied.groups.contains(it)).map(|it| format!("a member of `{it}`")),
        );
        who.extend(
            requester.roles.iter().chain(&requester.cluster_roles).map(|it| format!("a holder of the role `{it}`")),
        );
        line.extend((!who.is_empty()).then(|| format!(", by {}", who.join(", "))));
        let is_unchanged = self.old_object.as_ref().is_some_and(|old| old.is_same_as(&self.object));
        line.extend(is_unchanged.then_some(", which changes nothing"));
        line
    }

    /// The Namespace that it needs, if it needs one.
    pub fn namespace_object(&self) -> Option<Node> {
        let name = self.object.at("metadata.namespace").as_str().unwrap_or("default");
        let metadata = super::case::merged(&Node::map([("name", name.into())]), self.namespace.as_ref()?);
        Some(Node::map([("apiVersion", "v1".into()), ("kind", "Namespace".into()), ("metadata", metadata)]))
    }

    /// Its object, and then the others that it takes, each under a comment.
    pub fn to_yaml(&self) -> String {
        let old = self
            .old_object
            .iter()
            .filter(|old| !old.is_same_as(&self.object))
            .map(|old| ("The old object", old.clone()));
        let others =
            self.namespace_object().into_iter().chain(self.looked_up.iter().cloned()).map(|it| ("In the cluster", it));
        let rest = old.chain(others).map(|(comment, object)| format!("--- # {comment}\n{}", to_yaml(&object)));
        [to_yaml(&self.object)].into_iter().chain(rest).collect()
    }
}

impl Witness {
    /// The request, its objects and both decisions. `names` are what the sides are called.
    pub fn describe(&self, [before, after]: [&str; 2]) -> String {
        format!("{}{before}: {}\n{after}: {}", self.request.describe(), self.before, self.after)
    }
}
