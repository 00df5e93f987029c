//! The functions on strings.

use base64::prelude::{BASE64_STANDARD, Engine};
use semver::Version;
use sha2::Digest;

use super::functions::Called;
use crate::kube::Image;
use crate::lang::{Glob, Meter, Order, regex};
use crate::source::Text;
use crate::yaml::{Node, Value};

/// How the functions that take "a string or a number" spell their argument.
pub(super) fn scalar_text(node: &Node) -> Option<Text> {
    match &node.value {
        Value::Str(text) => Some(text.clone()),
        Value::Float(number) => Some((*number as f32).to_string().into()),
        Value::Int(number) => Some(number.to_string().into()),
        _ => None,
    }
}

pub(super) fn apply(name: &str, values: &[Node], meter: &Meter) -> Called {
    use Value::{Float, List, Str};
    let hex = |bytes: &[u8]| Node::from(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    let grows = |text: &str, by: &str| meter.spend((text.len() + 1).saturating_mul(by.len()) / 100);
    let shapes: Vec<&Value> = values.iter().map(|value| &value.value).collect();
    Ok(Some(match (name, &shapes[..]) {
        ("starts_with", [Str(text), Str(start)]) => text.starts_with(start.as_str()).into(),
        ("ends_with", [Str(text), Str(end)]) => text.ends_with(end.as_str()).into(),
        ("join", [Str(glue), List(items)]) => {
            let Some(texts) = items.iter().map(Node::as_str).collect::<Option<Vec<_>>>() else { return Ok(None) };
            meter.spend(texts.iter().map(|text| text.len() + glue.len()).sum::<usize>() / 10)?;
            texts.join(glue).into()
        }
        ("reverse", [Str(text)]) => text.chars().rev().collect::<String>().into(),
        ("compare", [Str(left), Str(right)]) => (left.cmp(right) as i64).into(),
        ("equal_fold", [Str(left), Str(right)]) => (left.to_lowercase() == right.to_lowercase()).into(),
        ("to_upper" | "upper", [Str(text)]) => text.to_uppercase().into(),
        ("to_lower" | "lower", [Str(text)]) => text.to_lowercase().into(),
        ("trim", [Str(text), Str(cut)]) => text.trim_matches(|it| cut.contains(it)).into(),
        ("trim_prefix", [Str(text), Str(start)]) => text.strip_prefix(start.as_str()).unwrap_or(text).into(),
        ("truncate", [Str(text), Float(length)]) => text.chars().take(*length as usize).collect::<String>().into(),
        ("replace", [Str(text), Str(old), Str(new), Float(times)]) if *times > -1.0 => {
            grows(text, new)?;
            text.replacen(old.as_str(), new, *times as usize).into()
        }
        ("replace", [Str(text), Str(old), Str(new), Float(_)]) | ("replace_all", [Str(text), Str(old), Str(new)]) => {
            grows(text, new)?;
            text.replace(old.as_str(), new).into()
        }
        ("split", [Str(text), Str(mark)]) => {
            let part = |part: &str| values[0].with_value(Str(part.into()));
            Node::list(text.split(mark.as_str()).filter(|it| !mark.is_empty() || !it.is_empty()).map(part))
        }
        ("regex_match" | "pattern_match", [Str(pattern), _]) => {
            let Some(text) = scalar_text(&values[1]) else { return Ok(None) };
            grows(&text, pattern)?;
            if name == "regex_match" { regex(pattern)?.is_match(&text) } else { Glob::new(pattern).matches(&text) }
                .into()
        }
        ("regex_replace_all" | "regex_replace_all_literal", [Str(pattern), _, _]) => {
            let (Some(text), Some(new)) = (scalar_text(&values[1]), scalar_text(&values[2])) else { return Ok(None) };
            grows(&text, &new)?;
            let template = if name.ends_with("literal") { new.replace('$', "$$") } else { new.into() };
            regex(pattern)?.replace_all(&text, template).as_ref().into()
        }
        ("to_boolean", [Str(text)]) => return Ok(text.to_lowercase().parse::<bool>().ok().map(Node::from)),
        ("base64_encode", [Str(text)]) => BASE64_STANDARD.encode(text).into(),
        ("base64_decode", [Str(text)]) => {
            let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
            return Ok(decoded.map(|bytes| String::from_utf8_lossy(&bytes).as_ref().into()));
        }
        ("md5", [Str(text)]) => hex(&md5::Md5::digest(text)),
        ("sha1", [Str(text)]) => hex(&sha1::Sha1::digest(text)),
        ("sha256", [Str(text)]) => hex(&sha2::Sha256::digest(text)),
        ("path_canonicalize", [Str(path)]) => clean_path(path).into(),
        ("image_normalize", [Str(image)]) => return Ok(Image::parse(image).map(|it| it.kyverno_reference().into())),
        ("semver_compare", [Str(version), Str(range)]) => {
            let version = Version::parse(version).unwrap_or(Version::new(0, 0, 0));
            return Ok(version_range(range)
                .map(|range| range.iter().any(|bounds| bounds.iter().all(|bound| bound.admits(&version))).into()));
        }
        _ => return Ok(None),
    }))
}

/// Go's `path.Clean`, except that the empty path stays empty.
pub fn clean_path(path: &str) -> String {
    let (is_rooted, mut kept) = (path.starts_with('/'), Vec::new());
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if is_rooted || kept.last().is_some_and(|last| *last != "..") => drop(kept.pop()),
            _ => kept.push(part),
        }
    }
    match kept.join("/") {
        joined if is_rooted => format!("/{joined}"),
        joined if joined.is_empty() && !path.is_empty() => ".".to_owned(),
        joined => joined,
    }
}

