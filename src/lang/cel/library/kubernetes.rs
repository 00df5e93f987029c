//! Quantities, semantic versions and named formats.

use std::cmp::Ordering;

use super::{Answer, Call, Moment, Url, invalid};
use crate::kube::{self, names};
use crate::lang::cel::value::Value::{self, Bool, Double, Format, Int, Quantity, Semver, Str};
use crate::lang::cel::value::{Evaluated, no_overload};
use crate::lang::{Fault, regex};

#[rustfmt::skip]
const FORMATS: [&str; 13] = [
    "dns1123Label", "dns1123Subdomain", "dns1035Label", "qualifiedName", "dns1123LabelPrefix", "dns1123SubdomainPrefix",
    "dns1035LabelPrefix", "labelValue", "uri", "uuid", "byte", "date", "datetime",
];

#[derive(Debug)]
pub struct Amount {
    pub quantity: kube::Quantity,
    /// Kubernetes goes by the spelling: `1000m` and `1.5Gi` are not integers to it.
    is_spelt_whole: bool,
}

impl Amount {
    fn parse(text: &str) -> Option<Amount> {
        let quantity = kube::Quantity::parse(text)?;
        let (number, suffix) = text.split_at(text.find(|it: char| it.is_ascii_alphabetic()).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits = whole.trim_start_matches(['+', '-', '0']).len().max(1) + fraction.len();
        let unit = kube::Quantity::parse(&format!("1{suffix}"))?.as_float();
        let is_spelt_whole = match suffix.ends_with('i') {
            true => fraction.is_empty() && digits + unit.log10() as usize <= 14,
            false => digits <= 18 && unit.log10().round() >= fraction.len() as f64,
        };
        Some(Amount { quantity, is_spelt_whole })
    }

    fn as_integer(&self) -> Option<i64> {
        self.quantity.as_integer().filter(|_| self.is_spelt_whole)
    }

    fn plus(&self, other: &Value, sign: i128) -> Evaluated {
        let (other, is_whole) = match other {
            Quantity(other) => (other.quantity, other.is_spelt_whole),
            Int(other) => (kube::Quantity::from_integer(*other), true),
            _ => return Err(no_overload()),
        };
        let quantity =
            self.quantity.with_nanos(self.quantity.nanos().saturating_add(other.nanos().saturating_mul(sign)));
        Ok(Quantity(Amount { quantity, is_spelt_whole: self.is_spelt_whole && is_whole }.into()))
    }
}

pub fn call(call: &Call) -> Answer {
    let format = |name: &str| FORMATS.into_iter().find(|known| *known == name).map(Format);
    Ok(Some(match call.parts() {
        ("", "quantity", [Str(text)]) => Quantity(Amount::parse(text).ok_or_else(|| invalid("a quantity"))?.into()),
        ("", "isQuantity", [Str(text)]) => Bool(kube::Quantity::parse(text).is_some()),
        ("", "isInteger", [Quantity(amount)]) => Bool(amount.as_integer().is_some()),
        ("", "asInteger", [Quantity(amount)]) => {
            Int(amount.as_integer().ok_or_else(|| Fault::error("cannot convert value to integer"))?)
        }
        ("", "asApproximateFloat", [Quantity(amount)]) => Double(amount.quantity.as_float()),
        ("", "sign", [Quantity(amount)]) => Int(amount.quantity.nanos().signum() as i64),
        ("", "add", [Quantity(amount), other]) => amount.plus(other, 1)?,
        ("", "sub", [Quantity(amount), other]) => amount.plus(other, -1)?,
        ("", "isLessThan", [left, right]) => Bool(order(left, right)?.is_lt()),
        ("", "isGreaterThan", [left, right]) => Bool(order(left, right)?.is_gt()),
        ("", "compareTo", [left, right]) => Int(order(left, right)? as i64),
        ("", "semver", [Str(text), rest @ ..]) => {
            Semver(version(text, rest).ok_or_else(|| invalid("a version"))?.into())
        }
        ("", "isSemver", [Str(text), rest @ ..]) => Bool(version(text, rest).is_some()),
        ("", "major", [Semver(version)]) => Int(version.major.cast_signed()),
        ("", "minor", [Semver(version)]) => Int(version.minor.cast_signed()),
        ("", "patch", [Semver(version)]) => Int(version.patch.cast_signed()),
        ("format", "named", [Str(name)]) => Value::optional(format(name)),
        ("format", name, []) => return Ok(format(name)),
        ("", "validate", [Format(name), Str(text)]) => {
            Value::optional((!fits(name, text)?).then(|| Value::list([Value::text(format!("must be a valid {name}"))])))
        }
        _ => return Ok(None),
    }))
}

fn order(left: &Value, right: &Value) -> Evaluated<Ordering> {
    match (left, right) {
        (Quantity(left), Quantity(right)) => Ok(left.quantity.nanos().cmp(&right.quantity.nanos())),
        (Semver(left), Semver(right)) => Ok(left.cmp_precedence(right)),
        _ => Err(no_overload()),
    }
}

/// With `true` after it, a version may have a `v`, leading zeros and fewer than three parts.
fn version(text: &str, options: &[Value]) -> Option<semver::Version> {
    if !matches!(options, [Bool(true)]) {
        return text.parse().ok();
    }
    let trimmed = |part: &str| match part.trim_start_matches('0') {
        rest if part.len() > 1 && !rest.starts_with(|it: char| it.is_ascii_digit()) => format!("0{rest}"),
        rest if part.len() > 1 => rest.to_owned(),
        _ => part.to_owned(),
    };
    let mut parts: Vec<String> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(trimmed).collect();
    if parts.len() < 3 && text.contains(['+', '-']) {
        return None;
    }
    parts.resize(3, "0".to_owned());
    parts.join(".").parse().ok()
}

fn fits(format: &str, text: &str) -> Evaluated<bool> {
    if let Some(format) = format.strip_suffix("Prefix") {
        // The last two characters stand in for the generated suffix.
        let stem = text.strip_suffix('-').filter(|stem| !stem.is_empty());
        return fits(
            format,
            &stem.map_or(text.to_owned(), |it| format!("{}a", &it[..it.floor_char_boundary(it.len() - 1)])),
        );
    }
    Ok(match format {
        "dns1123Label" => names::is_dns_label(text),
        "dns1123Subdomain" => names::is_dns_subdomain(text),
        "dns1035Label" => names::is_dns_label(text) && text.starts_with(char::is_alphabetic),
        "qualifiedName" => names::is_qualified_name(text),
        "labelValue" => names::is_label_value(text),
        "uri" => Url::parse(text).is_some(),
        "uuid" => regex("(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$")?.is_match(text),
        "byte" => regex(r"^([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/][A-Za-z0-9+/=])$")?.is_match(text),
        "date" => Moment::parse(&format!("{text}T00:00:00Z")).is_some(),
        _ => Moment::parse(&text.to_ascii_uppercase()).is_some(),
    })
}
