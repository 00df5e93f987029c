//! What the client and the server tell each other that they can do.

use std::path::PathBuf;

use gen_lsp_types::{self as lsp, Notification};
use serde_json::Value;

use super::buffers::path_of;
use super::position::Encoding;
use super::{NAME, actions};

pub struct Client {
    pub encoding: Encoding,
    pub folders: Vec<PathBuf>,
    pub can_watch_files: bool,
    /// It refuses an edit that was made for an older version of a file, if the edit names its version.
    pub takes_versioned_edits: bool,
    pub hover_format: lsp::MarkupKind,
    /// A command of the client's own that takes a location and selects it.
    pub select_command: Option<String>,
}

impl Client {
    /// Reads only the parameters that matter here, so that an oddity in any other can't stop the server from starting.
    pub fn read(parameters: &Value) -> Client {
        fn at<T: serde::de::DeserializeOwned>(parameters: &Value, pointer: &str) -> Option<T> {
            T::deserialize(parameters.pointer(pointer)?).ok()
        }
        let can = |capability: &str| at(parameters, &format!("/capabilities/{capability}")).unwrap_or(false);
        let folders: Vec<lsp::WorkspaceFolder> = at(parameters, "/workspaceFolders").unwrap_or_default();
        let root: Option<lsp::Uri> = at(parameters, "/rootUri").filter(|_| folders.is_empty());
        let encodings: Vec<_> = at(parameters, "/capabilities/general/positionEncodings").unwrap_or_default();
        let formats: Vec<_> = at(parameters, "/capabilities/textDocument/hover/contentFormat").unwrap_or_default();
        let takes_markdown = formats.is_empty() || formats.contains(&lsp::MarkupKind::Markdown);
        Client {
            encoding: Encoding::choose(&encodings),
            folders: folders.iter().map(|folder| &folder.uri).chain(&root).filter_map(path_of).collect(),
            can_watch_files: can("workspace/didChangeWatchedFiles/dynamicRegistration"),
            takes_versioned_edits: can("workspace/workspaceEdit/documentChanges"),
            hover_format: if takes_markdown { lsp::MarkupKind::Markdown } else { lsp::MarkupKind::PlainText },
            select_command: at(parameters, "/initializationOptions/selectCommand"),
        }
    }

    pub fn greeting(&self) -> lsp::InitializeResult {
        let sync = lsp::TextDocumentSyncOptions {
            open_close: Some(true),
            change: Some(lsp::TextDocumentSyncKind::Incremental),
            save: Some(true.into()),
            ..Default::default()
        };
        let actions = lsp::CodeActionOptions {
            code_action_kinds: Some(vec![
                lsp::CodeActionKind::QuickFix,
                lsp::CodeActionKind::RefactorRewrite,
                actions::FIX_ALL,
            ]),
            ..Default::default()
        };
        let folders =
            lsp::WorkspaceFoldersServerCapabilities { supported: Some(true), change_notifications: Some(true.into()) };
        let capabilities = lsp::ServerCapabilities {
            position_encoding: Some(self.encoding.kind()),
            text_document_sync: Some(sync.into()),
            code_action_provider: Some(actions.into()),
            completion_provider: Some(lsp::CompletionOptions {
                trigger_characters: Some(vec![".".into()]),
                ..Default::default()
            }),
            hover_provider: Some(true.into()),
            definition_provider: Some(true.into()),
            references_provider: Some(true.into()),
            workspace: Some(lsp::WorkspaceOptions { workspace_folders: Some(folders), ..Default::default() }),
            ..Default::default()
        };
        let info = lsp::ServerInfo { name: NAME.into(), version: Some(env!("CARGO_PKG_VERSION").into()) };
        lsp::InitializeResult { capabilities, server_info: Some(info) }
    }
}

/// Asks for every path, because a policy may name a file of any name, and a folder that moves is one event.
pub fn file_watcher() -> lsp::RegistrationParams {
    let watcher = lsp::FileSystemWatcher { glob_pattern: lsp::GlobPattern::Pattern("**/*".into()), kind: None };
    let options = lsp::DidChangeWatchedFilesRegistrationOptions { watchers: vec![watcher] };
    let registration = lsp::Registration {
        id: "files".into(),
        method: lsp::DidChangeWatchedFilesNotification::METHOD.into(),
        register_options: serde_json::to_value(options).ok(),
    };
    lsp::RegistrationParams { registrations: vec![registration] }
}
