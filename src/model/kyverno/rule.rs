use super::conditions::reads_placement;
use super::{Action, Conditions, Enforcement, Filter, Match, Policy, Side};
use crate::kube::Operation;
use crate::kube::pod_security::{Standard, parse_version};
use crate::lang::pattern::Key;
use crate::model::expression::{Named, Program};
use crate::model::field::{Field, List};
use crate::model::pod_security::Level;
use crate::scope::{Attribute, Scope};
use crate::source::Text;
use crate::yaml::Node;

/// What Kyverno derives from a request for every rule.
pub const BUILT_IN_VARIABLES: [&str; 4] = ["request", "images", "serviceAccountName", "serviceAccountNamespace"];

#[derive(Clone, Debug)]
pub struct Rule {
    pub node: Node,
    pub name: Field<Text>,
    pub matches: Match,
    pub excludes: Match,
    pub context: List<ContextEntry>,
    pub preconditions: Conditions,
    pub cel_preconditions: List<Named>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub enum Body {
    Validate(Box<Validate>),
    Mutate(Box<Mutate>),
    Generate(Node),
    VerifyImages(List<VerifyImage>),
    /// Missing, or decided by a template.
    Unread,
}

#[derive(Clone, Debug)]
pub struct Validate {
    pub node: Node,
    pub enforcement: Enforcement,
    pub check: Check,
}

/// What a validate rule, or one of its `foreach` entries, asks of a resource.
#[derive(Clone, Debug)]
pub enum Check {
    Pattern(Node),
    AnyPattern(Node),
    Deny(Conditions),
    Foreach(List<Foreach<Check>>),
    PodSecurity(PodSecurity),
    Cel(Node, Program),
    /// `manifests` and `assert`.
    Other,
    /// Missing, or decided by a template.
    Unread,
}

#[derive(Clone, Debug)]
pub struct Foreach<T> {
    pub node: Node,
    pub list: Node,
    pub context: List<ContextEntry>,
    pub preconditions: Conditions,
    pub body: T,
}

#[derive(Clone, Debug)]
pub struct PodSecurity {
    pub node: Node,
    pub level: Field<Level>,
    pub version: Field<Text>,
    pub exclusions: List<Node>,
}

impl PodSecurity {
    /// `None` if a template decides it, or if there is no such version.
    pub fn standard(&self) -> Option<Standard> {
        let written = self.version.as_str().filter(|it| !it.is_empty()).unwrap_or("latest");
        let version = parse_version(written).filter(|_| !self.version.is_unknown())?;
        Some(Standard { level: self.level.or_default(Level::Restricted)?, version })
    }
}

#[derive(Clone, Debug)]
pub struct Mutate {
    pub node: Node,
    /// Other objects to change, in place of the one in the request.
    pub targets: List<Node>,
    pub patch: Patch,
}

#[derive(Clone, Debug)]
pub enum Patch {
    StrategicMerge(Node),
    /// A string that holds the operations.
    Json(Node),
    Foreach(List<Foreach<Patch>>),
    Unread,
}

#[derive(Clone, Debug)]
pub struct VerifyImage {
    pub node: Node,
    pub action: Field<Action>,
}

#[derive(Clone, Debug)]
pub struct ContextEntry {
    pub node: Node,
    pub name: Field<Text>,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Variable,
    ConfigMap,
    ApiCall,
    /// A registry or the global context.
    Other,
}

/// Whether a key that chooses what a rule does is set. Dumps from a cluster have the unused ones as empty maps.
pub fn is_chosen(node: &Node, key: &str) -> bool {
    let value = node.get(key);
    value.is_present()
        && (!value.is_hollow()
            || !matches!(key, "validate" | "mutate" | "generate" | "clone" | "cloneList")
            || value.entry("deny").is_some())
}

/// The first of these keys that certainly has a value.
fn first_of<'a>(node: &'a Node, keys: &[&'static str]) -> (&'static str, &'a Node) {
    keys.iter().map(|&key| (key, node.get(key))).find(|(key, _)| is_chosen(node, key)).unwrap_or(("", node))
}

impl Rule {
    pub const BODIES: [&str; 4] = ["validate", "mutate", "generate", "verifyImages"];

