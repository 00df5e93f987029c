//! The narrowest exceptions for failing workloads.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::civil::Date;

use super::candidates::{Candidate, Switch};
use super::evidence::Evidence;
use super::workloads::{HASH_CHARACTERS, MAX_STEM, RANDOM_CHARACTERS, RANDOM_LENGTH, Subject};
use crate::apply::PolicySet;
use crate::checks::exceptions::expiry_key;
use crate::lang::Glob;
use crate::model::Object;
use crate::project::Engine;
use crate::scope::{Attribute, Scope, Test};
use crate::source::Text;
use crate::yaml::{Node, to_yaml};

/// What every drafted exception says.
pub struct Terms<'t> {
    pub reason: &'t str,
    pub expires: Date,
    /// In place of the owner that the reports or the Namespace name.
    pub owner: Option<&'t str>,
    /// Where Kyverno looks for exceptions.
    pub namespace: Option<&'t str>,
}

#[derive(Default)]
pub struct Drafts {
    pub text: String,
    pub total: usize,
    /// Rules with failures for which there can be no exception, each with why.
    pub declined: BTreeSet<(String, &'static str)>,
}

/// A workload that fails a candidate.
pub(super) struct Need<'n> {
    pub candidate: &'n Candidate<'n>,
    pub workload: &'n Subject,
    pub owner: &'n str,
}

/// The names of a workload's objects of one kind. The expression is exact where the globs can't be.
struct Names {
    kind: Text,
    globs: Vec<String>,
    expressions: Vec<String>,
}

impl Names {
    fn exactly(kind: &str, name: &str) -> Names {
        Names { kind: kind.into(), globs: vec![name.to_owned()], expressions: vec![literally(name)] }
    }

    /// With a dash and a run of some characters after each name.
    fn then(&self, kind: &str, characters: &str, lengths: &[usize]) -> Names {
        let globs =
            self.globs.iter().flat_map(|it| lengths.iter().map(move |length| format!("{it}-{}", "?".repeat(*length))));
        let expressions = self.expressions.iter().map(|it| format!("{it}-[{characters}]+"));
        Names { kind: kind.into(), globs: globs.collect(), expressions: expressions.collect() }
    }

    /// Those of the Pods that are generated from these, whose stem is cut if it is long.
    fn pods(&self) -> Names {
        let random = "?".repeat(RANDOM_LENGTH);
        let stems = self.globs.iter().map(|it| format!("{it}-").chars().take(MAX_STEM).collect::<String>());
        let mut globs: Vec<String> = stems.map(|stem| stem + &random).collect();
        globs.dedup();
        let whole = self.expressions.iter().map(|it| format!("{it}-[{RANDOM_CHARACTERS}]{{{RANDOM_LENGTH}}}"));
        let cut = globs.iter().filter(|it| it.len() == MAX_STEM + RANDOM_LENGTH);
        let expressions = whole.chain(cut.map(|it| literally(it).replace("[?]", "."))).collect();
        Names { kind: "Pod".into(), globs, expressions }
    }

    fn fits(&self, object: &Subject) -> bool {
        object.kind == self.kind && self.globs.iter().any(|glob| Glob::new(glob).matches(&object.name))
    }
}

/// A regular expression without backslashes, which JMESPath and CEL would each want escaped.
fn literally(name: &str) -> String {
    name.chars().map(|it| if ".?".contains(it) { format!("[{it}]") } else { it.to_string() }).collect()
}

/// The workload, and what it makes now and after each rollout.
fn family(workload: &Subject, members: &[&Subject]) -> Vec<Names> {
    let own = Names::exactly(&workload.kind, workload.name.trim_end_matches("-*"));
    let with_pods = |made: Names| vec![made.pods(), made];
    let made = match workload.kind.as_str() {
        _ if !workload.is_workload() => Vec::new(),
        "Pod" if workload.name.ends_with("-*") => return vec![own.pods()],
        "Pod" => Vec::new(),
        "Deployment" => with_pods(own.then("ReplicaSet", HASH_CHARACTERS, &[10, 9, 8, 7])),
        "CronJob" => with_pods(own.then("Job", "0-9", &[8])),
        "StatefulSet" => vec![own.then("Pod", "0-9", &[1, 2])],
        _ => vec![own.pods()],
    };
    let mut family: Vec<Names> = [own].into_iter().chain(made.into_iter().rev()).collect();
    for names in &mut family {
        let expression = regex::Regex::new(&expression_of([&*names])).ok();
        for member in members.iter().filter(|it| it.kind == names.kind && is_plain(&it.name)) {
            if !names.fits(member) {
                names.globs.push(member.name.to_string());
            }
            if !expression.as_ref().is_some_and(|it| it.is_match(&member.name)) {
                names.expressions.push(literally(&member.name));
            }
        }
    }
    family
}

fn expression_of<'n>(family: impl IntoIterator<Item = &'n Names>) -> String {
    format!("^({})$", family.into_iter().flat_map(|it| &it.expressions).cloned().collect::<Vec<_>>().join("|"))
}

