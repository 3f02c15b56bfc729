//! The claims in Parquet's footer and pages that its decoder would act on unchecked.

/// Kinds of value in Thrift's compact form.
const I32: u8 = 5;
const LIST: u8 = 9;
const STRUCT: u8 = 12;
/// The encodings `PLAIN_DICTIONARY` and `RLE_DICTIONARY`.
const KEYS: [i64; 2] = [2, 8];
/// Parquet's own structs nest less deeply than this.
const NESTING: usize = 16;

/// The header of a page. What it leaves out is 0.
#[derive(Default)]
pub(super) struct Page {
    pub is_dictionary: bool,
    /// Whether its values are keys into the dictionary.
    pub has_keys: bool,
    pub unpacked: i64,
    pub values: i64,
}

/// The header at the start of `bytes`, and the size of its page with it.
pub(super) fn page(bytes: &[u8]) -> Option<(Page, usize)> {
    let (mut input, mut page, mut packed) = (Input(bytes), Page::default(), 0);
    input.fields(|input, id, kind| match (id, kind) {
        (2, I32) => input.int().map(|bytes| page.unpacked = bytes),
        (3, I32) => input.int().map(|bytes| packed = bytes),
        (5 | 7 | 8, STRUCT) => {
            page.is_dictionary = id == 7;
            let encoding = if id == 8 { 4 } else { 2 };
            input.fields(|input, id, kind| match id {
                1 => input.int().map(|values| page.values = values),
                _ if id == encoding && kind == I32 => {
                    input.int().map(|encoding| page.has_keys = KEYS.contains(&encoding))
                }
                _ => input.skip(kind, NESTING),
            })
        }
        // The decoder goes by the number alone, and would read what this passed over.
        (1..=8, _) if kind != I32 && kind != STRUCT => None,
        _ => input.skip(kind, NESTING),
    })?;
    Some((page, bytes.len() - input.0.len() + usize::try_from(packed).ok()?))
}

/// The longest entry of a dictionary of strings, in which each follows its length.
pub(super) fn longest_string(mut dictionary: &[u8]) -> i64 {
    let lengths = std::iter::from_fn(|| {
        let len = u32::from_le_bytes(*dictionary.first_chunk()?);
        dictionary.split_off(..4 + len as usize).map(|_| i64::from(len))
    });
    lengths.max().unwrap_or(0)
}

/// How many groups lie inside each other in a footer's schema, counting its root.
pub(super) fn schema_depth(footer: &[u8]) -> Option<usize> {
    let mut depth = None;
    Input(footer).fields(|input, id, kind| match (id, kind) {
        (2, LIST) => {
            depth = input.schema_depth();
            None
        }
        _ => input.skip(kind, NESTING),
    });
    depth
}

/// The most lengths that a page of delta-encoded strings claims. It may start with levels, each
/// after its length, and then has a run of lengths, or two if there are prefixes.
pub(super) fn delta_lengths(page: &[u8], levels: usize, runs: usize) -> u64 {
    let (mut input, mut most) = (Input(page), 0);
    let mut walk = || {
        for _ in 0..levels {
            let len = u32::from_le_bytes(*input.0.first_chunk()?);
            input.pass(4 + len as usize)?;
        }
        for _ in 0..runs {
            let (block, parts, count) = (input.count()?, input.count()?, input.count()?);
            most = most.max(count);
            let (part, mut left) = (block.checked_div(parts)?, count.saturating_sub(1));
            input.count()?;
            while left > 0 {
                input.count()?;
                for &bits in input.0.split_off(..parts as usize)? {
                    let bits = if left > 0 { part.checked_mul(bits.into())? } else { 0 };
                    input.pass(bits as usize / 8)?;
                    left = left.saturating_sub(part);
                }
            }
        }
        Some(())
    };
    walk();
    most
}

struct Input<'a>(&'a [u8]);

impl Input<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn pass(&mut self, len: usize) -> Option<()> {
        self.0.split_off(..len).map(drop)
    }

    fn count(&mut self) -> Option<u64> {
        let len = 1 + self.0.iter().take(10).position(|&byte| byte < 0x80)?;
        let digits = self.0.split_off(..len)?.iter().rev();
        Some(digits.fold(0, |count, &byte| count << 7 | u64::from(byte & 0x7f)))
    }

    /// It is cut to 32 bits, as the decoder cuts it.
    fn int(&mut self) -> Option<i64> {
        self.count().map(|zigzag| ((zigzag >> 1) as i32 ^ -((zigzag & 1) as i32)).into())
    }

    /// The length of a list, and the kind of its values.
    fn list(&mut self) -> Option<(u64, u8)> {
        let head = self.byte()?;
        Some((if head >> 4 == 15 { self.count()? } else { (head >> 4).into() }, head & 15))
    }

    /// Has `each` take the value of every field of a struct, given its number and kind.
    fn fields(&mut self, mut each: impl FnMut(&mut Self, i64, u8) -> Option<()>) -> Option<()> {
        let mut id = 0;
        loop {
            let head = self.byte()?;
            if head & 15 == 0 {
                return Some(());
            }
            id = if head >> 4 == 0 { self.int()? } else { id + i64::from(head >> 4) };
            each(self, id, head & 15)?;
        }
    }

    /// One number out of a struct.
    fn int_field(&mut self, wanted: i64) -> Option<i64> {
        let mut found = 0;
        self.fields(|input, id, kind| match id == wanted {
            true => input.int().map(|int| found = int),
            false => input.skip(kind, NESTING),
        })?;
        Some(found)
    }

    fn skip(&mut self, kind: u8, nesting: usize) -> Option<()> {
        let nesting = nesting.checked_sub(1)?;
        match kind {
            1 | 2 => Some(()),
            3 => self.pass(1),
            4..=6 => self.count().map(drop),
            7 => self.pass(8),
            8 => self.count().and_then(|len| self.pass(len.try_into().ok()?)),
            // A truth value takes a byte only in a list.
            LIST | 10 => self
                .list()
                .and_then(|(len, of)| (0..len).try_for_each(|_| self.skip(of.max(3), nesting))),
            STRUCT => self.fields(|input, _, kind| input.skip(kind, nesting)),
            _ => None,
        }
    }

    /// The schema is a tree as a list, in which each group says how many children follow.
    fn schema_depth(&mut self) -> Option<usize> {
        let (mut to_come, mut depth) = (Vec::<i64>::new(), 0);
        for _ in 0..self.list()?.0 {
            let children = self.int_field(5)?;
            while to_come.pop_if(|count| *count == 0).is_some() {}
            to_come.last_mut().into_iter().for_each(|count| *count -= 1);
            to_come.extend(Some(children).filter(|&count| count > 0));
            depth = depth.max(to_come.len());
        }
        Some(depth)
    }
}
