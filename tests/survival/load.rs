//! Many pipelines and many files take no more of the machine than a few.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use batchline::Threads;
use batchline::prelude::*;
use flate2::{Compression, write::GzEncoder};
use tokio::runtime::{Builder, Runtime};

use crate::{amount, as_victim, survives};

#[test]
fn any_number_of_shards_needs_few_open_files() {
    let count = amount("BATCHLINE_SHARDS", 3000);
    let Some(folder) = as_victim() else {
        let folder = tempfile::tempdir().unwrap();
        for shard in 0..count {
            fs::write(folder.path().join(format!("{shard}.jsonl")), format!("{shard}\n")).unwrap();
        }
        return survives("ulimit -n 256", folder.path());
    };
    // More are open at once than the limit allows.
    let build = || jsonl::<usize>(&folder).shuffle(100).lanes(64);
    let mut first = build().blocking();
    let mut seen = Vec::from_iter(first.by_ref().take(count / 2).map(Result::unwrap));
    seen.extend(build().resume(first.checkpoint().unwrap()).blocking().map(Result::unwrap));
    seen.sort_unstable();
    assert!(seen.into_iter().eq(0..count));
}

#[derive(Debug)]
struct Use {
    kilobytes: usize,
    threads: usize,
    tasks: usize,
    files: usize,
}

impl Use {
    /// Once the threads of the last pipelines have had time to end.
    fn settled(runtime: &Runtime) -> Self {
        std::thread::sleep(Duration::from_millis(700));
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let field = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
            line.split_whitespace().next().unwrap().parse().unwrap()
        };
        let (tasks, files) =
            (runtime.metrics().num_alive_tasks(), fs::read_dir("/proc/self/fd").unwrap().count());
        Self { kilobytes: field("RssAnon:"), threads: field("Threads:"), tasks, files }
    }
}

/// Starts a pipeline of one of several kinds, and drops it at some step.
fn use_one(round: usize, folder: &Path, runtime: &Runtime) {
    let numbers = match round % 4 {
        0 => jsonl::<usize>(folder).repeat().shuffle(500),
        1 => jsonl::<usize>(folder).repeat().lanes(4).stall_limit(Duration::from_secs(600)),
        2 => {
            sampler::random(10_000).map_async(Auto, async |id| id).par_map(Threads::new(2), |id| id)
        }
        _ => sampler::random(10_000)
            .try_par_map(Auto, |id| if id % 7 == 0 { Err("bad") } else { Ok(id) }),
    };
    let mut batches = numbers
        .par_map(Auto, |id| vec![0u8; id % 2000])
        .batch(16)
        .prefetch(Auto)
        .seed(round as u64);
    if round.is_multiple_of(3) {
        batches.blocking().take(round % 20).for_each(drop);
    } else {
        runtime.block_on(async {
            for _ in 0..round % 20 {
                assert!(batches.next().await.is_some());
            }
            let _either = tokio::time::timeout(Duration::ZERO, batches.next()).await;
        });
    }
}

#[test]
fn pipelines_that_are_dropped_leave_nothing_behind() {
    let Some(folder) = as_victim() else {
        let folder = tempfile::tempdir().unwrap();
        for shard in 0..8 {
            let file = fs::File::create(folder.path().join(format!("{shard}.jsonl.gz"))).unwrap();
            let text: String = (0..2000).map(|line| format!("{}\n", line * 8 + shard)).collect();
            GzEncoder::new(file, Compression::fast()).write_all(text.as_bytes()).unwrap();
        }
        return survives("", folder.path());
    };
    let runtime = Builder::new_multi_thread()
        .thread_keep_alive(Duration::from_millis(50))
        .enable_all()
        .build()
        .unwrap();
    let (half, mut round) =
        (Duration::from_secs(amount("BATCHLINE_LOAD_SECONDS", 4) as u64) / 2, 0);
    let [first, second] = [(); 2].map(|()| {
        let (began, least) = (Instant::now(), round + 60);
        while round < least || began.elapsed() < half {
            use_one(round, &folder, &runtime);
            round += 1;
        }
        let used = Use::settled(&runtime);
        eprintln!("after {round} pipelines: {used:?}");
        used
    });
    assert_eq!((second.tasks, second.files), (0, first.files));
    assert!(second.threads <= first.threads + 2 && second.kilobytes <= first.kilobytes + 40_000);
}