/// Whether a name can stand in a glob or an expression as it is.
fn is_plain(name: &str) -> bool {
    name.chars().all(|it| it.is_ascii_alphanumeric() || "-._:@".contains(it))
}

/// Whether a rule selects none of a workload's objects, whoever sends them and however.
fn is_apart<'s>(selected: Scope, mut objects: impl Iterator<Item = &'s Subject>) -> bool {
    let is_known = |test: &Test| matches!(test, Test::Is(Attribute::Kind | Attribute::Namespace | Attribute::Name, _));
    let placed = selected.replace(&|test| (!is_known(test)).then_some(Scope::Unknown));
    objects.all(|object| placed.contains(&object.request()).is_no())
}

fn kyverno_spec(needs: &[&Need], mut family: Vec<Names>, strangers: &[&Subject]) -> Node {
    let (workload, mut rule_names, mut kinds) = (needs[0].workload, Vec::<Text>::new(), HashSet::new());
    for Need { candidate, .. } in needs {
        let Switch::Rule(policy, rule) = candidate.switch else { continue };
        let (copies, selected) = (policy.autogen.copies(rule), policy.selected_by(rule));
        let is_judged = |names: &&Names| {
            let kind = Subject::built_in(&names.kind, "", "").known_kind().filter(|_| family.len() > 1);
            kind.is_none_or(|kind| selected.may_concern(kind))
        };
        for names in family.iter().filter(is_judged) {
            let copy = copies.iter().find(|copy| copy.kinds.contains(&names.kind)).and_then(|copy| copy.name.clone());
            let name = copy.unwrap_or_else(|| candidate.rule.into());
            rule_names.extend((!rule_names.contains(&name)).then_some(name));
            kinds.insert(names.kind.clone());
        }
    }
    rule_names.sort_by_key(|name| name.starts_with("autogen-"));
    family.retain(|names| kinds.contains(&names.kind));
    let filter = |names: &Names| {
        let is_custom = workload.known_kind().is_none() && !workload.group.is_empty();
        let kind = if is_custom { format!("{}/*/{}", workload.group, names.kind) } else { names.kind.to_string() };
        let place = (!workload.namespace.is_empty()).then(|| ("namespaces", Node::list([workload.namespace.clone()])));
        let resources = [("kinds", Node::list([kind]))].into_iter().chain(place);
        Node::map([("resources", Node::map(resources).with("names", Node::list(names.globs.clone())))])
    };
    let entry = [
        ("policyName", needs[0].candidate.policy_name_in(&workload.namespace).into()),
        ("ruleNames", Node::list(rule_names)),
    ];
    let matching = Node::map([("any", Node::list(family.iter().map(filter)))]);
    let spec = Node::map([("exceptions", Node::list([Node::map(entry)])), ("match", matching)]);
    if !strangers.iter().any(|it| family.iter().any(|names| names.fits(it))) {
        return spec;
    }
    let name = "request.object.metadata.name || request.oldObject.metadata.name || ''";
    // Kyverno's variables can't hold braces, and the globs see to the length.
    let expression = expression_of(&family).replace(&format!("{{{RANDOM_LENGTH}}}"), "+");
    let key = format!("{{{{ regex_match('{expression}', {name}) }}}}");
    let condition = Node::map([("key", key.into()), ("operator", "Equals".into()), ("value", true.into())]);
    spec.with_at(&["conditions", "all"], Node::list([condition]))
}

fn cel_spec(Need { candidate, workload, .. }: &Need, family: &[Names]) -> Node {
    let condition =
        |name: &str, expression: String| Node::map([("name", name.into()), ("expression", expression.into())]);
    let named = |names: &Names| match &names.globs[..] {
        [name] if !Glob::has_wildcard(name) => {
            format!("object.kind == '{}' && object.metadata.name == '{name}'", names.kind)
        }
        _ => format!("object.kind == '{}' && object.metadata.name.matches('{}')", names.kind, expression_of([names])),
    };
    let place =
        (!workload.namespace.is_empty()).then(|| format!("object.metadata.namespace == '{}'", workload.namespace));
    let conditions = [
        // A DELETE has no object, and an error in a condition would turn it down.
        place.map(|it| condition("namespace", format!("object != null && {it}"))),
        Some(condition(
            "workload",
            format!("object != null && ({})", family.iter().map(named).collect::<Vec<_>>().join(" ||\n")),
        )),
    ];
    let policy = candidate.policy;
    let reference = Node::map([("name", policy.written_name().into()), ("kind", policy.header.kind.clone().into())]);
    Node::map([
        ("policyRefs", Node::list([reference])),
        ("matchConditions", Node::list(conditions.into_iter().flatten())),
    ])
}

