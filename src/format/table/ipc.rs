//! Arrow IPC: a stream of messages, or a file that lists them in its footer.

use std::collections::HashMap;
use std::fmt::{Debug, Display};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{Block, Message, MessageHeader};
use arrow_schema::SchemaRef;
use bytes::Bytes;

use super::buffers::{self, check_unpacked};
use super::group::{
    Group, damaged, footer_before, guarded, inside, most_depth, rows_of, too_nested, within_limit,
};
use super::pickles::without_pickles;
use super::selection::{Request, Selection};
use crate::error::{BoxError, Error, Result};
use crate::format::options::{Options, over_limit};
use crate::format::{Format, Input, Next};

/// What starts and ends a file, and not a stream.
pub(crate) const MARK: &[u8] = b"ARROW1";
/// The bytes that end a file: the footer's length, and the mark.
const TAIL: u64 = 10;
/// What precedes a message's length, since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];
/// The most that lies between the last message and the footer: an end mark, and padding.
const SLACK: u64 = 8 + 64;

/// Parses a message or a footer with `arrow_ipc`'s function for it, within our limit of nesting.
///
/// The types of `flatbuffers` are only inferred, here and in `refusal`: a minor release of
/// `arrow-ipc` can move to a major one of that crate, and a dependency of our own would not follow.
macro_rules! verified {
    ($parse:path, $bytes:expr, $options:expr) => {{
        let mut limits = default_limits($parse);
        limits.max_depth = most_depth($options) + 8;
        $parse(&limits, $bytes).map_err(|why| refusal(why, $options))
    }};
}

fn default_limits<'a, L: Default, R>(_: fn(&L, &'a [u8]) -> R) -> L {
    L::default()
}

fn refusal(why: impl Debug + Display, options: &Options) -> Error {
    if format!("{why:?}") == "DepthLimitReached" { too_nested(options) } else { damaged(why) }
}

/// The message in a header, which starts with its length.
fn message<'a>(header: &'a [u8], options: &Options) -> Result<Message<'a>> {
    let flat = header.strip_prefix(&CONTINUATION).unwrap_or(header).get(4..).unwrap_or_default();
    verified!(arrow_ipc::root_as_message_with_opts, flat, options)
}

fn batch<'a>(message: &Message<'a>) -> Result<arrow_ipc::RecordBatch<'a>> {
    message.header_as_record_batch().ok_or_else(|| damaged("a record batch is missing"))
}

/// A schema, and the dictionaries that have come so far.
#[derive(Clone)]
pub(crate) struct Decoder {
    schema: SchemaRef,
    selection: Arc<Selection>,
    dictionaries: Arc<HashMap<i64, ArrayRef>>,
    options: Arc<Options>,
}

