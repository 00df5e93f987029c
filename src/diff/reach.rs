//! The requests that one scope has and another lacks, in words.

use crate::kube::{Kind, Operation, Table};
use crate::lang::Glob;
use crate::scope::{Attribute, Bag, Scope, Test, Truth};
use crate::source::words::{code, or_list};

const MAX_TESTS: usize = 200;
const ATTRIBUTES: [(Attribute, &str); 9] = [
    (Attribute::Kind, "the kind"),
    (Attribute::Resource, "the resource"),
    (Attribute::Subresource, "the subresource"),
    (Attribute::Group, "the API group"),
    (Attribute::Version, "the API version"),
    (Attribute::Operation, "the operation"),
    (Attribute::Namespace, "the namespace"),
    (Attribute::Name, "the name"),
    (Attribute::User, "the user"),
];

pub enum Gain {
    None,
    /// Follows a verb such as "applies". It starts with a space unless it is empty.
    Some(String),
    Unknown,
}

/// The requests that an API server can send, as far as the tests of some scopes can tell the others apart.
fn possible(tests: &[&Test]) -> Scope {
    let is = Scope::equals;
    let named = |wanted, fits: &dyn Fn(&str) -> bool| {
        let is_named = |test: &&&Test| matches!(test, Test::Is(of, Glob::Exact(name)) if *of == wanted && fits(name));
        Scope::any(tests.iter().filter(is_named).map(|test| Scope::Test((*test).clone())))
    };
    // Another project's kind may have the name of a built-in one, but counts only if its group is spelt out.
    let foreign = named(Attribute::Group, &|group| !Table::kubernetes().kinds().iter().any(|kind| kind.group == group));
    let in_own_group = tests.iter().filter_map(|test| {
        let Test::Is(attribute @ (Attribute::Kind | Attribute::Resource), Glob::Exact(name)) = test else {
            return None;
        };
        let kinds = Table::kubernetes().kinds().iter().filter(|kind| kind.name == *name || kind.plural == *name);
        let in_version =
            |kind: &Kind| is(Attribute::Version, &kind.version).union(named(Attribute::Version, &|_| true));
        let served = Scope::any(kinds.map(|kind| is(Attribute::Group, &kind.group).intersect(in_version(kind))));
        (served != Scope::Nothing).then(|| Scope::any([served, foreign.clone(), !is(*attribute, name)]))
    });
    Scope::all(in_own_group.chain([
        !is(Attribute::Operation, "CONNECT").intersect(is(Attribute::Subresource, "")),
        !is(Attribute::Subresource, "ephemeralcontainers").subtract(is(Attribute::Operation, "UPDATE")),
    ]))
}

/// What `new` has that `old` lacks, within some requests.
pub fn gain(old: &Scope, new: &Scope, within: &Scope) -> Gain {
    if old == new {
        return Gain::None;
    }
    // With all of them named, an operation is never left to stand for "any other".
    let (mut tests, operations): (Vec<&Test>, _) = (Vec::new(), Scope::operations(&Operation::ALL));
    for test in [&operations, old, new, within].into_iter().flat_map(Scope::tests) {
        tests.extend((tests.len() < MAX_TESTS && !tests.contains(&test)).then_some(test));
    }
    let of_operations = |scope: &Scope| {
        Vec::from_iter(scope.tests().into_iter().filter(|it| matches!(it, Test::Is(Attribute::Operation, _))).cloned())
    };
    let tests_operation = of_operations(old) != of_operations(new);
    let all = possible(&tests).intersect(within.clone());
    let [old, new] = [old, new].map(|scope| scope.clone().intersect(all.clone()));
    let gained = new.clone().subtract(old.clone());
    match gained.is_empty() {
        Truth::Yes => Gain::None,
        Truth::Unknown => Gain::Unknown,
        Truth::No => {
            Gain::Some(words((&tests, tests_operation), [&old, &new, &gained, &all].map(|it| it.assuming(true))))
        }
    }
}

fn meets(one: &Scope, other: &Scope) -> bool {
    !one.clone().intersect(other.clone()).is_certainly_empty()
}

