//! What Kyverno's own policy types add.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use sha2::Digest;

use super::format::hex;
use super::time::EARLIEST;
use super::{Answer, Call, Moment, invalid};
use crate::kube;
use crate::lang::Fault;
use crate::lang::cel::Query;
use crate::lang::cel::value::Value::{self, *};
use crate::lang::cel::value::{Evaluated, no_overload};
use crate::source::Text;
use crate::yaml::{self, Node};

const DOCKER_HUB: &str = "index.docker.io";

/// An image reference with its defaults. One with a digest has no tag.
#[derive(Debug, PartialEq)]
pub struct Reference {
    registry: Text,
    repository: Text,
    tag: Text,
    digest: Text,
}

impl Reference {
    fn parse(text: &str) -> Option<Reference> {
        let image = kube::Image::parse(text).filter(|image| image.path.len() > 1)?;
        let registry = image.registry.filter(|registry| *registry != "docker.io").unwrap_or(DOCKER_HUB);
        let owner = if registry == DOCKER_HUB && !image.path.contains('/') { "library/" } else { "" };
        Some(Reference {
            registry: registry.into(),
            repository: Text::from(owner) + image.path,
            tag: if image.digest.is_some() { "" } else { image.tag.unwrap_or("latest") }.into(),
            digest: image.digest.unwrap_or_default().into(),
        })
    }
}

pub fn call(call: &Call) -> Answer {
    Ok(Some(match call.parts() {
        ("", "image" | "parseImageReference", [text]) => {
            Image(Reference::parse(text.as_str()?).ok_or_else(|| invalid("an image reference"))?.into())
        }
        ("", "isImage", [text]) => Bool(Reference::parse(text.as_str()?).is_some()),
        ("", "containsDigest", [Image(image)]) => Bool(!image.digest.is_empty()),
        ("", "registry", [Image(image)]) => Str(image.registry.clone()),
        ("", "repository", [Image(image)]) => Str(image.repository.clone()),
        ("", "tag", [Image(image)]) => Str(image.tag.clone()),
        ("", "digest", [Image(image)]) => Str(image.digest.clone()),
        ("", "identifier", [Image(image)]) => Str(image.tag.clone() + image.digest.as_str()),
        ("", "md5", [text]) => Value::text(hex(&md5::Md5::digest(text.as_str()?))),
        ("", "sha1", [text]) => Value::text(hex(&sha1::Sha1::digest(text.as_str()?))),
        ("", "sha256", [text]) => Value::text(hex(&sha2::Sha256::digest(text.as_str()?))),
        ("", "parseServiceAccount", [user]) => {
            let account = user.as_str()?.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':'));
            let (namespace, name) = account.unwrap_or_default();
            Value::of(&Node::map([("Namespace", namespace.into()), ("Name", name.into())]))?
        }
        ("", "listObjToMap", [List(keys), List(values), key, value])
            if keys.len(call.meter)? == values.len(call.meter)? =>
        {
            let field = |item: Evaluated, name| match item? {
                Map(map) => Ok(map.get(name, call.meter)?.unwrap_or(Null)),
                _ => Err(no_overload()),
            };
            let mut entries = std::collections::BTreeMap::new();
            for (keyed, valued) in keys.iter(call.meter).zip(values.iter(call.meter)) {
                entries.insert(Text::from(field(keyed, key)?.as_str()?), field(valued, value)?);
            }
            Value::map(entries.into_iter().map(|(key, value)| (Str(key), value)))
        }
        ("base64", "encode", [Bytes(bytes)]) => Value::text(STANDARD.encode(bytes)),
        ("base64", "decode", [text]) => {
            let text = text.as_str()?.replace(['\r', '\n'], "");
            Bytes(
                STANDARD
                    .decode(&text)
                    .or_else(|_| STANDARD_NO_PAD.decode(&text))
                    .map_err(|_| invalid("base64"))?
                    .into(),
            )
        }
        ("json", "unmarshal", [text]) => from_json(&serde_json::from_str(text.as_str()?).map_err(|_| invalid("JSON"))?),
        ("yaml", "parse", [text]) => {
            let stream = yaml::parse(text.as_str()?, &|_| true);
            match stream.trees.first().filter(|tree| stream.problems.is_empty() && tree.root.is_fully_known()) {
                Some(tree) => from_json(&tree.root.to_json()),
                None => return Err(Fault::needs("Kyverno, to read a string that is not plain YAML")),
            }
        }
        ("time", "now", []) => Timestamp(Moment::utc(call.world.now())),
        ("time", "truncate", [Timestamp(moment), Duration(unit)]) => {
            let since_year_one = moment.instant.as_nanosecond() - i128::from(EARLIEST) * 1_000_000_000;
            moment.shifted(-(since_year_one % i128::from(*unit).max(1)))?
        }
        ("time", "toCron", [Timestamp(moment)]) => {
            let time = moment.offset.to_datetime(moment.instant);
            let fields = [time.minute(), time.hour(), time.day(), time.month(), time.weekday().to_sunday_zero_offset()];
            Value::text(fields.map(|field| field.to_string()).join(" "))
        }
        ("resource", "ToGVR", [Str(api_version), Str(kind)]) => {
            Resource([api_version.clone(), call.world.plural(api_version, kind)?].into())
        }
        ("resource", "Get" | "List", _) => look_up(call)?,
        ("resource", ..) => return Err(Fault::needs("an answer from the API server")),
        ("http", ..) => return Err(Fault::needs("an answer from an HTTP service")),
        ("image", "GetMetadata", [Str(name)]) if let Some(data) = call.world.image(name) => from_json(&data.to_json()),
        ("image", ..) => return Err(Fault::needs("data from an image registry")),
        ("globalContext", ..) => return Err(Fault::needs("a GlobalContextEntry's data")),
        _ => return Ok(None),
    }))
}

