//! The one dynamic value, and records of such values.

use std::fmt;

use bytes::Bytes;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::ser::{Serialize, Serializer};

use super::element::{Element, ElementType, Number, typed};
use super::record::Record;
use super::samples::Samples;
use super::tensor::Tensor;

/// Any record or field, for data with no fixed type. Unlike [`Json`](crate::reader::Json), it holds
/// bytes, NaN and tensors, and keeps fields in their order. To insist on named fields, ask a reader
/// for a [`Record<Value>`].
///
/// It serialises as `batchline cat` prints: bytes as `{"hex": "00ff"}`, floats that are not
/// finite as `{"float": "nan"}`, and tensors as nested lists.
///
/// ```
/// use batchline::reader::{Value, csv};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("pets.csv");
///
/// std::fs::write(&path, "name,legs\nAda,4\n")?;
/// let row = csv::<Value>(&path).blocking().next().unwrap()?;
/// assert_eq!(row.get("legs"), Some(&Value::Text("4".into())));
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A value that is missing.
    Null,
    /// True or false.
    Bool(bool),
    /// An integer of any type.
    Integer(i128),
    /// A float of any width.
    Float(f64),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Bytes),
    /// A list, or one axis of an array.
    List(Vec<Self>),
    /// A map or a struct.
    Fields(Vec<(String, Self)>),
    /// Numbers or booleans with their type and shape. `serde` has no tensors, so it gives lists.
    Tensor(Tensor),
}

impl Value {
    /// The field with this name, if there is one.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Fields(fields) = self else { return None };
        fields.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }
}

impl<E: Element> From<E> for Value {
    fn from(element: E) -> Self {
        match element.widen() {
            Number::Integer(bit) if E::TYPE == ElementType::Bool => Self::Bool(bit != 0),
            Number::Integer(integer) => Self::Integer(integer),
            Number::Float(float) => Self::Float(float),
        }
    }
}

/// Dense samples are a tensor. Sparse ones are a list, with the tensors `indices` and `values` for each.
impl From<Samples> for Value {
    fn from(samples: Samples) -> Self {
        let sparse = match samples {
            Samples::Dense(tensor) => return Self::Tensor(tensor),
            Samples::Sparse(sparse) => sparse,
        };
        let all = [("indices", Tensor::from(sparse.indices)), ("values", sparse.values)];
        let sample = |&[start, end]: &[usize; 2]| {
            let part = |all: &Tensor| all.slice(start..end).expect("the offsets were checked");
            let parts = all.iter().map(|(name, all)| ((*name).into(), Self::Tensor(part(all))));
            Self::Fields(parts.collect())
        };
        Self::List(sparse.offsets.array_windows().map(sample).collect())
    }
}

impl<D: Into<Self>> From<Record<D>> for Value {
    fn from(record: Record<D>) -> Self {
        Self::Fields(record.into_iter().map(|(name, data)| ((*name).into(), data.into())).collect())
    }
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => value.serialize(serializer),
            Self::Integer(value) => value.serialize(serializer),
            Self::Float(value) if value.is_finite() => value.serialize(serializer),
            Self::Float(value) => {
                serializer.collect_map([("float", value.to_string().to_lowercase())])
            }
            Self::Text(text) => text.serialize(serializer),
            Self::Bytes(bytes) => serializer.collect_map([("hex", format!("{bytes:x}"))]),
            Self::List(values) => values.serialize(serializer),
            Self::Fields(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name, value)))
            }
            Self::Tensor(tensor) => typed!(tensor.element_type(), E => {
                let values = tensor.values::<E>().map_err(serde::ser::Error::custom)?;
                NestedLists(tensor.shape(), values).serialize(serializer)
            }),
        }
    }
}

/// The shape and the values of a tensor, or of a part of one.
struct NestedLists<'a, E>(&'a [usize], &'a [E]);

impl<E: Element> Serialize for NestedLists<'_, E> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self([len, row @ ..], values) = *self else {
            return Value::from(self.1[0]).serialize(serializer);
        };
        let width: usize = row.iter().product();
        serializer.collect_seq((0..*len).map(|at| Self(row, &values[at * width..][..width])))
    }
}

impl Serialize for Record<Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Asking for a map also tells a reader of JSON that an array around objects is no record.
impl<'de> Deserialize<'de> for Record<Value> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(AnyFields)
    }
}

struct AnyFields;

impl<'de> Visitor<'de> for AnyFields {
    type Value = Record<Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("named fields, such as a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| fields.next_entry::<String, _>().transpose()).collect()
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

macro_rules! scalars {
    ($($method:ident: $type:ty => $variant:ident;)*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(Value::$variant(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars! {
        visit_bool: bool => Bool;
        visit_i64: i64 => Integer;
        visit_u64: u64 => Integer;
        visit_i128: i128 => Integer;
        visit_f64: f64 => Float;
        visit_str: &str => Text;
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Value, E> {
        Ok(Value::Bytes(Bytes::copy_from_slice(bytes)))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, values: A) -> Result<Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(values)).map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let fields = std::iter::from_fn(|| fields.next_entry().transpose());
        fields.collect::<Result<_, _>>().map(Value::Fields)
    }
}