impl Decoder {
    fn new(schema: Option<arrow_ipc::Schema<'_>>, request: &Request) -> Result<Self> {
        let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::bad("the file was written with the other byte order"));
        }
        let schema =
            Arc::new(guarded(|| arrow_ipc::convert::try_fb_to_schema(schema).map_err(damaged))?);
        let (selection, options) = (Selection::new(&schema, request)?, request.options.clone());
        Ok(Self { schema, selection, dictionaries: Arc::default(), options })
    }

    pub fn add_dictionary(&mut self, header: &[u8], body: Bytes) -> Result<()> {
        let message = message(header, &self.options)?;
        let dictionary = message.header_as_dictionary_batch();
        let dictionary = dictionary.ok_or_else(|| damaged("a dictionary is missing"))?;
        if let Some(packed) = dictionary.data().filter(|batch| batch.compression().is_some()) {
            check_unpacked(&buffers::all(packed), &body, &self.options)?;
        }
        let (body, version) = (Buffer::from(body), message.version());
        let (schema, known) = (&self.schema, Arc::make_mut(&mut self.dictionaries));
        guarded(|| read_dictionary(&body, dictionary, schema, known, &version).map_err(damaged))
    }

    /// A record batch's number of rows, and its group unless that is bad. Its body is at hand or
    /// else lies in the file.
    pub fn group(
        &self,
        header: Bytes,
        body: Result<Bytes, Range<u64>>,
    ) -> Result<(usize, Result<Group>)> {
        let batch = batch(&message(&header, &self.options)?)?;
        let (claim, first) = (batch.length(), batch.nodes().and_then(|nodes| nodes.iter().next()));
        let agree = first.map_or(self.schema.fields().is_empty(), |first| first.length() == claim);
        if !agree || u32::try_from(claim).is_err() {
            return Err(damaged(format_args!("a batch claims {claim} rows")));
        }
        let rows = claim as usize;
        let ranges = within_limit(claim, "rows", &self.options).and_then(|_| {
            let Err(place) = &body else { return Ok(Vec::new()) };
            within_limit((place.end - place.start) as i64, "bytes", &self.options)?;
            buffers::ranges(&buffers::wanted(batch, &self.schema, &self.selection.read), place)
        });
        let group = ranges.map(|ranges| {
            let (parts, decoder, selection) =
                (ranges.clone(), self.clone(), self.selection.clone());
            let bytes =
                body.as_ref().map_or_else(|place| (place.end - place.start) as usize, Bytes::len);
            let decode = move |read, rows, _| {
                let body = body.clone().unwrap_or_else(|place| buffers::body(&parts, read, &place));
                Ok(rows_of(decoder.decode(&header, body), rows))
            };
            Group::new(rows, bytes, ranges, selection, Arc::new(decode))
        });
        Ok((rows, group))
    }

    fn decode(&self, header: &[u8], body: Bytes) -> Result<RecordBatch> {
        let Self { schema, selection, dictionaries, options } = self;
        let message = message(header, options)?;
        let (batch, version, read) = (batch(&message)?, message.version(), &selection.read[..]);
        if batch.compression().is_some() {
            check_unpacked(&buffers::wanted(batch, schema, read), &body, options)?;
        }
        read_record_batch(&body.into(), batch, schema.clone(), dictionaries, Some(read), &version)
            .map_err(damaged)
    }
}

/// Where a message's header and body are.
pub(crate) type Place = (Range<u64>, Range<u64>);

pub(crate) struct Footer {
    pub decoder: Decoder,
    pub dictionaries: Vec<Place>,
    pub batches: Vec<Place>,
}

impl Footer {
    /// Where it is, in a file of `size` that ends with `tail`.
    pub fn range(tail: &[u8], size: u64, options: &Options) -> Result<Range<u64>> {
        let Some(&[a, b, c, d]) = tail.strip_suffix(MARK) else {
            return Err(Error::bad("the file is cut: its footer is missing"));
        };
        footer_before(size - TAIL, i32::from_le_bytes([a, b, c, d]).into(), options)
    }

    pub fn parse(bytes: &[u8], size: u64, request: &Request) -> Result<Self> {
        let options = &*request.options;
        let parse = |bytes| verified!(arrow_ipc::root_as_footer_with_opts, bytes, options);
        let mut mended = None;
        let footer = parse(bytes).or_else(|_| parse(mended.insert(without_pickles(bytes))))?;
        let place = |block: &Block| {
            let header = inside(block.offset(), block.metaDataLength().into(), size)?;
            if header.end - header.start > options.max_record_bytes as u64 {
                return Err(over_limit("header of a message", options.max_record_bytes));
            }
            Ok((header.clone(), inside(header.end as i64, block.bodyLength(), size)?))
        };
        let [dictionaries, batches] = [footer.dictionaries(), footer.recordBatches()]
            .map(|blocks| blocks.into_iter().flatten().map(place).collect::<Result<Vec<_>>>());
        let (dictionaries, batches) = (dictionaries?, batches?);
        for (_, body) in &dictionaries {
            within_limit((body.end - body.start) as i64, "bytes", options)?;
        }
        // With no messages there is only the schema, which the footer repeats.
        let (len, ends) =
            (bytes.len() as u64, dictionaries.iter().chain(&batches).map(|(_, body)| body.end));
        if ends.max().unwrap_or(2 * len + SLACK) + SLACK + len + TAIL < size {
            return Err(damaged("it holds more than its footer lists, as joined files do"));
        }
        Ok(Self { dictionaries, batches, decoder: Decoder::new(footer.schema(), request)? })
    }
}

