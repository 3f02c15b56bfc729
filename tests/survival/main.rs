//! Kills, a full disk, few file handles, forks and long use. Each test starts itself again as the victim.
#![cfg(target_os = "linux")]

#[path = "../common/mod.rs"]
mod common;
mod fork;
mod load;
#[cfg(feature = "http")]
#[path = "../storage/server.rs"]
#[allow(dead_code, reason = "the tests of storage use the rest")]
mod server;
mod writes;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const FOLDER: &str = "BATCHLINE_VICTIM_FOLDER";

/// The folder to work in, if this process is the victim.
fn as_victim() -> Option<PathBuf> {
    std::env::var_os(FOLDER).map(Into::into)
}

/// The running test in a process of its own, after some commands of the shell.
fn victim(limits: &str, folder: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("{limits}\nexec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap());
    shell.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    shell.env(FOLDER, folder).stdout(Stdio::piped());
    shell
}

/// Runs the victim to its end, and passes on what it printed.
#[track_caller]
fn survives(limits: &str, folder: &Path) {
    let output = victim(limits, folder).output().unwrap();
    let [said, complained] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success() && said.contains("1 passed"), "{said}{complained}");
    eprint!("{complained}");
}

/// A size that the environment can raise, for a longer run.
fn amount(variable: &str, usual: usize) -> usize {
    std::env::var(variable).map_or(usual, |text| text.parse().unwrap())
}