/// As Go reads JSON, in which every number is a double.
fn from_json(json: &serde_json::Value) -> Value {
    match json {
        serde_json::Value::Null => Null,
        serde_json::Value::Bool(value) => Bool(*value),
        serde_json::Value::Number(number) => Double(number.as_f64().unwrap_or_default()),
        serde_json::Value::String(text) => Value::text(text),
        serde_json::Value::Array(items) => Value::list(items.iter().map(from_json)),
        serde_json::Value::Object(entries) => {
            Value::map(entries.iter().map(|(key, it)| (Value::text(key), from_json(it))))
        }
    }
}

fn look_up(call: &Call) -> Evaluated {
    let (api_version, plural, rest) = match call.arguments {
        [Resource(resource), rest @ ..] => (&resource[0], &resource[1], rest),
        [Str(api_version), Str(plural), rest @ ..] => (api_version, plural, rest),
        _ => return Err(no_overload()),
    };
    let (namespace, rest) = match rest {
        [namespace, rest @ ..] if !call.world.is_namespaced_policy() => (Some(namespace.as_str()?), rest),
        _ => (None, rest),
    };
    let (name, labels) = match (call.name, rest) {
        ("Get", [Str(name)]) => (Some(name.as_str()), Vec::new()),
        ("List", []) => (None, Vec::new()),
        ("List", [Map(labels)]) => (None, labels.iter(call.meter).collect::<Evaluated<_>>()?),
        _ => return Err(no_overload()),
    };
    let mut objects = call.world.objects(&Query { api_version, plural, namespace, name })?;
    call.meter.spend(objects.len().saturating_mul(1 + labels.len()))?;
    for (key, value) in &labels {
        let (key, value) = (key.as_str()?, value.as_str()?);
        objects.retain(|object| object.at("metadata.labels").get(key).as_str() == Some(value));
    }
    match objects.first() {
        Some(object) if name.is_some() => Value::of(object),
        _ => Value::of(&Node::map([("apiVersion", api_version.clone().into()), ("items", Node::list(objects))])),
    }
}
