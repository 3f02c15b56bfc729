//! A stage of your own, which drops lines that differ from an earlier one only in case, spaces or punctuation.

use std::collections::HashSet;

use batchline::prelude::*;
use batchline::stage::{Context, Output, Stage};

/// It remembers the letters and digits of each line.
#[derive(Clone, Debug, Default)]
pub struct DropNearRepeats(HashSet<String>);

impl Stage<String> for DropNearRepeats {
    type Out = String;
    type State = HashSet<String>;

    fn open(&mut self, _context: &Context, saved: Option<Self::State>) {
        self.0 = saved.unwrap_or_default();
    }

    fn push(&mut self, line: String, out: &mut Output<String>) -> Result<(), BoxError> {
        let letters = line.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        if self.0.insert(letters) {
            out.push(line)
        } else {
            out.count_dropped(1)
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<Self::State> {
        Some(self.0.clone())
    }

    fn identity(&self) -> String {
        "near repeats".into()
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let text = ["Hello!", "Good day", "hello", "Bye", "GOOD DAY.", "See you"].map(String::from);
    batchline::testing::check_custom_stage(DropNearRepeats::default(), text.to_vec()).await?;

    let all = Pipeline::from_vec(text.into()).stage(DropNearRepeats::default()).deal(Tail::Drop);
    let mut first_of_two = all.fresh().replica(Replica::new(0, 2)?);
    println!("on the first of two ranks: {:?}", first_of_two.try_next().await?);
    let alone = all.replicated().resume(first_of_two.checkpoint()?).blocking();
    println!("then on one rank: {:?}", alone.collect::<Result<Vec<_>, _>>()?);
    Ok(())
}
