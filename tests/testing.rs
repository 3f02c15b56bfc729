//! The test kit: its generators here, and its other tools in the modules.

#[path = "testing/assertions.rs"]
mod assertions;
#[path = "candidate/chance.rs"]
mod chance;
mod common;
#[path = "testing/conformance.rs"]
mod conformance;
#[path = "testing/mock.rs"]
mod mock;
#[path = "testing/ours.rs"]
mod ours;

use std::collections::BTreeSet;

use batchline::data::Ragged;
use batchline::testing::{
    RandomSparse, fixed_sequence_offsets, sequence_dims, sequence_offsets, string,
    subsequence_offsets, uniform,
};
use batchline::{ErrorKind, SeededRng};
use chance::{fits, is_uniform};
use common::assert_says;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn lengths(offsets: &[usize]) -> Vec<usize> {
    assert_eq!(offsets[0], 0);
    offsets.windows(2).map(|ends| ends[1] - ends[0]).collect()
}

fn offsets_of(lengths: &[usize]) -> Vec<usize> {
    (0..=lengths.len()).map(|count| lengths[..count].iter().sum()).collect()
}

fn rng() -> impl Strategy<Value = SeededRng> {
    any::<u64>().prop_map(SeededRng::new)
}

fn sequences() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..200usize], 0..12)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_uniform_number_is_below_n_or_0(mut rng in rng(), n in prop_oneof![0..3usize, any::<usize>()]) {
        prop_assert!(uniform(n, &mut rng) < n.max(1));
    }

    #[test]
    fn a_string_has_so_many_letters_and_digits(mut rng in rng(), len in 0..50usize) {
        let text = string(len, &mut rng);
        prop_assert!(text.len() == len && text.chars().all(|c| c.is_ascii_alphanumeric()));
    }

    #[test]
    fn sparse_rows_have_up_to_9_distinct_ascending_columns(
        mut rng in rng(), height in 0..20usize, width in 0..25usize, ones: bool, equal: bool,
    ) {
        let recipe = RandomSparse::new(height, width);
        let recipe = if ones { recipe.ones() } else { recipe };
        let matrix = if equal { recipe.equal_rows() } else { recipe }.generate(&mut rng);
        prop_assert_eq!(matrix.shape(), [height, width]);
        let counts = lengths(matrix.offsets());
        for (&start, &count) in matrix.offsets().iter().zip(&counts) {
            let row = &matrix.indices()[start..][..count];
            prop_assert!(row.is_sorted_by(|a, b| a < b) && row.iter().all(|&column| column < width));
            prop_assert!(count <= 9 && (!equal || count == counts[0] && count >= width.min(1)));
        }
        let range = if ones { 1.0..=1.0 } else { 0.0..=1.0 };
        prop_assert!(matrix.values::<f32>().unwrap().iter().all(|value| range.contains(value)));
    }

    #[test]
    fn random_sequences_total_the_samples_and_all_stay_within_the_cap(
        mut rng in rng(), samples in prop_oneof![1..40usize, Just(1000), 1..5000usize],
    ) {
        let (found, n) = (lengths(&sequence_offsets(samples, &mut rng)), samples / 10 + 1);
        prop_assert_eq!((found.len(), found.iter().sum::<usize>()), (n, samples));
        prop_assert!(found.iter().all(|len| (1..=2 * samples / n).contains(len)));
    }

    #[test]
    fn fixed_sequences_are_whole_but_for_the_last(samples in 0..100usize, length in 1..120usize) {
        let expected = Vec::from_iter(vec![(); samples].chunks(length).map(<[_]>::len));
        prop_assert_eq!(lengths(&fixed_sequence_offsets(samples, length).unwrap()), expected);
    }

    #[test]
    fn each_sequence_is_cut_once_inside_unless_it_has_one_sample(mut rng in rng(), lens in sequences()) {
        let outer = offsets_of(&lens);
        let inner = subsequence_offsets(&outer, &mut rng).unwrap();
        prop_assert!(!lengths(&inner).contains(&0));
        let samples = vec![0u8; outer[lens.len()]];
        let nested = Ragged::new(samples, inner).unwrap().nest_at_samples(&outer).unwrap();
        let parts = Vec::from_iter(lens.iter().map(|&len| len.min(2)));
        prop_assert_eq!(lengths(&nested.levels()[0]), parts);
    }

    #[test]
    fn the_dims_of_a_sequence_multiply_to_its_length(mut rng in rng(), lens in sequences()) {
        let dims = sequence_dims(&offsets_of(&lens), &mut rng).unwrap();
        prop_assert_eq!(Vec::from_iter(dims.chunks(2).map(|pair| pair[0] * pair[1])), lens);
    }
}

