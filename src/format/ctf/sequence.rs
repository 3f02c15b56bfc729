//! The samples of one sequence of CTF: its lines in, a record out.

use std::any::Any;

use super::{Line, Text, is_space, quote, whole};
use crate::data::buffer::with_room;
use crate::data::element::{ElementType, Number, is_whole, typed};
use crate::data::{Element, Record, Samples, Sparse, Storage, StreamDescription, Tensor, volume};
use crate::error::{Result, require};
use crate::random::digest::Digest;

/// A stream to read.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub stream: StreamDescription,
    /// Its name in the file.
    pub label: String,
    dim: usize,
}

impl Wanted {
    pub fn new(stream: &StreamDescription, label: &str) -> Result<Self> {
        let is_fixed = stream.element_type().is_some() && stream.sample_shape().is_some();
        require!(is_fixed, "CTF needs a fixed type and shape, but the schema has {stream}")?;
        let is_name = !label.starts_with('#') && !label.contains([' ', '\t', '|', '\r', '\n']);
        require!(
            is_name && !label.is_empty(),
            "no stream can have the name \"{label}\" in a CTF file"
        )?;
        let dim = volume(stream.sample_shape().unwrap_or_default())?;
        require!(dim > 0, "the samples of {stream} have no values")?;
        Ok(Self { stream: stream.clone(), label: label.into(), dim })
    }
}

/// One of `[sign] digits ["." | ["." digits] [("e" | "E") [sign] digits]]`.
fn number<E: Element>(word: &[u8]) -> Result<E, String> {
    // Rust's parser also takes `inf`, `.5` and `5.e1`.
    let is_strict = matches!(word, [b'0'..=b'9', ..] | [b'+' | b'-', b'0'..=b'9', ..])
        && !word.windows(2).any(|pair| matches!(pair, [b'.', b'e' | b'E']));
    let text = str::from_utf8(word).ok().filter(|_| is_strict).unwrap_or_default();
    let value = match text.parse::<E>() {
        Ok(value) => Some(value)
            .filter(|value| !matches!(value.widen(), Number::Float(real) if real.is_infinite())),
        Err(_) => {
            let real: f64 = text.parse().map_err(|_| not_a_number(word))?;
            // An integer may be written as `3.0`.
            E::narrow(Number::Float(real)).filter(|_| is_whole(real))
        }
    };
    value.ok_or_else(|| format!("{} does not fit in {}", quote(word), E::TYPE))
}

fn not_a_number(word: &[u8]) -> String {
    let hint = match word {
        _ if word.contains(&b':') => ": a stream with \"index:value\" is sparse",
        _ if word.contains(&b',') || word.contains(&b';') => {
            ": CTF has spaces between numbers, and a decimal point"
        }
        [b'.', ..] | [b'-' | b'+', b'.', ..] => ": CTF needs a digit before the point",
        _ => "",
    };
    format!("{} is not a number{hint}", quote(word))
}

/// The parts of `index:value`.
fn sparse_entry(word: &[u8], dim: usize) -> Result<(usize, &[u8]), String> {
    let colon = word.iter().position(|&byte| byte == b':');
    match colon.and_then(|colon| Some((whole(&word[..colon])?, &word[colon + 1..]))) {
        Some((index, value)) if index < dim as u64 => Ok((index as usize, value)),
        Some((index, _)) => Err(format!("index {index} is not below the dimension, {dim}")),
        None => Err(format!("{} is not \"index:value\", as a sparse stream needs", quote(word))),
    }
}

/// One stream's samples so far, as the file has them: short dense ones are not yet padded.
struct Column {
    element: ElementType,
    /// A `Vec` of that type.
    values: Box<dyn Any + Send>,
    indices: Vec<usize>,
    offsets: Vec<usize>,
    /// The samples, bad ones included, and the last line that had one.
    written: usize,
    line: usize,
}

impl Column {
    /// Appends a sample, or else nothing.
    fn push<E: Element>(&mut self, wanted: &Wanted, numbers: &[u8]) -> Result<(), String> {
        let values: &mut Vec<E> =
            self.values.downcast_mut().expect("the caller has matched the type");
        let (before, dim) = (values.len(), wanted.dim);
        let mut words = numbers.split(is_space).filter(|word| !word.is_empty());
        let pushed = words.try_for_each(|word| {
            if wanted.stream.storage() == Storage::Sparse {
                let (index, value) = sparse_entry(word, dim)?;
                self.indices.push(index);
                values.push(number(value)?);
            } else {
                values.push(number(word)?);
                if values.len() - before > dim {
                    return Err(format!("there are more values than the dimension, {dim}"));
                }
            }
            Ok(())
        });
        if pushed.is_ok() {
            self.offsets.push(values.len());
        } else {
            values.truncate(before);
            self.indices.truncate(before);
        }
        pushed
    }