    pub(super) fn read(node: &Node) -> Rule {
        let body = match first_of(node, &Rule::BODIES) {
            ("validate", validate) => Body::Validate(Box::new(Validate {
                node: validate.clone(),
                enforcement: Enforcement::read(validate.get("failureAction"), validate.get("failureActionOverrides")),
                check: Check::read(validate),
            })),
            ("mutate", mutate) => Body::Mutate(Box::new(Mutate {
                node: mutate.clone(),
                targets: List::maps(mutate.get("targets"), Node::clone),
                patch: Patch::read(mutate),
            })),
            ("generate", generate) => Body::Generate(generate.clone()),
            ("verifyImages", entries) => Body::VerifyImages(List::all_maps(entries, |entry| VerifyImage {
                node: entry.clone(),
                action: Action::read(entry.get("failureAction")),
            })),
            _ => Body::Unread,
        };
        Rule {
            node: node.clone(),
            name: Field::name(node.get("name")),
            matches: Match::read(node, "match"),
            excludes: Match::read(node, "exclude"),
            context: ContextEntry::read_list(node.get("context")),
            preconditions: Conditions::read(node.get("preconditions")),
            cel_preconditions: List::maps(node.get("celPreconditions"), Named::read),
            body,
        }
    }

    pub fn validate(&self) -> Option<&Validate> {
        match &self.body {
            Body::Validate(validate) => Some(validate),
            _ => None,
        }
    }

    /// Its check, and those of all its `foreach` entries.
    pub fn checks(&self) -> Vec<&Check> {
        let mut checks: Vec<&Check> = self.validate().map(|validate| &validate.check).into_iter().collect();
        let mut next = 0;
        while let Some(check) = checks.get(next) {
            if let Check::Foreach(entries) = check {
                checks.extend(entries.iter().map(|entry| &entry.body));
            }
            next += 1;
        }
        checks
    }

    /// The patterns of its checks, with each alternative of an `anyPattern` on its own.
    pub fn patterns(&self) -> Vec<&Node> {
        let patterns = self.checks().into_iter().flat_map(|check| match check {
            Check::Pattern(pattern) => std::slice::from_ref(pattern),
            Check::AnyPattern(patterns) => patterns.items(),
            _ => &[],
        });
        patterns.collect()
    }

    /// Its preconditions, its `deny` conditions, and those of its validating `foreach` entries.
    pub fn conditions(&self) -> Vec<&Conditions> {
        let inner = self.checks().into_iter().flat_map(|check| match check {
            Check::Deny(conditions) => vec![conditions],
            Check::Foreach(entries) => entries.iter().map(|entry| &entry.preconditions).collect(),
            _ => Vec::new(),
        });
        std::iter::once(&self.preconditions).chain(inner).collect()
    }

    /// Whether an update is let by when the old object fails too. Overrides have no say in that.
    pub fn allows_existing_violations(&self, policy: &Policy) -> bool {
        self.validate().is_some_and(|validate| {
            let action = validate.enforcement.action.clone().or(policy.enforcement.action.clone());
            action.or_default(Action::Audit) == Some(Action::Enforce)
                && validate.node.get("allowExistingViolations").as_bool() != Some(false)
                && self.preconditions.node.is_absent()
                && !matches!(validate.check, Check::Cel(..))
        })
    }

    pub fn mutate(&self) -> Option<&Mutate> {
        match &self.body {
            Body::Mutate(mutate) => Some(mutate),
            _ => None,
        }
    }

    pub fn filters(&self) -> impl Iterator<Item = &Filter> {
        self.matches.filters.iter().chain(self.excludes.filters.iter())
    }

    /// `match` less `exclude`.
    pub fn selected(&self) -> Scope {
        self.matches.scope(Side::Policy).subtract(self.excludes.scope(Side::Policy))
    }

    /// The requests that meet the preconditions.
    pub fn preconditions_scope(&self) -> Scope {
        self.preconditions.scope(&self.context).intersect(self.cel_preconditions.conditions_scope())
    }

    /// Where, and for whom, a failure of this rule denies a request that it applies to.
    pub fn denying(&self, policy: &Enforcement) -> Scope {
        match &self.body {
            Body::Validate(validate) => match validate.enforcement.enforced(policy) {
                Scope::Nothing => Scope::Nothing,
                enforced => enforced.intersect(validate.check.failing(&self.context)),
            },
            Body::VerifyImages(entries) => entries.any(|entry| {
                let overrides = List { items: Vec::new(), complete: true, span: entry.node.span };
                let enforced = Enforcement { action: entry.action.clone(), overrides }.enforced(policy);
                // Signatures are asked only of the images that it names, which need not include any system image.
                let mut references = entry.node.get("imageReferences").items().iter().chain([entry.node.get("image")]);
                let is_for_all =
                    references.any(|it| it.as_str().is_some_and(|glob| glob.trim_matches(['*', ':', '/']).is_empty()));
                enforced.intersect(if is_for_all { Scope::Content } else { Scope::Unknown })
            }),
            Body::Mutate(_) | Body::Generate(_) => Scope::Nothing,
            Body::Unread => Scope::Unknown,
        }
    }
}

impl Check {
    pub const KEYS: [&str; 8] =
        ["pattern", "anyPattern", "deny", "foreach", "podSecurity", "cel", "manifests", "assert"];

