//! The standards as data: which fields each control restricts, and to what, by version.

use std::ops::Range;

use super::Level::{self, Baseline, Restricted};
use Demand::{Among, Includes, Is, NotZero, Set, SourceAmong, Unset};
use Place::{Annotations, Containers, Pod, PodAndContainers};

#[derive(Debug)]
pub struct Control {
    /// As the admission plugin names it.
    pub id: &'static str,
    /// As the standards' page and Kyverno's `controlName` name it.
    pub name: &'static str,
    pub level: Level,
    /// The minor version that added it.
    pub since: u32,
    /// The baseline control that this one makes needless.
    pub replaces: Option<&'static str>,
    /// The minor version from which it passes over Pods with `os.name: windows`.
    pub spares_windows: Option<u32>,
    /// The minor version from which it passes over Pods with `hostUsers: false`.
    pub spares_user_namespaces: Option<u32>,
    pub restrictions: &'static [Restriction],
}

#[derive(Debug)]
pub struct Restriction {
    pub place: Place,
    /// Keys separated by dots, where `[*]` after one means each of its items. For annotations, the key.
    pub path: &'static str,
    pub demand: Demand,
    /// Minor versions.
    pub versions: Range<u32>,
}

/// What a path starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The Pod's `spec`.
    Pod,
    /// Each container of any of the three lists.
    Containers,
    PodAndContainers,
    /// The Pod's annotations. In the key, a final `*` is any text, and a final `/` is followed by a container's name.
    Annotations,
}

#[derive(Clone, Copy, Debug)]
pub enum Demand {
    /// Missing, `false`, zero or the empty string.
    Unset,
    /// Missing, or this.
    Is(bool),
    /// Missing, or any number but zero.
    NotZero,
    /// Missing, or one of these, as each item of a list must be. A final `*` is any text.
    Among(Choices),
    /// Not missing. With [`Place::PodAndContainers`], an allowed value on the Pod serves for its containers.
    Set,
    /// A list with this item.
    Includes(&'static str),
    /// A volume with one of these keys.
    SourceAmong(&'static [&'static str]),
}

/// Strings, grouped by the minor version from which they are allowed.
#[derive(Clone, Copy, Debug)]
pub struct Choices(&'static [(u32, &'static [&'static str])]);

impl Choices {
    pub fn versions(self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|(since, _)| *since)
    }

    pub fn at(self, version: u32) -> impl Iterator<Item = &'static str> + Clone {
        self.0.iter().filter(move |(since, _)| *since <= version).flat_map(|(_, words)| words.iter().copied())
    }
}

const fn control(id: &'static str, name: &'static str, level: Level, restrictions: &'static [Restriction]) -> Control {
    Control {
        id,
        name,
        level,
        since: 0,
        replaces: None,
        spares_windows: None,
        spares_user_namespaces: None,
        restrictions,
    }
}

const fn field(place: Place, path: &'static str, demand: Demand) -> Restriction {
    Restriction { place, path, demand, versions: 0..u32::MAX }
}

const PROFILE_TYPES: Demand = Among(Choices(&[(0, &["RuntimeDefault", "Localhost"])]));
const APP_ARMOR_NAMES: Demand = Among(Choices(&[(0, &["", "runtime/default", "localhost/*"])]));
const SECCOMP_NAMES: Demand = Among(Choices(&[(0, &["runtime/default", "docker/default", "localhost/*"])]));
const SECCOMP_TYPE: &str = "securityContext.seccompProfile.type";
const PROC_MOUNT: &[Restriction] =
    &[field(Containers, "securityContext.procMount", Among(Choices(&[(0, &["Default"])])))];
const SELINUX_TYPES: Choices =
    Choices(&[(0, &["", "container_t", "container_init_t", "container_kvm_t"]), (31, &["container_engine_t"])]);

#[rustfmt::skip]
const DEFAULT_CAPABILITIES: Choices = Choices(&[(0, &[
    "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE", "SETFCAP",
    "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
])]);

#[rustfmt::skip]
const SAFE_SYSCTLS: Choices = Choices(&[
    (0, &["kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies"]),
    (0, &["net.ipv4.ping_group_range", "net.ipv4.ip_unprivileged_port_start"]),
    (27, &["net.ipv4.ip_local_reserved_ports"]),
    (29, &["net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes"]),
    (29, &["net.ipv4.tcp_fin_timeout"]),
    (32, &["net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem"]),
    (37, &["net.ipv4.tcp_slow_start_after_idle", "net.ipv4.tcp_notsent_lowat"]),
]);

