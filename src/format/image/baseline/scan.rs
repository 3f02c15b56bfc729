//! A scan's bits, without the bytes that escape and divide them.

use super::huffman::BitReader;

#[derive(Default)]
pub(super) struct Scan {
    /// With eight zeros after it, so that a read of a whole word never falls short.
    pub data: Vec<u8>,
    /// Where each restart interval ends.
    ends: Vec<usize>,
    /// Whether the file goes on to the mark at the end of the image.
    pub has_end: bool,
}

impl Scan {
    /// Takes `bytes` up to the first marker that is not the next restart.
    pub fn load(&mut self, bytes: &[u8]) {
        self.data.clear();
        self.ends.clear();
        let (mut from, mut stop) = (0, bytes.len());
        for at in memchr::memchr_iter(0xff, bytes) {
            let (next, restart) = (bytes.get(at + 1).copied(), 0xd0 + (self.ends.len() % 8) as u8);
            self.data.extend_from_slice(&bytes[from..at + usize::from(next == Some(0))]);
            from = at + 2;
            match next {
                Some(0) => {}
                Some(0xff) => from = at + 1,
                Some(marker) if marker == restart => self.ends.push(self.data.len()),
                _ => {
                    (from, stop) = (at, at);
                    break;
                }
            }
        }
        self.data.extend_from_slice(&bytes[from..stop]);
        self.ends.push(self.data.len());
        self.data.extend([0; 8]);
        self.has_end = memchr::memmem::find(&bytes[stop..], b"\xff\xd9").is_some();
    }

    pub fn bytes(&self) -> usize {
        self.data.capacity() + self.ends.capacity() * size_of::<usize>()
    }

    pub fn intervals(&self) -> impl Iterator<Item = BitReader<'_>> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts
            .zip(&self.ends)
            .map(|(&start, &end)| BitReader::new(&self.data[start..], end - start))
    }
}
