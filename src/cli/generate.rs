use std::path::PathBuf;

use clap::CommandFactory;

use super::failure::Failure;
use super::streams::print;
use super::{Arguments, Verdict};
use crate::checks::Rule;
use crate::config::json_schema;

const EXAMPLES: &str = "\
Examples:
  admitlint generate completions bash > ~/.local/share/bash-completion/completions/admitlint
  admitlint generate man ~/.local/share/man/man1
  admitlint generate schema > lint.schema.json";

/// Write shell completions, man pages or the JSON Schema of lint.toml
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct GenerateArguments {
    #[command(subcommand)]
    what: Generated,
}

#[derive(clap::Subcommand)]
enum Generated {
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command into a folder
    Man { folder: PathBuf },
    /// Print the JSON Schema of lint.toml
    Schema,
}

pub fn run(arguments: &GenerateArguments) -> Result<Verdict, Failure> {
    match &arguments.what {
        Generated::Completions { shell } => {
            // The generator panics if it can't write, as to a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "admitlint", &mut script);
            print(|out| out.write_all(&script))?;
        }
        Generated::Man { folder } => std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(Arguments::command(), folder))
            .map_err(|error| Failure::new(format!("can't write to {}: {error}", folder.display())))?,
        Generated::Schema => print(|out| writeln!(out, "{:#}", json_schema(Rule::names())))?,
    }
    Ok(Verdict::Clean)
}