/// The values that an attribute can have in a scope, each with whether it does. `None` stands for all others.
fn values<'t>(tests: &[&'t Test], attribute: Attribute, scope: &Scope) -> Vec<(Option<&'t Glob>, bool)> {
    let mut globs: Vec<&Glob> = tests
        .iter()
        .filter_map(|test| match test {
            Test::Is(of, glob) if *of == attribute => Some(glob),
            _ => None,
        })
        .collect();
    let is = |glob: &Glob| Scope::is(attribute, glob.clone());
    globs.sort_by_key(|glob| glob.as_str());
    let exact = Scope::any(globs.iter().filter(|glob| matches!(glob, Glob::Exact(_))).map(|glob| is(glob)));
    let region = |glob: &Glob| if matches!(glob, Glob::Exact(_)) { is(glob) } else { is(glob).subtract(exact.clone()) };
    let named = globs.iter().map(|glob| (Some(*glob), meets(scope, &region(glob))));
    let others = (!globs.is_empty()).then(|| (None, meets(scope, &!Scope::any(globs.iter().map(|glob| is(glob))))));
    named.chain(others).collect()
}

fn words((tests, tests_operation): (&[&Test], bool), [old, new, gained, all]: [Scope; 4]) -> String {
    let (mut wholly_new, mut necessary) = (Vec::new(), Vec::new());
    let is_first = old.is_certainly_empty();
    let wider = if is_first { &all } else { &new };
    for (attribute, subject) in ATTRIBUTES {
        let (in_gained, in_wider) = (values(tests, attribute, &gained), values(tests, attribute, wider));
        if in_gained == in_wider {
            continue;
        }
        let in_old = values(tests, attribute, &old);
        let entering: Vec<_> = in_gained.iter().zip(&in_old).map(|(now, before)| (now.0, now.1 && !before.1)).collect();
        let is_implied = match attribute {
            Attribute::Group | Attribute::Version => !necessary.is_empty(),
            Attribute::Subresource => in_gained.contains(&(Some(&Glob::exact("")), true)),
            Attribute::Operation => !tests_operation,
            _ => false,
        };
        if !is_implied {
            wholly_new.extend(clause(subject, &entering, &in_wider));
            necessary.extend(clause(subject, &in_gained, &in_wider));
        }
    }
    for test in tests {
        let Test::Has(bag, key, value) = test else { continue };
        for holds in [true, false] {
            let opposite = if holds { !Scope::Test((*test).clone()) } else { Scope::Test((*test).clone()) };
            if !meets(&gained, &opposite) && meets(wider, &opposite) {
                necessary.push(entry(*bag, (key, value), holds));
            }
        }
    }
    if necessary.is_empty() && !is_first {
        for (attribute, subject) in
            ATTRIBUTES.into_iter().filter(|(it, _)| !matches!(it, Attribute::Group | Attribute::Version))
        {
            let (now, before) = (values(tests, attribute, &new), values(tests, attribute, &old));
            let entering: Vec<_> = now.iter().zip(&before).map(|(now, before)| (now.0, now.1 && !before.1)).collect();
            wholly_new.extend(clause(subject, &entering, &now));
        }
    }
    match (&necessary[..], &wholly_new[..]) {
        ([], []) if is_first => String::new(),
        ([], []) => " to some requests".to_owned(),
        ([], _) => format!(" where {}", wholly_new.join(", and where ")),
        _ => format!(" where {}", necessary.join(", and ")),
    }
}

/// Names the values that are meant, or if all others are meant too, those that are not.
fn clause(subject: &str, meant: &[(Option<&Glob>, bool)], among: &[(Option<&Glob>, bool)]) -> Option<String> {
    let has_others = meant.contains(&(None, true));
    let named = meant.iter().zip(among).filter(|((_, is_meant), (_, is_there))| *is_meant != has_others && *is_there);
    let list = or_list(named.filter_map(|((glob, _), _)| glob.map(pattern)));
    (!list.is_empty()).then(|| format!("{subject} is {}{list}", if has_others { "not " } else { "" }))
}

fn pattern(glob: &Glob) -> String {
    match glob {
        Glob::Exact(text) if text.is_empty() => "empty".to_owned(),
        Glob::Exact(text) => code(text),
        Glob::Pattern(text) => format!("like {}", code(text)),
    }
}

fn entry(bag: Bag, (key, value): (&Glob, &Glob), holds: bool) -> String {
    let (owner, noun) = bag.words();
    let value = if value.is_universal() { String::new() } else { format!(": {value}") };
    format!("{owner} {} the {noun} `{key}{value}`", if holds { "has" } else { "lacks" })
}
