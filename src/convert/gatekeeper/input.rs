//! What Rego sees as `input`, in one lane.

use crate::convert::cel::{Cel, Holds, Step};
use crate::convert::lanes::{ANY, Lane, subject};
use crate::convert::value::{Cases, Object, Role, Scalar, Sequence, Value};
use crate::kube::{Operation, Schema};
use crate::yaml::{self, Node};

/// The parts of a review that are not translated. They stand as errors, so that reading one is declined.
const UNTRANSLATED: [&str; 7] =
    ["uid", "options", "dryRun", "requestKind", "requestResource", "requestSubResource", "_unstable"];

fn record<'a, 'k>(fields: impl IntoIterator<Item = (&'k str, Cases<'a>)>) -> Value<'a> {
    Value::Record(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

pub fn list<'a>(items: impl IntoIterator<Item = Value<'a>>) -> Sequence<'a> {
    Sequence::of(Cases(items.into_iter().map(|item| (true.into(), item)).collect()))
}

pub fn constant<'a>(node: &Node) -> Value<'a> {
    match &node.value {
        yaml::Value::Bool(truth) => Scalar::truth(*truth).into(),
        yaml::Value::Str(text) => Scalar::text(text.as_str()).into(),
        yaml::Value::List(items) => list(items.iter().map(constant)).into(),
        yaml::Value::Map(entries) => record(entries.iter().map(|it| (it.key.as_str(), constant(&it.value).into()))),
        _ => node.as_number().map_or(Value::Null, |number| Scalar::number(number).into()),
    }
}

/// The strings of a request that its lane decides. Messages read them from the request, and so are alike in all lanes.
pub fn settled(lane: &Lane) -> Vec<(Cel, Cel)> {
    let group = Some((Cel::path("request.kind.group"), lane.group.as_str())).filter(|_| lane.schema != Schema::any());
    let kind_of =
        |object: Cel| (object.field("kind", Step { holds: Holds::Text, ..Step::REQUIRED }), lane.kind.as_str());
    let known = [
        (Cel::path("request.operation"), lane.operation.name()),
        (Cel::path("request.kind.kind"), lane.kind.as_str()),
        kind_of(subject()),
        kind_of(Cel::global("oldObject")),
    ];
    known.into_iter().chain(group).filter(|(_, text)| *text != ANY).map(|(cel, text)| (cel, text.into())).collect()
}

pub fn input<'a>(lane: &Lane<'a>, parameters: &Node) -> Value<'a> {
    let text = |cel: Cel| Cases::from(Scalar::text(cel));
    let optional = |path: Cel| Cases::either(&path.present(), Scalar::text(&path), Value::Missing);
    let request = |key| Cel::global("request").field(key, Step::optional(Holds::Text));
    let typed = |of, last| {
        let part = |key| (key, text(Cel::global("request").field(of, Step::REQUIRED).field(key, Step::REQUIRED)));
        record(["group", "version", last].map(part)).into()
    };
    let resource = |cel| {
        let schema = if lane.schema == Schema::any() { Schema::context("AnyObject") } else { lane.schema };
        let role = Role::Resource { has_namespace: lane.namespaced == Some(true) };
        Value::Object(Object { cel, schema, role, blanked: Vec::new() })
    };
    let old = if lane.operation == Operation::Update { resource(Cel::global("oldObject")) } else { Value::Null };
    let groups = Sequence::over(&Cel::path("request.userInfo.groups"), |group| Scalar::text(group).into());
    let user = [("username", text(Cel::path("request.userInfo.username"))), ("groups", groups.into())];
    let unread = |key| (key, Value::Error.into());
    let review = [
        ("operation", text(Cel::path("request.operation"))),
        ("object", resource(subject()).into()),
        ("oldObject", old.into()),
        ("namespace", lane.namespace().map_or(Value::Missing.into(), optional)),
        ("name", optional(request("name"))),
        ("subResource", optional(request("subResource"))),
        ("kind", typed("kind", "kind")),
        ("resource", typed("resource", "resource")),
        ("userInfo", record(user.into_iter().chain(["uid", "extra"].map(unread))).into()),
    ];
    let parameters = if parameters.is_absent() { record([]) } else { constant(parameters) };
    record([
        ("review", record(review.into_iter().chain(UNTRANSLATED.map(unread))).into()),
        ("parameters", parameters.into()),
    ])
}
