//! The lengths of a field: how they are spread, and how much padding they cause.

use std::io::{self, Write};

use batchline::reader::Value;

/// The sizes of sort pool to try, in batches. The first is no pool at all.
const POOLS: [usize; 5] = [1, 4, 16, 64, 256];
const WIDEST_BAR: u64 = 40;

/// The bytes of text or bytes, the values of a list, or the rows of a tensor. TFRecord wraps single
/// values in a list.
pub fn length(value: &Value) -> Option<usize> {
    match value {
        Value::Text(text) => Some(text.len()),
        Value::Bytes(bytes) => Some(bytes.len()),
        Value::List(values) if matches!(values[..], [Value::Bytes(_)]) => length(&values[0]),
        Value::List(values) => Some(values.len()),
        Value::Tensor(tensor) => tensor.shape().first().copied(),
        _ => None,
    }
}

pub fn no_length(field: &str) -> String {
    format!("no record has text, bytes or a list in the field {field:?}")
}

#[derive(Default)]
pub struct Lengths {
    batch: usize,
    count: u64,
    pub sum: u64,
    range: (usize, usize),
    /// How many need each number of bits.
    by_bits: Vec<u64>,
    /// The lengths since the largest pool was last full.
    waiting: Vec<usize>,
    /// For each pool, the cells of its padded batches.
    cells: [u64; POOLS.len()],
}

impl Lengths {
    pub fn new(batch: usize) -> Self {
        let by_bits = vec![0; usize::BITS as usize + 1];
        Self { batch, range: (usize::MAX, 0), by_bits, ..Self::default() }
    }

    pub fn add(&mut self, len: usize) {
        (self.count, self.sum, self.range) =
            (self.count + 1, self.sum + len as u64, (self.range.0.min(len), self.range.1.max(len)));
        self.by_bits[(usize::BITS - len.leading_zeros()) as usize] += 1;
        self.waiting.push(len);
        if self.waiting.len() == self.batch * POOLS[POOLS.len() - 1] {
            self.pad();
        }
    }

    /// Each pool is a multiple of the one before, so sorting in place does not disturb the next.
    fn pad(&mut self) {
        for (pool, cells) in POOLS.iter().zip(&mut self.cells) {
            self.waiting.chunks_mut(pool * self.batch).for_each(<[usize]>::sort_unstable);
            let batches = self.waiting.chunks(self.batch);
            *cells += batches.map(|all| (all.len() * all[all.len() - 1]) as u64).sum::<u64>();
        }
        self.waiting.clear();
    }

    pub fn write(mut self, title: &str, out: &mut impl Write) -> io::Result<()> {
        self.pad();
        let Some(tallest) = self.by_bits.iter().copied().max().filter(|_| self.count > 0) else {
            return Ok(());
        };
        let ((least, most), mean) = (self.range, self.sum as f64 / self.count as f64);
        writeln!(out, "\n{title}: from {least} to {most}, mean {mean:.1}")?;
        for (bits, &count) in self.by_bits.iter().enumerate() {
            let (low, high) =
                (((1u128 << bits) / 2).max(least as u128), ((1u128 << bits) - 1).min(most as u128));
            if low <= high {
                let bar = "#".repeat((count * WIDEST_BAR).div_ceil(tallest) as usize);
                let line = format!("{low:>9} to {high:<9} {count:>10}  {bar}");
                writeln!(out, "{}", line.trim_end())?;
            }
        }
        writeln!(out, "\npadding in batches of {}\nsort pool  padding  cells saved", self.batch)?;
        for (pool, cells) in POOLS.into_iter().zip(self.cells) {
            let share = |part: u64, whole: u64| 100.0 * part as f64 / whole.max(1) as f64;
            let name = if pool == 1 { "none".into() } else { (pool * self.batch).to_string() };
            let padding = share(cells - self.sum, cells);
            let saved = share(self.cells[0].saturating_sub(cells), self.cells[0]);
            writeln!(out, "{name:>9}  {padding:>6.1}%  {saved:>10.1}%")?;
        }
        Ok(())
    }
}