/// Cuts a stream into groups, numbered by the rows up to their end. Streams may follow each other.
pub(crate) struct StreamCutter {
    request: Request,
    decoder: Option<Decoder>,
    /// A message's header, and the length of its body.
    header: Option<(Bytes, usize)>,
    /// Whether the first schema is all that later batches need.
    can_restart: bool,
    /// Whether a stream has begun, and its end mark has not come.
    is_open: bool,
}

impl StreamCutter {
    pub fn new(request: Request) -> Self {
        Self { request, decoder: None, header: None, can_restart: true, is_open: false }
    }

    /// Takes the next header off the input, if it is all there.
    fn read_header(&mut self, input: &mut Input) -> Result<Option<(Bytes, usize)>> {
        let options = &self.request.options;
        loop {
            let prefix = if input.peek(4) == Some(&CONTINUATION) { 8 } else { 4 };
            let Some(&[.., a, b, c, d]) = input.peek(prefix) else { return Ok(None) };
            let len = u32::from_le_bytes([a, b, c, d]) as usize;
            if len > options.max_record_bytes {
                let why = match (&self.decoder, &[a, b, c, d]) {
                    (None, b"ARRO") => "an Arrow file cannot be compressed as a whole: unpack it",
                    (None, _) if prefix == 4 => "this is neither an Arrow file nor an Arrow stream",
                    _ => return Err(over_limit("header of a message", options.max_record_bytes)),
                };
                return Err(Error::bad(why));
            }
            let Some(mut header) = input.take(prefix + len) else { return Ok(None) };
            if len > 0 {
                // A stream begins with its schema.
                if !self.is_open && message(&header, options).is_err() {
                    header = without_pickles(&header).into();
                }
                let body = within_limit(message(&header, options)?.bodyLength(), "bytes", options)?;
                return Ok(Some((header, body)));
            }
            self.is_open = false;
        }
    }

    /// What to answer when no whole message is left.
    ///
    /// The format lets a stream end with no mark, but on disk that is what a killed writer leaves.
    fn wait(&self, input: &Input) -> Result<Next<Group>, BoxError> {
        let is_in_message = self.decoder.is_none() || self.header.is_some() || !input.is_empty();
        if input.is_last() && is_in_message {
            Err("it is cut: it ends in the middle of a message".into())
        } else if input.is_last() && self.is_open {
            Err("it is cut, or its writer was never closed: it has no end mark".into())
        } else {
            Ok(Next::More)
        }
    }
}

impl Format for StreamCutter {
    type Record = Group;
    type Item = Group;
    const NAME: &str = "arrow";
    const UNIT: &str = "row";
    const HAS_HEADER: bool = true;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Group>, BoxError> {
        loop {
            if self.header.is_none() {
                self.header = self.read_header(input)?;
            }
            let Some(body) = self.header.as_ref().and_then(|(_, len)| input.take(*len)) else {
                return self.wait(input);
            };
            let (header, _) = self.header.take().expect("the body has one");
            let message = message(&header, &self.request.options)?;
            match (message.header_type(), self.decoder.as_mut().filter(|_| self.is_open)) {
                (MessageHeader::Schema, _) => {
                    let decoder = Decoder::new(message.header_as_schema(), &self.request)?;
                    self.is_open = true;
                    if self.decoder.replace(decoder).is_none() {
                        return Ok(Next::Header);
                    }
                    self.can_restart = false;
                }
                (MessageHeader::DictionaryBatch, Some(decoder)) => {
                    self.can_restart = false;
                    decoder.add_dictionary(&header, body)?;
                }
                (_, Some(decoder)) => {
                    let (rows @ 1.., group) = decoder.group(header, Ok(body))? else { continue };
                    input.set_numbers(input.last_number() + 1..=input.last_number() + rows as u64);
                    input.set_end(self.can_restart.then_some(input.position()));
                    return Ok(group.map_or_else(|error| Next::Bad(error.into()), Next::Record));
                }
                (_, None) => return Err(damaged("it has no schema").into()),
            }
        }
    }

    fn parse(&self, group: Group) -> Result<Group, BoxError> {
        Ok(group)
    }
}
