//! What a rule needs before it moves to Enforce.

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct PromoteSettings {
    /// The days from a rule's first result to its last.
    pub min_days: u16,
    /// How many workloads may fail unexpectedly.
    pub max_failures: u16,
    /// The rules and groups whose warnings block a promotion.
    #[schemars(with = "Vec<String>")]
    pub blocking_warnings: Vec<Spanned<String>>,
    pub expected: Vec<ExpectedFailure>,
}

impl Default for PromoteSettings {
    fn default() -> PromoteSettings {
        let names = ["availability", "expressions", "autogen-moves-path"];
        let blocking_warnings = names.map(|name| Spanned::new(0..0, name.to_owned())).to_vec();
        PromoteSettings { min_days: 7, max_failures: 0, blocking_warnings, expected: Vec::new() }
    }
}

/// Globs for workloads that a rule is meant to turn down.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedFailure {
    /// `POLICY` or `POLICY/RULE`.
    pub rule: String,
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
    /// For whoever reads the file.
    pub reason: Option<String>,
}

impl ExpectedFailure {
    pub fn is_about_the_same(&self, other: &ExpectedFailure) -> bool {
        self.rule == other.rule
            && self.namespace == other.namespace
            && self.kind == other.kind
            && self.name == other.name
    }
}
