//! What a file is about, judged from its text without parsing it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::kube::ApiVersion;
use crate::model::kustomization::Kustomization;
use crate::model::{Family, Header};
use crate::source::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    KyvernoPolicy,
    CelPolicy,
    Exception,
    Binding,
    Template,
    Constraint,
    Namespace,
    /// The settings of Kyverno or Gatekeeper.
    Install,
    /// Kustomizations, and tests that name partial documents.
    Overlay,
    /// A list of operations, which is a policy's part only if a kustomization says so.
    JsonPatch,
    Crd,
    /// Services and ConfigMaps.
    Resource,
    AdmissionConfiguration,
}

/// Files that a rule needs to see.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Demand {
    All(Topic),
    /// Those that may hold this name.
    Named(Topic, Text),
    /// Those that lie directly in this folder.
    Beside(Topic, PathBuf),
}

impl Demand {
    pub(super) fn topic(&self) -> Topic {
        let (Demand::All(topic) | Demand::Named(topic, _) | Demand::Beside(topic, _)) = self;
        *topic
    }
}

impl Topic {
    pub(super) fn defining(family: &Family) -> Topic {
        match family {
            Family::KyvernoPolicy => Topic::KyvernoPolicy,
            Family::CelPolicy(_) => Topic::CelPolicy,
            Family::ConstraintKind => Topic::Template,
            Family::Namespace => Topic::Namespace,
            Family::Resource(_) => Topic::Resource,
            Family::AdmissionConfiguration => Topic::AdmissionConfiguration,
        }
    }

