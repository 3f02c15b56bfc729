//! WebDataset: a tar file, in which consecutive members with one key are a sample.

mod header;
pub(crate) mod order;

use std::marker::PhantomData;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tar::{EntryType, Header};

use self::header::{Extended, is_header, padded, spelled};
use self::order::Keys;
use super::cell::{self, Cell};
use super::options::{Options, over_limit};
use super::{Format, Input, Next};
use crate::error::{BoxError, Error, Result};
use crate::pipeline::build::Raw;

pub(crate) const BLOCK: usize = 512;
const MOST_MEMBERS: usize = 10_000;

/// A member's key and extension.
pub(crate) type Name = (String, String);

#[derive(Clone, Default)]
pub(crate) struct Sample {
    pub key: String,
    /// By extension.
    pub members: Vec<(String, Bytes)>,
    /// The places of the members that are hard links and still empty, and what each is a link to.
    pub links: Vec<(usize, Name)>,
    /// How many files with no extension were left out since the last sample, or up to the archive's end.
    pub left_out: u64,
}

impl Raw for Sample {
    fn bytes(&self) -> usize {
        self.members.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

impl Sample {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        if let Some((at, _)) = self.links.first() {
            let path = format!("{}.{}", self.key, self.members[*at].0);
            return Err(format!("key \"{}\": {}", self.key, special(&path)).into());
        }
        let (key, members) = (self.key.as_str(), self.members.iter());
        let cells = members.clone().map(|(name, bytes)| (&**name, Cell::Member { bytes, key }));
        let fields = [("__key__", Cell::Text(key.into()))].into_iter().chain(cells).collect();
        let parsed =
            cell::parse(fields, || members.clone().map(|(name, _)| name.clone()).collect());
        parsed.map_err(|error| format!("key \"{key}\": {error}").into())
    }
}

/// The key, which ends at the first dot of the file's own name, and the rest in lower case.
///
/// A name with no dot, a hidden one such as macOS's `._a.jpg`, and `__meta__` belong to no sample.
fn key_and_extension(path: &str) -> Option<(&str, String)> {
    let name = path.rsplit('/').next()?;
    let (stem, extension) = name.split_once('.')?;
    let first = path.split('/').next()?;
    let is_meta = first.len() >= 4 && first.starts_with("__") && first.ends_with("__");
    (!stem.is_empty() && !is_meta)
        .then(|| (&path[..path.len() - extension.len() - 1], extension.to_lowercase()))
}

fn sparse(path: &str) -> String {
    format!("\"{path}\" is stored sparse: pack without --sparse, or on macOS with --no-read-sparse")
}

fn special(path: &str) -> String {
    format!(
        "\"{path}\" is a link or another special file: pack with tar --dereference --hard-dereference"
    )
}

/// What the next bytes are.
enum Part {
    Header,
    /// With its size.
    Pax(usize),
    LongName(usize),
    LongLink(usize),
    Member(usize, String),
    /// This many, to be passed over.
    Unwanted(u64),
}

/// The sample whose members are arriving.
#[derive(Default)]
struct Open {
    sample: Sample,
    /// A [bit](Keys::bit) for each.
    extensions: u64,
    bytes: u64,
    end: u64,
    fault: Option<Error>,
}

pub(crate) struct TarSamples<T = ()> {
    limit: usize,
    part: Part,
    extended: Extended,
    open: Option<Open>,
    /// The sample that the last header has ended.
    closed: Option<Open>,
    keys: Option<Keys>,
    /// The first file that has no key, since its name has no dot.
    keyless: Option<String>,
    /// How many such files no sample has counted yet.
    left_out: u64,
    /// The blocks of zeros since the last header. Two end an archive, and another may follow them.
    zeros: u8,
    of: PhantomData<fn() -> T>,
}

impl TarSamples {
    /// For a reader that checks the order itself.
    pub fn unchecked(options: &Options) -> Self {
        Self { keys: None, ..Self::new(options) }
    }
}

impl<T> TarSamples<T> {
    /// It fails when a key shows that the members of a sample are not together.
    pub fn new(options: &Options) -> Self {
        Self {
            limit: options.max_record_bytes,
            part: Part::Header,
            extended: Extended::default(),
            open: None,
            closed: None,
            keys: Some(Keys::default()),
            keyless: None,
            left_out: 0,
            zeros: 0,
            of: PhantomData,
        }
    }

