//! Proof by trial that a format keeps its contract.

use std::fmt::Debug;

use bytes::Bytes;

use super::conformance::{Outcome, compare};
use crate::error::{Error, ErrorKind, Result, catch_panic, require};
use crate::format::Format;
use crate::format::cut::{Cut, Cutter, bad};
use crate::format::guard::Guarded;

/// At how many places, at the most, a file is divided, resumed and cut short.
const PLACES: usize = 300;

/// Checks a [`Format`] on `content`, a small file with a few records, which may include bad ones.
///
/// - The records are the same however the bytes arrive.
/// - A resume at the end of a record gives the rest.
/// - A record is also found with nothing after it, which is how an index reads it.
/// - A file that is cut short anywhere causes no panic, and a record that lacks its last byte is
///   not lost in silence.
/// - [`is_start`](Format::is_start) accepts the file, and does not panic on a shorter one.
///
/// Items must equal themselves, which those that hold NaN do not. `examples/custom_format.rs` uses it.
///
/// # Errors
///
/// The first difference or panic, or if `content` is not read to its end or has fewer than two records.
pub fn check_format<F>(format: F, content: impl AsRef<[u8]>) -> Result<()>
where
    F: Format<Item: PartialEq + Debug> + Clone,
{
    let (format, content) =
        (Guarded::new(format, usize::MAX), Bytes::copy_from_slice(content.as_ref()));
    let from_top = |pieces: Vec<Bytes>| read(&format, Cutter::new(format.clone()), pieces);
    let whole = from_top(vec![content.clone()])?;
    if let Some(damage) = whole.damage {
        return Err(Error::setup(format!("the content is not read to its end: {damage}")));
    }
    require!(whole.records.len() >= 2, "the content must have at least two records")?;
    let start = catch_panic(|| F::is_start(&content))?;
    require!(start != Some(false), "`is_start` refuses the content")?;

    for size in [1, 2, 3, 7, 64] {
        let found = from_top(content.chunks(size).map(|piece| content.slice_ref(piece)).collect())?;
        compare(format_args!("in pieces of {size}"), 0, &found.records, &whole.records)?;
    }
    for at in spread(content.len()) {
        let found = from_top(vec![content.slice(..at), content.slice(at..)])?;
        compare(format_args!("with a pause at byte {at}"), 0, &found.records, &whole.records)?;
        let when = format!("if the file is cut at byte {at}");
        let start = catch_panic(|| F::is_start(&content[..at]));
        start.and(from_top(vec![content.slice(..at)])).map_err(|error| error.context(when))?;
    }

    let mut top = Cutter::new(format.clone());
    top.input.push(content.clone());
    top.input.close();
    if F::HAS_HEADER {
        top.cut_header()?;
    }
    for at in spread(whole.records.len()) {
        let (end, number) = whole.ends[at];
        let (start, before) = at.checked_sub(1).map_or((0, 0), |before| whole.ends[before]);
        let resume =
            |number, bytes| read(&format, Cutter::after(top.format.clone(), number), vec![bytes]);
        if end == 0 {
            continue;
        }
        let when = format!("after a resume at byte {end}");
        let rest = resume(number, content.slice(end..)).map_err(|error| error.context(&when))?;
        compare(when, at + 1, &rest.records, &whole.records[at + 1..])?;
        if at > 0 && start == 0 {
            continue;
        }
        let alone = |bytes| if at == 0 { from_top(vec![bytes]) } else { resume(before, bytes) };
        let (when, found) =
            (format!("with nothing after byte {end}"), alone(content.slice(start..end))?);
        compare(when, at, &found.records[..found.records.len().min(1)], &whole.records[at..=at])?;
        let is_lost = end > start + 1 && alone(content.slice(start..end - 1))?.records.is_empty();
        require!(!is_lost, "without its last byte, item {at} is lost with no error")?;
    }
    Ok(())
}

/// Up to [`PLACES`] of the numbers below `count`.
fn spread(count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(count.div_ceil(PLACES).max(1))
}

struct Reading<T> {
    /// With the numbers that errors would name.
    records: Vec<Outcome<(u64, T)>>,
    /// Each one's end, or 0 if it has none, and its last number.
    ends: Vec<(usize, u64)>,
    /// The error that ended the file, which is also the last record.
    damage: Option<String>,
}

/// It fails only if the format panics or breaks its contract.
fn read<F: Format>(
    parser: &F,
    mut cutter: Cutter<F>,
    pieces: Vec<Bytes>,
) -> Result<Reading<F::Item>> {
    let mut reading = Reading { records: Vec::new(), ends: Vec::new(), damage: None };
    let message = |error: Error| match error.kind() {
        ErrorKind::Panic | ErrorKind::Setup => Err(error),
        _ => Ok(error.to_string()),
    };
    let mut pieces = pieces.into_iter().map(Ok);
    while reading.damage.is_none() {
        match cutter.next_in(&mut pieces) {
            Ok(Some(Cut { number, origin, end, value })) => {
                reading.ends.push((end as usize, number));
                let item = value.and_then(|record| parser.parse(record).map_err(bad));
                reading.records.push(match item {
                    Ok(item) => Ok((origin, item)),
                    Err(error) => Err(message(error)?),
                });
            }
            Ok(None) => break,
            Err(damage) => reading.damage = Some(message(damage)?),
        }
    }
    reading.records.extend(reading.damage.clone().map(Err));
    Ok(reading)
}

#[cfg(test)]
mod tests {
    use super::check_format;
    use crate::format::csv::CsvRows;
    use crate::format::jsonl::JsonRecords;
    use crate::format::lines::TextLines;
    use crate::reader::Json;
    use crate::storage::file::Listed;

    #[test]
    fn our_formats_of_text_keep_the_contract() {
        let (file, options) = (Listed::default(), Default::default());
        let csv = "id;name\r\n1;\"a\nb\"\r\n\r\n2;c;d\r\n3;e";
        check_format(CsvRows::<(u8, String)>::new(&file, &options), csv).unwrap();
        check_format(TextLines::new(100, false), "\u{feff}ab\r\n\ncd\nef").unwrap();
        for json in ["{\"a\":1}\n\nbad\n{}", "[\n{\"a\":\n1},\n{}, {}\n]", "{\n\"a\":1\n}\n{}"] {
            check_format(JsonRecords::<Json>::new(&file, &options), json).unwrap();
        }
    }
}
