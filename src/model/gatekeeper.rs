use std::sync::OnceLock;

use super::expression::{Named, Program};
use super::field::{Field, List, Names};
use super::resources::{ResourceScope, exactly_or_all};
use super::selector::{Labelled, Selector};
use crate::kube::{Kind, Operation, Schema, Table, TableWriter};
use crate::lang::rego::syntax::{self, Statement, Term, TermKind, Tree};
use crate::lang::{Glob, SyntaxError, rego};
use crate::scope::{Attribute, Scope, Truth};
use crate::source::Text;
use crate::yaml::Node;

/// The subresources that Gatekeeper's chart registers for CREATE or UPDATE, with the group and kind that each carries.
pub const SUBRESOURCES: [([&str; 2], [&str; 2]); 9] = [
    (["Pod", "ephemeralcontainers"], ["", "Pod"]),
    (["Pod", "resize"], ["", "Pod"]),
    (["Pod", "binding"], ["", "Binding"]),
    (["Pod", "eviction"], ["policy", "Eviction"]),
    (["Service", "status"], ["", "Service"]),
    (["ReplicationController", "scale"], ["autoscaling", "Scale"]),
    (["Deployment", "scale"], ["autoscaling", "Scale"]),
    (["ReplicaSet", "scale"], ["autoscaling", "Scale"]),
    (["StatefulSet", "scale"], ["autoscaling", "Scale"]),
];

/// The resources and subresources that Gatekeeper's chart registers.
pub fn registered() -> Scope {
    let subresources = SUBRESOURCES.iter().filter_map(|([parent, name], _)| {
        let resource = Scope::equals(Attribute::Resource, &Kind::built_in(parent)?.plural);
        Some(resource.intersect(Scope::equals(Attribute::Subresource, name)))
    });
    Scope::any([Scope::equals(Attribute::Subresource, "")].into_iter().chain(subresources))
}

#[derive(Debug)]
pub struct ConstraintTemplate {
    pub spec: Node,
    /// The kind of its constraints.
    pub kind: Field<Text>,
    parameters: OnceLock<Table>,
    /// A legacy schema keeps the fields that it does not list.
    pub is_legacy: bool,
    pub rego: Option<Rego>,
    pub cel: Option<TemplateCel>,
}

#[derive(Debug)]
pub struct Rego {
    pub module: Node,
    pub libraries: Node,
    pub version_1: Truth,
    outline: OnceLock<Option<Result<rego::Module, SyntaxError>>>,
    tree: OnceLock<Option<Tree>>,
}

#[derive(Clone, Debug)]
pub struct TemplateCel {
    pub conditions: List<Named>,
    pub program: Program,
    pub ignores_errors: bool,
}

impl Rego {
    /// The heads and references of the module, unless a template decides its text.
    pub fn outline(&self) -> Option<&Result<rego::Module, SyntaxError>> {
        self.outline.get_or_init(|| self.module.as_str().map(rego::parse)).as_ref()
    }

    /// The module, if it keeps to the part of the grammar that we parse.
    pub fn tree(&self) -> Option<&Tree> {
        self.tree.get_or_init(|| syntax::parse(self.module.as_str()?).ok()).as_ref()
    }

    /// The kinds that it can object to, if each `violation` asks for one.
    pub fn kinds(&self) -> Option<Scope> {
        const KIND: [&str; 2] = ["input.review.kind.kind", "input.review.object.kind"];
        let asked_for = |statement: &Statement| {
            let Statement::Holds(Term { kind: TermKind::Operator("==" | "=", sides), .. }) = statement else {
                return None;
            };
            let is_kind = |term: &Term| term.dotted().is_some_and(|path| KIND.contains(&path.as_str()));
            let kind = sides.iter().find_map(Term::as_str).filter(|_| sides.iter().any(is_kind))?;
            Some(Scope::equals(Attribute::Kind, kind))
        };
        self.tree()?
            .bodies_of("violation")
            .map(|body| body.iter().find_map(asked_for))
            .collect::<Option<Vec<_>>>()
            .map(Scope::any)
    }
}

