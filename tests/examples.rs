//! The examples, run as programs.

mod common;
#[path = "common/program.rs"]
mod program;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use common::assert_says;
use program::{example, failed, json_lines, succeeded, wait_for_lines};
use serde_json::Value;
use tempfile::tempdir;

static TRAIN_TEXT: LazyLock<PathBuf> = LazyLock::new(|| example("train_text"));

/// Small batches keep an unoptimised build quick.
fn train(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(&*TRAIN_TEXT);
    command.current_dir(folder).arg("--batch-tokens=96").args(arguments);
    command
}

fn log(path: PathBuf) -> Vec<Value> {
    json_lines(&fs::read_to_string(path).unwrap())
}

fn mean_loss(steps: &[Value]) -> f64 {
    steps.iter().map(|step| step["loss"].as_f64().unwrap()).sum::<f64>() / steps.len() as f64
}

/// Trains once straight through on one worker, and once on four with a kill in the middle.
fn learns_and_survives_a_kill(input: &[&str]) {
    let folder = tempdir().unwrap();
    let train = |arguments: &[&str]| train(folder.path(), &[input, arguments].concat());
    let killed = ["--workers=4", "--checkpoint=saved", "--log=killed"];
    let mut endless = train(&killed).arg("--steps=1000000").spawn().unwrap();
    wait_for_lines(&folder.path().join("killed"), 120);
    endless.kill().unwrap();
    endless.wait().unwrap();
    let before = log(folder.path().join("killed")).len();
    let steps = format!("--steps={}", before + 30);
    succeeded(train(&killed).arg(&steps).output().unwrap());

    let summary = succeeded(train(&["--workers=1", "--log=whole", &steps]).output().unwrap());
    assert_says(summary, &["loss: ", "tokens per second: ", "no sort pool", "tokenize"]);
    let (whole, killed) = (log(folder.path().join("whole")), log(folder.path().join("killed")));
    assert_eq!(whole.len(), before + 30);
    assert!(mean_loss(&whole[before..]) < mean_loss(&whole[..5]) - 0.5);

    let saved_at = killed[before]["step"].as_u64().unwrap() as usize - 1;
    assert!(saved_at >= 100 && saved_at.is_multiple_of(100), "it continued after {saved_at}");
    assert_eq!(killed, [&whole[..before], &whole[saved_at..]].concat());
}

#[test]
fn train_text_learns_its_own_text_and_survives_a_kill() {
    learns_and_survives_a_kill(&[]);
}

fn corpus() -> String {
    let shared = std::env::var("BATCHLINE_SHARED");
    let shared =
        shared.unwrap_or_else(|_| concat!(env!("CARGO_MANIFEST_DIR"), "/../shared").into());
    format!("{shared}/data/text/corpus-*.jsonl.gz")
}

#[test]
#[ignore = "needs the shared corpus"]
fn train_text_learns_the_corpus_as_bytes() {
    learns_and_survives_a_kill(&[&corpus()]);
}

#[cfg(feature = "tokenizer")]
#[test]
#[ignore = "needs the shared corpus and GPT-2's tokenizer"]
fn train_text_learns_the_corpus_as_gpt2_tokens() {
    let gpt2 = std::env::var("BATCHLINE_GPT2").unwrap();
    learns_and_survives_a_kill(&[&corpus(), "--tokenizer", &gpt2]);
}

#[cfg(unix)]
#[test]
fn train_text_saves_its_last_step_on_ctrl_c() {
    let folder = tempdir().unwrap();
    let mut command = train(folder.path(), &["--checkpoint=saved", "--log=log"]);
    let mut endless = command.arg("--steps=1000000").stdout(Stdio::null()).spawn().unwrap();
    wait_for_lines(&folder.path().join("log"), 3);
    let interrupt = format!("kill -INT {}", endless.id());
    succeeded(Command::new("sh").args(["-c", &interrupt]).output().unwrap());
    assert_eq!(endless.wait().unwrap().code(), Some(130));

    let last = log(folder.path().join("log")).len() as u64 + 2;
    let again = ["--checkpoint=saved", "--log=log", &format!("--steps={last}")];
    succeeded(train(folder.path(), &again).output().unwrap());
    let steps =
        log(folder.path().join("log")).into_iter().map(|step| step["step"].as_u64().unwrap());
    assert!(steps.eq(1..=last));
}

