//! Arrow IPC: a stream of messages, or a file that lists them in its footer.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_ipc::{Block, Message, MessageHeader};
use arrow_schema::SchemaRef;
use bytes::Bytes;
use flatbuffers::VerifierOptions;

use super::group::{Batches, Group, Selection, damaged, guarded, inside, within_limit};
use crate::error::{Error, Result};
use crate::format::cut::{Cut, Cutter};
use crate::format::options::{Options, over_limit};
use crate::format::pending::Pending;

/// What starts and ends a file, and not a stream.
pub(crate) const MARK: &[u8] = b"ARROW1";
/// The bytes that end a file: the footer's length, and the mark.
pub(crate) const TAIL: u64 = 10;
/// What precedes a message's length, since Arrow 0.15.
const CONTINUATION: [u8; 4] = [0xff; 4];

fn limits(options: &Options) -> VerifierOptions {
    VerifierOptions { max_depth: options.max_depth + 8, ..VerifierOptions::default() }
}

/// The message in a header, which starts with its length.
fn message<'a>(header: &'a [u8], options: &Options) -> Result<Message<'a>> {
    let flat = header.strip_prefix(&CONTINUATION).unwrap_or(header).get(4..).unwrap_or_default();
    arrow_ipc::root_as_message_with_opts(&limits(options), flat).map_err(damaged)
}

/// Refuses buffers that claim too much once they are unpacked.
fn check_unpacked(batch: arrow_ipc::RecordBatch<'_>, body: &[u8], options: &Options) -> Result<()> {
    let buffers = batch
        .compression()
        .and(batch.buffers())
        .into_iter()
        .flatten()
        .filter(|buffer| buffer.length() >= 8);
    let claims =
        buffers.filter_map(|buffer| body.get(buffer.offset().try_into().ok()?..)?.first_chunk());
    let claimed =
        claims.fold(0i64, |sum, &claim| sum.saturating_add(i64::from_le_bytes(claim).max(0)));
    within_limit(claimed, "bytes", options).map(drop)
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
    fn new(schema: Option<arrow_ipc::Schema<'_>>, options: Arc<Options>) -> Result<Self> {
        let schema = schema.ok_or_else(|| damaged("it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(Error::bad("the file was written with the other byte order"));
        }
        let schema =
            Arc::new(guarded(|| arrow_ipc::convert::try_fb_to_schema(schema).map_err(damaged))?);
        Ok(Self {
            selection: Selection::new(&schema, &options)?,
            schema,
            dictionaries: Arc::default(),
            options,
        })
    }

    pub fn add_dictionary(&mut self, header: &[u8], body: Bytes) -> Result<()> {
        let message = message(header, &self.options)?;
        let dictionary = message
            .header_as_dictionary_batch()
            .ok_or_else(|| damaged("a dictionary is missing"))?;
        dictionary.data().map(|batch| check_unpacked(batch, &body, &self.options)).transpose()?;
        let known = Arc::make_mut(&mut self.dictionaries);
        guarded(|| {
            read_dictionary(
                &Buffer::from(body),
                dictionary,
                &self.schema,
                known,
                &message.version(),
            )
            .map_err(damaged)
        })
    }

    /// The group of a record batch, whose body is at hand or else lies in the file.
    pub fn group(&self, header: Bytes, body: Result<Bytes, Range<u64>>) -> Result<Group> {
        fn batch<'a>(message: &Message<'a>) -> Result<arrow_ipc::RecordBatch<'a>> {
            message.header_as_record_batch().ok_or_else(|| damaged("a record batch is missing"))
        }

        let rows = within_limit(
            batch(&message(&header, &self.options)?)?.length(),
            "rows",
            &self.options,
        )?;
        let (ranges, decoder) = (body.clone().err().into_iter().collect(), self.clone());
        let decode = move |mut read: Vec<Bytes>, _| {
            let Self { schema, selection, dictionaries, options } = &decoder;
            let (message, body) =
                (message(&header, options)?, read.pop().or(body.clone().ok()).unwrap_or_default());
            check_unpacked(batch(&message)?, &body, options)?;
            let (body, columns) = (Buffer::from(body), Some(&selection.read[..]));
            let decoded = read_record_batch(
                &body,
                batch(&message)?,
                schema.clone(),
                dictionaries,
                columns,
                &message.version(),
            );
            Ok(Box::new(std::iter::once(decoded.map_err(damaged))) as Batches)
        };
        Ok(Group {
            rows,
            own: 0..rows,
            ranges,
            selection: self.selection.clone(),
            decode: Arc::new(decode),
        })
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
        let len = tail
            .strip_suffix(MARK)
            .and_then(<[u8]>::first_chunk)
            .map(|&len| i32::from_le_bytes(len).into());
        let len: i64 = len.ok_or_else(|| Error::bad("the file is cut: its footer is missing"))?;
        let range = inside((size - TAIL) as i64 - len, len, size)?;
        if len as usize > options.max_record_bytes {
            Err(over_limit("footer", options.max_record_bytes))
        } else {
            Ok(range)
        }
    }

    pub fn parse(bytes: &[u8], size: u64, options: Arc<Options>) -> Result<Self> {
        let footer =
            arrow_ipc::root_as_footer_with_opts(&limits(&options), bytes).map_err(damaged)?;
        let place = |block: &Block| {
            let header = inside(block.offset(), block.metaDataLength().into(), size)?;
            within_limit(
                block.bodyLength().saturating_add(block.metaDataLength().into()),
                "bytes",
                &options,
            )?;
            Ok((header.clone(), inside(header.end as i64, block.bodyLength(), size)?))
        };
        let [dictionaries, batches] = [footer.dictionaries(), footer.recordBatches()]
            .map(|blocks| blocks.into_iter().flatten().map(place).collect::<Result<_>>());
        Ok(Self {
            dictionaries: dictionaries?,
            batches: batches?,
            decoder: Decoder::new(footer.schema(), options)?,
        })
    }
}

