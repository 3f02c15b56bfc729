//! Formats that are written outside the crate, and their conformance check.

use std::ops::RangeInclusive;

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::{Bytes, Format, Indexed, Input, Next, records};
use batchline::testing::{check_format, check_pipeline};

use self::example::{Fasta, Sequence};
use crate::common::{all, assert_says, checkpoint_after, failure, outcomes, stored};
use crate::fixtures::{BLOCK, Folder, Packing};

#[path = "../../examples/custom_format.rs"]
#[expect(dead_code, reason = "its `main` is not run")]
mod example;

fn sequence(id: usize) -> Sequence {
    Sequence { name: format!("s{id}"), letters: "ACGT".repeat(1 + id % 40) }
}

fn fasta(ids: impl IntoIterator<Item = usize>) -> String {
    let record = |Sequence { name, letters }| {
        let lines = letters.as_bytes().chunks(60).map(|line| str::from_utf8(line).unwrap());
        format!(">{name}\n{}\n", Vec::from_iter(lines).join("\n"))
    };
    ids.into_iter().map(sequence).map(record).collect()
}

#[test]
fn the_example_passes_the_check_and_has_at_most_80_lines() {
    check_format(Fasta::default(), fasta(0..20)).unwrap();
    check_format(Fasta::default(), "\u{feff}>a\r\nAC\r\n>b\r\n>c > d\r\nG").unwrap();
    check_format(Fasta::default(), "\n\n>a\nAC\n>b\nG\n").unwrap();
    assert!(include_str!("../../examples/custom_format.rs").lines().count() <= 80);
}

#[tokio::test]
async fn it_is_read_in_any_packing_and_resumes_deep_in_a_file() {
    let (folder, content) = (Folder::new(), fasta(0..6000));
    assert!(content.len() > 4 * BLOCK);
    for packing in Packing::ALL {
        let path = folder.write("a.fa", packing.pack(&content));
        let reader = records(path, Fasta::default());
        assert_eq!(all(reader.fresh()).await, Vec::from_iter((0..6000).map(sequence)));
        let saved = checkpoint_after(reader.fresh(), 5990).await;
        assert_eq!(all(reader.resume(saved)).await, Vec::from_iter((5990..6000).map(sequence)));
    }
}

#[tokio::test]
async fn a_run_resumes_exactly_on_another_number_of_ranks() {
    let folder = Folder::new();
    folder.write("0.fa", fasta(0..400));
    folder.write("1.fa.gz", Packing::GzipMembers.pack(fasta(400..800)));
    let ranks = |world: usize| {
        let rank = |rank| {
            let names = records(folder.path(), Fasta::default()).map(|sequence| sequence.name);
            let batches = names
                .shuffle(16)
                .distribute(GlobalBatch::new(8).lanes(4).uneven())
                .map(Step::into_samples);
            batches.seed(3).replica(Replica::new(rank, world).unwrap())
        };
        Vec::from_iter((0..world).map(rank))
    };
    async fn steps(ranks: &mut [Pipeline<Vec<String>>], count: usize) -> Vec<Vec<String>> {
        let mut steps = vec![Vec::new(); count];
        for step in &mut steps {
            for rank in &mut *ranks {
                step.extend(rank.try_next().await.unwrap().unwrap_or_default());
            }
            step.sort();
        }
        steps
    }
    let expected = steps(&mut ranks(1), 400).await;
    let (mut seen, mut names) =
        (expected.concat(), Vec::from_iter((0..800).map(|id| sequence(id).name)));
    seen.sort();
    names.sort();
    assert_eq!(seen, names);

    let mut two = ranks(2);
    assert_eq!(steps(&mut two, 37).await, expected[..37]);
    let saved =
        Checkpoint::merge(two.iter().map(|rank| stored(&rank.checkpoint().unwrap()))).unwrap();
    for world in [1, 4] {
        let mut resumed =
            Vec::from_iter(ranks(world).into_iter().map(|rank| rank.resume(saved.clone())));
        assert_eq!(steps(&mut resumed, 363).await, expected[37..], "{world} ranks");
    }
}

#[tokio::test]
async fn text_is_decoded_and_errors_name_the_file_and_the_record() {
    let folder = Folder::new();
    let utf16 = "\u{feff}>é\nAC\n>b\n>c\nG\n".encode_utf16().flat_map(u16::to_le_bytes);
    let found =
        outcomes(records(folder.write("a.fa", Vec::from_iter(utf16)), Fasta::default())).await;
    assert_eq!((found.len(), &*found[0].as_ref().unwrap().name), (3, "é"));
    assert_says(found[1].as_ref().unwrap_err(), &["a.fa, sequence 2", "\"b\" has no letters"]);
}

