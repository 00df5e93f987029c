use super::Verdict;
use super::common::{Failure, Session};

#[derive(clap::Args)]
pub struct ReviewArguments {}

pub fn run(_: &Session, _: &ReviewArguments) -> Result<Verdict, Failure> {
    Err(Failure::new("this command is not built yet"))
}
