use serde::Serialize;

use super::Span;

/// Replaces a span of a file's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub span: Span,
    pub text: String,
}

impl Edit {
    pub fn replace(span: Span, text: impl Into<String>) -> Edit {
        Edit { span, text: text.into() }
    }

    pub fn insert(offset: usize, text: impl Into<String>) -> Edit {
        Edit::replace(Span::at(offset), text)
    }

    /// Applies edits that do not overlap.
    pub fn apply_all<'a>(text: &str, edits: impl IntoIterator<Item = &'a Edit>) -> String {
        let mut edits: Vec<&Edit> = edits.into_iter().collect();
        edits.sort_by_key(|edit| edit.span);
        let mut edited = String::with_capacity(text.len());
        let mut copied = 0;
        for edit in edits {
            edited.push_str(text.get(copied..edit.span.start()).unwrap_or_default());
            edited.push_str(&edit.text);
            copied = edit.span.end();
        }
        edited + text.get(copied..).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Safety {
    /// Every verdict stays the same.
    Safe,
    /// It changes what is admitted.
    Unsafe,
}

/// Edits to the finding's own file that mend it.
#[derive(Clone, Debug)]
pub struct Fix {
    pub title: String,
    pub safety: Safety,
    pub edits: Vec<Edit>,
}

impl Fix {
    /// A fix, provided that every one of its edits could be worked out.
    pub fn of(safety: Safety, title: impl Into<String>, edits: impl IntoIterator<Item = Option<Edit>>) -> Option<Fix> {
        let edits = edits.into_iter().collect::<Option<Vec<Edit>>>()?;
        (!edits.is_empty()).then(|| Fix { title: title.into(), safety, edits })
    }
}
