//! Moves parts of a policy's expressions into its `variables`.

use super::{Cel, FIRST_FREE, Op, Step};
use crate::source::Text;

/// Smaller parts are as short as a variable's name.
const MIN_REPEATED_SIZE: usize = 7;

/// `host-path` as `hostPath`.
pub fn camel_case(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words
        .enumerate()
        .map(|(index, word)| if index == 0 { word[..1].to_ascii_lowercase() } else { word[..1].to_ascii_uppercase() } + &word[1..])
        .collect();
    if name.starts_with(|it: char| it.is_ascii_alphabetic()) && super::print::is_identifier(&name) {
        name
    } else {
        format!("the{name}")
    }
}

fn is_closed(cel: &Cel) -> bool {
    fn within(cel: &Cel, bound: &mut Vec<u32>) -> bool {
        match cel.view() {
            (Op::Bound(number), _) => *number < FIRST_FREE && bound.contains(number),
            (Op::Loop(_, number), [range, body]) => {
                within(range, bound) && {
                    bound.push(*number);
                    let is_closed = within(body, bound);
                    bound.pop();
                    is_closed
                }
            }
            (_, parts) => parts.iter().all(|part| within(part, bound)),
        }
    }
    within(cel, &mut Vec::new())
}

/// Whether it is a value that can be worked out wherever it stands, and that has something to be named by.
fn is_nameable(cel: &Cel) -> bool {
    let is_value = matches!(cel.op(), Op::OrValue | Op::Add | Op::If | Op::List | Op::Method("split" | "find"));
    is_value && cel.size() >= MIN_REPEATED_SIZE && is_closed(cel)
}

/// Joined lists always get a name, and other values if they are repeated.
fn with_names(expressions: &mut [Cel]) {
    fn collect(cel: &Cel, found: &mut Vec<(Cel, usize)>) {
        let is_joined = *cel.op() == Op::Add && cel.parts().iter().any(|part| *part.op() == Op::Dyn);
        match found.iter_mut().find(|(seen, _)| seen == cel) {
            Some((_, count)) => return *count += 1,
            None if matches!(cel.op(), Op::Named(_)) => return,
            None if is_nameable(cel) => found.push((cel.clone(), 1 + usize::from(is_joined))),
            None => {}
        }
        cel.parts().iter().for_each(|part| collect(part, found));
    }
    let mut found = Vec::new();
    expressions.iter().for_each(|expression| collect(expression, &mut found));
    found.retain(|(_, count)| *count > 1);
    fn named(cel: &Cel, found: &[(Cel, usize)]) -> Cel {
        let inner = cel.map_parts(|part| named(part, found));
        let key = cel.last_key().map_or("values", |key| key.rsplit('/').next().unwrap_or(key));
        if found.iter().any(|(it, _)| it == cel) { inner.named(&camel_case(key)) } else { inner }
    }
    if !found.is_empty() {
        expressions.iter_mut().for_each(|expression| *expression = named(expression, &found));
    }
}

/// Adds to `variables`, each after those that it uses, and leaves references in the expressions.
pub fn hoist(expressions: &mut [Cel], variables: &mut Vec<(Text, Cel)>) {
    fn lift(cel: &Cel, variables: &mut Vec<(Text, Cel)>) -> Cel {
        if !cel.any(&mut |part| matches!(part.op(), Op::Named(_))) {
            return cel.clone();
        }
        let cel = cel.map_parts(|part| lift(part, variables));
        let (Op::Named(wanted), [value]) = cel.view() else { return cel };
        if !is_closed(value) {
            return value.clone();
        }
        let name =
            variables.iter().find(|(_, known)| known == value).map(|(name, _)| name.clone()).unwrap_or_else(|| {
                let numbered = (2..).map(|number| Text::from(format!("{wanted}{number}")));
                let name = std::iter::once(wanted.clone())
                    .chain(numbered)
                    .find(|name| variables.iter().all(|(taken, _)| taken != name));
                variables.push_mut((name.unwrap_or_default(), value.clone())).0.clone()
            });
        Cel::global("variables").field(name.as_str(), Step::REQUIRED)
    }
    with_names(expressions);
    expressions.iter_mut().for_each(|expression| *expression = lift(expression, variables));
}
