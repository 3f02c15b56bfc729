//! Python's exceptions as the errors of a pipeline, and those as exceptions.

use std::fmt;

use batchline::{BoxError, Error};
use pyo3::exceptions::{PyBaseException, PyException};
use pyo3::prelude::*;

/// An exception from a user's code. It can be printed and dropped without the GIL.
#[derive(Debug)]
struct Raised {
    exception: Py<PyBaseException>,
    text: String,
}

/// A mistake in the program that only shows in the data.
#[derive(Debug)]
struct Misuse(String);

macro_rules! errors {
    ($($type:ty: $text:tt),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.$text)
            }
        }

        impl std::error::Error for $type {}
    )*};
}

errors!(Raised: text, Misuse: 0);

/// It ends the stream, and reaches the user as a `ValueError`.
pub fn misuse(message: impl Into<String>) -> BoxError {
    Error::fatal(Misuse(message.into())).into()
}

/// A bad record, unless it `is_fatal` or is one such as `SystemExit`.
pub fn raised(py: Python<'_>, error: PyErr, is_fatal: bool) -> BoxError {
    let is_fatal = is_fatal || !error.is_instance_of::<PyException>(py);
    let raised = Raised { text: error.to_string(), exception: error.into_value(py) };
    if is_fatal { Error::fatal(raised).into() } else { raised.into() }
}

pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let kind = match error.downcast_ref::<Misuse>() {
        Some(_) => "Setup".into(),
        None => format!("{:?}", error.kind()),
    };
    let origin = error.origin();
    let origin = origin.map(|origin| (origin.to_string(), origin.file(), origin.record()));
    let cause = error.downcast_ref::<Raised>().map(|raised| raised.exception.bind(py));
    let details = (kind, error.to_string(), error.stage(), origin, cause);
    let made = py.import("batchline.errors").and_then(|it| it.call_method1("from_native", details));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error))
    }
}
