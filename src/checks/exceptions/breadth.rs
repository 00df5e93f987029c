use crate::checks::Context;
use crate::kube::{Kind, Table};
use crate::lang::Glob;
use crate::model::cel_policy::{CelException, PolicyRef};
use crate::model::field::Names;
use crate::model::kyverno::{Exception, Filter, Form, Side};
use crate::model::{Family, Object};
use crate::scope::{Attribute, Bag, Scope, Test};
use crate::source::words::{and_list, code, or_list};
use crate::source::{Edit, Finding, Fix, Safety, Span};
use crate::yaml::Node;

/// A name that no exception lists.
const STRANGER: &str = "x-7f3a";

/// How far a scope reaches beyond particular objects in particular places.
#[derive(Clone, Copy, PartialEq)]
enum Breadth {
    Cluster,
    WholeNamespace,
    /// Some objects, but in any namespace.
    AnyNamespace,
}

/// The scope for an unlisted requester, and optionally for an unlisted object or namespace.
fn for_strangers(scope: &Scope, object: bool, namespace: bool) -> Scope {
    scope.replace(&|test| match test {
        Test::Is(Attribute::Name, _) | Test::Has(Bag::Labels | Bag::Annotations, ..) if !object => None,
        Test::Is(Attribute::Namespace, _) | Test::Has(Bag::NamespaceLabels, ..) if !namespace => None,
        Test::Is(Attribute::Name | Attribute::Namespace | Attribute::User, glob) => {
            Some(Scope::when(glob.matches(STRANGER)))
        }
        Test::Has(_, key, value) => Some(Scope::when(key.fits_every_name() && value.fits_every_name())),
        _ => None,
    })
}

fn breadth(scope: &Scope, is_namespaced: bool) -> Option<Breadth> {
    let holds = |scope: Scope| scope.example().is_some();
    if holds(for_strangers(scope, true, true)) {
        Some(Breadth::Cluster)
    } else if holds(for_strangers(scope, true, false).subtract(Scope::equals(Attribute::Kind, "Namespace"))) {
        Some(Breadth::WholeNamespace)
    } else {
        (is_namespaced && holds(for_strangers(scope, false, true))).then_some(Breadth::AnyNamespace)
    }
}

/// The values that a scope tests an attribute against.
fn named(scope: &Scope, attribute: Attribute) -> Vec<String> {
    let mut values: Vec<String> = (scope.tests().into_iter())
        .filter_map(|test| match test {
            Test::Is(tested, glob) if *tested == attribute => Some(glob.to_string()),
            _ => None,
        })
        .collect();
    values.dedup();
    values
}

/// What is exempt, and what to add.
fn describe(breadth: Breadth, scope: &Scope) -> (String, &'static str) {
    let listed = |attribute| Some(named(scope, attribute)).filter(|it| !it.is_empty());
    let kinds = listed(Attribute::Kind).map_or("resource".to_owned(), or_list);
    let quoted = |values: Vec<String>| and_list(values.into_iter().map(code));
    match breadth {
        Breadth::Cluster => {
            (format!("every {kinds} in every namespace"), "name the namespace and the workloads that need it")
        }
        Breadth::WholeNamespace => {
            let is_listed = for_strangers(scope, true, true) == Scope::Nothing;
            let place = listed(Attribute::Namespace)
                .filter(|_| is_listed)
                .map_or("the namespaces that it selects".to_owned(), quoted);
            (
                format!("every {kinds} in {place}, including those deployed later"),
                "name the workloads that need it, or select them by label",
            )
        }
        Breadth::AnyNamespace => {
            let which = listed(Attribute::Name).map_or("that carries these labels".to_owned(), |names| {
                format!("named {}", or_list(names.into_iter().map(code)))
            });
            (
                format!("any {kinds} {which} in every namespace, so anyone who can create one can use it"),
                "name the namespace too: the exception's own namespace does not limit it",
            )
        }
    }
}

fn report<'c>(context: &'c mut Context, span: Span, breadth: Breadth, scope: &Scope, from: &str) -> &'c mut Finding {
    let (what, help) = describe(breadth, scope);
    let identity = [Attribute::Kind, Attribute::Namespace, Attribute::Name]
        .map(|attribute| named(scope, attribute).join(","))
        .join(";");
    context
        .report(span, format!("this exempts {what}"))
        .label(format!("exempt from {from}"))
        .help(help)
        .identified_by(identity)
}

pub fn overbroad_exception(context: &mut Context) {
    match &context.document.object {
        Object::Exception(exception) => {
            wildcards(context, exception);
            operations(context, exception);
            filters(context, exception);
        }
        Object::CelException(exception) if exception.waives_in_part.is_no() => conditions(context, exception),
        _ => {}
    }
}

fn policies<'a>(names: impl Iterator<Item = Option<&'a str>>) -> String {
    names
        .collect::<Option<Vec<_>>>()
        .filter(|it| !it.is_empty())
        .map_or("its policies".to_owned(), |it| and_list(it.into_iter().map(code)))
}

fn wildcards(context: &mut Context, exception: &Exception) {
    for entry in exception.entries.iter() {
        if let Some(all) = entry.rules.iter().find(|name| Glob::new(name).fits_every_name()) {
            let policy = policies(std::iter::once(entry.policy.as_str()));
            context
                .report(all.span, format!("this exempts from every rule of {policy}, including those added later"))
                .help("name the rules, with their `autogen-` copies");
        }
    }
    for kind in exception.matches.kinds().filter(|kind| kind.kind.fits_every_name()) {
        context
            .report(kind.span, "this exempts resources of every kind")
            .help("name the kinds of the workload that needs it");
    }
}

