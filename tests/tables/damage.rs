//! Files that are cut or damaged.
#![expect(unsafe_code, reason = "an allocator is the only witness of a huge allocation")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchline::Lanes;
use batchline::prelude::*;
use batchline::reader::Value;
use batchline::testing::check_pipeline;
use parquet::basic::Encoding;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::common::{all, assert_says, outcomes};
use crate::support::*;
use crate::types::families;

/// The size of the largest allocation so far, in any test.
struct Largest(AtomicUsize);

#[global_allocator]
static LARGEST: Largest = Largest(AtomicUsize::new(0));

// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Largest {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_max(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The rows of a damaged file, which must be named in each error and cause no huge allocation.
async fn read_damaged(format: Format, bytes: &[u8]) -> Vec<Result<Value, String>> {
    let files = Served::new(bytes.into()).files().max_group_bytes(1 << 20);
    let rows = outcomes(format.rows(files)).await;
    for error in rows.iter().filter_map(|row| row.as_ref().err()) {
        assert!(error.contains("served") && !error.contains("panicked"), "{format:?}: {error}");
    }
    assert!(LARGEST.0.load(Relaxed) < 128 << 20, "{format:?}: {:?} bytes", LARGEST.0);
    rows
}

fn small(format: Format) -> Vec<u8> {
    format.write(&[0..3, 3..5].map(|ids| batch([("id", ints(ids))])))
}

#[tokio::test]
async fn a_file_cut_at_any_byte_ends_with_an_error() {
    for format in [Parquet, ArrowFile, ArrowStream, GzippedStream] {
        let (bytes, folder) = (small(format), Folder::new());
        let whole = read_damaged(format, &bytes).await;
        for len in 0..bytes.len() {
            let cut = folder.put("short", &bytes[..len]);
            assert_says(format.dataset::<Id>(cut).unwrap_err(), &["short"]);
            // Messages end at multiples of 8.
            if len % 8 == 0 || len < 12 || len + 12 > bytes.len() {
                let mut rows = read_damaged(format, &bytes[..len]).await;
                assert!(rows.pop().is_some_and(|last| last.is_err()), "{format:?} cut at {len}");
                assert!(whole.starts_with(&rows));
            }
        }
    }
}

#[tokio::test]
async fn a_damaged_group_or_file_is_skipped_and_the_others_are_read() {
    for format in PLAIN {
        let (mut bytes, folder) = (format.write(&docs(0, &[2, 3, 2])), Folder::new());
        overwrite(&mut bytes, b"doc 3", b"\xff");
        let files = [("a", &bytes[..]), ("b", &bytes[..30]), ("c", &format.write(&docs(7, &[1])))];
        let files = Files::new(files.map(|(name, bytes)| folder.put(name, bytes)));
        let ids = || format.rows(files.clone()).map(|doc: Doc| doc.id);
        let rows = outcomes(ids()).await;
        assert_says(rows[2].as_ref().unwrap_err(), &["a, row 3", "rows up to 5", "damaged"]);
        assert_eq!(all(ids().skip_errors(2)).await, [0, 1, 5, 6, 7]);
        assert_eq!(
            all(format.groups(files.clone()).skip_errors(2)).await.concat(),
            [0, 1, 5, 6, 7]
        );
        for lanes in [1, 12].map(Lanes::uneven) {
            assert_eq!(
                sorted(outcomes(ids().lanes(lanes)).await.into_iter().flatten()),
                [0, 1, 5, 6, 7]
            );
            check_pipeline(ids().lanes(lanes)).await.unwrap();
        }
        check_pipeline(format.tables(files.shuffle(true))).await.unwrap();
    }
}

