//! The headers of NPY and IDX files, and their rows in turn.

pub(crate) mod npz;
pub(crate) mod zip;

use std::sync::Arc;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::array::{ArrayRow, Content, Scalar, Type};
use super::options::{Options, over_limit};
use super::{Format, Input, Next};
use crate::data::ElementType::*;
use crate::error::{BoxError, Error, Result, catch_panic};

/// Limits of an NPY header. NumPy's own are 10,000 bytes and 64 axes.
const LONGEST_HEADER: usize = 1 << 20;
const MOST_AXES: usize = 64;
const DEEPEST_HEADER: u32 = 10;
/// The most bytes to parse, where each bracket doubles what it holds. It allows 10,000 fields.
const MOST_WORK: u64 = 1 << 21;
/// What is over the limit on a record, for an array that cannot be read a row at a time.
const WHOLE: &str = "array, in Fortran order, is read whole (`Arrays` maps it instead), and";

/// What a header says.
pub(crate) struct Array {
    pub rows: u64,
    pub row: Arc<Type>,
    /// In Fortran order: the length of each axis of a row, and the size of a value.
    fortran: Option<(Vec<usize>, usize)>,
    /// The size of all the rows.
    pub bytes: u64,
}

impl Array {
    /// Takes a header off `input`, if it is all there.
    pub fn read(input: &mut Input) -> Result<Option<Self>> {
        let Some(&[a, b, kind, axes]) = input.peek(4) else { return Ok(None) };
        match ([a, b], kind) {
            ([0x93, b'N'], b'U') => Self::read_npy(input),
            ([0, 0], 0x08 | 0x09 | 0x0b..=0x0e) => {
                let Some(header) = input.take(4 + 4 * usize::from(axes)) else { return Ok(None) };
                let axes = header[4..].as_chunks().0.iter();
                let shape = Vec::from_iter(axes.map(|&len| u64::from(u32::from_be_bytes(len))));
                let element = match kind {
                    0x08 => U8,
                    0x09 => I8,
                    0x0b => I16,
                    0x0c => I32,
                    0x0d => F32,
                    _ => F64,
                };
                Self::new(Type::number(element, true), &shape, false).map(Some)
            }
            _ if !input.is_top() => Err(Error::bad("there are more bytes than the header says")),
            _ => Err(Error::bad("this is neither an NPY nor an IDX file")),
        }
    }

    fn read_npy(input: &mut Input) -> Result<Option<Self>> {
        let len = match input.peek(12) {
            Some(&[.., 1, _, a, b, _, _]) => 10 + usize::from(u16::from_le_bytes([a, b])),
            Some(&[.., a, b, c, d]) => 12 + u32::from_le_bytes([a, b, c, d]) as usize,
            _ => return Ok(None),
        };
        let damaged =
            |why: &dyn std::fmt::Display| Error::bad(format!("the NPY header is damaged: {why}"));
        if len > LONGEST_HEADER {
            return Err(damaged(&format_args!("it claims {len} bytes")));
        }
        let Some(text) = input.take(len) else { return Ok(None) };
        let text = for_parser(&text).map_err(|why| damaged(&why))?;
        let header = catch_panic(|| NpyHeader::from_reader(&text[..]))
            .map_err(|_| damaged(&"its shape is too large"))?;
        let header = header.map_err(|error| damaged(&super::text::shorten(&error.to_string())))?;
        Self::new(type_of(&header.dtype())?, header.shape(), header.order() == Order::Fortran)
            .map(Some)
    }

    fn new(value: Type, shape: &[u64], is_fortran: bool) -> Result<Self> {
        if shape.len() > MOST_AXES {
            let axes = shape.len();
            return Err(Error::bad(format!("there are {axes} axes, but the most is {MOST_AXES}")));
        }
        let (rows, axes) = shape.split_first().map_or((1, shape), |(&rows, axes)| (rows, axes));
        // With no rows, their shape does not matter, and may be empty too.
        let axes = if rows == 0 { &[] } else { axes };
        let fortran = (is_fortran && !axes.is_empty())
            .then(|| (axes.iter().map(|&len| len as usize).collect(), value.size()));
        let row = axes.iter().try_rfold(value, |inner, &len| inner.times(len))?;
        let bytes = rows.checked_mul(row.size() as u64);
        let bytes = bytes.ok_or_else(|| Error::bad("the shape is far too large"))?;
        Ok(Self { rows, row: Arc::new(row), fortran, bytes })
    }

