//! Tensor columns, whose values are stored flat, with their shape in the schema or beside them.

use std::ops::Range;
use std::rc::Rc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field};
use serde::Deserialize;

use super::cells::{cell, list};
use super::types::children;
use crate::data::buffer::Buffer;
use crate::data::{Element, ElementType};
use crate::format::cell::Cell;
use crate::format::text::shorten;

/// As in NumPy.
const MOST_AXES: usize = 64;
/// The most empty lists that a tensor with no values may stand for.
const MOST_EMPTY: usize = 1 << 20;

/// Where a column holds tensors.
pub(super) enum Layout {
    /// Nowhere.
    Plain,
    /// Further in. There is a layout for each of the type's [`children`].
    Nested(Vec<Self>),
    /// In each row, unless the schema's description of them is wrong.
    Tensors(Result<Tensors, String>),
}

#[derive(Default, Deserialize)]
pub(super) struct Tensors {
    /// As it is stored. Without one, each row is a struct of `data` and `shape`.
    shape: Option<Vec<usize>>,
    /// The stored axis that each axis is. Some versions of the Rust crate write the plural.
    #[serde(alias = "permutations")]
    permutation: Option<Vec<usize>>,
}

impl Layout {
    pub fn of(field: &Field) -> Self {
        let json = field.extension_type_metadata().filter(|json| !json.is_empty()).unwrap_or("{}");
        let tensors = match field.extension_type_name().unwrap_or_default() {
            "arrow.fixed_shape_tensor" | "arrow.variable_shape_tensor" => {
                serde_json::from_str(json)
            }
            "ray.data.arrow_tensor" | "ray.data.arrow_tensor_v2" => serde_json::from_str(json)
                .map(|shape| Tensors { shape: Some(shape), permutation: None }),
            "ray.data.arrow_variable_shaped_tensor" => Ok(Tensors::default()),
            _ => {
                let inner = children(field.data_type()).into_iter().map(|field| Self::of(field));
                let inner = Vec::from_iter(inner);
                let is_plain = inner.iter().all(|layout| matches!(layout, Self::Plain));
                return if is_plain { Self::Plain } else { Self::Nested(inner) };
            }
        };
        let unknown = |_| format!("tensors whose description cannot be read: {}", shorten(json));
        Self::Tensors(tensors.map_err(unknown))
    }

    /// The layout of one of the type's [`children`].
    pub fn child(&self, at: usize) -> &Self {
        match self {
            Self::Nested(inner) => inner.get(at).unwrap_or(&Self::Plain),
            _ => &Self::Plain,
        }
    }

    /// The type of the innermost values, if a tensor can hold them. Dates and times are integers.
    pub fn element_type(&self, of: &DataType) -> Option<ElementType> {
        use ElementType::*;
        let size = of.primitive_width().map(|bytes| bytes.ilog2() as usize);
        match of {
            DataType::Boolean => Some(Bool),
            DataType::Dictionary(_, of) => self.element_type(of),
            DataType::Struct(parts) if matches!(self, Self::Tensors(_)) => {
                Self::Plain.element_type(parts.find("data")?.1.data_type())
            }
            DataType::Struct(_) | DataType::Map(..) | DataType::Union(..) => None,
            _ if of.is_floating() => Some([F16, F32, F64][size? - 1]),
            _ if of.is_unsigned_integer() => Some([U8, U16, U32, U64][size?]),
            _ if of.is_integer() || of.is_temporal() => [I8, I16, I32, I64].get(size?).copied(),
            _ => self.child(0).element_type(children(of).first()?.data_type()),
        }
    }

    /// The tensor in a row that is not null, if the rows hold tensors. An error says what it holds.
    #[inline]
    pub fn tensor<'a>(&self, array: &'a dyn Array, row: usize) -> Option<Result<View<'a>, String>> {
        let Self::Tensors(tensors) = self else { return None };
        Some(tensors.as_ref().map_err(Clone::clone).and_then(|tensors| tensors.view(array, row)))
    }
}

