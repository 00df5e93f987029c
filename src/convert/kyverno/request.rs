//! The variables that Kyverno derives from a request.

use super::Translator;
use crate::convert::cel::{Cel, Holds, Op, Step};
use crate::convert::lanes::{ANY, subject};
use crate::convert::value::{Cases, Object, Role, Scalar, Sequence, Value};
use crate::convert::{Decline, Translated};
use crate::kube::pod_security::CONTAINER_LISTS;
use crate::kube::{Operation, Schema, pod_template_path};
use crate::lang::jmespath::has_word;

const UNTRANSLATED: [&str; 6] =
    ["request.roles", "request.clusterRoles", "request.options", "request.uid", "userInfo.extra", "userInfo.uid"];

/// Stand for the Pod or the Pod template in the subject and in the old object.
pub(super) fn pods() -> [Cel; 2] {
    ["pod", "oldPod"].map(Cel::global)
}

fn record<'a, const N: usize>(fields: [(&str, Cases<'a>); N]) -> Value<'a> {
    Value::Record(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

fn text<'a>(cel: impl Into<Cel>) -> Cases<'a> {
    Scalar::text(cel).into()
}

impl<'a> Translator<'a> {
    fn resource(&self, cel: Cel) -> Value<'a> {
        let schema = if self.is_moved { Schema::context("AnyObject") } else { self.lane.schema };
        let role = match schema.field("metadata") {
            Some(_) => Role::Resource { has_namespace: self.lane.namespaced == Some(true) },
            None => Role::Plain,
        };
        Value::Object(Object { cel, schema, role, blanked: Vec::new() })
    }

    /// The new object.
    pub(super) fn object(&self) -> Value<'a> {
        if self.lane.operation == Operation::Delete { Value::Null } else { self.resource(subject()) }
    }

    pub(super) fn pod(&self, resource: &Value<'a>) -> Cases<'a> {
        let [new, old] = pods();
        let cel = if resource.cel().is_ok_and(|cel| cel == subject()) { new } else { old };
        Value::at(cel, Schema::built_in("Pod").unwrap_or(Schema::any()), Role::Plain, "").into()
    }

    pub(super) fn built_in(&self, name: &str, query: &str) -> Translated<Cases<'a>> {
        let account = |index: i64| {
            let user = Cel::path("request.userInfo.username");
            let part = user.method("split", [":".into()]).field(index, Step::entry(Holds::Text)).or_value("");
            text(user.method("startsWith", ["system:serviceaccount:".into()]).choose(part, ""))
        };
        Ok(match name {
            "request" if let Some(unread) = UNTRANSLATED.iter().find(|it| has_word(query, it)) => {
                return Err(Decline::new(format!("it reads `{unread}`, which CEL is not given in that form")));
            }
            "request" => self.request(query).into(),
            "images" => self.images()?,
            "serviceAccountNamespace" => account(2),
            _ => account(3),
        })
    }

    /// With only the fields that the query can reach.
    fn request(&self, query: &str) -> Value<'a> {
        let lane = &self.lane;
        let optional = |path: Cel| {
            Cases::either(&path.present(), Scalar { is_filled: true, ..Scalar::text(&path) }, Value::Missing)
        };
        let field = |key| Cel::global("request").field(key, Step::optional(Holds::Text));
        let typed = |of, last| {
            let part = |key| text(Cel::global("request").field(of, Step::REQUIRED).field(key, Step::REQUIRED));
            record([("group", part("group")), ("version", part("version")), (last, part(last))]).into()
        };
        let old = || match lane.operation {
            Operation::Update => self.resource(Cel::global("oldObject")),
            Operation::Delete => self.resource(subject()),
            Operation::Create | Operation::Connect => Value::Null,
        };
        let user = || {
            let groups = Sequence::over(&Cel::path("request.userInfo.groups"), |group| Scalar::text(group).into());
            record([("username", text(Cel::path("request.userInfo.username"))), ("groups", groups.into())]).into()
        };
        let is_named = lane.operation != Operation::Create || !matches!(lane.subresource.as_str(), "" | ANY);
        let fields: [(&str, &dyn Fn() -> Cases<'a>); 11] = [
            ("operation", &|| text(lane.operation.name())),
            ("object", &|| self.object().into()),
            ("oldObject", &|| old().into()),
            ("namespace", &|| lane.namespace().map_or(Value::Missing.into(), optional)),
            ("name", &|| optional(if is_named { Cel::path("request.name") } else { field("name") })),
            ("subResource", &|| optional(field("subResource"))),
            ("kind", &|| typed("kind", "kind")),
            ("requestKind", &|| typed("requestKind", "kind")),
            ("resource", &|| typed("resource", "resource")),
            ("userInfo", &user),
            ("dryRun", &|| Scalar::truth(Cel::path("request.dryRun").wrapped(Op::Truth)).into()),
        ];
        let next_keys: Vec<&str> = (query.split("request").skip(1))
            .map(|rest| rest.strip_prefix('.').and_then(|it| it.split(|c: char| !c.is_ascii_alphabetic()).next()))
            .map(Option::unwrap_or_default)
            .collect();
        let is_reached = |key: &str| next_keys.iter().any(|next| *next == key || next.is_empty());
        self.reads_operation.update(|was| was || ["operation", "oldObject", "name"].into_iter().any(is_reached));
        Value::Record(
            fields.iter().filter(|(key, _)| is_reached(key)).map(|(key, value)| ((*key).into(), value())).collect(),
        )
    }

    fn images(&self) -> Translated<Cases<'a>> {
        let keys = match pod_template_path(&self.lane.kind) {
            _ if self.is_moved => &[super::POD_KEY],
            Some(keys) => keys,
            None if self.lane.kind == "Pod" && self.lane.schema != Schema::any() => &[],
            None if self.lane.kind == ANY => return Err(Decline::new("it reads `images` for any kind")),
            None => return Ok(Value::Missing.into()),
        };
        let step = |cases: Cases<'a>, key: &str| cases.then(|of| self.field(of, &key.into()));
        let spec = keys.iter().chain(&["spec"]).try_fold(self.resource(subject()).into(), |of, key| step(of, key))?;
        let list = |key: &'static str| {
            let images = step(spec.clone(), key)?
                .then(|list| Ok(list.as_list().map_or(Value::Missing, Value::Images).into()))?;
            Ok((key.into(), images))
        };
        Ok(Value::Record(CONTAINER_LISTS.into_iter().map(list).collect::<Translated<_>>()?).into())
    }
}
