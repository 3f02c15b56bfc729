//! The options that say what to read, and the records of any format.

use batchline::reader::FileFormat;
use std::path::PathBuf;

use batchline::data::{Record, StreamDescription, Value};
use batchline::prelude::*;
use batchline::reader::{self, WholeFiles};
use clap::Args;

use crate::{ctf, remote, size};

#[derive(Args)]
pub struct Input {
    /// Files, folders, globs, brace ranges or URLs; plain, or gzip, zstd, xz, bzip2 or lz4
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The files' format [default: from their extension]
    #[arg(long, value_name = "F", ignore_case = true)]
    format: Option<FileFormat>,
    /// Read only these fields
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,

    /// The encoding of text, by its WHATWG label, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", help_heading = "Formats")]
    encoding: Option<String>,
    /// CSV's delimiter, or "tab" [default: whichever of , ; tab and | fits]
    #[arg(long, value_name = "C", value_parser = delimiter, help_heading = "Formats")]
    delimiter: Option<char>,
    /// CSV has no header; its columns are f0, f1, ...
    #[arg(long, help_heading = "Formats")]
    no_header: bool,
    /// CSV has a header, even if it looks like data
    #[arg(long, conflicts_with = "no_header", help_heading = "Formats")]
    header: bool,
    /// Each row of CSV starts with a name that has no cell in the header, as in R; it is f0
    #[arg(long, conflicts_with = "no_header", help_heading = "Formats")]
    row_names: bool,
    /// Rows of CSV that are one cell longer than the header are bad records
    #[arg(long, conflicts_with = "row_names", help_heading = "Formats")]
    no_row_names: bool,
    /// Pass over this many lines above CSV's header [default: those that look like titles]
    #[arg(long, value_name = "N", help_heading = "Formats")]
    skip_lines: Option<usize>,
    /// Leave out this many rows below CSV's header, such as one of units
    #[arg(long, value_name = "N", conflicts_with = "no_header", help_heading = "Formats")]
    skip_below_header: Option<usize>,
    /// Leave out CSV's rows of totals
    #[arg(long, help_heading = "Formats")]
    totals: bool,
    /// A last row that looks like totals is data
    #[arg(long, conflicts_with = "totals", help_heading = "Formats")]
    no_totals: bool,
    /// Quotes are ordinary characters in CSV
    #[arg(long, help_heading = "Formats")]
    no_quotes: bool,
    /// Quotes are special, even where they join lines of TSV that look like whole rows
    #[arg(long, conflicts_with = "no_quotes", help_heading = "Formats")]
    quotes: bool,
    /// The character that escapes a quote in CSV, such as Spark's backslash
    #[arg(long, value_name = "C", help_heading = "Formats")]
    escape: Option<char>,
    /// Read Parquet's INT96 timestamps as nanoseconds, and not as microseconds
    #[arg(long, help_heading = "Formats")]
    int96_nanoseconds: bool,
    /// Give TFRecord payloads as they are, in the field "record"
    #[arg(long, help_heading = "Formats")]
    raw: bool,
    /// One stream of a CTF file; repeat the option for each
    #[arg(long = "stream", value_name = "NAME:dense|sparse:DIM", value_parser = ctf::stream, help_heading = "Formats")]
    streams: Vec<StreamDescription>,

    /// The longest record, such as 200M [default: 64M]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_record_bytes: Option<u64>,
    /// The largest Parquet row group or Arrow batch [default: 2G]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_group_bytes: Option<u64>,
    /// The deepest nesting [default: 127]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    max_depth: Option<usize>,

    #[command(flatten)]
    remote: remote::Options,
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    match &*text.to_lowercase() {
        "tab" | "\\t" => Ok('\t'),
        _ => text.parse().map_err(|_| "it must be one character, or \"tab\""),
    }
}

/// What is given of a format that finds its bad records on opening: their number, and the first few.
#[derive(Default)]
pub struct Skipped {
    pub count: u64,
    pub first: Vec<String>,
}

impl Input {
    /// The fields that were asked for, each once.
    pub fn fields(&self) -> Vec<String> {
        let mut fields = Vec::<String>::new();
        for name in self.fields.iter().map(|name| name.trim()) {
            if !name.is_empty() && fields.iter().all(|known| known != name) {
                fields.push(name.into());
            }
        }
        fields
    }

