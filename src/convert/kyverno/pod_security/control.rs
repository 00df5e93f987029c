//! One control of the standards as a formula, less what Kyverno's exclusions excuse.

use crate::convert::cel::{Cel, Holds, Loop, Op, Step};
use crate::convert::text::{concat, fits_glob, fits_regex};
use crate::convert::{Decline, Translated};
use crate::kube::pod_security::{Control, Demand, Place, Restriction};
use crate::kube::{Schema, Type};
use crate::lang::{Glob, Order};
use crate::source::Span;
use crate::yaml::Node;

/// In the order in which they are joined.
const LISTS: [&str; 3] = ["containers", "initContainers", "ephemeralContainers"];

pub struct Pod {
    pub spec: Cel,
    pub annotations: Cel,
    /// Of all three lists.
    pub containers: Cel,
}

#[derive(Clone)]
pub struct Exclusion<'a> {
    control: &'a str,
    /// With images it is for the fields of containers, and without them for those of the Pod.
    images: Vec<Glob>,
    field: Option<&'a str>,
    values: Vec<Glob>,
    applies: Cel,
    span: Span,
}

impl<'a> Exclusion<'a> {
    pub fn read(entry: &'a Node, applies: Cel) -> Exclusion<'a> {
        let globs = |key| entry.get(key).items().iter().filter_map(Node::as_str).map(Glob::new).collect();
        Exclusion {
            control: entry.get("controlName").as_str().unwrap_or_default(),
            images: globs("images"),
            field: entry.get("restrictedField").as_str().filter(|field| !field.is_empty()),
            values: globs("values"),
            applies,
            span: entry.span,
        }
    }

    fn names(&self, field: &str) -> bool {
        self.field.is_none_or(|own| own == field)
    }

    fn tolerates(&self, value: &Cel) -> Cel {
        Cel::one_of(self.values.iter().map(|glob| fits_glob(value, glob))).or(&self.values.is_empty().into())
    }

    /// Kyverno does not compare an empty value.
    fn tolerates_any_text(&self, value: &Cel) -> Cel {
        self.tolerates(value).or(&value.equals(""))
    }

    fn for_container(&self, container: &Cel) -> Exclusion<'a> {
        let image = container.field("image", Step::optional(Holds::Text)).or_value("");
        let fits = Cel::one_of(self.images.iter().map(|glob| fits_glob(&image, glob)));
        Exclusion { applies: self.applies.and(&fits), ..self.clone() }
    }
}

/// A value, with what the API says of it.
#[derive(Clone)]
struct Typed {
    cel: Cel,
    schema: Schema<'static>,
}

impl Typed {
    fn get(&self, key: &str) -> Typed {
        let schema = self.schema.child(key).unwrap_or(Schema::any());
        let holds = match schema.kind() {
            Type::String => Holds::Text,
            Type::Integer => Holds::Number,
            Type::Boolean => Holds::Bool,
            Type::List(_) => Holds::List,
            _ => Holds::Map,
        };
        let is_optional = !self.schema.field(key).is_some_and(|field| self.schema.always_has(field));
        Typed { cel: self.cel.field(key, Step { is_optional, holds, ..Step::REQUIRED }), schema }
    }

    fn items(&self) -> Cel {
        self.cel.or_value(Cel::leaf(Op::List))
    }

    fn item(&self, cel: &Cel) -> Typed {
        let schema = if let Type::List(item) = self.schema.kind() { item } else { Schema::any() };
        Typed { cel: cel.clone(), schema }
    }

    /// Whether everything at a path of the table passes a test.
    fn all_at(&self, path: &str, test: &dyn Fn(&Typed) -> Cel) -> Cel {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        match key.strip_suffix("[*]").map(|key| self.get(key)) {
            _ if path.is_empty() => test(self),
            Some(list) => list.items().each(Loop::All, |item| list.item(item).all_at(rest, test)),
            None => self.get(key).all_at(rest, test),
        }
    }
}

fn typed_spec(cel: &Cel) -> Typed {
    let schema = Schema::built_in("Pod").and_then(|pod| pod.child("spec"));
    Typed { cel: cel.clone(), schema: schema.unwrap_or(Schema::any()) }
}

fn joined(spec: &Cel, lists: &[&str]) -> Cel {
    let spec = typed_spec(spec);
    match lists {
        [only] => spec.get(only).items(),
        _ => Cel::new(Op::Add, lists.iter().map(|list| spec.get(list).items().wrapped(Op::Dyn))),
    }
}

