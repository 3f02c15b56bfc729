//! What flows between the stages of a pipeline that is built in Python.

use std::fmt;
use std::sync::Arc;

use batchline::PackedRow;
use batchline::data::{Record, Tensor, Value};
use batchline::reader::{Bytes, TokenWindow};
use batchline::vision::{EncodedImage, Image, ImageBatch};
use compact_str::CompactString;
use pyo3::prelude::*;
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

pub type Name = CompactString;

/// The field that holds token ids.
pub const IDS: &str = "input_ids";

/// A sample, a batch or a part of one. Native stages work on it without the GIL.
#[derive(Clone)]
pub enum Item {
    Null,
    Bool(bool),
    Integer(i64),
    /// One above the range of `i64`.
    Large(u64),
    Float(f64),
    Text(String),
    Bytes(Bytes),
    List(Vec<Item>),
    /// With its class, if it is a named tuple.
    Tuple(Vec<Item>, Option<Object>),
    Fields(Vec<(Name, Item)>),
    Tensor(Box<Tensor>),
    Tokens(Vec<u32>),
    /// A dict with just those, as `input_ids`. Pools hold many, and this saves an allocation for each.
    Document(Vec<u32>),
    Window(TokenWindow),
    /// With the id that fills its unused room.
    Packed(Box<(PackedRow, i64)>),
    Encoded(Box<EncodedImage>),
    Image(Box<(Image, Layout)>),
    Images(Box<Images>),
    /// What a callable has said of an item, and that item.
    Keyed(Box<[Item; 2]>),
    /// A batch of `distribute` that is no dict, and which of its rows are real.
    Step(Box<[Item; 2]>),
    /// What a callable gave, or a part of it that native stages only pass on.
    Object(Object),
}

/// A Python object that any thread can clone.
pub type Object = Arc<Py<PyAny>>;

/// How images become an array.
#[derive(Clone, Copy, PartialEq)]
pub struct Layout {
    pub element: batchline::data::ElementType,
    pub channels_last: bool,
}

#[derive(Clone)]
pub enum Images {
    U8(ImageBatch<u8>),
    F16(ImageBatch<batchline::data::f16>),
    BF16(ImageBatch<batchline::data::bf16>),
    F32(ImageBatch<f32>),
}

/// Evaluates an expression on the batch inside [`Images`].
macro_rules! with_images {
    ($images:expr, $batch:ident => $body:expr) => {
        match $images {
            $crate::item::Images::U8($batch) => $body,
            $crate::item::Images::F16($batch) => $body,
            $crate::item::Images::BF16($batch) => $body,
            $crate::item::Images::F32($batch) => $body,
        }
    };
}
pub(crate) use with_images;

impl Item {
    pub fn record(fields: impl IntoIterator<Item = (&'static str, Self)>) -> Self {
        Self::Fields(fields.into_iter().map(|(name, item)| (name.into(), item)).collect())
    }

    pub fn object(object: Bound<'_, PyAny>) -> Self {
        Self::Object(Arc::new(object.unbind()))
    }

    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self::Null)
    }

    /// The item itself, if it is [`Keyed`](Self::Keyed).
    pub fn without_key(self) -> Self {
        if let Self::Keyed(mut pair) = self { pair[1].take() } else { self }
    }

    /// The same with a [`Document`](Self::Document) spelled out, for the methods on fields.
    #[inline]
    pub fn expanded(self) -> Self {
        if let Self::Document(ids) = self { Self::record([(IDS, Self::Tokens(ids))]) } else { self }
    }

    /// Of two fields with one name the last counts, as in Python.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Fields(fields) = self else { return None };
        fields.iter().rfind(|(known, _)| known == name).map(|(_, item)| item)
    }

    /// The field with this name, or a message that says what is there instead.
    pub fn field(&self, name: &str) -> Result<&Self, String> {
        self.get(name).ok_or_else(|| self.lacks(name))
    }

    pub fn field_mut(&mut self, name: &str) -> Result<&mut Self, String> {
        *self = self.take().expanded();
        self.field(name)?;
        let Self::Fields(fields) = self else { unreachable!("it has the field") };
        Ok(fields
            .iter_mut()
            .rfind(|(known, _)| known == name)
            .map(|it| &mut it.1)
            .expect("it is there"))
    }

    /// Adds a field to a dict, or replaces it.
    pub fn set(&mut self, name: &str, item: Self) {
        let Self::Fields(fields) = self else { return };
        match fields.iter_mut().rfind(|(known, _)| known == name) {
            Some((_, old)) => *old = item,
            None => fields.push((name.into(), item)),
        }
    }

    #[cold]
    fn lacks(&self, name: &str) -> String {
        let Self::Fields(fields) = self else {
            if let Self::Document(_) = self {
                return format!("missing field {name:?} (the record has: {IDS})");
            }
            return format!(
                "missing field {name:?}: the record is {}, and not a dict",
                self.kind()
            );
        };
        let names = Vec::from_iter(fields.iter().take(20).map(|(name, _)| name.as_str()));
        format!("missing field {name:?} (the record has: {})", names.join(", "))
    }

    /// The `len` that it has in Python, if it is a sequence.
    pub fn len(&self) -> Option<usize> {
        match self {
            Self::Tokens(ids) => Some(ids.len()),
            Self::List(items) | Self::Tuple(items, _) => Some(items.len()),
            Self::Tensor(tensor) => tensor.shape().first().copied(),
            Self::Text(text) => Some(text.chars().count()),
            Self::Bytes(bytes) => Some(bytes.len()),
            _ => None,
        }
    }

    /// What a message calls it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "None",
            Self::Bool(_) => "a bool",
            Self::Integer(_) | Self::Large(_) => "an int",
            Self::Float(_) => "a float",
            Self::Text(_) => "a str",
            Self::Bytes(_) | Self::Encoded(_) => "bytes",
            Self::List(_) => "a list",
            Self::Tuple(..) => "a tuple",
            Self::Fields(_) | Self::Document(_) => "a dict",
            Self::Tensor(_) | Self::Tokens(_) => "an array",
            Self::Window(_) => "a window of tokens",
            Self::Packed(_) => "a packed row",
            Self::Image(_) => "a decoded image",
            Self::Images(_) | Self::Step(_) => "a batch",
            Self::Keyed(_) | Self::Object(_) => "an object of another class",
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Encoded(image) => image.bytes().len(),
            Self::Tokens(ids) | Self::Document(ids) => size_of_val(&**ids),
            Self::List(items) | Self::Tuple(items, _) => items.iter().map(Self::bytes).sum(),
            Self::Fields(fields) => fields.iter().map(|(_, item)| item.bytes()).sum(),
            Self::Tensor(it) => it.shape().iter().product::<usize>() * it.element_type().size(),
            Self::Images(images) => with_images!(&**images, batch => size_of_val(batch.values())),
            Self::Image(image) => 4 * image.0.height() * image.0.width(),
            Self::Step(step) => step[0].bytes(),
            _ => size_of::<Self>(),
        }
    }
}

