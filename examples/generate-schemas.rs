//! Prints a schema table for `src/kube/schemas`.
//!
//! With CRD files as arguments it describes those. With none it describes the API server that `kubectl` reaches.

use std::error::Error;
use std::process::Command;

use admitlint::kube::TableWriter;
use admitlint::yaml::{self, Node};

fn documents(text: &str) -> Result<Vec<Node>, Box<dyn Error>> {
    // Descriptions quote `${VAR}` and `{{ }}`, which are no placeholders here.
    let stream = yaml::parse(&text.replace("${", "$ {").replace("{{", "{ {"), &Node::is_map);
    match stream.problems.first() {
        Some(problem) => Err(problem.message.clone().into()),
        None => Ok(stream.trees.into_iter().map(|tree| tree.root).collect()),
    }
}

fn fetch(path: &str) -> Result<Node, Box<dyn Error>> {
    let output = Command::new("kubectl").args(["get", "--raw", path]).output()?;
    let document = documents(&String::from_utf8(output.stdout)?)?.pop();
    document.ok_or_else(|| format!("{path}: {}", String::from_utf8_lossy(&output.stderr)).into())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut writer = TableWriter::default();
    let crd_files: Vec<String> = std::env::args().skip(1).collect();
    for path in &crd_files {
        documents(&std::fs::read_to_string(path)?)?.iter().for_each(|crd| writer.add_crd(crd));
    }
    if crd_files.is_empty() {
        let index = fetch("/openapi/v3")?;
        let paths = index.get("paths").entries().iter().map(|entry| entry.key.as_str());
        for path in
            paths.filter(|path| *path == "api/v1" || path.starts_with("apis/") && path.matches('/').count() == 2)
        {
            writer.add_group(&fetch(&format!("/{path}"))?, &fetch(&format!("/openapi/v3/{path}"))?);
        }
    }
    print!("{}", writer.finish().text());
    Ok(())
}