    fn close(&mut self) -> Result<()> {
        self.closed = self.open.take();
        match (&mut self.keys, &self.closed) {
            (Some(keys), Some(closed)) => keys.add(&closed.sample, closed.extensions),
            _ => Ok(()),
        }
    }

    /// Names the sample that damage has taken with it.
    fn damaged(&self, how: &str) -> Error {
        let place =
            self.open.as_ref().map(|open| format!(", in or after key \"{}\"", open.sample.key));
        Error::bad(how.to_owned() + &place.unwrap_or_default())
    }

    /// Reads the header that ends at `position`.
    fn header(&mut self, block: &[u8], position: u64) -> Result<Part> {
        let is_first = position == BLOCK as u64 && self.zeros > 0;
        if block.iter().all(|&byte| byte == 0) && self.extended == Extended::default() {
            self.zeros = self.zeros.saturating_add(1);
            // After only one, the sample may have lost a member.
            if self.zeros == 2 {
                if let Some(open) = &mut self.open {
                    open.sample.left_out += std::mem::take(&mut self.left_out);
                }
                self.close()?;
            }
            return Ok(Part::Header);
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
            EntryType::XHeader | EntryType::GNULongName | EntryType::GNULongLink
                if size > self.limit.max(1 << 20) as u64 =>
            {
                return Err(over_limit("extended header", self.limit));
            }
            EntryType::XHeader => Part::Pax(size as usize),
            EntryType::GNULongName => Part::LongName(size as usize),
            EntryType::GNULongLink => Part::LongLink(size as usize),
            EntryType::XGlobalHeader => Part::Unwanted(padded(size)),
            _ if is_label => Part::Header,
            kind => {
                let Extended { path, link, size: real_size, is_sparse } =
                    std::mem::take(&mut self.extended);
                let path = spelled(&path.unwrap_or_else(|| header.path_bytes().into()));
                if kind.is_gnu_sparse() && header.as_gnu().is_some_and(|gnu| gnu.is_extended()) {
                    return Err(Error::bad(sparse(&path)));
                }
                let kind = if is_sparse { EntryType::GNUSparse } else { kind };
                let link =
                    kind.is_hard_link().then(|| link.or(header.link_name_bytes().map(Into::into)));
                let link = link.flatten().map(|link| spelled(&link));
                self.member(&path, link, kind, real_size.unwrap_or(size), position)?
            }
        })
    }

    fn member(
        &mut self,
        path: &str,
        link: Option<String>,
        kind: EntryType,
        size: u64,
        position: u64,
    ) -> Result<Part> {
        // Folders and links have no content, whatever their size says.
        let is_link = kind.is_symlink() || kind.is_hard_link();
        let stored = if kind.is_dir() || is_link { 0 } else { padded(size) };
        let Some((key, extension)) = key_and_extension(path).filter(|_| !kind.is_dir()) else {
            let name = path.rsplit('/').next().unwrap_or_default();
            if kind.is_file() && !name.is_empty() && !name.contains('.') {
                self.keyless.get_or_insert_with(|| path.into());
                self.left_out += 1;
            }
            return Ok(Part::Unwanted(stored));
        };
        if self.open.as_ref().is_some_and(|open| open.sample.key != key) {
            self.close()?;
        }
        let sample = || Sample { key: key.into(), ..Sample::default() };
        let open = self.open.get_or_insert_with(|| Open { sample: sample(), ..Open::default() });
        open.sample.left_out += std::mem::take(&mut self.left_out);
        open.extensions |= self.keys.as_mut().map_or(0, |keys| keys.bit(&extension));
        // Names are held too.
        let names = extension.len() + link.as_ref().map_or(0, String::len);
        open.bytes = open.bytes.saturating_add(size.max(names as u64));
        // A file that was named to `tar` twice is a link to itself.
        let target = link.as_deref().filter(|&link| link != path).and_then(key_and_extension);
        open.end = position.saturating_add(stored);
        let fault = if kind.is_gnu_sparse() {
            Some(Error::bad(sparse(path)))
        } else if !kind.is_file() && !kind.is_contiguous() && target.is_none() {
            Some(Error::bad(special(path)))
        } else if open.bytes > self.limit as u64 {
            Some(over_limit("sample", self.limit))
        } else if open.sample.members.len() == MOST_MEMBERS {
            Some(Error::bad(format!("the sample has over {MOST_MEMBERS} members")))
        } else {
            let is_twice = open.sample.members.iter().any(|(known, _)| *known == extension);
            is_twice.then(|| Error::bad(format!("there are two members \"{extension}\"")))
        };
        open.fault = open.fault.take().or(fault);
        Ok(match (&open.fault, target) {
            (Some(_), _) => Part::Unwanted(stored),
            (None, Some((key, linked))) => {
                open.sample.links.push((open.sample.members.len(), (key.into(), linked)));
                Part::Member(0, extension)
            }
            (None, None) => Part::Member(size as usize, extension),
        })
    }