impl From<Tensor> for Item {
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(Box::new(tensor))
    }
}

impl From<usize> for Item {
    fn from(number: usize) -> Self {
        i64::try_from(number).map_or(Self::Large(number as u64), Self::Integer)
    }
}

fn integer(number: i128) -> Item {
    let large = || u64::try_from(number).map_or(Item::Float(number as f64), Item::Large);
    i64::try_from(number).map_or_else(|_| large(), Item::Integer)
}

impl From<Value> for Item {
    fn from(value: Value) -> Self {
        match value {
            Value::Bool(truth) => Self::Bool(truth),
            Value::Integer(number) => integer(number),
            Value::Float(number) => Self::Float(number),
            Value::Text(text) => Self::Text(text),
            Value::Bytes(bytes) => Self::Bytes(bytes),
            Value::List(values) => Self::List(values.into_iter().map(Self::from).collect()),
            Value::Fields(fields) => Self::Fields(
                fields.into_iter().map(|(name, it)| (name.into(), it.into())).collect(),
            ),
            Value::Tensor(tensor) => tensor.into(),
            _ => Self::Null,
        }
    }
}

impl<D: Into<Value>> From<Record<D>> for Item {
    fn from(record: Record<D>) -> Self {
        Value::from(record).into()
    }
}

/// A record of a file, which must have named fields.
impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(NamedFields)
    }
}

struct NamedFields;

impl<'de> Visitor<'de> for NamedFields {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("named fields, such as a JSON object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Item, A::Error> {
        let mut fields = Vec::new();
        while let Some(name) = entries.next_key()? {
            fields.push((name, entries.next_value_seed(Any)?));
        }
        Ok(Item::Fields(fields))
    }
}

struct Any;

impl<'de> DeserializeSeed<'de> for Any {
    type Value = Item;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Item, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty => $make:expr;)*) => {$(
        fn $method<E>(self, value: $type) -> Result<Item, E> {
            Ok($make(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Item;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars! {
        visit_bool: bool => Item::Bool;
        visit_i64: i64 => Item::Integer;
        visit_u64: u64 => integer;
        visit_i128: i128 => integer;
        visit_f64: f64 => Item::Float;
        visit_str: &str => Item::Text;
        visit_bytes: &[u8] => |bytes: Vec<u8>| Item::Bytes(bytes.into());
    }

    fn visit_unit<E>(self) -> Result<Item, E> {
        Ok(Item::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut values: A) -> Result<Item, A::Error> {
        let items = std::iter::from_fn(|| values.next_element_seed(Any).transpose());
        items.collect::<Result<_, _>>().map(Item::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Item, A::Error> {
        NamedFields.visit_map(entries)
    }
}
