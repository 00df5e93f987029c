use std::fs;

use super::*;

#[test]
fn an_unsaved_rename_flags_the_exception_until_the_buffer_is_closed() {
    let sandbox = project();
    let mut client = start(&sandbox);
    client.open("policy.yaml", POLICY);
    assert!(!client.has("exception.yaml", UNKNOWN_RULE));
    client.replace("policy.yaml", &renamed_rule());
    let finding = client.finding("exception.yaml", UNKNOWN_RULE).unwrap();
    assert_eq!((&finding["severity"], &finding["source"]), (&json!(1), &json!("admitlint")));
    assert!(finding["message"].as_str().unwrap().ends_with("help: did you mean `host-networks`?"));
    assert_eq!(client.path_of(&finding["relatedInformation"][0]["location"]["uri"]), "policy.yaml");
    let page = fs::read_to_string(client::file_of(&finding["codeDescription"]["href"])).unwrap();
    assert_eq!(page, admitlint::checks::Rule::named(UNKNOWN_RULE).unwrap().page);
    client.tell("didClose", "policy.yaml");
    assert!(!client.has("exception.yaml", UNKNOWN_RULE));
}

#[test]
fn watched_files_and_folders_come_and_go() {
    let sandbox = project();
    let watching = json!({"capabilities": {"workspace": {"didChangeWatchedFiles": {"dynamicRegistration": true}}}});
    let mut client = start_with(&sandbox, watching);
    assert_eq!(client.messages[0]["method"], "client/registerCapability");
    sandbox.write("policy.yaml", renamed_rule());
    client.changed_on_disk("policy.yaml");
    assert!(client.has("exception.yaml", UNKNOWN_RULE));
    sandbox.write("new/copy.yaml", EXCEPTION);
    client.changed_on_disk("new/copy.yaml");
    assert!(client.has("new/copy.yaml", UNKNOWN_RULE));
    fs::remove_dir_all(sandbox.path().join("new")).unwrap();
    client.changed_on_disk("new");
    assert!(!client.has("new/copy.yaml", UNKNOWN_RULE));
    sandbox.write(".gitignore", "exception.yaml");
    client.changed_on_disk(".gitignore");
    assert!(!client.has("exception.yaml", UNKNOWN_RULE));
}

#[test]
fn without_a_watcher_opening_and_saving_read_the_disk() {
    let sandbox = project();
    let mut client = start(&sandbox);
    assert!(client.messages.is_empty());
    sandbox.write("policy.yaml", renamed_rule());
    client.open("exception.yaml", EXCEPTION);
    assert!(client.has("exception.yaml", UNKNOWN_RULE));
    sandbox.write("policy.yaml", POLICY);
    client.tell("didSave", "exception.yaml");
    assert!(!client.has("exception.yaml", UNKNOWN_RULE));
}

#[test]
fn a_broken_configuration_is_reported_and_the_last_good_one_stays() {
    let sandbox = project();
    let mut client = start(&sandbox);
    let off = format!("[rules]\n{NO_EXPIRY} = 'off'\n");
    assert!(client.has("exception.yaml", NO_EXPIRY));
    client.open("lint.toml", &off);
    assert!(!client.has("exception.yaml", NO_EXPIRY));
    let broken = format!("exlcude = []\n{off}");
    client.replace("lint.toml", &broken);
    let fault = client.finding("lint.toml", "invalid-configuration").unwrap();
    assert_eq!(&broken[span(&broken, &fault["range"])], "exlcude");
    assert!(!client.has("exception.yaml", NO_EXPIRY));
    client.tell("didClose", "lint.toml");
    assert!(client.has("exception.yaml", NO_EXPIRY) && client.diagnostics["lint.toml"].is_empty());
}

#[test]
fn a_configuration_that_is_broken_from_the_start_stops_no_project() {
    let sandbox = project();
    sandbox.write("nested/lint.toml", "[rules");
    sandbox.write("nested/exception.yaml", EXCEPTION);
    let mut client = start(&sandbox);
    assert!(client.has("nested/lint.toml", "invalid-configuration"));
    assert!(client.has("exception.yaml", NO_EXPIRY) && client.has("nested/exception.yaml", NO_EXPIRY));
}

#[test]
fn the_global_options_choose_the_configuration() {
    let sandbox = project();
    sandbox.write("lint.toml", "exclude = ['*.yaml']");
    sandbox.write("other.toml", "");
    let start = |options: &[&str]| {
        Client::spawn(common::admitlint(sandbox.path()).args(options), sandbox.path()).initialize(json!({}))
    };
    assert!(!start(&[]).has("exception.yaml", NO_EXPIRY));
    assert!(start(&["--no-config"]).has("exception.yaml", NO_EXPIRY));
    let mut client = start(&["--config", "other.toml"]);
    assert!(client.has("exception.yaml", NO_EXPIRY));
    sandbox.write("other.toml", "rules.exceptions = 'off'");
    client.changed_on_disk("other.toml");
    assert!(!client.has("exception.yaml", NO_EXPIRY));
}