    /// Reads the next part, if it is all there.
    fn read_part(&mut self, input: &mut Input) -> Result<bool> {
        if let Part::Unwanted(left) = &mut self.part {
            *left = input.skip(*left);
        }
        let len = match self.part {
            Part::Header | Part::Unwanted(0) => BLOCK,
            Part::Pax(len) | Part::LongName(len) | Part::LongLink(len) | Part::Member(len, _) => {
                len
            }
            Part::Unwanted(_) => return Ok(false),
        };
        let Some(bytes) = input.take(len) else { return Ok(false) };
        let name = || bytes.split(|&byte| byte == 0).next().map(Into::into);
        match std::mem::replace(&mut self.part, Part::Unwanted(padded(len as u64) - len as u64)) {
            Part::Pax(_) => self
                .extended
                .add(&bytes)
                .ok_or_else(|| self.damaged("an extended header is damaged"))?,
            Part::LongName(_) => self.extended.path = name(),
            Part::LongLink(_) => self.extended.link = name(),
            Part::Member(_, extension) => {
                let open = self.open.as_mut().expect("its header has opened a sample");
                open.sample.members.push((extension, bytes));
            }
            _ => self.part = self.header(&bytes, input.position())?,
        }
        Ok(true)
    }

    /// Closes the last sample, or if that has been given, checks the file as a whole.
    fn finish(&mut self, input: &mut Input) -> Result<()> {
        if self.zeros == 0 || input.bytes().iter().any(|&byte| byte != 0) {
            return Err(self.damaged("it is cut: it ends before the end of the archive"));
        }
        input.skip(u64::MAX);
        if self.open.is_some() {
            return self.close();
        }
        self.keys.take().map_or(Ok(()), Keys::finish)?;
        match self.keyless.as_ref().filter(|_| input.last_number() == 0) {
            Some(path) => Err(Error::bad(format!(
                "it holds no sample, since names such as \"{path}\" have no extension: name each member KEY.EXTENSION"
            ))),
            None => Ok(()),
        }
    }
}

impl<T: DeserializeOwned + 'static> Format for TarSamples<T> {
    type Record = Sample;
    type Item = T;
    const NAME: &'static str = "webdataset";
    const UNIT: &'static str = "sample";

    fn cut(&mut self, input: &mut Input) -> Result<Next<Sample>, BoxError> {
        if input.is_top() {
            self.zeros = 2;
        }
        while self.closed.is_none() && self.read_part(input)? {}
        if self.closed.is_none() && input.is_last() {
            self.finish(input)?;
        }
        let Some(Open { sample, end, fault, .. }) = self.closed.take() else {
            return Ok(Next::More);
        };
        input.set_end(Some(end));
        Ok(match fault {
            Some(fault) => Next::Bad(fault.context(format_args!("key \"{}\"", sample.key)).into()),
            None => Next::Record(sample),
        })
    }

    fn parse(&self, sample: Sample) -> Result<T, BoxError> {
        sample.parse()
    }

    fn is_quick(&self) -> bool {
        true
    }

    /// The first member's name can spell the mark of a compressed file.
    fn is_start(head: &[u8]) -> Option<bool> {
        Some(head.get(..BLOCK).is_some_and(is_header))
    }
}
