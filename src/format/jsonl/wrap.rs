//! Standing between `serde_json` and a user's type, to put back the floats of a [`Strict`] text.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::python::Strict;
use crate::data::element::is_whole;

/// How many bytes may be parsed again for one record, to find which NaN stand for missing values.
const RETRIED_BYTES: usize = 64 << 20;

/// The text as a `T`. The caller has checked its depth.
///
/// pandas has NaN for a missing value of any type, so one that `T` refuses is tried as `null`.
pub(super) fn parse<T: DeserializeOwned>(strict: &mut Strict) -> serde_json::Result<T> {
    let (mut tries, mut earlier) = (RETRIED_BYTES / strict.text.len().max(1), None);
    loop {
        let mut json = serde_json::Deserializer::from_slice(&strict.text);
        json.disable_recursion_limit();
        let parsed = T::deserialize(Wrapped::new(strict, &mut json));
        let error = match parsed.and_then(|record| json.end().map(|()| record)) {
            Err(error) if error.is_data() => error,
            other => return other,
        };
        let Some(place) = strict.nan_at(&error) else { return Err(error) };
        if let Some((_, refusal)) = earlier.filter(|(tried, _)| *tried == place) {
            return Err(refusal);
        } else if tries == 0 {
            return Err(error);
        }
        strict.text[place.clone()].copy_from_slice(b"null ");
        (tries, earlier) = (tries - 1, Some((place, error)));
    }
}

/// Hands the text to a visitor, within `serde_json`'s own limit on depth.
pub(super) fn visit<'de, V: Visitor<'de>>(
    strict: &Strict,
    visitor: V,
) -> serde_json::Result<V::Value> {
    let mut json = serde_json::Deserializer::from_slice(&strict.text);
    let value = Wrapped::new(strict, &mut json).deserialize_any(visitor)?;
    json.end().map(|()| value)
}

/// Any of `serde`'s parts. It wraps the parts that it hands on, so that it sees every string.
///
/// The parser borrows for `'text`. The user's type has its own `'de`, and gets copies.
struct Wrapped<'text, 'de, T> {
    strict: &'text Strict,
    part: T,
    /// Such a visitor also takes `1.0`, as pandas writes an integer in a column with gaps.
    wants_integer: bool,
    of: PhantomData<&'de ()>,
}

impl<'text, T> Wrapped<'text, '_, T> {
    fn new(strict: &'text Strict, part: T) -> Self {
        Self { strict, part, wants_integer: false, of: PhantomData }
    }
}

macro_rules! asks {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.part.$method($($name,)* Wrapped::new(self.strict, visitor))
        }
    )*};
}

macro_rules! asks_whole {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
            self.part.$method(Wrapped { wants_integer: true, ..Wrapped::new(self.strict, visitor) })
        }
    )*};
}

impl<'text, 'de, D: Deserializer<'text>> Deserializer<'de> for Wrapped<'text, 'de, D> {
    type Error = D::Error;

    // Asked for a float, the parser would refuse a string without showing it.
    serde::forward_to_deserialize_any!(f32 f64);

    asks_whole! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
    }

    asks! {
        deserialize_i128() deserialize_u128()
        deserialize_any() deserialize_bool() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_unit()
        deserialize_seq() deserialize_map() deserialize_identifier() deserialize_ignored_any()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }
}

macro_rules! visits {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        fn $method<E: Error>(self, $($value: $type)?) -> Result<V::Value, E> {
            self.part.$method($($value)?)
        }
    )*};
}

macro_rules! visits_part {
    ($($method:ident($part:ident))*) => {$(
        fn $method<P: $part<'text>>(self, part: P) -> Result<V::Value, P::Error> {
            self.part.$method(Wrapped::new(self.strict, part))
        }
    )*};
}

impl<'text, 'de, V: Visitor<'de>> Visitor<'text> for Wrapped<'text, 'de, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.part.expecting(f)
    }

    fn visit_borrowed_str<E: Error>(self, lent: &'text str) -> Result<V::Value, E> {
        match (self.strict.float(lent.as_bytes()), self.strict.raw(lent)) {
            (Some(float), _) => self.part.visit_f64(float),
            (_, Some(raw)) => self.part.visit_string(raw),
            _ => self.part.visit_str(lent),
        }
    }

    fn visit_borrowed_bytes<E: Error>(self, lent: &'text [u8]) -> Result<V::Value, E> {
        match self.strict.float(lent) {
            Some(float) => self.part.visit_f64(float),
            None => self.part.visit_bytes(lent),
        }
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<V::Value, E> {
        match self.wants_integer && is_whole(value) {
            true => self.part.visit_i64(value as i64),
            false => self.part.visit_f64(value),
        }
    }

    visits! {
        visit_bool(value: bool) visit_i64(value: i64) visit_u64(value: u64)
        visit_i128(value: i128) visit_u128(value: u128) visit_str(value: &str)
        visit_bytes(value: &[u8]) visit_none() visit_unit()
    }

    visits_part! {
        visit_some(Deserializer) visit_newtype_struct(Deserializer) visit_seq(SeqAccess)
        visit_map(MapAccess) visit_enum(EnumAccess)
    }
}

impl<'text, 'de, S: DeserializeSeed<'de>> DeserializeSeed<'text> for Wrapped<'text, 'de, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'text>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.part.deserialize(Wrapped::new(self.strict, deserializer))
    }
}

impl<'text, 'de, A: SeqAccess<'text>> SeqAccess<'de> for Wrapped<'text, 'de, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.part.next_element_seed(Wrapped::new(self.strict, seed))
    }
}

impl<'text, 'de, A: MapAccess<'text>> MapAccess<'de> for Wrapped<'text, 'de, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.part.next_key_seed(Wrapped::new(self.strict, seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.part.next_value_seed(Wrapped::new(self.strict, seed))
    }
}

impl<'text, 'de, A: EnumAccess<'text>> EnumAccess<'de> for Wrapped<'text, 'de, A> {
    type Error = A::Error;
    type Variant = Wrapped<'text, 'de, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, variant) = self.part.variant_seed(Wrapped::new(self.strict, seed))?;
        Ok((name, Wrapped::new(self.strict, variant)))
    }
}

impl<'text, 'de, A: VariantAccess<'text>> VariantAccess<'de> for Wrapped<'text, 'de, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.part.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.part.newtype_variant_seed(Wrapped::new(self.strict, seed))
    }

    asks! {
        tuple_variant(len: usize)
        struct_variant(fields: &'static [&'static str])
    }
}
