//! The headers of a tar file's members.

use tar::Header;

use super::BLOCK;

/// A path as text. Bytes that are not UTF-8 are spelled out, so that different keys stay so.
pub(super) fn spelled(path: &[u8]) -> String {
    path.utf8_chunks().fold(String::new(), |text, chunk| {
        text + chunk.valid() + &chunk.invalid().escape_ascii().to_string()
    })
}

/// What pax and GNU headers have said of the next member.
#[derive(Default, PartialEq)]
pub(super) struct Extended {
    pub path: Option<Vec<u8>>,
    pub link: Option<Vec<u8>>,
    pub size: Option<u64>,
    pub is_sparse: bool,
}

impl Extended {
    /// Adds records of the form `LENGTH key=value\n`. The `tar` crate splits them at line feeds,
    /// which names and macOS's binary attributes can hold.
    pub fn add(&mut self, mut pax: &[u8]) -> Option<()> {
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
        while pax.iter().any(|&byte| byte != 0) {
            let space = memchr::memchr(b' ', pax)?;
            let len = number(&pax[..space])?.try_into().ok()?;
            let record = pax.split_off(..len)?.get(space + 1..)?.strip_suffix(b"\n")?;
            let (key, value) = record.split_at(memchr::memchr(b'=', record)?);
            match (key, &value[1..]) {
                (_, []) => {}
                (b"path" | b"GNU.sparse.name", path) => self.path = Some(path.into()),
                (b"linkpath", link) => self.link = Some(link.into()),
                (b"size", size) => self.size = Some(number(size)?),
                _ => {}
            }
            self.is_sparse |= key.starts_with(b"GNU.sparse.");
        }
        Some(())
    }
}

pub(super) fn padded(size: u64) -> u64 {
    size.checked_next_multiple_of(BLOCK as u64).unwrap_or(u64::MAX)
}

pub(super) fn is_header(block: &[u8]) -> bool {
    // The checksum counts as spaces. Some old tars add signed bytes.
    let bytes = block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]).copied();
    let sum = |value: fn(u8) -> i64| bytes.clone().map(value).sum::<i64>();
    let claimed = Header::from_byte_slice(block).cksum().map(i64::from);
    claimed.is_ok_and(|own| own == sum(i64::from) || own == sum(|byte| (byte as i8).into()))
}
