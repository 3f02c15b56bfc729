//! The shape of the data that a user's type takes.

use serde::de::value::Error;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error as _, SeqAccess, Visitor};

/// How far a type is followed, since one can contain itself.
const MOST_STEPS: usize = 16;

/// How a record starts: with some `[`, and then a value that is no list.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted {
    pub(super) lists: usize,
    pub(super) inside: Inside,
    /// Its names, if the type itself is a struct.
    pub(super) fields: &'static [&'static str],
}

#[derive(Clone, Copy, Default)]
pub(super) enum Inside {
    Object,
    Scalar,
    #[default]
    Anything,
}

impl Wanted {
    pub fn by<T: DeserializeOwned>() -> Self {
        let mut wanted = Self::default();
        let _no_data = T::deserialize(Probe { wanted: &mut wanted, steps: 0 });
        wanted
    }
}

/// The names that `T` takes, if it is a struct with some.
#[cfg(feature = "arrow")]
pub(crate) fn fields_of<T: DeserializeOwned>() -> Option<Vec<String>> {
    let fields = Wanted::by::<T>().fields;
    (!fields.is_empty()).then(|| fields.iter().map(|&name| name.into()).collect())
}

/// Notes what a type asks for, and gives it nothing.
struct Probe<'a> {
    wanted: &'a mut Wanted,
    steps: usize,
}

impl Probe<'_> {
    fn end<T>(&mut self, inside: Inside) -> Result<T, Error> {
        self.wanted.inside = inside;
        Err(Error::custom("there is no data"))
    }

    fn step(&mut self) -> Result<Probe<'_>, Error> {
        match self.steps {
            MOST_STEPS => self.end(Inside::Anything),
            steps => Ok(Probe { wanted: self.wanted, steps: steps + 1 }),
        }
    }
}

macro_rules! ends {
    ($($inside:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'de>>(mut self, _: V) -> Result<V::Value, Error> {
            self.end(Inside::$inside)
        }
    )*)*};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    ends! {
        Anything: deserialize_any;
        Object: deserialize_map;
        Scalar: deserialize_bool deserialize_char deserialize_str deserialize_string;
        Scalar: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_f32;
        Scalar: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_f64;
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.steps == 0 {
            self.wanted.fields = fields;
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.wanted.lists += 1;
        visitor.visit_seq(self)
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

    fn deserialize_option<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self.step()?)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        mut self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        // `serde_json`'s `RawValue` asks for nothing more. As a whole record, it stands for an object.
        if self.wanted.lists == 0 {
            self.wanted.inside = Inside::Object;
        }
        visitor.visit_newtype_struct(self.step()?)
    }

    serde::forward_to_deserialize_any! {
        i128 u128 bytes byte_buf unit unit_struct enum identifier ignored_any
    }
}

impl<'de> SeqAccess<'de> for Probe<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        seed.deserialize(self.step()?)?;
        self.end(Inside::Anything)
    }
}
