//! A user's state as a part of a checkpoint.

use serde::de::DeserializeOwned;
use serde::ser::{self, Error as _, Serializer};
use serde::{Deserialize, Serialize};
use serde_json::{Error, Value};

/// A state as a value that is checked to come back. JSON would store NaN and infinity as `null`.
pub(crate) fn to_value<S: Serialize + DeserializeOwned>(state: &S) -> crate::Result<Value> {
    let convert = || {
        state.serialize(&mut Walk { values_left: usize::MAX, refuses_nan: true })?;
        let value = serde_json::to_value(state)?;
        S::deserialize(&value).and(Ok(value))
    };
    convert().map_err(|error| {
        crate::Error::checkpoint(error).context(
            "the state of a `scan`, a `Stage` or a `Source` cannot be saved as JSON, which has no NaN, infinity or 128-bit integers",
        )
    })
}

pub(crate) fn from_value<'a, S: Deserialize<'a>>(value: &'a Value) -> crate::Result<S> {
    S::deserialize(value).map_err(misfit)
}

pub(crate) fn misfit(cause: impl Into<crate::BoxError>) -> crate::Error {
    crate::Error::checkpoint(cause).context("the saved state does not fit this stage")
}

/// Whether a state has so few values that a copy for each item costs next to nothing.
#[inline]
pub(crate) fn is_small(state: &impl Serialize) -> bool {
    state.serialize(&mut Walk { values_left: 128, refuses_nan: false }).is_ok()
}

type Checked = Result<(), Error>;

/// A serializer that writes nothing, and fails after too many values. Sixteen bytes of text are one.
struct Walk {
    values_left: usize,
    refuses_nan: bool,
}

impl Walk {
    #[inline]
    fn count(&mut self, values: usize) -> Checked {
        self.values_left = self.values_left.checked_sub(values).ok_or_else(|| Error::custom(""))?;
        Ok(())
    }
}

/// Methods that accept their arguments.
macro_rules! accept {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Checked {
            Ok(())
        })*
    };
}

/// Methods that begin a sequence, a map or a struct.
macro_rules! enter {
    ($($method:ident($($argument:ty),*))*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<Self, Error> {
            Ok(self)
        })*
    };
}

/// Methods that walk through the value after their other arguments.
macro_rules! descend {
    ($receiver:ty: $($method:ident($($argument:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self: $receiver, $(_: $argument,)* value: &T) -> Checked {
            let walk: &mut Walk = self;
            walk.count(1)?;
            value.serialize(walk)
        })*
    };
}

type Name = &'static str;

impl Serializer for &mut Walk {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Checked {
        match self.refuses_nan && !number.is_finite() {
            true => Err(Error::custom(format!("it holds {number}"))),
            false => Ok(()),
        }
    }

    fn serialize_str(self, text: &str) -> Checked {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Checked {
        self.count(bytes.len() / 16)
    }

    accept! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_char(char)
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    enter! {
        serialize_seq(Option<usize>) serialize_tuple(usize) serialize_tuple_struct(Name, usize)
        serialize_tuple_variant(Name, u32, Name, usize) serialize_map(Option<usize>)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
    }

    descend! {
        Self: serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }
}

/// The traits for the parts of a sequence, a map or a struct.
macro_rules! compound {
    ($($name:ident { $($methods:tt)* })*) => {
        $(impl ser::$name for &mut Walk {
            type Ok = ();
            type Error = Error;

            descend!(&mut Self: $($methods)*);
            accept!(end());
        })*
    };
}

compound! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
