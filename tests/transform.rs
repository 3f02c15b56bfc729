//! The transform controller, and the transforms that come with it.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use batchline::ErrorKind;
use batchline::data::ElementType::{F32, F64, I32, U8, U64};
use batchline::data::Storage::{Dense, Sparse};
use batchline::data::{Element, Record, Samples, Schema, StreamDescription, Tensor};
use batchline::prelude::*;
use batchline::sampler::{ShuffleWindow, Timeline};
use batchline::testing::{self, Mock};
use batchline::transform::{
    Context, Transform, Transforms, cast, from_fn, normalize, normalize_along, one_hot, reshape,
    scale, to_dense, to_sparse,
};
use common::{all, assert_says, checkpoint_after, failure, outcomes};

/// Three streams, each of which starts as the record's number.
fn list() -> Transforms {
    let streams = ["id", "a", "b"].map(|name| StreamDescription::dense(name, U64, []));
    Transforms::new(&Schema::new(streams).unwrap())
}

fn record(id: usize) -> Record {
    let with = |record: Record, name| record.with(name, vec![id as u64]);
    ["id", "a", "b"].into_iter().fold(Record::new(), with)
}

fn records(len: usize) -> impl Dataset<Item = Record> {
    dataset::from_vec((0..len).map(record).collect())
}

fn numbers(record: &Record) -> [u64; 3] {
    ["id", "a", "b"].map(|name| record[name].values().unwrap()[0])
}

fn ids(batch: Vec<Record>) -> Vec<u64> {
    batch.iter().map(|record| numbers(record)[0]).collect()
}

fn on_number(
    f: impl Fn(u64, &mut Context) -> Result<u64, BoxError> + Send + Sync + 'static,
) -> impl Transform {
    from_fn(move |samples, context| Ok(vec![f(samples.values()?[0], context)?].into()))
}

fn on_a(f: impl Fn(u64) -> Result<u64, BoxError> + Send + Sync + 'static) -> Transforms {
    list().then("a", on_number(move |number, _| f(number))).unwrap()
}

fn draw() -> impl Transform {
    on_number(|_, context| Ok(context.rng().next_u64()))
}

#[test]
fn each_stream_passes_through_its_transforms_in_the_order_of_the_list() {
    let digit = |digit| on_number(move |number, _| Ok(number * 10 + digit));
    let steps = [("a", 1), ("b", 2), ("a", 3), ("a", 4), ("b", 5)];
    let list = steps.into_iter().fold(list(), |list, (name, n)| list.then(name, digit(n)).unwrap());
    let done = list.apply(record(9), &mut Context::new(0, 0)).unwrap();
    assert_eq!(numbers(&done), [9, 9134, 925]);
}

#[test]
fn streams_are_matched_by_name_and_ids_stay_places_in_the_list() {
    let list = on_a(|number| Ok(number + 1)).then("id", cast(U8)).unwrap();
    assert_eq!(["id", "a", "b"].map(|name| list.schema().id(name).unwrap()), [0, 1, 2]);
    let others = || Record::new().with("extra", vec![0.5f32]).with("b", vec![30u64]);
    let input = others().with("id", vec![10u64]).with("a", vec![20u64]);
    let done = list.apply(input, &mut Context::new(0, 0)).unwrap();
    assert_eq!(done, others().with("id", vec![10u8]).with("a", vec![21u64]));
}

#[test]
fn the_output_schema_is_known_with_no_data() -> batchline::Result<()> {
    let list = list().then("a", one_hot(6, Sparse))?.then("b", cast(F64))?;
    let list = list.then("a", reshape([2, 3]))?.then("b", to_sparse())?.then("a", to_dense())?;
    let expected = "id: dense u64 [], a: dense f32 [2, 3], b: sparse f64 []";
    assert_eq!(list.schema().to_string(), expected);
    Ok(())
}

