//! CNTK's text format: the lines of one sequence in, a record out.

use std::any::Any;

use crate::data::buffer::with_room;
use crate::data::element::{ElementType, Number, typed};
use crate::data::{Element, Record, Samples, Sparse, Storage, StreamDescription, Tensor, volume};
use crate::error::{Error, Result};
use crate::random::digest::Digest;

/// How much of a bad word an error quotes.
const QUOTED: usize = 40;

/// A stream to read.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub stream: StreamDescription,
    /// Its name in the file.
    pub label: String,
    dim: usize,
}

impl Input {
    pub fn new(stream: &StreamDescription, label: &str) -> Result<Self> {
        let (Some(_), Some(shape)) = (stream.element_type(), stream.sample_shape()) else {
            return Err(Error::setup(format!(
                "CTF needs a fixed type and shape, but the schema has {stream}"
            )));
        };
        if label.is_empty()
            || label.starts_with('#')
            || label.contains([' ', '\t', '|', '\r', '\n'])
        {
            return Err(Error::setup(format!(
                "no stream can have the name \"{label}\" in a CTF file"
            )));
        }
        match volume(shape)? {
            0 => Err(Error::setup(format!("the samples of {stream} have no values"))),
            dim => Ok(Self { stream: stream.clone(), label: label.into(), dim }),
        }
    }
}

/// A line that holds an id or samples.
pub(crate) struct Line<'a> {
    pub id: Option<u64>,
    /// All that follows the first `|`.
    body: &'a [u8],
}

impl<'a> Line<'a> {
    /// `None` for a line of comments alone. `text` may still have its ending.
    pub fn parse(text: &'a [u8]) -> Result<Option<Self>, String> {
        // On any line, since files that were joined each bring their own.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii();
        let Some(bar) = memchr::memchr(b'|', text) else {
            return Err(match text {
                [] => "the line is blank, which CTF does not allow".into(),
                _ => format!("{} has no \"|\", with which each sample of CTF starts", quote(text)),
            });
        };
        let id = match text[..bar].trim_ascii_end() {
            [] => None,
            id => Some(whole(id).ok_or_else(|| format!("{} is not a sequence's id", quote(id)))?),
        };
        let line = Self { id, body: &text[bar + 1..] };
        Ok((id.is_some() || line.has_samples()).then_some(line))
    }

    pub fn has_samples(&self) -> bool {
        self.samples().next().is_some()
    }