    fn read(node: &Node) -> Check {
        match first_of(node, &Check::KEYS) {
            ("pattern", pattern) => Check::Pattern(pattern.clone()),
            ("anyPattern", patterns) => Check::AnyPattern(patterns.clone()),
            ("deny", deny) => Check::Deny(Conditions::read(deny.get("conditions"))),
            ("foreach", entries) => Check::Foreach(Foreach::read_list(entries, Check::read)),
            ("podSecurity", settings) => Check::PodSecurity(PodSecurity {
                node: settings.clone(),
                level: Field::word(settings.get("level"), Level::parse),
                version: Field::name(settings.get("version")),
                exclusions: List::maps(settings.get("exclude"), Node::clone),
            }),
            ("cel", cel) => Check::Cel(cel.clone(), Program::read(cel, "expressions")),
            ("", _) => Check::Unread,
            _ => Check::Other,
        }
    }

    /// Where, and for whom, some object fails the check.
    fn failing(&self, context: &[ContextEntry]) -> Scope {
        let not_deleted = !Scope::equals(Attribute::Operation, Operation::Delete.name());
        let names_namespace = |pattern: &Node| {
            let keyed = |node: &Node, name| node.entries().iter().find(|it| Key::parse(&it.key).name == name).cloned();
            keyed(pattern, "metadata").is_some_and(|metadata| keyed(&metadata.value, "namespace").is_some())
        };
        match self {
            Check::Pattern(node) | Check::AnyPattern(node) => {
                let has_variables = node.any(&mut |node| node.as_str().is_some_and(|text| text.contains("{{")));
                let is_placed = names_namespace(node)
                    || node.items().iter().any(names_namespace)
                    || has_variables && reads_placement(node, context);
                not_deleted.intersect(if is_placed { Scope::Unknown } else { Scope::Content })
            }
            Check::Deny(conditions) => conditions.scope(context).placement(),
            Check::Foreach(entries) => entries.any(|entry| {
                let context = [context, &entry.context].concat();
                entry.preconditions.scope(&context).placement().intersect(entry.body.failing(&context))
            }),
            Check::Cel(_, program) => program.failing(),
            Check::PodSecurity(_) | Check::Other => not_deleted.intersect(Scope::Content),
            Check::Unread => Scope::Unknown,
        }
    }
}

impl Patch {
    pub const KEYS: [&str; 3] = ["patchStrategicMerge", "patchesJson6902", "foreach"];

    fn read(node: &Node) -> Patch {
        match first_of(node, &Patch::KEYS) {
            ("patchStrategicMerge", patch) => Patch::StrategicMerge(patch.clone()),
            ("patchesJson6902", patch) => Patch::Json(patch.clone()),
            ("foreach", entries) => Patch::Foreach(Foreach::read_list(entries, Patch::read)),
            _ => Patch::Unread,
        }
    }
}

impl<T> Foreach<T> {
    fn read_list(entries: &Node, body: fn(&Node) -> T) -> List<Foreach<T>> {
        List::all_maps(entries, |node| Foreach {
            node: node.clone(),
            list: node.get("list").clone(),
            context: ContextEntry::read_list(node.get("context")),
            preconditions: Conditions::read(node.get("preconditions")),
            body: body(node),
        })
    }
}

impl ContextEntry {
    pub const SOURCES: [&str; 5] = ["variable", "configMap", "apiCall", "imageRegistry", "globalReference"];

    pub(super) fn read_list(entries: &Node) -> List<ContextEntry> {
        List::maps(entries, |node| ContextEntry {
            node: node.clone(),
            name: Field::name(node.get("name")),
            source: match first_of(node, &ContextEntry::SOURCES).0 {
                "variable" => Source::Variable,
                "configMap" => Source::ConfigMap,
                "apiCall" => Source::ApiCall,
                _ => Source::Other,
            },
        })
    }
}
