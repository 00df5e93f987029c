use super::*;
use crate::yaml;

/// The messages, and whether there may be more.
fn found(spec: &str, level: Level, version: u32) -> (Vec<String>, bool) {
    let pod = yaml::parse(&format!("spec:\n  {spec}\n"), &Node::is_map).trees.remove(0).root;
    let inspection = inspect(&pod, level, version);
    (inspection.violations.iter().map(Violation::to_string).collect(), inspection.is_unsure)
}

#[test]
fn controls_and_allowed_values_come_with_their_versions() {
    let sysctl = "securityContext: {sysctls: [{name: net.ipv4.tcp_rmem}]}";
    assert_eq!([31, 32].map(|version| found(sysctl, Level::Baseline, version).0.len()), [1, 0]);
    let bare = "containers: [{name: app}]";
    assert_eq!([7, 8, 19, 22].map(|version| found(bare, Level::Restricted, version).0.len()), [1, 2, 3, 4]);
    let in_user_namespace = "{hostUsers: false, containers: [{name: app, securityContext: {procMount: Unmasked}}]}";
    assert_eq!([34, 35].map(|version| found(in_user_namespace, Level::Baseline, version).0.len()), [1, 0]);
    assert_eq!(["v1.30", "latest", "1.30", "v1.03"].map(parse_version), [Some(30), Some(LATEST), None, None]);
}

#[test]
fn a_violation_names_the_container_the_field_and_the_values() {
    let spec = "containers: [{name: app, securityContext: {capabilities: {add: [CHOWN, NET_RAW, SYS_ADMIN]}}}]";
    let expected = "container `app` must not have `NET_RAW` and `SYS_ADMIN` in `securityContext.capabilities.add`";
    assert_eq!(found(spec, Level::Baseline, LATEST), (vec![expected.to_owned()], false));
    assert_eq!(found(spec, Level::Privileged, LATEST), (vec![], false));
}

#[test]
fn what_a_template_decides_is_neither_a_violation_nor_a_pass() {
    for spec in
        ["hostPID: {{ .Values.debug }}", "containers: {{ .Values.containers }}", "volumes:\n  - {{ .Values.a }}"]
    {
        assert_eq!(found(spec, Level::Baseline, LATEST), (vec![], true), "{spec}");
    }
    let inherited = "securityContext: {{ .Values.context }}\n  containers: [{name: app}]";
    assert_eq!(found(inherited, Level::Restricted, 7), (vec![], true));
}
