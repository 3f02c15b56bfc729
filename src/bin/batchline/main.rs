//! The `batchline` command.

mod cat;
mod ctf;
mod flags;
mod images;
mod index;
mod input;
mod inspect;
mod lengths;
mod print;
mod remote;
mod unread;
mod verify;

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Shows what a trainer would get from a set of files.
#[derive(Parser)]
#[command(name = "batchline", version)]
enum Command {
    /// Prints one JSON object for each record, in the order in which a trainer would get them
    Cat(cat::Options),
    /// Shows the fields, the counts, the lengths, and the padding that a sort pool would save
    Inspect(inspect::Options),
    /// Makes the indexes with which JSON Lines, tar and TFRecord files are read in any order
    Index(index::Options),
    /// Reads everything, and lists each bad record
    Verify(verify::Options),
}

fn main() -> ExitCode {
    // A worker's panic, such as a decoder's on a damaged file, comes back as an error that says more.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() == Some("main") {
            report(panic);
        }
    }));
    let outcome = match Command::try_parse() {
        Ok(Command::Cat(options)) => cat::run(&options),
        Ok(Command::Inspect(options)) => inspect::run(&options),
        Ok(Command::Index(options)) => index::run(&options),
        Ok(Command::Verify(options)) => verify::run(&options),
        Err(usage) => {
            let _closed = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed) => {
            tell(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Writes a line to standard error, which may be a closed pipe too.
fn tell(message: std::fmt::Arguments<'_>) {
    let line = flags::with_flags(message) + "\n";
    let _closed = io::Write::write_all(&mut io::stderr(), line.as_bytes());
}

fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// Reads an option such as `200M`.
fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_lowercase();
    let (digits, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().trim_end_matches(['i', 'b']);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == unit);
    let size = power.and_then(|power| digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)));
    size.ok_or("it must be a whole number of bytes, or of K, M, G or T")
}

/// A bar on standard error, if that is a terminal, which counts records or else the bytes of files.
fn progress(bytes: Option<u64>) -> ProgressBar {
    let template = match bytes {
        Some(_) => "{spinner} {bytes} of {total_bytes} {wide_bar} {elapsed}",
        None => "{spinner} {human_pos} records in {elapsed} {msg}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = bytes.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
