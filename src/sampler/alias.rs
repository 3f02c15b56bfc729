//! Walker's alias method: a weighted draw in constant time.

/// Column `i` gives `i` with the probability of its threshold, and otherwise its alias.
///
/// A column is one word, with the alias in as many low bits as it needs and the threshold above.
/// One random word picks the column and leaves as many bits as the threshold has, so the packing
/// changes a class's chance by only a few parts in 2^64.
pub(super) struct AliasTable {
    columns: Vec<u64>,
    alias_bits: u64,
}

impl AliasTable {
    /// From weights between 0 and 1, not all 0.
    pub fn new(weights: &[f64]) -> Self {
        let scale = weights.len() as f64 / weights.iter().sum::<f64>();
        let mut columns: Vec<(f64, usize)> =
            weights.iter().map(|weight| weight * scale).zip(0..).collect();
        let (mut short, mut tall): (Vec<usize>, Vec<usize>) =
            (0..weights.len()).partition(|&i| columns[i].0 < 1.0);
        // Every column starts as its own alias, so those that rounding leaves over keep their index.
        while let (Some(&small), Some(&large)) = (short.last(), tall.last()) {
            short.pop();
            columns[small].1 = large;
            columns[large].0 = (columns[large].0 + columns[small].0) - 1.0;
            if columns[large].0 < 1.0 {
                short.extend(tall.pop());
            }
        }
        Self::of_columns(columns.into_iter())
    }

    /// From each column's threshold and alias.
    pub fn of_columns(columns: impl ExactSizeIterator<Item = (f64, usize)>) -> Self {
        let alias_bits = columns.len().next_power_of_two() as u64 - 1;
        let pack = |(column, (threshold, alias)): (usize, (f64, usize))| match threshold < 1.0 {
            true => (threshold * (1u128 << 64) as f64) as u64 & !alias_bits | alias as u64,
            false => column as u64,
        };
        Self { columns: columns.enumerate().map(pack).collect(), alias_bits }
    }

    /// The class that a random word stands for.
    #[inline]
    pub fn pick(&self, word: u64) -> usize {
        let wide = u128::from(word) * self.columns.len() as u128;
        let (column, height) = ((wide >> 64) as usize, wide as u64);
        let entry = self.columns[column];
        // A branch here would be mispredicted half the time.
        let alias = (entry & self.alias_bits) as usize;
        std::hint::select_unpredictable(height | self.alias_bits < entry, column, alias)
    }
}
