//! The files that configure the API server's admission plugins.

use super::Object;
use super::field::{Field, List, Names};
use super::pod_security::Level;
use crate::scope::Truth;
use crate::source::Text;
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub struct AdmissionConfiguration {
    pub plugins: List<Plugin>,
}

#[derive(Clone, Debug)]
pub struct Plugin {
    pub node: Node,
    pub name: Field<Text>,
    pub path: Field<Text>,
    /// Inline settings, which win over `path`.
    pub configuration: Node,
}

impl AdmissionConfiguration {
    pub fn read(root: &Node) -> AdmissionConfiguration {
        let plugin = |node: &Node| Plugin {
            node: node.clone(),
            name: Field::name(node.get("name")),
            path: Field::name(node.get("path")),
            configuration: node.get("configuration").clone(),
        };
        AdmissionConfiguration { plugins: List::all_maps(root.get("plugins"), plugin) }
    }

    /// The entry that counts for a plugin: the first.
    pub fn plugin(&self, name: &str) -> Option<&Plugin> {
        self.plugins.iter().find(|plugin| plugin.name.as_str() == Some(name))
    }
}

/// The settings of ImagePolicyWebhook.
#[derive(Clone, Debug)]
pub struct ImagePolicy {
    pub node: Node,
    pub kubeconfig: Field<Text>,
    pub allow_ttl: Node,
    pub deny_ttl: Node,
    pub retry_backoff: Node,
    pub default_allow: Field<bool>,
}

/// The plugin matches keys in any case.
fn get_any_case<'a>(map: &'a Node, key: &str) -> &'a Node {
    let written = map.entries().iter().rev().find(|entry| entry.key.eq_ignore_ascii_case(key));
    map.get(written.map_or(key, |entry| &entry.key))
}

impl ImagePolicy {
    /// `configuration` is the map that holds `imagePolicy`.
    pub fn read(configuration: &Node) -> ImagePolicy {
        let node = get_any_case(configuration, "imagePolicy");
        ImagePolicy {
            node: node.clone(),
            kubeconfig: Field::name(get_any_case(node, "kubeConfigFile")),
            allow_ttl: get_any_case(node, "allowTTL").clone(),
            deny_ttl: get_any_case(node, "denyTTL").clone(),
            retry_backoff: get_any_case(node, "retryBackoff").clone(),
            default_allow: Field::read(get_any_case(node, "defaultAllow"), Node::as_bool),
        }
    }

    /// Whether a document without a kind is such settings, and not the values of some chart.
    pub fn is_bare_file(root: &Node) -> bool {
        let settings = ImagePolicy::read(root);
        let is_set = |node: &Node| node.is_present();
        !settings.kubeconfig.is_absent() && settings.node.is_map() && root.entries().len() <= 2
            || root.entries().len() == 1 && (is_set(&settings.allow_ttl) || settings.default_allow.known().is_some())
    }
}

/// The kubeconfig through which ImagePolicyWebhook reaches its backend. Credentials are not read.
#[derive(Clone, Debug)]
pub struct Kubeconfig {
    pub current_context: Field<Text>,
    /// Whether `contexts` has an entry of that name.
    pub defines_context: Truth,
    /// The URL of the cluster that the current context names, or of the only cluster.
    pub server: Field<Text>,
}

impl Kubeconfig {
    pub fn read(root: &Node) -> Kubeconfig {
        let named =
            |list, name: Option<&str>| root.get(list).items().iter().find(|item| item.get("name").as_str() == name);
        let current_context = Field::name(root.get("current-context"));
        let cluster = match root.get("clusters").items() {
            [only] => Some(only),
            _ => named("contexts", current_context.as_str())
                .and_then(|it| named("clusters", it.at("context.cluster").as_str())),
        };
        let contexts = List::maps(root.get("contexts"), |it| Field::name(it.get("name")));
        Kubeconfig {
            defines_context: contexts
                .has(|name| name.as_str().zip(current_context.as_str()).is_none_or(|(one, other)| one == other)),
            current_context,
            server: cluster.map_or(Field::Unknown, |it| Field::name(it.at("cluster.server"))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct PodSecurityConfiguration {
    pub node: Node,
    pub enforce: Field<Level>,
    pub exempt_namespaces: Names,
    pub exempt_usernames: Names,
    pub exempt_runtime_classes: Names,
}

impl PodSecurityConfiguration {
    pub fn read(node: &Node) -> PodSecurityConfiguration {
        PodSecurityConfiguration {
            node: node.clone(),
            enforce: Field::word(node.at("defaults.enforce"), Level::parse),
            exempt_namespaces: Names::names(node.at("exemptions.namespaces")),
            exempt_usernames: Names::names(node.at("exemptions.usernames")),
            exempt_runtime_classes: Names::names(node.at("exemptions.runtimeClasses")),
        }
    }

    /// The plugin's settings, in a file of their own or inside an AdmissionConfiguration.
    pub fn of(object: &Object) -> Option<PodSecurityConfiguration> {
        match object {
            Object::PodSecurityConfiguration(settings) => Some((**settings).clone()),
            Object::AdmissionConfiguration(plugins) => {
                Some(PodSecurityConfiguration::read(&plugins.plugin("PodSecurity")?.configuration))
            }
            _ => None,
        }
    }
}