#[tokio::test]
async fn a_record_over_the_limit_ends_its_file() {
    let folder = Folder::new();
    folder.write("b.fa", ">next\nA\n");
    for len in [100, 3 * BLOCK] {
        folder.write("a.fa", format!(">short\nA\n>long\n{}\n>lost\nA\n", "A".repeat(len)));
        let files = Files::from(folder.path()).max_record_bytes(100);
        let found = outcomes(records(files, Fasta::default()).map(|sequence| sequence.name)).await;
        assert_eq!(
            (found.len(), &found[0], &found[2]),
            (3, &Ok("short".into()), &Ok("next".into()))
        );
        assert_says(found[1].as_ref().unwrap_err(), &["sequence 2", "100 bytes", "from here on"]);
    }
}

/// The first byte is the size of each record.
#[derive(Clone, Default)]
struct Fixed<const HAS_HEADER: bool>(Option<u8>);

impl<const HAS_HEADER: bool> Format for Fixed<HAS_HEADER> {
    type Record = Bytes;
    type Item = Bytes;
    const NAME: &'static str = "fixed";
    const HAS_HEADER: bool = HAS_HEADER;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        let Some(size) = self.0 else {
            self.0 = input.take(1).map(|header| header[0]);
            return Ok(if self.0.is_some() { Next::Header } else { Next::More });
        };
        Ok(input.take(size.into()).map_or(Next::More, Next::Record))
    }

    fn parse(&self, record: Bytes) -> Result<Bytes, BoxError> {
        Ok(record)
    }
}

#[tokio::test]
async fn a_header_is_read_again_by_a_resume_and_by_an_index() {
    check_format(Fixed::<true>(None), b"\x02aabbcc").unwrap();
    assert_says(
        check_format(Fixed::<false>(None), b"\x02aabbcc").unwrap_err(),
        &["after a resume at byte 3"],
    );

    let folder = Folder::new();
    let long = Vec::from_iter(
        [3].into_iter().chain((0..9000u32).flat_map(|n| n.to_le_bytes().into_iter().take(3))),
    );
    let reader = records(folder.write("long", long), Fixed::<true>(None));
    let saved = checkpoint_after(reader.fresh(), 8999).await;
    assert_eq!(all(reader.resume(saved)).await, [&8999u32.to_le_bytes()[..3]]);

    let paths = [folder.write("a", b"\x02aabbcc"), folder.write("b", b"\x03dddeee")];
    check_pipeline(records(paths.clone(), Fixed::<true>(None))).await.unwrap();
    let indexed = Indexed::open(paths, Fixed::<true>(None)).unwrap();
    let found = all(sampler::sequential(vec![4, 2, 0, 1, 3]).fetch(indexed, 1)).await;
    assert_eq!(found, ["eee", "cc", "aa", "bb", "ddd"]);

    let cut = outcomes(records(folder.write("cut", b"\x02aab"), Fixed::<true>(None))).await;
    assert_says(cut[1].as_ref().unwrap_err(), &["cut, record 2", "ends in the middle of a record"]);
}

#[tokio::test]
async fn it_is_indexed_with_lengths() {
    let folder = Folder::new();
    let (path, length) =
        (folder.write("a.fa", fasta(0..50)), |sequence: &Sequence| sequence.letters.len());
    let indexed = Indexed::open_with_lengths(&path, Fasta::default(), "letters", length).unwrap();
    assert_eq!(indexed.lengths(), Vec::from_iter((0..50).map(|id| 4 + 4 * (id % 40))));
    let found = all(sampler::sequential(vec![49, 0, 7, 8]).fetch(indexed, 1)).await;
    assert_eq!(found, [49, 0, 7, 8].map(sequence));
    let lower = Indexed::open(Files::from(path).max_record_bytes(100), Fasta::default());
    assert_says(lower.unwrap_err(), &["a.fa, sequence 24", "longer than 100 bytes"]);
}

type Cut = fn(&mut Input, &mut u8) -> Result<Next<Bytes>, BoxError>;

/// Any way to cut, with a byte of state.
#[derive(Clone)]
struct Any(Cut, u8);

impl Format for Any {
    type Record = Bytes;
    type Item = Bytes;
    const NAME: &str = "any";

    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        self.0(input, &mut self.1)
    }

    fn parse(&self, record: Bytes) -> Result<Bytes, BoxError> {
        Ok(record)
    }
}

fn pair(input: &mut Input) -> Result<Next<Bytes>, BoxError> {
    Ok(input.take(2).map_or(Next::More, Next::Record))
}

