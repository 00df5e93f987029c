use std::ops::RangeInclusive;

use crate::output::redacted;
use crate::source::{Edit, Finding, Span};

/// A suggestion that is longer would not leave room for the rest of its comment.
const MAX_BYTES: usize = 20_000;

/// A finding's fix as whole lines, which is how forges apply one.
#[derive(Debug, PartialEq)]
pub struct Suggestion {
    /// The lines that it replaces, counted from 1.
    pub lines: RangeInclusive<usize>,
    /// Each line ends in a line feed.
    pub text: String,
}

impl Suggestion {
    /// `None` if there is no fix, or its lines can't be shown exactly as they are to be committed.
    pub fn of(finding: &Finding) -> Option<Suggestion> {
        let (edits, file) = (&finding.fix.as_ref()?.edits, &finding.location.file);
        let edited = edits.iter().map(|edit| edit.span).reduce(Span::to)?;
        let edited = edited.to(Span::at(finding.location.span.start()));
        let fixed = Edit::apply_all(file.text(), edits);
        let first = file.line_index(edited.start());
        let start = file.line_start(first);
        // An edit may end at the start of a line and leave that line as it is.
        let ends = [edited.end().saturating_sub(1).max(finding.location.span.start()), edited.end()];
        let (last, end) = ends.into_iter().map(|offset| file.line_index(offset)).find_map(|last| {
            let end = fixed.len().checked_sub(file.text().len() - file.line_start(last + 1))?;
            let text = fixed.get(start..end)?;
            (text.is_empty() || text.ends_with('\n') || end == fixed.len()).then_some((last, end))
        })?;
        let text = fixed.get(start..end)?;
        let holds_secret = redacted(&fixed).get(start..end) != Some(text);
        let is_active = |line: &str| line.contains("```") || line.contains('\r') || line.starts_with('/');
        if holds_secret || text.len() > MAX_BYTES || text.lines().any(is_active) {
            return None;
        }
        Some(Suggestion { lines: first + 1..=last + 1, text: text.lines().flat_map(|line| [line, "\n"]).collect() })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::source::{Fix, Location, Safety, Severity, SourceFile};

    fn suggest(text: &str, at: usize, edit: Edit) -> Option<Suggestion> {
        let location = Location { file: Arc::new(SourceFile::new("/a.yaml", text)), span: Span::at(at) };
        let mut finding = Finding::new("rule", Severity::Warning, location, String::new());
        Suggestion::of(finding.fix(Fix::of(Safety::Safe, "", [Some(edit)])))
    }

    #[test]
    fn applying_the_lines_equals_applying_the_fix() {
        let mut random = fastrand::Rng::with_seed(4);
        let text = "a: 1\n\nbb:\n  - c\nd: 2\n";
        for _ in 0..2000 {
            let start = random.usize(..=text.len());
            let span = Span::new(start, random.usize(start..=text.len()));
            let edit = Edit::replace(span, random.choice(["", "x", "x\n", "\nx", "x\ny\n"]).unwrap());
            let fixed = Edit::apply_all(text, [&edit]);
            let suggestion = suggest(text, random.usize(..text.len()), edit).unwrap();
            let mut lines: Vec<&str> = text.lines().collect();
            lines.splice(
                suggestion.lines.start() - 1..lines.len().min(*suggestion.lines.end()),
                suggestion.text.lines(),
            );
            assert_eq!(lines, fixed.lines().collect::<Vec<_>>(), "{suggestion:?}");
        }
    }

    #[test]
    fn lines_with_a_credential_a_fence_or_a_quick_action_are_not_suggested() {
        let edit = || Edit::insert(0, "a: 1\n");
        assert_eq!(suggest("b: 2\r\n", 0, edit()), Some(Suggestion { lines: 1..=1, text: "a: 1\nb: 2\n".into() }));
        for text in ["token: abc\n", "data: {a: b}\nkind: Secret\n", "b: '```'\n", "/close: 1\n"] {
            assert_eq!(suggest(text, 0, edit()), None, "{text}");
        }
    }
}
