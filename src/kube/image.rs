//! Container image references.

/// The parts of `registry/path:tag@digest`, as they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image<'a> {
    pub registry: Option<&'a str>,
    pub path: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Image<'a> {
    /// `None` for text that a container runtime would refuse.
    pub fn parse(text: &'a str) -> Option<Image<'a>> {
        let cut = |text: &'a str, mark| text.split_once(mark).map_or((text, None), |(left, right)| (left, Some(right)));
        let (named, digest) = cut(text, '@');
        let is_registry = |first: &str| {
            first.contains(['.', ':']) || first == "localhost" || first.contains(|it: char| it.is_ascii_uppercase())
        };
        let (registry, rest) = match named.split_once('/') {
            Some((first, rest)) if is_registry(first) => (Some(first), rest),
            _ => (None, named),
        };
        let (path, tag) = cut(rest, ':');
        let is_valid = registry.is_none_or(is_host)
            && path.len() <= 255
            && path.split('/').all(is_path_component)
            && tag.is_none_or(is_tag)
            && digest.is_none_or(is_digest);
        is_valid.then_some(Image { registry, path, tag, digest })
    }

    /// With Docker Hub and `latest` filled in as Kyverno does, which adds no `library/`.
    pub fn completed(self) -> Image<'a> {
        let tag = self.tag.or(self.digest.is_none().then_some("latest"));
        Image { registry: self.registry.or(Some("docker.io")), tag, ..self }
    }

    /// Kyverno's spelling in full, in which a digest hides the tag.
    pub fn kyverno_reference(self) -> String {
        let Image { registry, path, tag, digest } = self.completed();
        let (mark, version) = digest.map_or((':', tag.unwrap_or_default()), |digest| ('@', digest));
        format!("{}/{path}{mark}{version}", registry.unwrap_or_default())
    }
}

fn is_host(text: &str) -> bool {
    let (host, port) = text.split_once(':').unwrap_or((text, "0"));
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
    };
    host.split('.').all(is_label) && !port.is_empty() && port.bytes().all(|it| it.is_ascii_digit())
}

fn is_path_component(text: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_separator = |run: &str| matches!(run, "." | "_" | "__") || run.bytes().all(|it| it == b'-');
    text.starts_with(is_plain) && text.ends_with(is_plain) && text.split(is_plain).all(is_separator)
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len())
        && !text.starts_with(['.', '-'])
        && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(&it))
}

fn is_digest(text: &str) -> bool {
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        matches!((algorithm, hex.len()), ("sha256", 64) | ("sha384", 96) | ("sha512", 128))
            && hex.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_first_part_is_a_registry_only_if_it_looks_like_a_host() {
        let parts = |text| Image::parse(text).map(|it| (it.registry, it.path, it.tag));
        assert_eq!(parts("team/app:1.2"), Some((None, "team/app", Some("1.2"))));
        assert_eq!(parts("localhost:5000/app"), Some((Some("localhost:5000"), "app", None)));
        assert_eq!(["App", "app:", "app@sha256:12", "a//b", ""].map(parts), [None; 5]);
    }
}
