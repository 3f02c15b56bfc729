//! The reader of a format that the user has written.

use super::files::Files;
use super::shard::{Kind, cut_files};
use crate::format::Format;
use crate::format::guard::{Guarded, Measured};
use crate::pipeline::Pipeline;
use crate::pipeline::build::Raw;

/// The records of files in your own [`Format`], which has an example. They are parsed on worker
/// threads. See [`Files`] for paths, compression and order.
///
/// A record over [`Files::max_record_bytes`] is the last bad record of its file. A format that
/// breaks its contract, such as by giving a record that has no bytes, ends the stream with an error.
pub fn records<F>(files: impl Into<Files>, format: F) -> Pipeline<F::Item>
where
    F: Format<Item: Send> + Clone + Sync,
{
    let files: Files = files.into();
    let own = Some(format.identity()).filter(|identity| !identity.is_empty());
    let tag = if F::IS_TEXT { files.options.text.tag([own]) } else { own.unwrap_or_default() };
    let parser = Guarded::new(format, files.options.max_record_bytes);
    let format = parser.clone();
    cut_files(Kind { tag, ..Kind::of::<F>() }, files, move |_, _| format.clone())
        .decoded(move |record| parser.parse(record))
}

impl<R: Send + 'static> Raw for Measured<R> {
    fn bytes(&self) -> usize {
        self.1
    }
}