#[test]
fn a_wrong_list_is_refused_as_it_is_built() {
    let floats = || list().then("a", one_hot(3, Dense)).unwrap();
    let sparse = || list().then("a", one_hot(3, Sparse)).unwrap();
    let renaming = draw_as(StreamDescription::dense("b", U64, []));
    let cases = [
        (list().then("c", cast(U8)), "no stream \"c\" (the schema has: id, a, b)"),
        (list().then("a", scale(2.0)), "transform 0, on stream \"a\": `scale` needs floats"),
        (sparse().then("a", normalize([0.0], [1.0])), "transform 1, on stream \"a\": `normalize`"),
        (list().then("a", normalize([0.0], [1.0])), "the values are u64: `cast` them first"),
        (floats().then("a", scale(f64::NAN)), "must be finite"),
        (floats().then("a", normalize([f64::INFINITY], [1.0])), "a mean is inf"),
        (floats().then("a", normalize([0.0], [0.0])), "a standard deviation is 0"),
        (floats().then("a", normalize([], [1.0])), "0 means"),
        (floats().then("a", normalize([0.0; 3], [1.0; 2])), "3 means and 2"),
        (floats().then("a", normalize([0.0; 2], [1.0])), "do not fit axis 0 of [3]"),
        (floats().then("a", normalize_along(1, [0.0], [1.0])), "has no axis 1"),
        (floats().then("a", reshape([2, 2])), "has 3 values, but [2, 2] needs 4"),
        (floats().then("a", reshape([usize::MAX, 2])), "too many elements"),
        (floats().then("a", one_hot(usize::MAX, Sparse)), "too many elements"),
        (list().then("a", one_hot(0, Dense)), "classes is 0"),
        (sparse().then("a", one_hot(2, Dense)), "the stream is sparse"),
        (list().then("a", renaming), "renames the stream to \"b\""),
    ];
    for (built, says) in cases {
        let error = built.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
        assert_says(error, &[says]);
    }
}

/// A closure that gives one `u64`, whatever it describes.
fn draw_as(output: StreamDescription) -> impl Transform {
    from_fn(|_, _| Ok(vec![7u64].into())).describing(move |_| Ok(output.clone()))
}

#[tokio::test]
async fn a_closure_is_held_to_what_it_describes() {
    let run = |element| {
        let list = list().then("a", cast(F32)).unwrap();
        let list = list.then("a", draw_as(StreamDescription::dense("a", element, []))).unwrap();
        Pipeline::from_vec(vec![record(1)]).transform(1, &list).skip_errors(9)
    };
    assert_eq!(all(run(U64).map(|record| numbers(&record))).await, [[1, 7, 1]]);
    let error = failure(run(F32)).await;
    assert_eq!(error.kind(), ErrorKind::Setup);
    assert_says(error, &["transform 1", "dense u64 []", "a: dense f32 []"]);
}

#[tokio::test]
async fn a_failure_abandons_its_record_alone_and_keeps_its_cause() {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let log = seen.clone();
    let later = on_number(move |number, _| Ok(log.lock().unwrap().insert(number).into()));
    let list = on_a(|n| Ok(u8::try_from(n)?.into())).then("b", later).unwrap();
    let input = vec![record(1), record(256), record(2).with("b", vec![2u8]), record(3)];
    let results = Vec::from_iter(Pipeline::from_vec(input).transform(2, &list).blocking());
    let [Ok(_), Err(failed), Err(unfit), Ok(_)] = &results[..] else { panic!("{results:?}") };
    assert_says(failed, &["index 1, stage \"transform\": transform 0, on stream \"a\""]);
    assert!(failed.downcast_ref::<std::num::TryFromIntError>().is_some());
    assert_says(unfit, &["index 2", "dense u8 []", "b: dense u64 []"]);
    assert_eq!(*seen.lock().unwrap(), [1, 3].into());
}

#[tokio::test]
async fn a_fatal_error_or_a_panic_cannot_be_skipped() {
    let fatal = on_a(|n| if n == 5 { Err(batchline::Error::fatal("gone").into()) } else { Ok(n) });
    let panics = on_a(|n| if n == 5 { panic!("gone") } else { Ok(n) });
    for (list, kind) in [(fatal, ErrorKind::Environment), (panics, ErrorKind::Panic)] {
        let batches = sampler::sequential(9).map(record).batch(4).transform(2, &list);
        let error = failure(batches.skip_errors(9)).await;
        assert_eq!(error.kind(), kind);
        assert_says(error, &["index 5, stage \"transform\"", "gone"]);
    }
}

