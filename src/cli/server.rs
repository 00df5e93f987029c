use std::io::{self, BufReader};

use jiff::civil::Date;

use super::Verdict;
use super::failure::Failure;
use super::session::Session;
use crate::lsp::{self, Ending, Environment};
use crate::{checks, host};

/// Run the language server, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "An editor starts this command. docs/editors.md has the settings for each one.")]
pub struct ServerArguments {
    /// Accepted because some editors pass it
    #[arg(long)]
    stdio: bool,
    #[arg(from_global)]
    today: Option<Date>,
}

pub fn run(session: &Session, arguments: &ServerArguments) -> Result<Verdict, Failure> {
    let fixed_day = arguments.today;
    let environment = Environment {
        options: session.options.clone(),
        clock: Box::new(move || fixed_day.unwrap_or_else(host::today)),
        cache: lsp::user_cache_folder(),
        check_file: checks::check_file,
    };
    match lsp::serve(BufReader::new(io::stdin()), io::stdout().lock(), environment) {
        Ok(Ending::Orderly) => Ok(Verdict::Clean),
        // The protocol asks for exit code 1 if the editor leaves without a shutdown.
        Ok(Ending::Abrupt) => Ok(Verdict::Findings),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(Verdict::Findings),
        Err(error) => Err(Failure::new(format!("can't write to the editor: {error}"))),
    }
}
