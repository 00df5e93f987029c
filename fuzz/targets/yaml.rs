//! The YAML and template readers: every span lies on character boundaries of the text.
#![no_main]

use admitlint::yaml;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let stream = yaml::parse(text, &|_| true);
    assert!(stream.problems.iter().all(|problem| text.get(problem.span.range()).is_some()));
    for tree in &stream.trees {
        tree.root.walk(&mut |node| assert!(text.get(node.span.range()).is_some()));
        for string in tree.root.children().filter(|node| node.as_str().is_some()).take(4) {
            for embedded in yaml::parse_embedded(string, text).trees {
                embedded.root.walk(&mut |node| assert!(text.get(node.span.range()).is_some()));
            }
        }
    }
});
