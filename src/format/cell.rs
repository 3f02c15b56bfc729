//! A borrowed view of any format's data, from which `serde` fills a user's type or a `Value`.
//!
//! Building a `Value` first would copy each text and list once more, even those that nobody wants.

use std::any::type_name;
use std::borrow::Cow;

use serde::de::value::{Error, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, Error as _, IntoDeserializer, Visitor,
};

use super::text::{self, shorten};
use super::{jsonl, names};
use crate::data::element::{Element, ElementType, Number, is_whole};
use crate::error::BoxError;

/// A type that asks under this name gets a member of an archive as `{bytes, path}`, with its key.
pub(crate) const NAMED_FILE: &str = "batchline::NamedFile";

const NO_NUMBER: &str = "these are bytes, and no number: take them as `bytes::Bytes`";
const NO_LIST: &str = "these are bytes, and no list: take them as `bytes::Bytes`, and decode them";

pub(crate) type Cells<'a> = Box<dyn ExactSizeIterator<Item = Cell<'a>> + 'a>;
pub(crate) type Fields<'a> = Vec<(&'a str, Cell<'a>)>;

#[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "each format makes some of them"))]
pub(crate) enum Cell<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    List(Cells<'a>),
    Fields(Fields<'a>),
    /// Text that spells whatever type is wanted, as in CSV. When empty, it is also `None`.
    Spelled(&'a str),
    /// The same, where a number has a decimal comma, and may have points between its thousands.
    WithComma(&'a str),
    /// The digits of a decimal, or the number that they spell.
    Decimal(String),
    /// A file in an archive: bytes, or else the text, number or JSON that they spell.
    Member {
        bytes: &'a [u8],
        key: &'a str,
    },
    /// A list that is also its only value, or `None` when empty, as in `tf.train.Example`.
    Feature(Cells<'a>),
    /// What cannot be read, which matters only if it is wanted.
    Unreadable(String),
}

/// A record as a `T`. `all` names its fields, for the message when one is missing.
pub(crate) fn parse<T: DeserializeOwned>(
    fields: Fields<'_>,
    all: impl FnOnce() -> Vec<String>,
) -> Result<T, BoxError> {
    T::deserialize(Cell::Fields(fields)).map_err(|error| match shorten(&error.to_string()) {
        missing if missing.starts_with("missing field") => {
            let (missing, all) = (missing.replace('`', "\""), shorten(&all().join(", ")));
            format!("{missing} (the record has: {all})").into()
        }
        other => other.into(),
    })
}

impl<E: Element> From<E> for Cell<'_> {
    #[inline]
    fn from(element: E) -> Self {
        match element.widen() {
            Number::Integer(bit) if E::TYPE == ElementType::Bool => Self::Bool(bit != 0),
            Number::Integer(integer) => Self::Integer(integer),
            Number::Float(float) => Self::Float(float),
        }
    }
}

impl<'a> Cell<'a> {
    /// The bytes of a cell that has no type of its own.
    fn spelled(&self) -> Option<&[u8]> {
        match self {
            Self::Spelled(text) | Self::WithComma(text) => Some(text.as_bytes()),
            Self::Member { bytes, .. } => Some(bytes),
            _ => None,
        }
    }

    /// This, where one value is wanted.
    fn single(self) -> Result<Self, Error> {
        let Self::Feature(mut values) = self else { return Ok(self) };
        match values.len() {
            1 => Ok(values.next().unwrap_or(Self::Null)),
            len => Err(Error::custom(format_args!("there are {len} values, and one is wanted"))),
        }
    }

    /// This, where text is wanted.
    fn text(self) -> Result<Self, Error> {
        match self.single()? {
            Self::Member { bytes, .. } => {
                text::parse_member(bytes).map(Self::Spelled).map_err(Error::custom)
            }
            other => Ok(other),
        }
    }

    /// This, where a number or a truth value is wanted. `wanted` says which, for the message.
    fn number(self, wanted: &str) -> Result<Self, Error> {
        let spelled = match self.text()? {
            Self::Spelled(spelled) => Cow::from(spelled),
            Self::Decimal(digits) => digits.into(),
            Self::WithComma(spelled) => with_point(spelled.trim())?.into(),
            Self::Bytes(_) => return Err(Error::custom(NO_NUMBER)),
            other => return Ok(other),
        };
        let word = spelled.trim();
        let truth = || word.to_lowercase().parse().map(Self::Bool);
        let number = word.parse().map(Self::Integer).or_else(|_| word.parse().map(Self::Float));
        number.or_else(|_| truth()).map_err(|_| {
            let hint = match word {
                "" => ": make it an `Option`",
                _ if word.contains(',') => {
                    ": write it with a decimal point and no separator of thousands, or set `csv_decimal_comma(true)`"
                }
                _ => "",
            };
            Error::custom(format_args!("{word:?} is not {wanted}{hint}"))
        })
    }

    fn integer(self) -> Result<Self, Error> {
        let is_spelled = matches!(self, Self::Decimal(_)) || self.spelled().is_some();
        if let Self::Spelled(word) = &self
            && matches!(word.trim().trim_start_matches('-').strip_suffix(".000"), Some(digits) if digits.len() < 4 && digits != "0")
        {
            return Err(Error::custom(format_args!(
                "the point in {word:?} could separate thousands: write it with none, or take it as a float"
            )));
        }
        // pandas writes integers so in a column with gaps.
        Ok(match self.number("a number")? {
            Self::Float(float) if is_spelled && is_whole(float) => Self::Integer(float as i128),
            other => other,
        })
    }

    fn float(self) -> Result<Self, Error> {
        Ok(match self.number("a number")? {
            Self::Integer(integer) => Self::Float(integer as f64),
            other => other,
        })
    }

    fn boolean(self) -> Result<Self, Error> {
        Ok(match self.number("true, false, 1 or 0")? {
            Self::Integer(bit @ (0 | 1)) => Self::Bool(bit == 1),
            other => other,
        })
    }
}

/// `1.234,5` as `1234.5`.
fn with_point(word: &str) -> Result<String, Error> {
    let (whole, fraction) = word.split_at(word.find(',').unwrap_or(word.len()));
    let mut groups = whole.trim_start_matches(['-', '+']).split('.');
    let starts_thousands = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_thousand = |group: &str| group.len() == 3 && group.bytes().all(|it| it.is_ascii_digit());
    let are_thousands = groups.next().is_some_and(starts_thousands) && groups.all(is_thousand);
    match are_thousands || !whole.contains('.') {
        true => Ok(whole.replace('.', "") + &fraction.replacen(',', ".", 1)),
        false => Err(Error::custom(format_args!(
            "{word:?} has a decimal point, but `csv_decimal_comma` is set"
        ))),
    }
}

/// Whether `text` is `None` as the `Option` `T`. What R, Excel and databases write for a missing value
/// is so only where a number or a truth value is wanted, since `NA` is also a country's code.
fn is_missing<T>(text: &str) -> bool {
    macro_rules! options {
        ($($type:ty)*) => { [$(type_name::<Option<$type>>()),*] };
    }
    let plain = options!(bool f32 f64 i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
    let text = text.trim();
    text.is_empty()
        || (["NA", "#N/A", "NULL", "\\N"].contains(&text) && plain.contains(&type_name::<T>()))
}

/// Methods that first make the cell what they want.
macro_rules! wanting {
    ($($convert:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$convert()?.deserialize_any(visitor)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Bool(value) => visitor.visit_bool(value),
            Self::Integer(value) => match (value.try_into(), value.try_into()) {
                (Ok(value), _) => visitor.visit_i64(value),
                (_, Ok(value)) => visitor.visit_u64(value),
                _ => visitor.visit_i128(value),
            },
            Self::Float(value) => visitor.visit_f64(value),
            Self::Text(text) => visitor.visit_str(&text),
            Self::Spelled(text) | Self::WithComma(text) => visitor.visit_str(text),
            Self::Decimal(digits) => visitor.visit_string(digits),
            Self::Bytes(bytes) | Self::Member { bytes, .. } => visitor.visit_bytes(bytes),
            Self::List(cells) | Self::Feature(cells) => {
                SeqDeserializer::new(cells).deserialize_any(visitor)
            }
            Self::Fields(fields) => {
                visitor.visit_map(Entries { rest: fields.into_iter(), current: None })
            }
            Self::Unreadable(why) => Err(Error::custom(why)),
        }
    }

    wanting! {
        boolean: deserialize_bool;
        integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128;
        integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128;
        float: deserialize_f32 deserialize_f64;
        text: deserialize_char deserialize_str deserialize_string deserialize_identifier;
        single: deserialize_bytes deserialize_byte_buf deserialize_unit;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_none(),
            Self::Spelled(text) if is_missing::<V::Value>(text) => visitor.visit_none(),
            Self::WithComma(text) if is_missing::<V::Value>(text) => visitor.visit_none(),
            Self::Feature(values) if values.len() == 0 => visitor.visit_none(),
            some => visitor.visit_some(some),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Bytes(bytes) | Self::Member { bytes, .. } => {
                SeqDeserializer::new(bytes.iter().copied().map(Byte)).deserialize_any(visitor)
            }
            Self::Fields(fields) => SeqDeserializer::new(fields.into_iter().map(|(_, cell)| cell))
                .deserialize_any(visitor),
            other => other.deserialize_map(visitor),
        }
    }

    /// Text is read as JSON, also where a list is wanted.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.spelled() {
            Some(json) => jsonl::visit(json, visitor).map_err(Error::custom),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        mut self,
        _: &str,
        wanted: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if let Self::Fields(fields) = &mut self {
            for &name in wanted {
                let at = names::find(name, fields.iter().map(|(name, _)| *name));
                let is_free = |&at: &usize| fields[at].0 != name && !wanted.contains(&fields[at].0);
                if let Some(at) = at.filter(is_free) {
                    fields[at].0 = name;
                }
            }
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name: String = de::Deserialize::deserialize(self)?;
        let known = names::find(&name, variants.iter().copied()).map_or(&*name, |at| variants[at]);
        visitor.visit_enum(known.into_deserializer())
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(match self {
            Self::Member { bytes, key } if name == NAMED_FILE => {
                Self::Fields(vec![("bytes", Self::Bytes(bytes)), ("path", Self::Text(key.into()))])
            }
            other => other,
        })
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any!(unit_struct);
}

impl<'de> IntoDeserializer<'de, Error> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// One of some bytes. As any other number, it would pass the text `[1, 2]` off as its character codes.
struct Byte(u8);

impl<'de> Deserializer<'de> for Byte {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom(NO_LIST))
    }

    fn deserialize_u8<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_u8(self.0)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, Error> for Byte {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Hands out fields, and names the one that fails.
struct Entries<'a> {
    rest: std::vec::IntoIter<(&'a str, Cell<'a>)>,
    current: Option<(&'a str, Cell<'a>)>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.current = self.rest.next();
        let key = self.current.as_ref().map(|(name, _)| name.into_deserializer());
        key.map(|key| seed.deserialize(key)).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        let too_soon = || Error::custom("a value was wanted before its key");
        let (name, cell) = self.current.take().ok_or_else(too_soon)?;
        seed.deserialize(cell).map_err(|why| Error::custom(format_args!("field \"{name}\": {why}")))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.rest.len())
    }
}
