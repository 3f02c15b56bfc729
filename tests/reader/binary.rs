//! A binary format of a user's own, with a header and a length before each record.

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::{Bytes, Format, Indexed, Input, Next, records};
use batchline::testing::{check_format, check_pipeline};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::fixtures::{BLOCK, Folder, Packing};

/// `LOG` and a byte that is added to each byte of text, and then texts after their `u32` lengths.
/// An empty text is dropped, and the length `u32::MAX` is padding.
#[derive(Clone, Default)]
struct Log {
    shift: Option<u8>,
    len: Option<u32>,
}

impl Format for Log {
    type Record = (u64, u8, Bytes);
    /// With its number.
    type Item = (u64, String);
    const NAME: &str = "log";
    const HAS_HEADER: bool = true;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Self::Record>, BoxError> {
        let Some(shift) = self.shift else {
            let Some(header) = input.take(4) else { return Ok(Next::More) };
            self.shift = Some(header.strip_prefix(b"LOG").ok_or("this is no log")?[0]);
            return Ok(Next::Header);
        };
        let Some(len) = self.len else {
            if input.peek(4) == Some(&[0xff; 4]) {
                input.skip(4);
            } else {
                self.len = input.take(4).map(|len| u32::from_le_bytes(len[..].try_into().unwrap()));
            }
            return Ok(Next::More);
        };
        let Some(text) = input.take(len as usize) else { return Ok(Next::More) };
        self.len = None;
        Ok(match len {
            0 => Next::Dropped,
            _ => Next::Record((input.last_number() + 1, shift, text)),
        })
    }

    fn parse(&self, (number, shift, text): Self::Record) -> Result<Self::Item, BoxError> {
        Ok((number, String::from_utf8(text.iter().map(|byte| byte - shift).collect())?))
    }
}

fn log<S: AsRef<str>>(texts: &[S]) -> Vec<u8> {
    let mut bytes = b"LOG\x01".to_vec();
    for text in texts.iter().map(S::as_ref) {
        bytes.extend((text.len() as u32).to_le_bytes());
        bytes.extend(text.bytes().map(|byte| byte + 1));
    }
    bytes
}

fn numbered(items: &[(u64, &str)]) -> Vec<(u64, String)> {
    items.iter().map(|&(number, text)| (number, text.into())).collect()
}

#[tokio::test]
async fn it_resumes_at_each_record_in_any_packing_and_is_shared_by_lanes() {
    let texts = Vec::from_iter((0..8).map(|at| at.to_string().repeat(1 + at * BLOCK / 8)));
    let (folder, expected) = (Folder::new(), Vec::from_iter((1..).zip(texts.clone())));
    for packing in Packing::ALL {
        let reader = records(folder.write("a.log", packing.pack(log(&texts))), Log::default());
        for done in 0..=texts.len() {
            let saved = checkpoint_after(reader.fresh(), done).await;
            assert!(all(reader.fresh().resume(saved)).await == expected[done..], "{packing:?}");
        }
        let second = reader.lanes(Lanes::uneven(3)).replica(Replica::new(1, 3).unwrap());
        assert!(all(second).await == [1, 4, 7].map(|at| expected[at].clone()), "{packing:?}");
    }
}

#[tokio::test]
async fn a_record_has_the_same_number_in_a_stream_and_by_index() {
    let (folder, content) = (Folder::new(), log(&["", "a", "", "", "bc", "d", ""]));
    let (path, expected) = (folder.write("a.log", &content), [(2, "a"), (5, "bc"), (6, "d")]);
    check_format(Log::default(), content).unwrap();
    check_pipeline(records(&path, Log::default())).await.unwrap();
    assert_eq!(all(records(&path, Log::default())).await, numbered(&expected));
    let indexed = Indexed::open(path, Log::default()).unwrap();
    assert_eq!(all(sampler::sequential(3).fetch(indexed, 1)).await, numbered(&expected));
}

#[tokio::test]
async fn a_format_is_asked_again_after_it_has_passed_something() {
    let content = [log(&["a"]), vec![0xff; 40], log(&["b"])[4..].to_vec(), vec![0xff; 8]].concat();
    let folder = Folder::new();
    let found = all(records(folder.write("a.log", content), Log::default())).await;
    assert_eq!(found, numbered(&[(1, "a"), (2, "b")]));
}

#[tokio::test]
async fn a_file_that_is_cut_inside_a_record_is_reported_wherever_that_is() {
    let (folder, content) = (Folder::new(), log(&["ab", "cd"]));
    for len in 0..content.len() {
        let path = folder.write(format!("{len}.log"), &content[..len]);
        let (found, is_whole) =
            (outcomes(records(&path, Log::default())).await, [0, 4, 10].contains(&len));
        assert_eq!(found.len(), usize::from(len >= 10) + usize::from(!is_whole), "{len} bytes");
        assert_eq!(Indexed::open(&path, Log::default()).is_ok(), is_whole, "{len} bytes");
        if !is_whole {
            assert_says(found.last().unwrap().as_ref().unwrap_err(), &["middle of a record"]);
        }
    }
}

#[tokio::test]
async fn damage_ends_only_its_own_file() {
    let (folder, packed) = (Folder::new(), Packing::Gzip.pack(log(&["lost"])));
    folder.write("0.log", "text");
    folder.write("1.log", [&b"LOG\0\xfe\xff\xff\xff"[..], &[0; 2 * BLOCK]].concat());
    folder.write("2.log.gz", &packed[..12]);
    folder.write("3.log", log(&["kept"]));
    let files = Files::from(folder.path()).max_record_bytes(100);
    let found = outcomes(records(files, Log::default())).await;
    for (found, cause) in found.iter().zip(["this is no log", "longer than 100 bytes", "2.log.gz"])
    {
        assert_says(found.as_ref().unwrap_err(), &["record 1", cause]);
    }
    assert_eq!(found[3..], [Ok((1, "kept".into()))]);
}

/// Records of one size. Its `is_start` needs two bytes, and does not check that they are there.
#[derive(Clone)]
struct Even(usize);

impl Format for Even {
    type Record = Bytes;
    type Item = Bytes;
    const NAME: &str = "sized";

    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        Ok(input.take(self.0).map_or(Next::More, Next::Record))
    }

    fn parse(&self, record: Bytes) -> Result<Bytes, BoxError> {
        Ok(record)
    }

    fn identity(&self) -> String {
        format!("{} bytes each", self.0)
    }

    fn is_start(head: &[u8]) -> Option<bool> {
        Some(head[..2] == *b"ab")
    }
}

#[tokio::test]
async fn other_settings_refuse_a_checkpoint_and_make_a_new_index() {
    let folder = Folder::new();
    let path = folder.write("a.bin", "abcdef");
    let saved = checkpoint_after(records(&path, Even(3)), 1).await;
    assert_eq!(failure(records(&path, Even(2)).resume(saved)).await.kind(), ErrorKind::Checkpoint);
    assert_eq!([3, 2].map(|size| Indexed::open(&path, Even(size)).unwrap().len()), [2, 3]);
}

#[tokio::test]
async fn a_fault_in_is_start_is_an_error_and_the_check_finds_it() {
    let folder = Folder::new();
    let path = folder.write("a.bin", "a");
    let streamed = failure(records(&path, Even(1))).await;
    for error in [streamed, Indexed::open(path, Even(1)).unwrap_err()] {
        assert_says(error, &["a.bin", "panicked"]);
    }
    assert_says(check_format(Even(1), "abc").unwrap_err(), &["cut at byte 0: panicked"]);
    assert_says(check_format(Even(1), "xyz").unwrap_err(), &["`is_start` refuses"]);
}
