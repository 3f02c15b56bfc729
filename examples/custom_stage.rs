//! A stage of your own, which drops lines that differ from an earlier one only in case, spaces or punctuation.

use std::collections::HashSet;

use batchline::prelude::*;
use batchline::stage::{Context, Output, Stage};

#[derive(Clone, Default)]
pub struct DropNearRepeats {
    seen: HashSet<String>,
}

impl Stage<String> for DropNearRepeats {
    type Out = String;
    type State = HashSet<String>;

    fn open(&mut self, _context: &Context, saved: Option<Self::State>) {
        self.seen = saved.unwrap_or_default();
    }

    fn push(&mut self, line: String, out: &mut Output<String>) -> Result<(), BoxError> {
        let letters = line.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        if self.seen.insert(letters) {
            out.push(line)
        } else {
            out.count_dropped(1)
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<Self::State> {
        Some(self.seen.clone())
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let text = ["Hello!", "Good day", "hello", "Bye", "GOOD DAY.", "See you"].map(String::from);
    batchline::testing::check_custom_stage(DropNearRepeats::default(), text.to_vec()).await?;

    let all = Pipeline::from_vec(text.into()).stage(DropNearRepeats::default()).deal(Tail::Uneven);
    let mut first_of_two = all.fresh().replica(Replica::new(0, 2)?);
    println!("on the first of two ranks: {:?}", first_of_two.try_next().await?);
    let mut alone = all.replicated().resume(first_of_two.checkpoint()?);
    while let Some(line) = alone.try_next().await? {
        println!("then on one rank: {line:?}");
    }
    Ok(())
}