/// A file of one row and one page, of the required column "text", in Thrift's compact form.
/// `fields` follow the size in the page's header, and `encoding` is doubled as Thrift has it.
fn by_hand(fields: &[u8], encoding: u8, values: &[u8], before: &[u8]) -> Vec<u8> {
    let size = 2 * values.len() as u8;
    let header = [
        &[0x15, 0, 0x15, size, 0x15, size],
        fields,
        &[0x15, 2, 0x15, encoding, 0x15, 6, 0x15, 6, 0, 0],
    ];
    let column = [before, &header.concat(), values].concat();
    let size = 2 * column.len() as u8;
    let footer = [
        &b"\x15\x02\x19\x2c\x48\x01r\x15\x02\x00\x15\x0c\x25\x00\x18\x04text\x25\x00\x00\x16\x02\x19\x1c"[..],
        &[0x19, 0x1c, 0x26, 8, 0x1c, 0x15, 0x0c, 0x19, 0x15, encoding],
        b"\x19\x18\x04text\x15\x00\x16\x02",
        &[0x16, size, 0x16, size, 0x26, 8, 0, 0, 0x16, size, 0x16, 2, 0, 0],
    ];
    let footer = footer.concat();
    [b"PAR1", &column[..], &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat()
}

#[tokio::test]
async fn a_pages_checksum_is_verified() {
    let (values, mut crc) = (b"\x02\0\0\0ok", flate2::Crc::new());
    crc.update(values);
    let zigzag = (crc.sum() << 1) ^ ((crc.sum() as i32 >> 31) as u32);
    let digits = [0, 7, 14, 21, 28].map(|at| (zigzag >> at) as u8 & 0x7f | u8::from(at < 28) << 7);
    let mut file = by_hand(&[&[0x15], &digits[..], &[0x1c]].concat(), 0, values, &[]);
    let rows = read_damaged(Parquet, &file).await;
    assert_eq!(rows[0].as_ref().unwrap().get("text"), Some(&Value::Text("ok".into())));
    overwrite(&mut file, b"ok", b"no");
    assert_says(read_damaged(Parquet, &file).await[0].as_ref().unwrap_err(), &["checksum"]);
}

#[tokio::test]
async fn what_a_page_claims_is_checked_before_it_is_allocated() {
    let (two_billion, a_trillion) =
        (b"\xfe\xff\xff\xff\x0f", b"\x80\x01\x04\x80\x80\x80\x80\x80\x20\x00");
    let dictionary = |bytes: &[u8], values: &[u8]| {
        let page = [b"\x15\x04\x15", bytes, b"\x15\x00\x4c\x15", values, b"\x15\x00\x00\x00"];
        by_hand(&[0x2c], 16, b"\x01\x02\x00", &page.concat())
    };
    let cases = [
        (dictionary(two_billion, &[0]), "max_group_bytes"),
        (dictionary(&[0], two_billion), "a dictionary claims 2147483647 values"),
        (by_hand(&[0x2c], 12, a_trillion, &[]), "claims 1099511627776 strings"),
        (
            by_hand(&[0x2c], 14, &[b"\x80\x01\x04\x01\x00", &a_trillion[..]].concat(), &[]),
            "claims 1099511627776 strings",
        ),
    ];
    for (file, why) in cases {
        assert_says(read_damaged(Parquet, &file).await[0].as_ref().unwrap_err(), &[why]);
    }
}

#[tokio::test]
async fn no_count_that_is_lowered_loses_rows_without_an_error() {
    for format in PLAIN {
        let bytes = small(format);
        // Counts and the offsets of fields are small numbers.
        for at in (0..bytes.len()).filter(|&at| (2..=12).contains(&bytes[at])) {
            for byte in [0, bytes[at] - if format == Parquet { 2 } else { 1 }] {
                let rows =
                    read_damaged(format, &[&bytes[..at], &[byte], &bytes[at + 1..]].concat()).await;
                assert!(
                    rows.len() == 5 || rows.iter().any(Result::is_err),
                    "{format:?}: {byte} at {at}"
                );
            }
        }
    }
}

#[tokio::test]
async fn seeded_damage_gives_all_rows_or_an_error() {
    let every_type =
        |format| [batch(families(format).into_iter().map(|(name, values, _)| (name, values)))];
    let mut files = Vec::from(FORMATS.map(|format| (format, format.write(&every_type(format)))));
    for (version, encoding) in [
        (WriterVersion::PARQUET_1_0, Encoding::DELTA_LENGTH_BYTE_ARRAY),
        (WriterVersion::PARQUET_2_0, Encoding::DELTA_BYTE_ARRAY),
    ] {
        let settings =
            WriterProperties::builder().set_writer_version(version).set_dictionary_enabled(false);
        let settings = settings
            .set_column_encoding("text".into(), encoding)
            .set_statistics_enabled(EnabledStatistics::None);
        files.push((Parquet, parquet_with(&docs(0, &[200]), settings)));
    }
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    for (format, bytes) in files {
        let whole = read_damaged(format, &bytes).await;
        assert!(whole.iter().all(Result::is_ok));
        for _ in 0..30 {
            let (mut bytes, at) = (bytes.clone(), rng.random_range(0..bytes.len()));
            let (len, fill) = (rng.random_range(1..6), rng.random_range(0..3));
            for byte in bytes[at..].iter_mut().take(len) {
                *byte = [0xff, *byte ^ 1 << rng.random_range(0..8), rng.random()][fill];
            }
            let rows = read_damaged(format, &bytes).await;
            assert!(
                rows.len() == whole.len() || rows.iter().any(Result::is_err),
                "{format:?} at {at}"
            );
        }
    }
}
