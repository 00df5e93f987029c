//! Hover, navigation and completion.

use super::*;

const OTHERS: &str = "\
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: replicas}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  validations: [{expression: object.spec.replicas < 5}]
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: owners}
spec: {crd: {spec: {names: {kind: Owners}}}}
";

const USERS: &str = "\
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: production}
spec:
  policyName: replicas
  validationActions: [Warn]
  matchResources: {namespaceSelector: {matchLabels: {stage: live}}}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Owners
metadata: {name: all}
spec: {match: {kinds: [{kinds: [Service]}]}}
";

struct Editor {
    sandbox: Sandbox,
    client: Client,
}

impl Editor {
    fn new() -> Editor {
        let sandbox = project();
        sandbox.write("others.yaml", OTHERS);
        sandbox.write("users.yaml", USERS);
        Editor { client: start(&sandbox), sandbox }
    }

    /// Asks at the `|` of a text that replaces `old` in a file. Returns the answer and the file's text.
    fn ask(&mut self, method: &str, path: &str, old: &str, new: &str) -> (Value, String) {
        let mut text = self.sandbox.read(path).replacen(old, new, 1);
        let cursor = text.find('|').unwrap();
        text.remove(cursor);
        self.client.open(path, &text);
        let mut request = json!({"textDocument": {"uri": self.client.uri(path)}, "position": position(&text, cursor)});
        if method == "references" {
            request["context"] = json!({"includeDeclaration": false});
        }
        let answer = self.client.request(&format!("textDocument/{method}"), request);
        self.client.tell("didClose", path);
        (answer, text)
    }

    fn hover(&mut self, path: &str, old: &str, new: &str) -> String {
        self.ask("hover", path, old, new).0["contents"]["value"].as_str().unwrap().to_owned()
    }

    /// Each place as `path text`.
    fn places(&mut self, method: &str, path: &str, marked: &str) -> Vec<String> {
        let (found, _) = self.ask(method, path, &marked.replace('|', ""), marked);
        let place = |location: &Value| {
            let path = self.client.path_of(&location["uri"]);
            let text = self.sandbox.read(&path);
            format!("{path} {}", &text[span(&text, &location["range"])])
        };
        found.as_array().into_iter().flatten().map(place).collect()
    }

    fn labels(&mut self, path: &str, old: &str, new: &str) -> Vec<String> {
        let (items, _) = self.ask("completion", path, old, new);
        items.as_array().into_iter().flatten().map(|item| item["label"].as_str().unwrap().to_owned()).collect()
    }
}

#[test]
fn a_match_is_described_with_its_copies_and_exceptions() {
    let hover = Editor::new().hover("policy.yaml", "match:", "ma|tch:");
    let expected = "\
**Rule `host-network`** reaches requests where:

- the kind is `Pod`
- the target is the object itself or its subresource `ephemeralcontainers`
- the namespace is `shop` or like `team-*`

It may deny them.

**Autogen** copies it:

- `autogen-host-network` for `DaemonSet`, `Deployment`, `Job`, `StatefulSet`, `ReplicaSet` and `ReplicationController`
- `autogen-cronjob-host-network` for `CronJob`

**Exception `exporter`** in `exception.yaml` waives `host-network` for requests where:

- the kind is `Pod`
- the target is the object itself or its subresource `ephemeralcontainers`
- the name is like `exporter-*`

**Kyverno** itself skips requests where any of these holds:

- the kind is `ReplicaSet`
- the user has the group `system:nodes`";
    assert!(hover.starts_with(expected), "{hover}");
}

#[test]
fn a_hover_tells_what_the_text_does_not() {
    let mut editor = Editor::new();
    for (path, old, new, expected) in [
        ("policy.yaml", "[Pod]", "[|Pod, Service]", "because a rule lists `Pod` beside another kind"),
        ("policy.yaml", "    match:", "    exclude: {resources: {kinds: [Pod]}}\n    |match:", "no admission request"),
        ("policy.yaml", "shop", "|'`[x](y)'", "`` `[x](y) ``"),
        ("others.yaml", "matchC", "|matchC", "the namespace has the label `stage` with a value that is `live`"),
        ("users.yaml", "matchR", "|matchR", "It denies none of them."),
        ("users.yaml", "{match:", "{|match:", "the operation is `CREATE` or `UPDATE`"),
        ("exception.yaml", "match:", "|match:", "**This exception** applies to requests where"),
    ] {
        let hover = editor.hover(path, old, new);
        assert!(hover.contains(expected), "{new}: {hover}");
    }
    assert!(!editor.hover("policy.yaml", "[Pod]", "[|Service]").contains("**Exception"));
    editor.sandbox.write("chart.yaml", EXCEPTION.replace("no-host-network", "{{ .Values.policy }}"));
    assert!(editor.hover("policy.yaml", "match:", "|match:").contains("`chart.yaml` may waive"));
}

