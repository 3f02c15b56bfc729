//! `batchline index`.

use batchline::reader::FileFormat;
use std::io::{self, Write};
use std::path::PathBuf;

use batchline::prelude::*;
use batchline::reader::{IndexFormat, Indexed, Value};
use clap::Args;

use crate::input::Input;
use crate::lengths::{length, no_length};
use crate::print::printable;
use crate::{counted, progress};

#[derive(Args)]
pub struct Options {
    /// Also store the length of this field: its bytes, or its values if it is a list
    #[arg(long, value_name = "FIELD")]
    lengths: Option<String>,
    /// Keep the indexes there [default: hidden beside the files, or else in ~/.cache/batchline]
    #[arg(long, value_name = "FOLDER")]
    index_folder: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
}

pub fn run(options: &Options) -> Result<(), BoxError> {
    let (files, format) = options.input.open()?;
    let format = match format {
        FileFormat::Jsonl => IndexFormat::Jsonl,
        FileFormat::Tfrecord => IndexFormat::TfRecord,
        FileFormat::Webdataset => IndexFormat::WebDataset,
        FileFormat::Text | FileFormat::Csv => {
            return Err("only JSON Lines, tar and TFRecord files can be indexed".into());
        }
        _ => return Err("this format is read in any order with no index".into()),
    };
    let files = options.index_folder.iter().fold(files, Files::index_folder).listed()?;
    let (bar, field) = (progress(Some(files.sizes()?.iter().sum())), options.lengths.clone());
    let advanced = bar.clone();
    let each = move |file: Files| {
        let bar = advanced.clone();
        index(file.index_progress(move |bytes| bar.inc(bytes)), format, field.as_deref())
    };
    for report in Pipeline::from_vec(files.each()?).par_map(Auto, each).replicated().blocking() {
        let report = printable(report??);
        bar.suspend(|| writeln!(io::stdout(), "{report}"))?;
    }
    bar.finish_and_clear();
    Ok(())
}

/// Indexes one file, and says where.
fn index(file: Files, format: IndexFormat, field: Option<&str>) -> Result<String, BoxError> {
    let path = file.paths()?.remove(0);
    let records: Indexed<Value> = match field {
        Some(field) => Indexed::open_with_lengths(file, format, field, |record: &Value| {
            record.get(field).and_then(length).unwrap_or(0)
        })?,
        None => Indexed::open(file, format)?,
    };
    let has_no_length = || !records.is_empty() && records.lengths().iter().all(|&len| len == 0);
    if let Some(field) = field.filter(|_| has_no_length()) {
        return Err(format!("{path:?}: {}", no_length(field)).into());
    }
    let kept = records.index_paths().flatten().next();
    let kept = kept.ok_or_else(|| {
        format!("{path:?}: its index cannot be kept: give another --index-folder, or if it is on a web server, have \
             that send an ETag or a time")
    })?;
    let count = counted(records.len() as u64, "record");
    Ok(format!("{}: {count} in {}", path.display(), kept.display()))
}
