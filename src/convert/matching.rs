//! Scopes as namespace selectors where those can say it, and as CEL where they can't.

use super::cel::{Cel, Holds, Loop, Op, Step};
use super::lanes::{ANY, Lane, by_lane, groups, subject, username};
use super::text::fits_glob;
use super::{Decline, Translated};
use crate::kube::names::NAMESPACE_NAME_LABEL;
use crate::lang::Glob;
use crate::scope::{Attribute, Bag, Scope, Test};
use crate::source::Text;

/// One entry of a selector's `matchExpressions`. Without values it asks only for the key.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub key: Text,
    pub values: Vec<Text>,
    pub is_negative: bool,
}

impl Requirement {
    fn of(scope: &Scope) -> Option<Requirement> {
        let positive = |key: &str, values: &[&Text]| Requirement {
            key: key.into(),
            values: values.iter().copied().cloned().collect(),
            is_negative: false,
        };
        let is_value =
            |text: &Text| text.len() <= 63 && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it));
        match scope {
            Scope::Test(Test::Is(Attribute::Namespace, Glob::Exact(name))) if !name.is_empty() && is_value(name) => {
                Some(positive(NAMESPACE_NAME_LABEL, &[name]))
            }
            Scope::Test(Test::Has(Bag::NamespaceLabels, Glob::Exact(key), Glob::Exact(value))) if is_value(value) => {
                Some(positive(key, &[value]))
            }
            Scope::Test(Test::Has(Bag::NamespaceLabels, Glob::Exact(key), any)) if any.is_universal() => {
                Some(positive(key, &[]))
            }
            Scope::Not(inner) => Requirement::of(inner).map(|it| Requirement { is_negative: !it.is_negative, ..it }),
            Scope::Any(parts) => {
                let parts: Vec<Requirement> = parts.iter().map(Requirement::of).collect::<Option<_>>()?;
                let key = parts.first()?.key.clone();
                let is_list = parts.iter().all(|part| part.key == key && !part.is_negative && !part.values.is_empty());
                is_list.then(|| Requirement {
                    key,
                    values: parts.into_iter().flat_map(|part| part.values).collect(),
                    is_negative: false,
                })
            }
            _ => None,
        }
    }

    /// Joins the exclusions of one key.
    fn joined(requirements: impl IntoIterator<Item = Requirement>) -> Vec<Requirement> {
        let is_exclusion = |it: &Requirement| it.is_negative && !it.values.is_empty();
        let mut all: Vec<Requirement> = Vec::new();
        for requirement in requirements {
            match all.iter_mut().find(|it| {
                **it == requirement || it.key == requirement.key && is_exclusion(it) && is_exclusion(&requirement)
            }) {
                Some(earlier) => requirement
                    .values
                    .into_iter()
                    .for_each(|value| earlier.values.extend(Some(value).filter(|it| !earlier.values.contains(it)))),
                None => all.push(requirement),
            }
        }
        all
    }
}

/// The tests that must all hold.
fn conjuncts(scope: Scope) -> Vec<Scope> {
    match scope {
        Scope::Everything => Vec::new(),
        Scope::All(parts) => parts.into_iter().flat_map(conjuncts).collect(),
        Scope::Not(inner) => match *inner {
            Scope::Any(parts) => parts.into_iter().flat_map(|part| conjuncts(!part)).collect(),
            other => vec![!other],
        },
        other => vec![other],
    }
}

/// Takes out of each lane's scope what one namespace selector can say for all of them.
pub fn take_selector(lanes: &[Lane], scopes: &mut [Scope]) -> Vec<Requirement> {
    let tests: Vec<Vec<Scope>> = scopes.iter().cloned().map(conjuncts).collect();
    // A selector lets every cluster-scoped object through, and tests a Namespace by its own labels.
    let agrees = |(lane, own): (&Lane, &Vec<Scope>), test: &Scope, requirement: &Requirement| match lane.namespaced {
        Some(false) if !lane.is_namespace() => true,
        Some(true) => own.contains(test),
        _ => {
            own.contains(test)
                && requirement.key == NAMESPACE_NAME_LABEL
                && (requirement.is_negative || lane.is_namespace())
        }
    };
    let mut distinct: Vec<&Scope> = Vec::new();
    tests.iter().flatten().for_each(|test| distinct.extend(Some(test).filter(|it| !distinct.contains(it))));
    let selectable = distinct.into_iter().filter_map(|test| Some((test, Requirement::of(test)?)));
    let taken: Vec<(&Scope, Requirement)> =
        selectable.filter(|(test, it)| lanes.iter().zip(&tests).all(|lane| agrees(lane, test, it))).collect();
    for (scope, own) in scopes.iter_mut().zip(&tests) {
        *scope = Scope::all(own.iter().filter(|test| taken.iter().all(|(taken, _)| taken != test)).cloned());
    }
    let mut requirements = Requirement::joined(taken.into_iter().map(|(_, requirement)| requirement));
    // Beside a list of the only values, the others need not be named.
    if let Some(index) = requirements.iter().position(|it| it.key == NAMESPACE_NAME_LABEL && !it.is_negative) {
        let only = requirements[index].values.clone();
        requirements
            .iter_mut()
            .filter(|it| it.key == NAMESPACE_NAME_LABEL && it.is_negative)
            .for_each(|it| it.values.retain(|name| only.contains(name)));
        requirements.retain(|it| it.key != NAMESPACE_NAME_LABEL || !it.values.is_empty());
    }
    requirements
}

