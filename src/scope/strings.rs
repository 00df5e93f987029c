//! Finds a string that fits some globs and misses others.

use std::collections::{HashSet, VecDeque};

use crate::lang::Glob;
use crate::source::Text;

/// The most automaton states that one question may visit.
const MAX_STATES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Impossible,
    GaveUp,
}

/// Each glob with whether the string must fit it.
pub type Constraints<'a> = [(&'a Glob, bool)];

pub fn satisfies(constraints: &Constraints, text: &str) -> bool {
    constraints.iter().all(|(glob, wanted)| glob.matches(text) == *wanted)
}

/// A string that meets the constraints: one of `preferred` if possible.
pub fn solve(constraints: &Constraints, preferred: &[&str]) -> Result<Text, Failure> {
    let required = || constraints.iter().filter(|(_, wanted)| *wanted).map(|(glob, _)| *glob);
    if let Some(exact) = required().find(|glob| matches!(glob, Glob::Exact(_))).map(Glob::as_str) {
        return if satisfies(constraints, exact) { Ok(exact.into()) } else { Err(Failure::Impossible) };
    }
    if let Some(&found) = preferred.iter().find(|candidate| satisfies(constraints, candidate)) {
        return Ok(found.into());
    }
    if constraints.iter().any(|(glob, wanted)| !wanted && required().any(|other| other == *glob)) {
        return Err(Failure::Impossible);
    }
    match required().map(|glob| glob.as_str().replace(['*', '?'], "x")).find(|filled| satisfies(constraints, filled)) {
        Some(filled) => Ok(filled.into()),
        None => shortest(constraints),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Exactly(char),
    One,
    Many,
}

/// A glob as an automaton whose state is the set of positions reached, one bit each.
struct Automaton(Vec<Step>);

impl Automaton {
    fn new(glob: &Glob) -> Option<Automaton> {
        let step = |character| match (glob, character) {
            (Glob::Pattern(_), '*') => Step::Many,
            (Glob::Pattern(_), '?') => Step::One,
            _ => Step::Exactly(character),
        };
        Some(Automaton(glob.as_str().chars().map(step).collect())).filter(|it| it.0.len() < u128::BITS as usize)
    }

    /// Adds the positions that follow a star without taking a character.
    fn settle(&self, state: u128) -> u128 {
        let stars = self.0.iter().enumerate().filter(|(_, step)| **step == Step::Many);
        stars.fold(state, |state, (at, _)| state | (state & 1 << at) << 1)
    }

    fn advance(&self, state: u128, character: char) -> u128 {
        let reached = self.0.iter().enumerate().filter(|(at, _)| state & 1 << at != 0);
        self.settle(reached.fold(0, |next, (at, step)| match step {
            Step::Many => next | 1 << at,
            Step::Exactly(wanted) if *wanted != character => next,
            _ => next | 2 << at,
        }))
    }

    fn accepts(&self, state: u128) -> bool {
        state & 1 << self.0.len() != 0
    }
}

/// Searches the product of the globs' automata, breadth first.
fn shortest(constraints: &Constraints) -> Result<Text, Failure> {
    let automata = constraints.iter().map(|(glob, wanted)| Some((Automaton::new(glob)?, *wanted)));
    let automata = automata.collect::<Option<Vec<_>>>().ok_or(Failure::GaveUp)?;
    let mut alphabet: Vec<char> = constraints.iter().flat_map(|(glob, _)| glob.as_str().chars()).collect();
    alphabet.sort_unstable_by_key(|character| (!character.is_alphanumeric(), *character));
    alphabet.dedup();
    // All other characters behave alike, so one stands for them.
    let other = ('a'..=char::MAX).find(|character| !alphabet.contains(character));
    let alphabet: Vec<char> = other.into_iter().chain(alphabet).collect();

    let start: Vec<u128> = automata.iter().map(|(automaton, _)| automaton.settle(1)).collect();
    let mut seen = HashSet::from([start.clone()]);
    let mut queue = VecDeque::from([(start, Text::default())]);
    while let Some((states, text)) = queue.pop_front() {
        let paired = || automata.iter().zip(&states);
        if paired().all(|((automaton, wanted), state)| automaton.accepts(*state) == *wanted) {
            return Ok(text);
        }
        for &character in &alphabet {
            let next: Vec<u128> =
                paired().map(|((automaton, _), state)| automaton.advance(*state, character)).collect();
            let is_dead = automata.iter().zip(&next).any(|((_, wanted), state)| *wanted && *state == 0);
            if !is_dead && seen.insert(next.clone()) {
                queue.push_back((next, text.clone() + character.encode_utf8(&mut [0; 4])));
            }
        }
        if seen.len() * automata.len() > MAX_STATES * 8 || seen.len() > MAX_STATES {
            return Err(Failure::GaveUp);
        }
    }
    Err(Failure::Impossible)
}
