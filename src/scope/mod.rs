//! Sets of admission requests. Every dialect's matching lowers to a [`Scope`].

mod request;
mod search;
mod strings;
mod truth;

pub use request::{Attribute, Bag, Entries, Request, USUAL_USER};
pub use search::Search;
pub use truth::Truth;

use smallvec::SmallVec;

use crate::kube::{Kind, Operation};
use crate::lang::Glob;

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Is(Attribute, Glob),
    /// Some entry fits both the key and the value. Entries of groups and roles have empty values.
    Has(Bag, Glob, Glob),
    Namespaced,
}

/// A formula over requests. Build it with the methods, which keep it flat and fold constants.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Everything,
    Nothing,
    /// Decided by something that can't be read here.
    Unknown,
    /// Decided by the object's content alone, and so the same in every namespace and for every requester.
    Content,
    Test(Test),
    Not(Box<Scope>),
    All(Vec<Scope>),
    Any(Vec<Scope>),
}

impl Scope {
    pub fn is(attribute: Attribute, glob: Glob) -> Scope {
        if glob.is_universal() { Scope::Everything } else { Scope::Test(Test::Is(attribute, glob)) }
    }

    pub fn equals(attribute: Attribute, text: &str) -> Scope {
        Scope::is(attribute, Glob::exact(text))
    }

    pub fn fits(attribute: Attribute, pattern: &str) -> Scope {
        Scope::is(attribute, Glob::new(pattern))
    }

    pub fn has(bag: Bag, key: Glob, value: Glob) -> Scope {
        Scope::Test(Test::Has(bag, key, value))
    }

    pub fn namespaced() -> Scope {
        Scope::Test(Test::Namespaced)
    }

    /// Requests about Namespace objects.
    pub fn namespace_objects() -> Scope {
        Scope::equals(Attribute::Group, "").intersect(Scope::equals(Attribute::Kind, "Namespace"))
    }

    pub fn operations(operations: &[Operation]) -> Scope {
        Scope::any(operations.iter().map(|operation| Scope::equals(Attribute::Operation, operation.name())))
    }

    pub fn when(truth: impl Into<Truth>) -> Scope {
        match truth.into() {
            Truth::Yes => Scope::Everything,
            Truth::No => Scope::Nothing,
            Truth::Unknown => Scope::Unknown,
        }
    }

    pub fn all(parts: impl IntoIterator<Item = Scope>) -> Scope {
        Scope::joined::<true>(parts)
    }

    pub fn any(parts: impl IntoIterator<Item = Scope>) -> Scope {
        Scope::joined::<false>(parts)
    }

    /// Flattened, and without a list where one part is left.
    fn joined<const IS_ALL: bool>(parts: impl IntoIterator<Item = Scope>) -> Scope {
        let mut kept: SmallVec<[Scope; 1]> = SmallVec::new();
        for part in parts {
            match (part, IS_ALL) {
                (Scope::Everything, true) | (Scope::Nothing, false) => {}
                (decisive @ (Scope::Everything | Scope::Nothing), _) => return decisive,
                (Scope::All(inner), true) | (Scope::Any(inner), false) if kept.is_empty() => kept = inner.into(),
                (Scope::All(inner), true) | (Scope::Any(inner), false) => kept.extend(inner),
                (part, _) => kept.push(part),
            }
        }
        match (kept.into_inner(), IS_ALL) {
            (Ok([only]), _) => only,
            (Err(none), true) if none.is_empty() => Scope::Everything,
            (Err(none), false) if none.is_empty() => Scope::Nothing,
            (Err(several), true) => Scope::All(several.into_vec()),
            (Err(several), false) => Scope::Any(several.into_vec()),
        }
    }

    pub fn intersect(self, other: Scope) -> Scope {
        Scope::all([self, other])
    }

    pub fn union(self, other: Scope) -> Scope {
        Scope::any([self, other])
    }

    pub fn subtract(self, other: Scope) -> Scope {
        self.intersect(!other)
    }

    /// `inside` where this scope holds, and `outside` elsewhere.
    pub fn choose(self, inside: Scope, outside: Scope) -> Scope {
        match (inside, outside) {
            (Scope::Everything, outside) => self.union(outside),
            (inside, Scope::Everything) => inside.union(!self),
            (inside, outside) => self.clone().intersect(inside).union(outside.subtract(self)),
        }
    }

    pub fn contains(&self, request: &Request) -> Truth {
        self.evaluate(request, Truth::Unknown, Truth::Unknown)
    }

    /// Whether the request is in the scope for some content of its object.
    pub fn can_contain(&self, request: &Request) -> Truth {
        self.evaluate(request, Truth::Unknown, Truth::Yes)
    }

    /// Whether the request is outside the scope for some content of its object.
    pub fn can_miss(&self, request: &Request) -> Truth {
        !self.evaluate(request, Truth::Unknown, Truth::No)
    }

