use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::source::{Finding, Location, SourceFile};

/// A credential, which has no way to be displayed.
#[derive(Clone)]
pub struct Token(String);

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("***")
    }
}

impl From<String> for Token {
    fn from(text: String) -> Token {
        Token(text.trim().to_owned())
    }
}

impl Token {
    pub(super) fn expose(&self) -> &str {
        &self.0
    }

    fn is_in(&self, text: &str) -> bool {
        text.contains(&self.0)
    }

    /// Keeps every offset in the text.
    pub fn hide(&self, text: &str) -> String {
        text.replace(&self.0, &"*".repeat(self.0.len()))
    }

    /// Takes the token out of findings, and out of the source that they quote, in case a file holds it.
    pub fn hide_in(&self, findings: &mut [Finding]) {
        let mut shown: HashMap<PathBuf, Option<Arc<SourceFile>>> = HashMap::new();
        for Finding { message, location, label, related, help, fix, subject, .. } in findings {
            let (title, id) = (fix.as_mut().map(|fix| &mut fix.title), subject.as_mut().map(|(id, _)| id));
            let texts = related.iter_mut().map(|related| &mut related.message).chain([message]);
            texts.chain(label).chain(help).chain(title).chain(id).for_each(|text| *text = self.hide(text));
            for Location { file, .. } in related.iter_mut().map(|related| &mut related.location).chain([location]) {
                let starred = || self.is_in(file.text()).then(|| Arc::new(file.with_text(self.hide(file.text()))));
                if let Some(starred) = shown.entry(file.path().to_owned()).or_insert_with(starred) {
                    *file = starred.clone();
                    // A suggestion would commit the stars.
                    *fix = None;
                }
            }
        }
    }
}