#[tokio::test]
async fn the_lowest_indexed_failure_is_reported_even_when_it_finishes_last() {
    let finished = (Mutex::new(0), Condvar::new());
    // Record 1 can only end once another worker has done the four around it.
    let list = on_a(move |number| {
        let (count, changed) = (finished.0.lock().unwrap(), &finished.1);
        let patience = Duration::from_secs(60);
        let waited = changed.wait_timeout_while(count, patience, |n| number == 1 && *n < 4);
        let (mut count, waited) = waited.unwrap();
        assert!(!waited.timed_out(), "the records did not run in parallel");
        *count += 1;
        changed.notify_all();
        if number % 2 == 1 { Err("odd".into()) } else { Ok(number) }
    });
    let steps = Timeline::new([1; 5]).read(records(5), 5);
    let steps = steps.transform(Concurrency::from(2).in_flight(5), &list).cpu_budget(2);
    let bad = |n| Err(format!("index {n}, stage \"transform\": transform 0, on stream \"a\": odd"));
    let found = outcomes(steps.map(|step| (step.positions(), ids(step.into_data())))).await;
    assert_eq!(found, [bad(1), bad(3), Ok((0..5, vec![0, 2, 4]))]);
}

#[tokio::test]
async fn minibatches_keep_their_order_places_and_flags_even_when_empty() {
    let timeline = Timeline::new([3, 3, 1, 1, 1]).epoch_size(12).epochs(2);
    let steps = || timeline.clone().read(records(5), 3).replica(Replica::new(0, 2).unwrap());
    let plain = all(steps()).await;
    assert!(plain[1].data().is_empty() && plain[2].ends_sweep() && plain[3].ends_epoch());
    let add = |record: Record| record.clone().with("a", vec![numbers(&record)[0] + 100]);
    let expected =
        plain.into_iter().map(|step| step.map(|data| data.into_iter().map(add).collect()));
    let found = all(steps().transform(3, &on_a(|number| Ok(number + 100)))).await;
    assert_eq!(found, Vec::from_iter(expected));
}

#[tokio::test]
async fn a_transform_sees_the_epoch_of_its_record_however_far_ahead_it_runs() {
    let list = list().then("a", on_number(|_, context| Ok(context.epoch()))).unwrap();
    let epochs = |batch: &[Record]| Vec::from_iter(batch.iter().map(|record| numbers(record)[1]));
    let input = || sampler::random(2).map(record);
    let before = input().transform(2, &list).epochs(3).prefetch(9).batch(6);
    assert_eq!(epochs(&all(before).await[0]), [0, 0, 1, 1, 2, 2]);
    let after = input().epochs(3).batch(6).prefetch(9).transform(2, &list);
    assert_eq!(epochs(&all(after).await[0]), [0, 0, 1, 1, 2, 2]);
    assert_eq!(epochs(&all(input().transform(2, &list).epoch(7)).await), [7, 7]);
    let steps = Timeline::new([1, 1]).epoch_size(3).epochs(2).read(records(2), 9);
    let steps = all(steps.transform(2, &list).prefetch(9)).await;
    let found = Vec::from_iter(steps.iter().flat_map(|step| epochs(step.data())));
    assert_eq!(found, [0, 0, 0, 1, 1, 1]);
}

fn drawing() -> Transforms {
    list().then("a", draw()).unwrap().then("b", draw()).unwrap()
}

async fn sorted(batches: impl IntoIterator<Item = Pipeline<Vec<Record>>>) -> Vec<[u64; 3]> {
    let mut found = Vec::new();
    for batches in batches {
        found.extend(all(batches).await.iter().flatten().map(numbers));
    }
    found.sort();
    found
}

fn ranks(world: usize) -> impl Iterator<Item = Replica> {
    (0..world).map(move |rank| Replica::new(rank, world).unwrap())
}

#[tokio::test]
async fn the_generator_does_not_depend_on_the_batch_the_concurrency_or_the_rank() {
    let alone = sampler::sequential(24).map(record).transform(1, &drawing()).batch(24);
    let expected = sorted([alone]).await;
    for (size, workers, world) in [(1, 1, 1), (5, 4, 1), (6, 2, 2), (12, 3, 3)] {
        let rank = |replica| {
            let indices = sampler::random(24).batch(size).shard(Tail::Uneven).replica(replica);
            indices.fetch(records(24), 2).transform(workers, &drawing())
        };
        assert_eq!(sorted(ranks(world).map(rank)).await, expected);
    }
}