/// A name for an object, which is not taken yet.
fn free_name(parts: [&str; 3], taken: &mut HashSet<String>) -> String {
    const MAX_LENGTH: usize = 240;
    let joined = parts.join("-").to_ascii_lowercase();
    let words: Vec<&str> = joined.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let stem: String = words.join("-").chars().take(MAX_LENGTH).collect();
    let stem = stem.trim_end_matches('-');
    let mut names = std::iter::once(stem.to_owned()).chain((2..).map(|number| format!("{stem}-{number}")));
    names.find(|name| taken.insert(name.clone())).unwrap_or_default()
}

/// One exception for each policy and workload.
pub(super) fn draft(set: &PolicySet, evidence: &Evidence, needs: &[Need], terms: &Terms) -> Drafts {
    let (config, mut drafts) = (&set.settings.config, Drafts::default());
    let existing =
        || set.documents.iter().filter(|it| matches!(it.object, Object::Exception(_) | Object::CelException(_)));
    let mut taken: HashSet<String> = existing().map(|it| it.written_name().to_owned()).collect();
    let homes: BTreeSet<&str> = existing().filter_map(|it| it.meta.namespace.as_str()).collect();
    let home = terms.namespace.or(homes.first().copied().filter(|_| homes.len() == 1));
    let mut neighbours: BTreeMap<&str, Vec<(&Subject, &Subject)>> = BTreeMap::new();
    evidence.objects().for_each(|it| neighbours.entry(&it.0.namespace).or_default().push(it));
    let mut grouped: BTreeMap<(&str, &str, &Subject), Vec<&Need>> = BTreeMap::new();
    for need in needs {
        let Need { candidate, workload, .. } = need;
        let Subject { namespace, kind, name, group } = workload;
        let is_named = [kind.as_str(), name.trim_end_matches("-*")].iter().all(|it| !it.is_empty() && is_plain(it));
        let near = neighbours.get(namespace.as_str()).into_iter().flatten();
        let members = near.filter(|(_, it)| it == workload).map(|(object, _)| *object);
        let why = match candidate.switch {
            Switch::Binding(..) => "the API server's policies have no exceptions: narrow the binding",
            Switch::Rule(policy, rule) if is_apart(policy.selected_by(rule), members) => {
                "it no longer matches a workload that failed, so the reports are older than the policy"
            }
            _ if !is_named || !is_plain(namespace) || !is_plain(group) => {
                "a failure names no object that an exception can match"
            }
            _ => {
                grouped
                    .entry((&candidate.policy_name, &candidate.policy.header.kind, workload))
                    .or_default()
                    .push(need);
                continue;
            }
        };
        drafts.declined.insert((candidate.name(), why));
    }
    for ((policy, _, workload), needs) in grouped {
        let near = neighbours.get(workload.namespace.as_str()).map_or(&[][..], Vec::as_slice);
        let stem = workload.name[..workload.name.floor_char_boundary(MAX_STEM)].trim_end_matches('*');
        let alike = || near.iter().filter(|(object, _)| object.name.starts_with(stem));
        let [members, strangers] = [true, false].map(|is_own| {
            alike().filter(|(_, it)| (*it == workload) == is_own).map(|(object, _)| *object).collect::<Vec<_>>()
        });
        let family = family(workload, &members);
        let (api_version, spec) = match needs[0].candidate.switch {
            Switch::Rule(..) => {
                let is_old = config.targets.kyverno.is_some_and(|it| it.minor < 13);
                let version = if is_old { "v2beta1" } else { "v2" };
                (format!("kyverno.io/{version}"), kyverno_spec(&needs, family, &strangers))
            }
            _ => {
                let mut spec = cel_spec(needs[0], &family);
                if config.targets.kyverno.is_some_and(|it| it.minor >= 19) {
                    spec = spec.with("expiresAt", format!("{}T23:59:59Z", terms.expires));
                }
                (format!("policies.kyverno.io/{}", needs[0].candidate.policy.header.version), spec)
            }
        };
        let settings = &config.exceptions;
        let owner = terms.owner.or(Some(needs[0].owner)).filter(|it| !it.is_empty());
        let notes = [
            Some((settings.reason_key.as_deref().unwrap_or("reason"), terms.reason.into())),
            Some((expiry_key(settings), terms.expires.to_string().into())),
            owner.map(|it| (settings.owner_key.as_deref().unwrap_or("owner"), it.into())),
        ];
        let own = Some(workload.namespace.as_str()).filter(|it| !it.is_empty());
        let metadata = Node::map([
            ("name", free_name([policy, &workload.namespace, &workload.name], &mut taken).into()),
            ("namespace", home.or(own).or(Engine::Kyverno.namespace(config)).unwrap_or_default().into()),
            ("annotations", Node::map(notes.into_iter().flatten())),
        ]);
        let head = [("apiVersion", api_version.into()), ("kind", "PolicyException".into()), ("metadata", metadata)];
        drafts.text.extend(["---\n", &to_yaml(&Node::map(head).with("spec", spec))]);
        drafts.total += 1;
    }
    drafts
}
