//! Fields, types and choices, against the schema of the document's own kind.

use super::{head, one_of};
use crate::checks::Context;
use crate::checks::paths::Class;
use crate::kube::{Kind, Schema, Table, Type};
use crate::model::{Family, Header, Object};
use crate::source::words::closest;
use crate::source::{Edit, Finding, Fix, Safety, Severity};
use crate::yaml::{Node, Style, Value};

/// The tables that the target versions may mean. A fault counts only if it is one under all of them.
fn tables(context: &Context) -> Vec<&'static Table> {
    let [(older_minor, older), (newer_minor, newer)] = Table::kyverno();
    match (context.document.header.group.as_str(), context.settings.config.targets.kyverno) {
        ("kyverno.io" | "policies.kyverno.io", Some(target)) if target.minor >= newer_minor => vec![newer],
        ("kyverno.io" | "policies.kyverno.io", Some(target)) if target.minor <= older_minor => vec![older],
        ("kyverno.io" | "policies.kyverno.io", _) => vec![newer, older],
        _ => vec![Table::kubernetes()],
    }
}

fn find<'t>(table: &'t Table, header: &Header) -> Option<&'t Kind> {
    table.find(&header.group, &header.version, &header.kind)
}

pub(super) fn check(context: &mut Context) {
    let document = context.document;

    match &document.object {
        Object::Resource | Object::Misnamed | Object::ApiServer(_) | Object::ImagePolicy(_) | Object::JsonPolicy(_) => {
        }
        Object::Constraint(constraint) => {
            walk(context, document.root(), Schema::context("Constraint"));
            let templates =
                context.project.nearest_definitions(document, &Family::ConstraintKind, &document.header.kind);
            if let [Object::ConstraintTemplate(template)] =
                templates.iter().map(|it| &it.object).collect::<Vec<_>>()[..]
            {
                walk(context, constraint.spec.get("parameters"), template.parameters_schema().unwrap_or(Schema::any()));
            }
        }
        Object::ConstraintTemplate(_) => walk(context, document.root(), Schema::context("ConstraintTemplate")),
        Object::PodSecurityConfiguration(_) => {
            walk(context, document.root(), Schema::context("PodSecurityConfiguration"))
        }
        Object::AdmissionConfiguration(configuration) => {
            walk(context, document.root(), Schema::context("AdmissionConfiguration"));
            if let Some(plugin) = configuration.plugin("PodSecurity") {
                walk(context, &plugin.configuration, Schema::context("PodSecurityConfiguration"));
            }
        }
        _ => against_tables(context),
    }
}

fn against_tables(context: &mut Context) {
    let (document, header) = (context.document, &context.document.header);
    let mut common: Option<Vec<Finding>> = None;
    for table in tables(context) {
        // The versions of a kind differ little, so another stands in for one that is unknown or no longer served.
        let stand_in = || table.kinds().iter().find(|kind| kind.group == header.group && kind.name == header.kind);
        let Some(kind) = find(table, header).or_else(stand_in) else { continue };
        let start = context.findings.len();
        walk(context, document.root(), table.schema(kind));
        let mut found = context.findings.split_off(start);
        found.retain(|it| {
            common.as_ref().is_none_or(|earlier| earlier.iter().any(|other| other.location.span == it.location.span))
        });
        // Alpha versions have dropped fields from one release to the next, and those releases have no table.
        if header.version.contains("alpha") || find(table, header).is_none() && !header.version.is_empty() {
            found.iter_mut().filter(|it| it.fix.is_none()).for_each(|it| it.severity = Severity::Warning);
        }
        if common.insert(found).is_empty() {
            break;
        }
    }
    context.findings.extend(common.unwrap_or_default());
}

fn walk(context: &mut Context, node: &Node, schema: Schema) {
    match (&node.value, schema.kind()) {
        (Value::Absent | Value::Null | Value::Unknown, _) | (_, Type::Any) => {}
        (Value::Map(_), Type::Object) => object(context, node, schema),
        (Value::Map(_), Type::Map(member)) | (Value::List(_), Type::List(member)) => {
            node.children().for_each(|it| walk(context, it, member))
        }
        (Value::Str(_), Type::String) if schema.choices().next().is_some() => {
            one_of(context, node, &schema.choices().collect::<Vec<_>>())
        }
        (Value::Str(_), Type::String | Type::Quantity | Type::IntOrString) | (Value::Bool(_), Type::Boolean) => {}
        (Value::Int(_), Type::Integer | Type::Number | Type::Quantity | Type::IntOrString)
        | (Value::Float(_), Type::Number | Type::Quantity) => {}
        (Value::Float(number), Type::Integer) if number.fract() == 0.0 => {}
        // What a template prints may start the item that these entries belong to.
        (Value::Map(_), Type::List(_)) if node.open => {}
        // Some other tool's placeholder.
        (Value::Str(text), _) if text.contains("{{") || text.contains("<<") => {}
        (_, expected) => wrong_type(context, node, expected),
    }
}

