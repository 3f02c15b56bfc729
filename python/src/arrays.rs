//! Tensors to Python through DLPack and the buffer protocol, and back through the latter.

use std::ffi::{CStr, c_int, c_void};

use batchline::data::{ElementType, Tensor};
use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLManagedTensor};
use dlpark::metadata::Dynamic;
use pyo3::buffer::{self, PyUntypedBuffer};
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::errors::OrRaise;

/// Evaluates an expression with `$alias` as the Rust type of an [`ElementType`].
macro_rules! typed {
    ($element:expr, $alias:ident => $body:expr) => {
        typed!(@ $element, $alias, $body, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64,
            F16 batchline::data::f16, BF16 batchline::data::bf16, F32 f32, F64 f64, Bool bool)
    };
    (@ $element:expr, $alias:ident, $body:expr, $($name:ident $type:ty),*) => {
        match $element {
            $(batchline::data::ElementType::$name => {
                type $alias = $type;
                $body
            })*
            other => unreachable!("the package is built with the crate, and knows {other}"),
        }
    };
}
pub(crate) use typed;

/// Each type with its name in NumPy and its format in the buffer protocol, which has none for `bfloat16`.
const TYPES: [(ElementType, &str, &CStr); 13] = [
    (ElementType::I64, "int64", if size_of::<std::ffi::c_long>() == 8 { c"l" } else { c"q" }),
    (ElementType::F32, "float32", c"f"),
    (ElementType::Bool, "bool", c"?"),
    (ElementType::F64, "float64", c"d"),
    (ElementType::U8, "uint8", c"B"),
    (ElementType::U16, "uint16", c"H"),
    (ElementType::U32, "uint32", c"I"),
    (ElementType::U64, "uint64", if size_of::<std::ffi::c_long>() == 8 { c"L" } else { c"Q" }),
    (ElementType::I8, "int8", c"b"),
    (ElementType::I16, "int16", c"h"),
    (ElementType::I32, "int32", c"i"),
    (ElementType::F16, "float16", c"e"),
    (ElementType::BF16, "bfloat16", c"H"),
];

pub fn is_float(element: ElementType) -> bool {
    matches!(element, ElementType::F16 | ElementType::BF16 | ElementType::F32 | ElementType::F64)
}

pub fn element_type(name: &str) -> PyResult<ElementType> {
    let found = TYPES.iter().find(|(_, known, _)| *known == name).map(|(element, ..)| *element);
    found.ok_or_else(|| PyValueError::new_err(format!("there is no dtype {name:?} for a batch")))
}

/// The memory of a tensor, which an array of Python's then owns.
#[pyclass(frozen, module = "batchline._native")]
pub struct Memory {
    /// It is not touched again, so `address` stays valid and nothing else refers to the values.
    tensor: Tensor,
    address: usize,
    /// The shape, and then the strides.
    axes: Vec<isize>,
}

impl Memory {
    /// It copies the values only if another tensor shares them.
    pub fn new(mut tensor: Tensor) -> batchline::Result<Self> {
        let element = tensor.element_type();
        let address =
            typed!(element, E => tensor.values_mut::<E>()?.as_mut_ptr().expose_provenance());
        let shape = tensor.shape();
        let stride = |axis: usize| element.size() * shape[axis + 1..].iter().product::<usize>();
        let axes = shape.iter().copied().chain((0..shape.len()).map(stride));
        let axes = axes.map(|number| number as isize).collect();
        Ok(Self { tensor, address, axes })
    }

    /// A DLPack capsule that owns the memory. It is of the first kind, with no version, which every framework takes.
    pub fn into_capsule(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let Self { tensor, address, axes } = self;
        let (shape, strides) = axes.split_at(tensor.shape().len());
        let element = tensor.element_type();
        let strides = Vec::from_iter(strides.iter().map(|bytes| bytes / element.size() as isize));
        let prepared = Dynamic::new(shape, &strides[..]).prepare_as::<DLManagedTensor>();
        let mut managed = prepared
            .map_err(|error| PyBufferError::new_err(error.to_string()))?
            .initialize(Box::new(tensor));
        managed.set_data(std::ptr::with_exposed_provenance_mut(address)).set_device(DLDevice::CPU);
        let code = match element {
            ElementType::Bool => DLDataTypeCode::BOOL,
            ElementType::BF16 => DLDataTypeCode::BFLOAT,
            _ if is_float(element) => DLDataTypeCode::FLOAT,
            ElementType::I8 | ElementType::I16 | ElementType::I32 | ElementType::I64 => {
                DLDataTypeCode::INT
            }
            _ => DLDataTypeCode::UINT,
        };
        managed.set_dtype(DLDataType::scalar(code, 8 * element.size() as u8));
        #[expect(unsafe_code, reason = "DLPack is a C interface")]
        // SAFETY: the description is that of the tensor, which it owns, and whose values nothing else refers to.
        unsafe { managed.finish() }.into_pyobject(py)
    }
}