impl ConstraintTemplate {
    pub fn read(spec: &Node, version: &str) -> ConstraintTemplate {
        let target = spec.get("targets").items().first().unwrap_or(spec.get("targets"));
        let source = |engine| {
            let mut code = target.get("code").items().iter();
            code.find(|code| code.get("engine").as_str() == Some(engine)).map(|code| code.get("source"))
        };
        let rego = |source: &Node| Rego {
            module: source.get("rego").clone(),
            libraries: source.get("libs").clone(),
            version_1: Field::word(source.get("version"), |version| Some(version == "v1")).or_default(false).into(),
            outline: OnceLock::new(),
            tree: OnceLock::new(),
        };
        ConstraintTemplate {
            spec: spec.clone(),
            kind: Field::name(spec.at("crd.spec.names.kind")),
            parameters: OnceLock::new(),
            is_legacy: Field::read(spec.at("crd.spec.validation.legacySchema"), Node::as_bool)
                .or_default(version != "v1")
                != Some(false),
            rego: (!target.get("rego").is_absent()).then_some(target).or(source("Rego")).map(rego),
            cel: source("K8sNativeValidation").map(|source| TemplateCel {
                conditions: List::maps(source.get("matchConditions"), Named::read),
                program: Program::read(source, "validations"),
                ignores_errors: source.get("failurePolicy").as_str() == Some("Ignore"),
            }),
        }
    }

    /// The schema of its constraints' parameters, where they are held to one.
    pub fn parameters_schema(&self) -> Option<Schema<'_>> {
        let schema = self.spec.at("crd.spec.validation.openAPIV3Schema");
        if self.is_legacy || schema.get("type").as_str() != Some("object") {
            return None;
        }
        let table = self.parameters.get_or_init(|| {
            let mut writer = TableWriter::default();
            writer.add_type(schema);
            writer.finish()
        });
        table.kinds().first().map(|kind| table.schema(kind))
    }

    /// A constraint's parameters, with the defaults of the schema.
    pub fn parameters_of(&self, constraint: &Constraint) -> Node {
        defaulted(
            &constraint.spec.get("parameters").without_spans(),
            self.spec.at("crd.spec.validation.openAPIV3Schema"),
        )
    }

    /// Where, and for whom, the template's logic can find a violation.
    pub fn failing(&self) -> Scope {
        let decides_by_placement = |source: &Node| {
            let mut lines =
                source.as_str().unwrap_or_default().lines().filter(|line| !line.trim_start().starts_with('#'));
            let reads = |line: &str| [".namespace", "\"namespace\"", "userInfo"].iter().any(|name| line.contains(name));
            lines.any(|line| reads(line) && !line.contains("sprintf") && !line.contains("data.inventory"))
        };
        match (&self.cel, &self.rego) {
            (Some(cel), _) => cel.conditions.conditions_scope().intersect(cel.program.failing()),
            (None, Some(rego))
                if decides_by_placement(&rego.module) || rego.libraries.children().any(decides_by_placement) =>
            {
                Scope::Unknown
            }
            (None, Some(rego)) => Scope::Content.intersect(rego.kinds().unwrap_or(Scope::Everything)),
            (None, None) => Scope::Content,
        }
    }
}

/// A value with the defaults that its schema gives.
fn defaulted(value: &Node, schema: &Node) -> Node {
    let value = if value.is_absent() && schema.get("default").is_present() {
        schema.get("default").without_spans()
    } else {
        value.clone()
    };
    if value.is_list() {
        return value.map_children(|item| defaulted(item, schema.get("items")));
    }
    let properties = schema.get("properties").entries().iter().filter(|_| value.is_map());
    let filled =
        properties.map(|it| (&it.key, defaulted(value.get(&it.key), &it.value))).filter(|(_, it)| it.is_present());
    filled.fold(value.clone(), |map, (key, field)| map.with(key, field))
}

#[derive(Clone, Debug)]
pub struct Constraint {
    pub spec: Node,
    pub kinds: List<KindGroup>,
    pub resource_scope: Field<ResourceScope>,
    pub namespaces: Names,
    pub excluded_namespaces: Names,
    pub namespace_selector: Selector,
    pub label_selector: Selector,
    pub name: Field<Text>,
    pub action: Field<Text>,
}

#[derive(Clone, Debug)]
pub struct KindGroup {
    pub node: Node,
    pub groups: Names,
    pub kinds: Names,
}

