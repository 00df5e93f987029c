use super::*;

const RULE: &str = "no-host-network/host-network";
const POD: &str = "\
apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop}
spec:
  hostNetwork: true
  containers: [{name: web, image: web}]
";

#[test]
fn an_open_manifest_shows_what_apply_finds_and_follows_both_sides() {
    let sandbox = project();
    sandbox.write("pod.yaml", POD);
    let mut client = start(&sandbox);
    assert!(!client.has("pod.yaml", RULE));
    client.open("pod.yaml", POD);
    let shown = client.finding("pod.yaml", RULE).unwrap();
    let applied = sandbox.run(&["apply", "policy.yaml", "--resource", "pod.yaml", "--format", "json"]).json();
    assert!(shown["message"].as_str().unwrap().starts_with(applied["findings"][0]["message"].as_str().unwrap()));
    assert_eq!(&POD[span(POD, &shown["range"])], "hostNetwork: true");
    assert_eq!(client.path_of(&shown["relatedInformation"][0]["location"]["uri"]), "policy.yaml");
    client.replace("pod.yaml", &POD.replace("name: web,", "name: exporter-1,"));
    assert!(!client.has("pod.yaml", RULE));
    client.replace("pod.yaml", POD);
    assert!(client.has("pod.yaml", RULE));
    client.open("policy.yaml", &POLICY.replace("false", "true"));
    assert!(!client.has("pod.yaml", RULE));
    client.tell("didClose", "policy.yaml");
    assert!(client.has("pod.yaml", RULE));
    client.tell("didClose", "pod.yaml");
    assert!(!client.has("pod.yaml", RULE));
}

#[test]
fn broken_policies_test_inputs_patches_and_what_is_not_evaluated_are_quiet() {
    let sandbox = project();
    let named = |name| POLICY.replace("no-host-network", name);
    sandbox.write("invalid.yaml", named("invalid").replace("failureAction", "failureActon"));
    sandbox.write(
        "labels.yaml",
        named("labels").replace("namespaces: [shop, team-*]", "namespaceSelector: {matchLabels: {a: b}}"),
    );
    sandbox
        .write("orphan.yaml", "apiVersion: constraints.gatekeeper.sh/v1beta1\nkind: Gone\nmetadata: {name: orphan}\n");
    sandbox.write(".chainsaw-test/policy.yaml", named("for-a-test"));
    sandbox.write("tests/kyverno-test.yaml", "resources: [inputs/pod.yaml]");
    sandbox.write("prod/kustomization.yaml", "patches: [{path: pod.yaml}]");
    let quiet = [".kyverno-test/pod.yaml", "tests/inputs/pod.yaml", "prod/pod.yaml"];
    let mut client = start(&sandbox);
    quiet.iter().chain(&["pod.yaml"]).for_each(|path| client.open(path, POD));
    assert!(client.has("pod.yaml", RULE));
    assert_eq!(client.diagnostics["pod.yaml"].len(), 1, "{:#?}", client.diagnostics["pod.yaml"]);
    assert_eq!(quiet.iter().find(|path| client.diagnostics.contains_key(**path)), None);
}