    /// One row of the whole array's `data`.
    pub fn row(&self, data: &Bytes, row: usize) -> ArrayRow {
        ArrayRow { of: self.row.clone(), content: Content::Whole(self.bytes_of(data, row)) }
    }

    /// They are copied only from Fortran order.
    fn bytes_of(&self, data: &Bytes, row: usize) -> Bytes {
        let len = self.row.size();
        let Some((axes, size)) = &self.fortran else {
            return data.slice(row * len..(row + 1) * len);
        };
        let mut bytes = Vec::with_capacity(len);
        for mut at in 0..len / size {
            let transposed = axes.iter().rfold(0, |place, axis| {
                let index;
                (at, index) = (at / axis, at % axis);
                place * axis + index
            });
            let start = (transposed * self.rows as usize + row) * size;
            bytes.extend_from_slice(&data[start..start + size]);
        }
        bytes.into()
    }
}

/// A header in version 3, and without the `L` that Python 2 put after numbers.
///
/// The parser recurses for each bracket and axis, and reads again what is nested. What would hang it
/// or overflow its stack is refused here.
fn for_parser(header: &[u8]) -> Result<Vec<u8>, &'static str> {
    let latin1 = |text: &[u8]| text.iter().copied().map(char::from).collect();
    let text: String = match header.strip_prefix(b"\x93NUMPY") {
        Some([1, 0, _, _, text @ ..] | [2, 0, _, _, _, _, text @ ..]) => {
            str::from_utf8(text).map_or_else(|_| latin1(text), Into::into)
        }
        Some([3, 0, _, _, _, _, text @ ..]) => String::from_utf8_lossy(text).into(),
        _ => return Err("its version is not 1, 2 or 3"),
    };
    let (mut plain, mut quote, mut is_escaped) = (String::new(), None, false);
    let (mut depth, mut commas, mut work) = (0u32, 0, 0);
    for c in text.chars() {
        match (quote, c) {
            (Some(_), 'N') if is_escaped => return Err("a name has an unknown escape"),
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) => quote = quote.filter(|_| c != open),
            (_, '\'' | '"') => (quote, commas) = (Some(c), 0),
            (_, 'L') if plain.ends_with(|c: char| c.is_ascii_digit()) => continue,
            (_, '{') if depth > 0 => return Err("it is nested too deeply"),
            (_, '(' | '[' | '{') => depth += 1,
            (_, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            (_, ',') => commas += 1,
            _ => {}
        }
        work += 1 << depth;
        if depth > DEEPEST_HEADER || work > MOST_WORK {
            return Err("it is nested too deeply, or has too many fields");
        } else if commas > 2 * MOST_AXES {
            return Err("it has too many axes");
        }
        plain.push(c);
    }
    Ok([b"\x93NUMPY\x03\0", &(plain.len() as u32).to_le_bytes()[..], plain.as_bytes()].concat())
}