const VOLUME_SOURCES: &[&str] = &[
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// In the order in which the admission plugin reports them.
#[rustfmt::skip]
pub static CONTROLS: &[Control] = &[
    control("appArmorProfile", "AppArmor", Baseline, &[
        field(PodAndContainers, "securityContext.appArmorProfile.type", PROFILE_TYPES),
        field(Annotations, "container.apparmor.security.beta.kubernetes.io/*", APP_ARMOR_NAMES),
    ]),
    control("capabilities_baseline", "Capabilities", Baseline, &[
        field(Containers, "securityContext.capabilities.add", Among(DEFAULT_CAPABILITIES)),
    ]),
    control("hostNamespaces", "Host Namespaces", Baseline, &[
        field(Pod, "hostNetwork", Unset),
        field(Pod, "hostPID", Unset),
        field(Pod, "hostIPC", Unset),
    ]),
    control("hostPathVolumes", "HostPath Volumes", Baseline, &[field(Pod, "volumes[*].hostPath", Unset)]),
    control("hostPorts", "Host Ports", Baseline, &[field(Containers, "ports[*].hostPort", Unset)]),
    Control { since: 34, ..control("hostProbesAndHostLifecycle", "Host Probes / Lifecycle Hooks", Baseline, &[
        field(Containers, "livenessProbe.httpGet.host", Unset),
        field(Containers, "livenessProbe.tcpSocket.host", Unset),
        field(Containers, "readinessProbe.httpGet.host", Unset),
        field(Containers, "readinessProbe.tcpSocket.host", Unset),
        field(Containers, "startupProbe.httpGet.host", Unset),
        field(Containers, "startupProbe.tcpSocket.host", Unset),
        field(Containers, "lifecycle.postStart.httpGet.host", Unset),
        field(Containers, "lifecycle.postStart.tcpSocket.host", Unset),
        field(Containers, "lifecycle.preStop.httpGet.host", Unset),
        field(Containers, "lifecycle.preStop.tcpSocket.host", Unset),
    ]) },
    control("privileged", "Privileged Containers", Baseline, &[field(Containers, "securityContext.privileged", Unset)]),
    Control { spares_user_namespaces: Some(35), ..control("procMount", "/proc Mount Type", Baseline, PROC_MOUNT) },
    control("seLinuxOptions", "SELinux", Baseline, &[
        field(PodAndContainers, "securityContext.seLinuxOptions.type", Among(SELINUX_TYPES)),
        field(PodAndContainers, "securityContext.seLinuxOptions.user", Unset),
        field(PodAndContainers, "securityContext.seLinuxOptions.role", Unset),
    ]),
    control("seccompProfile_baseline", "Seccomp", Baseline, &[
        Restriction { versions: 0..19, ..field(Annotations, "seccomp.security.alpha.kubernetes.io/pod", SECCOMP_NAMES) },
        Restriction { versions: 0..19, ..field(Annotations, "container.seccomp.security.alpha.kubernetes.io/", SECCOMP_NAMES) },
        Restriction { versions: 19..u32::MAX, ..field(PodAndContainers, SECCOMP_TYPE, PROFILE_TYPES) },
    ]),
    control("sysctls", "Sysctls", Baseline, &[field(Pod, "securityContext.sysctls[*].name", Among(SAFE_SYSCTLS))]),
    control("windowsHostProcess", "HostProcess", Baseline, &[
        field(PodAndContainers, "securityContext.windowsOptions.hostProcess", Unset),
    ]),
    Control { since: 8, spares_windows: Some(25), ..control("allowPrivilegeEscalation", "Privilege Escalation", Restricted, &[
        field(Containers, "securityContext.allowPrivilegeEscalation", Is(false)),
        field(Containers, "securityContext.allowPrivilegeEscalation", Set),
    ]) },
    Control {
        since: 22, spares_windows: Some(25), replaces: Some("capabilities_baseline"),
        ..control("capabilities_restricted", "Capabilities", Restricted, &[
            field(Containers, "securityContext.capabilities.drop", Includes("ALL")),
            field(Containers, "securityContext.capabilities.add", Among(Choices(&[(0, &["NET_BIND_SERVICE"])]))),
        ])
    },
    Control { since: 35, replaces: Some("procMount"), ..control("procMount_restricted", "/proc Mount Type", Restricted, PROC_MOUNT) },
    Control { replaces: Some("hostPathVolumes"), ..control("restrictedVolumes", "Volume Types", Restricted, &[
        field(Pod, "volumes[*]", SourceAmong(VOLUME_SOURCES)),
    ]) },
    Control { spares_user_namespaces: Some(35), ..control("runAsNonRoot", "Running as Non-root", Restricted, &[
        field(PodAndContainers, "securityContext.runAsNonRoot", Is(true)),
        field(PodAndContainers, "securityContext.runAsNonRoot", Set),
    ]) },
    Control { since: 23, spares_user_namespaces: Some(35), ..control("runAsUser", "Running as Non-root user", Restricted, &[
        field(PodAndContainers, "securityContext.runAsUser", NotZero),
    ]) },
    Control {
        since: 19, spares_windows: Some(25), replaces: Some("seccompProfile_baseline"),
        ..control("seccompProfile_restricted", "Seccomp", Restricted, &[
            field(PodAndContainers, SECCOMP_TYPE, PROFILE_TYPES),
            field(PodAndContainers, SECCOMP_TYPE, Set),
        ])
    },
];
