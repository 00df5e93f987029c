//! Kinds and resources that no request ever names, judged by the built-in table and the repository's CRDs.

pub mod operations;

use super::Context;
use crate::kube::{ApiVersion, Kind, Table};
use crate::lang::Glob;
use crate::model::Object;
use crate::model::field::{Names, literal};
use crate::model::kyverno::{KindSelector, Lookup, Match};
use crate::model::resources::{ResourceRule, split_resource};
use crate::source::words::{closest, code};
use crate::source::{Finding, Severity, Span, Spanned, Text};
use crate::yaml::Node;

/// Groups that were built in once, whose kinds the table no longer has.
const RETIRED_GROUPS: [&str; 1] = ["extensions"];

fn built_in() -> &'static [Kind] {
    Table::kubernetes().kinds()
}

fn is_built_in_group(group: &str) -> bool {
    built_in().iter().any(|kind| kind.group == group)
}

/// Whether a group may hold kinds that are not in the table.
fn is_custom_group(group: &str) -> bool {
    Glob::has_wildcard(group) || group.contains('.') && !group.contains('/') && !is_built_in_group(group)
}

/// The kind that a word is another spelling of: in another case, or singular for plural and the reverse.
fn respelt<'k>(word: &str, kinds: impl IntoIterator<Item = &'k Kind>) -> Option<&'k Kind> {
    let is_spelling = |kind: &&Kind| {
        let with_s = word.strip_suffix(['s', 'S']).is_some_and(|stem| stem.eq_ignore_ascii_case(&kind.name));
        with_s || word.eq_ignore_ascii_case(&kind.name) || word.eq_ignore_ascii_case(&kind.plural)
    };
    kinds.into_iter().find(is_spelling)
}

/// A fault in one word, with what to write in its place.
struct Fault {
    message: String,
    meant: Option<String>,
    /// False where it could still be a custom kind that the repository does not show.
    is_certain: bool,
}

fn report<'c>(context: &'c mut Context, span: Span, fault: Fault) -> &'c mut Finding {
    let fix = fault.meant.as_ref().and_then(|meant| context.respelling(span, meant));
    let severity = if fault.is_certain { Severity::Error } else { Severity::Warning };
    context
        .report(span, format!("{}, so this names nothing", fault.message))
        .severity(severity)
        .suggest(fault.meant)
        .fix(fix)
}

/// Judges a kind or a plural among the groups that are listed beside it. `spelling` picks which of the two it is.
fn judge(context: &Context, word: &str, groups: &[&str], spelling: fn(&Kind) -> &str) -> Option<Fault> {
    let globs: Vec<Glob> = groups.iter().map(|group| Glob::new(group)).collect();
    let in_groups = |kind: &&Kind| globs.iter().any(|group| group.matches(&kind.group));
    if built_in().iter().filter(|kind| spelling(kind) == word).any(|kind| in_groups(&kind))
        || groups.iter().any(|it| RETIRED_GROUPS.contains(it))
            && built_in()
                .iter()
                .any(|it| spelling(it) == word && matches!(it.group.as_str(), "apps" | "networking.k8s.io"))
    {
        return None;
    }
    let may_be_custom = groups.iter().any(|group| is_custom_group(group));
    let custom: Vec<&Kind> = if may_be_custom {
        context.project.custom_kinds(word).into_iter().map(|(_, kind)| kind).collect()
    } else {
        Vec::new()
    };
    let candidates = || built_in().iter().chain(custom.iter().copied()).filter(in_groups);
    let fault =
        |message, meant: Option<&str>, is_certain| Some(Fault { message, meant: meant.map(str::to_owned), is_certain });
    if candidates().any(|kind| spelling(kind) == word) {
        return None;
    }
    if let Some(kind) = respelt(word, candidates()) {
        // A custom kind may well be called `Events` or `Roles`, but none starts with a small letter.
        let is_certain = !may_be_custom
            || word.chars().next().map(char::is_uppercase) != spelling(kind).chars().next().map(char::is_uppercase)
            || custom.is_empty()
            || !kind.group.is_empty();
        return fault(format!("nothing is called `{word}`"), Some(spelling(kind)), is_certain);
    }
    match built_in().iter().find(|kind| spelling(kind) == word) {
        Some(kind) if !may_be_custom => {
            let group = if kind.group.is_empty() { "the core group, `\"\"`".to_owned() } else { code(&kind.group) };
            fault(format!("`{word}` is in {group}"), None, true)
        }
        _ => {
            let may_be_near = |meant: &&str| !may_be_custom || word.len() > 6 && word.len().abs_diff(meant.len()) <= 1;
            let meant = closest(word, candidates().map(spelling).filter(may_be_near))
                .filter(|meant| !may_be_custom || strsim::osa_distance(word, meant) == 1)?;
            fault(format!("nothing built in is called `{word}`"), Some(meant), !may_be_custom)
        }
    }
}