/// Cuts a stream into groups, numbered by the rows up to their end. Streams may follow each other.
pub(crate) struct StreamCutter {
    options: Arc<Options>,
    input: Pending,
    decoder: Option<Decoder>,
    /// A message's header, and the length of its body.
    header: Option<(Bytes, usize)>,
    rows: u64,
    /// Whether the first schema is all that later batches need.
    can_restart: bool,
}

impl StreamCutter {
    pub fn new(options: Arc<Options>) -> Self {
        Self {
            options,
            input: Pending::default(),
            decoder: None,
            header: None,
            rows: 0,
            can_restart: true,
        }
    }

    /// Takes the next header off the input, if it is all there.
    fn read_header(&mut self) -> Result<Option<(Bytes, usize)>> {
        loop {
            let prefix = if self.input.peek(4) == Some(&CONTINUATION) { 8 } else { 4 };
            let Some(&[.., a, b, c, d]) = self.input.peek(prefix) else { return Ok(None) };
            let (len, limit) =
                (u32::from_le_bytes([a, b, c, d]) as usize, self.options.max_record_bytes);
            if len > limit {
                return Err(match (&self.decoder, &[a, b, c, d]) {
                    (None, b"ARRO") => {
                        Error::bad("an Arrow file cannot be compressed as a whole: unpack it")
                    }
                    (None, _) if prefix == 4 => {
                        Error::bad("this is neither an Arrow file nor an Arrow stream")
                    }
                    _ => over_limit("header of a message", limit),
                });
            }
            let Some(header) = self.input.take(prefix + len) else { return Ok(None) };
            if len > 0 {
                let body = within_limit(
                    message(&header, &self.options)?.bodyLength(),
                    "bytes",
                    &self.options,
                )?;
                return Ok(Some((header, body)));
            }
        }
    }
}

impl Cutter for StreamCutter {
    type Record = Group;

    fn push(&mut self, piece: Bytes, out: &mut Vec<Cut<Group>>) -> Result<()> {
        self.input.push(piece);
        loop {
            if self.header.is_none() {
                self.header = self.read_header()?;
            }
            let Some(body) = self.header.as_ref().and_then(|(_, len)| self.input.take(*len)) else {
                return Ok(());
            };
            let (header, _) = self.header.take().expect("the body has one");
            let message = message(&header, &self.options)?;
            match (message.header_type(), &mut self.decoder) {
                (MessageHeader::Schema, decoder) => {
                    self.can_restart &= decoder.is_none();
                    *decoder =
                        Some(Decoder::new(message.header_as_schema(), self.options.clone())?);
                }
                (MessageHeader::DictionaryBatch, Some(decoder)) => {
                    self.can_restart = false;
                    decoder.add_dictionary(&header, body)?;
                }
                (_, Some(decoder)) => {
                    let group = decoder.group(header, Ok(body))?;
                    let (origin, end) =
                        (self.rows + 1, if self.can_restart { self.input.position } else { 0 });
                    self.rows += group.rows as u64;
                    out.extend(
                        (group.rows > 0)
                            .then_some(Cut { origin, ..Cut::new(self.rows, end, Ok(group)) }),
                    );
                }
                (_, None) => return Err(damaged("it has no schema")),
            }
        }
    }

    /// A stream needs no end mark, so a cut exactly between messages cannot be seen.
    fn finish(&mut self, _: &mut Vec<Cut<Group>>) -> Result<()> {
        match self.decoder.is_some() && self.header.is_none() && self.input.len == 0 {
            true => Ok(()),
            false => Err(Error::bad("it is cut: it ends in the middle of a message")),
        }
    }

    fn next_number(&self) -> u64 {
        self.rows + 1
    }

    fn jump(&mut self, number: u64) {
        (self.input, self.header, self.rows) = (Pending::default(), None, number);
    }

    fn knows_header(&self) -> bool {
        self.decoder.is_some()
    }

    /// No more than the first schema needs, so that a resume stops at it.
    fn portion(&self, piece: &[u8]) -> usize {
        if self.decoder.is_some() { piece.len() } else { self.input.missing.max(1) }
    }
}
