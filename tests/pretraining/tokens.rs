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

fn llm_c(first: [u32; 3], ids: &[u8]) -> Vec<u8> {
    [&first.map(u32::to_le_bytes).concat(), &[0; 1012][..], ids].concat()
}

/// An index of no documents, whose ids have the type with this code.
fn megatron_index(code: u8) -> Vec<u8> {
    [&b"MMIDIDX\0\0"[..], &1u64.to_le_bytes(), &[code], &[0; 16]].concat()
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
    let files = TokenFiles::open(path, TokenType::U16).unwrap();
    let windows = files.windows(3, 2).unwrap();
    let both = [windows.get(1).await.unwrap(), windows.get(0).await.unwrap()];
    assert_eq!(TokenWindow::stack::<i64>(&both), [65_535, 4, 5, 1, 2, 65_535]);
    let tensor = TokenWindow::tensor::<u32>(&both).unwrap();
    assert_eq!(tensor.shape(), [2, 3]);
    assert_eq!(tensor.values::<u32>().unwrap(), [65_535, 4, 5, 1, 2, 65_535]);
    let uneven = [both[0].clone(), files.windows(2, 2).unwrap().get(0).await.unwrap()];
    assert_says(TokenWindow::tensor::<i64>(&uneven).unwrap_err(), &["3 and 2 tokens"]);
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
        (llm_c([20_240_522, 1, 2], &ids), TokenType::U16, "llm.c's evaluation files"),
        (llm_c([20_240_328, 2, 100], &ids), TokenType::U16, "a tokenizer"),
        (llm_c([20_240_801, 7, 50], &ids), TokenType::U16, "header, each id has 4 bytes"),
        (llm_c([20_240_520, 1, 100], &ids), TokenType::U32, "header, each id has 2 bytes"),
        (megatron_index(8), TokenType::U16, "Megatron's index"),
        (b"PAR1\x15\x04\x15\x10".to_vec(), TokenType::U16, "Parquet"),
        (b"PK\x03\x04\x14\0".to_vec(), TokenType::U16, "zip"),
        (b"\x80\x04\x95\x03\0\0\0\0\0\0\0}\x94.".to_vec(), TokenType::U16, "pickle"),
        (b"\x40\0\0\0\0\0\0\0{\"wte\":{".to_vec(), TokenType::U32, "safetensors"),
        ("Première ligne.\r\n".repeat(200).into(), TokenType::U16, "text"),
        (br#"{"input_ids":[1,2,3]}"#.repeat(2), TokenType::U16, "text"),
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

#[test]
fn ids_of_one_size_are_never_read_as_another() {
    let (folder, mut rng) = (tempdir().unwrap(), batchline::SeededRng::new(2));
    for vocabulary in [4, 65, 256, 32_000, 50_257, 65_536, 128_256, 262_144] {
        for (tokens, used) in [(200, 200), (30_000, 30_000), (512, 90)] {
            // Small ids are the most frequent, and the last one pads.
            let mut id = |at| match at < used {
                true => {
                    (f64::from(vocabulary).powf(rng.uniform()) as u64).min(vocabulary as u64 - 1)
                }
                false => vocabulary as u64 - 1,
            };
            let ids = Vec::from_iter((0..tokens).map(&mut id));
            for size in [2, 4, 8].into_iter().filter(|&size| size > 2 || vocabulary <= 65_536) {
                let bytes = ids.iter().flat_map(|id| id.to_le_bytes().into_iter().take(size));
                let path = write(
                    &folder,
                    &format!("{vocabulary}-{tokens}-{size}"),
                    &Vec::from_iter(bytes),
                );
                for (token, asked) in [(TokenType::U16, 2), (TokenType::U32, 4)] {
                    match TokenFiles::open(&path, token) {
                        Ok(files) => {
                            assert_eq!((asked, files.token_count()), (size, tokens), "{path:?}")
                        }
                        Err(error) => {
                            assert_ne!(asked, size, "{error}");
                            assert_says(error, &[&format!("each id has {size} bytes")]);
                        }
                    }
                }
            }
        }
    }
}

#[test]
fn ids_that_only_look_odd_are_read() {
    let (folder, mut rng) = (tempdir().unwrap(), batchline::SeededRng::new(3));
    let wide = |ids: Vec<u32>| Vec::from_iter(ids.into_iter().flat_map(u32::to_le_bytes));
    let products = wide((0..2000).map(|_| rng.below(100_000_000) as u32).collect());
    let labels = wide((0..2000).map(|at| if at % 3 == 0 { at } else { -100i32 as u32 }).collect());
    let bases = narrow((0..4000).map(|at| if at % 64 == 0 { 50 } else { rng.below(4) as u16 }));
    let cases = [(products, TokenType::U32), (labels, TokenType::U32), (bases, TokenType::U16)];
    let zeros = [TokenType::U16, TokenType::U32].map(|token| (vec![0; 8000], token));
    for (at, (bytes, token)) in cases.into_iter().chain(zeros).enumerate() {
        let files = TokenFiles::open(write(&folder, &at.to_string(), &bytes), token).unwrap();
        assert_eq!(files.token_count(), if token == TokenType::U16 { 4000 } else { 2000 });
    }
}

#[test]
fn a_megatron_index_is_refused_and_gives_the_type_of_the_ids_beside_it() {
    for (code, right, wrong) in
        [(8, TokenType::U16, TokenType::U32), (4, TokenType::U32, TokenType::U16)]
    {
        let (folder, advice) = (tempdir().unwrap(), format!("TokenType::{right:?}"));
        write(&folder, "x.bin", &narrow([7, 1]));
        write(&folder, "x.idx", &megatron_index(code));
        for all in [folder.path().to_owned(), folder.path().join("x.*")] {
            assert_says(TokenFiles::open(all, wrong).unwrap_err(), &["x.idx", "*.bin", &advice]);
        }
        let tokens = folder.path().join("*.bin");
        assert_says(TokenFiles::open(&tokens, wrong).unwrap_err(), &["x.bin", "index", &advice]);
        assert_eq!(TokenFiles::open(&tokens, right).unwrap().token_count(), usize::from(code / 4));
    }
}

#[test]
fn a_file_that_has_no_window_is_reported() {
    let folder = tempdir().unwrap();
    let paths = [("long.bin", 9), ("short.bin", 3)]
        .map(|(name, len)| write(&folder, name, &narrow(0..len)));
    let files = TokenFiles::open(paths, TokenType::U16).unwrap();
    assert_eq!(files.windows(3, 3).unwrap().left_out(), []);
    let windows = files.windows(4, 4).unwrap();
    assert_says(&windows.left_out()[0], &["left out 1", "shorter than a window", "short.bin"]);
}