fn subresource_fault(kind: &Kind, subresource: &str) -> Option<Fault> {
    let names = || kind.subresources.iter().map(|it| it.name.as_str());
    if subresource.is_empty() || Glob::has_wildcard(subresource) || names().any(|name| name == subresource) {
        return None;
    }
    let meant = closest(subresource, names());
    let message = format!(
        "{} has no subresource `{subresource}`{}",
        kind.name,
        meant.map(|it| format!(", but `{it}`")).unwrap_or_default()
    );
    Some(Fault { message, meant: None, is_certain: meant.is_some() })
}

fn selector_fault(context: &Context, selector: &KindSelector) -> Option<Fault> {
    let (name, group, subresource) = (selector.kind.as_str(), selector.group.as_str(), selector.subresource.as_str());
    let certain = |message: String, meant| Some(Fault { message, meant, is_certain: true });
    if name.is_empty() {
        return certain("this has too many parts for a kind".into(), None);
    }
    if subresource.starts_with(char::is_uppercase) || name.contains('.') || is_built_in_group(name) {
        let meant = selector
            .text
            .split_once('/')
            .filter(|(_, kind)| !kind.contains('/'))
            .map(|(group, kind)| format!("{group}/*/{kind}"));
        return certain(
            format!("Kyverno reads this as the subresource `{subresource}` of a kind `{name}`"),
            meant.filter(|_| name != "*" && !selector.text.starts_with('*')),
        );
    }
    if Glob::has_wildcard(name) {
        return None;
    }
    if let Some(fault) = judge(context, name, &[group], |kind| &kind.name) {
        let elsewhere = Kind::built_in(name).map(|it| format!("{}/{name}", it.api_version()));
        let meant = fault
            .meant
            .map(|meant| selector.text.replacen(name, &meant, 1))
            .or(elsewhere.filter(|_| subresource.is_empty()));
        return Some(Fault { meant, ..fault });
    }
    subresource_fault(
        built_in().iter().find(|kind| kind.name == name && selector.group.matches(&kind.group))?,
        subresource,
    )
}

/// A version that a built-in kind does not have, unless one that it has is named beside it.
fn unserved_version(matching: &Match, selector: &KindSelector) -> Option<Fault> {
    let versions =
        || built_in().iter().filter(|it| it.name == selector.kind.as_str() && it.group == selector.group.as_str());
    let served = versions().next().filter(|_| !versions().any(|kind| matching.kinds().any(|it| it.fits(kind))))?;
    Some(Fault {
        message: format!("{} is served as `{}`, and not in this version", served.name, served.version),
        meant: None,
        is_certain: false,
    })
}

/// Whether all the groups can exist.
fn check_groups(context: &mut Context, groups: &Names) -> bool {
    let is_sound = |group: &&Spanned<Text>| {
        group.value == "*"
            || is_built_in_group(group)
            || RETIRED_GROUPS.contains(&group.as_str())
            || is_custom_group(group) && !Glob::has_wildcard(group)
    };
    let faulty: Vec<_> = groups.iter().filter(|group| !is_sound(group)).collect();
    for group in &faulty {
        let without_version = group.split('/').next().filter(|it| it.len() < group.len() && *it != "v1");
        let completed = || {
            built_in()
                .iter()
                .map(|kind| kind.group.as_str())
                .find(|it| it.split('.').next() == Some(&group.to_lowercase()))
        };
        let meant = if matches!(group.as_str(), "core" | "v1" | "core/v1") {
            Some("")
        } else {
            without_version.or_else(completed)
        };
        let fault = Fault {
            message: format!("there is no API group `{}`", group.value),
            meant: meant.filter(|it| groups.find(it).is_none()).map(str::to_owned),
            is_certain: true,
        };
        let finding = report(context, group.span, fault);
        if meant == Some("") {
            finding.help("the core group is the empty string, `\"\"`");
        }
    }
    groups.complete && faulty.is_empty()
}