    /// False if the kind alone rules out every request.
    pub fn may_concern(&self, kind: &Kind) -> bool {
        let passes = |test: &Test| match test {
            Test::Is(Attribute::Group, glob) => glob.matches(&kind.group).into(),
            Test::Is(Attribute::Kind, glob) => glob.matches(&kind.name).into(),
            Test::Is(Attribute::Resource, glob) => glob.matches(&kind.plural).into(),
            Test::Namespaced => kind.namespaced.into(),
            _ => Truth::Unknown,
        };
        !self.decide(&passes, Truth::Unknown, Truth::Unknown).is_no()
    }

    fn evaluate(&self, request: &Request, unknown: Truth, content: Truth) -> Truth {
        self.decide(&|test| request.passes(test), unknown, content)
    }

    /// `unknown` and `content` are what those leaves count towards the whole, whatever negates them.
    fn decide(&self, passes: &impl Fn(&Test) -> Truth, unknown: Truth, content: Truth) -> Truth {
        match self {
            Scope::Everything => Truth::Yes,
            Scope::Nothing => Truth::No,
            Scope::Unknown => unknown,
            Scope::Content => content,
            Scope::Test(test) => passes(test),
            Scope::Not(inner) => !inner.decide(passes, !unknown, !content),
            Scope::All(parts) => Truth::all(parts.iter().map(|part| part.decide(passes, unknown, content))),
            Scope::Any(parts) => Truth::any(parts.iter().map(|part| part.decide(passes, unknown, content))),
        }
    }

    /// A request that is certainly in the scope.
    pub fn example(&self) -> Option<Request> {
        match search::search(self, Truth::No) {
            Search::Found(request) => Some(*request),
            Search::Empty | Search::GaveUp => None,
        }
    }

    /// Unknown if that depends on an unknown part, or takes more than a fixed amount of work to tell.
    pub fn is_empty(&self) -> Truth {
        match search::search(self, Truth::Yes) {
            Search::Empty => Truth::Yes,
            Search::Found(request) if self.contains(&request).is_yes() || self.example().is_some() => Truth::No,
            Search::Found(_) | Search::GaveUp => Truth::Unknown,
        }
    }

    /// The same as `is_empty().is_yes()`, for half the work.
    pub fn is_certainly_empty(&self) -> bool {
        matches!(search::search(self, Truth::Yes), Search::Empty)
    }

    /// Whether every request of `other` is in this scope.
    pub fn covers(&self, other: &Scope) -> Truth {
        other.clone().subtract(self.clone()).is_empty()
    }

    /// The same formula with some tests replaced.
    pub fn replace(&self, replacement: &impl Fn(&Test) -> Option<Scope>) -> Scope {
        match self {
            Scope::Test(test) => replacement(test).unwrap_or_else(|| self.clone()),
            Scope::Not(inner) => !inner.replace(replacement),
            Scope::All(parts) => Scope::all(parts.iter().map(|part| part.replace(replacement))),
            Scope::Any(parts) => Scope::any(parts.iter().map(|part| part.replace(replacement))),
            leaf => leaf.clone(),
        }
    }

    /// The same formula with what it can't tell taken to count for a request, or else against it.
    pub fn assuming(&self, is_inside: bool) -> Scope {
        match self {
            Scope::Unknown | Scope::Content => Scope::when(is_inside),
            Scope::Not(inner) => !inner.assuming(!is_inside),
            Scope::All(parts) => Scope::all(parts.iter().map(|part| part.assuming(is_inside))),
            Scope::Any(parts) => Scope::any(parts.iter().map(|part| part.assuming(is_inside))),
            other => other.clone(),
        }
    }

    /// Treats the object's name, labels and annotations as content, and so keeps only where and by whom.
    pub fn placement(self) -> Scope {
        self.replace(&|test| {
            matches!(test, Test::Is(Attribute::Name, _) | Test::Has(Bag::Labels | Bag::Annotations, ..))
                .then_some(Scope::Content)
        })
    }

    /// The number of nodes in the formula.
    pub fn size(&self) -> usize {
        match self {
            Scope::Not(inner) => 1 + inner.size(),
            Scope::All(parts) | Scope::Any(parts) => 1 + parts.iter().map(Scope::size).sum::<usize>(),
            _ => 1,
        }
    }

    /// Every test in the formula, in order.
    pub fn tests(&self) -> Vec<&Test> {
        match self {
            Scope::Test(test) => vec![test],
            Scope::Not(inner) => inner.tests(),
            Scope::All(parts) | Scope::Any(parts) => parts.iter().flat_map(Scope::tests).collect(),
            _ => Vec::new(),
        }
    }
}

impl std::ops::Not for Scope {
    type Output = Scope;

    fn not(self) -> Scope {
        match self {
            Scope::Everything => Scope::Nothing,
            Scope::Nothing => Scope::Everything,
            Scope::Unknown | Scope::Content => self,
            Scope::Not(inner) => *inner,
            other => Scope::Not(other.into()),
        }
    }
}

#[cfg(test)]
mod tests;
