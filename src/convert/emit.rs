//! Writes a draft as the documents of its dialect.

use super::cel::{Cel, Checker, hoist, print, tidy};
use super::draft::{Binding, Draft, Exception, Kept};
use super::lanes::ResourceRule;
use super::matching::Requirement;
use super::{Dialect, Job};
use crate::model::kyverno::AUTOGEN_ANNOTATION;
use crate::source::Text;
use crate::yaml::Node;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const KYVERNO: &str = "policies.kyverno.io/v1";

/// A map without the entries that have nothing in them.
fn filled<'k>(entries: impl IntoIterator<Item = (&'k str, Node)>) -> Node {
    let is_empty =
        |value: &Node| !value.is_present() || (value.is_list() || value.is_map()) && value.children().next().is_none();
    Node::map(entries.into_iter().filter(|(_, value)| !is_empty(value)))
}

fn document(api_version: &str, kind: &str, metadata: Node, spec: Node) -> Node {
    Node::map([("apiVersion", api_version.into()), ("kind", kind.into()), ("metadata", metadata), ("spec", spec)])
}

fn metadata(name: &str, source: &Node, keeps_namespace: bool) -> Node {
    let annotations = source
        .get("annotations")
        .without(AUTOGEN_ANNOTATION)
        .without("kubectl.kubernetes.io/last-applied-configuration");
    let namespace = if keeps_namespace { source.get("namespace").clone() } else { Node::NULL };
    filled([
        ("name", name.into()),
        ("namespace", namespace),
        ("labels", source.get("labels").clone()),
        ("annotations", annotations),
    ])
}

fn selector(requirements: &[Requirement]) -> Node {
    let entry = |Requirement { key, values, is_negative }: &Requirement| {
        let operator =
            [["In", "NotIn"], ["Exists", "DoesNotExist"]][usize::from(values.is_empty())][usize::from(*is_negative)];
        filled([
            ("key", key.clone().into()),
            ("operator", operator.into()),
            ("values", Node::list(values.iter().cloned())),
        ])
    };
    filled([("matchExpressions", Node::list(requirements.iter().map(entry)))])
}

/// The namespace selectors of both have to hold.
fn overlaid(generated: &Node, Kept(kept): &Kept) -> Node {
    const PATH: [&str; 2] = ["namespaceSelector", "matchExpressions"];
    let [own, added] = [kept, generated].map(|constraints| constraints.get(PATH[0]).get(PATH[1]).items());
    let rest = generated.without(PATH[0]);
    let all = kept.entries().iter().fold(rest, |all, entry| all.with(&entry.key, entry.value.clone()));
    if added.is_empty() { all } else { all.with_at(&PATH, Node::list([own, added].concat())) }
}

fn resource_rule(rule: &ResourceRule) -> Node {
    Node::map([
        ("apiGroups", Node::list(rule.groups.iter().cloned())),
        ("apiVersions", Node::list([rule.version.clone()])),
        ("operations", Node::list(rule.operations.iter().map(|operation| operation.name()))),
        ("resources", Node::list(rule.resources.iter().cloned())),
    ])
}

fn named<'c>(expressions: impl IntoIterator<Item = &'c (Text, Cel)>) -> Node {
    let entry = |(name, cel): &(Text, Cel)| {
        Node::map([("name", name.clone().into()), ("expression", print(cel, Checker::None).into())])
    };
    Node::list(expressions.into_iter().map(entry))
}

impl Draft {
    /// Its variables, and each validation's test and message, then each annotation's key and value, as they are printed.
    pub fn expressions(&self) -> (Vec<(Text, Cel)>, Vec<[Cel; 2]>) {
        let both =
            self.validations.iter().flat_map(|it| [tidy(&it.passes), it.message.as_ref().map_or("".into(), tidy)]);
        let both = both.chain(self.annotations.iter().flat_map(|(key, value)| [key.as_str().into(), value.clone()]));
        let (mut expressions, mut variables) = (both.collect::<Vec<Cel>>(), self.variables.clone());
        hoist(&mut expressions, &mut variables);
        (variables, expressions.as_chunks().0.to_vec())
    }
}

