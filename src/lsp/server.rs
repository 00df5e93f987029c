//! The message loop.

use std::io::{self, BufRead, Write};
use std::ops::ControlFlow;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use gen_lsp_types::{self as lsp, LspNotificationMethod as Notified, LspRequestMethod as Requested};
use gen_lsp_types::{Notification as _, Request as _};
use lsp_server::{ErrorCode, Message, Notification, Request, RequestId, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value};

use super::buffers::{Buffers, path_of};
use super::diagnostics::Publisher;
use super::handshake::{self, Client};
use super::pages::Pages;
use super::workspace::Workspace;
use super::{Environment, actions, completion, contain, hover, navigation, transport};

/// How often an idle server looks at the date.
const CLOCK_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The client asked for a shutdown first.
    Orderly,
    Abrupt,
}

/// Serves one client until it says `exit` or closes the input.
pub fn serve(
    mut input: impl BufRead + Send + 'static,
    output: impl Write,
    environment: Environment,
) -> io::Result<Ending> {
    // Unbounded, so that a client that writes without reading can't lock both sides.
    let (sender, inbox) = crossbeam_channel::unbounded();
    std::thread::Builder::new()
        .spawn(move || std::iter::from_fn(|| transport::read(&mut input)).try_for_each(|it| sender.send(it).ok()))?;
    let mut server = Server { output: io::BufWriter::new(output), environment, phase: Phase::Starting };
    loop {
        // Edits that are already waiting come first, so that fast typing is checked once.
        let is_busy = !inbox.is_empty() || server.work()?;
        match inbox.recv_timeout(if is_busy { Duration::ZERO } else { CLOCK_INTERVAL }) {
            Ok(Ok(message)) => {
                if server.handle(message)?.is_break() {
                    break;
                }
            }
            Ok(Err(malformed)) => malformed.answer(&mut server.output)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(if matches!(server.phase, Phase::ShutDown) { Ending::Orderly } else { Ending::Abrupt })
}

struct Server<W> {
    output: W,
    environment: Environment,
    phase: Phase,
}

enum Phase {
    Starting,
    Running(Box<Running>),
    ShutDown,
}

struct Running {
    client: Client,
    workspace: Workspace,
    publisher: Publisher,
}

impl<W: Write> Server<W> {
    fn send(&mut self, message: impl Into<Message>) -> io::Result<()> {
        message.into().write(&mut self.output)
    }

    fn log(&mut self, message: String) -> io::Result<()> {
        let parameters = lsp::LogMessageParams { kind: lsp::MessageType::Error, message };
        self.send(Notification::new(lsp::LogMessageNotification::METHOD.into(), parameters))
    }

    /// Does one step of checking and publishes its outcome. Returns whether there was anything to do.
    fn work(&mut self) -> io::Result<bool> {
        let Phase::Running(running) = &mut self.phase else { return Ok(false) };
        let Running { workspace, publisher, .. } = &mut **running;
        workspace.set_today((self.environment.clock)());
        let step = contain(|| {
            let changed = workspace.step()?;
            Some(changed.iter().filter_map(|path| publisher.update(workspace, path)).collect::<Vec<_>>())
        });
        match step {
            Ok(None) => return Ok(false),
            Ok(Some(updates)) => {
                for update in updates {
                    self.send(Notification::new(lsp::PublishDiagnosticsNotification::METHOD.into(), update))?;
                }
            }
            Err(panic) => self.log(format!("checking failed: {panic}"))?,
        }
        Ok(true)
    }

    fn handle(&mut self, message: Message) -> io::Result<ControlFlow<()>> {
        match message {
            Message::Request(request) => {
                // An answer must not rest on findings that the editor has not been shown.
                while self.work()? {}
                let response = self.respond(request);
                self.send(response)?;
            }
            Message::Notification(Notification { method, params }) => match (method.as_str().into(), &mut self.phase) {
                (Notified::Exit, _) => return Ok(ControlFlow::Break(())),
                (Notified::Initialized, Phase::Running(running)) if running.client.can_watch_files => {
                    let method = lsp::RegistrationRequest::METHOD.into();
                    self.send(Request::new(RequestId::from(0), method, handshake::file_watcher()))?;
                }
                (notified, Phase::Running(running)) => {
                    let noted = contain(|| note(&mut running.workspace, notified, params));
                    if let Err(reason) = noted.and_then(|noted| noted.map_err(|error| error.to_string())) {
                        self.log(format!("`{method}` was ignored: {reason}"))?;
                    }
                }
                _ => {}
            },
            // If the client turns the file watcher down, opening and saving still bring in what changed on disk.
            Message::Response(_) => {}
        }
        Ok(ControlFlow::Continue(()))
    }

    fn respond(&mut self, request: Request) -> Response {
        match (request.method.as_str().into(), &self.phase) {
            (Requested::Initialize, Phase::Starting) => {
                let client = Client::read(&request.params);
                let greeting = client.greeting();
                let Environment { options, cache, check_file, .. } = &self.environment;
                let mut workspace = Workspace::new(Buffers::new(client.encoding), options.clone(), *check_file);
                workspace.change_folders(client.folders.clone(), &[]);
                let publisher = Publisher::new(Pages::new(cache.as_deref()));
                self.phase = Phase::Running(Box::new(Running { client, workspace, publisher }));
                Response::new_ok(request.id, greeting)
            }
            (_, Phase::Starting) => refuse(request.id, ErrorCode::ServerNotInitialized, "send `initialize` first"),
            (_, Phase::ShutDown) => refuse(request.id, ErrorCode::InvalidRequest, "the server has been shut down"),
            (Requested::Initialize, _) => refuse(request.id, ErrorCode::InvalidRequest, "the server is running"),
            (Requested::Shutdown, _) => {
                self.phase = Phase::ShutDown;
                Response::new_ok(request.id, ())
            }
            (_, Phase::Running(running)) => running.respond(request),
        }
    }
}

impl Running {
    fn respond(&self, request: Request) -> Response {
        let Running { client, workspace, .. } = self;
        match request.method.as_str().into() {
            Requested::TextDocumentCodeAction => answer(request, |it| actions::offer(workspace, client, &it)),
            Requested::TextDocumentHover => answer(request, |it| hover::hover(workspace, client, &it)),
            Requested::TextDocumentDefinition => answer(request, |it| navigation::definitions(workspace, &it)),
            Requested::TextDocumentReferences => answer(request, |it| navigation::references(workspace, &it)),
            Requested::TextDocumentCompletion => answer(request, |it| completion::complete(workspace, &it)),
            _ => refuse(request.id, ErrorCode::MethodNotFound, format!("there is no method `{}`", request.method)),
        }
    }
}

fn refuse(id: RequestId, code: ErrorCode, reason: impl Into<String>) -> Response {
    Response::new_err(id, code as i32, reason.into())
}

fn answer<P: DeserializeOwned, R: Serialize>(request: Request, handler: impl FnOnce(P) -> R) -> Response {
    match from_value(request.params).map(|parameters| contain(|| handler(parameters))) {
        Ok(Ok(result)) => Response::new_ok(request.id, result),
        Ok(Err(panic)) => refuse(request.id, ErrorCode::InternalError, panic),
        Err(error) => refuse(request.id, ErrorCode::InvalidParams, error.to_string()),
    }
}

fn note(workspace: &mut Workspace, method: Notified, parameters: Value) -> serde_json::Result<()> {
    match method {
        Notified::TextDocumentDidOpen => {
            let lsp::DidOpenTextDocumentParams { text_document: document } = from_value(parameters)?;
            if let Some(path) = workspace.buffers.open(document.uri, document.version, document.text) {
                workspace.opened_or_closed(path);
            }
        }
        Notified::TextDocumentDidChange => {
            let lsp::DidChangeTextDocumentParams { text_document: document, content_changes } = from_value(parameters)?;
            let uri = document.text_document_identifier.uri;
            if let Some(path) = workspace.buffers.change(uri, document.version, content_changes) {
                workspace.edited(path);
            }
        }
        Notified::TextDocumentDidClose => {
            let lsp::DidCloseTextDocumentParams { text_document: document } = from_value(parameters)?;
            if let Some(path) = workspace.buffers.close(&document.uri) {
                workspace.opened_or_closed(path);
            }
        }
        Notified::TextDocumentDidSave => workspace.read_disk_again(),
        Notified::WorkspaceDidChangeWatchedFiles => {
            let lsp::DidChangeWatchedFilesParams { changes } = from_value(parameters)?;
            changes.iter().filter_map(|change| path_of(&change.uri)).for_each(|path| workspace.changed_on_disk(path));
        }
        Notified::WorkspaceDidChangeWorkspaceFolders => {
            let lsp::DidChangeWorkspaceFoldersParams { event } = from_value(parameters)?;
            let [added, removed]: [Vec<_>; 2] =
                [event.added, event.removed].map(|folders| folders.iter().filter_map(|it| path_of(&it.uri)).collect());
            workspace.change_folders(added, &removed);
        }
        _ => {}
    }
    Ok(())
}
