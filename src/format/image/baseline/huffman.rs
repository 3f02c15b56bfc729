//! From bits to coefficients, or only past them.
//!
//! A symbol's high half counts the zeros before a coefficient, and its low half the bits of that
//! coefficient, which follow the code. Symbol 0 ends a block.

use super::idct::Coefficients;

/// The bits that index a table. With more, the tables leave the cache and take long to make.
const WINDOW: u32 = 10;
const ENTRIES: usize = 1 << WINDOW;

/// One Huffman table.
#[derive(Default)]
pub(super) struct HuffmanTable {
    /// As the file has it: the number of codes of each length, and then the symbols.
    definition: Vec<u8>,
    /// For each window, its first code's length and symbol. The length is 0 if the code is longer.
    short: Table<[u8; 2]>,
    /// For each length, the first 16 bits after its codes, and the number of codes up to there.
    limits: [(u32, usize); 16],
}

struct Table<T>(Box<[T; ENTRIES]>);

impl<T: Copy + Default> Default for Table<T> {
    fn default() -> Self {
        Self(Box::new([T::default(); ENTRIES]))
    }
}

impl HuffmanTable {
    /// `None` if there are more codes than their lengths allow.
    pub fn load(&mut self, definition: &[u8]) -> Option<()> {
        if self.definition == definition {
            return Some(());
        }
        self.definition.clear();
        self.short.0.fill([0; 2]);
        let (mut next, mut count) = (0u32, 0);
        for (len, limit) in (1..=16).zip(&mut self.limits) {
            let symbols = &definition[16 + count..][..definition[len as usize - 1].into()];
            for &symbol in symbols {
                let end = Some(next + (1 << (16 - len))).filter(|&end| end <= 1 << 16)?;
                if len <= WINDOW {
                    let [from, to] = [next, end].map(|bits| (bits >> (16 - WINDOW)) as usize);
                    self.short.0[from..to].fill([len as u8, symbol]);
                }
                next = end;
            }
            count += symbols.len();
            *limit = (next, count);
        }
        self.definition.extend(definition);
        Some(())
    }

    /// The length and symbol of the code that starts these 16 bits.
    #[inline(never)]
    fn long(&self, bits: u32) -> Option<[u8; 2]> {
        let len = (WINDOW + 1..=16).find(|&len| bits < self.limits[len as usize - 1].0)?;
        let (end, count) = self.limits[len as usize - 1];
        Some([len as u8, self.definition[15 + count - ((end - 1 - bits) >> (16 - len)) as usize]])
    }
}

/// What one window holds: up to two whole coefficients to read, and often more to pass over.
///
/// A place counts on from the last coefficient. The end of a block counts as one more zero.
#[derive(Clone, Copy, Default)]
#[repr(align(8))]
struct Entry {
    bits: u8,
    places: [u8; 2],
    values: [i8; 2],
    skip_bits: u8,
    skip_places: u8,
    ends: u8,
}

const READ_ENDS: u8 = 1;
const SKIP_ENDS: u8 = 2;
/// Sends a window to the slow path.
const TOO_FAR: u8 = 64;
/// A valid file has no longer coefficient after a block's first.
const LONGEST_VALUE: u32 = 10;

/// A table of the coefficients after a block's first, which takes several symbols at a time.
#[derive(Default)]
pub(super) struct Lookahead {
    codes: HuffmanTable,
    entries: Table<Entry>,
}

/// The zeros and the coefficient that a symbol stands for, or `None` at the end of a block.
#[inline(always)]
fn places_of(symbol: u8) -> Option<u8> {
    (symbol & 15 != 0 || symbol == 0xf0).then_some((symbol >> 4) + 1)
}

/// The number in the top `size` bits of a word. One that starts with 0 is negative.
#[inline(always)]
fn value_of(word: u64, size: u32) -> i16 {
    let bits = (word >> 1 >> (63 - size)) as i32;
    (if (word as i64) < 0 { bits } else { bits + 1 - (1 << size) }) as i16
}

impl Lookahead {
    pub fn load(&mut self, definition: &[u8]) -> Option<()> {
        if self.codes.definition != definition {
            self.codes.load(definition)?;
            let empty = Entry { places: [0, TOO_FAR], skip_places: TOO_FAR, ..Entry::default() };
            fill(&mut self.entries.0[..], &self.codes, empty, 0);
        }
        Some(())
    }
}