impl Constraint {
    pub fn read(spec: &Node) -> Constraint {
        let matching = spec.get("match");
        let kinds = |node: &Node| KindGroup {
            node: node.clone(),
            groups: Names::names(node.get("apiGroups")),
            kinds: Names::names(node.get("kinds")),
        };
        Constraint {
            spec: spec.clone(),
            kinds: List::maps(matching.get("kinds"), kinds),
            resource_scope: ResourceScope::read(matching.get("scope")),
            namespaces: Names::names(matching.get("namespaces")),
            excluded_namespaces: Names::names(matching.get("excludedNamespaces")),
            namespace_selector: Selector::read(matching.get("namespaceSelector")),
            label_selector: Selector::read(matching.get("labelSelector")),
            name: Field::name(matching.get("name")),
            action: Field::name(spec.get("enforcementAction")),
        }
    }

    /// The requests that it is evaluated on, given that Gatekeeper's chart registers only CREATE and UPDATE.
    pub fn scope(&self) -> Scope {
        self.matched().intersect(Scope::operations(&[Operation::Create, Operation::Update]))
    }

    /// What its `match` selects, whatever the operation.
    pub fn matched(&self) -> Scope {
        let in_namespace = |name: &str| Scope::fits(Attribute::Namespace, name);
        let namespaces = self.namespaces.any_if_set(|name| in_namespace(name));
        Scope::all([
            self.kinds.any_if_set(|entry| {
                let groups = entry.groups.any_if_set(|group| exactly_or_all(Attribute::Group, group));
                groups.intersect(entry.kinds.any_if_set(|kind| exactly_or_all(Attribute::Kind, kind)))
            }),
            self.resource_scope.scope(Scope::Everything, ResourceScope::scope),
            in_namespace("").union(namespaces.subtract(self.excluded_namespaces.any(|name| in_namespace(name)))),
            self.namespace_selector.namespace_scope(),
            self.label_selector.scope(Labelled::Object, Glob::exact),
            self.name.scope(Scope::Everything, |name| {
                Scope::fits(Attribute::Name, if name.is_empty() { "*" } else { name })
            }),
        ])
    }

    /// Whether it is for the objects that are sent.
    pub fn sees_sent(&self) -> bool {
        self.spec.at("match.source").as_str() != Some("Generated")
    }

    /// Whether it is for the objects that an expansion makes of them.
    pub fn sees_expanded(&self) -> bool {
        self.spec.at("match.source").as_str() != Some("Original")
    }

    /// Whether one of its scoped actions is this one, and is taken at admission.
    pub fn has_scoped_action(&self, action: &str) -> bool {
        let at_admission =
            |point: &Node| matches!(point.get("name").as_str(), Some("*" | "validation.gatekeeper.sh" | "vap.k8s.io"));
        self.spec.get("scopedEnforcementActions").items().iter().any(|scoped| {
            scoped.get("action").as_str() == Some(action)
                && scoped.get("enforcementPoints").items().iter().any(at_admission)
        })
    }

    pub fn denies(&self) -> Truth {
        let scoped = self.spec.get("scopedEnforcementActions");
        match (&self.action, self.action.as_str()) {
            (Field::Absent, _) | (_, Some("deny")) => Truth::Yes,
            (_, Some("scoped")) if scoped.is_fully_known() => self.has_scoped_action("deny").into(),
            (_, Some("scoped") | None) => Truth::Unknown,
            _ => Truth::No,
        }
    }
}

/// Gatekeeper's Config.
#[derive(Clone, Debug)]
pub struct GatekeeperConfig {
    /// The requests that its webhook lets through unseen.
    pub skipped: Scope,
    /// The kinds that it copies into `data.inventory`.
    pub synced: List<Synced>,
}

#[derive(Clone, Debug)]
pub struct Synced {
    pub version: Field<Text>,
    pub kind: Field<Text>,
}

impl GatekeeperConfig {
    pub fn read(spec: &Node) -> GatekeeperConfig {
        let skipped = |entry: &Node| {
            let processes = Names::names(entry.get("processes"));
            let namespaces =
                Names::names(entry.get("excludedNamespaces")).any(|name| Scope::fits(Attribute::Namespace, name));
            namespaces.intersect(Scope::when(processes.has(|process| matches!(process.as_str(), "*" | "webhook"))))
        };
        let synced = if spec.entry("gvks").is_some() { spec.get("gvks") } else { spec.at("sync.syncOnly") };
        GatekeeperConfig {
            skipped: List::maps(spec.get("match"), skipped).any(Scope::clone),
            synced: List::maps(synced, |entry| Synced {
                version: Field::name(entry.get("version")),
                kind: Field::name(entry.get("kind")),
            }),
        }
    }
}
