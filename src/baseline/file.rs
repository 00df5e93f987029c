//! The baseline file: TOML with one sorted line for each finding, so that it diffs and merges by line.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

use crate::config::ConfigError;
use crate::source::{Location, Severity, SourceFile, Span};

const VERSION: i64 = 1;
const HEADER: &str =
    "# Findings that admitlint accepts for now. `admitlint check --baseline FILE --write-baseline` updates them.";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub path: String,
    /// The document, as `Kind/name`.
    pub object: Option<String>,
    pub rule: String,
    pub fingerprint: String,
    /// The finding is accepted up to this severity.
    pub severity: Severity,
    /// A hash of a file that could not be read. Any edit to such a file may bring new faults that nobody sees.
    pub content: Option<String>,
}

#[derive(Debug)]
pub struct Baseline {
    file: Arc<SourceFile>,
    entries: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
struct Versioned {
    version: Spanned<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    #[serde(rename = "version")]
    _version: i64,
    findings: Vec<Spanned<Entry>>,
}

fn read<T: DeserializeOwned>(file: &Arc<SourceFile>) -> Result<T, ConfigError> {
    toml::from_str(file.text()).map_err(|error| ConfigError {
        help: Some("mend it, or delete it and write it again with --write-baseline".into()),
        ..ConfigError::new(file, error.span().unwrap_or_default(), format!("invalid baseline: {}", error.message()))
    })
}

impl Baseline {
    pub fn parse(file: Arc<SourceFile>) -> Result<Baseline, ConfigError> {
        if let Some(span) = file.malformed_at() {
            return Err(ConfigError::new(&file, span.range(), "this baseline is not UTF-8: save it as UTF-8"));
        }
        if file.text().trim().is_empty() {
            return Ok(Baseline { file, entries: Vec::new() });
        }
        let content = read::<Content>(&file);
        if let Ok(Versioned { version }) = read(&file)
            && *version.get_ref() != VERSION
        {
            let message = format!("this baseline has version {version}, and this release reads version {VERSION}");
            let help = Some("use the release of admitlint that wrote it, or delete it and write it again".into());
            return Err(ConfigError { help, ..ConfigError::new(&file, version.span(), message) });
        }
        Ok(Baseline { entries: content?.findings, file })
    }

    pub fn file(&self) -> &Arc<SourceFile> {
        &self.file
    }

    /// Each entry, with the place where it is written.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&Entry, Location)> {
        self.entries.iter().map(|entry| {
            let span = Span::new(entry.span().start, entry.span().end);
            (entry.get_ref(), Location { file: self.file.clone(), span })
        })
    }

    /// The text of a baseline with these entries.
    pub fn text(mut entries: Vec<Entry>) -> String {
        entries.sort();
        entries.dedup();
        format!("{HEADER}\nversion = {VERSION}\nfindings = [\n{}]\n", entries.iter().map(line).collect::<String>())
    }
}

fn line(entry: &Entry) -> String {
    let severity = entry.severity.to_string();
    let fields = [
        ("path", Some(&entry.path)),
        ("object", entry.object.as_ref()),
        ("rule", Some(&entry.rule)),
        ("severity", Some(&severity)),
        ("fingerprint", Some(&entry.fingerprint)),
        ("content", entry.content.as_ref()),
    ];
    let fields = fields.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", quoted(value?))));
    format!("  {{ {} }},\n", fields.collect::<Vec<_>>().join(", "))
}

/// TOML reads JSON's strings, but for a bare delete character.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_entries_are_read_back_sorted() {
        let mut random = fastrand::Rng::with_seed(4);
        let mut text = || -> String {
            let characters = ['a', '"', '\\', '\n', '\r', '\0', '\u{7f}', '\u{85}', 'é', '😀', '}', '#', '\''];
            (0..random.usize(..6)).map(|_| random.choice(characters).unwrap()).collect()
        };
        let entry = |number: usize| Entry {
            path: text(),
            object: number.is_multiple_of(2).then(&mut text),
            rule: text(),
            fingerprint: number.to_string(),
            severity: [Severity::Advice, Severity::Warning, Severity::Error][number % 3],
            content: number.is_multiple_of(5).then(&mut text),
        };
        let mut entries: Vec<Entry> = (0..500).map(entry).collect();
        let written = Baseline::text(entries.clone());
        assert_eq!(written.lines().count(), entries.len() + 4);
        let baseline = Baseline::parse(Arc::new(SourceFile::new("/baseline.toml", written))).unwrap();
        entries.sort();
        assert_eq!(baseline.entries().map(|(entry, _)| entry.clone()).collect::<Vec<_>>(), entries);
    }
}
