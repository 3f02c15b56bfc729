//! Which files a path stands for.

use batchline::ErrorKind;
use batchline::prelude::*;

use crate::common::{all, assert_says, failure};
use crate::fixtures::Folder;

async fn matches(folder: &Folder, pattern: &str) -> Vec<String> {
    all(lines(folder.join(pattern))).await
}

async fn refusal(files: impl Into<Files>) -> String {
    let error = lines(files).try_next().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    error.to_string()
}

#[tokio::test]
async fn a_folder_is_all_files_below_it_sorted_by_name() {
    let folder = Folder::of(&["c.txt", "b/2", "b/10", "a.txt", "b/deep/x"]);
    assert_eq!(all(lines(folder.path())).await, ["a.txt", "b/10", "b/2", "b/deep/x", "c.txt"]);
}

#[tokio::test]
async fn what_sits_beside_data_is_left_out_of_a_folder_unless_named() {
    let beside =
        [".hidden", ".git/HEAD", "_SUCCESS", "README.md", "LICENSE", "LICENSE-MIT", "Thumbs.db"];
    let data = ["license.json", "license.jsonl.gz", "licenses-00.txt"];
    let folder = Folder::of(&[&beside[..], &data].concat());
    assert_eq!(all(lines(folder.path())).await, data);
    for name in beside {
        assert_eq!(matches(&folder, name).await, [name]);
    }
}

#[tokio::test]
async fn a_glob_is_its_matches_sorted_by_name() {
    let folder =
        Folder::of(&["b.txt", "a.txt", "ab.txt", "a.csv", "d/c.txt", ".x.txt", ".d/e.txt"]);
    assert_eq!(matches(&folder, "*.txt").await, ["a.txt", "ab.txt", "b.txt"]);
    assert_eq!(matches(&folder, ".*.txt").await, [".x.txt"]);
    assert_eq!(matches(&folder, "*/c.txt").await, ["d/c.txt"]);
    assert_eq!(matches(&folder, "*/").await, ["d/c.txt"]);
    assert_eq!(matches(&folder, "*/**").await, ["d/c.txt"]);
    assert_eq!(matches(&folder, "?.txt").await, ["a.txt", "b.txt"]);
    assert_eq!(matches(&folder, "[b-z].*").await, ["b.txt"]);
    assert_eq!(matches(&folder, "**/*.txt").await, ["a.txt", "ab.txt", "b.txt", "d/c.txt"]);
}

#[tokio::test]
async fn a_glob_for_everything_gives_each_file_once() {
    let folder = Folder::of(&["a", "d/b", "d/e/c", "d.txt"]);
    for pattern in ["*", "**/*", "**", "**/"] {
        assert_eq!(matches(&folder, pattern).await, ["a", "d/b", "d/e/c", "d.txt"], "{pattern}");
    }
}

#[tokio::test]
async fn a_glob_may_start_in_the_working_folder() {
    // Cargo runs tests in the crate's root.
    assert_eq!(all(lines("[C]argo.toml").take(1)).await, ["[package]"]);
}

#[tokio::test]
async fn braces_give_each_name_in_the_order_written() {
    let folder = Folder::of(&["t-08", "t-09", "t-10", "t-11", "9", "10", "val/a", "train/a"]);
    assert_eq!(matches(&folder, "t-{08..10}").await, ["t-08", "t-09", "t-10"]);
    assert_eq!(matches(&folder, "{9..10}").await, ["9", "10"]);
    assert_eq!(matches(&folder, "{val,train}/*").await, ["val/a", "train/a"]);
}

#[tokio::test]
async fn several_paths_are_read_in_the_order_given() {
    let folder = Folder::of(&["a", "b", "d/c"]);
    let paths = ["d", "b", "a", "b"].map(|name| folder.join(name));
    assert_eq!(all(lines(paths)).await, ["d/c", "b", "a", "b"]);
}

#[tokio::test]
async fn a_name_that_exists_is_not_a_pattern() {
    let folder = Folder::of(&["a[1]", "a1", "{x,y}", "x", "y"]);
    assert_eq!(matches(&folder, "a[1]").await, ["a[1]"]);
    assert_eq!(matches(&folder, "{x,y}").await, ["{x,y}"]);
}

#[tokio::test]
async fn files_are_listed_once_for_all_epochs() {
    let folder = Folder::of(&["a"]);
    let mut reader = lines(folder.path()).epochs(3);
    assert_eq!(reader.try_next().await.unwrap().unwrap(), "a");
    folder.write("b", "b");
    assert_eq!(all(reader).await, ["a", "a"]);
}

#[tokio::test]
async fn a_missing_path_is_named_before_any_record() {
    let folder = Folder::of(&["t-0", "t-2"]);
    assert_says(refusal(folder.join("gone.txt")).await, &["gone.txt: ", "os error 2"]);
    assert_says(refusal(folder.join("t-{0..2}")).await, &["t-1: ", "os error 2"]);
    assert_says(refusal("").await, &["\"\": "]);
    assert_says(refusal(Vec::<String>::new()).await, &["list of paths is empty"]);
}