impl Tensors {
    fn view<'a>(&self, array: &'a dyn Array, row: usize) -> Result<View<'a>, String> {
        let stored = match &self.shape {
            Some(shape) => list(array, row).map(|data| (data, shape.clone())),
            None => array.as_struct_opt().and_then(|parts| {
                let (lens, axes) = list(parts.column_by_name("shape")?, row)?;
                let shape =
                    axes.take(MOST_AXES + 1).map(|at| match cell(lens, &Layout::Plain, at) {
                        Cell::Integer(len) => usize::try_from(len).ok(),
                        _ => None,
                    });
                Some((list(parts.column_by_name("data")?, row)?, shape.collect::<Option<_>>()?))
            }),
        };
        let ((values, range), shape) = stored.ok_or("a tensor with no valid shape")?;
        if shape.len() > MOST_AXES {
            return Err(format!("a tensor of over {MOST_AXES} axes"));
        }
        let mut lens = shape.iter().filter(|&&len| len > 0);
        let fits =
            match (lens.try_fold(1usize, |all, &len| all.checked_mul(len)), shape.contains(&0)) {
                (Some(lists), true) => range.is_empty() && lists <= MOST_EMPTY,
                (volume, _) => volume == Some(range.len()),
            };
        if !fits {
            return Err(format!("a tensor of the shape {shape:?} with {} values", range.len()));
        }
        let axis = |at: usize| Axis { len: shape[at], step: shape[at + 1..].iter().product() };
        let is_permutation = |order: &[usize]| {
            order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis))
        };
        let axes = match self.permutation.as_ref().filter(|order| !order.is_empty()) {
            None => (0..shape.len()).map(axis).collect(),
            Some(order) if is_permutation(order) => order.iter().copied().map(axis).collect(),
            Some(_) => return Err("a tensor whose permutation does not fit its shape".into()),
        };
        Ok(View { values, range, axes })
    }
}

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// How far apart its values are stored.
    step: usize,
}

/// One tensor, in the order of axes that its writer meant.
pub(super) struct View<'a> {
    pub values: &'a dyn Array,
    /// Which of `values` are this tensor's.
    pub range: Range<usize>,
    axes: Rc<[Axis]>,
}

impl<'a> View<'a> {
    pub fn shape(&self) -> impl ExactSizeIterator<Item = usize> {
        self.axes.iter().map(|axis| axis.len)
    }

    /// Lists inside lists.
    pub fn cell(&self) -> Cell<'a> {
        fn part<'a>(values: &'a dyn Array, axes: &Rc<[Axis]>, axis: usize, at: usize) -> Cell<'a> {
            let Some(&Axis { len, step }) = axes.get(axis) else {
                return cell(values, &Layout::Plain, at);
            };
            let axes = axes.clone();
            let inner = move |n| part(values, &axes, axis + 1, at + n * step);
            Cell::List(Box::new((0..len).map(inner)))
        }
        part(self.values, &self.axes, 0, self.range.start)
    }

    /// Puts the last of `out`, which are the tensor's values as they are stored, in row-major order.
    pub fn reorder<E: Element>(&self, out: &mut Buffer<E>) {
        fn gather<E: Element>(stored: &[E], axes: &[Axis], out: &mut Buffer<E>) {
            match axes {
                [] => {}
                [Axis { len, step }] => out.extend((0..*len).map(|n| stored[n * step])),
                [Axis { len, step }, inner @ ..] => {
                    (0..*len).for_each(|n| gather(&stored[n * step..], inner, out));
                }
            }
        }
        if !self.range.is_empty() && !self.axes.is_sorted_by(|a, b| a.step >= b.step) {
            let start = out.len() - self.range.len();
            let stored = out[start..].to_vec();
            out.resize(start, E::default());
            gather(&stored, &self.axes, out);
        }
    }
}
