use super::Verdict;
use super::common::{Failure, Session};

#[derive(clap::Args)]
pub struct ServerArguments {}

pub fn run(_: &Session, _: &ServerArguments) -> Result<Verdict, Failure> {
    Err(Failure::new("this command is not built yet"))
}
