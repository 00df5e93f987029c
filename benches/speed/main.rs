//! Times every command and the server, beside its peer and beside the floor. See docs/performance.md.

#[path = "../../tests/server/client.rs"]
mod client;
mod commands;
mod editor;
mod inputs;
mod timing;

use std::path::PathBuf;
use std::process::ExitCode;

use timing::Table;

/// The floor has to allocate as the program does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub struct Bench {
    pub table: Table,
    pub scratch: PathBuf,
    /// A checkout of github.com/kyverno/policies.
    pub library: PathBuf,
}

type Section = (&'static str, fn(&mut Bench));

const SECTIONS: [Section; 9] = [
    ("check", commands::check),
    ("monorepo", commands::monorepo),
    ("apply", commands::apply),
    ("plan", commands::plan),
    ("test", commands::test),
    ("convert", commands::convert),
    ("diff", commands::diff),
    ("promote", commands::promote),
    ("editor", editor::type_a_rule),
];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    if let Some((_, paths)) = arguments.split_first().filter(|(first, _)| *first == timing::PARSE) {
        timing::parse(paths);
        return ExitCode::SUCCESS;
    }
    let Some(library) = std::env::var_os("KYVERNO_POLICIES") else {
        eprintln!("Set KYVERNO_POLICIES to a checkout of github.com/kyverno/policies.");
        return ExitCode::FAILURE;
    };
    let scratch = tempfile::tempdir().unwrap();
    let library = std::path::absolute(library).unwrap();
    let mut bench = Bench { table: Table::start(), scratch: scratch.path().to_owned(), library };
    for (name, run) in SECTIONS {
        if arguments.is_empty() || arguments.iter().any(|it| it == name) {
            run(&mut bench);
        }
    }
    if bench.table.misses_a_goal { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