#[test]
fn train_text_names_the_cause_of_bad_input() {
    let folder = tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    write("broken.jsonl", "{\"text\": \"a\"}\n{\"text\": \n");
    write("body.jsonl", "{\"id\": 1, \"body\": \"a\"}\n");
    write("blank.jsonl", "{\"text\": \"\"}\n");
    write("other", "not a checkpoint");
    let run =
        |arguments: &[&str]| train(folder.path(), arguments).arg("--steps=2").output().unwrap();
    succeeded(run(&["--checkpoint=saved"]));
    let saved = fs::read(folder.path().join("saved")).unwrap();
    fs::write(folder.path().join("cut"), &saved[..saved.len() - 4]).unwrap();

    let no_tokenizer = if cfg!(feature = "tokenizer") { "t.json" } else { "--features tokenizer" };
    let cases: [(&[&str], &[&str]); 12] = [
        (&["broken.jsonl"], &["broken.jsonl", "line 2"]),
        (&["body.jsonl"], &["body.jsonl", "line 1", "missing field \"text\"", "body, id"]),
        (&["body.jsonl", "--field=id"], &["line 1", "not a string"]),
        (&["blank.jsonl"], &["no text", "blank.jsonl"]),
        (&["--checkpoint=no/folder", "--log=unused"], &["cannot save", "no/folder"]),
        (&["missing.jsonl"], &["missing.jsonl"]),
        (&["--workers=0"], &["is 0"]),
        (&["--seed=x"], &["--seed"]),
        (&["--tokenizer=t.json"], &[no_tokenizer]),
        (&["--checkpoint=saved", "--seed=1"], &["seed 0", "seed 1"]),
        (&["--checkpoint=cut"], &["cut", "damaged"]),
        (&["--checkpoint=other"], &["other", "no checkpoint"]),
    ];
    for (arguments, parts) in cases {
        assert_says(failed(run(arguments)), parts);
    }
    assert!(!folder.path().join("unused").exists());
    succeeded(run(&["body.jsonl", "--field=body"]));
    succeeded(run(&["broken.jsonl", "--skip-errors=1"]));
}

#[test]
fn micro_batch_stays_within_its_budget() {
    let table = succeeded(Command::new(example("micro_batch")).output().unwrap());
    let rows: Vec<Vec<&str>> =
        table.lines().skip(2).map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 3);
    assert_eq!(rows[0][..2], ["1", "1.0"], "a lone client has nobody to share a batch with");
    assert!(rows.iter().all(|row| row[2].parse::<usize>().unwrap() <= 2048), "{table}");
}

#[test]
fn sampled_softmax_learns_and_finds_words_with_the_same_neighbours() {
    let (program, folder) = (example("sampled_softmax"), tempdir().unwrap());
    let run = |arguments: &[&str]| {
        Command::new(&program).current_dir(&folder).args(arguments).output().unwrap()
    };
    let report = succeeded(run(&["--steps=300"]));
    let losses: Vec<f64> =
        report.lines().filter_map(|line| line.split_once("loss ")?.1.parse().ok()).collect();
    assert!(losses.len() == 10 && losses[9] < 0.9 * losses[0], "{report}");

    let texts = [
        "the cat purrs softly",
        "the kitten purrs softly",
        "a truck hauls sand",
        "a lorry hauls sand",
    ];
    fs::write(folder.path().join("own.txt"), texts.join("\n")).unwrap();
    let records = texts.map(|text| serde_json::json!({ "text": text }).to_string());
    fs::write(folder.path().join("own.jsonl"), records.join("\n")).unwrap();
    for file in ["own.txt", "own.jsonl"] {
        let report = succeeded(run(&[file, "--steps=60", "--negatives=4", "--near=Cat,truck"]));
        assert_says(report, &["near cat: kitten", "near truck: lorry"]);
    }
    assert_says(failed(run(&["own.txt"])), &["10 different words", "--negatives 16"]);
    assert_says(failed(run(&["own.jsonl", "--field=body"])), &["own.jsonl", "line 1", "body"]);
    assert_says(failed(run(&["--near=zebra"])), &["zebra"]);
}

#[test]
fn sequence_reader_gives_every_sample_in_each_epoch_and_seeks() {
    let (program, folder) = (example("sequence_reader"), tempdir().unwrap());
    let run = |arguments: &[&str]| {
        Command::new(&program).current_dir(&folder).args(arguments).output().unwrap()
    };
    let pairs: usize =
        include_str!("../examples/train_text/ferry.txt").lines().map(|line| line.len() - 1).sum();
    let epochs = [0, 1].map(|epoch| format!("epoch {epoch}: {pairs} samples"));
    assert_says(succeeded(run(&[])), &[&epochs[0], &epochs[1], "the same minibatch: true"]);

    fs::write(folder.path().join("own.ctf"), "1 |x 2:1 |y 1\n1 |x 0:1\n1 |x 1:1\n").unwrap();
    let report = succeeded(run(&["own.ctf", "--stream=x:sparse:3", "--samples=2", "--steps=2"]));
    assert_says(
        report,
        &["x: dense f32 [3]", "batch 1:\n    [=\nbatch 2:\n    =.\n", "minibatch: true"],
    );
    let unequal = run(&["own.ctf", "--stream=x:sparse:3", "--stream=y:dense:1"]);
    assert_says(failed(unequal), &["equal lengths"]);
    assert_says(failed(run(&["own.ctf", "--stream=x:sparse:2"])), &["own.ctf, line 1", "index 2"]);
}

#[test]
fn the_custom_stage_and_the_custom_format_run() {
    let printed = succeeded(Command::new(example("custom_stage")).output().unwrap());
    assert_says(printed, &[r#"Some("Hello!")"#, r#"["Bye", "See you"]"#]);

    let folder = tempdir().unwrap();
    fs::write(folder.path().join("genes.fa"), ">one\nACGT\nAC\n>two\nGG\n").unwrap();
    let printed = Command::new(example("custom_format")).arg(folder.path()).output().unwrap();
    assert_eq!(succeeded(printed), "one: 6 letters\ntwo: 2 letters\n");
}
