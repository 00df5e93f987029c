use super::*;

/// Opens a text as the exception, and asks for the actions on all of it.
fn actions_for(client: &mut Client, text: &str, only: Value) -> Vec<Value> {
    client.open("exception.yaml", text);
    let range = json!({"start": position(text, 0), "end": position(text, text.len())});
    let document = json!({"uri": client.uri("exception.yaml")});
    let request = json!({"textDocument": document, "range": range, "context": {"diagnostics": [], "only": only}});
    client.request("textDocument/codeAction", request).as_array().unwrap().clone()
}

/// Applies the action whose title holds some words, and returns it with the new text.
fn take(client: &mut Client, text: &str, words: &str) -> (Value, String) {
    let actions = actions_for(client, text, Value::Null);
    let action = actions.iter().find(|it| it["title"].as_str().unwrap().contains(words));
    let action = action.unwrap_or_else(|| panic!("no `{words}` in {actions:#?}"));
    let edits = action["edit"]["changes"][client.uri("exception.yaml").as_str().unwrap()].as_array().unwrap();
    let edited = apply(text, edits);
    client.replace("exception.yaml", &edited);
    (action.clone(), edited)
}

fn start_with_selection(sandbox: &Sandbox) -> Client {
    start_with(sandbox, json!({"initializationOptions": {"selectCommand": "select"}}))
}

#[test]
fn an_unsafe_fix_says_so_and_is_never_preferred() {
    let sandbox = project();
    let mut client = start(&sandbox);
    let (action, fixed) = take(&mut client, &EXCEPTION.replace("[host-network]", "[host-netwrok]"), "Name");
    assert_eq!(action["title"], "Name `host-network` (changes what is admitted)");
    assert_eq!((fixed.as_str(), &action["isPreferred"]), (EXCEPTION, &Value::Null));
}

#[test]
fn fix_all_makes_what_check_fix_makes() {
    let sandbox = project();
    let text = (EXCEPTION.replace("[host-network]", "[typo] # admitlint: ignore[wildcard-kind, webhook-timeout] é"))
        .replace('\n', "\r\n");
    let mut client = start(&sandbox);
    assert_eq!(actions_for(&mut client, &text, json!(["source.fixAll"])).len(), 1);
    let (_, fixed) = take(&mut client, &text, "every safe");
    assert!(fixed.contains("[typo]\r\n"), "{fixed}");
    sandbox.write("exception.yaml", text);
    sandbox.run(&["check", "--fix"]);
    assert_eq!(fixed, sandbox.read("exception.yaml"));
}

#[test]
fn a_suppression_is_reported_until_it_has_a_reason() {
    let sandbox = project();
    let mut client = start_with_selection(&sandbox);
    let (action, mut text) = take(&mut client, &EXCEPTION.replace('\n', "\r\n"), &format!("Suppress `{NO_EXPIRY}`"));
    assert!(!client.has("exception.yaml", NO_EXPIRY) && client.has("exception.yaml", "invalid-suppression"));
    text.replace_range(span(&text, &action["command"]["arguments"][0]["range"]), "permanent");
    assert!(text.contains(&format!("\r\n  # admitlint: ignore[{NO_EXPIRY}] permanent\r\n  name:")), "{text}");
    client.replace("exception.yaml", &text);
    assert!(!client.has("exception.yaml", "invalid-suppression"));
}

#[test]
fn a_suppression_stays_out_of_strings() {
    let sandbox = project();
    let mut client = start(&sandbox);
    let embedded = "\
apiVersion: v1
kind: ConfigMap
data:
  admission.yaml: |
    apiVersion: apiserver.config.k8s.io/v1
    kind: AdmissionConfiguration
    plugins:
    - name: ImagePolicyWebhook
      configuration:
        imagePolicy: {kubeConfigFile: /backend, defaultAllow: true}
";
    let (_, text) = take(&mut client, embedded, "Suppress `image-policy-default-allow`");
    assert!(text.contains("data:\n  # admitlint: ignore[image-policy-default-allow] \n  admission.yaml"), "{text}");
    assert!(!client.has("exception.yaml", "image-policy-default-allow"));
}

