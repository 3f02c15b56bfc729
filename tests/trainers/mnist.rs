//! The two MNIST examples, as programs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::common::assert_says;
use crate::program::{example, failed, succeeded};

static CANDLE: LazyLock<PathBuf> = LazyLock::new(|| example("candle_mnist"));
static BURN: LazyLock<PathBuf> = LazyLock::new(|| example("burn_mnist"));

fn idx(shape: &[u32], values: impl IntoIterator<Item = u8>) -> Vec<u8> {
    let axes = shape.iter().flat_map(|len| len.to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(axes).chain(values).collect()
}

/// 100 images in which one pixel is lit, and its place as the label. The last five labels are wrong,
/// so a model that has learnt the first 80 is right about 15 of the rest.
fn digits() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let pixels = (0..1000).map(|at| if at / 10 % 10 == at % 10 { 255 } else { 0 });
    fs::write(folder.path().join("images"), idx(&[100, 2, 5], pixels)).unwrap();
    let labels = (0..100).map(|at| if at < 95 { at % 10 } else { 0 });
    fs::write(folder.path().join("labels"), idx(&[100], labels)).unwrap();
    folder
}

fn run(program: &Path, folder: impl AsRef<Path>, arguments: &str) -> Output {
    Command::new(program).current_dir(folder).args(arguments.split(' ')).output().unwrap()
}

fn train(program: &Path, digits: &TempDir, more: &str) -> Output {
    run(program, digits, &format!("--images images --labels labels {more}"))
}

#[test]
fn both_train_on_the_first_four_fifths_and_print_the_accuracy_on_the_rest() {
    let digits = digits();
    for program in [&CANDLE, &BURN] {
        assert_eq!(succeeded(train(program, &digits, "--epochs 12")), "accuracy: 0.7500\n");
    }
    assert_eq!(fs::read_dir(&digits).unwrap().count(), 2, "they left files behind");
}

#[test]
fn candle_ends_with_the_same_checkpoint_however_often_it_was_stopped() {
    let digits = digits();
    let after = |file: &str, more: &str| {
        succeeded(train(&CANDLE, &digits, &format!("--epochs 3 --checkpoint {file} {more}")));
        fs::read(digits.path().join(file)).unwrap()
    };
    let unbroken = after("whole", "--seed 1");
    // An epoch has two steps: so before the first, inside an epoch, and between two.
    for steps in [0, 1, 3] {
        assert!(after("parts", &format!("--seed 1 --stop-after {steps}")) != unbroken);
    }
    assert!(after("parts", "--seed 1") == unbroken);
    assert!(after("parts", "--seed 1") == unbroken, "a finished run went on");
    assert_says(failed(train(&CANDLE, &digits, "--checkpoint parts --seed 2")), &["seed"]);
}

#[test]
fn candle_names_a_checkpoint_that_it_cannot_read_or_write() {
    let digits = digits();
    for (file, message) in [("labels", "cannot continue"), ("no/folder", "cannot save")] {
        let output = train(&CANDLE, &digits, &format!("--epochs 1 --checkpoint {file}"));
        assert_says(failed(output), &[message, file]);
    }
}

#[test]
fn a_bad_file_is_named_with_status_1() {
    let digits = digits();
    let cases = [
        ("--labels labels --images", None),
        ("--labels labels --images", Some(b"no array".into())),
        ("--labels labels --images", Some(idx(&[100, 2, 5], [0; 999]))),
        ("--labels labels --images", Some(idx(&[100, 0], []))),
        ("--images images --labels", Some(idx(&[99], [0; 99]))),
        ("--images images --labels", Some(idx(&[100, 2], [0; 200]))),
        ("--images images --labels", Some(idx(&[100], (0..100).map(|at| 10 * u8::from(at == 7))))),
        ("--images images --labels", Some(idx(&[100], (0..100).map(|at| 10 * u8::from(at == 97))))),
    ];
    for (arguments, content) in cases {
        content
            .into_iter()
            .for_each(|bytes| fs::write(digits.path().join("odd.idx"), bytes).unwrap());
        for program in [&CANDLE, &BURN] {
            let output = run(program, &digits, &format!("--epochs 1 {arguments} odd.idx"));
            assert_eq!(output.stdout, b"");
            assert_says(failed(output), &["odd.idx"]);
        }
    }
}

#[test]
fn a_wrong_use_has_status_1_and_help_has_0() {
    for program in [&CANDLE, &BURN] {
        assert_says(failed(run(program, ".", "--images images")), &["--labels"]);
        assert_says(failed(run(program, ".", "--epochs many")), &["many"]);
        assert_says(succeeded(run(program, ".", "--help")), &["--images", "--epochs"]);
    }
}

fn learns_mnist_in_one_epoch(program: &Path) {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let shared = std::env::var_os("BATCHLINE_SHARED").map_or_else(beside, PathBuf::from);
    let arguments = "--images t10k-images-idx3-ubyte.gz --labels t10k-labels-idx1-ubyte --epochs 1";
    let printed = succeeded(run(program, shared.join("formats/idx"), arguments));
    let accuracy: f64 = printed.trim().strip_prefix("accuracy: ").unwrap().parse().unwrap();
    assert!(accuracy >= 0.90, "{printed}");
}

#[test]
#[ignore = "needs the shared data"]
fn candle_learns_mnist_in_one_epoch() {
    learns_mnist_in_one_epoch(&CANDLE);
}

#[test]
#[ignore = "needs the shared data"]
fn burn_learns_mnist_in_one_epoch() {
    learns_mnist_in_one_epoch(&BURN);
}