fn numbered(input: &mut Input, numbers: RangeInclusive<u64>) -> Result<Next<Bytes>, BoxError> {
    input.set_numbers(numbers);
    pair(input)
}

#[tokio::test]
async fn a_format_that_breaks_the_contract_ends_the_stream_with_an_error() {
    let cases: [(Cut, ErrorKind, &str); _] = [
        (
            |_, _| Ok(Next::Record(Bytes::new())),
            ErrorKind::Setup,
            "\"any\" gave a record that has no bytes",
        ),
        (|_, _| Ok(Next::Dropped), ErrorKind::Setup, "has no bytes"),
        (|_, _| Ok(Next::Bad("bad".into())), ErrorKind::Setup, "has no bytes"),
        (|_, _| Ok(Next::Header), ErrorKind::Setup, "ended its header twice"),
        (
            |input, _| if input.position() > 0 { Ok(Next::Header) } else { pair(input) },
            ErrorKind::Setup,
            "ended its header after a record",
        ),
        (
            |input, _| {
                input.set_end(Some(100));
                pair(input)
            },
            ErrorKind::Setup,
            "ended a record at byte 100, but has taken only 2",
        ),
        (|input, _| numbered(input, 1..=1), ErrorKind::Setup, "numbered a record 1..=1, after 1"),
        (|input, _| numbered(input, 1..=u64::MAX), ErrorKind::Setup, "numbered a record"),
        (|_, _| panic!("oops"), ErrorKind::Panic, "oops"),
    ];
    let folder = Folder::new();
    let path = folder.write("a.bin", "aabbcc");
    for (cut, kind, cause) in cases {
        let streamed = failure(records(&path, Any(cut, 0))).await;
        for error in [streamed, Indexed::open(&path, Any(cut, 0)).unwrap_err()] {
            assert_eq!(error.kind(), kind, "{error}");
            assert_says(error, &["a.bin", cause]);
        }
        assert_says(check_format(Any(cut, 0), "aabbcc").unwrap_err(), &[cause]);
    }
    let waits = outcomes(records(&path, Any(|_, _| Ok(Next::More), 0))).await;
    assert_says(waits[0].as_ref().unwrap_err(), &["ends in the middle of a record"]);
}

#[tokio::test]
async fn records_with_no_end_resume_from_the_top_and_cannot_be_indexed() {
    let cut: Cut = |input, _| {
        input.set_end(None);
        pair(input)
    };
    let folder = Folder::new();
    let path = folder.write("a.bin", "aabbcc");
    check_format(Any(cut, 0), "aabbcc").unwrap();
    check_pipeline(records(&path, Any(cut, 0))).await.unwrap();
    assert_says(Indexed::open(path, Any(cut, 0)).unwrap_err(), &["record 1", "cannot be indexed"]);
}

#[test]
fn the_check_catches_each_kind_of_broken_format() {
    check_format(Any(|input, _| pair(input), 0), "aabbcc").unwrap();
    let cases: [(Cut, &str); _] = [
        // It takes whatever has come.
        (
            |input, _| Ok(input.take(input.len().clamp(1, 2)).map_or(Next::More, Next::Record)),
            "in pieces of 1, item 0",
        ),
        // It counts records itself.
        (
            |input, count| {
                let Some(pair) = input.take(2) else { return Ok(Next::More) };
                *count += 1;
                Ok(Next::Record(vec![pair[0], *count].into()))
            },
            "after a resume at byte 2, item 1",
        ),
        // A record depends on the one after it.
        (
            |input, _| match input.peek(3).map(Bytes::copy_from_slice) {
                Some(three) => Ok(input.take(2).map_or(Next::More, |_| Next::Record(three))),
                None if input.is_last() => pair(input),
                None => Ok(Next::More),
            },
            "with nothing after byte 2, item 0",
        ),
        // It passes over half a record.
        (
            |input, _| {
                input.skip(u64::from(input.is_last() && input.len() == 1));
                pair(input)
            },
            "without its last byte, item 0 is lost",
        ),
        (
            |input, _| {
                assert!(!input.is_last() || input.len() != 1, "half a pair");
                pair(input)
            },
            "if the file is cut at byte 1: panicked: half a pair",
        ),
        (|_, _| Err("not mine".into()), "not read to its end: not mine"),
        (|input, _| Ok(input.take(6).map_or(Next::More, Next::Record)), "at least two records"),
    ];
    for (cut, cause) in cases {
        assert_says(check_format(Any(cut, 0), "aabbcc").unwrap_err(), &[cause]);
    }
}
