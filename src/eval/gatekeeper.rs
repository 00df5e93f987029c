//! Gatekeeper's constraints, with templates in CEL or Rego.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock, OnceLock};

use super::program::{Bindings, under};
use super::{Admission, Cluster, Evaluator, Finish, LoadError, Loaded, Membership, Outcome, Semantics, Verdict};
use crate::lang::cel::Dialect;
use crate::lang::{Fault, rego};
use crate::model::expansion::Expansion;
use crate::model::expression::Named;
use crate::model::gatekeeper::{ConstraintTemplate, Rego, TemplateCel, registered};
use crate::model::{Document, Object};
use crate::scope::Scope;
use crate::source::{Span, Text};
use crate::yaml::{Node, Value};

/// The variables that Gatekeeper gives every template.
static VARIABLES: LazyLock<[Named; 2]> = LazyLock::new(|| {
    [("anyObject", "object == null ? oldObject : object"), ("params", "params.?spec.?parameters.orValue(null)")]
        .map(|(name, text)| Named::read(&Node::map([("name", name.into()), ("expression", text.into())])))
});

/// As far as a CronJob is from a Pod, with room to spare. Gatekeeper refuses expansions that form a loop.
const MAX_EXPANSION_DEPTH: usize = 4;

struct Template<'a> {
    document: &'a Document,
    model: &'a ConstraintTemplate,
    /// Compiled when a request first matches.
    rules: OnceLock<Result<rego::Rules, Fault>>,
}

struct Constraint<'a> {
    document: &'a Document,
    template: Arc<Template<'a>>,
    /// The constraint with the defaults of its parameters.
    object: Node,
    scope: Scope,
    denies: bool,
    sees_sent: bool,
    /// Empty if it does not look at what they make.
    expansions: Vec<&'a Expansion>,
}

pub fn load<'a>(documents: &[&'a Document], cluster: &Cluster) -> Loaded<'a> {
    let template = |document: &&'a Document| {
        let Object::ConstraintTemplate(model) = &document.object else { return None };
        Some((model.kind.as_str()?, Arc::new(Template { document, model, rules: OnceLock::new() })))
    };
    let templates: HashMap<&str, Arc<Template>> = documents.iter().filter_map(template).collect();
    let expansion = |it: &&'a Document| if let Object::Expansion(it) = &it.object { Some(&**it) } else { None };
    let expansions: Vec<&Expansion> = documents.iter().filter_map(expansion).collect();
    let mut evaluators: Vec<Box<dyn Evaluator>> = Vec::new();
    for &document in documents {
        let Object::Constraint(model) = &document.object else { continue };
        let kind = document.header.kind.as_str();
        let template = templates.get(kind).cloned().ok_or_else(|| LoadError {
            location: document.locate(document.root().get("kind").span),
            message: format!("no ConstraintTemplate among the policies defines `{kind}`"),
        })?;
        let mut object = document.root().without_spans();
        let parameters = template.model.parameters_of(model);
        if parameters.is_present() {
            object = object.with_at(&["spec", "parameters"], parameters);
        }
        let scope = match cluster.semantics {
            Semantics::Cluster => model.scope().intersect(registered()),
            Semantics::TestTool => model.matched(),
        };
        let scope = scope.subtract(cluster.skipped_by_gatekeeper.clone());
        evaluators.push(Box::new(Constraint {
            document,
            template,
            object,
            scope,
            denies: !model.denies().is_no(),
            sees_sent: model.sees_sent(),
            expansions: if model.sees_expanded() { expansions.clone() } else { Vec::new() },
        }));
    }
    Ok(evaluators)
}

