//! The samples that the crate has collators for: windows of tokens, packed rows and images.

use batchline::data::{ElementType, Tensor};
use batchline::reader::TokenWindow;
use batchline::vision::{Image, Pixel, Stack};
use batchline::{PackedBatch, Result, Rows};

use crate::item::{IDS, Images, Item, Layout, with_images};

/// The rows of a batch. Those after the `real` ones are fillers.
pub struct Filled<T> {
    pub rows: Vec<T>,
    pub real: usize,
}

impl<T> Rows for Filled<T> {
    type Row = T;

    fn rows_and_real(&self) -> (&[T], usize) {
        (&self.rows, self.real)
    }
}

/// Takes what is inside each row, if all are of this variant.
macro_rules! all_of {
    ($column:ident, $variant:ident($inside:ident) => $row:expr) => {{
        if !$column.rows.iter().all(|row| matches!(row, Item::$variant(_))) {
            return Ok(None);
        }
        let rows = $column.rows.drain(..).filter_map(|row| match row {
            Item::$variant($inside) => Some($row),
            _ => None,
        });
        Filled { rows: Vec::from_iter(rows), real: $column.real }
    }};
}

/// The batch, if all rows are of one of those kinds.
pub(super) fn stack(column: &mut Filled<Item>) -> Result<Option<Item>> {
    Ok(Some(match &column.rows[0] {
        Item::Window(_) => {
            let windows = all_of!(column, Window(window) => window);
            Item::record([(IDS, TokenWindow::tensor::<i64>(&windows.rows)?.into())])
        }
        Item::Packed(first) => {
            let padding = first.1;
            let batch = PackedBatch::stack(&all_of!(column, Packed(row) => row.0), padding)?;
            let ends = Tensor::from(batch.cumulative_lengths().to_vec());
            let [ids, segments, positions] = batch.into_tensors().map(Item::from);
            Item::record([
                (IDS, ids),
                ("segment_ids", segments),
                ("position_ids", positions),
                ("cumulative_lengths", ends.into()),
            ])
        }
        Item::Image(first) => {
            let layout = first.1;
            Item::Images(Box::new(images(&all_of!(column, Image(image) => image.0), layout)?))
        }
        _ => return Ok(None),
    }))
}

fn images(images: &Filled<Image>, layout: Layout) -> Result<Images> {
    fn stack<E: Pixel>(channels_last: bool) -> Stack<E> {
        if channels_last { Stack::new().channels_last() } else { Stack::new() }
    }
    Ok(match layout.element {
        ElementType::U8 => Images::U8(stack(layout.channels_last).images(images)?),
        ElementType::F16 => Images::F16(stack(layout.channels_last).images(images)?),
        ElementType::BF16 => Images::BF16(stack(layout.channels_last).images(images)?),
        _ => Images::F32(stack(layout.channels_last).images(images)?),
    })
}

/// One such sample as arrays: its row in a batch.
pub fn alone(sample: Item) -> Result<Item> {
    let row = |batch: Tensor| {
        let shape = batch.shape()[1..].to_vec();
        batch.reshape(shape).map(Item::from)
    };
    match stack(&mut Filled { rows: vec![sample], real: 1 })? {
        Some(Item::Images(images)) => row(with_images!(*images, batch => batch.into())),
        Some(Item::Fields(fields)) => {
            let rows = fields.into_iter().filter_map(|(name, item)| match item {
                Item::Tensor(batch) if batch.shape().len() == 2 => {
                    Some(row(*batch).map(|row| (name, row)))
                }
                _ => None,
            });
            rows.collect::<Result<_>>().map(Item::Fields)
        }
        _ => Ok(Item::Null),
    }
}