fn operations(context: &mut Context, exception: &Exception) {
    let is_narrowing = |it: &&Names| !it.is_empty() && (it.holds("CREATE").is_no() || it.holds("UPDATE").is_no());
    for operations in exception.matches.filters.iter().map(|filter| &filter.operations).filter(is_narrowing) {
        context
            .report(operations.span, "an exception's `operations` are not read, so this exempts every operation")
            .help("test `request.operation` under `conditions`, with `background: false`");
    }
}

fn filters(context: &mut Context, exception: &Exception) {
    let names_images = |waiver: &Node| {
        let images = Names::names(waiver.get("images"));
        !images.is_unset() && !images.iter().any(|image| Glob::new(image).fits_every_name())
    };
    let waivers = &exception.pod_security;
    if !waivers.complete || !waivers.is_empty() && waivers.iter().all(names_images) {
        return;
    }
    let is_namespaced = |filter: &Filter| {
        let is_built_in =
            |name: &Glob| name.fits_every_name() || Kind::built_in(name.as_str()).is_some_and(|it| it.namespaced);
        filter.kinds.is_unset() || filter.kinds.iter().any(|kind| is_built_in(&kind.kind))
    };
    let matches = &exception.matches;
    let conditions = exception.conditions.scope(&[]);
    let judged: Vec<(&Filter, Scope, Option<Breadth>)> = match (matches.form, matches.filters.first()) {
        (Form::All, Some(first)) => {
            vec![(first, exception.scope.clone(), breadth(&exception.scope, matches.filters.iter().all(is_namespaced)))]
        }
        _ => (matches.filters.iter())
            .map(|filter| {
                let scope = filter.scope(Side::Exception).intersect(conditions.clone());
                let breadth = breadth(&scope, is_namespaced(filter));
                (filter, scope, breadth)
            })
            .collect(),
    };
    let has = |wanted| judged.iter().find(|(.., breadth)| *breadth == Some(wanted));
    if let (Some(place), Some(objects), 2) = (has(Breadth::WholeNamespace), has(Breadth::AnyNamespace), judged.len()) {
        return any_for_all(context, exception, (place.0, &place.1), (objects.0, &objects.1));
    }
    let from = policies(exception.entries.iter().map(|entry| entry.policy.as_str()));
    for (filter, scope, breadth) in &judged {
        if let Some(breadth) = *breadth {
            report(context, filter_span(filter, breadth), breadth, scope, &from);
        }
    }
}

fn filter_span(filter: &Filter, breadth: Breadth) -> Span {
    let resources = filter.node.get("resources");
    let keys: &[&str] = match breadth {
        Breadth::Cluster => &["namespaces", "kinds"],
        Breadth::WholeNamespace => &["namespaces", "namespaceSelector"],
        Breadth::AnyNamespace => &["names", "name", "selector"],
    };
    let any_name = filter.names.iter().find(|name| Glob::new(name).fits_every_name()).map(|name| name.span);
    let entry = keys.iter().find_map(|key| resources.entry(key)).map(|entry| entry.key.span.to(entry.value.span));
    any_name.or(entry).unwrap_or(filter.node.key_span("resources"))
}

fn any_for_all(context: &mut Context, exception: &Exception, place: (&Filter, &Scope), objects: (&Filter, &Scope)) {
    let (document, key) = (context.document, exception.matches.node.key_span("any"));
    let (whole, _) = describe(Breadth::WholeNamespace, place.1);
    let (anywhere, _) = describe(Breadth::AnyNamespace, objects.1);
    let would_match = place.1.clone().intersect(objects.1.clone()).example().is_some();
    let edit = would_match.then(|| Edit::replace(key, document.file.slice(key).replace("any", "all")));
    context
        .report(key, "under `any` each entry exempts on its own, so the namespace does not narrow the names")
        .related(document.locate(filter_span(place.0, Breadth::WholeNamespace)), format!("exempts {whole}"))
        .related(document.locate(filter_span(objects.0, Breadth::AnyNamespace)), format!("exempts {anywhere}"))
        .help("write `all`, or put both in one `resources`")
        .fix(Fix::of(Safety::Unsafe, "replace `any` with `all`", [edit]));
}

fn conditions(context: &mut Context, exception: &CelException) {
    let from = policies(exception.policies.iter().map(|policy| policy.name.as_str()));
    if exception.conditions.is_unset() {
        context
            .report(
                exception.spec.key_span("policyRefs"),
                format!("this exception has no `matchConditions`, so it exempts every resource from {from}"),
            )
            .help("add a condition on the namespace and the name of the workload that needs it");
        return;
    }
    let is_on_namespaced = |policy: &PolicyRef| {
        let (Some(kind), Some(name)) = (policy.kind.as_str(), policy.name.as_str()) else { return false };
        let copies = context.project.definitions(&Family::CelPolicy(kind.into()), name);
        let takes_namespaced =
            |it: &Scope| Table::kubernetes().kinds().iter().any(|kind| kind.namespaced && it.may_concern(kind));
        !kind.starts_with("Namespaced")
            && copies
                .iter()
                .all(|copy| matches!(&copy.object, Object::CelPolicy(it) if takes_namespaced(&it.constraints.scope())))
    };
    let scope = exception.conditions.conditions_scope();
    if let Some(breadth) = breadth(&scope, exception.policies.iter().any(is_on_namespaced)) {
        report(context, exception.spec.key_span("matchConditions"), breadth, &scope, &from);
    }
}
