//! A scope in plain words. It spells out the formula itself, so it says neither more nor less than the rules see.

use super::markdown::code;
use crate::kube::Table;
use crate::lang::Glob;
use crate::scope::{Attribute, Bag, Scope, Test};
use crate::source::words::or_list;

const MAX_LINES: usize = 24;

#[derive(PartialEq)]
enum Phrase<'a> {
    /// An attribute has one of these values, or has none of them.
    Values {
        attribute: Attribute,
        globs: Vec<&'a Glob>,
        holds: bool,
    },
    Clause(String),
    Group {
        needs_all: bool,
        parts: Vec<Phrase<'a>>,
    },
}

/// Completes a sentence that starts with `lead` and goes on with "requests".
pub fn requests(lead: &str, scope: &Scope) -> String {
    if *scope == Scope::Everything {
        return format!("{lead} every request.");
    }
    let mut lines = Vec::new();
    let condition = match Phrase::of(scope, true) {
        Phrase::Group { needs_all, parts } => {
            parts.iter().for_each(|part| part.write(0, &mut lines));
            if needs_all { "" } else { " any of these holds" }
        }
        single => return format!("{lead} requests where {}.", single.inline().unwrap_or_default()),
    };
    if lines.len() > MAX_LINES {
        let hidden = lines.drain(MAX_LINES - 1..).count();
        lines.push(format!("- … and {hidden} more lines"));
    }
    format!("{lead} requests where{condition}:\n\n{}", lines.join("\n"))
}

/// Leaves out the cases for cluster-scoped objects, if the scope holds only built-in kinds that are namespaced.
pub fn without_idle_cases(scope: Scope) -> Scope {
    let names_namespaced_kind = |test: &&Test| {
        let mut kinds = Table::kubernetes().kinds().iter().filter(|kind| kind.namespaced);
        match test {
            Test::Is(Attribute::Kind, Glob::Exact(name)) => kinds.any(|kind| kind.name == *name),
            Test::Is(Attribute::Resource, Glob::Exact(plural)) => kinds.any(|kind| kind.plural == *plural),
            _ => false,
        }
    };
    let named = Scope::any(scope.tests().into_iter().filter(names_namespaced_kind).cloned().map(Scope::Test));
    if !named.covers(&scope).is_yes() {
        return scope;
    }
    scope.replace(&|test| match test {
        Test::Namespaced => Some(Scope::Everything),
        Test::Is(Attribute::Kind, Glob::Exact(name)) if name == "Namespace" => Some(Scope::Nothing),
        Test::Is(Attribute::Namespace, Glob::Exact(name)) if name.is_empty() => Some(Scope::Nothing),
        _ => None,
    })
}

