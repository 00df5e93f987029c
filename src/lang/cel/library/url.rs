//! URLs, read as Go reads them: with nothing normalised.

use super::{Answer, Call, invalid};
use crate::lang::cel::value::Value::{self, Bool, Str};

#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    scheme: String,
    user: String,
    host: String,
    path: String,
    query: String,
    fragment: String,
}

impl Url {
    /// An absolute URL, or an absolute path.
    pub fn parse(text: &str) -> Option<Url> {
        fn cut(text: &str, mark: char) -> (&str, &str) {
            text.split_once(mark).unwrap_or((text, ""))
        }
        let is_scheme = |text: &str| text.starts_with(|it: char| it.is_ascii_alphabetic()) && is_made_of(text, "+-.");
        let (rest, fragment) = cut(text, '#');
        let (rest, query) = cut(rest, '?');
        let (scheme, rest) = rest.split_once(':').filter(|(scheme, _)| is_scheme(scheme)).unwrap_or(("", rest));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') || text == "*" => ("", rest),
            None if scheme.is_empty() => return None,
            None => ("", ""),
        };
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let url = Url {
            scheme: scheme.to_ascii_lowercase(),
            user: user.into(),
            host: host.into(),
            path: path.into(),
            query: query.into(),
            fragment: fragment.into(),
        };
        // The whole text is first read as a request's target, in which `#` does not end the host.
        let has_hash_in_host = rest.starts_with("//") && path.is_empty() && cut(text, '?').0.contains('#');
        let is_valid = !text.contains(|it: char| it.is_ascii_control())
            && !has_hash_in_host
            && is_made_of(user, "-._:~!$&'()*+,;=%@")
            && is_made_of(&host.replace(|it: char| !it.is_ascii(), ""), "-._~!$&'()*+,;=:[]<>\"")
            && host.starts_with('[') == host.contains(']')
            && url.name_and_port().1.bytes().all(|it| it.is_ascii_digit())
            && decoded(path).is_some();
        is_valid.then_some(url)
    }

    fn name_and_port(&self) -> (&str, &str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((&self.host, ""));
        (name.trim_matches(['[', ']']), port)
    }

    fn escaped_path(&self) -> String {
        if is_made_of(&self.path, "-._~$&+,/:;=@!'()*[]%") {
            return self.path.clone();
        }
        let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~$&+,/:;=@".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        decoded(&self.path).unwrap_or_default().into_iter().map(escaped).collect()
    }

    fn parameters(&self) -> Value {
        let text = |part: &str| Some(String::from_utf8_lossy(&decoded(&part.replace('+', " "))?).into_owned());
        let mut parameters = std::collections::BTreeMap::<String, Vec<Value>>::new();
        for pair in self.query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';')) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            if let Some((key, value)) = text(key).zip(text(value)) {
                parameters.entry(key).or_default().push(Value::text(value));
            }
        }
        Value::map(parameters.into_iter().map(|(key, values)| (Value::text(key), Value::list(values))))
    }
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
}

fn decoded(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2).filter(|_| !piece.starts_with('+'))?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    Some(bytes)
}

pub fn call(call: &Call) -> Answer {
    Ok(Some(match call.parts() {
        ("", "url", [Str(text)]) => Value::Url(Url::parse(text).ok_or_else(|| invalid("a URL"))?.into()),
        ("", "isURL", [Str(text)]) => Bool(Url::parse(text).is_some()),
        ("", "getScheme", [Value::Url(url)]) => Value::text(&url.scheme),
        ("", "getHost", [Value::Url(url)]) => Value::text(&url.host),
        ("", "getHostname", [Value::Url(url)]) => Value::text(url.name_and_port().0),
        ("", "getPort", [Value::Url(url)]) => Value::text(url.name_and_port().1),
        ("", "getEscapedPath", [Value::Url(url)]) => Value::text(url.escaped_path()),
        ("", "getQuery", [Value::Url(url)]) => url.parameters(),
        _ => return Ok(None),
    }))
}
