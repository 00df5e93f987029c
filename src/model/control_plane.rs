//! How kube-apiserver is started: by a static Pod, or by kubeadm's ClusterConfiguration.

use super::field::{List, Names};
use crate::source::{Spanned, Text};
use crate::yaml::Node;

#[derive(Clone, Debug)]
pub struct ApiServer {
    /// Each flag without its dashes, with its value at the place of the whole.
    pub flags: List<(Text, Spanned<Text>)>,
    /// The folders and files that are mounted into its container.
    pub mounts: Names,
}

/// What kubeadm mounts by itself.
const KUBEADM_MOUNTS: [&str; 6] = [
    "/etc/kubernetes/pki",
    "/etc/ssl/certs",
    "/etc/pki",
    "/etc/ca-certificates",
    "/usr/share/ca-certificates",
    "/usr/local/share/ca-certificates",
];

fn mount_paths(mounts: &Node) -> Names {
    List::read(mounts, |mount| Some(Spanned { value: mount.get("mountPath").as_str()?.into(), span: mount.span }))
}

fn flag(name: &str, value: &Node) -> Option<(Text, Spanned<Text>)> {
    Some((name.into(), Spanned { value: value.as_str()?.into(), span: value.span }))
}

impl ApiServer {
    pub(super) fn read(root: &Node) -> Option<ApiServer> {
        if let Some(settings) = root.entry("apiServer").map(|entry| &entry.value) {
            let arguments = settings.get("extraArgs");
            let mut flags =
                List::read(arguments, |argument| flag(argument.get("name").as_str()?, argument.get("value")));
            if arguments.is_map() {
                flags.items =
                    arguments.entries().iter().filter_map(|entry| flag(&entry.key, entry.value.certain())).collect();
                flags.complete = arguments.is_fully_known();
            }
            let mut mounts = mount_paths(settings.get("extraVolumes"));
            let own = KUBEADM_MOUNTS.into_iter().chain(root.get("certificatesDir").as_str());
            mounts.items.extend(own.map(|path| Spanned { value: path.into(), span: root.span }));
            return Some(ApiServer { flags, mounts });
        }
        let runs_server = |container: &&Node| {
            container
                .get("command")
                .items()
                .first()
                .and_then(Node::as_str)
                .is_some_and(|it| it.ends_with("kube-apiserver"))
        };
        let container = root.at("spec.containers").items().iter().find(runs_server)?;
        let [command, arguments] = ["command", "args"].map(|key| Names::names(container.get(key)));
        let words: Vec<&Spanned<Text>> = command.iter().chain(arguments.iter()).collect();
        let read = |(index, word): (usize, &&Spanned<Text>)| match word.strip_prefix("--")?.split_once('=') {
            Some((name, value)) => Some((name.into(), Spanned { value: value.into(), span: word.span })),
            None => Some((word[2..].into(), (*words.get(index + 1)?).clone())),
        };
        let flags = List {
            items: words.iter().enumerate().filter_map(read).collect(),
            complete: command.complete && arguments.complete,
            span: command.span,
        };
        Some(ApiServer { flags, mounts: mount_paths(container.get("volumeMounts")) })
    }

    pub fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a Spanned<Text>> {
        self.flags.iter().filter(move |(name, _)| name == flag).map(|(_, value)| value)
    }
}
