//! The rules' pages as files, so that a diagnostic can link to one without a network.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use gen_lsp_types::Uri;

use super::NAME;
use super::buffers::uri_of;
use crate::checks::Rule;

pub fn user_cache_folder() -> Option<PathBuf> {
    let folder = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let below_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    folder("XDG_CACHE_HOME").or_else(|| folder("LOCALAPPDATA")).or_else(|| Some(folder("HOME")?.join(below_home)))
}

pub struct Pages {
    folder: Option<PathBuf>,
    links: HashMap<&'static str, Option<Uri>>,
}

impl Pages {
    pub fn new(cache: Option<&Path>) -> Pages {
        let folder = cache.map(|cache| cache.join(NAME).join(env!("CARGO_PKG_VERSION")).join("rules"));
        Pages { folder, links: HashMap::new() }
    }

    /// `None` if the rule has no page or the page can't be written.
    pub fn link(&mut self, rule: &str) -> Option<Uri> {
        let (rule, folder) = (Rule::named(rule)?, self.folder.as_ref()?);
        self.links.entry(rule.id).or_insert_with(|| write(folder, rule).ok().map(|path| uri_of(&path))).clone()
    }
}

fn write(folder: &Path, rule: &Rule) -> io::Result<PathBuf> {
    let path = folder.join(format!("{}.md", rule.id));
    if !fs::read_to_string(&path).is_ok_and(|text| text == rule.page) {
        fs::create_dir_all(folder)?;
        // The server of another window may be writing the same page.
        let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
        temporary.write_all(rule.page.as_bytes())?;
        temporary.persist(&path)?;
    }
    Ok(path)
}
