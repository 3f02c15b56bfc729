//! The `batchline` command.

mod cat;
mod ctf;
mod records;

use std::io;
use std::process::ExitCode;

use clap::Parser;

/// Shows what a trainer would get from a set of files.
#[derive(Parser)]
#[command(name = "batchline", version)]
enum Command {
    /// Prints one JSON object for each record, in the order in which a trainer would get them
    Cat(cat::Options),
}

fn main() -> ExitCode {
    let outcome = match Command::try_parse() {
        Ok(Command::Cat(options)) => cat::run(&options),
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
    let _closed = io::Write::write_all(&mut io::stderr(), format!("{message}\n").as_bytes());
}