/// One test of a version range.
pub enum VersionBound {
    Is(Version),
    IsNot(Version),
    Ordered(Order, Version),
}

impl VersionBound {
    fn admits(&self, version: &Version) -> bool {
        match self {
            VersionBound::Is(bound) => version.cmp_precedence(bound).is_eq(),
            VersionBound::IsNot(bound) => version.cmp_precedence(bound).is_ne(),
            VersionBound::Ordered(order, bound) => order.allows(version.cmp_precedence(bound)),
        }
    }
}

/// Alternatives between `||`, each of tests between spaces. An `x` stands for any minor or patch number.
pub fn version_range(text: &str) -> Option<Vec<Vec<VersionBound>>> {
    let tests = |alternative: &str| {
        let (mut bounds, mut rest) = (Vec::new(), alternative.trim());
        while !rest.is_empty() {
            let (sign, after) = rest.split_at(rest.find(|it: char| it.is_ascii_digit())?);
            let (version, after) = after.split_once(' ').unwrap_or((after, ""));
            bounds.extend(version_bounds(sign.trim(), version)?);
            rest = after.trim_start();
        }
        (!bounds.is_empty()).then_some(bounds)
    };
    text.split("||").map(tests).collect()
}

fn version_bounds(sign: &str, version: &str) -> Option<Vec<VersionBound>> {
    use VersionBound::{Is, IsNot, Ordered};
    let order = Order::strip(sign).filter(|(_, rest)| rest.is_empty()).map(|(order, _)| order);
    let number = |text: &str| text.parse::<u32>().ok().map(u64::from);
    let (first, next) = match version.split('.').collect::<Vec<_>>()[..] {
        [major, "x"] | [major, "x", "x"] => {
            (Version::new(number(major)?, 0, 0), Version::new(number(major)? + 1, 0, 0))
        }
        [major, minor, "x"] => {
            (Version::new(number(major)?, number(minor)?, 0), Version::new(number(major)?, number(minor)? + 1, 0))
        }
        _ => {
            let version = Version::parse(version).ok()?;
            return Some(vec![match sign {
                "" | "=" | "==" => Is(version),
                "!" | "!=" => IsNot(version),
                _ => Ordered(order?, version),
            }]);
        }
    };
    Some(match (sign, order) {
        ("" | "=" | "==", _) => vec![Ordered(Order::AtLeast, first), Ordered(Order::Less, next)],
        ("!" | "!=", _) => vec![Ordered(Order::Less, first), Ordered(Order::AtLeast, next)],
        (_, Some(Order::Greater)) => vec![Ordered(Order::AtLeast, next)],
        (_, Some(Order::AtMost)) => vec![Ordered(Order::Less, next)],
        (_, order) => vec![Ordered(order?, first)],
    })
}
