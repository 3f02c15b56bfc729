//! A format of your own: FASTA, in which a record is a `>name` line and the lines of its sequence.
//!
//! `cargo run --example custom_format -- 'genomes/*.fa.gz'` lists the sequences in some files.

use batchline::prelude::*;
use batchline::reader::{self, Bytes, Format, Input, Next};
use batchline::testing::check_format;

#[derive(Debug, PartialEq)]
pub(crate) struct Sequence {
    pub(crate) name: String,
    pub(crate) letters: String,
}

#[derive(Clone, Default)]
pub(crate) struct Fasta {
    /// How much of the current record has been searched, so that a long one is searched only once.
    searched: usize,
}

impl Format for Fasta {
    type Record = Bytes;
    type Item = Sequence;
    const NAME: &str = "fasta";
    const UNIT: &str = "sequence";
    const IS_TEXT: bool = true;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        // A record ends before the next line that starts with `>`, or with the file.
        let found = input.bytes()[self.searched..].windows(2).position(|pair| pair == b"\n>");
        let len = match found {
            Some(at) => self.searched + at + 1,
            None if input.is_last() && !input.is_empty() => input.len(),
            None => {
                self.searched = input.len().saturating_sub(1);
                return Ok(Next::More);
            }
        };
        self.searched = 0;
        let record = input.take(len).expect("it has been searched");
        Ok(if record.trim_ascii().is_empty() { Next::Dropped } else { Next::Record(record) })
    }

    fn parse(&self, record: Bytes) -> Result<Sequence, BoxError> {
        let mut lines = str::from_utf8(&record)?.trim_start_matches('\u{feff}').lines();
        let name = lines.next().and_then(|line| line.strip_prefix('>'));
        let name = name.ok_or("a sequence must start with a `>name` line")?.trim().to_owned();
        let letters: String = lines.map(str::trim).collect();
        match letters.is_empty() {
            true => Err(format!("\"{name}\" has no letters").into()),
            false => Ok(Sequence { name, letters }),
        }
    }
}

fn main() -> Result<(), BoxError> {
    // In your own crate, this line belongs in a test.
    check_format(Fasta::default(), ">one\nACGT\nAC\n\n>empty\n>three > two\r\nGG")?;

    let paths = Files::new(std::env::args().skip(1));
    for sequence in reader::records(paths, Fasta::default()).blocking() {
        let Sequence { name, letters } = sequence?;
        println!("{name}: {} letters", letters.len());
    }
    Ok(())
}