/// The request as Gatekeeper matches it, where that differs: by the kind that is sent, and in gator by the namespace
/// that is written.
fn as_seen(admission: &Admission, cluster: &Cluster) -> Option<Admission> {
    let subject = admission.subject();
    let is_unplaced = cluster.semantics == Semantics::TestTool && subject.at("metadata.namespace").is_absent();
    let namespaced = admission.kind.namespaced && !is_unplaced;
    let mut kind = match admission.subresource.is_empty() {
        true if namespaced == admission.kind.namespaced => return None,
        true => admission.kind.clone(),
        false => cluster.kind_of(subject),
    };
    let objects = (subject.clone(), Some(&admission.old_object));
    (kind.namespaced, kind.plural) = (namespaced, admission.kind.plural.clone());
    let kind = (kind, admission.subresource.as_str());
    Some(Admission::new(cluster, kind, admission.operation, objects, admission.requester.clone()))
}

impl Constraint<'_> {
    fn by_cel(&self, cel: &TemplateCel, admission: &Admission, cluster: &Cluster) -> Vec<Finish> {
        let bindings = Bindings::new(admission, cluster, Dialect::Kubernetes)
            .with_params(self.object.clone())
            .with_variables(&*VARIABLES);
        let mut failures = under(bindings.matches(&cel.conditions), || {
            bindings.failures(&cel.program, self.template.document, |_| false)
        });
        failures.retain(|finish| !(cel.ignores_errors && finish.outcome == Outcome::Error));
        failures
    }

    fn by_rego(&self, rego: &Rego, admission: &Admission, cluster: &Cluster) -> Result<Vec<Finish>, Fault> {
        let rules = self.template.rules.get_or_init(|| compile(rego, cluster)).as_ref().map_err(Fault::clone)?;
        let review = admission
            .review()
            .with("object", admission.subject().clone())
            .with("oldObject", admission.old_object.clone());
        let parameters = Some(self.object.at("spec.parameters")).filter(|it| !it.is_absent()).cloned();
        let input = Node::map([("review", review), ("parameters", parameters.unwrap_or(Value::Map([].into()).into()))]);
        let violation = |message: String| {
            let at = quoted_place(admission.subject(), &message);
            Finish::new(Outcome::Fail, message).at(at)
        };
        Ok(rules.violations(&input)?.into_iter().map(violation).collect())
    }
}

fn compile(rego: &Rego, cluster: &Cluster) -> Result<rego::Rules, Fault> {
    let sources: Option<Vec<&str>> =
        [&rego.module].into_iter().chain(rego.libraries.items()).map(Node::as_str).collect();
    let sources = sources.filter(|_| rego.libraries.is_complete()).ok_or_else(Fault::templated)?;
    let modules = sources.iter().filter_map(|source| rego::parse(source).ok());
    let mut reads_inventory = false;
    for reference in modules.flat_map(|module| module.references.into_iter().chain(module.imports)) {
        let steps: Vec<Option<&str>> = reference.steps.iter().map(|step| step.as_deref()).collect();
        let [Some("data"), Some("inventory"), rest @ ..] = &steps[..] else { continue };
        reads_inventory = true;
        let missing = match rest {
            [Some("cluster"), _, Some(kind), ..] | [Some("namespace"), _, _, Some(kind), ..] => {
                cluster.all(kind).is_empty().then(|| format!("the cluster's {kind} objects"))
            }
            _ => cluster.objects().next().is_none().then(|| "the cluster's objects".to_owned()),
        };
        if let Some(missing) = missing.filter(|_| cluster.semantics == Semantics::Cluster) {
            return Err(Fault::needs(format!("{missing}, for `data.inventory`")));
        }
    }
    let inventory = reads_inventory.then(|| ("inventory", inventory(cluster)));
    rego::Rules::compile(&sources, !rego.version_1.is_no(), &Node::map(inventory))
}

fn inventory(cluster: &Cluster) -> Node {
    let placed = cluster.objects().map(|object| {
        let text = |path| object.at(path).as_str().unwrap_or_default();
        let place = match text("metadata.namespace") {
            "" if cluster.semantics == Semantics::Cluster && cluster.kind_of(object).namespaced => {
                vec!["namespace", "default"]
            }
            "" => vec!["cluster"],
            namespace => vec!["namespace", namespace],
        };
        ([place, ["apiVersion", "kind", "metadata.name"].map(text).into()].concat(), object)
    });
    nested(&placed.collect::<BTreeMap<_, _>>().into_iter().collect::<Vec<_>>(), 0)
}

