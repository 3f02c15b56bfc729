//! Arrays of fixed-size values, and their rows.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::{Deserialize, DeserializeOwned};

use super::cell::{self, Cell, Fields};
use super::names;
use super::units::{NO_UNIT, TimeUnits};
use crate::data::buffer::Buffer;
use crate::data::element::{Numeric, typed};
use crate::data::{ElementType, Record, Tensor, Value};
use crate::error::{Error, Result};

/// How NumPy stores NaT, a date or a duration that is missing.
const NOT_A_TIME: i64 = i64::MIN;
const HOLDS_NAT: &str = "it holds NaT, a missing time: use `parse`, with an `Option`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Number(ElementType),
    /// A date or a duration, as an `i64` that counts this unit.
    Time(npyz::TimeUnits),
    /// UTF-32, and bytes, both padded with zeros.
    Text,
    Bytes,
    Raw,
}

/// The type of a value, with its size in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Scalar { kind: Scalar, size: usize, is_big_endian: bool },
    Axis { len: usize, of: Box<Self>, size: usize },
    Struct { fields: Vec<(String, Self)>, size: usize },
}

impl Type {
    pub fn size(&self) -> usize {
        let (Self::Scalar { size, .. } | Self::Axis { size, .. } | Self::Struct { size, .. }) =
            self;
        *size
    }

    pub fn number(element: ElementType, is_big_endian: bool) -> Self {
        Self::Scalar { kind: Scalar::Number(element), size: element.size(), is_big_endian }
    }

    /// `len` of these. No axis may be empty, since an empty one would let another be of any length.
    pub fn times(self, len: u64) -> Result<Self> {
        let size = usize::try_from(len).ok().and_then(|len| len.checked_mul(self.size()));
        let size = size
            .filter(|&size| size > 0)
            .ok_or_else(|| Error::bad("a row has no values, or far too many"))?;
        Ok(Self::Axis { len: len as usize, of: Box::new(self), size })
    }

    /// A struct's fields, or else the one field `data`.
    fn fields<'a>(&'a self, mut bytes: &'a [u8]) -> Vec<Field<'a>> {
        let Self::Struct { fields, .. } = self else { return vec![("data", self, bytes)] };
        let each = fields
            .iter()
            .map(|(name, of)| (&**name, of, bytes.split_off(..of.size()).unwrap_or_default()));
        // Padding has no name.
        each.filter(|(name, ..)| !name.is_empty()).collect()
    }

    /// The name and the unit of each date and duration in a row of this type, and of each integer
    /// that could be one in another file.
    pub fn time_units(&self) -> TimeUnits {
        fn add(of: &Type, name: &str, out: &mut TimeUnits) {
            match of {
                Type::Scalar { kind: Scalar::Time(unit), .. } => {
                    out.push((name.into(), format!("[{unit}]").into()));
                }
                Type::Scalar { kind: Scalar::Number(ElementType::I64), .. } => {
                    out.push((name.into(), NO_UNIT.into()));
                }
                Type::Scalar { .. } => {}
                Type::Axis { of, .. } => add(of, name, out),
                Type::Struct { fields, .. } => {
                    fields.iter().for_each(|(inner, of)| add(of, &format!("{name}.{inner}"), out));
                }
            }
        }
        let mut units = Vec::new();
        self.fields(&[]).into_iter().for_each(|(name, of, _)| add(of, name, &mut units));
        units
    }

    fn cell<'a>(&'a self, bytes: &'a [u8]) -> Cell<'a> {
        let (kind, is_big_endian) = match self {
            Self::Axis { of, .. } => {
                return Cell::List(Box::new(bytes.chunks(of.size()).map(|bytes| of.cell(bytes))));
            }
            Self::Struct { .. } => return Cell::Fields(cells(self.fields(bytes))),
            Self::Scalar { kind, is_big_endian, .. } => (kind, *is_big_endian),
        };
        match kind {
            Scalar::Number(of) => typed!(of, E => E::from_bytes(bytes, is_big_endian).into()),
            Scalar::Time(_) => match i64::from_bytes(bytes, is_big_endian) {
                NOT_A_TIME => Cell::Null,
                count => count.into(),
            },
            Scalar::Raw => Cell::Bytes(bytes),
            Scalar::Bytes => {
                let len = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                Cell::Bytes(&bytes[..len])
            }
            Scalar::Text => {
                let decode = |unit| char::from_u32(u32::from_bytes(unit, is_big_endian));
                match bytes.chunks(4).map(decode).collect::<Option<String>>() {
                    Some(text) => Cell::Text(text.trim_end_matches('\0').to_owned().into()),
                    None => Cell::Unreadable("the text is not Unicode".into()),
                }
            }
        }
    }

