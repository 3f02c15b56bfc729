//! WebDataset: a tar file, in which consecutive members with one key are a sample.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tar::{EntryType, Header};

use super::cell::{self, Cell};
use super::cut::{Cut, Cutter};
use super::options::{Options, over_limit};
use super::pending::Pending;
use crate::error::{BoxError, Error, Result};
use crate::pipeline::stage::parse::Raw;

pub(crate) const BLOCK: usize = 512;
const MOST_MEMBERS: usize = 10_000;

pub(crate) struct Sample {
    key: String,
    /// By extension.
    members: Vec<(String, Bytes)>,
}

impl Raw for Sample {
    fn bytes(&self) -> usize {
        self.members.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

impl Sample {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        let members = self
            .members
            .iter()
            .map(|(extension, bytes)| (&**extension, Cell::Member { bytes, key: &self.key }));
        let fields = [("__key__", Cell::Text(self.key.as_str().into()))].into_iter().chain(members);
        let parsed = cell::parse(fields.collect(), || {
            self.members.iter().map(|(name, _)| name.clone()).collect()
        });
        parsed.map_err(|error| format!("key \"{}\": {error}", self.key).into())
    }
}

/// The key, which ends at the first dot of the file's own name, and the rest in lower case.
///
/// A name with no dot, a hidden one such as macOS's `._a.jpg`, and `__meta__` belong to no sample.
fn key_and_extension(path: &str) -> Option<(&str, String)> {
    let name = path.rsplit('/').next()?;
    let (stem, extension) = name.split_once('.')?;
    let is_meta = path
        .split('/')
        .next()
        .is_some_and(|first| first.len() >= 4 && first.starts_with("__") && first.ends_with("__"));
    (!stem.is_empty() && !is_meta)
        .then(|| (&path[..path.len() - extension.len() - 1], extension.to_lowercase()))
}

/// A path as text. Bytes that are not UTF-8 are spelled out, so that different keys stay so.
fn spelled(path: &[u8]) -> String {
    path.utf8_chunks().fold(String::new(), |text, chunk| {
        text + chunk.valid() + &chunk.invalid().escape_ascii().to_string()
    })
}

/// What pax and GNU headers have said of the next member.
#[derive(Default, PartialEq)]
struct Extended {
    path: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
}

impl Extended {
    /// Adds records of the form `LENGTH key=value\n`. The `tar` crate splits them at line feeds,
    /// which names and macOS's binary attributes can hold.
    fn add(&mut self, mut pax: &[u8]) -> Option<()> {
        let number = |digits: &[u8]| str::from_utf8(digits).ok()?.parse::<u64>().ok();
        while pax.iter().any(|&byte| byte != 0) {
            let space = memchr::memchr(b' ', pax)?;
            let len = number(&pax[..space])?.try_into().ok()?;
            let record = pax.split_off(..len)?.get(space + 1..)?.strip_suffix(b"\n")?;
            let (key, value) = record.split_at(memchr::memchr(b'=', record)?);
            match (key, &value[1..]) {
                (_, []) => {}
                (b"path" | b"GNU.sparse.name", path) => self.path = Some(path.into()),
                (b"size", size) => self.size = Some(number(size)?),
                _ => {}
            }
            self.is_sparse |= key.starts_with(b"GNU.sparse.");
        }
        Some(())
    }
}

fn sparse(path: &str) -> String {
    format!("\"{path}\" is stored sparse: pack without --sparse, or on macOS with --no-read-sparse")
}

/// What the next bytes are.
enum Next {
    Header,
    /// With its size.
    Pax(usize),
    LongName(usize),
    Member(usize, String),
    /// This many, to be passed over.
    Unwanted(u64),
}

/// The sample whose members are arriving.
struct Open {
    sample: Sample,
    bytes: u64,
    end: u64,
    fault: Option<Error>,
}

pub(crate) struct TarCutter {
    limit: usize,
    input: Pending,
    next: Next,
    extended: Extended,
    open: Option<Open>,
    count: u64,
    /// The blocks of zeros since the last header. Two end an archive, and another may follow them.
    zeros: u8,
}

fn padded(size: u64) -> u64 {
    size.checked_next_multiple_of(BLOCK as u64).unwrap_or(u64::MAX)
}

fn is_header(block: &[u8]) -> bool {
    // The checksum counts as spaces. Some old tars add signed bytes.
    let sum = |value: fn(u8) -> i64| {
        block
            .iter()
            .enumerate()
            .map(|(at, &byte)| if (148..156).contains(&at) { 32 } else { value(byte) })
            .sum::<i64>()
    };
    let claimed = Header::from_byte_slice(block).cksum().map(i64::from);
    claimed.is_ok_and(|claimed| {
        claimed == sum(i64::from) || claimed == sum(|byte| (byte as i8).into())
    })
}

impl TarCutter {
    pub fn new(options: &Options) -> Self {
        let (limit, input) = (options.max_record_bytes, Pending::default());
        Self {
            limit,
            input,
            next: Next::Header,
            extended: Extended::default(),
            open: None,
            count: 0,
            zeros: 2,
        }
    }

