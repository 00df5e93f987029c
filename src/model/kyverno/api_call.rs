use crate::kube::ApiVersion;
use crate::yaml::Node;

/// An `apiCall` that is a plain GET of an object or a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup<'u> {
    pub group: &'u str,
    pub version: &'u str,
    /// Empty for all, and for a kind without one.
    pub namespace: &'u str,
    pub plural: &'u str,
    /// `None` for a list.
    pub name: Option<&'u str>,
}

impl<'u> Lookup<'u> {
    /// `url` is the call's `urlPath`, with something in place of each variable.
    pub fn of(call: &Node, url: &'u str) -> Option<Lookup<'u>> {
        let is_get = call.get("method").as_str().is_none_or(|method| method == "GET");
        let parts: Vec<&str> = url.trim_matches('/').split('/').collect();
        let (group, version, rest) = match parts[..] {
            _ if !is_get || call.get("default").is_present() || url.contains('?') || parts.contains(&"") => {
                return None;
            }
            ["api", version, ref rest @ ..] => ("", version, rest),
            ["apis", group, version, ref rest @ ..] => (group, version, rest),
            _ => return None,
        };
        let (namespace, plural, name) = match *rest {
            [plural] => ("", plural, None),
            [plural, name] => ("", plural, Some(name)),
            ["namespaces", namespace, plural] => (namespace, plural, None),
            ["namespaces", namespace, plural, name] => (namespace, plural, Some(name)),
            _ => return None,
        };
        Some(Lookup { group, version, namespace, plural, name })
    }

    pub fn api_version(&self) -> String {
        ApiVersion { group: self.group, version: self.version }.to_string()
    }
}
