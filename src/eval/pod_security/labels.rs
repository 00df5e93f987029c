//! The admission plugin: the labels of a Namespace, and the cluster's defaults and exemptions.

use std::collections::HashMap;

use crate::eval::{Admission, Cluster, Evaluator, Finish, LoadError, Loaded, Membership, Outcome, Verdict};
use crate::kube::Operation;
use crate::kube::pod_security::{CONTAINER_LISTS, Level, inspect, parse_version, pod_of};
use crate::lang::Fault;
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::pod_security::{LABEL_PREFIX, MODES};
use crate::model::{Document, Object};
use crate::scope::Truth;
use crate::source::Text;
use crate::yaml::Node;

struct Plugin<'a> {
    configuration: Option<(&'a Document, PodSecurityConfiguration)>,
    /// By the name of the Namespace, unless a template decides that.
    labelled: HashMap<Option<&'a str>, Vec<Mode<'a>>>,
    defaults: Vec<Mode<'a>>,
    rules: Vec<(&'a Document, Text)>,
}

/// What one of `enforce`, `audit` and `warn` is set to.
#[derive(Clone)]
struct Mode<'a> {
    name: &'static str,
    document: &'a Document,
    level: Node,
    version: Node,
}

pub(in crate::eval) fn load<'a>(documents: &[&'a Document], _: &Cluster) -> Loaded<'a> {
    let configuration = documents.iter().find_map(|it| Some((*it, PodSecurityConfiguration::of(&it.object)?)));
    let mut defaults = Vec::new();
    if let Some((document, settings)) = &configuration {
        defaults = Mode::read_all(document, settings.node.get("defaults"), "", &[])?;
    }
    let mut labelled: HashMap<_, Vec<Mode>> = HashMap::new();
    let is_strict = |mode: &&Mode| !mode.level.is_absent() && mode.level.as_str() != Some("privileged");
    let mut rules: Vec<_> = defaults.iter().filter(is_strict).map(Mode::rule).collect();
    for document in documents.iter().filter(|it| matches!(it.object, Object::Namespace(_)) && it.is_policy()) {
        let modes = Mode::read_all(document, document.meta.node.get("labels"), LABEL_PREFIX, &defaults)?;
        rules.extend(modes.iter().filter(is_strict).filter(|it| std::ptr::eq(it.document, *document)).map(Mode::rule));
        labelled.entry(document.meta.name.as_str()).or_default().extend(modes);
    }
    if labelled.is_empty() && rules.is_empty() {
        return Ok(Vec::new());
    }
    Ok(vec![Box::new(Plugin { configuration, labelled, defaults, rules })])
}

