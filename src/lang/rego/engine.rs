//! Runs a template's Rego through regorus.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::time::Duration;

use regorus::utils::limits::ExecutionTimerConfig;
use regorus::{Engine, Value};

use super::{builtins, parse, respell};
use crate::lang::Fault;
use crate::yaml::{self, Node};

/// regorus counts time, not steps. Gatekeeper's webhook has three seconds.
const LIMIT: ExecutionTimerConfig =
    ExecutionTimerConfig { limit: Duration::from_secs(3), check_interval: NonZeroU32::MIN.saturating_add(999) };

/// A module with its libraries and its data.
pub struct Rules {
    prepared: Engine,
    /// Copies that no thread is using.
    idle: Mutex<Vec<Engine>>,
    entry: String,
}

/// That regorus fails does not show that Gatekeeper would.
fn beyond_us(reason: impl ToString) -> Fault {
    let reason = reason.to_string();
    let last_line = reason.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    // What follows may quote the resource.
    let summary = last_line.trim_start_matches("error: ").split(['{', '"', '[']).next().unwrap_or_default();
    Fault::needs(format!("Gatekeeper itself for this Rego ({})", summary.trim()))
}

impl Rules {
    /// The first source is the one that defines `violation`.
    pub fn compile(sources: &[&str], version_1: bool, data: &Node) -> Result<Rules, Fault> {
        let mut engine = Engine::new();
        engine.set_rego_v0(!version_1);
        engine.set_strict_builtin_errors(false);
        engine.set_execution_timer_config(LIMIT);
        // `print` would else write to the terminal, and may be given a Secret.
        engine.set_gather_prints(true);
        for (name, arity, function) in builtins::ALL {
            let extension = move |arguments: Vec<Value>| Ok(function(&arguments).unwrap_or(Value::Undefined));
            engine.add_extension(name.to_owned(), arity, Box::new(extension)).map_err(beyond_us)?;
        }
        let (mut defined, mut called, mut packages) = (HashSet::new(), Vec::new(), Vec::new());
        for (index, source) in sources.iter().enumerate() {
            let module = parse(source).map_err(|error| beyond_us(error.message))?;
            defined.extend(module.heads.into_iter().map(|head| head.name.value));
            let respelt = respell::respell(source).map_err(|error| beyond_us(error.message))?;
            packages.push(engine.add_policy(index.to_string(), respelt.text).map_err(beyond_us)?);
            called.extend(respelt.calls);
        }
        // Inside a function, regorus would take a call of what it lacks for a test that is false.
        let is_known = |name: &str| {
            defined.contains(name.rsplit('.').next().unwrap_or(name))
                || matches!(name, "set" | "print")
                || builtins::ALL.iter().any(|(known, ..)| *known == name)
                || regorus::unstable::BUILTINS.contains_key(name) && name != "numbers.range_step"
        };
        if let Some(name) = called.iter().find(|name| !is_known(name)) {
            return Err(Fault::needs(format!("the Rego function `{name}`")));
        }
        engine.add_data(value_of(data)?).map_err(beyond_us)?;
        let entry = format!("{}.violation", packages.first().map_or("", String::as_str));
        engine.compile_with_entrypoint(&entry.as_str().into()).map_err(beyond_us)?;
        Ok(Rules { prepared: engine, idle: Mutex::default(), entry })
    }

    /// The message of each violation.
    pub fn violations(&self, input: &Node) -> Result<Vec<String>, Fault> {
        let input = value_of(input)?;
        let mut engine = self.idle.lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_else(|| self.prepared.clone());
        engine.set_input(input);
        let result = engine.eval_rule(self.entry.clone());
        drop(engine.take_prints());
        if builtins::WAS_TOO_LARGE.take() {
            return Err(Fault::Limit);
        }
        let result = result.map_err(beyond_us)?;
        if let Ok(mut idle) = self.idle.lock() {
            idle.push(engine);
        }
        let message = |violation: &Value| match &violation["msg"] {
            Value::String(message) => Ok(message.to_string()),
            _ => Err(beyond_us("a violation has no `msg`")),
        };
        match &result {
            Value::Set(violations) => violations.iter().map(message).collect(),
            Value::Undefined => Ok(Vec::new()),
            _ => Err(beyond_us("`violation` is not a set")),
        }
    }
}

fn value_of(node: &Node) -> Result<Value, Fault> {
    Ok(match &node.value {
        _ if node.open || node.conditional => return Err(Fault::templated()),
        yaml::Value::Unknown => return Err(Fault::templated()),
        yaml::Value::Absent | yaml::Value::Null => Value::Null,
        yaml::Value::Bool(value) => (*value).into(),
        yaml::Value::Int(value) => (*value).into(),
        yaml::Value::Float(value) if value.is_finite() => (*value).into(),
        yaml::Value::Float(_) => Value::Null,
        yaml::Value::Str(text) => text.as_str().into(),
        yaml::Value::List(items) => items.iter().map(value_of).collect::<Result<Vec<_>, _>>()?.into(),
        yaml::Value::Map(entries) => {
            let entries = entries.iter().map(|entry| Ok((entry.key.as_str().into(), value_of(&entry.value)?)));
            entries.collect::<Result<BTreeMap<Value, Value>, Fault>>()?.into()
        }
    })
}
