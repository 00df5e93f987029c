use serde_json::json;

use super::*;
use crate::source::Span;
use crate::yaml;

fn admitted(text: &str) -> Node {
    let object = yaml::parse(text, &Node::is_map).trees.remove(0).root;
    let kind = Kind::built_in(object.get("kind").as_str().unwrap()).unwrap();
    let once = as_admitted(&object, kind);
    assert_eq!(as_admitted(&once, kind).to_json(), once.to_json());
    once
}

#[test]
fn every_setting_names_a_field_of_a_type() {
    assert_eq!(layout::by_type(derived::DERIVED).len(), derived::DERIVED.len());
    for (place, fields) in settings::SETTINGS {
        let mut keys = place.split('.');
        let schema = keys.next().and_then(Schema::built_in).unwrap();
        let schema = keys.fold(schema, |schema, key| match schema.child(key).expect(place).kind() {
            crate::kube::Type::List(item) => item,
            _ => schema.child(key).unwrap(),
        });
        for setting in fields.split_whitespace() {
            assert!(schema.field(setting.split_once(':').unwrap().0).is_some(), "{place} {setting}");
        }
    }
}

#[test]
fn zero_values_vanish_unless_they_are_behind_a_pointer() {
    let pod = admitted(
        "kind: Pod\nmetadata: {generateName: web-, labels: {}}\nspec:\n  hostPID: true\n  hostPID: false\n  volumes: []\n  \
         containers:\n  - {name: a, image: nginx, workingDir: '', securityContext: {privileged: false, runAsUser: 0},\n    \
         resources: {limits: {cpu: 0.5}}, ports: [{containerPort: 80, hostPort: 0}]}",
    );
    assert_eq!(
        pod.get("metadata").to_json(),
        json!({"generateName": "web-", "name": "web-x7k2q", "namespace": "default"})
    );
    assert!(pod.at("spec.hostPID").is_absent() && pod.at("spec.volumes").is_absent());
    let container = &pod.at("spec.containers").items()[0];
    assert_eq!(
        container.to_json(),
        json!({"name": "a", "image": "nginx", "imagePullPolicy": "Always", "ports": [{"containerPort": 80, "protocol": "TCP"}],
            "securityContext": {"privileged": false, "runAsUser": 0}, "resources": {"limits": {"cpu": "500m"}, "requests": {"cpu": "500m"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"})
    );
    assert_ne!(container.at("resources.limits.cpu").span, Span::EMPTY);
    assert_eq!(container.get("imagePullPolicy").span, Span::EMPTY);
}

#[test]
fn what_follows_from_an_unknown_value_is_unknown() {
    let pod = admitted(
        "kind: Pod\nmetadata: {name: a}\nspec:\n  containers:\n  - name: a\n    image: {{ .Values.image }}\n    \
         resources:\n      limits: {{ .Values.limits }}\n",
    );
    let container = &pod.at("spec.containers").items()[0];
    assert!(container.get("imagePullPolicy").is_unknown() && container.at("resources.requests.cpu").is_unknown());
    let service = admitted("kind: Service\nmetadata: {name: a}\nspec:\n  type: {{ .Values.type }}\n");
    assert!(service.at("spec.type").is_unknown() && service.at("spec.externalTrafficPolicy").is_unknown());
}

#[test]
fn an_empty_reclaim_policy_gets_no_default() {
    let policy = |rest| admitted(&format!("kind: StorageClass\n{rest}")).get("reclaimPolicy").to_json();
    assert_eq!([policy("reclaimPolicy: ''"), policy("")], ["", "Delete"]);
}
