use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

/// Patterns as in a `.gitignore`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(with = "Vec<String>", !try_from)]
pub struct PathPatterns {
    pub written: Vec<String>,
    matcher: Option<Gitignore>,
}

impl TryFrom<Vec<String>> for PathPatterns {
    type Error = ignore::Error;

    fn try_from(written: Vec<String>) -> Result<PathPatterns, ignore::Error> {
        let mut builder = GitignoreBuilder::new("");
        builder.allow_unclosed_class(false);
        for pattern in &written {
            builder
                .add_line(None, pattern.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(pattern))?;
        }
        Ok(PathPatterns { written, matcher: Some(builder.build()?) })
    }
}

impl PathPatterns {
    /// Whether a file, or a folder above it, is named. Only a relative path can be.
    pub fn matches(&self, file: &Path) -> bool {
        let is_named = |matcher: &Gitignore| matcher.matched_path_or_any_parents(file, false).is_ignore();
        !file.has_root() && self.matcher.as_ref().is_some_and(is_named)
    }
}
