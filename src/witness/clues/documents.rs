//! The readers among some documents, and the clues in their matching.

use super::flow::As;
use super::{ANY_KEY, Clues, Flow, Note, Reader, Sort, kyverno, samples};
use crate::eval::Cluster;
use crate::kube::pod_security::{CONTAINER_LISTS, CONTROLS, Demand, LATEST, Place};
use crate::lang::Glob;
use crate::model::apiserver::PodSecurityConfiguration;
use crate::model::cel_policy::{CelPolicy, Flavor};
use crate::model::expression::Program;
use crate::model::gatekeeper::Constraint;
use crate::model::kyverno::{Body, Policy};
use crate::model::{Document, Object};
use crate::scope::{Attribute, Bag, Scope, Test};
use crate::source::{Span, Text};
use crate::witness::Extras;
use crate::yaml::Node;

fn pods() -> Scope {
    Scope::equals(Attribute::Group, "").intersect(Scope::equals(Attribute::Kind, "Pod"))
}

impl<'a> Clues<'a> {
    pub fn read(&mut self, side: usize, documents: &[&'a Document], cluster: &Cluster) {
        let (mut has_kyverno, mut has_gatekeeper) = (false, false);
        for &document in documents {
            let reader = |policy, scope| Reader { side, policy, rule: None, scope, parts: Vec::new() };
            match &document.object {
                Object::KyvernoPolicy(policy) => {
                    has_kyverno = true;
                    self.kyverno_policy(side, (document, policy), cluster);
                }
                Object::CelPolicy(policy)
                    if matches!(policy.flavor, Flavor::ValidatingAdmission | Flavor::Validating) =>
                {
                    has_kyverno |= !policy.flavor.is_native();
                    self.cel_policy(side, (document, policy), documents, cluster);
                }
                Object::Constraint(constraint) => {
                    has_gatekeeper = true;
                    self.begin(reader(Some(document), constraint.scope()));
                    self.constraint((document, constraint), documents, cluster);
                }
                Object::Exception(exception) => {
                    self.begin(reader(None, exception.scope.clone()));
                    self.conditions(&exception.conditions, &kyverno::variables());
                    if !exception.pod_security.is_empty() {
                        self.pod_security(&exception.pod_security);
                    }
                }
                Object::CelException(exception) => {
                    self.begin(reader(None, exception.conditions.conditions_scope()));
                    self.program(cluster, (&exception.conditions, &Program::read(&Node::NULL, "")), Flow::default());
                    self.images(exception.spec.get("images"));
                }
                Object::Namespace(_) if document.is_policy() => {
                    let inside = Scope::equals(Attribute::Namespace, document.written_name());
                    self.begin(reader(Some(document), pods().intersect(inside)));
                    self.pod_security(&[]);
                }
                object => {
                    let Some(settings) = PodSecurityConfiguration::of(object) else { continue };
                    self.begin(reader(Some(document), pods()));
                    self.pod_security(&[]);
                    for (path, names) in [
                        ("object.metadata.namespace", &settings.exempt_namespaces),
                        ("object.spec.runtimeClassName", &settings.exempt_runtime_classes),
                        ("userInfo.username", &settings.exempt_usernames),
                    ] {
                        self.compare(&Flow::at(path), &Flow::constant(Node::list(names.texts())), As::Value);
                    }
                }
            }
        }
        for (is_used, skipped) in
            [(has_kyverno, &cluster.skipped_by_kyverno), (has_gatekeeper, &cluster.skipped_by_gatekeeper)]
        {
            if is_used {
                self.begin(Reader { side, policy: None, rule: None, scope: Scope::Everything, parts: Vec::new() });
                self.tests(skipped);
            }
        }
    }

    pub fn add_extras(&mut self, extras: &Extras) {
        let scope = if extras.pod_security { pods() } else { Scope::Everything };
        self.begin(Reader { side: 0, policy: None, rule: None, scope, parts: Vec::new() });
        if extras.pod_security {
            self.pod_security(&[]);
        }
    }

    /// Namespaces to try objects in.
    pub fn add_namespaces(&mut self, names: &[Text]) {
        self.begin(Reader { side: 0, policy: None, rule: None, scope: Scope::Everything, parts: Vec::new() });
        if !names.is_empty() {
            let place = self.follow(&Flow::at(super::OBJECT), "metadata.namespace");
            self.compare(&place, &Flow::constant(Node::list(names.iter().cloned())), As::Glob);
        }
    }

    fn begin(&mut self, reader: Reader<'a>) {
        let scopes = Scope::All([reader.scope.clone()].into_iter().chain(reader.parts.iter().cloned()).collect());
        self.span = Span::EMPTY;
        self.readers.push(reader);
        self.tests(&scopes);
    }

    fn tests(&mut self, scope: &Scope) {
        for test in scope.tests() {
            match test {
                Test::Is(Attribute::Namespace, glob) => self.fits(&Flow::at("object.metadata.namespace"), glob),
                Test::Is(Attribute::Name, glob) => self.fits(&Flow::at("object.metadata.name"), glob),
                Test::Is(Attribute::User, glob) => self.fits(&Flow::at("userInfo.username"), glob),
                Test::Has(bag, key, value) => {
                    let entries = Flow::at(Clues::path_of(*bag));
                    let entry = match key {
                        Glob::Exact(key) if !value.is_universal() => self.select(&entries, key),
                        _ => {
                            self.fits(&entries, key);
                            if value.is_universal() { continue } else { self.select(&entries, ANY_KEY) }
                        }
                    };
                    self.fits(&entry, value);
                }
                Test::Is(..) | Test::Namespaced => {}
            }
        }
    }

    pub fn path_of(bag: Bag) -> &'static str {
        match bag {
            Bag::Labels => "object.metadata.labels",
            Bag::Annotations => "object.metadata.annotations",
            Bag::NamespaceLabels => "namespaceObject.metadata.labels",
            Bag::Groups => "userInfo.groups",
            Bag::Roles => "userInfo.roles",
            Bag::ClusterRoles => "userInfo.clusterRoles",
        }
    }

