//! Checks of shapes and offsets.

use crate::error::{Error, Result};

/// The number of elements in `shape`.
pub(crate) fn volume(shape: &[usize]) -> Result<usize> {
    // Without its zeros too, so that no part of a checked shape can overflow.
    let product = shape.iter().try_fold(1usize, |product, &dim| product.checked_mul(dim.max(1)));
    let product =
        product.ok_or_else(|| Error::bad(format!("the shape {shape:?} has too many elements")))?;
    Ok(if shape.contains(&0) { 0 } else { product })
}

/// Refuses offsets that do not rise from 0 to `total`.
pub(crate) fn check_offsets(offsets: &[usize], total: usize, unit: &str) -> Result<()> {
    if offsets.first() != Some(&0) {
        return Err(Error::bad("offsets must start with 0"));
    }
    if let Some(pair) = offsets.windows(2).find(|pair| pair[0] > pair[1]) {
        return Err(Error::bad(format!("the offsets fall from {} to {}", pair[0], pair[1])));
    }
    match offsets[offsets.len() - 1] {
        last if last == total => Ok(()),
        last => Err(Error::bad(format!("the offsets end at {last}, but there are {total} {unit}"))),
    }
}

/// The offsets of runs with these lengths.
pub(crate) fn offsets_of(lengths: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let ends = lengths.into_iter().scan(0usize, |end, len| {
        *end = end.saturating_add(len);
        Some(*end)
    });
    std::iter::once(0).chain(ends).collect()
}