    fn close(&mut self, out: &mut Vec<Cut<Sample>>) {
        if let Some(Open { sample, end, fault, .. }) = self.open.take() {
            self.count += 1;
            let fault = fault.map(|fault| fault.context(format_args!("key \"{}\"", sample.key)));
            out.push(Cut::new(self.count, end, fault.map_or(Ok(sample), Err)));
        }
    }

    /// Names the sample that damage has taken with it.
    fn damaged(&self, how: &str) -> Error {
        Error::bad(
            self.open.as_ref().map_or(how.into(), |open| {
                format!("{how}, in or after key \"{}\"", open.sample.key)
            }),
        )
    }

    fn header(&mut self, block: &[u8], out: &mut Vec<Cut<Sample>>) -> Result<Next> {
        let is_first = self.input.position == BLOCK as u64 && self.zeros > 0;
        if block.iter().all(|&byte| byte == 0) && self.extended == Extended::default() {
            self.zeros = self.zeros.saturating_add(1);
            // After only one, the sample may have lost a member.
            if self.zeros == 2 {
                self.close(out);
            }
            return Ok(Next::Header);
        }
        let header = Header::from_byte_slice(block);
        // GNU's label of a volume has no size.
        let is_label = header.entry_type().as_byte() == b'V';
        let size = if is_label { Some(0) } else { header.entry_size().ok() };
        let follows_a_hole = std::mem::take(&mut self.zeros) == 1;
        let Some(size) = size.filter(|_| is_header(block) && !follows_a_hole) else {
            return Err(self.damaged(if is_first {
                "this is not a tar file, or its first header is damaged"
            } else {
                "a header is damaged"
            }));
        };
        Ok(match header.entry_type() {
            EntryType::XHeader | EntryType::GNULongName
                if size > self.limit.max(1 << 20) as u64 =>
            {
                return Err(over_limit("extended header", self.limit));
            }
            EntryType::XHeader => Next::Pax(size as usize),
            EntryType::GNULongName => Next::LongName(size as usize),
            EntryType::XGlobalHeader | EntryType::GNULongLink => Next::Unwanted(padded(size)),
            _ if is_label => Next::Header,
            kind => {
                let Extended { path, size: real_size, is_sparse } =
                    std::mem::take(&mut self.extended);
                let path = spelled(&path.unwrap_or_else(|| header.path_bytes().into()));
                if kind.is_gnu_sparse() && header.as_gnu().is_some_and(|gnu| gnu.is_extended()) {
                    return Err(Error::bad(sparse(&path)));
                }
                let kind = if is_sparse { EntryType::GNUSparse } else { kind };
                self.member(&path, kind, real_size.unwrap_or(size), out)
            }
        })
    }