fn type_of(dtype: &DType) -> Result<Type> {
    let plain = match dtype {
        DType::Array(len, of) => return type_of(of)?.times(*len),
        DType::Record(fields) => {
            let fields =
                fields.iter().map(|field| Ok((field.name.clone(), type_of(&field.dtype)?)));
            let fields: Vec<(String, Type)> = fields.collect::<Result<_>>()?;
            let size = fields.iter().try_fold(0usize, |size, (_, of)| size.checked_add(of.size()));
            let size = size
                .filter(|&size| size > 0)
                .ok_or_else(|| Error::bad("a struct has no fields, or is far too large"))?;
            return Ok(Type::Struct { fields, size });
        }
        DType::Plain(plain) => plain,
    };
    let size = plain.num_bytes().unwrap_or(0);
    let is_big_endian = plain.endianness() == Endianness::Big;
    let by_size = |types: [_; 4]| Scalar::Number(types[size.ilog2() as usize]);
    let kind = match (plain.type_char(), size) {
        (TypeChar::Object, _) => {
            return Err(Error::bad(
                "it holds pickled Python objects: save an array of numbers or text",
            ));
        }
        (TypeChar::Bool, 1) => Scalar::Number(Bool),
        (TypeChar::Int, 1 | 2 | 4 | 8) => by_size([I8, I16, I32, I64]),
        (TypeChar::DateTime | TypeChar::TimeDelta, 8) => {
            plain.time_units().map_or(Scalar::Number(I64), Scalar::Time)
        }
        (TypeChar::Uint, 1 | 2 | 4 | 8) => by_size([U8, U16, U32, U64]),
        (TypeChar::Float, 2) => Scalar::Number(F16),
        (TypeChar::Float, 4) => Scalar::Number(F32),
        (TypeChar::Float, 8) => Scalar::Number(F64),
        (TypeChar::Complex, 8) => return Type::number(F32, is_big_endian).times(2),
        (TypeChar::Complex, 16) => return Type::number(F64, is_big_endian).times(2),
        // NumPy saves the `bfloat16` of JAX and `ml_dtypes` so. Raw bytes have no byte order.
        (TypeChar::RawData, 2) if plain.endianness() != Endianness::Irrelevant => {
            Scalar::Number(BF16)
        }
        (TypeChar::UnicodeStr, 1..) => Scalar::Text,
        (TypeChar::ByteStr, 1..) => Scalar::Bytes,
        (TypeChar::RawData, 1..) => Scalar::Raw,
        _ => return Err(Error::bad(format!("values of the type {plain} cannot be read"))),
    };
    Ok(Type::Scalar { kind, size, is_big_endian })
}

/// The error for a file that ends in a header, or before its last `missing` bytes.
pub(crate) fn cut_short(missing: Option<u64>) -> Error {
    Error::bad(missing.map_or("it ends in the middle of a header".into(), |bytes| {
        format!("it is cut: {bytes} more bytes should follow")
    }))
}

/// Arrays may follow each other, as calls of `numpy.save` on one file leave them.
pub(crate) struct ArrayRows {
    limit: usize,
    array: Option<Array>,
    /// All of an array in Fortran order, while some of its rows are still to be given.
    whole: Option<Bytes>,
    /// The rows before this array.
    before: u64,
}

impl ArrayRows {
    pub fn new(options: &Options) -> Self {
        Self { limit: options.max_record_bytes, array: None, whole: None, before: 0 }
    }
}

impl Format for ArrayRows {
    type Record = ArrayRow;
    type Item = ArrayRow;
    const NAME: &str = "arrays";
    const UNIT: &str = "row";
    const HAS_HEADER: bool = true;

    fn cut(&mut self, input: &mut Input) -> Result<Next<ArrayRow>, BoxError> {
        let (array, given) = loop {
            let given = input.last_number() - self.before;
            if let Some(array) = self.array.as_ref().filter(|array| given < array.rows) {
                break (array, given);
            }
            match Array::read(input)? {
                Some(array) => (self.before, self.array) = (input.last_number(), Some(array)),
                None if input.is_last() && (!input.is_empty() || self.array.is_none()) => {
                    return Err(cut_short(None).into());
                }
                None => return Ok(Next::More),
            }
        };
        let (thing, len, at) = match array.fortran {
            Some(_) => (WHOLE, array.bytes, given),
            None => ("row", array.row.size() as u64, 0),
        };
        if len > self.limit as u64 {
            return Err(over_limit(thing, self.limit).into());
        }
        let Some(data) = self.whole.take().or_else(|| input.take(len as usize)) else {
            if !input.is_last() {
                return Ok(Next::More);
            }
            let missing = array.bytes - given * array.row.size() as u64 - input.len() as u64;
            return Err(cut_short(Some(missing)).into());
        };
        let (row, is_last) = (array.row(&data, at as usize), given + 1 == array.rows);
        // A resume knows only the first header.
        if self.before > 0 || array.fortran.is_some() || is_last {
            input.set_end(None);
        }
        self.whole = Some(data).filter(|_| array.fortran.is_some() && !is_last);
        Ok(Next::Record(row))
    }

    fn parse(&self, row: ArrayRow) -> Result<ArrayRow, BoxError> {
        Ok(row)
    }
}
