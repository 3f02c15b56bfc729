//! Running the examples as their users do.
#![allow(dead_code, reason = "each test program uses some of them")]

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use serde_json::Value;

/// Builds an example with the features of this test, and returns its path.
pub fn example(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--message-format=json", "--example", name]);
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // Any other set would build the library once more.
    cargo.args(
        cfg!(all(feature = "cli", feature = "tokenizer", feature = "azure"))
            .then_some("--all-features"),
    );
    cargo.args(cfg!(feature = "tokenizer").then_some("--features=tokenizer"));
    let messages = json_lines(&succeeded(cargo.output().unwrap()));
    messages.iter().rev().find_map(|message| message["executable"].as_str()).unwrap().into()
}

/// What a program printed, after checking that it succeeded.
#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A program's message, after checking that it failed with status 1 and no panic.
#[track_caller]
pub fn failed(output: Output) -> String {
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(!message.contains("panicked"), "{message}");
    message
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Waits until a running program has written `count` lines to `log`.
pub fn wait_for_lines(log: &Path, count: usize) {
    let began = Instant::now();
    while std::fs::read_to_string(log).map_or(0, |text| text.matches('\n').count()) < count {
        assert!(began.elapsed() < Duration::from_secs(300), "{log:?} stopped growing");
        std::thread::sleep(Duration::from_millis(5));
    }
}
