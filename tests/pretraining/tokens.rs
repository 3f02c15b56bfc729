//! Flat files of token ids.

use std::io::Write;
use std::path::PathBuf;

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::{TokenFiles, TokenType, TokenWindow, TokenWindows};
use tempfile::{TempDir, tempdir};

use crate::common::{all, assert_says, checkpoint_after};
use crate::support::{assert_refused, assert_resumes_twice, sorted};

fn write(folder: &TempDir, name: &str, bytes: &[u8]) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn narrow(ids: impl IntoIterator<Item = u16>) -> Vec<u8> {
    ids.into_iter().flat_map(u16::to_le_bytes).collect()
}

fn read(indices: Pipeline<usize>, windows: TokenWindows) -> Pipeline<Vec<u32>> {
    indices.fetch(windows, Auto).map(|window| window.to_vec())
}

#[tokio::test]
async fn windows_are_the_bytes_of_one_file() {
    for (token, size) in [(TokenType::U16, 2), (TokenType::U32, 4)] {
        let (folder, mut rng, mut files) =
            (tempdir().unwrap(), batchline::SeededRng::new(1), Vec::new());
        for (number, tokens) in [3, 23, 1, 2, 5, 40, 4].into_iter().enumerate() {
            let bytes = Vec::from_iter((0..tokens * size).map(|_| rng.below(256) as u8));
            write(&folder, &format!("{number}.bin"), &bytes);
            let id = |bytes: &[u8]| bytes.iter().rfold(0, |id, &byte| id * 256 + u32::from(byte));
            files.push(Vec::from_iter(bytes.chunks(size).map(id)));
        }
        let opened = TokenFiles::open(folder.path().join("*.bin"), token).unwrap();
        assert_eq!(opened.token_count(), 78);
        for (len, stride) in [(5, 5), (5, 4), (5, 1), (1, 1), (2, 7), (40, 1), (3, usize::MAX)] {
            let expected = files.iter().flat_map(|ids| ids.windows(len).step_by(stride));
            let expected = Vec::from_iter(expected.map(<[u32]>::to_vec));
            let windows = opened.windows(len, stride).unwrap();
            let count = windows.len();
            assert_eq!(all(read(sampler::sequential(count), windows.clone())).await, expected);
            let drawn = all(read(sampler::random(count), windows)).await;
            assert!(count < 10 || drawn != expected);
            assert_eq!(sorted(drawn), sorted(expected));
        }
    }
}

#[tokio::test]
async fn windows_stack_row_by_row_and_end_where_they_say() {
    let folder = tempdir().unwrap();
    let path = write(&folder, "ids.bin", &narrow([1, 2, 65_535, 4, 5]));
    let windows = TokenFiles::open(path, TokenType::U16).unwrap().windows(3, 2).unwrap();
    let both = [windows.get(1).await.unwrap(), windows.get(0).await.unwrap()];
    assert_eq!(TokenWindow::stack::<i64>(&both), [65_535, 4, 5, 1, 2, 65_535]);
    for index in [2, usize::MAX] {
        assert_says(windows.get(index).await.unwrap_err(), &[&index.to_string()]);
    }
}

#[test]
fn a_file_that_is_not_bare_ids_is_refused_with_the_cause() {
    let (folder, ids) = (tempdir().unwrap(), narrow(0..100));
    let gzip = |header: flate2::GzBuilder| {
        let mut encoder = header.write(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&ids).unwrap();
        encoder.finish().unwrap()
    };
    let header = flate2::GzBuilder::new;
    let good = write(&folder, "good.bin", &ids);
    for (bytes, token, cause) in [
        (Vec::new(), TokenType::U16, "empty"),
        (vec![1; 7], TokenType::U16, "7 bytes are no whole number of 2-byte tokens"),
        (vec![1; 6], TokenType::U32, "6 bytes are no whole number of 4-byte tokens"),
        (gzip(header()), TokenType::U16, "compressed"),
        (gzip(header().filename("ids.bin")), TokenType::U16, "compressed"),
        (gzip(header().extra(*b"BC\x02\0\0\0")), TokenType::U16, "compressed"),
        (zstd::encode_all(&ids[..], 1).unwrap(), TokenType::U32, "compressed"),
        (b"\xfd7zXZ\0\0\0".to_vec(), TokenType::U16, "compressed"),
        (b"\x93NUMPY\x01\0".to_vec(), TokenType::U16, "NPY"),
    ] {
        let paths = vec![good.clone(), write(&folder, "odd.bin", &bytes)];
        let error = TokenFiles::open(paths, token).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
        assert_says(error, &["odd.bin", cause]);
    }
    let missing = TokenFiles::open(folder.path().join("gone.bin"), TokenType::U16);
    assert_says(missing.unwrap_err(), &["gone.bin"]);
}

#[test]
fn a_first_id_that_spells_the_gzip_mark_is_an_id() {
    let folder = tempdir().unwrap();
    for ids in [vec![0x8b1f], vec![0x8b1f, 262, 13]] {
        let path = write(&folder, "ids.bin", &narrow(ids.clone()));
        assert_eq!(TokenFiles::open(path, TokenType::U16).unwrap().token_count(), ids.len());
    }
}

#[test]
fn bad_windows_are_refused_with_the_cause() {
    let folder = tempdir().unwrap();
    let files = TokenFiles::open(write(&folder, "ids.bin", &narrow(0..9)), TokenType::U16).unwrap();
    assert_says(files.windows(0, 1).unwrap_err(), &["the length of a window"]);
    assert_says(files.windows(1, 0).unwrap_err(), &["the stride"]);
    assert_says(files.windows(10, 1).unwrap_err(), &["10 tokens", "the longest file has 9"]);
}

#[tokio::test]
async fn a_resume_needs_the_same_tokens_in_the_same_windows() {
    // Each has a folder of its own, since a file that is mapped must not be rewritten.
    let folders = std::cell::RefCell::new(Vec::new());
    let build = |ids: std::ops::Range<u16>, token, stride| {
        let folder = tempdir().unwrap();
        let files = TokenFiles::open(write(&folder, "ids.bin", &narrow(ids)), token).unwrap();
        folders.borrow_mut().push(folder);
        read(sampler::random(8), files.windows(4, stride).unwrap())
    };
    let same = || build(0..100, TokenType::U16, 4);
    assert_resumes_twice("a copy elsewhere", same).await;
    let saved = checkpoint_after(same(), 3).await;
    for changed in [
        build(0..102, TokenType::U16, 4),
        build(1..101, TokenType::U16, 4),
        build(0..100, TokenType::U32, 4),
        build(0..100, TokenType::U16, 3),
    ] {
        assert_refused(changed.resume(saved.clone()), ErrorKind::Checkpoint, &["200 bytes"]).await;
    }
}

#[tokio::test]
async fn a_header_from_llm_c_is_no_token() {
    let (folder, mut header) = (tempdir().unwrap(), [0u32; 256]);
    header[..3].copy_from_slice(&[20_240_520, 1, 3]);
    let bytes = [header.map(u32::to_le_bytes).concat(), narrow([7, 8, 9])].concat();
    let whole = TokenFiles::open(write(&folder, "whole.bin", &bytes), TokenType::U16).unwrap();
    assert_eq!(all(read(sampler::sequential(1), whole.windows(3, 3).unwrap())).await, [[7, 8, 9]]);
    let cut = TokenFiles::open(write(&folder, "cut.bin", &bytes[..1028]), TokenType::U16);
    assert_says(cut.unwrap_err(), &["cut.bin", "promises 3 tokens"]);
}
