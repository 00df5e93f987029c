//! The editor's open files over the disk, and places in them as the editor spells them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gen_lsp_types as lsp;
use gen_lsp_types::TextDocumentContentChangeEvent as ContentChange;
use url::Url;

use super::position::Encoding;
use crate::host::Disk;
use crate::source::{Edit, Files, Location, MemoryFiles, SourceFile, Span, normalize};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// `None` for anything but a file, such as an old revision in a diff view.
pub fn path_of(uri: &lsp::Uri) -> Option<PathBuf> {
    let url = Url::parse(uri.as_ref()).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok().map(|path| normalize(&path))
}

pub fn uri_of(path: &Path) -> lsp::Uri {
    Url::from_file_path(path).map(String::from).unwrap_or_default().into()
}

struct Buffer {
    uri: lsp::Uri,
    version: i32,
    /// With the byte order mark that some editors leave in, and that the core never sees.
    as_sent: Arc<SourceFile>,
}

pub struct Buffers {
    encoding: Encoding,
    open: BTreeMap<PathBuf, Buffer>,
    files: MemoryFiles<'static>,
}

impl Buffers {
    pub fn new(encoding: Encoding) -> Buffers {
        Buffers { encoding, open: BTreeMap::new(), files: MemoryFiles::over(&Disk) }
    }

    pub fn files(&self) -> &dyn Files {
        &self.files
    }

    pub fn open_files(&self) -> impl Iterator<Item = &Arc<SourceFile>> {
        self.open.keys().filter_map(|path| self.files.held(path))
    }

    /// `None` if the file is not open.
    pub fn version(&self, path: &Path) -> Option<i32> {
        self.open.get(path).map(|buffer| buffer.version)
    }

    pub fn open(&mut self, uri: lsp::Uri, version: i32, text: String) -> Option<PathBuf> {
        let path = path_of(&uri)?;
        self.hold(Buffer { uri, version, as_sent: Arc::new(SourceFile::new(&path, text)) });
        Some(path)
    }

    pub fn change(&mut self, uri: lsp::Uri, version: i32, changes: Vec<ContentChange>) -> Option<PathBuf> {
        let path = path_of(&uri)?;
        let apply = |file: Arc<SourceFile>, change| {
            Arc::new(file.with_text(match change {
                ContentChange::TextDocumentContentChangeWholeDocument(whole) => whole.text,
                ContentChange::TextDocumentContentChangePartial(part) => {
                    let [start, end] = [part.range.start, part.range.end].map(|it| self.encoding.offset(&file, it));
                    Edit::apply_all(file.text(), [&Edit::replace(Span::new(start, end), part.text)])
                }
            }))
        };
        let as_sent = changes.into_iter().fold(self.open.get(&path)?.as_sent.clone(), apply);
        self.hold(Buffer { uri, version, as_sent });
        Some(path)
    }

    pub fn close(&mut self, uri: &lsp::Uri) -> Option<PathBuf> {
        let (path, _) = self.open.remove_entry(&path_of(uri)?)?;
        self.files.remove(&path);
        Some(path)
    }

    fn hold(&mut self, buffer: Buffer) {
        let file = &buffer.as_sent;
        match file.text().strip_prefix(BYTE_ORDER_MARK) {
            Some(text) => self.files.insert(file.with_text(text.to_owned())),
            None => self.files.insert(file.clone()),
        }
        self.open.insert(file.path().to_owned(), buffer);
    }

    /// How many columns the editor counts on a line before the core's text starts.
    fn margin(&self, file: &SourceFile, line: u32) -> u32 {
        let is_marked = |buffer: &Buffer| buffer.as_sent.text().starts_with(BYTE_ORDER_MARK);
        if line == 0 && self.open.get(file.path()).is_some_and(is_marked) {
            self.encoding.width(BYTE_ORDER_MARK)
        } else {
            0
        }
    }

    pub fn uri(&self, path: &Path) -> lsp::Uri {
        self.open.get(path).map_or_else(|| uri_of(path), |buffer| buffer.uri.clone())
    }

    /// The place that a request is about.
    pub fn locate(&self, uri: &lsp::Uri, range: lsp::Range) -> Option<Location> {
        let file = self.files.read(&path_of(uri)?).ok()?;
        let [start, end] = [range.start, range.end].map(|lsp::Position { line, character }| {
            let character = character.saturating_sub(self.margin(&file, line));
            self.encoding.offset(&file, lsp::Position { line, character })
        });
        Some(Location { file, span: Span::new(start, end) })
    }

    pub fn cursor(&self, at: &lsp::TextDocumentPositionParams) -> Option<Location> {
        self.locate(&at.text_document.uri, lsp::Range { start: at.position, end: at.position })
    }

    pub fn range(&self, file: &SourceFile, span: Span) -> lsp::Range {
        let [start, end] = [span.start(), span.end()].map(|offset| {
            let lsp::Position { line, character } = self.encoding.position(file, offset);
            lsp::Position { line, character: character + self.margin(file, line) }
        });
        lsp::Range { start, end }
    }

    pub fn location(&self, location: &Location) -> lsp::Location {
        lsp::Location { uri: self.uri(location.path()), range: self.range(&location.file, location.span) }
    }

    pub fn text_edit(&self, file: &SourceFile, edit: &Edit) -> lsp::TextEdit {
        lsp::TextEdit { range: self.range(file, edit.span), new_text: edit.text.clone() }
    }
}