#[pymethods]
#[expect(unsafe_code, reason = "the buffer protocol is a C interface")]
impl Memory {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Self { tensor, address, axes } = this.get();
        let wants = |flag| flags & flag == flag;
        let (element, rank) = (tensor.element_type(), tensor.shape().len());
        if !wants(ffi::PyBUF_STRIDES | ffi::PyBUF_FORMAT) || wants(ffi::PyBUF_F_CONTIGUOUS) {
            return Err(PyBufferError::new_err(
                "the memory is only lent as an array in row-major order",
            ));
        }
        let format = TYPES.iter().find(|it| it.0 == element).map_or(c"B", |it| it.2);
        // SAFETY: Python gives a view to be filled. It keeps `this` alive, and with that all that it points to.
        let view = unsafe { &mut *view };
        view.buf = std::ptr::with_exposed_provenance_mut::<c_void>(*address);
        view.itemsize = element.size() as isize;
        view.len = axes[..rank].iter().product::<isize>() * view.itemsize;
        (view.readonly, view.ndim, view.format) = (0, rank as c_int, format.as_ptr().cast_mut());
        (view.shape, view.strides) = (axes.as_ptr().cast_mut(), axes[rank..].as_ptr().cast_mut());
        (view.suboffsets, view.internal) = (std::ptr::null_mut(), std::ptr::null_mut());
        view.obj = this.into_any().into_ptr();
        Ok(())
    }
}

/// A copy of an array of numbers in row-major order and this machine's byte order, or `None` for any other.
pub fn copy_of(array: &Bound<'_, PyAny>, is_bfloat16: bool) -> PyResult<Option<Tensor>> {
    let Ok(view) = PyUntypedBuffer::get(array) else { return Ok(None) };
    let Some(element) = element_of(&view).filter(|_| view.is_c_contiguous()) else {
        return Ok(None);
    };
    let element = if is_bfloat16 && element.size() == 2 { ElementType::BF16 } else { element };
    // Not every byte is a `bool`.
    let stored = if element == ElementType::Bool { ElementType::U8 } else { element };
    let tensor = typed!(stored, E => {
        let mut values = Vec::<E>::new();
        values.try_reserve_exact(view.item_count()).map_err(|full| pyo3::exceptions::PyMemoryError::new_err(full.to_string()))?;
        #[expect(unsafe_code, reason = "PyO3 has no typed view for all of these types")]
        // SAFETY: the view is contiguous, with so many values of this size, and any bits are a value of `E`.
        unsafe {
            values.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(view.buf_ptr().cast(), view.len_bytes());
            values.set_len(view.item_count());
        }
        Tensor::new(view.shape(), values)
    });
    view.release(array.py());
    tensor.and_then(|tensor| tensor.cast(element)).map(Some).or_raise(array.py())
}

fn element_of(view: &PyUntypedBuffer) -> Option<ElementType> {
    use buffer::ElementType::{Bool, Float, SignedInteger, UnsignedInteger};
    if !matches!(view.format().to_bytes(), [_] | [b'@' | b'=', _]) {
        return None;
    }
    let element = match buffer::ElementType::from_format(view.format()) {
        Bool => ElementType::Bool,
        SignedInteger { bytes: 1 } => ElementType::I8,
        SignedInteger { bytes: 2 } => ElementType::I16,
        SignedInteger { bytes: 4 } => ElementType::I32,
        SignedInteger { bytes: 8 } => ElementType::I64,
        UnsignedInteger { bytes: 1 } => ElementType::U8,
        UnsignedInteger { bytes: 2 } => ElementType::U16,
        UnsignedInteger { bytes: 4 } => ElementType::U32,
        UnsignedInteger { bytes: 8 } => ElementType::U64,
        Float { bytes: 2 } => ElementType::F16,
        Float { bytes: 4 } => ElementType::F32,
        Float { bytes: 8 } => ElementType::F64,
        _ => return None,
    };
    Some(element).filter(|element| element.size() == view.item_size())
}
