//! Items as Python objects, and back.

use std::sync::Arc;

use batchline::data::{ElementType, Tensor};
use pyo3::exceptions::{PyRecursionError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple, PyType};
use pyo3::{IntoPyObjectExt, intern};

use crate::arrays::{Memory, copy_of};
use crate::collate;
use crate::errors::OrRaise;
use crate::interpreter::call;
use crate::item::{Item, with_images};

/// The deepest nesting of a sample, which is also the most that a reader allows.
const DEEPEST: usize = 500;
/// The most that the buffer protocol has.
const MOST_AXES: usize = 64;

/// How items become the objects of one framework.
#[pyclass(frozen, module = "batchline._native")]
pub struct Output {
    /// These two take a [`Memory`]. With only the first, that takes a DLPack capsule of any type.
    array: Py<PyAny>,
    bfloat16: Option<Py<PyAny>>,
    /// It converts the arrays inside what a callable has made.
    object: Option<Py<PyAny>>,
    is_aligned: bool,
    /// Whether an array with no axes becomes a scalar.
    has_scalars: bool,
}

#[pymethods]
impl Output {
    #[new]
    fn new(
        array: Py<PyAny>,
        bfloat16: Option<Py<PyAny>>,
        object: Option<Py<PyAny>>,
        is_aligned: bool,
        has_scalars: bool,
    ) -> Self {
        Self { array, bfloat16, object, is_aligned, has_scalars }
    }
}

impl Output {
    /// The one for callables.
    pub fn numpy(py: Python<'_>) -> PyResult<&Self> {
        static NUMPY: PyOnceLock<Py<Output>> = PyOnceLock::new();
        let found = || PyResult::Ok(py.import("batchline._arrays")?.getattr("NUMPY")?.extract()?);
        Ok(NUMPY.get_or_try_init(py, found)?.get())
    }

    pub fn convert<'py>(&self, py: Python<'py>, item: Item) -> PyResult<Bound<'py, PyAny>> {
        let all = |items: Vec<Item>| -> PyResult<Vec<_>> {
            items.into_iter().map(|item| self.convert(py, item)).collect()
        };
        match item {
            Item::Null => Ok(py.None().into_bound(py)),
            Item::Bool(truth) => truth.into_bound_py_any(py),
            Item::Integer(number) => number.into_bound_py_any(py),
            Item::Large(number) => number.into_bound_py_any(py),
            Item::Float(number) => number.into_bound_py_any(py),
            Item::Text(text) => text.into_bound_py_any(py),
            Item::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
            Item::Encoded(image) => Ok(PyBytes::new(py, image.bytes()).into_any()),
            Item::List(items) => all(items)?.into_bound_py_any(py),
            Item::Tuple(items, None) => PyTuple::new(py, all(items)?)?.into_bound_py_any(py),
            Item::Tuple(items, Some(class)) => class.bind(py).call1(PyTuple::new(py, all(items)?)?),
            Item::Fields(fields) => {
                let dict = PyDict::new(py);
                for (name, item) in fields {
                    dict.set_item(name.as_str(), self.convert(py, item)?)?;
                }
                Ok(dict.into_any())
            }
            document @ Item::Document(_) => self.convert(py, document.expanded()),
            Item::Tensor(tensor) => self.array(py, *tensor),
            Item::Tokens(ids) => {
                self.array(py, Vec::from_iter(ids.into_iter().map(i64::from)).into())
            }
            Item::Images(images) => self.array(py, with_images!(*images, batch => batch.into())),
            single @ (Item::Window(_) | Item::Packed(_) | Item::Image(_)) => {
                self.convert(py, collate::alone(single).or_raise(py)?)
            }
            keyed @ Item::Keyed(_) => self.convert(py, keyed.without_key()),
            Item::Step(pair) => {
                static WITH_VALID: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
                let pair = PyTuple::new(py, all(Vec::from(*pair))?)?;
                WITH_VALID.import(py, "batchline._steps", "with_valid")?.call1(pair)
            }
            Item::Object(object) => {
                let object = object.bind(py);
                self.object.as_ref().map_or(Ok(object.clone()), |it| call(it.bind(py), object))
            }
        }
    }

    fn array<'py>(&self, py: Python<'py>, tensor: Tensor) -> PyResult<Bound<'py, PyAny>> {
        let is_bfloat16 = tensor.element_type() == ElementType::BF16;
        if tensor.shape().len() > MOST_AXES {
            return Err(PyValueError::new_err(format!(
                "an array can have at most {MOST_AXES} axes"
            )));
        }
        let is_scalar = self.has_scalars && tensor.shape().is_empty();
        let tensor = if self.is_aligned { tensor.into_aligned() } else { Ok(tensor) };
        let memory = tensor.and_then(Memory::new).or_raise(py)?;
        let array = match &self.bfloat16 {
            Some(own) => call(
                if is_bfloat16 { own } else { &self.array }.bind(py),
                Bound::new(py, memory)?.as_any(),
            )?,
            None => call(self.array.bind(py), &memory.into_capsule(py)?)?,
        };
        if is_scalar { array.get_item(()) } else { Ok(array) }
    }
}