impl Pod {
    /// From the Pod or the template.
    pub fn of(pod: &Cel) -> Pod {
        let spec = pod.field("spec", Step { holds: Holds::Map, ..Step::REQUIRED });
        let optional = Step::optional(Holds::Map);
        let annotations = pod.field("metadata", optional).field("annotations", optional);
        Pod { containers: joined(&spec, &LISTS), spec, annotations }
    }

    pub fn meets(&self, control: &'static Control, version: u32, exclusions: &[Exclusion]) -> Translated<Cel> {
        let exclusions = exclusions.iter().filter(|it| control.is_excluded_by(it.control)).cloned().collect();
        let check = Check { pod: self, spec: typed_spec(&self.spec), control, version, exclusions };
        let in_force = |since: Option<u32>| Cel::from(since.is_some_and(|since| since <= version));
        let is_windows = check.spec.get("os").get("name").cel.or_value("").equals("windows");
        let has_user_namespace = !check.spec.get("hostUsers").cel.or_value(true).wrapped(Op::Truth);
        Ok(Cel::one_of([
            in_force(control.spares_windows).and(&is_windows),
            in_force(control.spares_user_namespaces).and(&has_user_namespace),
            Cel::all([check.on_pod(), check.on_containers()?, check.on_annotations()]),
        ]))
    }
}

struct Check<'c> {
    pod: &'c Pod,
    spec: Typed,
    control: &'static Control,
    version: u32,
    /// Those that name the control.
    exclusions: Vec<Exclusion<'c>>,
}