    pub(super) fn referring_to(family: &Family) -> Topic {
        match family {
            Family::CelPolicy(kind) if kind.contains("Admission") => Topic::Binding,
            Family::ConstraintKind => Topic::Constraint,
            _ => Topic::Exception,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Topics {
    set: u16,
    /// It names a policy type, so it is checked, and a fault in its syntax is reported.
    pub holds_policy: bool,
}

struct Needles {
    api_version: Finder<'static>,
    kind: Finder<'static>,
    image_policy: Finder<'static>,
    pod_security: Finder<'static>,
    admission_flag: Finder<'static>,
}

/// Without their first letters, which may be in either case.
static NEEDLES: LazyLock<Needles> = LazyLock::new(|| Needles {
    api_version: Finder::new("ersion"),
    kind: Finder::new("ind"),
    image_policy: Finder::new("magePolicy"),
    pod_security: Finder::new("ecurity.k"),
    admission_flag: Finder::new("admission-"),
});

/// The values of a key, in YAML, in JSON, or in either inside a string. `finder` looks for the key without `prefix`.
fn values<'a>(text: &'a str, prefix: &'a str, finder: &'a Finder) -> impl Iterator<Item = &'a str> {
    finder.find_iter(text.as_bytes()).filter_map(move |at| {
        let start = at.checked_sub(prefix.len())?;
        text.get(start..at).filter(|found| found.eq_ignore_ascii_case(prefix))?;
        let rest = text[at + finder.needle().len()..].trim_start_matches(['"', '\'', '\\', ' ']).strip_prefix(':')?;
        let is_comment = text[..start].trim_end_matches([' ', '-']).ends_with('#');
        let rest = rest.trim_start_matches(['"', '\'', '\\', ' ', '\t', '\r', '\n']);
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"./-".contains(byte);
        (!is_comment).then(|| &rest[..rest.bytes().take_while(is_word).count()])
    })
}

impl Topics {
    pub fn of(path: &Path, text: &str, further_kinds: &[Text]) -> Topics {
        let mut topics = Topics::default();
        let mut kyverno_topics = Vec::new();
        for value in values(text, "apiv", &NEEDLES.api_version) {
            match ApiVersion::parse(value).group.to_ascii_lowercase().as_str() {
                "kyverno.io" => kyverno_topics.push(Topic::KyvernoPolicy),
                "policies.kyverno.io" => kyverno_topics.push(Topic::CelPolicy),
                "templates.gatekeeper.sh" => topics.add_policy(Topic::Template),
                "constraints.gatekeeper.sh" => topics.add_policy(Topic::Constraint),
                "config.gatekeeper.sh" | "syncset.gatekeeper.sh" | "expansion.gatekeeper.sh" => {
                    topics.add_policy(Topic::Install)
                }
                "admissionregistration.k8s.io" | "json.kyverno.io" => topics.holds_policy = true,
                "apiserver.config.k8s.io" | "apiserver.k8s.io" | "pod-security.admission.config.k8s.io" => {
                    topics.holds_policy = true
                }
                "kustomize.toolkit.fluxcd.io" | "chainsaw.kyverno.io" => topics.add(Topic::Overlay),
                _ => {}
            }
        }
        let mut only_exceptions = true;
        for kind in values(text, "k", &NEEDLES.kind) {
            only_exceptions &= !kind.is_empty() && !kind.ends_with("Policy");
            topics.holds_policy |= further_kinds.iter().any(|it| it == kind);
            match kind {
                "PolicyException" => topics.add_policy(Topic::Exception),
                "ValidatingAdmissionPolicy" | "MutatingAdmissionPolicy" => topics.add_policy(Topic::CelPolicy),
                "ValidatingAdmissionPolicyBinding" | "MutatingAdmissionPolicyBinding" => {
                    topics.add_policy(Topic::Binding)
                }
                "Namespace" => topics.add(Topic::Namespace),
                "CustomResourceDefinition" => topics.add(Topic::Crd),
                "AdmissionConfiguration" => topics.add_policy(Topic::AdmissionConfiguration),
                "Pod" | "ClusterConfiguration" if !topics.holds_policy => {
                    topics.holds_policy = NEEDLES.admission_flag.find(text.as_bytes()).is_some()
                        && text.contains("apiserver") | text.contains("apiServer")
                }
                "ConfigMap" if !topics.has(Topic::Install) && text.contains("resourceFilters") => {
                    topics.add(Topic::Install)
                }
                "Service" | "ConfigMap" => topics.add(Topic::Resource),
                // NVIDIA's operator has a ClusterPolicy too.
                "ClusterPolicy" if kyverno_topics.is_empty() && text.contains("rules:") => {
                    topics.add_policy(Topic::KyvernoPolicy)
                }
                "ClusterPolicy" => {}
                _ => topics.holds_policy |= Header::only_group_of(kind).is_some(),
            }
        }
        if !(only_exceptions && topics.has(Topic::Exception)) {
            kyverno_topics.into_iter().for_each(|topic| topics.add_policy(topic));
        }
        let is_label_key = |at: usize| {
            let before = ["pod-s", "pods", "podS", "pod_s"].iter().find_map(|start| text[..at].strip_suffix(start));
            before.is_some_and(|it| it.trim_end_matches([' ', '"', '\'']).ends_with(['\n', '{', ',']))
        };
        topics.holds_policy |=
            NEEDLES.pod_security.find_iter(text.as_bytes()).any(is_label_key) && text.contains("kind");
        if path.file_name().is_some_and(Kustomization::is_file_name) {
            topics.add(Topic::Overlay);
        }
        let first_line = text
            .lines()
            .map(str::trim_start)
            .find(|line| !line.is_empty() && !line.starts_with('#') && !line.starts_with("---"));
        if first_line.is_some_and(|line| line.starts_with(['-', '[']))
            && ["/spec", "/webhooks", "/metadata"].iter().any(|it| text.contains(it))
            && (text.contains("op:") || text.contains("\"op\""))
        {
            topics.add(Topic::JsonPatch);
        }
        topics.holds_policy |= values(text, "i", &NEEDLES.image_policy).next().is_some()
            && ["kubeConfigFile", "kubeconfigFile", "allowTTL", "defaultAllow"].iter().any(|key| text.contains(key));
        topics
    }

    pub fn with(self, other: Topics) -> Topics {
        Topics { set: self.set | other.set, holds_policy: self.holds_policy || other.holds_policy }
    }

    fn add(&mut self, topic: Topic) {
        self.set |= 1 << topic as u16;
    }

    fn add_policy(&mut self, topic: Topic) {
        self.add(topic);
        self.holds_policy = true;
    }

    pub fn has(self, topic: Topic) -> bool {
        self.set & 1 << topic as u16 != 0
    }

    pub fn is_relevant(self) -> bool {
        self.holds_policy || self.set != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds_policy(text: &str) -> bool {
        Topics::of(Path::new("a.yaml"), text, &[]).holds_policy
    }

    #[test]
    fn a_policy_is_recognised_in_yaml_json_and_strings() {
        assert!(holds_policy("apiVersion : 'kyverno.io/v1'"));
        assert!(holds_policy(r#"{"data": "{\"apiVersion\":\"apiserver.config.k8s.io/v1\"}"}"#));
    }

    #[test]
    fn a_mention_is_no_policy() {
        assert!(!holds_policy("# apiVersion: kyverno.io/v1\napiGroups: [kyverno.io]\nkind: ClusterRole"));
        assert!(!holds_policy("apiVersion: cli.kyverno.io/v1alpha1\nkind: Test"));
        assert!(!holds_policy("apiVersion: nvidia.com/v1\nkind: ClusterPolicy"));
    }
}
