//! `diff` beside the Kyverno CLI, on one-place changes to the library's policies. No policy here makes it call out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use admitlint::config::Targets;
use admitlint::eval::{Cluster, Semantics};
use admitlint::kube::as_admitted;
use admitlint::yaml::{self, Node};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::common::{Run, Sandbox, files_below};
use crate::repository::Repository;

const MUTANTS: usize = 6;

fn documents(path: &Path) -> Vec<Value> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    yaml::parse(&text, &|root| root.is_map()).trees.iter().map(|tree| tree.root.to_json()).collect()
}

/// The library's policies that only validate and look nothing up, each with the resources of its test.
fn library() -> Vec<(PathBuf, Value, Vec<Value>)> {
    let root = PathBuf::from(std::env::var_os("POLICY_CORPUS").expect("POLICY_CORPUS names the corpus"));
    let tested = |test: PathBuf| {
        let (folder, listing) = (test.parent()?, documents(&test).pop()?);
        let path = folder.join(listing["policies"][0].as_str()?);
        let policy = documents(&path).into_iter().next().filter(|it| it["kind"] == "ClusterPolicy")?;
        let text = policy["spec"].to_string();
        let others = [
            "mutate",
            "generate",
            "verifyImages",
            "apiCall",
            "imageRegistry",
            "configMap\":{\"name",
            "manifests",
            "paramKind",
        ];
        let files = listing["resources"].as_array()?.iter().filter_map(Value::as_str);
        let resources = files.flat_map(|file| documents(&folder.join(file))).collect();
        (!others.iter().any(|key| text.contains(&format!("\"{key}\"")))).then_some((path, policy, resources))
    };
    let tests = files_below(&root.join("kyverno-policies"))
        .into_iter()
        .filter(|it| it.ends_with(".kyverno-test/kyverno-test.yaml"));
    tests.filter_map(tested).collect()
}

fn places(value: &Value, pointer: String, found: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => map.iter().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)).collect(),
        Value::Array(items) => items.iter().enumerate().map(|(index, it)| (index.to_string(), it)).collect(),
        _ => Vec::new(),
    };
    for (key, child) in children.into_iter().filter(|(key, _)| !key.starts_with("message")) {
        found.push(format!("{pointer}/{key}"));
        places(child, format!("{pointer}/{key}"), found);
    }
}

fn changed_text(text: &str, random: &mut Rng) -> String {
    #[rustfmt::skip]
    const SWAPS: [(&str, &str); 20] = [
        ("NotEquals", "Equals"), ("Equals", "NotEquals"), ("AnyNotIn", "AnyIn"), ("AnyIn", "AllIn"), ("GreaterThan", "LessThan"),
        ("true", "false"), ("false", "true"), ("==", "!="), ("!=", "=="), ("&&", "||"), ("||", "&&"), (".all(", ".exists("),
        ("<=", "<"), (">", "<"), ("!", ""), ("?*", "*"), ("*", ""), ("0", "1"), ("Pod", "Service"), ("' ", "x' "),
    ];
    let swaps = SWAPS.iter().flat_map(|(from, to)| text.match_indices(from).map(move |(at, _)| (at, from.len(), *to)));
    let (at, length, to) = random.choice(swaps.collect::<Vec<_>>()).unwrap_or((text.len(), 0, "x"));
    format!("{}{to}{}", &text[..at], &text[at + length..])
}

/// Changes one value of the rules, or removes one member.
fn mutant(policy: &Value, random: &mut Rng) -> Value {
    let (mut policy, mut pointers) = (policy.clone(), Vec::new());
    places(&policy["spec"]["rules"], "/spec/rules".to_owned(), &mut pointers);
    loop {
        let pointer = random.choice(&pointers).unwrap();
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        let value = policy.pointer_mut(pointer).unwrap();
        match value {
            Value::Bool(truth) => *truth = !*truth,
            Value::Number(number) => *value = json!(number.as_i64().unwrap_or_default() + 1),
            Value::String(text) if random.u8(..4) > 0 => *text = changed_text(text, random),
            _ => match policy.pointer_mut(parent).unwrap() {
                Value::Array(items) if items.len() > 1 => drop(items.remove(key.parse().unwrap())),
                Value::Object(map) if map.len() > 1 && parent.contains("attern") => {
                    drop(map.remove(&key.replace("~1", "/")))
                }
                _ => continue,
            },
        }
        return policy;
    }
}

