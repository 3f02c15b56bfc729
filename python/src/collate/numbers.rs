//! Numbers, lists of them and arrays, stacked or padded into one array.

use std::borrow::Cow;

use batchline::data::{ElementType, Tensor};
use batchline::{BoxError, Padding};

use super::rows::{Filled, alone};
use super::{Collator, described};
use crate::arrays::{is_float, typed};
use crate::errors::misuse;
use crate::item::{IDS, Item};

/// The item as an array, if it holds only numbers in a regular shape.
pub fn to_tensor(item: &Item) -> Option<Cow<'_, Tensor>> {
    Some(Cow::Owned(match item {
        Item::Tensor(tensor) => return Some(Cow::Borrowed(tensor)),
        Item::Tokens(ids) => Vec::from_iter(ids.iter().map(|&id| i64::from(id))).into(),
        Item::Image(_) => {
            return Some(Cow::Owned(to_tensor(&alone(item.clone()).ok()?)?.into_owned()));
        }
        Item::List(items) | Item::Tuple(items, _) => match scalars(items) {
            Some(numbers) => numbers,
            None => Tensor::stack_borrowed(of_one_type(items)?.iter().map(AsRef::as_ref)).ok()?,
        },
        _ => scalars(std::slice::from_ref(item))?.reshape([]).ok()?,
    }))
}

/// Python's numbers as an array of `bool`, `int64` or `float64`: the first that holds them all.
fn scalars(items: &[Item]) -> Option<Tensor> {
    fn all<E: batchline::data::Element>(
        items: &[Item],
        of: impl Fn(&Item) -> Option<E>,
    ) -> Option<Tensor> {
        items.first().map_or(Some(E::default()), &of)?;
        let mut tensor = Tensor::full([items.len()], E::default()).ok()?;
        for (value, item) in tensor.values_mut().ok()?.iter_mut().zip(items) {
            *value = of(item)?;
        }
        Some(tensor)
    }
    let integer = |item: &Item| match *item {
        Item::Bool(truth) => Some(i128::from(truth)),
        Item::Integer(number) => Some(number.into()),
        Item::Large(number) => Some(number.into()),
        _ => None,
    };
    let truths =
        || all(items, |item| if let Item::Bool(truth) = item { Some(*truth) } else { None });
    let float = |item: &Item| {
        if let Item::Float(it) = item { Some(*it) } else { Some(integer(item)? as f64) }
    };
    (!items.is_empty())
        .then(truths)
        .flatten()
        .or_else(|| all(items, |item| i64::try_from(integer(item)?).ok()))
        .or_else(|| all(items, |item| u64::try_from(integer(item)?).ok()))
        .or_else(|| all(items, float))
}

/// The items as arrays. Where their types differ, all become `int64`, or `float64` if any holds floats.
fn of_one_type<'a>(items: &'a [Item]) -> Option<Vec<Cow<'a, Tensor>>> {
    use ElementType::{F64, I64};
    let tensors: Vec<_> = items.iter().map(to_tensor).collect::<Option<_>>()?;
    // An empty list has no type of its own.
    let mut types =
        tensors.iter().filter(|it| !it.shape().contains(&0)).map(|it| it.element_type());
    let first = types.next().unwrap_or(tensors.first()?.element_type());
    let common = types.fold(first, |common, next| match common == next {
        true => common,
        false if is_float(common) || is_float(next) => F64,
        false => I64,
    });
    let cast = |tensor: Cow<'a, Tensor>| match tensor.element_type() == common {
        true => Some(tensor),
        false => tensor.into_owned().cast(common).ok().map(Cow::Owned),
    };
    tensors.into_iter().map(cast).collect()
}