    fn fits(&mut self, subject: &Flow, glob: &Glob) {
        self.compare(subject, &Flow::constant(glob.as_str()), As::Glob);
    }

    fn kyverno_policy(&mut self, side: usize, (document, policy): (&'a Document, &Policy), cluster: &Cluster) {
        for rule in policy.rules.iter().filter(|rule| !matches!(rule.body, Body::Mutate(_) | Body::Generate(_))) {
            let home = policy.namespaced.is_yes().then(|| document.meta.namespace.as_str().unwrap_or("default"));
            let home = home.map_or(Scope::Everything, |name| Scope::equals(Attribute::Namespace, name));
            let enforced = rule.validate().map(|validate| validate.enforcement.enforced(&policy.enforcement));
            self.begin(Reader {
                side,
                policy: Some(document),
                rule: rule.name.as_str().map(Text::from),
                scope: rule.selected().intersect(home),
                parts: enforced.into_iter().chain([rule.preconditions_scope()]).collect(),
            });
            self.program(cluster, (&policy.webhook_conditions, &Program::read(&Node::NULL, "")), Flow::default());
            self.rule(rule, cluster);
            if let Body::VerifyImages(entries) = &rule.body {
                entries.iter().for_each(|entry| self.images(entry.node.get("imageReferences")));
            }
        }
    }

    fn cel_policy(
        &mut self,
        side: usize,
        (document, policy): (&'a Document, &CelPolicy),
        all: &[&Document],
        cluster: &Cluster,
    ) {
        let bindings = all.iter().filter_map(|other| match &other.object {
            Object::Binding(binding) if binding.policy_name.as_str() == Some(document.written_name()) => Some(binding),
            _ => None,
        });
        let home = document.meta.namespace.as_str().filter(|_| policy.namespaced);
        let home = home.map_or(Scope::Everything, |name| Scope::equals(Attribute::Namespace, name));
        let parts = bindings.clone().map(|it| it.resources.narrowing()).chain([policy.conditions.conditions_scope()]);
        let scope = policy.constraints.scope().intersect(home);
        self.begin(Reader { side, policy: Some(document), rule: None, scope, parts: parts.collect() });
        let params = bindings.map(|it| self.params(cluster, policy.spec.get("paramKind"), it.spec.get("paramRef")));
        let params = Flow::any(params);
        self.program(cluster, (&policy.conditions, &policy.program), params);
    }

    fn constraint(&mut self, (document, constraint): (&Document, &Constraint), all: &[&Document], cluster: &Cluster) {
        for other in all {
            let Object::ConstraintTemplate(template) = &other.object else { continue };
            match (&template.cel, &template.rego) {
                _ if template.kind.as_str() != Some(&document.header.kind) => {}
                (Some(cel), _) => {
                    self.program(cluster, (&cel.conditions, &cel.program), Flow::constant(document.root().clone()))
                }
                (None, Some(rego)) => self.rego(rego, constraint.spec.get("parameters")),
                (None, None) => {}
            }
        }
    }

    fn images(&mut self, globs: &Node) {
        for list in CONTAINER_LISTS.into_iter().filter(|_| globs.is_list()) {
            self.compare(&Flow::at(&format!("object.spec.{list}.image")), &Flow::constant(globs.clone()), As::Glob);
        }
    }

    /// Every field of the standards, and the images and values that some waivers name.
    pub(super) fn pod_security(&mut self, waivers: &[Node]) {
        self.has_pod_security = true;
        let containers = Flow::any(CONTAINER_LISTS.map(|list| Flow::at(&format!("object.spec.{list}"))));
        let spec = Flow::at("object.spec");
        for restriction in CONTROLS.iter().flat_map(|control| control.restrictions) {
            let subject = match restriction.place {
                Place::Pod => self.follow(&spec, restriction.path),
                Place::Containers => self.follow(&containers, restriction.path),
                Place::PodAndContainers => self.follow(&spec.clone().or(containers.clone()), restriction.path),
                Place::Annotations => {
                    let key = restriction.path.trim_end_matches('*');
                    let container = if key.ends_with('/') { "app" } else { "" };
                    self.select(&Flow::at("object.metadata.annotations"), &format!("{key}{container}"))
                }
            };
            let words: Vec<&str> = match restriction.demand {
                Demand::Among(choices) => choices.at(LATEST).collect(),
                Demand::Includes(word) => vec![word],
                Demand::SourceAmong(keys) => keys.to_vec(),
                Demand::Unset | Demand::Is(_) | Demand::NotZero | Demand::Set => Vec::new(),
            };
            words
                .into_iter()
                .for_each(|word| self.mark(&subject, &Note::Is(Sort::Text, samples::instance(word).into())));
        }
        self.follow(&spec, "os.name");
        self.follow(&spec, "hostUsers");
        for waiver in waivers {
            self.images(waiver.get("images"));
            let field = self.follow(&Flow::at(super::OBJECT), waiver.get("restrictedField").as_str().unwrap_or("spec"));
            self.compare(&field, &Flow::constant(waiver.get("values").clone()), As::Glob);
        }
    }

    fn follow(&mut self, from: &Flow, dotted: &str) -> Flow {
        dotted.split('.').fold(from.clone(), |flow, key| self.select(&flow, key.trim_end_matches("[*]")))
    }
}