fn named(policy: &Value, name: &str) -> Value {
    let mut policy = policy.clone();
    policy["metadata"]["name"] = json!(name);
    policy
}

/// Each policy that the CLI ran, with the indices of the resources that it objects to. It is given what admission sees.
fn objections(policies: &[Value], resources: &[Value], sent_as: &Value) -> BTreeMap<String, BTreeSet<usize>> {
    let cluster = Cluster::new(Semantics::Cluster, Targets::default(), Default::default());
    let sandbox = Sandbox::with(&[]);
    policies.iter().enumerate().for_each(|(index, it)| sandbox.write(format!("policies/{index}.yaml"), it.to_string()));
    for (index, resource) in resources.iter().map(Node::from).enumerate() {
        let admitted =
            as_admitted(&resource, &cluster.kind_of(&resource)).with_at(&["metadata", "uid"], index.to_string().into());
        sandbox.write(format!("resources/{index}.yaml"), admitted.to_json().to_string());
    }
    let (requester, namespace) = (&sent_as["requester"], &sent_as["context"][0]["metadata"]);
    let user = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "UserInfo", "roles": requester["roles"], "clusterRoles": requester["cluster_roles"],
        "userInfo": {"username": requester["user"], "groups": requester["groups"]},
    });
    let values = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Values",
        "globalValues": {"request.operation": sent_as["operation"].as_str().unwrap_or("CREATE")},
        "namespaceSelector": Vec::from_iter(namespace.is_object().then(|| json!({"name": namespace["name"], "labels": namespace["labels"]}))),
    });
    sandbox.write("user.yaml", user.to_string());
    sandbox.write("values.yaml", values.to_string());
    let arguments =
        "apply policies --resource resources -u user.yaml -f values.yaml --policy-report --output-format json";
    let run = Run::of(Command::new("kyverno").args(arguments.split(' ')).current_dir(sandbox.path()), b"");
    let report = run
        .stdout
        .lines()
        .rfind(|line| line.starts_with('{'))
        .and_then(|line| serde_json::from_str::<Value>(line).ok());
    let mut found: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    for result in report.iter().flat_map(|report| report["results"].as_array()).flatten() {
        let objected = found.entry(result["policy"].as_str().unwrap().to_owned()).or_default();
        let index = result["resources"][0]["uid"].as_str().and_then(|uid| uid.parse::<usize>().ok());
        objected.extend(index.filter(|_| result["result"] != "pass" && result["result"] != "skip"));
    }
    found
}

#[derive(Debug, Default)]
struct Tally {
    /// Mutants on which the CLI's verdicts change, and of those, the ones that `diff` reports.
    changed: usize,
    reported: usize,
    confirmed: usize,
    contradicted: usize,
    /// The CLI can't be given an old object or a subresource.
    beyond_the_cli: usize,
}

