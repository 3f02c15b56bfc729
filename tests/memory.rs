//! Memory does not grow with the data, as counted by the allocator.
#![allow(unsafe_code, reason = "a global allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use batchline::prelude::*;
use tokio::time::sleep;

const MB: usize = 1 << 20;

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(bytes: usize) {
    PEAK.fetch_max(LIVE.fetch_add(bytes, Relaxed) + bytes, Relaxed);
}

// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size());
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        LIVE.fetch_sub(layout.size(), Relaxed);
        count(size);
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Reads the counts relative to the start of a test.
struct Meter(usize);

impl Meter {
    fn live(&self) -> usize {
        LIVE.load(Relaxed).saturating_sub(self.0)
    }

    /// The most that was live since the last call.
    fn take_peak(&self) -> usize {
        PEAK.swap(LIVE.load(Relaxed), Relaxed).saturating_sub(self.0)
    }
}

/// Runs a test on the paused clock, and alone, because the counts are those of the whole process.
fn measure(test: impl AsyncFnOnce(Meter)) {
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock().unwrap_or_else(PoisonError::into_inner);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let meter = Meter(LIVE.load(Relaxed));
    meter.take_peak();
    runtime.unwrap().block_on(test(meter));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn ten_billion_indices_are_shuffled_in_under_a_megabyte() {
    const LEN: usize = 10_000_000_000;
    measure(async |meter| {
        let mut indices = sampler::random(LEN);
        let mut seen = HashSet::new();
        for _ in 0..2000 {
            assert!(seen.insert(indices.try_next().await.unwrap().unwrap()));
        }
        let tenths: HashSet<_> = seen.iter().map(|index| index / (LEN / 10)).collect();
        assert_eq!(tenths, (0..10).collect());

        // Enough for the read-ahead to reach its full depth.
        for _ in 0..50_000 {
            indices.try_next().await.unwrap().unwrap();
        }
        let peak = meter.take_peak();
        assert!(peak < MB, "{peak} bytes");
    });
}

#[test]
fn dropped_batches_are_reused_while_a_pipeline_runs_and_freed_when_it_ends() {
    measure(async |meter| {
        let mut running = sampler::sequential(10);
        running.try_next().await.unwrap();
        // The ids and the mask have 8 MB each.
        let batch = |id| Padding::new(id).multiple_of(MB).pad(&[[1u8]]).unwrap();
        drop(batch(7));
        assert_eq!(meter.live() / MB, 16);
        let second = batch(0);
        assert_eq!(meter.take_peak() / MB, 16);
        assert_eq!([second.ids(), second.mask()].map(|all| all.iter().sum::<i64>()), [1, 1]);
        drop((second, running));
        assert_eq!(meter.live() / MB, 0);
    });
}

#[test]
fn a_shuffle_without_a_table_is_still_a_permutation() {
    measure(async |_| {
        for len in [0, 1, 2, 65_536, 65_537] {
            let (mut indices, mut times_seen) = (sampler::random(len), vec![0u8; len]);
            while let Some(index) = indices.try_next().await.unwrap() {
                times_seen[index] += 1;
            }
            assert!(times_seen.iter().all(|&times| times == 1), "of {len}");
        }
    });
}

#[test]
fn live_bytes_stay_within_the_cap_and_flat_over_epochs() {
    const CAP: usize = 128 * MB;
    const IN_FLIGHT: usize = 4;
    measure(async |meter| {
        // Large items lie further apart than the cap, so at most one is outside it at a time.
        let size = |index| if index % 400 == 200 { 50 * MB } else { MB };
        let mut items = sampler::sequential(2000)
            .epochs(5)
            .par_map(Concurrency::from(2).in_flight(IN_FLIGHT), move |index| {
                Vec::<u8>::with_capacity(size(index))
            })
            .prefetch_bytes(CAP, Vec::capacity);
        let mut peaks = Vec::new();
        for _epoch in 0..5 {
            for index in 0..2000 {
                let item = items.try_next().await.unwrap().unwrap();
                assert_eq!(item.capacity(), size(index));
                sleep(Duration::from_millis(10)).await;
            }
            peaks.push(meter.take_peak());
        }
        // Outside the cap: the last item read, those in the map, and the one the consumer holds.
        let outside = 50 * MB + (IN_FLIGHT + 1) * MB;
        assert!(peaks.iter().all(|peak| (CAP..CAP + outside + MB).contains(peak)), "{peaks:?}");
        assert!(peaks[4].abs_diff(peaks[1]) < MB / 8, "{peaks:?}");
        assert!(items.next().await.is_none());
        assert!(meter.live() < MB, "{} bytes are left", meter.live());
    });
}

const SMALL_ITEMS: usize = 10_000;
const LARGE_ITEMS: usize = 40;
const LARGE: usize = 30 * MB;
const BUDGET: usize = 128 * MB;

/// Many items of 8 bytes, which let every buffer grow deep, and then large ones.
fn growing_item(index: usize) -> Vec<u8> {
    vec![0; if index < SMALL_ITEMS { 8 } else { LARGE }]
}

/// The indices of those, for two workers on any machine.
fn growing() -> Pipeline<usize> {
    sampler::sequential(SMALL_ITEMS + LARGE_ITEMS).cpu_budget(2)
}

/// A type whose size only `weigh` can tell.
struct Clip(Vec<u8>);

/// The peak, in large items, with a consumer that takes 50 ms for each of those.
async fn large_items_held<T>(
    mut items: impl futures::Stream<Item = batchline::Result<T>> + Unpin,
    bytes: impl Fn(&T) -> usize,
    meter: &Meter,
) -> usize {
    meter.take_peak();
    let mut total = 0;
    while let Some(item) = futures::TryStreamExt::try_next(&mut items).await.unwrap() {
        total += bytes(&item);
        if bytes(&item) >= LARGE {
            sleep(Duration::from_millis(50)).await;
        }
    }
    assert_eq!(total, SMALL_ITEMS * 8 + LARGE_ITEMS * LARGE);
    meter.take_peak() / LARGE
}

#[test]
fn a_byte_budget_holds_for_a_consumer_that_slows_after_many_small_items() {
    measure(async |meter| {
        let item = |index| vec![1u8; if index < 200_000 { 8 } else { LARGE }];
        let items = sampler::sequential(200_040).par_map(Auto, item).weigh(Vec::len);
        let mut items = items.prefetch(Auto).byte_budget(BUDGET).cpu_budget(2);
        while let Some(item) = items.try_next().await.unwrap() {
            if item.len() == LARGE {
                sleep(Duration::from_millis(50)).await;
            }
        }
        // Each of two workers can pass the budget by one item, and the consumer has one.
        let peak = meter.take_peak();
        assert!((BUDGET - LARGE..BUDGET + 3 * LARGE).contains(&peak), "{peak} bytes");
    });
}

#[test]
fn a_byte_budget_holds_in_every_buffer_when_items_grow() {
    let made = || growing().par_map(Auto, growing_item);
    let weighed = || made().weigh(Vec::len);
    let in_memory = || growing().fetch(Growing, Auto);
    measure(async |meter| {
        let mut held = Vec::new();
        for items in [
            weighed().prefetch(Auto),
            weighed().prefetch(4),
            weighed(),
            weighed().par_map(Auto, |item| item).map_async(Auto, async |item| item),
            weighed().map(Clip).prefetch(Auto).map(|clip| clip.0).prefetch(Auto),
            weighed().flat_map(|item| [Clip(item)]).prefetch(Auto).map(|clip| clip.0),
            made().prefetch(Auto).weigh(Vec::len),
            weighed()
                .window(1, |items, _| items.into_iter().map(Clip))
                .prefetch(Auto)
                .map(|clip| clip.0),
            weighed().zip(growing()).prefetch(Auto).map(|(item, _)| item),
            growing().map(growing_item).weigh(Vec::len).par_map(Auto, |item| item),
            growing().map_async(2, async |index| growing_item(index)).weigh(Vec::len),
            in_memory().weigh(Vec::len).prefetch(Auto),
        ] {
            held.push(large_items_held(items.byte_budget(BUDGET), Vec::len, &meter).await);
        }
        // Four fit the budget. One more for each of two workers, and one that the consumer has.
        assert!(held.iter().all(|&held| held <= 7), "{held:?}");
    });
}

struct Growing;

impl Dataset for Growing {
    type Item = Vec<u8>;

    fn len(&self) -> usize {
        SMALL_ITEMS + LARGE_ITEMS
    }

    async fn get(&self, index: usize) -> Result<Vec<u8>, BoxError> {
        Ok(growing_item(index))
    }

    fn access(&self) -> dataset::Access {
        dataset::Access::InMemory
    }
}

#[test]
fn a_byte_budget_counts_the_items_inside_batches() {
    let bytes = |batch: &Vec<Clip>| batch.iter().map(|clip| clip.0.len()).sum();
    let clip = |index| Clip(growing_item(index));
    measure(async |meter| {
        let batches = growing().par_map(Auto, clip).weigh(|clip| clip.0.len()).batch(2);
        let batches = batches.prefetch(Auto).byte_budget(BUDGET);
        // As above, and the consumer's batch has two.
        assert!(large_items_held(batches, bytes, &meter).await <= 8);

        let batches = growing().batch(2).par_map_each(Auto, growing_item);
        let bytes = |batch: &Vec<Vec<u8>>| batch.iter().map(Vec::len).sum();
        let batches = batches.weigh(bytes).prefetch(Auto).byte_budget(BUDGET);
        assert!(large_items_held(batches, bytes, &meter).await <= 8);
    });
}

#[test]
fn the_stages_before_a_prefetch_hold_few_items_when_those_grow() {
    let clips = || growing().par_map(Auto, |index| Clip(growing_item(index)));
    let bytes = |clip: &Clip| clip.0.len();
    measure(async |meter| {
        let by_count = large_items_held(clips().weigh(bytes).prefetch(4), bytes, &meter).await;
        let by_bytes = large_items_held(clips().prefetch_bytes(BUDGET, bytes), bytes, &meter).await;
        // Those in the prefetch, three for each of two workers, and the consumer's.
        assert!(by_count <= 4 + 7 && by_bytes <= 5 + 7, "{by_count} and {by_bytes}");
    });
}

#[test]
fn buffers_hold_few_items_of_a_known_size_when_those_grow() {
    measure(async |meter| {
        let plain = futures::stream::iter(0..SMALL_ITEMS + LARGE_ITEMS).par_map(2, growing_item);
        let plain = futures::StreamExt::map(plain, Ok);
        let mut held = vec![large_items_held(plain, Vec::len, &meter).await];
        for items in [
            growing().map(growing_item),
            growing().map(growing_item).prefetch(Auto),
            growing().map(growing_item).batch(1).prefetch(Auto).map(|mut batch| batch.remove(0)),
            growing().par_map(Auto, growing_item),
            growing().par_map_unordered(Auto, growing_item),
            growing().map_async(2, async |index| growing_item(index)),
            growing().map(growing_item).par_map(Auto, Clip).map(|clip| clip.0),
        ] {
            held.push(large_items_held(items, Vec::len, &meter).await);
        }
        // Three for each of two workers, two at the pipeline's end, and the consumer's.
        assert!(held.iter().all(|&held| held <= 9), "{held:?}");
    });
}

#[test]
fn marks_and_reopened_stages_leave_nothing_behind() {
    measure(async |meter| {
        let mut batches = sampler::random(50)
            .flat_map(|index| [index; 2])
            .shuffle(16)
            .par_map(Concurrency::from(2).in_flight(16), |index| index + 1)
            .map_async(2, async |index| index)
            .prefetch(4)
            .repeat()
            .sort_pool(32, |&index| index)
            .batch(10)
            .prefetch(1);
        let mut peaks = Vec::new();
        for _ in 0..4 {
            for _ in 0..1000 {
                batches.try_next().await.unwrap().unwrap();
            }
            peaks.push(meter.take_peak());
        }
        // Eight bytes kept for each item would add 240,000.
        assert!(peaks[3] < peaks[0] + 50_000, "{peaks:?}");
    });
}

const LINES: usize = 64 << 10;
const LINE_BYTES: usize = 1 << 10;

/// Writes 64 MB of JSON strings.
fn write_records(file: impl Write) {
    let line = format!("\"{}\"\n", "x".repeat(LINE_BYTES - 3));
    let mut file = BufWriter::with_capacity(MB / 4, file);
    (0..LINES).for_each(|_| file.write_all(line.as_bytes()).unwrap());
    file.flush().unwrap();
}

async fn assert_streams_in_little_memory(path: &std::path::Path, meter: Meter) {
    meter.take_peak();
    // Each core that parses may hold 256 lines, before and after parsing.
    let parsing = std::thread::available_parallelism().unwrap().get() * 512 * LINE_BYTES;
    let (mut batches, mut bytes) = (lines(path).shuffle(256).batch(16).prefetch(4), 0);
    while let Some(batch) = batches.try_next().await.unwrap() {
        bytes += batch.iter().map(|line| line.len() + 1).sum::<usize>();
        sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(bytes, LINES * LINE_BYTES);
    let peak = meter.take_peak();
    assert!(peak < 4 * MB + parsing, "{peak} bytes");
}

#[test]
fn a_file_streams_in_a_small_part_of_its_size() {
    measure(async |meter| {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_records(&file);
        assert_streams_in_little_memory(file.path(), meter).await;
    });
}

#[test]
fn a_file_that_expands_a_thousandfold_streams_in_as_little() {
    measure(async |meter| {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_records(zstd::Encoder::new(&file, 1).unwrap().auto_finish());
        assert_streams_in_little_memory(file.path(), meter).await;
    });
}

/// A file of the same rows over and over, which takes no memory.
struct Rows(bytes::Bytes);

impl batchline::storage::Store for Rows {
    async fn stat(&self, key: &str) -> std::io::Result<batchline::storage::Object> {
        Ok(batchline::storage::Object::new(key, key.parse::<u64>().unwrap() * MB as u64))
    }

    fn read(
        &self,
        _: &batchline::storage::Object,
        bytes: std::ops::Range<u64>,
    ) -> impl futures::Stream<Item = std::io::Result<bytes::Bytes>> + Send {
        futures::stream::iter(bytes.step_by(self.0.len()).map(|_| Ok(self.0.clone())))
    }
}

#[test]
fn a_remote_file_is_read_within_its_parts_ahead() {
    measure(async |meter| {
        let store = Rows(format!("{}\n", "a".repeat(4095)).into());
        let remote = batchline::storage::Remote::new().store("rows://", store);
        let (mut rows, mut count) = (lines(Files::from("rows://256").remote(remote)), 0);
        while rows.try_next().await.unwrap().is_some() {
            count += 1;
        }
        assert_eq!(count, 256 * MB / 4096);
        // 16 MB ahead, and a few thousand lines in the stages with the parts that they lie in.
        let peak = meter.take_peak();
        assert!(peak < 64 * MB, "{peak}");
    });
}

#[test]
#[cfg(feature = "parquet")]
fn the_lanes_of_a_process_hold_pages_of_parquet_and_not_a_group_each() {
    use arrow_array::{ArrayRef, RecordBatch, StringArray};
    use parquet::file::properties::WriterProperties;

    const ROWS: usize = 64 << 10;
    measure(async |meter| {
        // Nine groups of 8 MB, in pages of about 128 KB.
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = StringArray::from_iter_values(std::iter::repeat_n("x".repeat(124), ROWS));
        let group = RecordBatch::try_from_iter([("text", std::sync::Arc::new(text) as ArrayRef)]);
        let settings = WriterProperties::builder()
            .set_dictionary_enabled(false)
            .set_data_page_size_limit(128 << 10)
            .set_max_row_group_row_count(Some(ROWS));
        let (group, settings) = (group.unwrap(), Some(settings.build()));
        let mut writer =
            parquet::arrow::ArrowWriter::try_new(&file, group.schema(), settings).unwrap();
        (0..9).for_each(|_| writer.write(&group).unwrap());
        writer.close().unwrap();
        drop(group);

        let peak = async |lanes: usize| {
            meter.take_peak();
            let rows = batchline::reader::parquet::<serde::de::IgnoredAny>(file.path());
            let (mut rows, mut count) = (rows.lanes(batchline::Lanes::uneven(lanes)), 0);
            while rows.try_next().await.unwrap().is_some() {
                count += 1;
            }
            assert_eq!(count, 9 * ROWS);
            meter.take_peak()
        };
        let (one, eight) = (peak(1).await, peak(8).await);
        assert!(eight < one * 3 / 2, "{eight} bytes against {one}");
    });
}
