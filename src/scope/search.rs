//! Finds a request in a scope, or shows that there is none.
//!
//! The search gathers the tests that must hold, builds a request that passes them, and then splits on a choice
//! that this request does not satisfy yet.

use super::request::Entries;
use super::strings::{self, Failure};
use super::{Attribute, Bag, Request, Scope, Test, Truth, USUAL_USER};
use crate::kube::{Kind, Operation, Table};
use crate::lang::Glob;
use crate::source::Text;

/// The work that one search may do, in tests handled.
const BUDGET: usize = 50_000;
const MAX_SPLITS: usize = 200;

#[derive(Debug)]
pub enum Search {
    Found(Box<Request>),
    Empty,
    GaveUp,
}

/// A formula or a test, with whether it must hold or must fail.
type Goal<'a, T = Scope> = (&'a T, bool);

struct Searcher<'a> {
    /// What unknown parts count as.
    undecided: Truth,
    tests: Vec<Goal<'a, Test>>,
    /// Goals that need only one of their parts.
    choices: Vec<Goal<'a>>,
    budget: usize,
}

pub fn search(scope: &Scope, undecided: Truth) -> Search {
    Searcher { undecided, tests: Vec::new(), choices: Vec::new(), budget: BUDGET }.reach((scope, true), 0)
}

impl<'a> Searcher<'a> {
    fn reach(&mut self, goal: Goal<'a>, splits: usize) -> Search {
        let (tests, choices) = (self.tests.len(), self.choices.len());
        let result = if self.require(goal) { self.split(splits) } else { Search::Empty };
        self.tests.truncate(tests);
        self.choices.truncate(choices);
        result
    }

    /// Notes what a goal demands. False if it can't be met.
    fn require(&mut self, (scope, wanted): Goal<'a>) -> bool {
        match (scope, wanted) {
            (Scope::Everything, _) => return wanted,
            (Scope::Nothing, _) => return !wanted,
            (Scope::Unknown | Scope::Content, _) => return self.undecided.is_yes(),
            (Scope::Not(inner), _) => return self.require((inner, !wanted)),
            (Scope::All(parts), true) | (Scope::Any(parts), false) => {
                return parts.iter().all(|part| self.require((part, wanted)));
            }
            (Scope::Test(test), _) => self.tests.push((test, wanted)),
            (Scope::All(_) | Scope::Any(_), _) => self.choices.push((scope, wanted)),
        }
        true
    }

    fn split(&mut self, splits: usize) -> Search {
        match self.budget.checked_sub(1 + self.tests.len() + self.choices.len()) {
            Some(left) if splits < MAX_SPLITS => self.budget = left,
            _ => return Search::GaveUp,
        }
        let request = match request_passing(&self.tests) {
            Ok(request) => request,
            Err(Failure::Impossible) => return Search::Empty,
            Err(Failure::GaveUp) => {
                self.budget /= 2;
                return Search::GaveUp;
            }
        };
        let is_unmet = |(scope, wanted): &&Goal| {
            let undecided = if *wanted { self.undecided } else { !self.undecided };
            scope.evaluate(&request, undecided, undecided) != Truth::from(*wanted)
        };
        // The newest choice is a part of the one that was split last, so this finishes one before starting another.
        let Some(&(Scope::All(parts) | Scope::Any(parts), wanted)) = self.choices.iter().rev().find(is_unmet) else {
            return Search::Found(request.into());
        };
        let mut result = Search::Empty;
        for part in parts {
            match self.reach((part, wanted), splits + 1) {
                Search::Empty => {}
                Search::GaveUp => result = Search::GaveUp,
                found => return found,
            }
        }
        result
    }
}

fn constraints<'a>(tests: &[Goal<'a, Test>], on: Attribute) -> Vec<(&'a Glob, bool)> {
    let constraint = |&(test, wanted): &Goal<'a, Test>| match test {
        Test::Is(attribute, glob) if *attribute == on => Some((glob, wanted)),
        _ => None,
    };
    tests.iter().filter_map(constraint).collect()
}

fn request_passing(tests: &[Goal<Test>]) -> Result<Request, Failure> {
    let operations = constraints(tests, Attribute::Operation);
    let operation = Operation::ALL.into_iter().find(|operation| strings::satisfies(&operations, operation.name()));
    let mut request = Request::blank().with(Attribute::Operation, operation.ok_or(Failure::Impossible)?.name());
    for (attribute, preferred) in
        [(Attribute::Version, "v1"), (Attribute::Subresource, ""), (Attribute::User, USUAL_USER)]
    {
        request.set(attribute, strings::solve(&constraints(tests, attribute), &[preferred])?);
    }
    for bag in Bag::ALL {
        let entries = entries_passing(tests, bag)?;
        if !entries.is_empty() {
            request = request.with_entries(bag, Some(entries));
        }
    }
    let mut failure = Failure::Impossible;
    for placement in [Placement::Namespaced, Placement::Cluster, Placement::Namespace] {
        match place(tests, placement, &mut request).and_then(|()| give_kind(tests, placement, &mut request)) {
            Ok(()) => return Ok(request),
            Err(Failure::GaveUp) => failure = Failure::GaveUp,
            Err(Failure::Impossible) => {}
        }
    }
    Err(failure)
}

/// How an object's namespace and name hang together.
#[derive(Clone, Copy, PartialEq)]
enum Placement {
    Namespaced,
    Cluster,
    /// A Namespace, whose name is also the request's namespace.
    Namespace,
}

