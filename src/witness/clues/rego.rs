//! The clues in Rego. Only references are known, so what flows through rules and functions is guessed.

use super::flow::As;
use super::{ANY_KEY, Clues, Flow, Note};
use crate::lang::rego::{self, Reference};
use crate::model::gatekeeper::Rego;
use crate::source::Text;
use crate::yaml::Node;

const MAX_CONSTANTS: usize = 30;

impl Clues<'_> {
    pub(super) fn rego(&mut self, rego: &Rego, parameters: &Node) {
        let sources = [&rego.module].into_iter().chain(rego.libraries.items()).filter_map(Node::as_str);
        let modules: Vec<_> = sources.filter_map(|text| Some((text, rego::parse(text).ok()?))).collect();
        let mut given = Vec::new();
        parameters.walk(&mut |node| given.extend(node.children().next().is_none().then(|| node.clone())));
        let words = modules.iter().flat_map(|(_, module)| &module.strings).filter(|it| !it.contains([' ', '%']));
        given.extend(words.filter(|word| word.value != "msg").map(|word| word.value.clone().into()));
        let constants = Flow::constant(Node::list(given.into_iter().take(MAX_CONSTANTS)));

        let input = Flow::map([("review".into(), Flow::at("request"))]);
        // What a variable of unknown origin may be.
        let mut passed = Flow::at("request").or(Flow::at("object")).or(Flow::at("object.spec"));
        for is_guessing in [false, true] {
            self.is_guessing = is_guessing;
            for (text, module) in &modules {
                let mut locals: Vec<(usize, &Text, Flow)> = Vec::new();
                for reference in &module.references {
                    let Some(root) = reference.steps.first().and_then(|step| step.as_ref()) else { continue };
                    let local = locals.iter().rfind(|(rule, name, _)| *rule == reference.rule && *name == root);
                    let start = match (local, root.as_str()) {
                        (_, "input") => input.clone(),
                        (Some((.., value)), _) => value.clone(),
                        (None, "data" | "object" | "regex" | "strings" | "array") => continue,
                        (None, _) if is_guessing => passed.clone(),
                        (None, _) => continue,
                    };
                    let value = self.reference(reference, start, (text, &constants));
                    if !is_guessing {
                        passed = passed.or(value.clone());
                    }
                    locals.extend(reference.assigned_to.as_ref().map(|name| (reference.rule, name, value)));
                }
            }
        }
        self.is_guessing = false;
    }

    fn reference(&mut self, reference: &Reference, start: Flow, (text, constants): (&str, &Flow)) -> Flow {
        let mut value = start;
        for step in &reference.steps[1..] {
            value = match step.as_deref() {
                Some(key) => self.select(&value, key),
                None => self.members(&value, constants),
            };
        }
        let after = text.get(reference.followed_by.range()).unwrap_or_default();
        let operand = after.trim_start_matches([' ', '=', '!', '<', '>', ',']).split([')', ';', '}', ',']).next();
        match operand.and_then(|it| serde_json::from_str::<serde_json::Value>(it).ok()).map(|it| Node::from(&it)) {
            Some(key) if reference.is_looked_into => value = self.index(&value, &Flow::constant(key)),
            Some(literal) => {
                self.compare(&value, &Flow::constant(literal), As::Value);
                return value;
            }
            None => {}
        }
        let is_guessing = std::mem::replace(&mut self.is_guessing, true);
        for (place, constant) in
            value.places.iter().flat_map(|it| constants.scalars().into_iter().map(move |c| (it, c)))
        {
            let notes = super::samples::notes(&constant, As::Glob).into_iter().take(2);
            notes.for_each(|note| self.note(&place.path, note));
        }
        self.is_guessing = is_guessing;
        value
    }

    /// `x[i]` is an item, a map's value, or a field that a string of the module names.
    fn members(&mut self, value: &Flow, constants: &Flow) -> Flow {
        let is_keyed = |key: &str| ["labels", "annotations", "Selector"].iter().any(|end| key.ends_with(end));
        let is_guessing = std::mem::replace(&mut self.is_guessing, true);
        self.compare(value, constants, As::Value);
        self.is_guessing = is_guessing;
        match value.places.first().and_then(|place| place.path.last()) {
            Some(key) if is_keyed(key) => self.select(value, ANY_KEY),
            Some(key) if key == "spec" => {
                Flow::any(["containers", "initContainers"].map(|list| self.select(value, list)))
            }
            _ => self.items(value, Note::Collection),
        }
    }
}
