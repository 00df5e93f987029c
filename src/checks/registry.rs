use super::{
    Context, apiserver, availability, counterparts, evidence, exceptions, gaps, kinds, logic, paths, references,
    simplify, validity,
};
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
    "validity" {
        "unknown-type" Error => validity::schema::unknown_type,
        "unknown-field" Error => validity::check,
        "invalid-value" Error => validity::check,
        "refused-policy" Error => validity::check,
        "duplicate-key" Error => validity::syntax::duplicate_key,
        "stray-tag" Error => validity::syntax::stray_tag,
        "deprecated" Advice => validity::deprecated::deprecated,
    }
    "kinds" {
        "unknown-kind" Error => kinds::unknown_kind,
        "operation-never-sent" Error => kinds::operations::operation_never_sent,
        "impossible-name" Error => logic::names::impossible_name,
    }
    "expressions" {
        "invalid-expression" Error => paths::check,
        "unknown-path" Error => paths::check,
        "type-mismatch" Error => paths::check,
        "unguarded-field" Warning => paths::check,
        "null-object" Error => paths::check,
    }
    "logic" {
        "never-matches" Error => logic::matching::never_matches,
        "ineffective-selector" Warning => logic::selectors::ineffective_selector,
        "constant-condition" Error => logic::conditions::constant_condition,
        "misleading-pattern" Error => logic::patterns::misleading_pattern,
        "shadowed-rule" Error => logic::rules::shadowed_rule,
        "ineffective-action" Error => logic::rules::ineffective_action,
        "conflicting-rules" Warning => logic::rules::conflicting_rules,
    }
    "gaps" {
        "unchecked-containers" Warning => gaps::coverage::unchecked_containers,
        "unchecked-requests" Warning => gaps::requests::unchecked_requests,
        "autogen-off" Error => gaps::autogen::autogen_off,
        "autogen-moves-path" Warning => gaps::autogen::autogen_moves_path,
        "loose-image-match" Warning => gaps::images::loose_image_match,
        "loose-host-match" Warning => gaps::hosts::loose_host_match,
        "exempts-controller" Warning => gaps::requesters::exempts_controller,
        "risky-mutation" Error => gaps::mutation::risky_mutation,
        "deletes-everything" Warning => gaps::mutation::deletes_everything,
        "plan-gap" Warning => gaps::plans::plan_gap,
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
        "missing-exception-reason" Warning => exceptions::reason::missing_reason,
    }
    "references" {
        "exception-unknown-rule" Error => references::exception_unknown_rule,
        "exception-unknown-policy" Error => exceptions::effect::unknown_policy,
        "exception-misses-autogen-rule" Error => exceptions::effect::misses_autogen_rule,
        "ineffective-exception" Warning => exceptions::effect::ineffective_exception,
        "exception-misses-pods" Warning => exceptions::effect::misses_pods,
        "mismatched-reference" Warning => counterparts::mismatched_reference,
        "policy-without-binding" Warning => references::policy_without_binding,
        "binding-without-policy" Warning => references::binding_without_policy,
        "constraint-without-template" Error => references::constraint_without_template,
    }
    "evidence" {
        "rule-matches-no-resource" Advice => evidence::rule_matches_no_resource,
        "exceptions-exempt-most" Warning => evidence::exceptions_exempt_most,
        "unused-exception" Warning => evidence::unused_exception,
    }
    "apiserver" {
        "invalid-pod-security" Error => apiserver::pod_security::invalid_pod_security,
        "ineffective-plugin" Error => apiserver::plugins::ineffective_plugin,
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
    /// Those of the rules and of their groups.
    pub fn names<'a>() -> impl Iterator<Item = &'a str> {
        RULES.iter().flat_map(|rule| [rule.id, rule.group])
    }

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
