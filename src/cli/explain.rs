use std::io::{self, Write};

use super::Verdict;
use super::failure::Failure;
use super::streams::print;
use crate::checks::{RULES, Rule};
use crate::source::words::closest;

/// Show a rule's page, or list the rules
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  admitlint explain\n  admitlint explain exceptions\n  admitlint explain wildcard-kind"
)]
pub struct ExplainArguments {
    /// A rule, or a group to list
    rule: Option<String>,
}

pub fn run(arguments: &ExplainArguments) -> Result<Verdict, Failure> {
    let name = arguments.rule.as_deref();
    let listed: Vec<&Rule> = RULES.iter().filter(|rule| name.is_none_or(|name| rule.group == name)).collect();
    match (name.and_then(Rule::named), name) {
        (Some(rule), _) => print(|out| out.write_all(rule.page.as_bytes()))?,
        (None, Some(name)) if listed.is_empty() => {
            let meant = closest(name, Rule::names());
            let help = meant
                .map_or("`admitlint explain` lists the rules".to_owned(), |meant| format!("did you mean `{meant}`?"));
            return Err(Failure::new(format!("there is no rule `{name}`")).help(help));
        }
        _ => print(|out| list(out, &listed))?,
    }
    Ok(Verdict::Clean)
}

fn list(out: &mut dyn Write, rules: &[&Rule]) -> io::Result<()> {
    let width = rules.iter().map(|rule| rule.id.len()).max().unwrap_or_default();
    for group in rules.chunk_by(|one, other| one.group == other.group) {
        writeln!(out, "{}", group[0].group)?;
        for rule in group {
            writeln!(out, "  {:width$}  {:<7}  {}", rule.id, rule.severity, rule.summary())?;
        }
    }
    Ok(())
}