/// Fills the windows that start with the `depth` whole symbols of `before`.
fn fill(entries: &mut [Entry], codes: &HuffmanTable, before: Entry, depth: usize) {
    let (used, mut at) = (u32::from(before.skip_bits), 0);
    while at < entries.len() {
        let [len, symbol] = codes.short.0[at << used];
        let (len, size) = (u32::from(len), u32::from(symbol & 15));
        if len == 0 || used + len > WINDOW {
            // The later codes are no shorter.
            return entries[at..].fill(before);
        }
        let run = &mut entries[at..][..1 << (WINDOW - used - len)];
        at += run.len();
        let (places, is_whole) = (places_of(symbol), used + len + size <= WINDOW);
        let mut entry = Entry {
            skip_bits: (used + len + size) as u8,
            skip_places: if depth == 0 { 0 } else { before.skip_places } + places.unwrap_or(1),
            ends: before.ends | if places.is_none() { SKIP_ENDS } else { 0 },
            ..before
        };
        if size > LONGEST_VALUE || !is_whole {
            run.fill(if is_whole || size <= LONGEST_VALUE { entry } else { before });
            continue;
        }
        let is_read = depth < 2 && before.bits == before.skip_bits && size < 8;
        if is_read {
            entry.bits = entry.skip_bits;
            entry.places[depth..].fill(entry.skip_places);
            entry.ends |= if places.is_none() { READ_ENDS } else { 0 };
        }
        for (bits, run) in (0u64..).zip(run.chunks_exact_mut(run.len() >> size)) {
            if is_read {
                entry.values[depth..].fill(value_of(bits << 1 << (63 - size), size) as i8);
            }
            match places.is_none() || run.len() == 1 {
                true => run.fill(entry),
                false => fill(run, codes, entry, depth + 1),
            }
        }
    }
}

/// Reads the bits of one restart interval. Beyond its end it goes on, and says so when asked.
#[derive(Clone, Copy, Default)]
pub(super) struct BitReader<'a> {
    data: &'a [u8],
    len: usize,
    /// The bytes that have gone into `word`, whose top `count` bits are the next.
    taken: usize,
    word: u64,
    count: u32,
}

impl<'a> BitReader<'a> {
    pub fn new(data: &'a [u8], len: usize) -> Self {
        Self { data, len, ..Self::default() }
    }

    #[inline(always)]
    pub fn has_overrun(&self) -> bool {
        8 * self.taken > 8 * self.len + self.count as usize
    }

    /// Leaves at least 56 bits in the word.
    #[inline(always)]
    fn refill(&mut self) {
        let next = self.data.get(self.taken..).and_then(<[u8]>::first_chunk);
        self.word |= next.map_or(0, |&bytes| u64::from_be_bytes(bytes)) >> self.count;
        self.taken += (self.count as usize ^ 63) >> 3;
        self.count |= 56;
    }

    #[inline(always)]
    fn window(&self) -> usize {
        (self.word >> (64 - WINDOW)) as usize
    }

    #[inline(always)]
    fn consume(&mut self, bits: u8) {
        self.word = self.word.wrapping_shl(bits.into());
        self.count -= u32::from(bits);
    }

    /// Any one symbol, and its value.
    #[inline(always)]
    fn symbol(&mut self, codes: &HuffmanTable) -> Option<(u8, i16)> {
        self.refill();
        let [len, symbol] = match codes.short.0[self.window()] {
            [0, _] => codes.long((self.word >> 48) as u32)?,
            short => short,
        };
        let value = value_of(self.word.wrapping_shl(len.into()), (symbol & 15).into());
        self.consume(len + (symbol & 15));
        Some((symbol, value))
    }

    /// A block's first coefficient, less that of the block before it.
    #[inline(always)]
    pub fn difference(&mut self, codes: &HuffmanTable) -> Option<i16> {
        self.symbol(codes).and_then(|(symbol, value)| (symbol < 16).then_some(value))
    }

    /// Reads a block's other coefficients into one lane, which holds zeros.
    #[inline(always)]
    pub fn read_block(
        &mut self,
        table: &Lookahead,
        block: &mut Coefficients,
        lane: usize,
    ) -> Option<()> {
        let mut last = 0;
        'refill: loop {
            self.refill();
            for _ in 0..56 / WINDOW {
                let entry = &table.entries.0[self.window()];
                let [first, second] = entry.places.map(|place| last + usize::from(place));
                if second >= 63 {
                    let (symbol, value) = self.symbol(&table.codes)?;
                    let Some(places) = places_of(symbol) else { return Some(()) };
                    last += usize::from(places);
                    block.get_mut(last)?[lane] = value;
                    if last == 63 {
                        return Some(());
                    }
                    continue 'refill;
                }
                block[first & 63][lane] = entry.values[0].into();
                block[second][lane] = entry.values[1].into();
                last = second;
                self.consume(entry.bits);
                if entry.ends & READ_ENDS != 0 {
                    return Some(());
                }
            }
        }
    }

    /// Passes over what [`read_block`](Self::read_block) would read, and finds the same damage.
    #[inline(always)]
    pub fn skip_block(&mut self, table: &Lookahead) -> Option<()> {
        let mut last = 0;
        'refill: loop {
            self.refill();
            for _ in 0..56 / (WINDOW + LONGEST_VALUE) {
                let entry = &table.entries.0[self.window()];
                if last + usize::from(entry.skip_places) >= 63 {
                    let Some(places) = places_of(self.symbol(&table.codes)?.0) else {
                        return Some(());
                    };
                    last += usize::from(places);
                    if last >= 63 {
                        return (last == 63).then_some(());
                    }
                    continue 'refill;
                }
                last += usize::from(entry.skip_places);
                self.consume(entry.skip_bits);
                if entry.ends & SKIP_ENDS != 0 {
                    return Some(());
                }
            }
        }
    }
}