pub fn documents(job: &Job, draft: &Draft, name: &str) -> Vec<Node> {
    let (shape, is_vap) = (&draft.shape, job.dialect == Dialect::Vap);
    let checker = if is_vap { Checker::Schemas } else { Checker::None };
    let (variables, expressions) = draft.expressions();
    let annotations = Node::list(expressions[draft.validations.len()..].iter().map(|[key, value]| {
        Node::map([("key", key.as_str().unwrap_or_default().into()), ("valueExpression", print(value, checker).into())])
    }));
    let validations = draft.validations.iter().zip(expressions).map(|(validation, [passes, message])| {
        let message = match message.as_str() {
            Some("") => ("message", Node::NULL),
            Some(text) => ("message", text.into()),
            None => ("messageExpression", print(&message, checker).into()),
        };
        filled(
            [("expression", print(&passes, checker).into()), message]
                .into_iter()
                .chain(validation.fields.iter().cloned()),
        )
    });
    let constraints = filled([
        ("resourceRules", Node::list(shape.resources.iter().map(resource_rule))),
        ("namespaceSelector", selector(&shape.namespaces)),
    ]);
    let constraints = shape.constraints.iter().fold(constraints, |generated, kept| overlaid(&generated, kept));
    let conditions: Vec<(Text, Cel)> = shape.conditions.iter().map(|(name, cel)| (name.clone(), tidy(cel))).collect();
    let failure_policy = ("failurePolicy", if shape.ignores_errors { "Ignore" } else { "Fail" }.into());
    let logic = [
        ("matchConstraints", constraints),
        ("matchConditions", named(&conditions)),
        ("variables", named(&variables)),
        ("validations", Node::list(validations)),
        ("auditAnnotations", annotations),
    ];
    let source = &job.document.meta.node;
    if is_vap {
        let param_kind = ("paramKind", shape.params.as_ref().map_or(Node::NULL, |params| params.kind.clone()));
        let spec = filled([failure_policy, param_kind].into_iter().chain(logic));
        let bindings = (0..shape.bindings.len()).map(|index| binding(draft, index, name, source));
        return std::iter::once(document(ADMISSION, job.dialect.kind(), metadata(name, source, false), spec))
            .chain(bindings)
            .collect();
    }
    let is_namespaced = job.document.header.kind == "Policy";
    let kind = if is_namespaced { "NamespacedValidatingPolicy" } else { job.dialect.kind() };
    let actions = ("validationActions", Node::list(shape.bindings.iter().flat_map(|it| it.actions.iter().copied())));
    let mut spec = filled(
        [actions, failure_policy].into_iter().chain(kyverno_settings(job.document.root().get("spec"))).chain(logic),
    );
    // Kyverno would copy such a policy for controllers.
    if matches!(&shape.resources[..], [rule] if rule.resources == ["pods"]) {
        spec = spec.with_at(&["autogen", "podControllers", "controllers"], Node::list::<Node>([]));
    }
    let exceptions = shape.exceptions.iter().map(|it| exception(job, it, (kind, name)));
    std::iter::once(document(KYVERNO, kind, metadata(name, source, is_namespaced), spec)).chain(exceptions).collect()
}

fn kyverno_settings(spec: &Node) -> [(&'static str, Node); 2] {
    let switched_off = |key| {
        (key, if spec.get(key).as_bool() == Some(false) { Node::map([("enabled", false.into())]) } else { Node::NULL })
    };
    let timeout =
        spec.at("webhookConfiguration.timeoutSeconds").as_int().or(spec.get("webhookTimeoutSeconds").as_int());
    [
        ("evaluation", filled(["admission", "background"].map(switched_off))),
        ("webhookConfiguration", filled(timeout.map(|seconds| ("timeoutSeconds", seconds.into())))),
    ]
}

fn binding(draft: &Draft, index: usize, policy: &str, source: &Node) -> Node {
    let all = &draft.shape.bindings;
    let Binding { actions, namespaces } = &all[index];
    let action = actions.first().map(|action| action.to_lowercase()).unwrap_or_default();
    let name = match all[..index].iter().filter(|earlier| earlier.actions == *actions).count() {
        _ if all.len() == 1 => policy.to_owned(),
        0 => format!("{policy}-{action}"),
        earlier => format!("{policy}-{action}-{}", earlier + 1),
    };
    let spec = filled([
        ("policyName", policy.into()),
        ("validationActions", Node::list(actions.iter().copied())),
        ("paramRef", draft.shape.params.as_ref().map_or(Node::NULL, |params| params.reference.clone())),
        ("matchResources", filled([("namespaceSelector", selector(namespaces))])),
    ]);
    document(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        metadata(&name, &source.without("annotations"), false),
        spec,
    )
}

/// It keeps the labels and annotations that hold the expiry and the reason.
fn exception(job: &Job, exception: &Exception, (kind, policy): (&str, &str)) -> Node {
    let source = exception.source.get("metadata");
    let name = format!("{}-{policy}", source.get("name").as_str().unwrap_or(job.document.written_name()));
    let condition =
        Some((Text::from("exempt"), tidy(&exception.condition))).filter(|(_, condition)| !condition.is(true));
    let spec = filled([
        ("policyRefs", Node::list([Node::map([("name", policy.into()), ("kind", kind.into())])])),
        ("matchConditions", named(&condition)),
    ]);
    document(KYVERNO, "PolicyException", metadata(&name, source, true), spec)
}