    fn finish<E: Element>(self, wanted: &Wanted) -> Result<Samples> {
        let mut values: Vec<E> = *self.values.downcast().expect("the caller has matched the type");
        let shape =
            [&[self.offsets.len() - 1], wanted.stream.sample_shape().unwrap_or_default()].concat();
        if wanted.stream.storage() == Storage::Sparse {
            return Sparse::new(shape, self.offsets, self.indices, values).map(Samples::Sparse);
        }
        if values.len() < volume(&shape)? {
            let short = std::mem::replace(&mut values, with_room(volume(&shape)?)?);
            for ends in self.offsets.windows(2) {
                values.extend_from_slice(&short[ends[0]..ends[1]]);
                values.resize(values.len() + wanted.dim - (ends[1] - ends[0]), E::default());
            }
        }
        Tensor::new(shape, values).map(Samples::Dense)
    }
}

/// The good samples of one sequence, with a column for each wanted stream.
pub(crate) struct Sequence {
    columns: Vec<Column>,
    /// The lines that have a sample of some wanted stream.
    pub lines: usize,
    /// Of the text of all the lines.
    pub digest: Digest,
    /// The bad lines and samples, each with its line's number from 0.
    pub faults: Vec<(u64, String)>,
}

impl Sequence {
    pub(super) fn of(streams: &[Wanted], text: &Text) -> Self {
        let column = |wanted: &Wanted| {
            let element = wanted.stream.element_type().expect("a wanted stream has a type");
            let values: Box<dyn Any + Send> = typed!(element, E => Box::new(Vec::<E>::new()));
            Column { element, values, indices: Vec::new(), offsets: vec![0], written: 0, line: 0 }
        };
        let columns = streams.iter().map(column).collect();
        let mut sequence =
            Self { columns, lines: 0, digest: Digest::default(), faults: Vec::new() };
        for (number, line) in text.lines() {
            match line {
                Ok(line) => sequence.add(streams, &line, number),
                Err(fault) => sequence.faults.push((number, fault)),
            }
        }
        sequence
    }

    fn add(&mut self, streams: &[Wanted], line: &Line<'_>, number: u64) {
        self.digest = self.digest.bytes(line.body);
        let count = self.lines + 1;
        for (name, numbers) in line.samples() {
            let Some(at) = streams.iter().position(|wanted| wanted.label.as_bytes() == name) else {
                let fault = "a stream's name must follow \"|\", with no space between";
                self.faults.extend(name.is_empty().then(|| (number, fault.into())));
                continue;
            };
            let (wanted, column) = (&streams[at], &mut self.columns[at]);
            let pushed = if column.line == count {
                Err("it comes twice on the line".into())
            } else {
                (self.lines, column.line, column.written) = (count, count, column.written + 1);
                typed!(column.element, E => column.push::<E>(wanted, numbers))
            };
            if let Err(fault) = pushed {
                self.faults.push((number, format!("stream \"{}\": {fault}", wanted.label)));
            }
        }
    }

    /// For each wanted stream, how many samples the lines have, bad ones included.
    pub fn written(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.written)
    }

    /// For each wanted stream, how many good samples there are.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.offsets.len() - 1)
    }

    /// About how much memory the record takes. It decides the chunks, and so a seed's order.
    pub fn bytes(&self, streams: &[Wanted]) -> usize {
        const STREAM: usize = 128;
        const INDEX: usize = 8;
        let each = streams.iter().zip(&self.columns).map(|(wanted, column)| {
            let (samples, element) = (column.offsets.len(), column.element.size());
            STREAM.saturating_add(match wanted.stream.storage() {
                Storage::Dense => wanted.dim.saturating_mul(element * (samples - 1)),
                Storage::Sparse => column.indices.len() * (element + INDEX) + samples * INDEX,
            })
        });
        each.fold(0, usize::saturating_add)
    }

    pub fn finish(self, streams: &[Wanted]) -> Result<Record> {
        let each = streams.iter().zip(self.columns).map(|(wanted, column)| {
            let samples = typed!(column.element, E => column.finish::<E>(wanted))?;
            Ok((wanted.stream.name.clone(), samples))
        });
        each.collect::<Result<_>>().map(Record)
    }
}
