//! Kyverno's `images`, as string operations on each container's image.

use crate::convert::Translated;
use crate::convert::cel::{Cel, Step};
use crate::convert::text::{concat, fits_regex};
use crate::convert::value::{Cases, Scalar, Sequence, Value};

/// A first part with a dot, a colon or a capital, or `localhost`.
const REGISTRY: &str = "^([^/]*[.:A-Z][^/]*|localhost)/";

pub(super) fn of_container<'a>(container: &Value<'a>) -> Translated<Sequence<'a>> {
    Ok(Sequence::of(parts(&container.cel()?.field("image", Step::REQUIRED)).into()))
}

pub(super) fn named<'a>(containers: &Sequence<'a>, name: &Cel) -> Translated<Cases<'a>> {
    let is_named = |container: &Value| Ok(container.cel()?.field("name", Step::REQUIRED).equals(name));
    let found = containers.flat_map(&mut |container| Ok(of_container(container)?.only_if(&is_named(container)?)))?;
    found.at(0)?.then(|image| Ok(if image.is_nothing() { Value::Missing } else { image.clone() }.into()))
}

pub(super) fn parts<'a>(image: &Cel) -> Value<'a> {
    let piece = |text: &Cel, mark: &str, index: i64| text.method("split", [mark.into()]).field(index, Step::INDEX);
    let (has_registry, has_digest) = (fits_regex(image, REGISTRY), image.method("contains", ["@".into()]));
    let registry = has_registry.choose(piece(image, "/", 0), "docker.io");
    let last = piece(image, "@", 0).method("find", ["[^/]*$".into()]);
    let has_tag = last.method("contains", [":".into()]);
    let after_registry = image.method("substring", [Cel::call("size", [image.method("find", [REGISTRY.into()])])]);
    let path = after_registry.method("find", ["^[^:@]*".into()]);
    let tag = has_tag.choose(piece(&last, ":", 1), "latest");
    let digest = piece(image, "@", 1);
    let repository = || [registry.clone(), "/".into(), path.clone()];
    let version = has_digest.choose(concat(["@".into(), digest.clone()]), concat([":".into(), tag.clone()]));
    let is_tagged = has_tag.or(&!&has_digest);
    let text = |cel: &Cel| Scalar { is_filled: true, ..Scalar::text(cel) };
    let fields = [
        ("registry", text(&registry).into()),
        ("name", text(&piece(&last, ":", 0)).into()),
        ("path", text(&path).into()),
        ("tag", Cases::either(&is_tagged, text(&tag), Value::Missing)),
        ("digest", Cases::either(&has_digest, text(&digest), Value::Missing)),
        ("reference", text(&concat(repository().into_iter().chain([version]))).into()),
        (
            "referenceWithTag",
            text(&concat(repository().into_iter().chain([":".into(), is_tagged.choose(&tag, "")]))).into(),
        ),
    ];
    Value::Record(fields.into_iter().map(|(key, cases)| (key.into(), cases)).collect())
}
