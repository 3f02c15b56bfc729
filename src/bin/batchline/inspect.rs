//! `batchline inspect`.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use batchline::data::{Record, Value};
use batchline::prelude::*;
use clap::Args;
use indicatif::HumanBytes;

use crate::input::Input;
use crate::lengths::{Lengths, length, no_length};
use crate::print::printable;
use crate::{counted, progress, tell, unread};

/// Records with ever new keys should not fill the memory, or the terminal.
const MOST_FIELDS: usize = 200;
const MOST_TYPES: usize = 8;

#[derive(Args)]
pub struct Options {
    /// Measure this field [default: the one with the most bytes or values]
    #[arg(long, value_name = "FIELD")]
    lengths: Option<String>,
    /// Measure text in the tokens of this tokenizer.json, and not in bytes
    #[cfg(feature = "tokenizer")]
    #[arg(long, value_name = "FILE", requires = "lengths")]
    tokenizer: Option<std::path::PathBuf>,
    /// The records in a batch, for the padding
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    batch: u16,
    /// Look at only this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Shuffle as cat does, which is how a trainer's batches would be padded
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    input: Input,
}

/// What one record shows of a field: its name, its type and its length.
type Glance = (String, String, Option<usize>);

#[derive(Default)]
struct Field {
    name: String,
    types: BTreeSet<String>,
    present: u64,

    lengths: Lengths,
}

/// A list has the type of its first value that is not null. A tensor shows as lists of its element type.
fn type_of(value: &Value) -> String {
    match value {
        Value::Bool(_) => "bool".into(),
        Value::Integer(_) => "integer".into(),
        Value::Float(_) => "float".into(),
        Value::Text(_) => "text".into(),
        Value::Bytes(_) => "bytes".into(),
        Value::List(values) => {
            let first = values.iter().find(|value| **value != Value::Null);
            format!("[{}]", first.map(type_of).unwrap_or_default())
        }
        Value::Fields(fields) => {
            let names: Vec<_> = fields.iter().take(MOST_TYPES).map(|(name, _)| &**name).collect();
            let more = if fields.len() > MOST_TYPES { ", ..." } else { "" };
            format!("{{{}{more}}}", names.join(", "))
        }
        Value::Tensor(tensor) => {
            let axes = tensor.shape().len();
            format!("{}{}{}", "[".repeat(axes), tensor.element_type(), "]".repeat(axes))
        }
        _ => "null".into(),
    }
}

fn glances(
    options: &Options,
    records: Pipeline<Record<Value>>,
) -> Result<Pipeline<Vec<Glance>>, BoxError> {
    #[cfg(feature = "tokenizer")]
    let tokenizer = options.tokenizer.as_ref().map(Tokenizer::from_file).transpose()?;
    #[cfg(not(feature = "tokenizer"))]
    let tokenizer = None::<Tokenizer>;
    let (wanted, measured) = (options.input.fields(), options.lengths.clone());
    Ok(records.try_par_map(Auto, move |record| -> Result<_, BoxError> {
        let glance = |(name, value): (String, Value)| {
            let tokenizer = tokenizer.as_ref().filter(|_| measured.as_ref() == Some(&name));
            let len = match (&value, tokenizer) {
                (Value::Text(text), Some(tokenizer)) => Some(tokenizer.encode(text)?.len()),
                _ => length(&value),
            };
            Ok((name, type_of(&value), len))
        };
        let fields = record.into_iter().map(|(name, value)| (name.to_string(), value));
        fields.filter(|(name, _)| wanted.is_empty() || wanted.contains(name)).map(glance).collect()
    }))
}

pub fn run(options: &Options) -> Result<(), BoxError> {
    let (bar, (files, format)) = (progress(None), options.input.open()?);
    let sizes = files.sizes()?;
    let (records, skipped) = options.input.read(files, format, options.seed.is_some(), u64::MAX)?;
    let mut records = glances(options, records)?;
    if let Some(seed) = options.seed {
        records = records.shuffle(10_000).seed(seed);
    }
    let (mut good, mut bad, mut first_bad) = (0, skipped.count, skipped.first.into_iter().next());
    let (mut fields, mut places) = (Vec::<Field>::new(), HashMap::new());
    let mut records = records.take(options.limit.unwrap_or(u64::MAX)).replicated().blocking();
    for record in records.by_ref() {
        bar.inc(1);
        let record = match record {
            Ok(record) => record,
            Err(failure) if failure.is_fatal() => return Err(failure.into()),
            Err(error) => {
                bad += 1;
                first_bad.get_or_insert_with(|| error.to_string());
                continue;
            }
        };
        good += 1;
        for (name, of, len) in record {
            if !places.contains_key(&name)
                && (fields.len() < MOST_FIELDS || options.lengths.as_ref() == Some(&name))
            {
                places.insert(name.clone(), fields.len());
                let lengths = Lengths::new(options.batch.into());
                fields.push(Field { name: name.clone(), lengths, ..Field::default() });
            }
            let Some(field) = places.get(&name).map(|&at| &mut fields[at]) else { continue };
            field.present += u64::from(of != "null");
            field.types.extend((of != "null" && field.types.len() < MOST_TYPES).then_some(of));

            len.into_iter().for_each(|len| field.lengths.add(len));
        }
    }
    bar.finish_and_clear();

    let (mut out, size) = (io::stdout().lock(), HumanBytes(sizes.iter().sum()));
    let some = if options.limit == Some(good) { "the first " } else { "" };
    let (files, count) = (counted(sizes.len() as u64, "file"), counted(good, "record"));
    writeln!(out, "{files}, {size}; {some}{count}, and {bad} bad")?;
    let stats = records.stats();
    write!(out, "{}", unread::files(&stats))?;
    // A reader is ahead of the last record that a limit lets through.
    if options.limit.is_none_or(|limit| good + bad < limit) {
        write!(out, "{}", unread::blank_rows(&stats, format))?;
    }
    write_fields(&fields, good, &mut out)?;
    let mut measurable = fields.into_iter().filter(|field| field.lengths.sum > 0);
    let measured = match &options.lengths {
        Some(name) => {
            Some(measurable.find(|field| field.name == *name).ok_or_else(|| no_length(name))?)
        }
        None => measurable.max_by_key(|field| field.lengths.sum),
    };
    if let Some(field) = measured {
        field.lengths.write(&format!("lengths of {:?}", field.name), &mut out)?;
    }
    match first_bad {
        Some(bad) if good == 0 => return Err(bad.into()),
        Some(bad) => {
            tell(format_args!("the first bad record (`batchline verify` lists all): {bad}"))
        }
        None => {}
    }
    Ok(())
}

fn write_fields(fields: &[Field], records: u64, out: &mut impl Write) -> io::Result<()> {
    let width = fields.iter().map(|field| field.name.chars().count()).fold(5, usize::max).min(40);
    writeln!(out, "\n{:width$}  present  type", "field")?;
    for Field { name, types, present, .. } in fields {
        // An empty list adds nothing to what full ones show.
        let is_telling = |of: &&String| {
            *of != "[]" || types.iter().filter(|other| other.starts_with('[')).count() == 1
        };
        let types = types.iter().filter(is_telling).cloned().collect::<Vec<_>>().join(" or ");
        let share = (1000 * present / records.max(1)) as f64 / 10.0;
        let line = printable(format!("{name:width$}  {share:>6.1}%  {types}"));
        writeln!(out, "{}", line.trim_end())?;
    }
    if fields.len() >= MOST_FIELDS {
        writeln!(out, "(only the first {MOST_FIELDS} fields are shown)")?;
    }
    Ok(())
}