#[test]
fn a_finding_and_a_suppression_show_their_rule() {
    let mut editor = Editor::new();
    let summary = admitlint::checks::Rule::named(NO_EXPIRY).unwrap().page.lines().nth(2).unwrap();
    for new in ["expo|rter".to_owned(), format!("exporter # admitlint: ignore[|{NO_EXPIRY}] permanent")] {
        let hover = editor.hover("exception.yaml", "exporter", &new);
        assert!(hover.contains(&format!("**{NO_EXPIRY}**\n\n{summary}")), "{hover}");
    }
}

#[test]
fn names_lead_to_their_definitions_and_back() {
    let mut editor = Editor::new();
    for (user, reference, definer, definition, name) in [
        ("exception.yaml", ": no-|host", "policy.yaml", ": |no-host", "no-host-network"),
        ("exception.yaml", "[host|", "policy.yaml", ": host|", "host-network"),
        ("users.yaml", ": rep|licas", "others.yaml", ": replicas|", "replicas"),
        ("users.yaml", "Own|ers", "others.yaml", "Own|ers", "Owners"),
    ] {
        assert_eq!(editor.places("definition", user, reference), [format!("{definer} {name}")]);
        assert_eq!(editor.places("references", definer, definition), [format!("{user} {name}")]);
        assert_eq!(editor.places("references", user, reference), [format!("{user} {name}")]);
    }
    assert!(editor.places("definition", "exception.yaml", "sh|op").is_empty());
    let (found, _) = editor.ask("definition", "exception.yaml", "[host-", "[autogen-|cronjob-host-");
    assert_eq!(&POLICY[span(POLICY, &found[0]["range"])], "host-network");
}

#[test]
fn rule_names_are_completed_in_half_typed_text() {
    let mut editor = Editor::new();
    let all = ["autogen-cronjob-host-network", "autogen-host-network", "host-network"];
    for typed in ["[|]", "[ho|", "['|", "[\"a\", \"ho|st\"]", "\n    - |", "\n      - ho|\n    half", "[|]\n  a: b: c"]
    {
        assert_eq!(editor.labels("exception.yaml", "[host-network]", typed), all, "{typed}");
    }
    assert_eq!(editor.labels("exception.yaml", "[host-network]", "[host-network, |"), all[..2]);
    assert!(editor.labels("exception.yaml", "[host-network]", "[] # |").is_empty());
}

#[test]
fn policies_and_kinds_are_completed() {
    let mut editor = Editor::new();
    assert_eq!(editor.labels("exception.yaml", "no-host-network", "|"), ["no-host-network"]);
    assert_eq!(editor.labels("users.yaml", "replicas", "r|"), ["replicas"]);
    assert_eq!(editor.labels("users.yaml", "Owners", "|"), ["Owners"]);
    for (path, old, new, expected) in [
        ("policy.yaml", "[Pod]", "[Pod/|", "Pod/exec"),
        ("users.yaml", "Service]}]}}", "|", "Deployment"),
        ("others.yaml", "deployments", "|", "statefulsets"),
    ] {
        assert!(editor.labels(path, old, new).contains(&expected.to_owned()), "{expected}");
    }
    let (items, text) = editor.ask("completion", "exception.yaml", "no-host-network", "no-h|os");
    assert_eq!(apply(&text, &[items[0]["textEdit"].clone()]), EXCEPTION);
}

const CHECKS: &str = "\
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: checks}
spec:
  rules:
  - name: check
    match: {any: [{resources: {kinds: [Service]}}]}
    preconditions:
      all:
      - key: \"{{ request.object.spec.type }}\"
        operator: Equals
        value: LoadBalancer
    validate:
      pattern:
        spec:
          =(loadBalancerClass): internal
";

#[test]
fn a_field_is_described_by_its_type_and_whether_it_may_be_absent() {
    let mut editor = Editor::new();
    editor.sandbox.write("checks.yaml", CHECKS);
    editor.client.changed_on_disk("checks.yaml");
    let in_pattern = editor.hover("checks.yaml", "loadBalancerClass", "load|BalancerClass");
    assert!(in_pattern.starts_with("`loadBalancerClass` is a string. It may be absent."), "{in_pattern}");
    assert!(editor.hover("checks.yaml", "spec.type", "spec.ty|pe").contains("`NodePort`"));
    assert!(editor.hover("others.yaml", "spec.replicas", "spec.rep|licas").starts_with("`replicas` is an integer."));
}

#[test]
fn fields_complete_in_half_typed_patterns_and_expressions() {
    let mut editor = Editor::new();
    editor.sandbox.write("checks.yaml", CHECKS);
    editor.client.changed_on_disk("checks.yaml");
    for (path, old, new, field) in [
        ("checks.yaml", "=(loadBalancerClass): internal", "ext|", "externalIPs"),
        ("checks.yaml", "=(loadBalancerClass): internal", "=(|", "externalIPs"),
        ("checks.yaml", "spec.type", "spec.|", "ports"),
        ("others.yaml", "object.spec.replicas < 5", "has(object.spec.template.spec.|", "hostNetwork"),
    ] {
        assert!(editor.labels(path, old, new).contains(&field.to_owned()), "{new}");
    }
}
