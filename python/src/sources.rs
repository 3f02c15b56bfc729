//! Where a pipeline starts: files, datasets and mixes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use batchline::data::{ElementType, Schema, StreamDescription};
use batchline::reader::{self, CtfOptions, FileFormat, TokenFiles, TokenType, WholeFiles};
use batchline::storage::Remote;
use batchline::{Auto, Mix, Pipeline, Stop, sampler};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{Call, Calling, GivesNative, Role};
use crate::errors::OrRaise;
use crate::fetch::{self, Fetch, Getter, Range};
use crate::interpreter::interruptibly;
use crate::item::Item;
use crate::keys::length;
use crate::stages::{Shape, Stages};

/// Files with their options.
#[pyclass(frozen, module = "batchline._native")]
pub struct Files(pub reader::Files);

fn with_option(
    files: reader::Files,
    name: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<reader::Files> {
    Ok(match name {
        "fields" => files.columns(value.extract::<Vec<String>>()?),
        "encoding" => files.encoding(value.extract::<String>()?),
        "keep_blank_lines" => files.keep_blank_lines(value.extract()?),
        "delimiter" => files.csv_delimiter(value.extract()?),
        "header" => files.csv_header(value.extract()?),
        "row_names" => files.csv_row_names(value.extract()?),
        "skip_lines" => files.csv_skip_lines(value.extract()?),
        "skip_below_header" => files.csv_skip_below_header(value.extract()?),
        "totals" => files.csv_totals(value.extract()?),
        "quotes" => files.csv_quotes(value.extract()?),
        "escape" => files.csv_escape(value.extract()?),
        "int96_nanoseconds" => files.int96_nanoseconds(value.extract()?),
        "max_record_bytes" => files.max_record_bytes(value.extract()?),
        "max_group_bytes" => files.max_group_bytes(value.extract()?),
        "max_depth" => files.max_depth(value.extract()?),
        "shuffle_files" => files.shuffle(value.extract()?),
        "interleave" => files.interleave(value.extract()?),
        "leave_out" => files.leave_out(value.extract::<Vec<String>>()?),
        "remote" => {
            files.remote(value.cast::<PyDict>()?.iter().try_fold(Remote::new(), with_remote)?)
        }
        _ => return Err(PyTypeError::new_err(format!("there is no option {name:?}"))),
    })
}

fn with_remote(
    remote: Remote,
    (name, value): (Bound<'_, PyAny>, Bound<'_, PyAny>),
) -> PyResult<Remote> {
    let pairs = || value.extract::<Vec<(String, String)>>().map(Vec::into_iter);
    Ok(match &*name.extract::<String>()? {
        "storage_options" => {
            pairs()?.fold(remote, |remote, (key, value)| remote.option(&key, &value))
        }
        "headers" => pairs()?.fold(remote, |remote, (name, value)| remote.header(&name, &value)),
        "retries" => remote.retries(value.extract()?),
        "max_requests" => remote.max_requests(value.extract()?),
        "idle_timeout" => {
            let time = Duration::try_from_secs_f64(value.extract()?);
            remote.idle_timeout(time.map_err(|error| PyValueError::new_err(error.to_string()))?)
        }
        _ => {
            let (folder, bytes): (PathBuf, u64) = value.extract()?;
            remote.cache(folder, bytes)
        }
    })
}

#[pymethods]
impl Files {
    #[new]
    fn new(paths: Vec<PathBuf>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let add = |files, (name, value): (Bound<'_, PyAny>, _)| {
            with_option(files, &name.extract::<String>()?, &value)
        };
        options.iter().try_fold(reader::Files::new(paths), add).map(Self)
    }

    /// The same files, listed now, and the name of their format: `format`, or else the one that their names tell.
    fn listed(&self, py: Python<'_>, format: Option<String>) -> PyResult<(Self, String)> {
        let (files, format) =
            (self.0.clone(), format.map(|name| name.parse()).transpose().or_raise(py)?);
        let list = move || {
            let files = files.listed()?;
            let format = format.map_or_else(|| FileFormat::of(&files.paths()?), Ok)?;
            Ok((Self(files), format!("{format:?}").to_lowercase()))
        };
        interruptibly(py, list)?.or_raise(py)
    }
}

/// The records of a format that is streamed.
#[pyfunction]
pub fn read(py: Python<'_>, files: &Files, format: &str, is_raw: bool) -> PyResult<Stages> {
    let files = files.0.clone();
    Ok(Stages::from(match format.parse().or_raise(py)? {
        FileFormat::Text => reader::lines(files)
            .map(|text| Item::record([("text", Item::Text(text))]))
            .named("records"),
        FileFormat::Jsonl => reader::jsonl(files),
        FileFormat::Csv => reader::csv(files),
        FileFormat::Parquet => reader::parquet(files),
        FileFormat::Arrow => reader::arrow(files),
        FileFormat::Webdataset => reader::webdataset(files),
        FileFormat::Tfrecord if is_raw => reader::tfrecord_raw(files)
            .map(|bytes| Item::record([("record", Item::Bytes(bytes))]))
            .named("records"),
        FileFormat::Tfrecord => reader::tfrecord(files),
        FileFormat::Npy | FileFormat::Idx => reader::arrays(files)
            .try_par_map(Auto, |row| row.to_record().map(Item::from))
            .named("records"),
        _ => return Err(PyValueError::new_err("this format is read by index")),
    }))
}

/// A native dataset.
#[pyclass(frozen, from_py_object, module = "batchline._native")]
#[derive(Clone)]
pub struct Indexed(pub Arc<dyn Fetch>);

impl Indexed {
    pub fn open(
        py: Python<'_>,
        open: impl FnOnce() -> batchline::Result<Arc<dyn Fetch>> + Send + 'static,
    ) -> PyResult<Self> {
        interruptibly(py, open)?.map(Self).or_raise(py)
    }
}

#[pymethods]
impl Indexed {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    #[staticmethod]
    fn range(len: usize) -> Self {
        Self(Arc::new(Range(len)))
    }

    #[staticmethod]
    fn files(py: Python<'_>, files: &Files) -> PyResult<Self> {
        let files = files.0.clone();
        Self::open(py, move || {
            Ok(fetch::native(WholeFiles::open(files)?, |file| {
                let path = Item::Text(file.path().to_string_lossy().into());
                Item::record([("path", path), ("bytes", Item::Bytes(file.bytes().clone()))])
            }))
        })
    }

    /// Each stream is its name, whether it is sparse, and its dimension.
    #[staticmethod]
    fn ctf(py: Python<'_>, files: &Files, streams: Vec<(String, bool, usize)>) -> PyResult<Self> {
        let describe = |(name, is_sparse, dim): (String, bool, usize)| match is_sparse {
            true => StreamDescription::sparse(&name, ElementType::F64, [dim]),
            false => StreamDescription::dense(&name, ElementType::F64, [dim]),
        };
        let (files, schema) =
            (files.0.clone(), Schema::new(streams.into_iter().map(describe)).or_raise(py)?);
        Self::open(py, move || {
            Ok(fetch::native(CtfOptions::new().open(files, &schema)?, Item::from))
        })
    }

    #[staticmethod]
    fn token_windows(
        py: Python<'_>,
        files: &Files,
        is_wide: bool,
        len: usize,
        stride: usize,
    ) -> PyResult<Self> {
        let (files, token) =
            (files.0.clone(), if is_wide { TokenType::U32 } else { TokenType::U16 });
        Self::open(py, move || {
            Ok(fetch::native(TokenFiles::open(files, token)?.windows(len, stride)?, Item::Window))
        })
    }
}

#[derive(FromPyObject)]
pub enum Dataset {
    Native(Indexed),
    /// With its length.
    Python(usize, Call),
}

/// A dataset in order, or `is_random`, or in so many `draws`: by `weights` or uniform, with or without `replacement`.
#[pyfunction]
pub fn indexed(
    dataset: Dataset,
    order: (bool, Option<usize>, Option<Vec<f64>>, bool),
) -> PyResult<Stages> {
    let (is_random, draws, weights, replacement) = order;
    let gives_native = GivesNative::default();
    let fetch: Arc<dyn Fetch> = match dataset {
        Dataset::Native(Indexed(fetch)) => fetch,
        Dataset::Python(len, call) => Arc::new(Getter(
            len,
            Calling { call, role: Role::Map, gives_native: gives_native.clone() },
        )),
    };
    let len = fetch.len();
    let indices: Pipeline<usize> = match (weights, draws.unwrap_or(len)) {
        (Some(weights), _) if weights.len() != len => {
            return Err(PyValueError::new_err(format!(
                "there are {} weights for {len} samples",
                weights.len()
            )));
        }
        (Some(weights), draws) if replacement => sampler::weighted(weights, draws),
        (Some(weights), draws) => sampler::weighted_without_replacement(weights, draws),
        (None, draws) if replacement => sampler::with_replacement(len, draws),
        (None, draws) if draws > len => {
            return Err(PyValueError::new_err(format!(
                "{len} samples cannot give {draws} draws without replacement"
            )));
        }
        (None, draws) if draws < len => sampler::random(len).take(draws as u64),
        (None, _) if is_random => sampler::random(len),
        (None, _) => sampler::sequential(len),
    };
    Ok(Stages {
        shape: Shape::Indices(indices, fetch),
        callers: vec![gives_native],
        has_ids: false,
    })
}

type Weights = Vec<(String, f64)>;

/// A source with no stages is retired. New weights with no draw hold from where the run resumes.
#[pyfunction]
pub fn mix(
    sources: Vec<(String, f64, Option<Bound<'_, Stages>>)>,
    stop: &str,
    choices: (bool, bool),
    changes: Vec<(Option<u64>, Weights)>,
) -> Stages {
    let (is_random, by_tokens) = choices;
    let mut mix = Mix::new(match stop {
        "first_ends" => Stop::FirstEnds,
        "all_end" => Stop::AllEnd,
        _ => Stop::Never,
    });
    let mut callers = Vec::new();
    for (name, weight, source) in sources {
        let Some(source) = source.as_ref().map(Bound::get) else {
            mix = mix.retired_source(&name, weight);
            continue;
        };
        callers.extend(source.callers.iter().cloned());
        let measured =
            || source.native().try_map(|item| length(&item, None).map(|_| item)).named("length");
        mix = mix.source(&name, weight, if by_tokens { measured() } else { source.items() });
    }
    for (draw, weights) in changes {
        mix = match draw {
            Some(draw) => mix.phase(draw, weights),
            None => mix.change_weights(weights),
        };
    }
    let mix = if is_random { mix.random() } else { mix };
    let mix = if by_tokens { mix.by_tokens(|item| length(item, None).unwrap_or(0)) } else { mix };
    Stages { shape: Shape::Items(mix.build()), callers, has_ids: false }
}