#[test]
fn numbers_and_letters_are_uniform() {
    let rng = &mut SeededRng::new(1);
    assert!(is_uniform((0..5000).map(|_| uniform(7, rng)), 7));
    let alphabet = String::from_iter(('0'..='9').chain('A'..='Z').chain('a'..='z'));
    assert!(is_uniform(string(20_000, rng).chars().map(|c| alphabet.find(c).unwrap()), 62));
}

#[test]
fn sparse_counts_columns_and_values_are_uniform() {
    let rng = &mut SeededRng::new(2);
    let matrix = RandomSparse::new(3000, 20).generate(rng);
    assert!(is_uniform(lengths(matrix.offsets()), 10));
    assert!(is_uniform(matrix.indices().iter().copied(), 20));
    assert!(is_uniform(matrix.values::<f32>().unwrap().iter().map(|x| (x * 10.0) as usize), 10));

    let narrow = RandomSparse::new(3000, 3).generate(rng);
    assert!(fits(lengths(narrow.offsets()), &[0.1, 0.1, 0.1, 0.7]));
    let equal = RandomSparse::new(1, 20).equal_rows();
    assert!(is_uniform((0..2000).map(|_| equal.generate(rng).indices().len() - 1), 9));
}

#[test]
fn random_sequences_have_every_length_and_no_end_is_special() {
    let rng = &mut SeededRng::new(3);
    let runs = Vec::from_iter((0..500).map(|_| lengths(&sequence_offsets(1000, rng))));
    for at in [0, 100] {
        assert!(BTreeSet::from_iter(runs.iter().map(|run| run[at])).into_iter().eq(1..=19));
        let mean = runs.iter().map(|run| run[at]).sum::<usize>() as f64 / 500.0;
        assert!((9.0..11.0).contains(&mean), "{mean}");
    }
}

#[test]
fn no_samples_make_no_sequences() {
    assert_eq!(sequence_offsets(0, &mut SeededRng::new(0)), [0]);
    assert_eq!(fixed_sequence_offsets(0, 4).unwrap(), [0]);
}

#[test]
fn fixed_sequences_are_counted_in_integers() {
    assert_eq!(fixed_sequence_offsets(10, 4).unwrap(), [0, 4, 8, 10]);
    for half in [1 << 23, usize::MAX / 2] {
        let expected = [0, half, 2 * half, 2 * half + 1];
        assert_eq!(fixed_sequence_offsets(2 * half + 1, half).unwrap(), expected);
    }
    assert_says(fixed_sequence_offsets(10, 0).unwrap_err(), &["length of a sequence", "0"]);
}

#[test]
fn cuts_and_divisors_are_uniform() {
    let rng = &mut SeededRng::new(4);
    assert!(is_uniform((0..3000).map(|_| subsequence_offsets(&[0, 6], rng).unwrap()[1] - 1), 5));
    for len in [1, 7, 12, 36] {
        let divisors = Vec::from_iter((1..=len).filter(|divisor| len % divisor == 0));
        let draws = (0..3000).map(|_| sequence_dims(&[0, len], rng).unwrap()[0]);
        assert!(is_uniform(draws.map(|d| divisors.binary_search(&d).unwrap()), divisors.len()));
    }
}

#[test]
fn empty_sequences_and_broken_offsets_are_refused() {
    for generator in [subsequence_offsets, sequence_dims] {
        for (offsets, cause) in [
            (&[0, 2, 2, 5][..], "sequence 1 is empty"),
            (&[], "start with 0"),
            (&[1, 2], "start with 0"),
            (&[0, 3, 2], "fall from 3 to 2"),
        ] {
            let error = generator(offsets, &mut SeededRng::new(0)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Setup);
            assert_says(error, &[cause]);
        }
    }
}

#[test]
fn generated_data_never_change_between_releases() {
    let rng = &mut SeededRng::new(42);
    let (text, matrix) = (string(8, rng), RandomSparse::new(2, 4).generate(rng));
    let offsets = sequence_offsets(30, rng);
    let inner = subsequence_offsets(&offsets, rng).unwrap();
    let dims = sequence_dims(&offsets, rng).unwrap();
    let found = [matrix.offsets(), matrix.indices(), &offsets, &inner, &dims];
    let golden: [&[usize]; 5] = [
        &[0, 4, 8],
        &[0, 1, 2, 3, 0, 1, 2, 3],
        &[0, 2, 11, 17, 30],
        &[0, 1, 2, 4, 11, 14, 17, 24, 30],
        &[1, 2, 1, 9, 1, 6, 1, 13],
    ];
    assert_eq!((&*text, found), ("Gun9DP5g", golden));
}