impl<'a> Phrase<'a> {
    /// With negations pushed down to the tests.
    fn of(scope: &'a Scope, holds: bool) -> Phrase<'a> {
        let clause = |yes: &str, no: &str| Phrase::Clause(if holds { yes } else { no }.to_owned());
        match scope {
            Scope::Everything => clause("anything goes", "nothing fits"),
            Scope::Nothing => Phrase::of(&Scope::Everything, !holds),
            Scope::Unknown => Phrase::Clause("a condition holds that can't be worked out from these files".into()),
            Scope::Content => Phrase::Clause("a condition on the object's content holds".into()),
            Scope::Test(Test::Namespaced) => clause("the object is namespaced", "the object is cluster-scoped"),
            Scope::Test(Test::Is(attribute, glob)) => {
                Phrase::Values { attribute: *attribute, globs: vec![glob], holds }
            }
            Scope::Test(Test::Has(bag, key, value)) => Phrase::Clause(entry(*bag, key, value, holds)),
            Scope::Not(inner) => Phrase::of(inner, !holds),
            Scope::All(parts) => Phrase::group(holds, parts.iter().map(|part| Phrase::of(part, holds))),
            Scope::Any(parts) => Phrase::group(!holds, parts.iter().map(|part| Phrase::of(part, holds))),
        }
    }

    fn group(needs_all: bool, members: impl Iterator<Item = Phrase<'a>>) -> Phrase<'a> {
        let flattened = members.flat_map(|member| match member {
            Phrase::Group { needs_all: inner, parts } if inner == needs_all => parts,
            other => vec![other],
        });
        let mut parts: Vec<Phrase> = Vec::new();
        for member in flattened {
            if !parts.iter_mut().any(|part| part.absorb(&member, needs_all)) {
                parts.push(member);
            }
        }
        match <[Phrase; 1]>::try_from(parts) {
            Ok([only]) => only,
            Err(parts) => Phrase::Group { needs_all, parts },
        }
    }

    /// "is a or is b" becomes "is a or b", and "is not a and is not b" becomes "is not a or b".
    fn absorb(&mut self, other: &Phrase<'a>, needs_all: bool) -> bool {
        match (self, other) {
            (Phrase::Clause(one), Phrase::Clause(other)) => one == other,
            (
                Phrase::Values { attribute, globs, holds },
                Phrase::Values { attribute: of, globs: more, holds: also },
            ) if attribute == of && holds == also && (*holds != needs_all || globs == more) => {
                let new: Vec<&Glob> = more.iter().copied().filter(|glob| !globs.contains(glob)).collect();
                globs.extend(new);
                true
            }
            // Groups that differ only in their first part, as the entries of `kinds` do, share the rest.
            (Phrase::Group { parts, .. }, Phrase::Group { parts: others, .. }) => match (&mut parts[..], &others[..]) {
                ([first @ Phrase::Values { .. }, rest @ ..], [other, same @ ..]) => {
                    *rest == *same && first.absorb(other, needs_all)
                }
                _ => false,
            },
            _ => false,
        }
    }

    /// `None` for a group.
    fn inline(&self) -> Option<String> {
        match self {
            Phrase::Values { attribute, globs, holds } => Some(values(*attribute, globs, *holds)),
            Phrase::Clause(clause) => Some(clause.clone()),
            Phrase::Group { .. } => None,
        }
    }

    fn write(&self, depth: usize, lines: &mut Vec<String>) {
        let mut item = |text: &str| lines.push(format!("{}- {text}", "  ".repeat(depth)));
        let Phrase::Group { needs_all, parts } = self else { return item(&self.inline().unwrap_or_default()) };
        match parts.iter().map(Phrase::inline).collect::<Option<Vec<String>>>() {
            Some(clauses) if clauses.len() <= 3 => item(&clauses.join(if *needs_all { ", and " } else { ", or " })),
            _ => {
                item(if *needs_all { "all of these hold:" } else { "any of these holds:" });
                parts.iter().for_each(|part| part.write(depth + 1, lines));
            }
        }
    }
}

fn pattern(glob: &Glob) -> String {
    match glob {
        Glob::Exact(text) => code(text),
        Glob::Pattern(text) => format!("like {}", code(text)),
    }
}

fn values(attribute: Attribute, globs: &[&Glob], holds: bool) -> String {
    let (subject, empty) = match attribute {
        Attribute::Group => ("the API group", "the core group"),
        Attribute::Version => ("the API version", "empty"),
        Attribute::Kind => ("the kind", "empty"),
        Attribute::Resource => ("the resource", "empty"),
        Attribute::Subresource => ("the target", "the object itself"),
        Attribute::Operation => ("the operation", "empty"),
        Attribute::Namespace => ("the namespace", "absent"),
        Attribute::Name => ("the name", "empty"),
        Attribute::User => ("the user", "empty"),
    };
    let value = |glob: &&Glob| match attribute {
        _ if glob.as_str().is_empty() => empty.to_owned(),
        Attribute::Subresource => format!("its subresource {}", pattern(glob)),
        _ => pattern(glob),
    };
    format!("{subject} {} {}", if holds { "is" } else { "is not" }, or_list(globs.iter().map(value)))
}

fn entry(bag: Bag, key: &Glob, value: &Glob, holds: bool) -> String {
    let (owner, noun) = bag.words();
    let article = match key {
        _ if !holds => "no",
        Glob::Exact(_) => "the",
        Glob::Pattern(_) => "some",
    };
    let detail =
        |lead: &str, glob: &Glob| if glob.is_universal() { String::new() } else { format!("{lead}{}", pattern(glob)) };
    format!("{owner} has {article} {noun}{}{}", detail(" ", key), detail(" with a value that is ", value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn any_of(attribute: Attribute, patterns: &[&str]) -> Scope {
        Scope::any(patterns.iter().map(|pattern| Scope::fits(attribute, pattern)))
    }

    #[test]
    fn an_exclusion_is_spelt_as_what_must_not_hold() {
        let labelled = Scope::has(Bag::Labels, Glob::exact("tier"), Glob::exact("web"));
        let excluded =
            any_of(Attribute::Namespace, &["a", "b-*"]).union(labelled.intersect(any_of(Attribute::User, &["u"])));
        assert_eq!(
            requests("Reaches", &any_of(Attribute::Kind, &["Pod", "Job"]).subtract(excluded)),
            "Reaches requests where:\n\n\
             - the kind is `Pod` or `Job`\n\
             - the namespace is not `a` or like `b-*`\n\
             - the object has no label `tier` with a value that is `web`, or the user is not `u`"
        );
    }

    #[test]
    fn values_that_must_all_fit_are_not_merged_into_a_choice() {
        let scope = any_of(Attribute::Name, &["a*"]).intersect(any_of(Attribute::Name, &["*b"]));
        assert_eq!(
            requests("Reaches", &scope),
            "Reaches requests where:\n\n- the name is like `a*`\n- the name is like `*b`"
        );
    }

    #[test]
    fn alternatives_are_merged_only_where_the_rest_is_the_same() {
        let of = |kind, user| any_of(Attribute::Kind, &[kind]).intersect(any_of(Attribute::User, &[user]));
        assert_eq!(
            requests("Reaches", &Scope::any([of("Pod", "a"), of("Job", "b"), of("Node", "a")])),
            "Reaches requests where any of these holds:\n\n\
             - the kind is `Pod` or `Node`, and the user is `a`\n\
             - the kind is `Job`, and the user is `b`"
        );
    }

    #[test]
    fn cluster_scoped_cases_stay_unless_the_kinds_rule_them_out() {
        let of = |kinds| any_of(Attribute::Kind, kinds).intersect(Scope::namespaced());
        assert_eq!(without_idle_cases(of(&["Pod"])), any_of(Attribute::Kind, &["Pod"]));
        assert_eq!(without_idle_cases(of(&["Pod", "Node"])), of(&["Pod", "Node"]));
    }
}