/// Objects that are sorted by their keys, as maps from the key at `depth` on.
fn nested(objects: &[(Vec<&str>, &Node)], depth: usize) -> Node {
    match objects {
        [(keys, object)] if keys.len() == depth => (*object).clone(),
        _ => Node::map(
            objects
                .chunk_by(|left, right| left.0[depth] == right.0[depth])
                .map(|group| (group[0].0[depth], nested(group, depth + 1))),
        ),
    }
}

/// The longest string of the resource that a message has as a whole word. Its metadata comes last.
fn quoted_place(resource: &Node, message: &str) -> Span {
    let is_edge = |next: Option<char>| next.is_none_or(|it| !it.is_alphanumeric() && !"-_/".contains(it));
    let is_quoted = |text: &str| {
        let is_whole = |at: usize| {
            is_edge(message[..at].chars().next_back()) && is_edge(message[at + text.len()..].chars().next())
        };
        text.len() > 1 && message.match_indices(text).any(|(at, _)| is_whole(at))
    };
    let mut best = (false, 0, Span::EMPTY);
    for entry in resource.entries().iter().filter(|entry| !matches!(entry.key.as_str(), "apiVersion" | "kind")) {
        entry.value.walk(&mut |node| {
            let Some(text) = node.as_str().filter(|text| node.span != Span::EMPTY && is_quoted(text)) else { return };
            let rank = (entry.key.value != "metadata", text.len());
            if rank > (best.0, best.1) {
                best = (rank.0, rank.1, node.span);
            }
        });
    }
    best.2
}

impl<'a> Constraint<'a> {
    fn judge_expanded(&self, parent: &Admission, cluster: &Cluster, depth: usize, verdicts: &mut Vec<Verdict<'a>>) {
        for expansion in self.expansions.iter().filter(|_| depth < MAX_EXPANSION_DEPTH && parent.subresource.is_empty())
        {
            let Some(made) = expansion.expand(&parent.kind, parent.subject()) else { continue };
            let made = made.with_at(&["metadata", "namespace"], parent.namespace.clone().into());
            let kind = (cluster.kind_of(&made), "");
            let admission = Admission::new(cluster, kind, parent.operation, (made, None), parent.requester.clone());
            let first = verdicts.len();
            self.judge(&admission, cluster, verdicts);
            self.judge_expanded(&admission, cluster, depth + 1, verdicts);
            if let Some(action) = expansion.action.as_str().filter(|it| !it.is_empty()) {
                verdicts[first..].iter_mut().for_each(|verdict| verdict.blocking = action == "deny");
            }
        }
    }

    fn judge(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>) {
        let membership = admission.membership_of_either(&self.scope);
        let mut finishes = match (&self.template.model.cel, &self.template.model.rego) {
            _ if membership == Membership::Outside => return,
            (Some(cel), _) => self.by_cel(cel, admission, cluster),
            (None, Some(rego)) => self.by_rego(rego, admission, cluster).unwrap_or_else(|fault| vec![fault.into()]),
            (None, None) => vec![Fault::needs("a template with Rego or CEL").into()],
        };
        finishes.extend(finishes.is_empty().then(Finish::pass));
        verdicts.extend(finishes.into_iter().filter_map(|finish| finish.given(&membership)).map(|finish| Verdict {
            policy: self.document,
            rule: Text::default(),
            blocking: self.denies,
            finish: finish.caused_by(self.document, self.document.name_span()),
            exceptions: Vec::new(),
        }));
    }
}

impl<'a> Evaluator<'a> for Constraint<'a> {
    fn evaluate(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>) {
        let seen = as_seen(admission, cluster);
        let admission = seen.as_ref().unwrap_or(admission);
        if self.sees_sent {
            self.judge(admission, cluster, verdicts);
        }
        self.judge_expanded(admission, cluster, 0, verdicts);
    }

    fn rules(&self) -> Vec<(&'a Document, Text)> {
        vec![(self.document, Text::default())]
    }
}
