//! The example `images`, as a program.

#[path = "../common/program.rs"]
mod program;

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use self::program::{example, failed, succeeded};
use crate::common::assert_says;
use crate::support::{picture, png};

#[test]
fn it_writes_a_sheet_of_different_cells_or_says_what_is_wrong() {
    let (program, folder) = (example("images"), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    let run = |line: &str| {
        Command::new(&program).args(line.split(' ')).current_dir(&folder).output().unwrap()
    };
    fs::write(path("good.png"), png(&picture([12, 12]), 1).bytes()).unwrap();
    fs::write(path("bad.png"), "<html>").unwrap();

    for (line, says) in [
        ("--mix blend", "mixup, cutmix"),
        ("--seed=-1", "--seed"),
        ("absent", "absent"),
        ("good.png bad.png", "bad.png"),
        ("bad.png --skip-errors 3", "gave no items"),
    ] {
        assert_says(failed(run(line)), &[says]);
    }
    assert!(!path("sheet.png").exists());
    assert_says(succeeded(run("--help")), &["--output"]);

    let said = succeeded(run("good.png --mix cutmix --output out.png"));
    assert_says(said, &["[32, 160, 160, 3]", "out.png"]);
    let sheet = image::open(path("out.png")).unwrap().into_rgb8();
    assert_eq!(sheet.dimensions(), (8 * 164 + 4, 4 * 164 + 4));
    let diagonals = (0..32).map(|cell| {
        let (x, y) = (4 + cell % 8 * 164, 4 + cell / 8 * 164);
        Vec::from_iter((0..160).map(|at| sheet[(x + at, y + at)].0))
    });
    assert_eq!(BTreeSet::from_iter(diagonals).len(), 32);
}