impl Placement {
    fn of(kind: &Kind) -> Placement {
        match kind.namespaced {
            true => Placement::Namespaced,
            false if kind.is_namespace() => Placement::Namespace,
            false => Placement::Cluster,
        }
    }
}

fn place(tests: &[Goal<Test>], placement: Placement, request: &mut Request) -> Result<(), Failure> {
    request.namespaced = placement == Placement::Namespaced;
    if tests.contains(&(&Test::Namespaced, !request.namespaced)) {
        return Err(Failure::Impossible);
    }
    let empty = Glob::exact("");
    let (mut namespaces, names) = (constraints(tests, Attribute::Namespace), constraints(tests, Attribute::Name));
    namespaces.push((&empty, placement == Placement::Cluster));
    if placement == Placement::Namespace {
        namespaces.extend(&names);
    }
    let namespace = strings::solve(&namespaces, &["default"])?;
    let name =
        if placement == Placement::Namespace { namespace.clone() } else { strings::solve(&names, &["example"])? };
    request.set(Attribute::Namespace, namespace);
    request.set(Attribute::Name, name);
    Ok(())
}

/// Gives the request a built-in kind if one fits, and else a custom one in a group of its own.
fn give_kind(tests: &[Goal<Test>], placement: Placement, request: &mut Request) -> Result<(), Failure> {
    let [mut groups, names, plurals] =
        [Attribute::Group, Attribute::Kind, Attribute::Resource].map(|it| constraints(tests, it));
    let built_in = Table::kubernetes().kinds();
    let fits = |kind: &&Kind| {
        Placement::of(kind) == placement
            && strings::satisfies(&names, &kind.name)
            && strings::satisfies(&plurals, &kind.plural)
            && strings::satisfies(&groups, &kind.group)
    };
    let found = match names.iter().find(|(glob, wanted)| *wanted && matches!(glob, Glob::Exact(_))) {
        Some((name, _)) => Table::kubernetes().named(name.as_str()).find(fits),
        None => Kind::built_in("Pod").into_iter().chain(built_in).find(fits),
    };
    let [group, name, plural] = match found {
        Some(kind) => [kind.group.clone(), kind.name.clone(), kind.plural.clone()],
        None if placement == Placement::Namespace => return Err(Failure::Impossible),
        None => {
            // A CRD's group has a dot. One that is built in can still get kinds in a later release.
            let dotted = Glob::new("*.*");
            groups.push((&dotted, true));
            let group = strings::solve(&groups, &["example.com"])?;
            let taken = || built_in.iter().filter(|kind| kind.group == group);
            let is_only_group = groups.iter().any(|(glob, wanted)| *wanted && matches!(glob, Glob::Exact(_)));
            let unused = |constraints: &[(&Glob, bool)], taken: Vec<Glob>, preferred| {
                let all: Vec<_> = constraints.iter().copied().chain(taken.iter().map(|glob| (glob, false))).collect();
                let is_final = is_only_group || taken.is_empty();
                strings::solve(&all, &[preferred]).map_err(|failure| if is_final { failure } else { Failure::GaveUp })
            };
            let name = unused(&names, taken().map(|kind| Glob::exact(&kind.name)).collect(), "Widget")?;
            let plural = unused(&plurals, taken().map(|kind| Glob::exact(&kind.plural)).collect(), "widgets")?;
            [group, name, plural]
        }
    };
    request.set(Attribute::Group, group);
    request.set(Attribute::Kind, name);
    request.set(Attribute::Resource, plural);
    Ok(())
}

fn entries_passing(tests: &[Goal<Test>], of: Bag) -> Result<Entries, Failure> {
    let on_bag = || {
        tests.iter().filter_map(|&(test, wanted)| match test {
            Test::Has(bag, key, value) if *bag == of => Some((key, value, wanted)),
            _ => None,
        })
    };
    let mut entries = Entries::new();
    for (key_glob, value_glob, _) in on_bag().filter(|(_, _, wanted)| *wanted) {
        if entries.iter().any(|(key, value)| key_glob.matches(key) && value_glob.matches(value)) {
            continue;
        }
        let key: Text = match key_glob {
            Glob::Exact(key) => key.clone(),
            Glob::Pattern(_) => {
                let forbidden = || on_bag().filter(|(_, _, wanted)| !wanted);
                let banned = forbidden().filter(|(_, value, _)| value.is_universal() || *value == value_glob);
                let mut keys: Vec<_> = banned.map(|(key, ..)| (key, false)).chain([(key_glob, true)]).collect();
                strings::solve(&keys, &[])?;
                // A key that nothing else speaks of leaves the value free.
                let used: Vec<Glob> = entries.iter().map(|(key, _)| Glob::exact(key)).collect();
                let others = on_bag().filter(|(key, _, wanted)| !wanted || matches!(key, Glob::Exact(_)));
                keys.extend(others.map(|(key, ..)| key).chain(&used).map(|key| (key, false)));
                strings::solve(&keys, &[]).map_err(|_| Failure::GaveUp)?
            }
        };
        let applies = |glob: &Glob, wanted: bool| glob.matches(&key) && (!wanted || matches!(glob, Glob::Exact(_)));
        let values =
            on_bag().filter(|(glob, _, wanted)| applies(glob, *wanted)).map(|(_, value, wanted)| (value, wanted));
        let values: Vec<_> = values.chain([(value_glob, true)]).collect();
        let value = strings::solve(&values, &["x"])?;
        entries.push((key, value));
    }
    Ok(entries)
}
