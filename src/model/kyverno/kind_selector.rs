use crate::kube::Kind;
use crate::lang::Glob;
use crate::scope::{Attribute, Scope};
use crate::source::Text;

/// An entry of `kinds`, such as `Pod`, `apps/v1/Deployment` or `Pod/exec`.
#[derive(Clone, Debug, PartialEq)]
pub struct KindSelector {
    pub text: Text,
    pub group: Glob,
    pub version: Glob,
    pub kind: Glob,
    pub subresource: Glob,
}

/// `*`, or `v` and a digit.
fn is_version(piece: &str) -> bool {
    let Some(rest) = piece.strip_prefix('v').and_then(|rest| rest.strip_prefix(|first: char| first.is_ascii_digit()))
    else {
        return piece == "*";
    };
    let stage = rest.strip_prefix("alpha").or(rest.strip_prefix("beta"));
    rest.is_empty() || stage.is_some_and(|number| matches!(number.as_bytes(), [b'0'..=b'9']))
}

impl KindSelector {
    pub fn parse(text: &str) -> KindSelector {
        let (slashed, last) = text.rsplit_once('/').map_or((None, text), |(slashed, last)| (Some(slashed), last));
        let pieces: Vec<&str> = slashed.into_iter().flat_map(|it| it.split('/')).chain(last.split('.')).collect();
        let [group, version, kind, subresource] = match pieces[..] {
            [kind] => ["*", "*", kind, ""],
            ["*", "*"] => ["*"; 4],
            ["*", subresource] if !subresource.contains(char::is_uppercase) => ["*", "*", "*", subresource],
            [version, kind] if is_version(version) => ["*", version, kind, ""],
            [kind, subresource] => ["*", "*", kind, subresource],
            [version, kind, subresource] if is_version(version) => ["*", version, kind, subresource],
            [group, version, kind] => [group, version, kind, ""],
            [group, version, kind, subresource] => [group, version, kind, subresource],
            _ => [""; 4],
        }
        .map(Glob::new);
        KindSelector { text: text.into(), group, version, kind, subresource }
    }

    /// Whether it takes in objects of this kind, or one of their subresources.
    pub fn fits(&self, kind: &Kind) -> bool {
        self.kind.matches(&kind.name) && self.group.matches(&kind.group) && self.version.matches(&kind.version)
    }

    /// Whether it names core Pods themselves, without a wildcard.
    pub fn is_pod(&self) -> bool {
        self.kind.as_str() == "Pod" && self.subresource.as_str().is_empty() && self.group.matches("")
    }

    pub fn scope(&self) -> Scope {
        let mut subresource = Scope::is(Attribute::Subresource, self.subresource.clone());
        if self.is_pod() {
            subresource = subresource.union(Scope::equals(Attribute::Subresource, "ephemeralcontainers"));
        }
        let parts =
            [(Attribute::Kind, &self.kind), (Attribute::Group, &self.group), (Attribute::Version, &self.version)];
        Scope::all(parts.map(|(attribute, glob)| Scope::is(attribute, glob.clone()))).intersect(subresource)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_read_by_their_number_and_look() {
        for (text, expected) in [
            ("Pod", "* * Pod "),
            ("*/*", "* * * *"),
            ("*/scale", "* * * scale"),
            ("v1beta1/Ingress", "* v1beta1 Ingress "),
            ("apps/Deployment", "* * apps Deployment"),
            ("Pod.exec", "* * Pod exec"),
            ("v1/Pod/exec", "* v1 Pod exec"),
            ("cert-manager.io/*/Issuer", "cert-manager.io * Issuer "),
        ] {
            let KindSelector { group, version, kind, subresource, .. } = KindSelector::parse(text);
            assert_eq!(format!("{group} {version} {kind} {subresource}"), expected);
        }
    }
}
