//! The clues in a Kyverno rule: its context, conditions, patterns and loops.

use super::flow::As;
use super::jmespath::Walk;
use super::{ANY_KEY, Clues, Flow, Note, OBJECT, View, samples};
use crate::eval::{Cluster, params};
use crate::kube::pod_security::CONTAINER_LISTS;
use crate::lang::Glob;
use crate::lang::pattern::{Pattern, alternatives};
use crate::model::kyverno::{Check, Conditions, ContextEntry, Lookup, Rule, Source};
use crate::source::Text;
use crate::yaml::Node;

/// The variables that every rule has.
pub fn variables() -> Flow {
    let image = |list| (Text::from(list), Flow::at(&format!("object.spec.{list}.image")).viewed(View::Part));
    let account = || Flow::at("userInfo.username").viewed(View::Part);
    Flow::map([
        ("request".into(), Flow::at("request")),
        ("images".into(), Flow::map(CONTAINER_LISTS.map(image))),
        ("serviceAccountName".into(), account()),
        ("serviceAccountNamespace".into(), account()),
    ])
}

fn bind(variables: &mut Flow, name: &str, value: Flow) {
    variables.fields.retain(|(known, _)| known != name);
    variables.fields.push((name.into(), value.into()));
}

impl Clues<'_> {
    pub(super) fn rule(&mut self, rule: &Rule, cluster: &Cluster) {
        let variables = self.context(&rule.context, variables(), cluster);
        self.conditions(&rule.preconditions, &variables);
        match rule.validate().map(|validate| &validate.check) {
            Some(Check::Cel(settings, program)) => {
                let params = self.params(cluster, settings.get("paramKind"), settings.get("paramRef"));
                self.program(cluster, (&rule.cel_preconditions, program), params);
            }
            Some(check) => self.check(check, (&Flow::at(OBJECT), &variables), 0, cluster),
            None => {}
        }
    }

    fn context(&mut self, entries: &[ContextEntry], mut variables: Flow, cluster: &Cluster) -> Flow {
        for entry in entries {
            let value = match entry.source {
                Source::Variable => {
                    let (settings, mut walk) = (entry.node.get("variable"), Walk::new(self, &variables));
                    let given = Some(settings.get("value")).filter(|it| it.is_present()).map(|it| walk.value(it));
                    let found = settings.get("jmesPath").as_str().map(|text| walk.expression(text, given.as_ref()));
                    let default = walk.value(settings.get("default"));
                    self.defaulted(found.or(given).unwrap_or_default(), default)
                }
                Source::ConfigMap => {
                    let reference = entry.node.get("configMap");
                    Walk::new(self, &variables).value(reference);
                    self.look_up(cluster, &params::kind_named(cluster, "v1", "ConfigMap"), reference)
                }
                Source::ApiCall if let Some(answer) = self.answer(entry.node.get("apiCall"), cluster) => {
                    let (call, mut walk) = (entry.node.get("apiCall"), Walk::new(self, &variables));
                    walk.value(call.get("urlPath"));
                    call.get("jmesPath").as_str().map_or(answer.clone(), |text| walk.expression(text, Some(&answer)))
                }
                // Its answer is not known, but what it asks with may decide whether it is asked at all.
                Source::ApiCall | Source::Other => {
                    Walk::new(self, &variables).value(&entry.node);
                    Flow::default()
                }
            };
            bind(&mut variables, entry.name.as_str().unwrap_or_default(), value);
        }
        variables
    }

    /// What an `apiCall` gets, if it is a plain look-up of a known kind.
    fn answer(&mut self, call: &Node, cluster: &Cluster) -> Option<Flow> {
        let pieces = call.get("urlPath").as_str()?.split("{{").map(|it| it.rsplit("}}").next().unwrap_or(it));
        let url = pieces.collect::<Vec<_>>().join("{{}}");
        let Lookup { group, namespace, plural, name, .. } = Lookup::of(call, &url)?;
        let kind = cluster.kinds().find(|kind| kind.group == group && kind.plural == plural)?;
        let place = Node::map([("namespace", namespace.into()), ("name", name.unwrap_or_default().into())]);
        let object = self.look_up(cluster, kind, &place);
        Some(if name.is_some() { object } else { Flow::map([("items".into(), object.wrapped())]) })
    }

    pub(super) fn conditions(&mut self, conditions: &Conditions, variables: &Flow) {
        for condition in conditions.iter() {
            self.span = condition.key.span;
            let mut walk = Walk::new(self, variables);
            let (key, value) = (walk.value(&condition.key), walk.value(&condition.value));
            self.relate(&key, &value, As::Glob);
        }
    }

    fn check(&mut self, check: &Check, (root, variables): (&Flow, &Flow), nesting: usize, cluster: &Cluster) {
        match check {
            Check::Pattern(pattern) => self.pattern(&Pattern::read(pattern), root, variables),
            Check::AnyPattern(all) => {
                all.items().iter().for_each(|it| self.pattern(&Pattern::read(it), root, variables))
            }
            Check::Deny(conditions) => self.conditions(conditions, variables),
            Check::PodSecurity(settings) => self.pod_security(&settings.exclusions),
            Check::Foreach(entries) => {
                for entry in entries.iter() {
                    self.span = entry.list.span;
                    let list = Walk::new(self, variables).expression(entry.list.as_str().unwrap_or_default(), None);
                    let (element, mut inner) = (self.items(&list, Note::List), variables.clone());
                    bind(&mut inner, "element", element.clone());
                    bind(&mut inner, &format!("element{nesting}"), element.clone());
                    let inner = self.context(&entry.context, inner, cluster);
                    self.conditions(&entry.preconditions, &inner);
                    let is_scoped = entry.node.get("elementScope").as_bool() != Some(false);
                    self.check(&entry.body, (if is_scoped { &element } else { root }, &inner), nesting + 1, cluster);
                }
            }
            Check::Cel(..) | Check::Other | Check::Unread => {}
        }
    }

    fn pattern(&mut self, pattern: &Pattern, subject: &Flow, variables: &Flow) {
        match pattern {
            Pattern::Map(members) => {
                self.mark(subject, &Note::Map);
                for member in members {
                    self.span = member.span;
                    let key = Walk::new(self, variables).value(&member.name.clone().into());
                    let child = match Glob::has_wildcard(&member.name) {
                        _ if member.name.contains("{{") => self.index(subject, &key),
                        true => {
                            self.compare(subject, &key, As::Glob);
                            self.select(subject, ANY_KEY)
                        }
                        false => self.select(subject, &member.name),
                    };
                    self.pattern(&member.pattern, &child, variables);
                }
            }
            Pattern::List(items) => {
                let item = self.items(subject, Note::List);
                items.iter().for_each(|pattern| self.pattern(pattern, &item, variables));
            }
            Pattern::Scalar(node) => {
                let value = Walk::new(self, variables).value(node);
                self.relate(subject, &Flow { constants: Vec::new(), ..value.clone() }, As::Value);
                value.scalars().iter().for_each(|scalar| self.scalar_pattern(subject, scalar));
            }
        }
    }

    fn scalar_pattern(&mut self, subject: &Flow, pattern: &Node) {
        let notes = match pattern.as_str() {
            Some(text) => alternatives(text).into_iter().flatten().flat_map(samples::of_term).collect(),
            None => samples::notes(pattern, As::Value),
        };
        for place in &subject.places {
            notes.iter().for_each(|note| self.note(&place.path, note.clone()));
        }
    }
}
