//! `batchline verify`.

use std::io::{self, Write};

use batchline::prelude::*;
use clap::Args;

use crate::flags::with_flags;
use crate::input::Input;
use crate::{counted, images, progress, tell, unread};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    input: Input,
}

pub fn run(options: &Options) -> Result<(), BoxError> {
    let (bar, (files, format)) = (progress(None), options.input.open()?);
    let (records, skipped) = options.input.read(files, format, false, u64::MAX)?;
    // A closed pipe must not pass for success.
    let list = |bad: &dyn std::fmt::Display| {
        bar.suspend(|| writeln!(io::stdout(), "{}", with_flags(bad)))
            .map_err(|error| format!("there are bad records, which cannot be listed: {error}"))
    };
    skipped.first.iter().try_for_each(|bad| list(bad))?;
    if skipped.count > skipped.first.len() as u64 {
        list(&format_args!("and {} more", skipped.count - skipped.first.len() as u64))?;
    }
    let (mut good, mut bad, mut first) = (0, skipped.count, skipped.first.into_iter().next());
    let mut records =
        records.try_par_map(Auto, |record| images::check(&record.into())).replicated().blocking();
    for record in records.by_ref() {
        match record {
            Ok(()) => good += 1,
            Err(failure) if failure.is_fatal() => return Err(failure.into()),
            Err(error) => {
                bad += 1;
                list(&error)?;
                first.get_or_insert_with(|| error.to_string());
                bar.set_message(format!("({bad} bad)"));
            }
        }
        bar.inc(1);
    }
    bar.finish_and_clear();
    let stats = records.stats();
    let notes = unread::files(&stats) + &unread::blank_rows(&stats, format);
    if bad == 0 {
        return Ok(writeln!(io::stdout(), "{notes}{}, none bad", counted(good, "record"))?);
    }
    // Standard output is only the list of bad records.
    notes.lines().for_each(|note| tell(format_args!("{note}")));
    let (bad, first) = (counted(bad, "bad record"), first.unwrap_or_default());
    Err(format!("{bad}, and {good} good; the first: {first}").into())
}
