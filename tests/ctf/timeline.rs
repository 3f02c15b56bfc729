//! CTF files on the timeline.

use batchline::data::Record;
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};
use batchline::sampler::ShuffleWindow;
use batchline::testing;

use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::fixtures::{Folder, gzip};
use crate::support::{only_x, open};

/// Sequence `i` has `len(i)` samples, each of which is `i`.
fn text(count: usize, len: fn(usize) -> usize) -> String {
    (0..count).map(|id| format!("{id} |x {id}\n").repeat(len(id))).collect()
}

fn numbers(steps: Pipeline<Minibatch<Vec<Record>>>) -> Pipeline<Vec<usize>> {
    let number = |record: &Record| record["x"].values::<f64>().unwrap()[0] as usize;
    steps.map(move |step| step.data().iter().map(number).collect())
}

fn in_chunks(bytes: usize, content: impl AsRef<[u8]>) -> (Ctf, Folder) {
    open(&CtfOptions::new().chunk_bytes(bytes), &only_x(), content).unwrap()
}

#[tokio::test]
async fn minibatches_are_cut_by_the_lengths_in_the_file() {
    let (ctf, _folder) = in_chunks(300, text(6, |id| [3, 1, 2, 5, 1, 1][id]));
    let steps = all(numbers(ctf.timeline().read(ctf.clone(), 4))).await;
    assert_eq!(steps, [vec![0, 1], vec![2], vec![3], vec![4, 5]]);
    let sought = all(numbers(ctf.timeline().seek(5).read(ctf, 6))).await;
    assert_eq!(sought, [vec![3, 4], vec![5]]);
}

#[tokio::test]
async fn a_chunk_ends_when_its_records_fill_it() {
    // Each record takes a little over 8,000 bytes.
    let (ctf, _folder) = in_chunks(20_000, text(12, |_| 1000));
    let steps = ctf.timeline().shuffle(ShuffleWindow::Chunks(1)).read(ctf, 3000);
    let mut steps = all(numbers(steps)).await;
    steps.iter_mut().for_each(|step| step.sort());
    steps.sort();
    assert_eq!(steps, [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, 10, 11]]);
}

#[tokio::test]
async fn a_shuffled_run_resumes_anywhere_and_on_other_ranks() {
    let text = text(30, |id| 1 + id % 4);
    for content in [gzip(text.as_bytes()), text.into()] {
        let (ctf, _folder) = in_chunks(500, content);
        let timeline = ctf.timeline().shuffle(ShuffleWindow::Chunks(3)).epochs(2);
        let steps = |size: usize| timeline.clone().read(ctf.clone(), size).seed(5);
        testing::check_pipeline(steps(9)).await.unwrap();

        let saved = checkpoint_after(steps(9), 4).await;
        let mut seen = all(numbers(steps(9).take(4))).await.concat();
        for rank in 0..3 {
            let rest = steps(14).replica(Replica::new(rank, 3).unwrap()).resume(saved.clone());
            seen.extend(all(numbers(rest)).await.concat());
        }
        seen.sort();
        assert_eq!(seen, Vec::from_iter((0..30).flat_map(|id| [id, id])));
    }
}

#[tokio::test]
async fn a_file_with_no_sequences_makes_no_timeline() {
    let (ctf, _folder) = in_chunks(1, "|# nothing\n");
    assert_says(failure(ctf.timeline().read(ctf, 1)).await, &["no sequence"]);
}
