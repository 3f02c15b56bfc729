//! The loader and the model in one file, so that no crash can leave them at different steps.
//!
//! The file is a line of JSON, and then the weights as little-endian `f32`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use batchline::{BoxError, Checkpoint};
use serde::{Deserialize, Serialize};

use crate::model::Model;

#[derive(Serialize, Deserialize)]
struct Header {
    input: String,
    loader: Checkpoint,
    weights_crc: u32,
}

pub struct Saved<'a> {
    path: &'a Path,
    /// Describes the options that must be the same after a restart.
    input: String,
}

impl<'a> Saved<'a> {
    pub fn new(path: &'a Path, input: String) -> Self {
        Self { path, input }
    }

    /// Restores the model and returns the loader's place, if the file exists.
    pub fn load(&self, model: &mut Model) -> Result<Option<Checkpoint>, String> {
        let loaded = match fs::read(self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(BoxError::from).and_then(|bytes| self.parse(&bytes, model)),
        };
        loaded.map(Some).map_err(|error| format!("cannot continue from {:?}: {error}", self.path))
    }

    pub fn store(&self, loader: Checkpoint, model: &Model) -> Result<(), String> {
        self.write(loader, model).map_err(|error| format!("cannot save {:?}: {error}", self.path))
    }

    pub fn check_writable(&self) -> Result<(), String> {
        let probe = File::create(self.partial()).and_then(|_| fs::remove_file(self.partial()));
        probe.map_err(|error| format!("cannot save {:?}: {error}", self.path))
    }

    /// One fixed name, so that a kill in mid-write leaves at most one stray file.
    fn partial(&self) -> PathBuf {
        self.path.with_added_extension("partial")
    }

    fn parse(&self, bytes: &[u8], model: &mut Model) -> Result<Checkpoint, BoxError> {
        let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
        let header: Header =
            serde_json::from_slice(parts.next().unwrap_or_default()).map_err(|error| {
                format!("it is damaged, or is no checkpoint of this program: {error}")
            })?;
        if header.input != self.input {
            let (then, now) = (header.input.replace(char::is_control, " "), &self.input);
            return Err(format!("that run read {then}, and this one reads {now}").into());
        }
        let weights = parts.next().unwrap_or_default();
        if weights.len() != size_of_val(model.weights()) || crc(weights) != header.weights_crc {
            return Err("the model's weights are damaged".into());
        }
        for (weight, bytes) in model.weights_mut().iter_mut().zip(weights.as_chunks().0) {
            *weight = f32::from_le_bytes(*bytes);
        }
        Ok(header.loader)
    }

    fn write(&self, loader: Checkpoint, model: &Model) -> io::Result<()> {
        let weights: Vec<u8> = model.weights().iter().flat_map(|w| w.to_le_bytes()).collect();
        let header = Header { input: self.input.clone(), loader, weights_crc: crc(&weights) };
        let partial = self.partial();
        let mut file = BufWriter::new(File::create(&partial)?);
        writeln!(file, "{}", serde_json::to_string(&header)?)?;
        file.write_all(&weights)?;
        file.into_inner()?.sync_all()?;
        fs::rename(partial, self.path)
    }
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