#[test]
fn an_added_expiry_is_reported_until_it_is_a_date() {
    let sandbox = project();
    let mut client = start_with_selection(&sandbox);
    let (action, mut text) = take(&mut client, EXCEPTION, "Add an expiry");
    assert!(client.has("exception.yaml", "invalid-exception-expiry"));
    text.replace_range(span(&text, &action["command"]["arguments"][0]["range"]), "2027-06-01");
    client.replace("exception.yaml", &text);
    assert!(!client.has("exception.yaml", "invalid-exception-expiry") && !client.has("exception.yaml", NO_EXPIRY));
}

#[test]
fn json_gets_no_comments_and_edits_name_their_version() {
    let sandbox = project();
    let versioned = json!({"capabilities": {"workspace": {"workspaceEdit": {"documentChanges": true}}}});
    let text = r#"{"apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "a"}}"#;
    let actions = actions_for(&mut start_with(&sandbox, versioned), text, Value::Null);
    assert!(!actions.iter().any(|action| action["title"].as_str().unwrap().starts_with("Suppress")));
    let change = &actions.iter().find(|it| it["title"] == "Add an expiry date").unwrap()["edit"]["documentChanges"][0];
    assert!(change["textDocument"]["version"].is_number());
    let edited: Value = serde_json::from_str(&apply(text, change["edits"].as_array().unwrap())).unwrap();
    assert_eq!(edited["metadata"]["annotations"]["expires"], "YYYY-MM-DD");
}

#[test]
fn a_policy_can_be_rewritten_in_place() {
    let sandbox = project();
    let mut client = start(&sandbox);
    let policy = "# Kept.\napiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: internal}\nspec:\n  rules:\n  - name: type\n    \
        match: {any: [{resources: {kinds: [Service]}}]}\n    validate: {pattern: {spec: {type: ClusterIP}}}\n";
    let (action, rewritten) = take(&mut client, policy, "ValidatingAdmissionPolicy");
    sandbox.write("original.yaml", policy);
    assert_eq!(action["kind"], "refactor.rewrite");
    assert_eq!(rewritten, format!("# Kept.\n{}", sandbox.run(&["convert", "--to", "vap", "original.yaml"]).stdout));
}

#[test]
fn pod_security_labels_go_on_declared_namespaces_and_on_new_ones() {
    let shop = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n  labels:\n    team: a # Kept.\n";
    let sandbox = crate::common::Sandbox::with(&[("lint.toml", ""), ("shop.yaml", shop)]);
    let policy = "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {name: baseline}\nspec:\n  rules:\n  - name: level\n    \
        match: {any: [{resources: {kinds: [Pod], namespaces: [shop, till]}}]}\n    \
        validate: {failureAction: Enforce, podSecurity: {level: baseline, version: latest}}\n";
    let actions = actions_for(&mut start(&sandbox), policy, Value::Null);
    let action = actions.iter().find(|it| it["title"].as_str().unwrap().starts_with("Give 2 namespaces")).unwrap();
    let labels =
        "    pod-security.kubernetes.io/enforce: baseline\n    pod-security.kubernetes.io/enforce-version: v1.34\n";
    let changes = action["edit"]["changes"].as_object().unwrap();
    assert_eq!(changes.len(), 2);
    for (uri, edits) in changes {
        let edits = edits.as_array().unwrap();
        match uri.ends_with("/shop.yaml") {
            true => assert_eq!(apply(shop, edits), format!("{shop}{labels}")),
            false => assert!(apply(policy, edits).ends_with(&format!("name: till\n  labels:\n{labels}---\n{policy}"))),
        }
    }
}