    fn tensor(&self, bytes: &[u8]) -> Result<Tensor> {
        let (mut shape, mut inner) = (Vec::new(), self);
        while let Self::Axis { len, of, .. } = inner {
            shape.push(*len);
            inner = of;
        }
        let &Self::Scalar { kind, size, is_big_endian } = inner else {
            return Err(Error::bad("these are structs: name one of their fields"));
        };
        let is_missing = |time| matches!(inner.cell(time), Cell::Null);
        let element = match kind {
            Scalar::Number(element) => element,
            Scalar::Time(_) if !bytes.chunks(size).any(is_missing) => ElementType::I64,
            Scalar::Time(_) => return Err(Error::bad(HOLDS_NAT)),
            _ => return Err(Error::bad("these are text or bytes, and no numbers: use `parse`")),
        };
        typed!(element, E => {
            let mut values = Buffer::<E>::with_room(bytes.len() / size)?;
            let words = bytes.as_chunks::<{ size_of::<E>() }>().0;
            values.extend(words.iter().map(|word| E::from_bytes(word, is_big_endian)));
            Ok(Tensor::from_buffer(shape, values))
        })
    }
}

/// A field's name, type and bytes.
type Field<'a> = (&'a str, &'a Type, &'a [u8]);

fn cells(fields: Vec<Field<'_>>) -> Fields<'_> {
    fields.into_iter().map(|(name, of, bytes)| (name, of.cell(bytes))).collect()
}

/// The bytes of a row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Whole(Bytes),
    /// Those of each field, which lie apart in the file.
    Fields(Box<[Bytes]>),
}

/// One place on the first axis of an NPY, NPZ or IDX file. See [`arrays`](crate::reader::arrays).
///
/// Its field is `data`, unless the array holds structs. A row of an NPZ file has a field for each
/// array, under that array's name. It is not decoded until it is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayRow {
    pub(crate) of: Arc<Type>,
    pub(crate) content: Content,
}

impl ArrayRow {
    pub(crate) fn bytes(&self) -> usize {
        match &self.content {
            Content::Whole(bytes) => bytes.len(),
            Content::Fields(fields) => fields.iter().map(Bytes::len).sum(),
        }
    }

    /// The field `data` as a tensor, in row-major order. Booleans become `u8`;
    /// [`to_record`](Self::to_record) keeps them.
    pub fn to_tensor(&self) -> Result<Tensor> {
        self.field("data")
    }

    /// [`to_tensor`](Self::to_tensor) for one field by its name, or an error if it holds no numbers, or NaT.
    pub fn field(&self, name: &str) -> Result<Tensor> {
        let fields = self.fields();
        let Some(at) = names::find(name, fields.iter().map(|(name, ..)| *name)) else {
            let all = self.names().join(", ");
            return Err(Error::bad(format!("there is no field \"{name}\" (the row has: {all})")));
        };
        let (_, of, bytes) = fields[at];
        let tensor = of.tensor(bytes)?;
        match tensor.element_type() {
            ElementType::Bool => tensor.cast(ElementType::U8),
            _ => Ok(tensor),
        }
    }

    /// All the fields. Those of numbers or booleans are tensors of the file's own type, and any other
    /// is as [`parse`](Self::parse) gives it.
    pub fn to_record(&self) -> Result<Record<Value>> {
        let field = |(name, of, bytes): Field<'_>| {
            let value = match of.tensor(bytes) {
                Err(no_numbers) if !no_numbers.is_fatal() => Value::deserialize(of.cell(bytes))
                    .map_err(|error| Error::bad(format!("field \"{name}\": {error}"))),
                tensor => tensor.map(Value::Tensor),
            };
            Ok((Arc::from(name), value?))
        };
        self.fields().into_iter().map(field).collect()
    }

    /// The fields as any `serde` type. Axes are nested lists.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        cell::parse(cells(self.fields()), || self.names()).map_err(Error::bad)
    }

    fn fields(&self) -> Vec<Field<'_>> {
        match (&self.content, &*self.of) {
            (Content::Whole(bytes), of) => of.fields(bytes),
            (Content::Fields(each), Type::Struct { fields, .. }) => {
                fields.iter().zip(each).map(|((name, of), bytes)| (&**name, of, &**bytes)).collect()
            }
            (Content::Fields(_), _) => Vec::new(),
        }
    }

    fn names(&self) -> Vec<String> {
        self.fields().into_iter().map(|(name, ..)| name.into()).collect()
    }
}