impl<'a> Mode<'a> {
    fn read_all(
        document: &'a Document,
        map: &Node,
        prefix: &str,
        defaults: &[Mode<'a>],
    ) -> Result<Vec<Self>, LoadError> {
        let setting = |key: String, is_valid: fn(&str) -> bool, wanted: &str| match map.get(&key) {
            node if prefix.is_empty() && node.as_str() == Some("") => Ok(Node::NULL),
            node if node.is_present() && !node.as_str().is_some_and(is_valid) => {
                Err(LoadError { location: document.locate(node.span), message: format!("`{key}` must be {wanted}") })
            }
            node => Ok(node.clone()),
        };
        let read = |(index, name)| {
            let levels = "`privileged`, `baseline` or `restricted`";
            let level = setting(format!("{prefix}{name}"), |it| Level::parse(it).is_some(), levels)?;
            let versions = "`latest` or a version such as `v1.34`";
            let version = setting(format!("{prefix}{name}-version"), |it| parse_version(it).is_some(), versions)?;
            let default: Option<&Mode> = defaults.get(index);
            let version = default.filter(|_| version.is_absent()).map_or(version, |it| it.version.clone());
            Ok(match default.filter(|_| level.is_absent()) {
                Some(default) => Mode { version, ..default.clone() },
                None => Mode { name, document, level, version },
            })
        };
        MODES.into_iter().enumerate().map(read).collect()
    }

    fn rule(&self) -> (&'a Document, Text) {
        (self.document, self.name.into())
    }

    fn judge(&self, pod: &Node, cluster: &Cluster) -> Finish {
        let written = self.version.as_str().unwrap_or("latest");
        let level = self.level.as_str().and_then(Level::parse).filter(|_| !self.version.is_unknown());
        let (Some(level), Some(version)) = (level, parse_version(written)) else { return Fault::templated().into() };
        let found = inspect(pod, level, version.min(cluster.kubernetes()));
        super::finish(&found.violations, found.is_unsure, level, written)
    }
}

impl Plugin<'_> {
    fn exempts(&self, admission: &Admission, pod: &Node) -> Truth {
        let Some((_, settings)) = &self.configuration else { return Truth::No };
        let class = match pod.at("spec.runtimeClassName") {
            class if class.is_unknown() && !settings.exempt_runtime_classes.is_unset() => Truth::Unknown,
            class => class.as_str().map_or(Truth::No, |class| settings.exempt_runtime_classes.holds(class)),
        };
        Truth::any([
            class,
            settings.exempt_namespaces.holds(&admission.namespace),
            settings.exempt_usernames.holds(&admission.requester.user),
        ])
    }
}

/// The Pod or template that the plugin would look at.
fn inspected(admission: &Admission) -> Option<&Node> {
    let Admission { kind, subresource, operation, object, old_object, .. } = admission;
    let pod = match (kind.group.as_str(), kind.name.as_str(), subresource.as_str()) {
        ("", "Pod", "" | "ephemeralcontainers" | "resize") => object,
        ("", "PodTemplate", "") => object.get("template"),
        ("" | "apps" | "batch", name, "") => pod_of(object, name)?,
        _ => return None,
    };
    let has_same_images = |list| {
        let images =
            |pod: &Node| Node::list(pod.get("spec").get(list).items().iter().map(|it| it.get("image").clone()));
        images(object).is_same_as(&images(old_object))
    };
    match operation {
        Operation::Update if kind.name == "Pod" && CONTAINER_LISTS.into_iter().all(has_same_images) => None,
        Operation::Create | Operation::Update => Some(pod),
        Operation::Delete | Operation::Connect => None,
    }
}

impl<'a> Evaluator<'a> for Plugin<'a> {
    fn evaluate(&self, admission: &Admission, cluster: &Cluster, verdicts: &mut Vec<Verdict<'a>>) {
        let Some(pod) = inspected(admission) else { return };
        let exempt = self.exempts(admission, pod);
        let own = self.labelled.get(&Some(admission.namespace.as_str())).unwrap_or(&self.defaults);
        let is_sure = exempt != Truth::Unknown && !admission.object.at("metadata.namespace").is_unknown();
        let unnamed = self.labelled.get(&None).into_iter().flatten().map(|mode| (mode, false));
        for (mode, is_sure) in own.iter().map(|mode| (mode, is_sure)).chain(unnamed) {
            if mode.level.is_absent() {
                continue;
            }
            let finish = match exempt {
                Truth::Yes => Finish::new(Outcome::Skip, "the cluster's configuration exempts it"),
                _ => mode.judge(pod, cluster).caused_by(mode.document, mode.level.span),
            };
            let membership = match is_sure {
                true => Membership::Inside,
                false => Membership::Unsure("a value that a template or a patch decides".to_owned()),
            };
            verdicts.extend(finish.given(&membership).map(|finish| Verdict {
                policy: mode.document,
                rule: mode.name.into(),
                blocking: mode.name == "enforce" && admission.kind.name == "Pod",
                finish,
                exceptions: Vec::new(),
            }));
        }
    }

    fn rules(&self) -> Vec<(&'a Document, Text)> {
        self.rules.clone()
    }
}