fn check_rule(context: &mut Context, rule: &ResourceRule) {
    if !check_groups(context, &rule.groups) {
        return;
    }
    let groups: Vec<&str> = rule.groups.texts().collect();
    for resource in rule.resources.iter().filter(|resource| !resource.is_empty() && !groups.is_empty()) {
        let (plural, subresource) = split_resource(resource);
        let known = built_in()
            .iter()
            .find(|kind| kind.plural == plural && groups.iter().any(|group| *group == "*" || *group == kind.group));
        let fault = match known {
            _ if plural == "*" => None,
            _ if Glob::has_wildcard(plural) => {
                Some(Fault { message: "only a lone `*` is a wildcard here".into(), meant: None, is_certain: true })
            }
            Some(kind) => subresource_fault(kind, subresource).or_else(|| version_fault(rule, kind)),
            None => judge(context, plural, &groups, |kind| &kind.plural)
                .map(|fault| Fault { meant: fault.meant.map(|meant| resource.replacen(plural, &meant, 1)), ..fault })
                .or_else(|| {
                    plural.contains(char::is_uppercase).then(|| Fault {
                        message: "a resource is a plural in lower case".into(),
                        meant: None,
                        is_certain: true,
                    })
                })
                .or_else(|| unlisted_resource(plural, &groups)),
        };
        if let Some(fault) = fault {
            let groups = known.is_none().then(|| context.document.locate(rule.groups.span));
            let finding = report(context, resource.span, fault);
            if let Some(groups) = groups {
                finding.related(groups, "looked for in these groups");
            }
        }
    }
}

/// One of kubectl's short names. A longer name may be that of an earlier or a later release.
fn unlisted_resource(plural: &str, groups: &[&str]) -> Option<Fault> {
    (plural.len() <= 6 && groups.iter().all(|group| is_built_in_group(group))).then(|| Fault {
        message: format!("these groups have no resource `{plural}`"),
        meant: None,
        is_certain: false,
    })
}

fn version_fault(rule: &ResourceRule, kind: &Kind) -> Option<Fault> {
    let is_served = |version: &str| {
        version == "*"
            || built_in().iter().any(|it| it.group == kind.group && it.plural == kind.plural && it.version == version)
    };
    let is_unserved = rule.groups.texts().eq([kind.group.as_str()])
        && !rule.versions.is_empty()
        && rule.versions.has(|version| is_served(version)).is_no();
    is_unserved.then(|| Fault {
        message: format!("{} are served as `{}`, which `apiVersions` lacks", kind.plural, kind.version),
        meant: None,
        is_certain: false,
    })
}

fn check_api_call(context: &mut Context, call: &Node) {
    let url = call.get("urlPath");
    let Some(Lookup { group, plural, .. }) = url.as_str().and_then(|url| Lookup::of(call, url)) else { return };
    if is_built_in_group(group)
        && plural.bytes().all(|byte| byte.is_ascii_alphabetic())
        && let Some(fault) = judge(context, plural, &[group], |kind| &kind.plural)
    {
        let message = format!("{}, so this call finds nothing", fault.message);
        context.report(url.span, message).severity(Severity::Warning).suggest(fault.meant);
    }
}

pub fn unknown_kind(context: &mut Context) {
    for matching in context.kyverno_matches() {
        for selector in matching.kinds() {
            if let Some(fault) = selector_fault(context, selector).or_else(|| unserved_version(matching, selector)) {
                report(context, selector.span, fault);
            }
        }
    }
    for generate in context.kyverno_rules().iter().map(|rule| rule.node.get("generate")) {
        let (Some(version), Some(name)) = (literal(generate.get("apiVersion")), literal(generate.get("kind"))) else {
            continue;
        };
        if let Some(fault) = judge(context, &name, &[ApiVersion::parse(&version).group], |kind| &kind.name) {
            report(context, generate.get("kind").span, fault);
        }
    }
    for entry in context.kyverno_rules().iter().flat_map(|rule| rule.context.iter()) {
        check_api_call(context, entry.node.get("apiCall"));
    }
    for resources in context.match_resources() {
        resources.rules.iter().chain(resources.excluded.iter()).for_each(|rule| check_rule(context, rule));
    }
    let Object::Constraint(constraint) = &context.document.object else { return };
    for entry in constraint.kinds.iter() {
        let groups: Vec<&str> = if entry.groups.is_empty() { vec!["*"] } else { entry.groups.texts().collect() };
        if check_groups(context, &entry.groups) {
            for kind in entry.kinds.iter().filter(|kind| kind.value != "*") {
                if let Some(fault) = judge(context, kind, &groups, |kind| &kind.name) {
                    report(context, kind.span, fault);
                }
            }
        }
    }
}
