//! Every rule, the fixer and the human report: no panic, and every finding lies within its file.
#![no_main]

use std::path::Path;

use admitlint::analysis::Options;
use admitlint::output::{self, Format, Style};
use admitlint::source::{MemoryFiles, Safety, SourceFile};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (root, mut files) = (Path::new("/project"), MemoryFiles::default());
    for (name, part) in ["policy.yaml", "kustomization.yaml"].iter().zip(bytes.split(|byte| *byte == 0)) {
        files.insert(SourceFile::decode(root.join(name), part));
    }
    let options = Options::on("2027-01-05".parse().unwrap());
    let outcome = admitlint::fix::fix(&files, &[root.to_owned()], &options, Safety::Unsafe).unwrap();
    output::write(&mut Vec::new(), Format::Human, &outcome.report, Style { base: root, color: false }).unwrap();
    assert!(outcome.report.findings.iter().all(|it| it.location.file.text().get(it.location.span.range()).is_some()));
});
