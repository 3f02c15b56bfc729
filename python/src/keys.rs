//! What an item is sorted by, and how long it counts as.

use batchline::data::ElementType;

use crate::collate::to_tensor;
use crate::item::{IDS, Item};

/// An order on numbers, strings and tuples of them, as Python has it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// The bits of a float, changed so that they sort, and what it cannot hold of an integer.
    Number(i64, i128),
    Bytes(Vec<u8>),
    List(Vec<Key>),
}

impl Key {
    fn number(float: f64, exact: i128) -> Self {
        let bits = (float + 0.0).to_bits() as i64;
        Self::Number(bits ^ (((bits >> 63) as u64) >> 1) as i64, exact)
    }

    fn of(item: &Item) -> Result<Self, String> {
        Ok(match item {
            Item::Bool(truth) => Self::number(f64::from(*truth), i128::from(*truth)),
            Item::Integer(number) => Self::number(*number as f64, (*number).into()),
            Item::Large(number) => Self::number(*number as f64, (*number).into()),
            Item::Float(number) => Self::number(*number, *number as i128),
            Item::Text(text) => Self::Bytes(text.as_bytes().into()),
            Item::Bytes(bytes) => Self::Bytes(bytes.to_vec()),
            Item::List(items) | Item::Tuple(items, _) => {
                Self::List(items.iter().map(Self::of).collect::<Result<_, _>>()?)
            }
            other => match scalar(other) {
                Some(number) => Self::number(number, number as i128),
                None => return Err(format!("{} cannot be sorted by", other.kind())),
            },
        })
    }
}

fn scalar(item: &Item) -> Option<f64> {
    let tensor = to_tensor(item).filter(|tensor| tensor.shape().is_empty())?;
    Some(tensor.into_owned().cast(ElementType::F64).ok()?.values().ok()?[0])
}

/// A callable's answer, or the value of `field`, or by default the number of tokens. A sequence in a field counts by its length.
pub fn key(item: &Item, field: Option<&str>) -> Result<Key, String> {
    match (item, field) {
        (Item::Keyed(pair), _) => Key::of(&pair[0]),
        (Item::Document(_), _) => Key::of(&length(item, field)?.into()),
        (_, Some(name))
            if let value @ (Item::Text(_) | Item::Integer(_) | Item::Large(_) | Item::Float(_)) =
                item.field(name)? =>
        {
            Key::of(value)
        }
        (_, Some(name)) if item.field(name)?.len().is_none() => Key::of(item.field(name)?),
        _ => Key::of(&length(item, field)?.into()),
    }
}

/// A callable's answer, or the length of `field` or the number in it, or by default the number of tokens.
#[inline]
pub fn length(item: &Item, field: Option<&str>) -> Result<usize, String> {
    let measured = match (item, field) {
        (Item::Document(ids), None | Some(IDS)) => return Ok(ids.len()),
        (Item::Keyed(pair), _) => &pair[0],
        (Item::Fields(_), _) | (_, Some(_)) => item.field(field.unwrap_or(IDS))?,
        _ => item,
    };
    let number =
        || scalar(measured).filter(|it| *it >= 0.0 && it.fract() == 0.0).map(|it| it as usize);
    match measured {
        Item::Integer(len @ 0..) => Ok(*len as usize),
        _ => measured.len().or_else(number).ok_or_else(|| {
            format!(
                "a length must be a whole number from 0 up, or a sequence, and this is {}",
                measured.kind()
            )
        }),
    }
}
