use std::path::Path;
use std::process::Command;

use super::*;
use crate::common::{Run, repository_path};

/// With the settings exactly as the manual gives them.
#[test]
#[ignore = "needs nvim"]
fn neovim_opens_edits_saves_and_fixes() {
    let manual = std::fs::read_to_string(repository_path("docs/editors.md")).unwrap();
    let settings = manual.split("```lua\n").nth(1).unwrap().split("```").next().unwrap();
    let home = Sandbox::with(&[("init.lua", settings)]);
    let sandbox = Sandbox::with(&[("my policies/lint.toml", ""), ("my policies/policy.yaml", POLICY)]);
    let exception = EXCEPTION.replace("[host-network]", "['é😀*', host-network]").replace('\n', "\r\n");
    sandbox.write("my policies/exception.yaml", &exception);

    let binaries = Path::new(env!("CARGO_BIN_EXE_admitlint")).parent().unwrap().to_owned();
    let path = std::env::var_os("PATH").unwrap();
    let mut nvim = Command::new("nvim");
    nvim.env("PATH", std::env::join_paths([binaries].into_iter().chain(std::env::split_paths(&path))).unwrap());
    nvim.envs(["CONFIG", "DATA", "STATE", "CACHE"].map(|it| (format!("XDG_{it}_HOME"), home.path())));
    nvim.args(["--headless", "-n", "-u"]).arg(home.path().join("init.lua"));
    nvim.arg("-l").arg(repository_path("tests/server/neovim.lua")).current_dir(sandbox.path().join("my policies"));
    let run = Run::of(&mut nvim, b"");

    assert_eq!(run.code, 0, "{}", run.stderr);
    assert_eq!(sandbox.read("my policies/policy.yaml"), renamed_rule());
    assert_eq!(sandbox.read("my policies/exception.yaml"), exception.replace(" host-network]", " host-networks]"));
}