#[test]
fn workspace_folders_are_separate_projects_that_can_be_added_and_removed() {
    let sandbox = Sandbox::with(&[("a é/exception #1.yaml", EXCEPTION), ("b/policy.yaml", &renamed_rule())]);
    sandbox.write("b/exception.yaml", EXCEPTION);
    let mut client = start_with(&sandbox, json!({"workspaceFolders": []}));
    let [a, b] = ["a é", "b"].map(|name| json!({"name": name, "uri": client.uri(name)}));
    client.notify("workspace/didChangeWorkspaceFolders", json!({"event": {"added": [a, b], "removed": []}}));
    assert!(client.has("a é/exception #1.yaml", NO_EXPIRY) && !client.has("a é/exception #1.yaml", UNKNOWN_RULE));
    assert!(client.has("b/exception.yaml", UNKNOWN_RULE));
    client.notify("workspace/didChangeWorkspaceFolders", json!({"event": {"added": [], "removed": [b]}}));
    assert!(!client.has("b/exception.yaml", UNKNOWN_RULE) && client.has("a é/exception #1.yaml", NO_EXPIRY));
}

#[test]
fn a_file_outside_the_folders_is_checked_in_its_project_while_it_is_open() {
    let sandbox = project();
    sandbox.write("policy.yaml", renamed_rule());
    sandbox.write("closed.yaml", EXCEPTION);
    let mut client = start_with(&sandbox, json!({"workspaceFolders": null}));
    client.open("exception.yaml", EXCEPTION);
    assert!(client.has("exception.yaml", UNKNOWN_RULE) && !client.has("closed.yaml", UNKNOWN_RULE));
    client.tell("didClose", "exception.yaml");
    assert!(!client.has("exception.yaml", UNKNOWN_RULE));
}

#[test]
fn a_file_that_was_never_saved_is_checked_once_it_names_a_policy_type() {
    let sandbox = Sandbox::with(&[]);
    let mut client = start_with(&sandbox, json!({"workspaceFolders": null}));
    client.open("new.yaml", "");
    for (text, is_reported) in [(EXCEPTION, true), ("api", false), (EXCEPTION, true)] {
        client.replace("new.yaml", text);
        assert_eq!(client.has("new.yaml", NO_EXPIRY), is_reported);
    }
}

#[test]
fn a_half_typed_document_leaves_its_neighbours_checked() {
    let sandbox = project();
    let mut client = start(&sandbox);
    client.open("exception.yaml", &format!("{}\n---\n{EXCEPTION}", &POLICY[..POLICY.find("Pod]").unwrap()]));
    assert!(client.has("exception.yaml", "invalid-yaml") && client.has("exception.yaml", NO_EXPIRY));
}

#[test]
fn unrelated_yaml_gets_no_word() {
    let sandbox = Sandbox::with(&[("compose.yaml", "services: [")]);
    let mut client = start(&sandbox);
    client.open("compose.yaml", "services: [");
    client.replace("compose.yaml", "kinds: [");
    client.tell("didSave", "compose.yaml");
    let at = json!({"textDocument": {"uri": client.uri("compose.yaml")}, "position": {"line": 0, "character": 8}});
    for method in ["hover", "completion", "definition"] {
        assert_eq!(client.request(&format!("textDocument/{method}"), at.clone()), Value::Null);
    }
    assert!(client.diagnostics.is_empty() && client.messages.is_empty());
}

#[test]
fn columns_follow_the_encoding_with_crlf_and_a_byte_order_mark() {
    let text =
        "\u{feff}{a: é😀, kind: PolicyException, apiVersion: kyverno.io/v2, metadata: {name: x},\r\n spec: {}}\r\n";
    let before = &text[..text.find("x}").unwrap()];
    let widths =
        [("utf-8", before.len()), ("utf-16", before.encode_utf16().count()), ("utf-32", before.chars().count())];
    for (encoding, column) in widths {
        let sandbox = Sandbox::with(&[]);
        let mut client = start_with(&sandbox, json!({"capabilities": {"general": {"positionEncodings": [encoding]}}}));
        client.open("a.yaml", text);
        let range = client.finding("a.yaml", NO_EXPIRY).unwrap()["range"].clone();
        assert_eq!(range["start"], json!({"line": 0, "character": column}), "{encoding}");
        client.change("a.yaml", json!([{"range": range, "text": "x, annotations: {expires: 2020-01-01}"}]));
        assert!(client.has("a.yaml", "expired-exception"), "{encoding}");
    }
}
