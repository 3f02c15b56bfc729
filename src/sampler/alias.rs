//! Walker's alias method: a weighted draw in constant time.

use crate::rng::SeededRng;

/// Column `i` gives `i` with the probability of its threshold, and otherwise its alias.
pub(super) struct AliasTable(Vec<(f64, usize)>);

impl AliasTable {
    /// The 64-bit words that one draw takes. It is fixed, so draw `n` can be found by seeking.
    pub const WORDS_PER_DRAW: u128 = 2;

    /// From weights between 0 and 1, not all 0.
    pub fn new(weights: &[f64]) -> Self {
        let scale = weights.len() as f64 / weights.iter().sum::<f64>();
        let mut columns: Vec<(f64, usize)> =
            weights.iter().map(|weight| weight * scale).zip(0..).collect();
        let (mut short, mut tall): (Vec<usize>, Vec<usize>) =
            (0..weights.len()).partition(|&i| columns[i].0 < 1.0);
        // Every column starts as its own alias, so those that rounding leaves over keep their index.
        while let (Some(&taker), Some(&giver)) = (short.last(), tall.last()) {
            short.pop();
            columns[taker].1 = giver;
            columns[giver].0 = (columns[giver].0 + columns[taker].0) - 1.0;
            if columns[giver].0 < 1.0 {
                short.extend(tall.pop());
            }
        }
        Self(columns)
    }

    #[inline]
    pub fn draw(&self, rng: &mut SeededRng) -> usize {
        // With no redraw, a column's chance is off by at most `len` parts in 2^64.
        let column = ((u128::from(rng.next_u64()) * self.0.len() as u128) >> 64) as usize;
        let (threshold, alias) = self.0[column];
        if rng.uniform() < threshold { column } else { alias }
    }
}
