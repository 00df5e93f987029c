use super::*;

fn exception(name: &str, annotations: &str) -> String {
    format!(
        "---\napiVersion: kyverno.io/v2\nkind: PolicyException\nmetadata: {{name: {name}, annotations: {{{annotations}}}}}\nspec:
  exceptions: [{{policyName: p, ruleNames: [r]}}]
  match: {{any: [{{resources: {{kinds: [Pod], namespaces: [dev], names: [{name}]}}}}]}}\n"
    )
}

#[test]
fn the_soonest_comes_first_and_fails_the_sweep_when_it_is_due() {
    let exceptions =
        [("c", ""), ("b", "expires: 2027-06-01"), ("a", "example.com/expiry: 4 Feb 2027, team: ops, reason: Slow")];
    let project = Sandbox::with(&[("e.yaml", &exceptions.map(|(name, notes)| exception(name, notes)).concat())]);
    let listed = project.run(&["exceptions", "--format", "json"]).json()["exceptions"].clone();
    let row = |at: usize| json!(["name", "expires", "days_left", "owner", "reason"].map(|key| listed[at][key].clone()));
    assert_eq!([row(0), row(2)], [json!(["a", "2027-02-04", 30, "ops", "Slow"]), json!(["c", null, null, null, null])]);
    let code = |time| project.run(&["exceptions", "--expiring", time]).code;
    assert_eq!(["29d", "30d", "2027-02-04", "soon"].map(code), [0, 1, 1, 2]);
    project.write("unclear.yaml", exception("d", "expires: 03/04/2028"));
    assert_eq!(code("1d"), 1);
    project.write("broken.yaml", "kind: PolicyException\napiVersion: kyverno.io/v2\nspec: [\n");
    assert_eq!(code("1d"), 2);
}

#[test]
fn reports_and_resources_give_the_same_share() {
    let names = ["a", "b", "c", "d"];
    let pod = |name| format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, namespace: dev}}\nspec: {{}}\n");
    let lines = names.map(|name| format!("r pass Pod dev {name} 0"));
    let project =
        project(&(audited() + &exception("a", "") + &exception("b", "")), &lines.each_ref().map(String::as_str));
    project.write("pods.yaml", names.map(pod).join("---\n"));
    for source in [["--reports", "r.json"], ["--resources", "pods.yaml"]] {
        let register = project.run(&[&["exceptions", "p.yaml", "--format", "json"], &source[..]].concat()).json();
        assert_eq!(register["shares"], json!([{"rule": "p/r", "exempt": 2, "targets": 4}]));
        assert_eq!(register["exceptions"][0]["shares"], json!([{"rule": "p/r", "exempt": 1, "targets": 4}]));
    }
}