    /// The files with their options, and their format.
    pub fn open(&self) -> Result<(Files, FileFormat), BoxError> {
        let either = |yes: bool, no: bool| (yes || no).then_some(yes);
        let (header, quotes) =
            (either(self.header, self.no_header), either(self.quotes, self.no_quotes));
        let row_names = either(self.row_names, self.no_row_names);
        let totals = either(self.totals, self.no_totals);
        let bytes = |size: Option<u64>| size.map(|size| size as usize);
        let fields = Some(self.fields()).filter(|fields| !fields.is_empty());
        let mut files = Files::new(&self.paths).remote(self.remote.remote()?);
        files = files.int96_nanoseconds(self.int96_nanoseconds);
        files = self.encoding.iter().fold(files, Files::encoding);
        files = header.into_iter().fold(files, Files::csv_header);
        files = row_names.into_iter().fold(files, Files::csv_row_names);
        files = self.escape.into_iter().fold(files, Files::csv_escape);
        files = quotes.into_iter().fold(files, Files::csv_quotes);
        files = totals.into_iter().fold(files, Files::csv_totals);
        files = self.skip_below_header.into_iter().fold(files, Files::csv_skip_below_header);
        files = self.delimiter.into_iter().fold(files, Files::csv_delimiter);
        files = self.skip_lines.into_iter().fold(files, Files::csv_skip_lines);
        files = bytes(self.max_record_bytes).into_iter().fold(files, Files::max_record_bytes);
        files = bytes(self.max_group_bytes).into_iter().fold(files, Files::max_group_bytes);
        files = self.max_depth.into_iter().fold(files, Files::max_depth);
        files = fields.into_iter().fold(files, Files::columns).listed()?;
        let format = match self.format {
            Some(format) => format,
            None => FileFormat::of(&files.paths()?)?,
        };
        let for_csv = self.delimiter.or(self.escape).is_some()
            || self.skip_lines.or(self.skip_below_header).is_some()
            || quotes.or(totals).or(header).or(row_names).is_some();
        let is_text = matches!(
            format,
            FileFormat::Text | FileFormat::Jsonl | FileFormat::Csv | FileFormat::Ctf
        );
        let misuse = if self.encoding.is_some() && !is_text {
            "--encoding is for text, JSON, CSV and CTF files"
        } else if for_csv && format != FileFormat::Csv {
            "--delimiter, --escape and the options on headers, totals and quotes are for CSV files: add --format csv"
        } else if self.raw && format != FileFormat::Tfrecord {
            "--raw is for TFRecord files: add --format tfrecord"
        } else if !self.streams.is_empty() && format != FileFormat::Ctf {
            "--stream is for CTF files: add --format ctf"
        } else {
            return Ok((files, format));
        };
        Err(misuse.into())
    }

    /// Every record, as its fields. Formats that are read by index come in a random order if `shuffled`.
    pub fn read(
        &self,
        files: Files,
        format: FileFormat,
        shuffled: bool,
        max_errors: u64,
    ) -> Result<(Pipeline<Record<Value>>, Skipped), BoxError> {
        let order = |len| if shuffled { sampler::random(len) } else { sampler::sequential(len) };
        let one = |name: &str, value| Record::from_iter([(name, value)]);
        let records = match format {
            FileFormat::Text => lines(files).map(move |text| one("text", Value::Text(text))),
            FileFormat::Jsonl => jsonl(files),
            FileFormat::Csv => reader::csv(files),
            FileFormat::Parquet => reader::parquet(files),
            FileFormat::Arrow => reader::arrow(files),
            FileFormat::Webdataset => reader::webdataset(files),
            FileFormat::Tfrecord if self.raw => {
                reader::tfrecord_raw(files).map(move |bytes| one("record", Value::Bytes(bytes)))
            }
            FileFormat::Tfrecord => reader::tfrecord(files),
            FileFormat::Npy | FileFormat::Idx => {
                reader::arrays(files).try_par_map(Auto, |row| row.to_record())
            }
            FileFormat::Files => {
                let all = WholeFiles::open(files)?;
                order(all.len()).fetch(all, Auto).map(move |file| {
                    let path = Value::Text(file.path().to_string_lossy().into());
                    one("path", path).with("bytes", Value::Bytes(file.bytes().clone()))
                })
            }
            FileFormat::Ctf => {
                let all = ctf::open(files, &self.streams, max_errors)?;
                let (count, first) = (all.skipped(), all.skipped_errors());
                let skipped =
                    Skipped { count, first: first.iter().map(ToString::to_string).collect() };
                let records = order(all.len()).fetch(all, Auto).map(|record| {
                    record.into_iter().map(|(name, samples)| (name, samples.into())).collect()
                });
                return Ok((records, skipped));
            }
            other => return Err(format!("the command cannot read {other:?}").into()),
        };
        Ok((records, Skipped::default()))
    }
}