#[tokio::test]
async fn a_pattern_that_matches_nothing_or_is_malformed_is_named() {
    let folder = Folder::of(&["a.txt"]);
    assert_says(refusal(folder.join("*.csv")).await, &["*.csv: no file matches"]);
    assert_says(refusal(folder.join("gone/**/*")).await, &["*: no file matches"]);
    assert_says(refusal(folder.join("*.{txt,csv}")).await, &["*.csv: no file matches"]);
    assert_says(refusal(folder.join("[a.txt")).await, &["[a.txt: ", "syntax"]);
    assert_says(refusal(folder.join("{0..9999999}")).await, &["{0..9999999}: ", "more than"]);
}

#[tokio::test]
async fn a_folder_with_no_data_is_named() {
    let folder = Folder::of(&["docs/README.md"]);
    std::fs::create_dir(folder.join("bare")).unwrap();
    assert_says(refusal(folder.join("bare")).await, &["bare: this folder holds no data files"]);
    assert_says(refusal(folder.join("docs")).await, &["docs: this folder holds no data files"]);
}

#[tokio::test]
async fn a_url_is_refused_without_quoting_its_password() {
    let message = refusal("nosuch://me:secret@example.invalid/a.txt").await;
    assert_says(&message, &["nosuch://", "Remote::store"]);
    assert!(!message.contains("secret"), "{message}");
}

#[tokio::test]
async fn a_file_that_changes_or_goes_after_the_listing_ends_the_stream() {
    for content in [None, Some(""), Some("longer")] {
        let folder = Folder::of(&["last"]);
        folder.write("first", "a\n".repeat(10));
        // The last is far enough down the list not to be opened ahead.
        let mut paths = vec![folder.join("first"); 20];
        paths.push(folder.join("last"));
        let mut reader = lines(paths).repeat();
        reader.try_next().await.unwrap();
        match content {
            Some(content) => drop(folder.write("last", content)),
            None => std::fs::remove_file(folder.join("last")).unwrap(),
        }
        let error = failure(reader).await;
        assert_eq!(error.kind(), ErrorKind::Environment);
        assert_says(error, &["last: ", content.map_or("os error 2", |_| "the file changed")]);
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::symlink;

    use super::*;

    #[tokio::test]
    async fn links_are_followed_and_bad_ones_are_named() {
        let folder = Folder::of(&["blobs/1", "data/b"]);
        symlink(folder.join("blobs/1"), folder.join("data/a")).unwrap();
        assert_eq!(matches(&folder, "data").await, ["blobs/1", "data/b"]);
        symlink(folder.join("gone"), folder.join("data/broken")).unwrap();
        assert_says(refusal(folder.join("data")).await, &["broken: "]);
        assert_says(refusal(folder.join("data/*")).await, &["broken: "]);
        assert_eq!(matches(&folder, "data/**/b").await, ["data/b"]);
        symlink(folder.join("data"), folder.join("link")).unwrap();
        assert_eq!(matches(&folder, "link/**/[b]").await, ["data/b"]);
        assert_eq!(matches(&folder, "l*/[b]").await, ["data/b"]);
        symlink(folder.join("blobs"), folder.join("blobs/back")).unwrap();
        assert_says(refusal(folder.join("blobs")).await, &["back", "loop"]);
        assert_says(refusal(folder.join("blobs/**/1")).await, &["back", "loop"]);
    }

    #[tokio::test]
    async fn what_is_not_a_regular_file_is_refused() {
        assert_says(refusal("/dev/null").await, &["/dev/null: ", "not a regular file"]);
    }

    #[tokio::test]
    async fn control_characters_in_names_are_escaped() {
        let folder = Folder::new();
        let path = folder.write("a\u{1b}[2J\nb", b"\xff");
        let bad_line = lines(path).try_next().await.unwrap_err().to_string();
        for message in [bad_line, refusal(folder.join("gone/a\u{1b}[2J\nb")).await] {
            assert!(!message.contains(char::is_control), "{message:?}");
            assert_says(message, &[r"a\u{1b}[2J\nb"]);
        }
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn names_need_not_be_utf8() {
        use std::os::unix::ffi::OsStrExt;

        let folder = Folder::of(&["a.txt", "z.csv"]);
        folder.write(std::ffi::OsStr::from_bytes(b"caf\xe9.txt"), "latin");
        assert_eq!(all(lines(folder.path())).await, ["a.txt", "latin", "z.csv"]);
        assert_eq!(matches(&folder, "*.csv").await, ["z.csv"]);
        assert_eq!(matches(&folder, "*.txt").await, ["a.txt", "latin"]);
    }
}
