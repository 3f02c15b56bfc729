//! A pipeline while it is built, and the stages that take any item.

use std::sync::Arc;
use std::time::Duration;

use batchline::data::Tensor;
use batchline::{Auto, BoxError, Buckets, Budget, GlobalBatch, Pipeline, PrefetchDepth, Step};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{Call, Calling, GivesNative, Role};
use crate::collate::Collator;
use crate::errors::OrRaise;
use crate::fetch::Fetch;
use crate::item::Item;
use crate::keys::{key, length};

pub enum Shape {
    /// Samples are fetched only when a stage needs them, so a rank reads only its own.
    Indices(Pipeline<usize>, Arc<dyn Fetch>),
    Items(Pipeline<Item>),
    /// With no collator, a batch stays a list.
    Batches(Pipeline<Vec<Item>>, Option<Collator>),
}

#[pyclass(frozen, module = "batchline._native")]
pub struct Stages {
    pub shape: Shape,
    /// The last stages that call Python, if native items are not made yet.
    pub callers: Vec<GivesNative>,
    /// Whether every item is known to have `input_ids`, which then needs no check.
    pub has_ids: bool,
}

impl From<Pipeline<Item>> for Stages {
    fn from(items: Pipeline<Item>) -> Self {
        Self { shape: Shape::Items(items), callers: Vec::new(), has_ids: false }
    }
}

/// Adds a stage that treats indices as it would their samples.
macro_rules! on_any {
    ($stages:expr, |$input:ident| $body:expr) => {
        match &$stages.shape {
            Shape::Indices(indices, fetch) => {
                let $input = indices.fresh();
                $stages.with(Shape::Indices($body, fetch.clone()))
            }
            _ => {
                let $input = $stages.items();
                $stages.with(Shape::Items($body))
            }
        }
    };
}

/// A callable, or the name of a field.
#[derive(FromPyObject)]
enum Measure {
    Call(Call),
    Field(String),
}

impl Stages {
    /// The items, which can be Python objects.
    pub fn items(&self) -> Pipeline<Item> {
        match &self.shape {
            Shape::Indices(indices, fetch) => fetch.items(indices.fresh()),
            Shape::Items(items) => items.fresh(),
            Shape::Batches(batches, None) => batches.fresh().map(Item::List).named("lists"),
            Shape::Batches(batches, Some(collator)) => {
                let collator = collator.clone();
                collated(batches.fresh(), move |samples| collator.batch(samples))
            }
        }
    }

    /// The items, for a stage that looks inside them.
    pub fn native(&self) -> Pipeline<Item> {
        self.callers.iter().for_each(GivesNative::set);
        self.items()
    }

    fn with(&self, shape: Shape) -> Self {
        Self { shape, callers: self.callers.clone(), has_ids: self.has_ids }
    }

    fn calling(input: Pipeline<Item>, call: Call, role: Role, name: &str) -> Self {
        let gives_native = GivesNative::default();
        let items = Calling { call, role, gives_native: gives_native.clone() }.on_items(input);
        Self { shape: Shape::Items(items.named(name)), callers: vec![gives_native], has_ids: false }
    }

    /// The items with a callable's answers, or else native ones; and the field to measure them by.
    /// Those that `measure` fails on are bad records.
    fn measured<R: 'static>(
        &self,
        by: Option<Measure>,
        name: &str,
        measure: fn(&Item, Option<&str>) -> Result<R, String>,
    ) -> (Self, impl Fn(&Item) -> Option<R> + Send + Sync + use<R>) {
        let is_checked = self.has_ids && by.is_none();
        let (input, field) = match by {
            Some(Measure::Call(call)) => (Self::calling(self.items(), call, Role::Key, name), None),
            Some(Measure::Field(field)) => (self.native().into(), Some(field)),
            None => (self.native().into(), None),
        };
        let own = field.clone();
        let check = move |item| measure(&item, own.as_deref()).map(|_| item);
        let checked =
            if is_checked { input.items() } else { input.items().try_map(check).named(name) };
        (input.with(Shape::Items(checked)), move |item| measure(item, field.as_deref()).ok())
    }

    fn batched(&self, batches: Pipeline<Vec<Item>>, collator: Option<Collator>) -> Self {
        self.callers.iter().filter(|_| collator.is_some()).for_each(GivesNative::set);
        Self { shape: Shape::Batches(batches, collator), callers: Vec::new(), has_ids: false }
    }
}

pub fn collated<B: Send + 'static>(
    batches: Pipeline<B>,
    collate: impl Fn(B) -> Result<Item, BoxError> + Send + Sync + 'static,
) -> Pipeline<Item> {
    batches.try_par_map(Auto, collate).named("collate").weigh(Item::bytes)
}

#[pymethods]
impl Stages {
    fn check(&self, py: Python<'_>) -> PyResult<()> {
        self.items().check_arguments().or_raise(py)
    }

    fn map(&self, call: Call, name: &str) -> Self {
        Self::calling(self.items(), call, Role::Map, name)
    }

    /// The function gets pairs of an item and its seed.
    fn map_seeded(&self, call: Call) -> Self {
        let pair = |item, seed| Item::Tuple(vec![item, Item::Large(seed)], None);
        let pairs = self.items().map_seeded(move |item, rng| pair(item, rng.next_u64()));
        Self::calling(pairs.named("seeds"), call, Role::Map, "map_seeded")
    }

