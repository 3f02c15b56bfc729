//! Checkpoints, and the folder that ranks save them into.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::errors::OrRaise;

/// The position just after the last batch that a loader gave. The stubs describe its methods.
#[pyclass(frozen, from_py_object, eq, module = "batchline")]
#[derive(Clone, PartialEq)]
pub struct Checkpoint(pub batchline::Checkpoint);

#[pymethods]
impl Checkpoint {
    #[new]
    fn new(py: Python<'_>, json: String) -> PyResult<Self> {
        let refuse = |error: serde_json::Error| {
            let class = py.import("batchline.errors")?.getattr("CheckpointError")?;
            Err(PyErr::from_value(class.call1((error.to_string(),))?))
        };
        serde_json::from_value(json.trim_start().into()).map(Self).or_else(refuse)
    }

    fn to_json(&self) -> String {
        serde_json::json!(self.0).as_str().unwrap_or_default().into()
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.to_json(),)
    }

    fn __repr__(&self) -> String {
        format!("<Checkpoint after {} steps of epoch {}>", self.0.steps(), self.0.epoch())
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| batchline::Checkpoint::load(path)).map(Self).or_raise(py)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).or_raise(py)
    }

    #[staticmethod]
    fn merge(py: Python<'_>, checkpoints: Vec<Self>) -> PyResult<Self> {
        py.detach(|| batchline::Checkpoint::merge(checkpoints.into_iter().map(|it| it.0)))
            .map(Self)
            .or_raise(py)
    }

    #[getter]
    fn epoch(&self) -> u64 {
        self.0.epoch()
    }

    #[getter]
    fn steps(&self) -> u64 {
        self.0.steps()
    }

    #[getter]
    fn lanes(&self) -> Option<usize> {
        self.0.lanes()
    }

    #[getter]
    fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    #[getter]
    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    #[getter]
    fn changes(&self) -> Vec<String> {
        self.0.changes().map(ToString::to_string).collect()
    }
}

/// A folder that all ranks save their positions into. The stubs describe its methods.
#[pyclass(frozen, module = "batchline")]
pub struct CheckpointFolder(pub batchline::CheckpointFolder, (PathBuf, i64));

#[pymethods]
impl CheckpointFolder {
    #[new]
    #[pyo3(signature = (path, keep = 2))]
    fn new(path: PathBuf, keep: i64) -> PyResult<Self> {
        if keep < 1 {
            return Err(pyo3::exceptions::PyValueError::new_err(format!(
                "keep is {keep}, but must be at least 1"
            )));
        }
        Ok(Self(batchline::CheckpointFolder::new(&path).keep(keep as usize), (path, keep)))
    }

    fn __getnewargs__(&self) -> (PathBuf, i64) {
        self.1.clone()
    }

    fn __repr__(&self) -> String {
        format!("CheckpointFolder({:?}, keep={})", self.1.0, self.1.1)
    }

    fn load(&self, py: Python<'_>) -> PyResult<Option<Checkpoint>> {
        Ok(py.detach(|| self.0.load()).or_raise(py)?.map(Checkpoint))
    }

    fn load_before(&self, py: Python<'_>, epoch: u64, steps: u64) -> PyResult<Option<Checkpoint>> {
        Ok(py.detach(|| self.0.load_before(epoch, steps)).or_raise(py)?.map(Checkpoint))
    }

    fn folder_of(&self, py: Python<'_>, checkpoint: &Checkpoint) -> PyResult<PathBuf> {
        py.detach(|| self.0.folder_of(&checkpoint.0)).or_raise(py)
    }
}
