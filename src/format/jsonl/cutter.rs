//! Cutting a file of JSON into records, in the layout that its top shows.

use std::marker::PhantomData;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::document::Document;
use super::layout::{Layout, TOP};
use super::partition::Members;
use crate::error::BoxError;
use crate::format::lines::TextLines;
use crate::format::names::has_extension;
use crate::format::options::Options;
use crate::format::wanted::Wanted;
use crate::format::{Format, Input, Next};
use crate::storage::file::Listed;

#[derive(Clone)]
pub(crate) struct JsonRecords<T> {
    is_named_lines: bool,
    limit: usize,
    max_depth: usize,
    members: Members,
    knows_layout: bool,
    lines: TextLines,
    /// It cuts in place of `lines`, if the file is not JSON Lines.
    document: Option<Document>,
    of: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> JsonRecords<T> {
    pub fn new(file: &Listed, options: &Options) -> Self {
        Self {
            is_named_lines: has_extension(&file.path, &["jsonl", "ndjson", "jl"]),
            limit: options.max_record_bytes,
            max_depth: options.max_depth,
            members: Members::new::<T>(&file.partition, options.max_depth),
            knows_layout: false,
            lines: TextLines::new(options.max_record_bytes, options.text.keep_blank_lines),
            document: None,
            of: PhantomData,
        }
    }

    /// The layout of a file that starts with `top`, if that is enough to show it.
    #[cold]
    pub fn layout(&self, top: &[u8], is_whole: bool) -> Option<Layout> {
        let of = || Layout::of(&top[..top.len().min(TOP)], Wanted::by::<T>(), self.is_named_lines);
        match Layout::starts_as_lines(top) {
            true => Some(Layout::Lines),
            false => (is_whole || top.len() >= TOP).then(of),
        }
    }
}

impl<T: DeserializeOwned + 'static> Format for JsonRecords<T> {
    type Record = Bytes;
    type Item = T;
    const NAME: &'static str = "jsonl";
    const UNIT: &'static str = "line";
    const IS_TEXT: bool = true;
    const HAS_HEADER: bool = true;

    #[inline]
    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        if !self.knows_layout {
            let is_whole = input.is_last();
            let Some(layout) = self.layout(input.bytes(), is_whole) else { return Ok(Next::More) };
            self.knows_layout = true;
            if layout == Layout::Lines {
                return Ok(Next::Header);
            }
            self.document = Some(Document::new(layout, self.limit));
        }
        let mut next = match &mut self.document {
            Some(document) => document.follow(input.last_number()).cut(input)?,
            None if self.members.is_empty() => return self.lines.cut(input),
            None => self.lines.cut(input)?,
        };
        if let Next::Record(record) = &mut next {
            self.members.add_to(record);
        }
        Ok(next)
    }

    fn parse(&self, record: Bytes) -> Result<T, BoxError> {
        super::parse(&record, self.max_depth)
    }

    fn is_quick(&self) -> bool {
        self.knows_layout && self.document.is_none()
    }
}
