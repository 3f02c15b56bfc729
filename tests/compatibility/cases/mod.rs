//! A small pipeline for each stage that has state or draws. The fuzz targets use them too.

#[cfg(feature = "image")]
mod images;
mod readers;
mod sequences;
mod stages;

use std::path::Path;

use batchline::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

pub struct Case {
    pub name: &'static str,
    pub pipeline: Pipeline<Value>,
    pub ranks: Ranks,
}

/// How a case is run on two ranks.
#[derive(Clone, Copy, PartialEq)]
pub enum Ranks {
    /// It is not.
    One,
    /// Each has a part of every item.
    Sharing,
    /// They take items in turn.
    InTurn,
}

#[derive(Default)]
struct Cases(Vec<Case>);

impl Cases {
    fn add<T: Serialize + Send + 'static>(&mut self, name: &'static str, pipeline: Pipeline<T>) {
        self.split(name, Ranks::One, pipeline);
    }

    fn split<T: Serialize + Send + 'static>(
        &mut self,
        name: &'static str,
        ranks: Ranks,
        pipeline: Pipeline<T>,
    ) {
        self.0.push(Case { name, pipeline: pipeline.map(|item| json!(item)).seed(42), ranks });
    }
}

/// Every case, reading the files in `data`.
pub fn all(data: &Path) -> Vec<Case> {
    let mut cases = Cases::default();
    stages::add(&mut cases);
    readers::add(&mut cases, data);
    sequences::add(&mut cases, data);
    #[cfg(feature = "image")]
    images::add(&mut cases);
    cases.0
}