impl Tally {
    fn add(&mut self, (path, policy, resources): &(PathBuf, Value, Vec<Value>), random: &mut Rng) {
        let names: Vec<String> = (0..MUTANTS).map(|index| format!("m{index}")).collect();
        let mut policies: Vec<Value> = names.iter().map(|name| named(&mutant(policy, random), name)).collect();
        let repository = Repository::with(&[]);
        names.iter().for_each(|name| repository.write(format!("{name}.yaml"), named(policy, name).to_string()));
        repository.commit();
        names.iter().zip(&policies).for_each(|(name, it)| repository.write(format!("{name}.yaml"), it.to_string()));
        let diff = repository.run(&["diff", "HEAD", "--format=json"]).json();
        let changes = diff["changes"].as_array().unwrap();
        let of = |name: &str| Vec::from_iter(changes.iter().filter(|it| it["path"] == format!("{name}.yaml")));
        let loads = |name: &str| of(name).iter().all(|it| it["topic"] != "file");
        policies.retain(|it| loads(it["metadata"]["name"].as_str().unwrap()));
        policies.push(named(policy, "original"));

        let verdicts = objections(&policies, resources, &Value::Null);
        let objected = |all: &BTreeMap<String, BTreeSet<usize>>, name: &str| all.get(name).cloned().unwrap_or_default();
        for name in
            names.iter().filter(|name| loads(name) && objected(&verdicts, name) != objected(&verdicts, "original"))
        {
            let is_reported = of(name).iter().any(|it| it["effect"] != "neutral");
            (self.changed, self.reported) = (self.changed + 1, self.reported + usize::from(is_reported));
            if !is_reported {
                println!(
                    "missed in {}: {}",
                    path.display(),
                    repository.read(format!("{name}.yaml")).split("\"spec\":").nth(1).unwrap()
                );
            }
        }

        let mut batches: BTreeMap<String, Vec<(&String, &Value)>> = BTreeMap::new();
        for (name, witness) in names.iter().flat_map(|name| of(name).into_iter().map(move |it| (name, &it["witness"])))
        {
            match witness {
                Value::Null => {}
                _ if witness["subresource"] != "" || witness["operation"] == "UPDATE" => self.beyond_the_cli += 1,
                _ => batches
                    .entry(json!(["operation", "requester", "context"].map(|key| &witness[key])).to_string())
                    .or_default()
                    .push((name, witness)),
            }
        }
        for batch in batches.values() {
            let objects: Vec<Value> = batch.iter().map(|(_, witness)| witness["object"].clone()).collect();
            let verdicts = objections(&policies, &objects, batch[0].1);
            for (index, (name, witness)) in batch.iter().enumerate() {
                let agrees = |side: &str, policy: &str| {
                    objected(&verdicts, policy).contains(&index) == (witness[side]["decision"] != "admitted")
                };
                if agrees("before", "original") && agrees("after", name) {
                    self.confirmed += 1;
                } else {
                    self.contradicted += 1;
                    println!(
                        "contradicted in {}: {witness}\n{:?} {}",
                        path.display(),
                        (index, &verdicts),
                        repository.read(format!("{name}.yaml")).split("\"spec\":").skip(1).collect::<String>()
                    );
                }
            }
        }
    }
}

/// `DIFF_SAMPLE` sets how many policies are tried.
#[test]
#[ignore = "needs the corpus and kyverno"]
fn corpus_changes_that_the_cli_sees_are_reported_and_witnesses_hold() {
    let size = std::env::var("DIFF_SAMPLE").map_or(5, |size| size.parse().unwrap());
    let (mut random, mut library, mut tally) = (Rng::with_seed(9), library(), Tally::default());
    random.shuffle(&mut library);
    library.iter().take(size).for_each(|entry| tally.add(entry, &mut random));
    println!("{tally:?}");
    assert!(tally.changed > size && tally.reported * 100 >= tally.changed * 95, "{tally:?}");
    assert!(tally.confirmed > size && tally.contradicted == 0, "{tally:?}");
}

#[test]
#[ignore = "needs the corpus"]
fn corpus_policies_that_are_only_reformatted_show_no_change() {
    let root = PathBuf::from(std::env::var_os("POLICY_CORPUS").expect("POLICY_CORPUS names the corpus"))
        .join("kyverno-policies");
    let is_policy = |path: &PathBuf| path.file_stem() == path.parent().unwrap().file_name();
    let (repository, mut reformatted) = (Repository::with(&[]), Vec::new());
    for path in files_below(&root).into_iter().filter(is_policy) {
        let (name, text) = (path.strip_prefix(&root).unwrap().to_owned(), std::fs::read_to_string(&path).unwrap());
        repository.write(&name, &text);
        // Going through JSON sorts the keys.
        let written =
            documents(&path).iter().map(|it| format!("---\n{}", yaml::to_yaml(&it.into()))).collect::<String>();
        reformatted.extend((!yaml::has_unknowns(&text)).then_some((name, written)));
    }
    repository.commit();
    assert!(reformatted.len() > 500);
    reformatted.iter().for_each(|(name, text)| repository.write(name, text));
    assert_eq!(repository.run(&["diff", "HEAD"]).stdout, "No policy behaves differently.\n");
}