fn wrong_type(context: &mut Context, node: &Node, expected: Type) {
    let (written, found) = (context.file().slice(node.span), Class::of(node).unwrap_or(Class::Map));
    let needs_quotes =
        matches!(expected, Type::String) && node.style == Style::Plain && !crate::yaml::edit::is_json(context.file());
    let message = match needs_quotes {
        true => format!("YAML reads `{written}` as {found}, but this must be a string"),
        false => format!("this must be {}, not {found}", expected.describe()),
    };
    let finding = context.report_as("invalid-value", head(node), message);
    if needs_quotes {
        finding.help("put it in quotes").fix(Fix::of(
            Safety::Unsafe,
            "add quotes",
            [Some(Edit::replace(node.span, format!("\"{written}\"")))],
        ));
    }
}

fn object(context: &mut Context, map: &Node, schema: Schema) {
    let mut misspelt = Vec::new();
    // The server ignores a `status` that is sent along.
    for entry in map.entries().iter().filter(|entry| entry.key.value != "status" || schema.field("kind").is_none()) {
        match schema.child(&entry.key) {
            Some(child) => walk(context, &entry.value, child),
            // A key without a place was added by a patch, and is reported there.
            None if entry.key.contains("{{") || entry.key.span.is_empty() => {}
            // A test's assertion may have expressions for keys.
            None if context.document.partial && entry.key.starts_with(['(', '~']) => {}
            None => {
                let meant = closest(
                    &entry.key,
                    schema.fields().map(|field| field.name).filter(|name| map.entry(name).is_none()),
                );
                let meant = meant.or_else(|| {
                    schema.fields().map(|it| it.name).find(|it| {
                        it.len() > 8
                            && entry.key.starts_with(&it[..it.floor_char_boundary(it.len() - 2)])
                            && map.entry(it).is_none()
                    })
                });
                let holder = schema.fields().find(|field| field.schema.field(&entry.key).is_some());
                let fix = meant.and_then(|meant| context.respelling(entry.key.span, meant));
                let finding = context.report_as(
                    "unknown-field",
                    entry.key.span,
                    format!("there is no field `{}` here: it is refused, or dropped in silence", entry.key.value),
                );
                finding.help = holder.map(|holder| format!("it belongs under `{}`", holder.name));
                finding.suggest(meant).fix(fix);
                misspelt.extend(meant);
            }
        }
    }
    for field in schema.required_fields().filter(|field| !field.defaulted && !misspelt.contains(&field.name)) {
        if map.get(field.name).is_absent() && !context.document.partial {
            super::require(context, map, &[field.name]);
        }
    }
}

pub fn unknown_type(context: &mut Context) {
    let (document, header) = (context.document, &context.document.header);
    let version = document.root().get("apiVersion");
    if let Object::Misnamed = &document.object
        && let Some((api_version, kind)) = header.meant(document.root())
    {
        let span = document
            .root()
            .entry("kind")
            .filter(|_| header.kind != kind)
            .map_or(version.span, |entry| entry.value.span);
        context
            .report(span, "no API server has this type: keys, groups and kinds must be spelt exactly, case included")
            .help(format!("write `apiVersion: {api_version}` and `kind: {kind}`"));
        return;
    }
    let tables = tables(context);
    let served = tables
        .iter()
        .flat_map(|table| table.kinds())
        .find(|kind| kind.group == header.group && kind.name == header.kind);
    let Some(served) = served.filter(|_| version.as_str().is_some() && Header::is_policy_group(&header.group)) else {
        return;
    };
    let target = context.settings.config.targets.kubernetes.map_or(0, |version| version.minor);
    let is_removed = match (header.kind.as_str(), header.version.as_str()) {
        _ if tables.iter().any(|table| find(table, header).is_some()) => return,
        ("MutatingAdmissionPolicy" | "MutatingAdmissionPolicyBinding", "v1") => (1..36).contains(&target),
        ("ValidatingAdmissionPolicy" | "ValidatingAdmissionPolicyBinding", "v1alpha1" | "v1beta1") => target >= 34,
        ("PolicyException" | "CleanupPolicy" | "ClusterCleanupPolicy", "v2alpha1") => {
            context.settings.config.targets.kyverno.is_some_and(|it| it.minor >= 17)
        }
        (_, "v1alpha1") if header.group == "policies.kyverno.io" => false,
        _ => true,
    };
    let help = format!("use `{}`", served.api_version());
    if is_removed {
        context.report(version.span, format!("{} is not served as `{}`", header.kind, header.version)).help(help);
    } else if header.version != "v1" {
        context
            .report(version.span, format!("current releases no longer serve {} as `{}`", header.kind, header.version))
            .severity(Severity::Warning)
            .help(help);
    }
}
