//! The readers of CEL, Rego, patterns and Kyverno's variables, each on the same text.
#![no_main]

use admitlint::lang::{cel, jmespath, pattern, rego};
use admitlint::source::Span;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let is_inside = |span: Span| text.get(span.range()).is_some();
    match cel::parse(text) {
        Ok(tree) => assert!(!tree.any(&mut |part| !is_inside(part.span))),
        Err(error) => assert!(is_inside(error.span)),
    }
    match rego::parse(text) {
        Ok(module) => assert!(module.references.iter().all(|reference| is_inside(reference.span))),
        Err(error) => assert!(is_inside(error.span)),
    }
    assert!(jmespath::variables(text).into_iter().all(is_inside));
    assert!(jmespath::parse(text).err().is_none_or(|error| is_inside(error.span)));
    assert!(pattern::Key::parse(text).name.len() <= text.len() && !pattern::alternatives(text).is_empty());
});
