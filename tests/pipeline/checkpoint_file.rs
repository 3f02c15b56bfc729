//! Saving and loading checkpoints, and what damage to one does.

use std::fs;
use std::path::{Path, PathBuf};

use batchline::prelude::*;
use batchline::{Error, ErrorKind};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{all, assert_says, checkpoint_after};

fn build() -> Pipeline<usize> {
    sampler::random(30).shuffle(8).seed(u64::MAX)
}

/// A folder with a saved checkpoint in it.
async fn saved() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("loader.json");
    checkpoint_after(build(), 11).await.save(&path).unwrap();
    (folder, path)
}

fn load_error(path: &Path, content: impl AsRef<[u8]>) -> Error {
    fs::write(path, content).unwrap();
    let error = Checkpoint::load_if_exists(path).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Checkpoint, "{error}");
    assert_says(&error, &["loader.json"]);
    error
}

fn names(folder: &TempDir) -> Vec<std::ffi::OsString> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name()).collect()
}

#[tokio::test]
async fn a_save_replaces_the_file_and_leaves_no_other() {
    let (folder, path) = saved().await;
    checkpoint_after(build(), 20).await.save(&path).unwrap();
    assert_eq!(names(&folder), ["loader.json"]);
    let rest = all(build().resume(Checkpoint::load(&path).unwrap())).await;
    assert_eq!(rest, all(build()).await[20..]);
}

#[tokio::test]
async fn a_failed_save_names_the_path_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("taken")).unwrap();
    for name in ["taken", "missing/loader.json"] {
        let error = build().checkpoint().unwrap().save(folder.path().join(name)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Environment);
        assert_says(error, &["cannot save", name]);
    }
    assert_eq!(names(&folder), ["taken"]);
}

#[tokio::test]
async fn a_reader_never_sees_half_a_save() {
    let (_folder, path) = saved().await;
    let versions = [checkpoint_after(build(), 11).await, checkpoint_after(build(), 25).await];
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (0..20).for_each(|n| versions[n % 2].save(&path).unwrap()));
        while !writer.is_finished() {
            assert!(versions.contains(&Checkpoint::load(&path).unwrap()));
        }
    });
}

#[test]
fn a_missing_file_is_an_error_unless_a_first_run_is_allowed_for() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("loader.json");
    assert_says(Checkpoint::load(&path).unwrap_err(), &["loader.json"]);
    assert_eq!(Checkpoint::load_if_exists(&path).unwrap(), None);
}

#[tokio::test]
async fn a_file_cut_anywhere_is_damaged() {
    let (_folder, path) = saved().await;
    let whole = fs::read_to_string(&path).unwrap();
    for len in 0..whole.trim_end().len() {
        assert_says(load_error(&path, &whole[..len]), &["damaged"]);
    }
}

#[tokio::test]
async fn no_flipped_bit_goes_unnoticed() {
    let (_folder, path) = saved().await;
    let whole = fs::read(&path).unwrap();
    for bit in 0..whole.len() * 8 {
        let mut flipped = whole.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        let message = load_error(&path, flipped).to_string();
        let causes = ["damaged", "not a batchline checkpoint", "upgrade"];
        assert!(causes.iter().any(|cause| message.contains(cause)), "{message}");
    }
}

#[tokio::test]
async fn the_saved_file_and_the_serde_form_can_be_read_either_way() {
    let (_folder, path) = saved().await;
    let checkpoint = Checkpoint::load(&path).unwrap();
    assert_eq!(
        serde_json::from_slice::<Checkpoint>(&fs::read(&path).unwrap()).unwrap(),
        checkpoint
    );
    fs::write(&path, serde_json::to_string(&checkpoint).unwrap()).unwrap();
    assert_eq!(Checkpoint::load(&path).unwrap(), checkpoint);
}

#[tokio::test]
async fn other_json_is_no_checkpoint() {
    let (_folder, path) = saved().await;
    for other in ["{}", "[1, 2]", "null", "7", r#""text""#, r#"{"step": 100}"#] {
        assert_says(load_error(&path, other), &["not a batchline checkpoint"]);
    }
}

#[tokio::test]
async fn a_newer_format_or_order_asks_for_an_upgrade() {
    for field in ["batchline_checkpoint", "order"] {
        let (_folder, path) = saved().await;
        let mut json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        json[field] = 99.into();
        assert_says(load_error(&path, json.to_string()), &["99", "upgrade batchline"]);
    }
}

#[tokio::test]
async fn a_file_that_was_only_reformatted_still_loads() {
    let (_folder, path) = saved().await;
    let json: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    fs::write(&path, format!("{json:#}")).unwrap();
    assert_eq!(Checkpoint::load(&path).unwrap(), checkpoint_after(build(), 11).await);
}

#[tokio::test]
async fn a_checkpoint_inside_the_users_own_is_checked_too() {
    #[derive(Debug, serde::Serialize, serde::Deserialize)]
    struct Training {
        loader: Checkpoint,
    }

    let loader = checkpoint_after(build(), 11).await;
    let text = serde_json::to_string(&Training { loader: loader.clone() }).unwrap();
    assert_eq!(serde_json::from_str::<Training>(&text).unwrap().loader, loader);
    let edited = text.replace("shuffle(8)", "shuffle(9)");
    assert_says(serde_json::from_str::<Training>(&edited).unwrap_err(), &["damaged"]);
}
