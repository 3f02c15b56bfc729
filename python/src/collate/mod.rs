//! Samples into one batch: dicts and tuples place by place, numbers into arrays, and the rest into lists.

mod numbers;
mod rows;

use std::collections::HashMap;

use batchline::data::Tensor;
use batchline::{BoxError, Step};
use pyo3::prelude::*;

pub use self::numbers::to_tensor;
use self::rows::Filled;
pub use self::rows::alone;
use crate::errors::misuse;
use crate::item::{IDS, Item, Name};

const MASK: &str = "attention_mask";
const VALID: &str = "valid";

/// What to pad, and how.
#[pyclass(frozen, from_py_object, module = "batchline._native")]
#[derive(Clone)]
pub struct Collator {
    /// The value for each field that is padded. A sample that is itself a sequence has the empty name.
    values: Vec<(Name, Item)>,
    left: bool,
    multiple: Option<usize>,
}

#[pymethods]
impl Collator {
    #[new]
    fn new(
        values: Vec<(String, Bound<'_, PyAny>)>,
        left: bool,
        multiple: Option<usize>,
    ) -> PyResult<Self> {
        let named = |(name, value): (String, Bound<'_, PyAny>)| {
            let value =
                value.extract().map(Item::Integer).or_else(|_| value.extract().map(Item::Float))?;
            Ok((name.into(), value))
        };
        Ok(Self { values: values.into_iter().map(named).collect::<PyResult<_>>()?, left, multiple })
    }
}

impl Collator {
    pub fn batch(&self, samples: Vec<Item>) -> Result<Item, BoxError> {
        let samples: Vec<_> = samples.into_iter().map(Item::without_key).collect();
        self.column("", Filled { real: samples.len(), rows: samples })
    }

    pub fn step(&self, step: Step<Item>) -> Result<Item, BoxError> {
        let valid = Item::from(Tensor::from(Vec::from_iter(step.valid())));
        match self.column("", Filled { real: step.real(), rows: step.into_rows() })? {
            batch if batch.get(VALID).is_some() => Err(misuse(
                "the samples have a field \"valid\", which is where a step tells its fillers: rename it",
            )),
            Item::Fields(mut fields) => {
                fields.push((VALID.into(), valid));
                Ok(Item::Fields(fields))
            }
            other => Ok(Item::Step(Box::new([other, valid]))),
        }
    }

    fn padding(&self, name: &str) -> Option<&Item> {
        self.values.iter().find(|(known, _)| known == name).map(|(_, value)| value)
    }

    /// One place of all the samples. `name` is that of the innermost field.
    fn column(&self, name: &str, mut column: Filled<Item>) -> Result<Item, BoxError> {
        if let Some([ids, mask]) = numbers::documents(self, &column)? {
            return Ok(Item::record([(IDS, ids.into()), (MASK, mask.into())]));
        }
        column.rows = column.rows.into_iter().map(Item::expanded).collect();
        let all = |is: fn(&Item) -> bool| column.rows.iter().all(is);
        let holds_arrays = |item: &Item| match item {
            Item::List(items) => {
                items.iter().any(|it| matches!(it, Item::Tensor(it) if !it.shape().is_empty()))
            }
            _ => false,
        };
        let is_padded = self.padding(name).is_some();
        if all(|item| matches!(item, Item::Fields(_))) {
            self.fields(column)
        } else if all(|item| matches!(item, Item::Tuple(..))) || !is_padded && all(holds_arrays) {
            self.places(name, column)
        } else if let Some(batch) = rows::stack(&mut column)? {
            Ok(batch)
        } else if let Some(numbers) = numbers::stack(self, name, &column)? {
            Ok(numbers.into())
        } else {
            Ok(Item::List(column.rows))
        }
    }

    fn fields(&self, Filled { rows, real }: Filled<Item>) -> Result<Item, BoxError> {
        let (len, mut columns) = (rows.len(), Vec::<(Name, Vec<Item>)>::new());
        let mut places = HashMap::new();
        for (row, sample) in rows.into_iter().enumerate() {
            let Item::Fields(fields) = sample else { continue };
            for (usual, (name, item)) in fields.into_iter().enumerate() {
                let at = match columns.get(usual) {
                    Some((known, _)) if *known == name => usual,
                    _ => *places.entry(name.clone()).or_insert_with(|| {
                        columns.push((name, Vec::with_capacity(len)));
                        columns.len() - 1
                    }),
                };
                // A field that a sample lacks is None, and of two with one name the last counts, as in Python.
                columns[at].1.resize(row, Item::Null);
                columns[at].1.push(item);
            }
        }
        let (mut batch, mut mask) = (Vec::with_capacity(columns.len() + 2), None);
        for (name, mut rows) in columns {
            rows.resize(len, Item::Null);
            let column = Filled { rows, real };
            let padded = if name == IDS { numbers::ids_and_mask(self, &column)? } else { None };
            let item = match padded {
                Some([ids, own]) => {
                    mask = Some(own).filter(|_| !places.contains_key(MASK));
                    ids.into()
                }
                None => self.column(&name, column)?,
            };
            batch.push((name, item));
            batch.extend(mask.take().map(|mask| (MASK.into(), mask.into())));
        }
        Ok(Item::Fields(batch))
    }

    fn places(&self, name: &str, Filled { rows, real }: Filled<Item>) -> Result<Item, BoxError> {
        let (len, width) = (rows.len(), rows[0].len().unwrap_or(0));
        let like = match &rows[0] {
            Item::Tuple(_, class) => Some(class.clone()),
            _ => None,
        };
        let mut columns = Vec::from_iter((0..width).map(|_| Vec::with_capacity(len)));
        for row in rows {
            let (Item::Tuple(items, _) | Item::List(items)) = row else { continue };
            if items.len() != width {
                let what = described(name);
                return Err(misuse(format!(
                    "{what} has {width} parts in one sample, and {} in another",
                    items.len()
                )));
            }
            columns.iter_mut().zip(items).for_each(|(column, item)| column.push(item));
        }
        // A place in a tuple is padded by its number.
        let column = |(at, rows): (usize, _)| self.column(&at.to_string(), Filled { rows, real });
        let columns = columns.into_iter().enumerate().map(column).collect::<Result<_, _>>()?;
        Ok(match like {
            Some(class) => Item::Tuple(columns, class),
            None => Item::List(columns),
        })
    }
}

fn described(name: &str) -> String {
    match name.parse::<usize>() {
        _ if name.is_empty() => "the data".into(),
        Ok(place) => format!("place {place} of the tuples"),
        Err(_) => format!("the field {name:?}"),
    }
}
