import * as vscode from "vscode";
import { LanguageClient, type Location } from "vscode-languageclient/node";

const SELECT_COMMAND = "admitlint.select";

let client: LanguageClient | undefined;
/** Starts and stops take turns, so that two quick changes of a setting leave one server. */
let lastTurn = Promise.resolve();

export function activate(context: vscode.ExtensionContext): Promise<void> {
  const output = vscode.window.createOutputChannel("admitlint", { log: true });
  const restart = () => (lastTurn = lastTurn.then(stop).then(() => start(output)));
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("admitlint.restart", restart),
    vscode.commands.registerCommand(SELECT_COMMAND, select),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("admitlint")) {
        void restart();
      }
    }),
  );
  return restart();
}

export function deactivate(): Promise<void> {
  return lastTurn.then(stop);
}

async function start(outputChannel: vscode.LogOutputChannel): Promise<void> {
  const settings = vscode.workspace.getConfiguration("admitlint");
  const command = settings.get("path", "admitlint");
  const args = ["server", ...settings.get<string[]>("arguments", [])];
  // By name and not by language, because other extensions claim YAML files for languages of their own.
  const patterns = ["**/*.{yaml,yml,json}", "**/*.{yaml,yml,json}.*", "**/{lint.toml,Kustomization}"];
  client = new LanguageClient(
    "admitlint",
    { command, args },
    {
      documentSelector: patterns.map((pattern) => ({ scheme: "file", pattern })),
      initializationOptions: { selectCommand: SELECT_COMMAND },
      outputChannel,
    },
  );
  try {
    await client.start();
  } catch {
    client = undefined;
    void vscode.window.showErrorMessage(`Can't run "${command}". Install admitlint, or set admitlint.path.`);
  }
}

async function stop(): Promise<void> {
  const stopping = client;
  client = undefined;
  // A server that has already ended can't be asked to.
  await stopping?.dispose().catch(() => undefined);
}

/** Selects the reason or the date that a code action has left for a person to fill in. */
async function select(location: Location): Promise<void> {
  if (client) {
    const { uri, range } = client.protocol2CodeConverter.asLocation(location);
    await vscode.window.showTextDocument(uri, { selection: range });
  }
}