/// The column as one array, or `None` if it does not hold numbers.
pub(super) fn stack(
    how: &Collator,
    name: &str,
    column: &Filled<Item>,
) -> Result<Option<Tensor>, BoxError> {
    let rows = &column.rows;
    if let Some(numbers) = scalars(rows) {
        return Ok(Some(numbers));
    }
    let Some(tensors) = of_one_type(rows) else {
        let mut present = rows.iter().filter(|row| !matches!(row, Item::Null)).peekable();
        let is_number = |row| to_tensor(row).is_some_and(|it| !it.shape().contains(&0));
        if present.peek().is_some()
            && rows.iter().any(|row| matches!(row, Item::Null))
            && present.all(is_number)
        {
            return Err(misuse(format!(
                "{} holds numbers, but is None or missing in some samples: fill it in, or leave it out with `select`",
                described(name)
            )));
        }
        return Ok(None);
    };
    let shape = tensors[0].shape();
    if let Some(value) =
        how.padding(name).filter(|_| tensors.iter().all(|it| !it.shape().is_empty()))
    {
        return pad(how, name, &tensors, column.real, value).map(Some);
    }
    let Some(other) = tensors.iter().map(|it| it.shape()).find(|other| *other != shape) else {
        return Ok(Some(Tensor::stack_borrowed(tensors.iter().map(AsRef::as_ref))?));
    };
    let advice = match name {
        "" => "give `pad=0` to pad them".into(),
        _ if name.parse::<usize>().is_ok() => format!("give `pad={{{name}: 0}}` to pad them"),
        _ => format!("give `pad={{{name:?}: 0}}` to pad them, or leave it out with `select`"),
    };
    let what = described(name);
    Err(misuse(format!(
        "{what} has the shape {shape:?} in one sample, and {other:?} in another: {advice}"
    )))
}

/// Pads the first axis. A filler is all padding.
fn pad(
    how: &Collator,
    name: &str,
    rows: &[Cow<'_, Tensor>],
    real: usize,
    value: &Item,
) -> Result<Tensor, BoxError> {
    let longest = rows.iter().max_by_key(|row| row.shape().first()).expect("no batch is empty");
    let (element, len, inner) = (longest.element_type(), longest.shape()[0], &longest.shape()[1..]);
    let width = how.multiple.map_or(len, |step| len.max(1).next_multiple_of(step));
    let Ok(value) = to_tensor(value).expect("it is a number").into_owned().cast(element) else {
        // Masks and multi-hot labels are often bytes, and need no padding.
        if rows.iter().all(|row| row.shape() == longest.shape()) {
            return Ok(Tensor::stack_borrowed(rows.iter().map(AsRef::as_ref))?);
        }
        return Err(misuse(format!(
            "{} holds {element}, which cannot be its padding: give another `pad`",
            described(name)
        )));
    };
    if rows.iter().any(|row| !row.shape().contains(&0) && row.shape().get(1..) != Some(inner)) {
        return Err(misuse(format!("{} differs in more than its first axis", described(name))));
    }
    typed!(element, E => {
        let mut batch = Tensor::full([&[rows.len(), width], inner].concat(), value.values::<E>()?[0])?;
        let each = width * inner.iter().product::<usize>();
        for (out, row) in batch.values_mut::<E>()?.chunks_exact_mut(each.max(1)).zip(&rows[..real]) {
            let values = row.values::<E>()?;
            let start = if how.left { each - values.len() } else { 0 };
            out[start..][..values.len()].copy_from_slice(values);
        }
        Ok(batch)
    })
}

fn id_padding(how: &Collator) -> Option<Padding> {
    let &Item::Integer(id) = how.padding(IDS)? else { return None };
    let padding = how.multiple.into_iter().fold(Padding::new(id), Padding::multiple_of);
    Some(if how.left { padding.left() } else { padding })
}

/// The padded ids and their mask, if `ids` finds some in each row.
fn pad_ids<'a, T: Copy + Into<i64>, R: AsRef<[T]>>(
    how: &Collator,
    column: &'a Filled<Item>,
    ids: impl Fn(&'a Item) -> Option<R>,
) -> Result<Option<[Tensor; 2]>, BoxError> {
    let Some((padding, rows)) = id_padding(how).zip(column.rows.iter().map(ids).collect()) else {
        return Ok(None);
    };
    Ok(Some(padding.pad(&Filled::<R> { rows, real: column.real })?.into_tensors()))
}

/// Those of rows that are all documents.
pub(super) fn documents(
    how: &Collator,
    column: &Filled<Item>,
) -> Result<Option<[Tensor; 2]>, BoxError> {
    pad_ids(how, column, |row| if let Item::Document(ids) = row { Some(ids) } else { None })
}

/// Those of rows that are all sequences of integers.
pub(super) fn ids_and_mask(
    how: &Collator,
    column: &Filled<Item>,
) -> Result<Option<[Tensor; 2]>, BoxError> {
    match pad_ids(how, column, |row| if let Item::Tokens(ids) = row { Some(ids) } else { None })? {
        None => pad_ids(how, column, |row| {
            let tensor = to_tensor(row).filter(|tensor| tensor.shape().len() == 1)?;
            tensor.into_owned().cast(ElementType::I64).ok()?.into_values::<i64>().ok()
        }),
        padded => Ok(padded),
    }
}
