//! The fields of a `spec` that an update may not change.

/// In a Pod it is every other field.
#[rustfmt::skip]
const MUTABLE_IN_POD: [&str; 6] =
    ["containers", "initContainers", "ephemeralContainers", "tolerations", "activeDeadlineSeconds", "terminationGracePeriodSeconds"];

const IMMUTABLE: [(&str, &[&str]); 6] = [
    ("PersistentVolumeClaim", &["storageClassName", "accessModes", "volumeMode", "selector", "dataSource"]),
    ("Job", &["template", "selector", "completionMode", "podFailurePolicy"]),
    ("StatefulSet", &["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"]),
    ("Deployment", &["selector"]),
    ("DaemonSet", &["selector"]),
    ("Service", &["loadBalancerClass"]),
];

pub fn kinds_that_fix(field: &str) -> impl Iterator<Item = &'static str> {
    let others = IMMUTABLE.iter().filter(move |(_, fields)| fields.contains(&field)).map(|(kind, _)| *kind);
    let is_of_controller = matches!(field, "template" | "jobTemplate");
    (!is_of_controller && !MUTABLE_IN_POD.contains(&field)).then_some("Pod").into_iter().chain(others)
}
