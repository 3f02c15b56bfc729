//! Finding NaN and infinity in a state, which JSON would store as `null`.

use serde::Serialize;
use serde::ser::{self, Error as _, Serializer};
use serde_json::Error;

type Checked = Result<(), Error>;

/// Fails if `state` holds a number that is not finite.
pub(crate) fn check(state: &(impl Serialize + ?Sized)) -> Checked {
    state.serialize(Finite)
}

/// A serializer that writes nothing.
struct Finite;

/// Methods that accept their arguments.
macro_rules! accept {
    ($($method:ident($($argument:ty),*) -> $output:ty = $value:expr;)*) => {
        $(fn $method(self, $(_: $argument),*) -> Result<$output, Error> {
            Ok($value)
        })*
    };
    ($($method:ident($($argument:ty),*))*) => {
        accept!($($method($($argument),*) -> () = ();)*);
    };
}

/// Methods that check the value after their other arguments.
macro_rules! descend {
    ($receiver:ty: $($method:ident($($argument:ty),*))*) => {
        $(fn $method<T: Serialize + ?Sized>(self: $receiver, $(_: $argument,)* value: &T) -> Checked {
            check(value)
        })*
    };
}

type Name = &'static str;

impl Serializer for Finite {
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
        if number.is_finite() { Ok(()) } else { Err(Error::custom(format!("it holds {number}"))) }
    }

    accept! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_none() serialize_unit() serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    accept! {
        serialize_seq(Option<usize>) -> Self = Self;
        serialize_tuple(usize) -> Self = Self;
        serialize_tuple_struct(Name, usize) -> Self = Self;
        serialize_tuple_variant(Name, u32, Name, usize) -> Self = Self;
        serialize_map(Option<usize>) -> Self = Self;
        serialize_struct(Name, usize) -> Self = Self;
        serialize_struct_variant(Name, u32, Name, usize) -> Self = Self;
    }

    descend! {
        Self: serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }
}

/// The traits for the parts of a sequence, a map or a struct.
macro_rules! compound {
    ($($name:ident { $($methods:tt)* })*) => {
        $(impl ser::$name for Finite {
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