/// A copy of `object` that native stages can read. What they have no use for stays an object.
pub fn to_native(object: Bound<'_, PyAny>) -> PyResult<Item> {
    nested(object, 0)
}

fn nested(object: Bound<'_, PyAny>, depth: usize) -> PyResult<Item> {
    static NDARRAY: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = object.py();
    if depth > DEEPEST {
        return Err(PyRecursionError::new_err(format!(
            "the sample is nested more than {DEEPEST} deep"
        )));
    }
    let all = |items: &mut dyn Iterator<Item = Bound<'_, PyAny>>| -> PyResult<Vec<_>> {
        items.map(|item| nested(item, depth + 1)).collect()
    };
    let known = if object.is_none() {
        Some(Item::Null)
    } else if let Ok(truth) = object.cast::<PyBool>() {
        Some(Item::Bool(truth.is_true()))
    } else if object.is_instance_of::<PyInt>() {
        object.extract().map(Item::Integer).or_else(|_| object.extract().map(Item::Large)).ok()
    } else if let Ok(text) = object.cast::<PyString>() {
        text.to_str().ok().map(|text| Item::Text(text.into()))
    } else if let Ok(dict) = object.cast::<PyDict>() {
        fields(dict, depth)?
    } else if let Ok(list) = object.cast::<PyList>() {
        Some(Item::List(all(&mut list.iter())?))
    } else if let Ok(tuple) = object.cast::<PyTuple>() {
        let is_named =
            !tuple.is_exact_instance_of::<PyTuple>() && tuple.hasattr(intern!(py, "_make"))?;
        let class = is_named.then(|| Arc::new(tuple.get_type().into_any().unbind()));
        Some(Item::Tuple(all(&mut tuple.iter())?, class))
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        Some(Item::Bytes(bytes.as_bytes().to_vec().into()))
    } else if object.is_exact_instance(NDARRAY.import(py, "numpy", "ndarray")?)
        && let Some(tensor) = copy_of(&object, false)?
    {
        Some(tensor.into())
    } else if let Ok(number) = object.cast::<PyFloat>() {
        Some(Item::Float(number.value()))
    } else {
        foreign(&object, depth)?
    };
    Ok(known.unwrap_or_else(|| Item::object(object)))
}

/// `None` if a key is no string.
fn fields(dict: &Bound<'_, PyDict>, depth: usize) -> PyResult<Option<Item>> {
    // Converting a value can run Python code, which may change the dict.
    let mut fields = Vec::with_capacity(dict.len());
    for (name, value) in Vec::from_iter(dict.copy()?) {
        let Some(name) = name.cast::<PyString>().ok().and_then(|name| name.to_str().ok()) else {
            return Ok(None);
        };
        fields.push((name.into(), nested(value, depth + 1)?));
    }
    Ok(Some(Item::Fields(fields)))
}

/// Other mappings, and the arrays and scalars of any framework.
fn foreign(object: &Bound<'_, PyAny>, depth: usize) -> PyResult<Option<Item>> {
    static PLAIN: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let plain = call(PLAIN.import(object.py(), "batchline._arrays", "plain")?, object)?;
    if let Ok(dict) = plain.cast::<PyDict>() {
        return fields(dict, depth);
    }
    let Some((array, shape, is_bfloat16)) =
        plain.extract::<Option<(Bound<PyAny>, Vec<usize>, bool)>>()?
    else {
        return Ok(None);
    };
    let tensor = copy_of(&array, is_bfloat16)?.map(|tensor| tensor.reshape(shape));
    Ok(tensor.transpose().or_raise(object.py())?.map(Item::from))
}