#[tokio::test]
async fn each_visit_on_a_timeline_has_one_generator_on_any_ranks_and_after_a_resume() {
    let timeline = Timeline::new([2; 12]).chunks([3; 4]).shuffle(ShuffleWindow::Chunks(2));
    let timeline = timeline.epoch_size(48).across_sweeps();
    let steps = |size: usize| {
        let steps = timeline.clone().read(records(12), size);
        steps.transform(2, &drawing()).map(Minibatch::into_data)
    };
    let expected = sorted([steps(4)]).await;
    assert_eq!(BTreeSet::from_iter(expected.iter().map(|numbers| numbers[1])).len(), 24);
    assert_eq!(sorted(ranks(3).map(|replica| steps(10).replica(replica))).await, expected);
    let saved = checkpoint_after(steps(4), 5).await;
    let rest = ranks(2).map(|replica| steps(6).replica(replica).resume(saved.clone()));
    assert_eq!(sorted(rest.chain([steps(4).take(5)])).await, expected);
}

#[tokio::test]
async fn each_seed_epoch_record_stream_and_stage_has_its_own_numbers() {
    let once = || sampler::sequential(5).map(record).transform(1, &drawing());
    let twice = list().then("a", draw()).unwrap().then("a", draw()).unwrap();
    let again = once().transform(1, &drawing());
    let mut counts = BTreeMap::new();
    let in_turn = sampler::sequential(5).map(record).transform(1, &twice).map(|mut record| {
        let second = record.remove("a").unwrap();
        record.with("a", vec![0u64]).with("b", second)
    });
    for records in [once(), once().seed(1), once().epoch(1), again, in_turn] {
        for drawn in
            all(records).await.iter().flat_map(|record| numbers(record).into_iter().skip(1))
        {
            *counts.entry(drawn).or_insert(0) += 1;
        }
    }
    counts.remove(&0);
    assert_eq!(Vec::from_iter(counts.into_values()), [1; 45]);
}

#[test]
fn draws_for_one_stream_leave_those_of_another_alone() {
    let b = |list: Transforms| numbers(&list.apply(record(0), &mut Context::new(1, 2)).unwrap())[2];
    assert_eq!(b(drawing()), b(list().then("b", draw()).unwrap()));
}

#[tokio::test]
async fn the_stages_resume_at_every_item_among_failures() {
    let odd = on_number(|n, _| if n % 7 < 2 { Err("no".into()) } else { Ok(n) });
    let list = drawing().then("id", odd).unwrap();
    testing::check_stage(|ids| ids.map(record).batch(8).transform(2, &list)).await.unwrap();
    let source = Pipeline::from_source(Mock::new(20).bad_at(3).source()).map(record);
    testing::check_pipeline(source.transform(2, &list).epochs(2)).await.unwrap();
}

fn dense<E: Element>(shape: &[usize], values: &[E]) -> Samples {
    Tensor::new(shape, values.to_vec()).unwrap().into()
}

fn sparse<E: Element>(shape: &[usize], values: &[E]) -> Samples {
    dense(shape, values).into_sparse().into()
}

/// What a transform makes of samples, which must be the same whether or not the schema fixes their
/// type and shape.
fn applied<T: Transform>(make: impl Fn() -> T, samples: Samples) -> Result<Samples, String> {
    let fixed = StreamDescription::dense("x", samples.element_type(), samples.sample_shape());
    let fixed = fixed.with_storage(samples.storage());
    let varying = fixed.clone().with_element_type(None).with_sample_shape(None);
    let [fixed, varying] = [fixed, varying].map(|stream| {
        let list = Transforms::new(&Schema::new([stream])?).then("x", make())?;
        let done = list.apply(Record::new().with("x", samples.clone()), &mut Context::new(0, 0))?;
        Ok::<_, batchline::Error>(done["x"].clone())
    });
    let [fixed, varying] = [fixed, varying].map(|done| done.map_err(|error| error.to_string()));
    assert_eq!(fixed, varying);
    fixed
}

#[test]
fn cast_scale_and_reshape_work_on_either_storage() {
    for store in [|dense| dense, |dense: Samples| dense.into_sparse().into()] {
        let wide = || store(dense(&[1, 4], &[0.0, -2.5, 0.0, 300.0]));
        let narrow = || store(dense(&[1, 4], &[0.0f32, -2.5, 0.0, 300.0]));
        let cases = [
            (applied(|| cast(I32), wide()), dense(&[1, 4], &[0, -2, 0, 300])),
            (applied(|| scale(-2.0), wide()), dense(&[1, 4], &[0.0, 5.0, 0.0, -600.0])),
            (applied(|| scale(0.5), narrow()), dense(&[1, 4], &[0f32, -1.25, 0.0, 150.0])),
            (applied(|| reshape([2, 2]), wide()), dense(&[1, 2, 2], &[0.0, -2.5, 0.0, 300.0])),
        ];
        for (found, expected) in cases {
            assert_eq!(found, Ok(store(expected)));
        }
        assert_says(applied(|| cast(U8), wide()).unwrap_err(), &["-2.5 does not fit in u8"]);
        assert_says(applied(|| reshape([3]), wide()).unwrap_err(), &["[3] needs 3"]);
        assert_says(applied(|| scale(2.0), store(vec![1u8].into())).unwrap_err(), &["floats"]);
    }
    assert_eq!(applied(|| reshape([1]), dense(&[], &[7u8])), Ok(dense(&[1, 1], &[7u8])));
}