/// Namespace selectors that between them select exactly a scope, if a few can.
pub fn selectors(scope: &Scope) -> Option<Vec<Vec<Requirement>>> {
    const MAX_SELECTORS: usize = 16;
    fn alternatives(scope: &Scope) -> Option<Vec<Scope>> {
        let of_all = |parts: Vec<Scope>| {
            parts.iter().try_fold(vec![Scope::Everything], |so_far, part| {
                let next = alternatives(part)?;
                let pairs = so_far.iter().flat_map(|one| next.iter().map(|other| one.clone().intersect(other.clone())));
                Some(pairs.filter(|pair| !pair.is_certainly_empty()).collect::<Vec<_>>())
                    .filter(|all| all.len() <= MAX_SELECTORS)
            })
        };
        let of_any = |parts: Vec<Scope>| Some(parts.iter().map(alternatives).collect::<Option<Vec<_>>>()?.concat());
        let negated = |parts: &[Scope]| parts.iter().map(|part| !part.clone()).collect();
        match scope {
            Scope::Nothing => Some(Vec::new()),
            _ if *scope == Scope::Everything || Requirement::of(scope).is_some() => Some(vec![scope.clone()]),
            Scope::All(parts) => of_all(parts.clone()),
            Scope::Any(parts) => of_any(parts.clone()),
            Scope::Not(inner) if let Scope::All(parts) = &**inner => of_any(negated(parts)),
            Scope::Not(inner) if let Scope::Any(parts) = &**inner => of_all(negated(parts)),
            _ => None,
        }
    }
    let mut kept: Vec<Scope> = Vec::new();
    for alternative in alternatives(scope)? {
        if !Scope::any(kept.iter().cloned()).covers(&alternative).is_yes() {
            kept.retain(|earlier| !alternative.covers(earlier).is_yes());
            // Selectors that overlap would report a request twice.
            let apart = alternative.clone().subtract(Scope::any(kept.iter().cloned()));
            kept.extend(if apart.covers(&alternative).is_yes() { vec![alternative] } else { alternatives(&apart)? });
        }
    }
    let selector = |scope: Scope| {
        Some(Requirement::joined(conjuncts(scope).iter().map(Requirement::of).collect::<Option<Vec<_>>>()?))
    };
    kept.into_iter().map(selector).collect::<Option<Vec<_>>>().filter(|all| all.len() <= MAX_SELECTORS)
}

/// One formula that in each lane says what that lane's scope does.
pub fn formula(lanes: &[Lane], scopes: &[Scope]) -> Translated<Cel> {
    let place = |lane: &Lane| (lane.namespaced, lane.is_namespace(), lane.schema.field("metadata").is_some());
    let cases: Vec<_> = lanes.iter().map(place).zip(scopes).collect();
    let mut formulas: Vec<Cel> = Vec::new();
    for (lane, case) in lanes.iter().zip(&cases) {
        let known = cases.iter().zip(&formulas).find(|(earlier, _)| *earlier == case).map(|(_, it)| it.clone());
        formulas.push(known.map_or_else(|| lane.formula(case.1), Ok)?);
    }
    Ok(by_lane(lanes, &formulas))
}