    fn member(
        &mut self,
        path: &str,
        kind: EntryType,
        size: u64,
        out: &mut Vec<Cut<Sample>>,
    ) -> Next {
        // Folders and links have no content, whatever their size says.
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let stored = if kind.is_dir() || is_link { 0 } else { padded(size) };
        let Some((key, extension)) = key_and_extension(path).filter(|_| !kind.is_dir()) else {
            return Next::Unwanted(stored);
        };
        if self.open.as_ref().is_some_and(|open| open.sample.key != key) {
            self.close(out);
        }
        let new = || Open {
            sample: Sample { key: key.into(), members: Vec::new() },
            bytes: 0,
            end: 0,
            fault: None,
        };
        let open = self.open.get_or_insert_with(new);
        // Names are held too.
        open.bytes = open.bytes.saturating_add(size.max(extension.len() as u64));
        open.end = self.input.position.saturating_add(stored);
        let fault = if kind.is_gnu_sparse() {
            Some(Error::bad(sparse(path)))
        } else if !kind.is_file() && !kind.is_contiguous() {
            Some(Error::bad(format!(
                "\"{path}\" is a link or another special file: pack with tar --dereference --hard-dereference"
            )))
        } else if open.bytes > self.limit as u64 {
            Some(over_limit("sample", self.limit))
        } else if open.sample.members.len() == MOST_MEMBERS {
            Some(Error::bad(format!("the sample has over {MOST_MEMBERS} members")))
        } else {
            let is_twice = open.sample.members.iter().any(|(known, _)| *known == extension);
            is_twice.then(|| Error::bad(format!("there are two members \"{extension}\"")))
        };
        open.fault = open.fault.take().or(fault);
        if open.fault.is_some() {
            Next::Unwanted(stored)
        } else {
            Next::Member(size as usize, extension)
        }
    }
}

impl Cutter for TarCutter {
    type Record = Sample;
    const IS_QUICK: bool = true;

    fn push(&mut self, piece: Bytes, out: &mut Vec<Cut<Sample>>) -> Result<()> {
        self.input.push(piece);
        loop {
            let len = match &mut self.next {
                Next::Header => BLOCK,
                Next::Pax(len) | Next::LongName(len) | Next::Member(len, _) => *len,
                Next::Unwanted(left) => {
                    *left = self.input.skip(*left);
                    if *left > 0 {
                        return Ok(());
                    }
                    self.next = Next::Header;
                    continue;
                }
            };
            let Some(bytes) = self.input.take(len) else { return Ok(()) };
            match std::mem::replace(&mut self.next, Next::Unwanted(padded(len as u64) - len as u64))
            {
                Next::Pax(_) => self
                    .extended
                    .add(&bytes)
                    .ok_or_else(|| self.damaged("an extended header is damaged"))?,
                Next::LongName(_) => {
                    self.extended.path = bytes.split(|&byte| byte == 0).next().map(Into::into)
                }
                Next::Member(_, extension) => {
                    self.open
                        .as_mut()
                        .expect("its header has opened a sample")
                        .sample
                        .members
                        .push((extension, bytes));
                }
                _ => self.next = self.header(&bytes, out)?,
            }
        }
    }

    fn finish(&mut self, out: &mut Vec<Cut<Sample>>) -> Result<()> {
        let is_padding =
            self.input.peek(self.input.len).is_some_and(|rest| rest.iter().all(|&byte| byte == 0));
        if self.zeros == 0 || !is_padding {
            return Err(self.damaged("it is cut: it ends before the end of the archive"));
        }
        self.close(out);
        Ok(())
    }

    fn next_number(&self) -> u64 {
        self.count + 1
    }

    fn jump(&mut self, number: u64) {
        (self.count, self.zeros) = (number, 0);
    }

    /// The first member's name can spell the mark of a compressed file.
    fn is_plain(head: &[u8]) -> bool {
        head.get(..BLOCK).is_some_and(is_header)
    }
}
