//! Files, spans, findings and edits: the vocabulary that every other module shares.

mod edit;
mod file;
mod files;
mod finding;
mod hash;
mod render;
mod span;
pub mod words;

pub use edit::{Edit, Fix, Safety};
pub use file::{Position, SourceFile};
pub use files::{
    EntryKind, Files, MAX_FILE_BYTES, MemoryFiles, ReadError, is_manifest_path, is_named_by, is_test_material,
    normalize, slash_path,
};
pub use finding::{Finding, Location, Related, Severity};
pub use hash::hash;
pub use render::{RenderJob, Rendered};
pub use span::{Span, Spanned};

/// Text that is stored inline when it is short, as most keys and names are.
pub type Text = compact_str::CompactString;