impl<'c> Check<'c> {
    fn restrictions(&self, places: &[Place]) -> Vec<&'static Restriction> {
        let all = self.control.restrictions.iter();
        all.filter(|it| it.versions.contains(&self.version) && places.contains(&it.place)).collect()
    }

    fn without_images(&self) -> impl Iterator<Item = &Exclusion<'c>> {
        self.exclusions.iter().filter(|it| it.images.is_empty())
    }

    fn on_pod(&self) -> Cel {
        let exclusions: Vec<Exclusion> = self.without_images().cloned().collect();
        let restrictions = self.restrictions(&[Place::Pod, Place::PodAndContainers]).into_iter();
        Cel::all(
            restrictions
                .filter(|it| !matches!(it.demand, Demand::Set))
                .map(|restriction| self.holds(&self.spec, "spec", restriction, &exclusions)),
        )
    }

    fn on_containers(&self) -> Translated<Cel> {
        let container = Cel::fresh_variable();
        let mut groups: Vec<(Vec<&str>, Cel)> = Vec::new();
        let (mut parts, slack) = (Vec::new(), self.slack()?);
        for list in LISTS {
            let holds = self.in_container(list, &container);
            match (groups.iter_mut().find(|(_, known)| *known == holds), &slack) {
                (_, Some(slack)) if list == LISTS[0] && !holds.is(true) => {
                    let failing = self.spec.get(list).items().looped(Loop::Filter, &container, &!holds);
                    parts.push(Cel::call("size", [failing]).with(Op::Ordered(Order::AtMost), slack));
                }
                (Some((lists, _)), _) => lists.push(list),
                (None, _) => groups.push((vec![list], holds)),
            }
        }
        parts.extend(groups.iter().map(|(lists, holds)| {
            let range = if *lists == LISTS { self.pod.containers.clone() } else { joined(&self.pod.spec, lists) };
            range.looped(Loop::All, &container, holds)
        }));
        Ok(Cel::all(parts))
    }

    fn in_container(&self, list: &str, container: &Cel) -> Cel {
        let with_images = self.exclusions.iter().filter(|it| !it.images.is_empty());
        let exclusions: Vec<Exclusion> = with_images.map(|it| it.for_container(container)).collect();
        let (holder, prefix) = (self.spec.get(LISTS[0]).item(container), format!("spec.{list}[*]"));
        let restrictions = self.restrictions(&[Place::Containers, Place::PodAndContainers]).into_iter();
        Cel::all(restrictions.map(|it| self.holds(&holder, &prefix, it, &exclusions).or(&self.is_needless(it))))
    }

    /// Where containers need not set a field.
    fn is_needless(&self, restriction: &Restriction) -> Cel {
        if !matches!((restriction.place, restriction.demand), (Place::PodAndContainers, Demand::Set)) {
            return false.into();
        }
        let is_set = self.spec.all_at(restriction.path, &|value| value.cel.present());
        let is_right = |holder: &Typed| {
            let others = self.restrictions(&[restriction.place]).into_iter();
            Cel::all(others.filter(|it| !matches!(it.demand, Demand::Set)).map(|it| self.holds(holder, "", it, &[])))
        };
        let container = |it: &Cel| self.spec.get(LISTS[0]).item(it);
        match self.control.hides_missing_values() {
            // A wrong value fails the control anyway.
            _ if self.exclusions.is_empty() => is_set,
            true => is_set.or(&self.pod.containers.each(Loop::Exists, |it| !is_right(&container(it)))),
            false => is_set.and(&is_right(&self.spec)),
        }
    }

    /// How many of `spec.containers` may fail. For an exclusion without images Kyverno makes up a bare container, and
    /// if that lacks a field, it excuses the first real one that has the field wrong.
    fn slack(&self) -> Translated<Option<Cel>> {
        let restrictions = self.restrictions(&[Place::Containers, Place::PodAndContainers]);
        let Some(needed) = restrictions.iter().find(|it| matches!(it.demand, Demand::Set | Demand::Includes(_))) else {
            return Ok(None);
        };
        let field = format!("spec.containers[*].{}", needed.path);
        let is_bare = |it: &Exclusion| it.images.is_empty() && it.names(&field);
        let Some(first) = self.exclusions.iter().position(is_bare) else { return Ok(None) };
        if self.in_container(LISTS[0], &Cel::fresh_variable()).is(true) {
            return Ok(None);
        } else if needed.place == Place::Containers
            || self.exclusions[first..].iter().any(|it| !it.images.is_empty() && it.names(&field))
        {
            let name = self.control.name;
            let reason = format!("an exclusion of `{name}` without `images` excuses whichever container comes first");
            return Err(Decline::new(reason).at(self.exclusions[first].span));
        }
        let is_lacking = match self.control.hides_missing_values() {
            true => !self.spec.all_at(needed.path, &|value| value.cel.present()),
            false => !self.is_needless(needed),
        };
        let counts = self.exclusions.iter().filter(|it| is_bare(it)).map(|it| it.applies.and(&is_lacking).choose(1, 0));
        Ok(Some(Cel::new(Op::Add, counts)))
    }

    /// `prefix` is how exclusions spell the path to the holder.
    fn holds(&self, holder: &Typed, prefix: &str, restriction: &Restriction, exclusions: &[Exclusion]) -> Cel {
        let field = format!("{prefix}.{}", restriction.path);
        holder.all_at(restriction.path, &|value| {
            let excused = |exclusion: &Exclusion| {
                let source = exclusion.field.and_then(|own| own.strip_prefix(&field)?.strip_prefix('.'));
                exclusion.applies.and(&match (restriction.demand, source) {
                    (Demand::SourceAmong(_), Some(source)) if value.schema.field(source).is_some() => {
                        value.get(source).cel.present()
                    }
                    (Demand::SourceAmong(_), _) => exclusion.field.is_none().into(),
                    (demand, _) => {
                        self.is_tolerated(holder, value, demand, exclusion).and(&exclusion.names(&field).into())
                    }
                })
            };
            self.is_allowed(value, restriction.demand).or(&Cel::one_of(exclusions.iter().map(excused)))
        })
    }

    fn is_allowed(&self, value: &Typed, demand: Demand) -> Cel {
        let cel = &value.cel;
        match (demand, value.schema.kind()) {
            (Demand::Unset, Type::Boolean) => !cel.or_value(false).wrapped(Op::Truth),
            (Demand::Unset, Type::Integer) => cel.or_value(0).equals(0),
            (Demand::Unset, Type::String) => cel.or_value("").equals(""),
            (Demand::Unset, _) => !cel.present(),
            (Demand::Is(true), _) => cel.or_value(true).wrapped(Op::Truth),
            (Demand::Is(false), _) => !cel.or_value(false).wrapped(Op::Truth),
            (Demand::NotZero, _) => !cel.or_value(1).equals(0),
            (Demand::Set, _) => cel.present(),
            (Demand::Includes(word), _) => Cel::from(word).with(Op::In, value.items()),
            (Demand::SourceAmong(sources), _) => Cel::one_of(sources.iter().map(|it| value.get(it).cel.present())),
            (Demand::Among(_), Type::List(_)) => value.items().each(Loop::All, |item| self.is_choice(item, demand)),
            (Demand::Among(_), _) => self.is_choice(&self.or_first_choice(cel, demand), demand),
        }
    }

    /// Whether an exclusion's `values` cover what Kyverno reports of a field that is not allowed.
    fn is_tolerated(&self, holder: &Typed, value: &Typed, demand: Demand, exclusion: &Exclusion) -> Cel {
        let cel = &value.cel;
        match (demand, value.schema.kind()) {
            (Demand::Unset, Type::Boolean) | (Demand::Is(false), _) => exclusion.tolerates(&"true".into()),
            (Demand::Unset, Type::Integer) => exclusion.tolerates(&Cel::call("string", [cel.or_value(0)])),
            (Demand::Unset, Type::String) => exclusion.tolerates(&cel.or_value("")),
            (Demand::Unset, _) => exclusion.tolerates(&value.get("path").cel.or_value("")),
            (Demand::Is(true), _) => exclusion.tolerates(&"false".into()),
            (Demand::NotZero, _) => exclusion.tolerates(&"0".into()),
            (Demand::Set, _) if self.control.reports_nil() => {
                exclusion.tolerates(&"nil".into()).or(&!holder.get("securityContext").cel.present())
            }
            (Demand::Set | Demand::SourceAmong(_), _) => true.into(),
            (Demand::Includes(_), _) => value.items().each(Loop::All, |item| exclusion.tolerates_any_text(item)),
            (Demand::Among(_), Type::List(_)) => {
                value.items().each(Loop::All, |it| self.is_choice(it, demand).or(&exclusion.tolerates_any_text(it)))
            }
            (Demand::Among(_), _) => exclusion.tolerates(&self.or_first_choice(cel, demand)),
        }
    }

    fn choices(&self, demand: Demand) -> Vec<&'static str> {
        if let Demand::Among(choices) = demand { choices.at(self.version).collect() } else { Vec::new() }
    }

    fn or_first_choice(&self, field: &Cel, demand: Demand) -> Cel {
        field.or_value(self.choices(demand).first().copied().unwrap_or_default())
    }

    fn is_choice(&self, text: &Cel, demand: Demand) -> Cel {
        Cel::one_of(self.choices(demand).into_iter().map(|choice| fits_glob(text, &Glob::new(choice))))
    }

    fn on_annotations(&self) -> Cel {
        let annotations = &self.pod.annotations;
        let holds = |restriction: &Restriction, key: &Cel| {
            let value = annotations.field(key, Step::INDEX);
            let is_allowed = self.is_choice(&value, restriction.demand);
            // The containers that these are about are not in the Pod that Kyverno tries exclusions on.
            if restriction.path.ends_with('/') {
                let key_of = |it: &Cel| concat([restriction.path.into(), it.field("name", Step::REQUIRED)]);
                return (!self.pod.containers.each(Loop::Exists, |it| key.equals(key_of(it)))).or(&is_allowed);
            }
            let excused = self.without_images().map(|it| {
                let is_named = it.field.map_or(true.into(), |field| is_annotation(key, field));
                Cel::all([it.applies.clone(), is_named, it.tolerates_any_text(&value)])
            });
            Cel::one_of([!fits_glob(key, &Glob::new(restriction.path)), is_allowed].into_iter().chain(excused))
        };
        let keys = annotations.or_value(Cel::leaf(Op::Map)).wrapped(Op::Keys);
        keys.each(Loop::All, |key| Cel::all(self.restrictions(&[Place::Annotations]).iter().map(|it| holds(it, key))))
    }
}

/// In a `restrictedField`, every run of digits is a `*`.
fn is_annotation(key: &Cel, field: &str) -> Cel {
    let spelt = field.strip_prefix("metadata.annotations[").and_then(|rest| rest.strip_suffix(']'));
    let is_possible = |it: &&str| it.chars().all(|it| it.is_ascii_alphabetic() || "*./-_".contains(it));
    match spelt.filter(is_possible) {
        Some(spelt) if spelt.contains('*') => {
            fits_regex(key, &format!("^{}$", spelt.replace('.', r"\.").replace('*', r"\d+")))
        }
        Some(spelt) => key.equals(spelt),
        None => false.into(),
    }
}
