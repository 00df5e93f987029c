use super::{Context, apiserver, availability, exceptions, references, simplify};
use crate::source::Severity::{self, Advice, Error, Warning};

pub struct Rule {
    pub id: &'static str,
    pub group: Group,
    /// The highest severity that it reports with, unless lint.toml sets a level.
    pub severity: Severity,
    /// Its page in `rules/`.
    pub page: &'static str,
    /// `None` for the rules that are about a file or a change, not about one document.
    pub(super) check: Option<fn(&mut Context)>,
}

/// The name of a group of rules.
pub type Group = &'static str;

macro_rules! rules {
    ($($group:literal { $($id:literal $severity:ident $(=> $check:path)?,)* })*) => {
        pub static RULES: &[Rule] = &[$($(Rule {
            id: $id,
            group: $group,
            severity: $severity,
            page: include_str!(concat!("../../rules/", $id, ".md")),
            check: rules!(@check $($check)?),
        },)*)*];
    };
    (@check) => { None };
    (@check $check:path) => { Some($check) };
}

rules! {
    "input" {
        "invalid-yaml" Error,
        "unreadable-file" Error,
        "unchecked-template" Advice,
    }
    "suppressions" {
        "invalid-suppression" Warning,
        "unused-suppression" Warning,
    }
    "gate" {
        "gate-loosened" Advice,
        "stale-baseline-entry" Advice,
    }
    "availability" {
        "wildcard-kind" Warning => availability::wildcard::wildcard_kind,
        "missing-system-namespace-exclude" Warning => availability::namespaces::missing_system_namespace_exclude,
        "webhook-blocks-own-backend" Warning => availability::webhooks::blocks_own_backend,
        "webhook-blocks-control-plane" Warning => availability::webhooks::blocks_control_plane,
        "webhook-timeout" Error => availability::webhooks::timeout,
    }
    "exceptions" {
        "overbroad-exception" Warning => exceptions::breadth::overbroad_exception,
        "missing-exception-expiry" Warning => exceptions::expiry::missing_expiry,
        "invalid-exception-expiry" Warning => exceptions::expiry::invalid_expiry,
        "expired-exception" Error => exceptions::expiry::expired,
        "exception-expiring-soon" Advice => exceptions::expiry::expiring_soon,
        "exception-expiry-too-far" Warning => exceptions::expiry::too_far,
        "missing-exception-reason" Warning => exceptions::expiry::missing_reason,
    }
    "references" {
        "exception-unknown-rule" Error => references::exception_unknown_rule,
        "policy-without-binding" Warning => references::policy_without_binding,
        "binding-without-policy" Warning => references::binding_without_policy,
        "constraint-without-template" Error => references::constraint_without_template,
    }
    "apiserver" {
        "image-policy-default-allow" Warning => apiserver::image_policy::default_allow,
        "image-policy-invalid-setting" Error => apiserver::image_policy::invalid_setting,
        "image-policy-insecure-backend" Warning => apiserver::image_policy::insecure_backend,
    }
    "simplify" {
        "replaceable-by-vap" Advice => simplify::replaceable_by_vap,
        "replaceable-by-psa" Advice => simplify::replaceable_by_psa,
    }
}

impl Rule {
    pub fn named(id: &str) -> Option<&'static Rule> {
        RULES.iter().find(|rule| rule.id == id)
    }

    /// Rules that lint.toml defines form the group `custom`.
    pub fn group_of(id: &str) -> Group {
        Rule::named(id).map_or("custom", |rule| rule.group)
    }

    /// Whether a rule says that input went unchecked. Neither `--select` nor a comment hides that.
    pub fn reports_unread_input(id: &str) -> bool {
        matches!(id, "invalid-yaml" | "unreadable-file")
    }

    /// The first paragraph of its page, on one line.
    pub fn summary(&self) -> String {
        let lines = self.page.lines().skip(2).take_while(|line| !line.is_empty());
        lines.collect::<Vec<_>>().join(" ")
    }

    /// Its page up to the examples.
    pub fn explanation(&self) -> &'static str {
        self.page.split("\n## Bad").next().unwrap_or_default().trim_end()
    }
}
