//! Tokenizing and packing.

use std::path::PathBuf;

use batchline::data::ElementType;
use batchline::{Auto, BoxError, Overflow, Packing};
use pyo3::prelude::*;

use crate::arrays::is_float;
use crate::collate::to_tensor;
use crate::errors::OrRaise;
use crate::interpreter::interruptibly;
use crate::item::{IDS, Item};
use crate::stages::Stages;

#[pyclass(frozen, module = "batchline._native")]
pub struct Tokenizer(batchline::Tokenizer);

#[pymethods]
impl Tokenizer {
    /// With no path, the ids are the bytes of UTF-8.
    #[new]
    fn new(py: Python<'_>, path: Option<PathBuf>) -> PyResult<Self> {
        let load =
            || path.map_or(Ok(batchline::Tokenizer::bytes()), batchline::Tokenizer::from_file);
        interruptibly(py, load)?.map(Self).or_raise(py)
    }

    fn token_id(&self, token: &str) -> Option<u32> {
        self.0.token_id(token)
    }
}

/// `keep` names the other fields that stay, if not all do.
#[pyfunction]
pub fn tokenize(
    stages: &Stages,
    tokenizer: &Tokenizer,
    field: String,
    added: (Vec<u32>, Vec<u32>),
    options: (bool, Option<usize>),
    keep: Option<Vec<String>>,
) -> Stages {
    let (before, after) = added;
    let (special_tokens, longest) = options;
    let tokenizer = tokenizer.0.clone().special_tokens(special_tokens);
    let room = longest.map(|longest| longest.saturating_sub(before.len() + after.len()));
    let tokenizer = room.into_iter().fold(tokenizer, batchline::Tokenizer::truncate);
    let encode = move |mut item: Item| -> Result<Item, BoxError> {
        if let Item::Text(_) = item {
            item = Item::Fields(vec![(field.as_str().into(), item)]);
        }
        let mut ids = match item.field(&field)? {
            Item::Text(text) => tokenizer.encode(text)?,
            // A WebDataset has only bytes.
            Item::Bytes(bytes) => tokenizer.encode(str::from_utf8(bytes)?)?,
            other => {
                return Err(
                    format!("the field {field:?} is {}, and not a str", other.kind()).into()
                );
            }
        };
        ids.splice(..0, before.iter().copied());
        ids.extend(&after);
        if let Some(keep) = &keep {
            if keep.is_empty() {
                return Ok(Item::Document(ids));
            }
            keep.iter().try_for_each(|name| item.field(name).map(drop))?;
            let Item::Fields(fields) = &mut item else { unreachable!("it has a field") };
            fields.retain(|(name, _)| keep.iter().any(|kept| kept == name));
        }
        item.set(IDS, Item::Tokens(ids));
        Ok(item)
    };
    Stages { has_ids: true, ..stages.native().try_par_map(Auto, encode).named("tokenize").into() }
}

fn ids_of(mut item: Item, field: &str) -> Result<Vec<u32>, String> {
    let is_in_field =
        matches!(item, Item::Fields(_)) || field != IDS && matches!(item, Item::Document(_));
    let item = if is_in_field { item.field_mut(field)?.take() } else { item };
    if let Item::Tokens(ids) | Item::Document(ids) = item {
        return Ok(ids);
    }
    let tensor =
        to_tensor(&item).filter(|it| it.shape().len() == 1 && !is_float(it.element_type()));
    let tensor = tensor.ok_or_else(|| {
        format!("a document must be a sequence of token ids, and this is {}", item.kind())
    })?;
    let ids = tensor.into_owned().cast(ElementType::U32).and_then(|ids| ids.into_values());
    ids.map_err(|error| format!("a token id must be from 0 to {}: {error}", u32::MAX))
}

/// `widths` has the first, and then those from where a run resumes. With no pool, documents are joined in order.
#[pyfunction]
pub fn pack(
    stages: &Stages,
    field: String,
    widths: (usize, Vec<usize>),
    pool: Option<usize>,
    overflow: &str,
    padding: i64,
) -> Stages {
    let (width, changes) = widths;
    let packing = pool.map_or(Packing::concat(width), |pool| Packing::best_fit(width, pool));
    let packing =
        changes.into_iter().fold(packing, Packing::change_width).overflow(match overflow {
            "truncate" => Overflow::Truncate,
            "refuse" => Overflow::Refuse,
            _ => Overflow::Split,
        });
    let documents = stages.native().try_map(move |item| ids_of(item, &field)).named("documents");
    documents
        .pack(packing)
        .map(move |row| Item::Packed(Box::new((row, padding))))
        .named("rows")
        .into()
}