#[test]
fn to_dense_and_to_sparse_take_either_storage() {
    let full = dense(&[2, 2], &[0u8, 4, 5, 0]);
    let thin = batchline::data::Sparse::new([2, 2], vec![0, 1, 2], vec![1, 0], vec![4u8, 5]);
    let thin = Samples::from(thin.unwrap());
    for input in [&full, &thin] {
        assert_eq!(applied(to_dense, input.clone()).as_ref(), Ok(&full));
        assert_eq!(applied(to_sparse, input.clone()).as_ref(), Ok(&thin));
    }
}

#[test]
fn normalize_takes_its_moments_along_one_axis_of_a_sample() {
    let input = [2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0, 16.0];
    let cases: [(_, &[f64], &[f64], _); 5] = [
        (None, &[2.0], &[4.0], [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5]),
        (None, &[2.0, 4.0], &[1.0, 4.0], [0.0, 0.0, 4.0, 1.0, 8.0, 2.0, 12.0, 3.0]),
        (Some(1), &[0.0], &[2.0, 4.0], [1.0, 1.0, 3.0, 2.0, 5.0, 3.0, 7.0, 4.0]),
        (Some(0), &[2.0, 4.0], &[1.0, 4.0], [0.0, 2.0, 0.5, 1.0, 8.0, 10.0, 2.5, 3.0]),
        (Some(0), &[0.0, 10.0], &[2.0], [1.0, 2.0, -2.0, -1.0, 5.0, 6.0, 2.0, 3.0]),
    ];
    for (axis, mean, std, expected) in cases {
        for element in [F32, F64] {
            let of = |values: [f64; 8]| {
                Samples::from(Tensor::new([2; 3], values.into()).unwrap().cast(element).unwrap())
            };
            let found = match axis {
                Some(axis) => applied(|| normalize_along(axis, mean, std), of(input)),
                None => applied(|| normalize(mean, std), of(input)),
            };
            assert_eq!(found, Ok(of(expected)), "{axis:?} {mean:?} {std:?}");
        }
    }
    let pairs = |samples| applied(|| normalize_along(0, [1.0, 2.0], [1.0]), samples);
    assert_eq!(pairs(dense::<f32>(&[3, 2, 0], &[])), Ok(dense::<f32>(&[3, 2, 0], &[])));
    assert_says(pairs(dense(&[2, 1], &[1.0, 2.0])).unwrap_err(), &["axis 0 of [1]"]);
    assert_says(pairs(dense(&[1, 2], &[1, 2])).unwrap_err(), &["needs floats"]);
}

#[test]
fn one_hot_adds_an_axis_of_classes_or_replaces_one_of_length_1() {
    let hot = [0f32, 0.0, 1.0, 1.0, 0.0, 0.0];
    let cases: [(_, &[usize], &[f32]); 5] = [
        (dense(&[2], &[2u8, 0]), &[2, 3], &hot),
        (dense(&[2, 1], &[2.0, -0.0]), &[2, 3], &hot),
        (dense(&[1, 2], &[2i64, 0]), &[1, 2, 3], &hot),
        (dense::<u8>(&[0], &[]), &[0, 3], &[]),
        (dense::<u8>(&[2, 0], &[]), &[2, 0, 3], &[]),
    ];
    for (labels, shape, values) in cases {
        assert_eq!(applied(|| one_hot(3, Dense), labels.clone()), Ok(dense(shape, values)));
        assert_eq!(applied(|| one_hot(3, Sparse), labels), Ok(sparse(shape, values)));
    }
    let floats = [3.0, -1.0, 0.5, f64::NAN, f64::INFINITY].map(|label| dense(&[1], &[label]));
    for label in floats.into_iter().chain([dense(&[1], &[3]), dense(&[1], &[-1])]) {
        assert_says(applied(|| one_hot(3, Dense), label).unwrap_err(), &["not a class below 3"]);
    }
}
