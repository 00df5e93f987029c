//! The functions of CEL, by library. Each library gives `None` for a call that is not its own.

mod format;
mod kubernetes;
mod kyverno;
mod lists;
mod math;
mod network;
mod standard;
mod strings;
mod time;
mod url;

pub use kubernetes::Amount;
pub use kyverno::Reference;
pub use lists::sorted_by_keys;
pub use network::Cidr;
pub use standard::to_text;
pub use time::Moment;
pub use url::Url;

use super::value::{Evaluated, Value, no_overload};
use super::{Dialect, World, names};
use crate::lang::{Fault, Meter};

pub struct Call<'a> {
    /// `sets` in `sets.contains(a, b)`, and otherwise empty.
    pub library: &'a str,
    pub name: &'a str,
    /// A method's target comes first.
    pub arguments: &'a [Value],
    pub meter: &'a Meter,
    pub world: &'a dyn World,
}

type Answer = Evaluated<Option<Value>>;

impl<'a> Call<'a> {
    fn parts(&self) -> (&'a str, &'a str, &'a [Value]) {
        (self.library, self.name, self.arguments)
    }
}

pub fn call(call: &Call) -> Evaluated {
    let shared = [standard::call, strings::call, lists::call, kubernetes::call, time::call, network::call, url::call];
    let is_kyverno = call.world.dialect() == Dialect::Kyverno;
    for library in shared.into_iter().chain([kyverno::call, math::call].into_iter().filter(|_| is_kyverno)) {
        if let Some(value) = library(call)? {
            return Ok(value);
        }
    }
    let dot = if call.library.is_empty() { "" } else { "." };
    match names::usable_since(call.name) {
        Some(_) if !names::KYVERNO_NAMES.contains(&call.library) => Err(no_overload()),
        _ => Err(Fault::needs(format!("the CEL function `{}{dot}{}`", call.library, call.name))),
    }
}

fn invalid(what: &str) -> Fault {
    Fault::error(format!("the string is not {what}"))
}
