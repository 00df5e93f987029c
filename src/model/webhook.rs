use super::expression::Named;
use super::field::{Field, List};
use super::resources::{FailurePolicy, MatchResources};
use crate::scope::{Attribute, Scope, Truth};
use crate::source::Text;
use crate::yaml::Node;

/// A ValidatingWebhookConfiguration or a MutatingWebhookConfiguration.
#[derive(Clone, Debug)]
pub struct WebhookConfiguration {
    pub mutating: bool,
    pub webhooks: List<Webhook>,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub node: Node,
    pub name: Field<Text>,
    pub service_name: Field<Text>,
    pub service_namespace: Field<Text>,
    pub resources: MatchResources,
    pub conditions: List<Named>,
    pub failure_policy: Field<FailurePolicy>,
    pub timeout: Field<i64>,
}

impl WebhookConfiguration {
    pub fn read(root: &Node, mutating: bool) -> WebhookConfiguration {
        WebhookConfiguration { mutating, webhooks: List::all_maps(root.get("webhooks"), Webhook::read) }
    }
}

impl Webhook {
    pub const DEFAULT_TIMEOUT_SECONDS: i64 = 10;

    fn read(node: &Node) -> Webhook {
        Webhook {
            node: node.clone(),
            name: Field::name(node.get("name")),
            service_name: Field::name(node.at("clientConfig.service.name")),
            service_namespace: Field::name(node.at("clientConfig.service.namespace")),
            resources: MatchResources::read(node, "rules"),
            conditions: List::maps(node.get("matchConditions"), Named::read),
            failure_policy: FailurePolicy::read(node.get("failurePolicy")),
            timeout: Field::read(node.get("timeoutSeconds"), Node::as_int),
        }
    }

    pub fn fails_closed(&self) -> Truth {
        self.failure_policy.is_default(FailurePolicy::Fail)
    }

    /// The requests that the API server sends to it.
    pub fn scope(&self) -> Scope {
        let never_sent = Scope::equals(Attribute::Group, "admissionregistration.k8s.io");
        self.resources.scope().intersect(self.conditions.conditions_scope()).subtract(never_sent)
    }
}
