//! The records of each format, as lines of JSON.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use batchline::prelude::*;
use clap::ValueEnum;
use serde_json::value::RawValue;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Each line is the field "text"
    Text,
    /// JSON Lines
    Jsonl,
    /// CNTK's text format; it needs --stream
    Ctf,
}

impl Format {
    /// The format that the extensions of all the files stand for.
    pub fn of(files: &[PathBuf]) -> Result<Self, String> {
        let unknown =
            |path| format!("{path:?}: its extension does not tell the format: give --format");
        let mut formats = files.iter().map(|path| Self::of_file(path).ok_or_else(|| unknown(path)));
        let first = formats.next().ok_or("there are no files")??;
        for (format, path) in formats.zip(&files[1..]) {
            if format? != first {
                return Err(format!(
                    "{:?} and {path:?} have different formats: read one kind at a time",
                    files[0]
                ));
            }
        }
        Ok(first)
    }

    fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        let mut extensions = name.split_once('.')?.1.rsplit('.');
        match extensions.find(|extension| !["gz", "gzip", "zst", "zstd"].contains(extension))? {
            "txt" | "text" => Some(Self::Text),
            "jsonl" | "ndjson" | "json" | "jl" => Some(Self::Jsonl),
            "ctf" => Some(Self::Ctf),
            _ => None,
        }
    }
}

pub fn text(files: Files, fields: Fields) -> Pipeline<String> {
    lines(files).try_par_map(Auto, move |text| {
        fields.print(&serde_json::json!({ "text": text }).to_string())
    })
}

pub fn json_lines(files: Files, fields: Fields) -> Pipeline<String> {
    // The raw text keeps the order of the fields and the digits of the numbers.
    jsonl::<Box<RawValue>>(files).try_par_map(Auto, move |record| fields.print(record.get()))
}

/// The fields to print, and whether each has been seen. None means all.
#[derive(Clone)]
pub struct Fields(Arc<Vec<(String, AtomicBool)>>);

impl Fields {
    pub fn new(names: &[String]) -> Self {
        let mut fields: Vec<(String, AtomicBool)> = Vec::new();
        for name in names.iter().map(|name| name.trim()) {
            if !name.is_empty() && fields.iter().all(|(known, _)| known != name) {
                fields.push((name.into(), false.into()));
            }
        }
        Self(Arc::new(fields))
    }

    pub fn never_seen(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, seen)| !seen.load(Relaxed)).map(|(name, _)| name)
    }

    /// The line to print for a JSON object.
    pub fn print(&self, record: &str) -> Result<String, BoxError> {
        self.select(record).map(printable)
    }

    /// A field that the record lacks is left out.
    fn select(&self, record: &str) -> Result<String, BoxError> {
        if !record.starts_with('{') {
            return Err("the record is not a JSON object; JSON Lines has one on each line, with no array around them".into());
        }
        if self.0.is_empty() {
            return Ok(record.into());
        }
        let values: HashMap<String, &RawValue> = serde_json::from_str(record)?;
        let member = |(name, seen): &(String, AtomicBool)| {
            let value = values.get(name)?;
            seen.store(true, Relaxed);
            Some(format!("{}:{value}", Json::from(name.as_str())))
        };
        Ok(format!("{{{}}}", self.0.iter().filter_map(member).collect::<Vec<_>>().join(",")))
    }
}

/// The same JSON with no character that a terminal would act on, or that some take for a line's end.
fn printable(json: String) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    // In UTF-8 each of those starts with one of these bytes, which are quicker to look for.
    if !json
        .bytes()
        .fold(false, |any, byte| any | (byte < 0x20) | matches!(byte, 0x7f | 0xc2 | 0xe2))
    {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        match c {
            // Valid JSON has these only between its values, and the others only inside strings.
            '\t' | '\r' => safe.push(' '),
            c if is_unsafe(c) => safe += &format!("\\u{:04x}", c as u32),
            c => safe.push(c),
        }
        safe
    })
}