impl Lane<'_> {
    /// What is left of a scope once the kind and the operation are known.
    pub fn narrow(&self, scope: &Scope) -> Scope {
        scope.replace(&|test| {
            let (glob, own) = match test {
                Test::Namespaced => return self.namespaced.map(Scope::when),
                Test::Has(Bag::NamespaceLabels, ..) => {
                    return (self.namespaced == Some(false)).then_some(Scope::Nothing);
                }
                Test::Is(Attribute::Namespace, glob) if self.namespaced == Some(false) && !self.is_namespace() => {
                    (glob, "")
                }
                Test::Is(Attribute::Namespace, Glob::Exact(none)) if none.is_empty() && self.namespaced.is_some() => {
                    return Some(Scope::Nothing);
                }
                Test::Is(Attribute::Group, glob) => (glob, self.group.as_str()),
                Test::Is(Attribute::Version, glob) => (glob, self.version.as_str()),
                Test::Is(Attribute::Kind, glob) => (glob, self.kind.as_str()),
                Test::Is(Attribute::Resource, glob) => (glob, self.plural.as_str()),
                Test::Is(Attribute::Subresource, glob) => (glob, self.subresource.as_str()),
                Test::Is(Attribute::Operation, glob) => (glob, self.operation.name()),
                _ => return None,
            };
            (own != ANY).then(|| Scope::when(glob.matches(own)))
        })
    }

    pub fn formula(&self, scope: &Scope) -> Translated<Cel> {
        let each = |parts: &[Scope]| parts.iter().map(|part| self.formula(part)).collect::<Translated<Vec<_>>>();
        Ok(match scope {
            Scope::Everything => true.into(),
            Scope::Nothing => false.into(),
            Scope::Unknown | Scope::Content => {
                return Err(Decline::new("a template or a patch decides what it matches"));
            }
            Scope::Not(inner) => !self.formula(inner)?,
            Scope::All(parts) => Cel::all(each(parts)?),
            Scope::Any(parts) => Cel::one_of(each(parts)?),
            Scope::Test(test) => self.test(test)?,
        })
    }

    fn test(&self, test: &Test) -> Translated<Cel> {
        let request = |key| Cel::global("request").field(key, Step::optional(Holds::Text)).or_value("");
        let has_metadata = self.schema.field("metadata").is_some();
        let metadata =
            subject().field("metadata", if has_metadata { Step::REQUIRED } else { Step::optional(Holds::Map) });
        let has = |metadata: Cel, map, key: &Glob, value: &Glob| {
            let map = metadata.field(map, Step::optional(Holds::Map));
            match key {
                Glob::Exact(key) => {
                    let entry = map.field(key.as_str(), Step::entry(Holds::Text));
                    entry.present().and(&fits_glob(&entry, value))
                }
                _ => map.or_value(Cel::leaf(Op::Map)).wrapped(Op::Keys).each(Loop::Exists, |found| {
                    fits_glob(found, key).and(&fits_glob(&map.field(found, Step::INDEX), value))
                }),
            }
        };
        let is_namespaced =
            || (!request("namespace").equals("")).and(&!Cel::path("request.resource.resource").equals("namespaces"));
        Ok(match test {
            Test::Namespaced => is_namespaced(),
            Test::Is(attribute, glob) => fits_glob(
                &match attribute {
                    Attribute::Group => Cel::path("request.resource.group"),
                    Attribute::Version => Cel::path("request.resource.version"),
                    Attribute::Kind => Cel::path("request.kind.kind"),
                    Attribute::Resource => Cel::path("request.resource.resource"),
                    Attribute::Subresource => request("subResource"),
                    Attribute::Operation => Cel::path("request.operation"),
                    Attribute::Namespace => self.namespace().map_or("".into(), |name| name.or_value("")),
                    Attribute::Name if has_metadata => metadata.field("name", Step::REQUIRED),
                    Attribute::Name => request("name"),
                    Attribute::User => username(),
                },
                glob,
            ),
            Test::Has(Bag::Labels, key, value) => has(metadata, "labels", key, value),
            Test::Has(Bag::Annotations, key, value) => has(metadata, "annotations", key, value),
            Test::Has(Bag::NamespaceLabels, key, value) => {
                let labelled = has(Cel::path("namespaceObject.metadata"), "labels", key, value);
                if self.namespaced.is_some() { labelled } else { is_namespaced().and(&labelled) }
            }
            Test::Has(Bag::Groups, group, _) => groups().each(Loop::Exists, |it| fits_glob(it, group)),
            Test::Has(Bag::Roles | Bag::ClusterRoles, ..) => {
                return Err(Decline::new("it goes by the requester's roles, which a request does not carry"));
            }
        })
    }
}