    fn filter(&self, call: Call) -> Self {
        let tested = Self::calling(self.items(), call, Role::Test, "predicate");
        let passes =
            |item: &Item| matches!(item, Item::Keyed(pair) if matches!(pair[0], Item::Bool(true)));
        tested
            .with(Shape::Items(tested.items().filter(passes).map(Item::without_key).named("kept")))
    }

    /// The function gives lists.
    fn flat_map(&self, call: Call) -> Self {
        let lists = Self::calling(self.items(), call, Role::Map, "expand");
        let parts = |list| if let Item::List(items) = list { items } else { Vec::new() };
        lists.native().flat_map(parts).into()
    }

    fn select(&self, names: Vec<String>, are_needed: bool) -> Self {
        let select = move |item: Item| {
            let mut item = item.expanded();
            let mut fields = Vec::with_capacity(names.len());
            if are_needed {
                names.iter().try_for_each(|name| item.field(name).map(drop))?;
            }
            for name in &names {
                fields.extend(item.field_mut(name).map(|value| (name.into(), value.take())));
            }
            Ok::<_, String>(Item::Fields(fields))
        };
        self.native().try_map(select).named("select").into()
    }

    fn shuffle(&self, size: usize) -> Self {
        on_any!(self, |input| input.shuffle(size))
    }

    fn sort_pool(&self, size: usize, by: Option<Measure>) -> Self {
        let (input, key) = self.measured(by, "key", key);
        input.with(Shape::Items(
            input.items().sort_pool(size, key).map(Item::without_key).named("sorted"),
        ))
    }

    fn take(&self, count: u64) -> Self {
        on_any!(self, |input| input.take(count))
    }

    fn skip(&self, count: u64) -> Self {
        on_any!(self, |input| input.skip(count))
    }

    fn epochs(&self, count: Option<u64>) -> Self {
        on_any!(self, |input| match count {
            Some(count) => input.epochs(count),
            None => input.repeat(),
        })
    }

    fn skip_errors(&self, budget: u64) -> Self {
        self.with(Shape::Items(self.items().skip_errors(budget)))
    }

    fn prefetch(&self, items: Option<usize>) -> Self {
        self.with(Shape::Items(
            self.items().prefetch(items.map_or(Auto.into(), PrefetchDepth::from)),
        ))
    }

    fn chain(&self, other: &Self) -> Self {
        let callers = [&self.callers[..], &other.callers].concat();
        Self { shape: Shape::Items(self.items().chain(other.items())), callers, has_ids: false }
    }

    fn seed(&self, seed: u64) -> Self {
        on_any!(self, |input| input.seed(seed))
    }

    fn cpu_budget(&self, threads: usize) -> Self {
        on_any!(self, |input| input.cpu_budget(threads))
    }

    fn stall_limit(&self, seconds: f64) -> PyResult<Self> {
        let limit = Duration::try_from_secs_f64(seconds)
            .map_err(|it| PyValueError::new_err(it.to_string()))?;
        Ok(on_any!(self, |input| input.stall_limit(limit)))
    }

    fn batch(&self, size: usize, drop_last: bool, collator: Option<Collator>) -> Self {
        let items = self.items();
        self.batched(
            if drop_last { items.batch_drop_last(size) } else { items.batch(size) },
            collator,
        )
    }

    /// With a pool it sorts that, or puts it into so many buckets.
    fn batch_by_length(
        &self,
        limits: (Option<usize>, Option<usize>, Option<usize>),
        sorting: (Option<usize>, Option<usize>),
        by: Option<Measure>,
        collator: Option<Collator>,
    ) -> Self {
        let (tokens, items, multiple) = limits;
        let (pool, buckets) = sorting;
        let budget = match tokens {
            Some(tokens) => items.into_iter().fold(Budget::tokens(tokens), Budget::max_items),
            None => Budget::items(items.unwrap_or(usize::MAX)),
        };
        let budget = multiple.into_iter().fold(budget, Budget::multiple_of);
        let (input, length) = self.measured(by, "length", length);
        let (items, length) = (input.items(), move |item: &Item| length(item).unwrap_or(0));
        let batches = match (pool, buckets) {
            (None, _) => items.batch_by_tokens(budget, length),
            (Some(pool), None) => items.batch_sorted(pool, budget, length),
            (Some(pool), Some(count)) => {
                items.batch_by_bucket(pool, Buckets::estimated(count), budget, length)
            }
        };
        input.batched(batches, collator)
    }

    /// With no collator, a step is a pair of the list of its rows and which of them are real.
    fn distribute(
        &self,
        steps: (usize, Option<usize>, bool, Vec<(u64, u64)>),
        collator: Option<Collator>,
    ) -> Self {
        let (size, lanes, is_uneven, skipped) = steps;
        let batch = lanes.into_iter().fold(GlobalBatch::new(size), GlobalBatch::lanes);
        let batch =
            skipped.into_iter().fold(batch, |batch, (start, end)| batch.skip_steps(start..end));
        let batch = if is_uneven { batch.uneven() } else { batch };
        let steps = match &self.shape {
            Shape::Indices(indices, fetch) => fetch.steps(indices.fresh().distribute(batch)),
            _ => self.items().distribute(batch),
        };
        let Some(collator) = collator else {
            let pair = |step: Step<Item>| {
                let valid = Tensor::from(Vec::from_iter(step.valid()));
                Item::Tuple(vec![Item::List(step.into_rows()), valid.into()], None)
            };
            return steps.map(pair).named("lists").into();
        };
        self.callers.iter().for_each(GivesNative::set);
        collated(steps, move |step| collator.step(step)).into()
    }
}