    /// Each sample's name and numbers.
    pub fn samples(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let parts = self.body.split(|&byte| byte == b'|').filter(|part| !part.starts_with(b"#"));
        parts.map(|part| part.split_at(part.iter().position(is_space).unwrap_or(part.len())))
    }
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(crate) fn quote(text: &[u8]) -> String {
    let more = if text.len() > QUOTED { "..." } else { "" };
    format!("\"{}{more}\"", String::from_utf8_lossy(&text[..text.len().min(QUOTED)]))
}

fn whole(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &byte: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

/// Whether `word` is `[sign] digits ["." | ["." digits] [("e" | "E") [sign] digits]]`. Rust's own
/// parser takes more, such as `inf`.
fn is_number(word: &[u8]) -> bool {
    fn after_digits(text: &[u8]) -> Option<&[u8]> {
        let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| &text[count..])
    }
    fn after_signed(text: &[u8]) -> Option<&[u8]> {
        after_digits(if let [b'+' | b'-', rest @ ..] = text { rest } else { text })
    }
    let rest = match after_signed(word) {
        Some([b'.']) => return true,
        Some([b'.', fraction @ ..]) => after_digits(fraction),
        rest => rest,
    };
    match rest {
        Some([b'e' | b'E', exponent @ ..]) => after_signed(exponent) == Some(&[]),
        rest => rest == Some(&[]),
    }
}

fn number<E: Element>(word: &[u8]) -> Result<E, String> {
    let Some(text) = std::str::from_utf8(word).ok().filter(|_| is_number(word)) else {
        let hint = match word {
            _ if word.contains(&b':') => ": a stream with \"index:value\" is sparse",
            _ if word.contains(&b',') || word.contains(&b';') => {
                ": CTF has spaces between numbers, and a decimal point"
            }
            [b'.', ..] | [b'-' | b'+', b'.', ..] => ": CTF needs a digit before the point",
            _ => "",
        };
        return Err(format!("{} is not a number{hint}", quote(word)));
    };
    // An integer may be written as `3.0`, as far as a float holds it exactly.
    let is_exact = |real: &f64| real.fract() == 0.0 && real.abs() < (1u64 << 53) as f64;
    let value =
        text.parse().ok().or_else(|| E::narrow(Number::Float(text.parse().ok().filter(is_exact)?)));
    let value = value
        .filter(|value: &E| !matches!(value.widen(), Number::Float(real) if real.is_infinite()));
    value.ok_or_else(|| format!("{} does not fit in {}", quote(word), E::TYPE))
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
    fn push<E: Element>(&mut self, input: &Input, numbers: &[u8]) -> Result<(), String> {
        let values: &mut Vec<E> =
            self.values.downcast_mut().expect("the caller has matched the type");
        let (before, dim) = (values.len(), input.dim);
        let mut words = numbers.split(is_space).filter(|word| !word.is_empty());
        let pushed = words.try_for_each(|word| {
            if input.stream.storage() == Storage::Dense {
                let value = number(word)?;
                if values.len() - before == dim {
                    return Err(format!("there are more values than the dimension, {dim}"));
                }
                values.push(value);
                return Ok(());
            }
            let colon = word.iter().position(|&byte| byte == b':');
            match colon.and_then(|colon| Some((whole(&word[..colon])?, &word[colon + 1..]))) {
                None => {
                    return Err(format!(
                        "{} is not \"index:value\", as a sparse stream needs",
                        quote(word)
                    ));
                }
                Some((index, _)) if index >= dim as u64 => {
                    return Err(format!("index {index} is not below the dimension, {dim}"));
                }
                Some((index, value)) => {
                    values.push(number(value)?);
                    self.indices.push(index as usize);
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

    fn finish<E: Element>(self, input: &Input) -> Result<Samples> {
        let mut values: Vec<E> = *self.values.downcast().expect("the caller has matched the type");
        let shape =
            [&[self.offsets.len() - 1], input.stream.sample_shape().unwrap_or_default()].concat();
        if input.stream.storage() == Storage::Sparse {
            return Sparse::new(shape, self.offsets, self.indices, values).map(Samples::Sparse);
        }
        if values.len() < volume(&shape)? {
            let short = std::mem::replace(&mut values, with_room(volume(&shape)?)?);
            for ends in self.offsets.windows(2) {
                values.extend_from_slice(&short[ends[0]..ends[1]]);
                values.resize(values.len() + input.dim - (ends[1] - ends[0]), E::default());
            }
        }
        Tensor::new(shape, values).map(Samples::Dense)
    }
}

/// The lines of one sequence, as they are added.
pub(crate) struct Sequence<'a> {
    inputs: &'a [Input],
    columns: Vec<Column>,
    /// The lines that have a sample of some input.
    pub lines: usize,
    /// Of the text of all the lines.
    pub digest: Digest,
}

impl<'a> Sequence<'a> {
    pub fn new(inputs: &'a [Input]) -> Self {
        let column = |input: &Input| {
            let element = input.stream.element_type().expect("an input has a type");
            let values: Box<dyn Any + Send> = typed!(element, E => Box::new(Vec::<E>::new()));
            Column { element, values, indices: Vec::new(), offsets: vec![0], written: 0, line: 0 }
        };
        let columns = inputs.iter().map(column).collect();
        Self { inputs, columns, lines: 0, digest: Digest::default() }
    }

    /// Adds the good samples of a line. `skip` is told of each bad one, and may give up.
    pub fn add(
        &mut self,
        line: &Line<'_>,
        mut skip: impl FnMut(String) -> Result<()>,
    ) -> Result<()> {
        self.digest = self.digest.bytes(line.body);
        let number = self.lines + 1;
        for (name, numbers) in line.samples() {
            let Some(at) = self.inputs.iter().position(|input| input.label.as_bytes() == name)
            else {
                if name.is_empty() {
                    skip("a stream's name must follow \"|\", with no space between".into())?;
                }
                continue;
            };
            let (input, column) = (&self.inputs[at], &mut self.columns[at]);
            let pushed = if column.line == number {
                Err("it comes twice on the line".into())
            } else {
                (self.lines, column.line, column.written) = (number, number, column.written + 1);
                typed!(column.element, E => column.push::<E>(input, numbers))
            };
            pushed.or_else(|fault| skip(format!("stream \"{}\": {fault}", input.label)))?;
        }
        Ok(())
    }

    /// For each input, how many samples the lines have, bad ones included.
    pub fn written(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.written)
    }

    /// For each input, how many good samples there are.
    pub fn lengths(&self) -> impl Iterator<Item = usize> {
        self.columns.iter().map(|column| column.offsets.len() - 1)
    }

    /// About how much memory the record takes. It decides the chunks, and so a seed's order.
    pub fn bytes(&self) -> usize {
        const STREAM: usize = 128;
        const INDEX: usize = 8;
        let each = self.inputs.iter().zip(&self.columns).map(|(input, column)| {
            let (samples, element) = (column.offsets.len(), column.element.size());
            STREAM.saturating_add(match input.stream.storage() {
                Storage::Dense => input.dim.saturating_mul(element * (samples - 1)),
                Storage::Sparse => column.indices.len() * (element + INDEX) + samples * INDEX,
            })
        });
        each.fold(0, usize::saturating_add)
    }

    pub fn finish(self) -> Result<Record> {
        let streams = self.inputs.iter().zip(self.columns).map(|(input, column)| {
            let samples = typed!(column.element, E => column.finish::<E>(input))?;
            Ok((input.stream.name.clone(), samples))
        });
        streams.collect::<Result<_>>().map(Record)
    }
}
