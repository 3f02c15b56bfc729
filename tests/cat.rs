//! `batchline cat`, run as a program.
#![cfg(feature = "cli")]

mod common;
#[path = "common/program.rs"]
mod program;

use std::io::{Read, Write};
use std::process::{Command, Output, Stdio};

use common::assert_says;
use program::{failed, json_lines, succeeded};
use serde_json::Value;
use tempfile::TempDir;

/// With the arguments that read the ids in it.
struct Folder(TempDir, &'static str);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), "*.jsonl")
    }

    /// Files `0.jsonl` and on, whose ids count up through them all.
    fn with_ids(files: usize, each: usize) -> Self {
        let folder = Self::new();
        for file in 0..files {
            let lines = (file * each..(file + 1) * each).map(|id| format!("{{\"id\":{id}}}\n"));
            folder.write(&format!("{file}.jsonl"), lines.collect::<String>());
        }
        folder
    }

    /// The same in CTF, with two lines for each id.
    fn with_sequences(files: usize, each: usize) -> Self {
        let folder = Self(Self::new().0, "*.ctf --stream id:dense:1");
        for file in 0..files {
            let lines = (file * each..(file + 1) * each).map(|id| format!("{id} |id {id}\n|id\n"));
            folder.write(&format!("{file}.ctf"), lines.collect::<String>());
        }
        folder
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), content).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_batchline"));
        command.current_dir(self.0.path()).arg("cat").args(arguments.split_whitespace());
        command
    }

    fn cat(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    fn ids(&self, arguments: &str) -> Vec<u64> {
        let records = json_lines(&succeeded(self.cat(&format!("{} {arguments}", self.1))));
        let id = |id: &Value| id.pointer("/0/0").unwrap_or(id).as_f64().unwrap() as u64;
        records.iter().map(|record| id(&record["id"])).collect()
    }

    /// What the ranks print, a record from each in turn.
    fn together(&self, world: usize, arguments: &str) -> Vec<u64> {
        let ranks: Vec<_> = (0..world)
            .map(|rank| self.ids(&format!("--rank {rank} --world-size {world} {arguments}")))
            .collect();
        let longest = ranks.iter().map(Vec::len).max().unwrap();
        (0..longest)
            .flat_map(|step| ranks.iter().filter_map(move |ids| ids.get(step).copied()))
            .collect()
    }
}

fn sorted(mut ids: Vec<u64>) -> Vec<u64> {
    ids.sort();
    ids
}

#[test]
fn records_are_printed_as_they_are_written_but_cannot_drive_a_terminal() {
    let folder = Folder::new();
    folder.write(
        "a.JSONL",
        "\u{feff}{\"z\":1e400,\t\"a\":123456789012345678901234}\r\n\n{\"a\":\"\u{9b}é\"}",
    );
    let expected = "{\"z\":1e400, \"a\":123456789012345678901234}\n{\"a\":\"\\u009bé\"}\n";
    assert_eq!(succeeded(folder.cat("a.JSONL")), expected);
    let output = folder.cat("a.JSONL --fields z,typo");
    assert_says(String::from_utf8_lossy(&output.stderr), &["\"typo\""]);
    assert_eq!(succeeded(output), "{\"z\":1e400}\n{}\n");
}

#[test]
fn an_array_of_records_and_what_python_writes_are_printed_as_json_lines() {
    let folder = Folder::new();
    let records =
        [r#"{"a": NaN, "b": "NaN"}"#, r#"{"a": [-Infinity], "b": "\ud83d \\ud83d \ud83e\udd80"}"#];
    folder.write("lines.jsonl", records.join("\n"));
    folder.write("flat.jsonl", format!("[{}]", records.join(", ")));
    folder.write(
        "tall.json",
        format!("[\r\n  {}\r\n]", records.join(",\r\n  ").replace(", ", ",\r\n   ")),
    );
    let expected = [
        serde_json::json!({"a": {"float": "nan"}, "b": "NaN"}),
        serde_json::json!({"a": [{"float": "-inf"}], "b": "\u{fffd} \\ud83d 🦀"}),
    ];
    for name in ["lines.jsonl", "flat.jsonl", "tall.json"] {
        assert_eq!(json_lines(&succeeded(folder.cat(name))), expected, "{name}");
        assert_eq!(json_lines(&succeeded(folder.cat(&format!("{name} --fields b,a")))), expected);
    }
    folder.write("half.jsonl", r#"{"\udc00": "\ud800\ud800"}"#);
    assert_eq!(succeeded(folder.cat("half.jsonl")), "{\"\\ufffd\": \"\\ufffd\\ufffd\"}\n");
}

#[test]
fn json_in_a_tar_member_may_be_as_python_writes_it() {
    #[derive(serde::Deserialize)]
    struct Sample {
        json: std::collections::BTreeMap<String, f32>,
    }
    let (folder, json) = (Folder::new(), br#"{"a\ud800": Infinity}"#);
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_ustar());
    header.set_size(json.len() as u64);
    tar.append_data(&mut header, "0.json", &json[..]).unwrap();
    folder.write("a.tar", tar.into_inner().unwrap());
    let mut samples = batchline::reader::webdataset::<Sample>(folder.0.path()).blocking();
    assert_eq!(samples.next().unwrap().unwrap().json["a\u{fffd}"], f32::INFINITY);
}

#[test]
fn the_options_that_errors_name_give_the_right_rows() {
    let cases: [(&str, &[u8], &str, &str); _] = [
        ("a.txt", b"caf\xe9\n", "--encoding latin1", r#"{"text":"café"}"#),
        ("a.csv", b"a,b\n1,\"2\\\" nail\"\n", "--escape \\", r#"{"a":"1","b":"2\" nail"}"#),
        ("a.csv", b"5,6\n1,2\n", "--header", r#"{"5":"1","6":"2"}"#),
        ("a.csv", b"a.png,cat\n", "--no-header", r#"{"f0":"a.png","f1":"cat"}"#),
        ("a.csv", b"a,b\nx,1,2\n", "--row-names", r#"{"f0":"x","a":"1","b":"2"}"#),
    ];
    for (name, content, option, expected) in cases {
        let folder = Folder::new();
        folder.write(name, content);
        assert_says(failed(folder.cat(name)), &[name, option.split(' ').next().unwrap()]);
        assert_eq!(succeeded(folder.cat(&format!("{name} {option}"))).trim_end(), expected);
    }
}

#[test]
fn an_encoding_applies_to_ctf_and_to_no_binary_format() {
    let folder = Folder::new();
    folder.write("a.ctf", b"|pr\xe9 1\n");
    assert_eq!(
        succeeded(folder.cat("a.ctf --stream pré:dense:1 --encoding latin1")),
        "{\"pré\":[[1.0]]}\n"
    );
    assert_says(
        failed(folder.cat("a.ctf --format npy --encoding latin1")),
        &["--encoding is for text"],
    );
}

#[test]
fn the_format_comes_from_the_extension_or_the_option() {
    let folder = Folder::new();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(b"a \"b\"\x1b\n").unwrap();
    let gzip = gzip.finish().unwrap();
    for name in ["notes.txt.GZ", "notes.txt", "notes"] {
        folder.write(name, &gzip);
    }
    folder.write("other.jsonl", "{}");
    for arguments in ["notes.txt.GZ", "notes.txt", "notes --format TEXT"] {
        assert_eq!(succeeded(folder.cat(arguments)), "{\"text\":\"a \\\"b\\\"\\u001b\"}\n");
    }
    assert_says(failed(folder.cat("notes")), &["notes", "--format"]);
    assert_says(failed(folder.cat("notes.txt other.jsonl")), &["different formats"]);
}

#[test]
fn a_seed_shuffles_each_epoch_anew_and_always_alike() {
    let (folder, all) = (Folder::with_ids(3, 20), Vec::from_iter(0..60));
    assert_eq!(folder.ids(""), all);
    let twice = folder.ids("--seed 1 --window 8 --epochs 2");
    assert_eq!(twice, folder.ids("--seed 1 --window 8 --epochs 2"));
    assert!(
        twice[..60] != twice[60..]
            && twice[..60] != all
            && twice[..60] != folder.ids("--seed 2 --window 8")
    );
    assert!(twice.chunks(60).all(|epoch| sorted(epoch.into()) == all));
}

#[test]
fn a_run_continues_on_other_ranks_with_each_record_once() {
    for files in [1, 5, 8] {
        let folder = Folder::with_ids(files, 31);
        let order = "--seed 3 --window 10 --lanes 6 --epochs 2";
        let mut ids = folder.together(3, &format!("{order} --limit 5 --save-checkpoint a{{rank}}"));
        let resume = "--resume a0 --resume a1 --resume a2";
        ids.extend(
            folder.together(2, &format!("{order} {resume} --limit 4 --save-checkpoint b{{rank}}")),
        );
        assert_eq!(ids, folder.ids(&format!("{order} --limit 23")));
        ids.extend(folder.together(6, &format!("{order} --resume b1 --resume b0")));
        assert_eq!(sorted(ids), Vec::from_iter((0..files as u64 * 31).flat_map(|id| [id, id])));
    }
}

#[test]
fn the_rank_comes_from_the_launcher() {
    let folder = Folder::with_ids(1, 5);
    let output =
        folder.command("0.jsonl").envs([("PMI_RANK", "1"), ("PMI_SIZE", "2")]).output().unwrap();
    assert_eq!(succeeded(output), "{\"id\":1}\n{\"id\":3}\n");
}

#[test]
fn what_cannot_be_honoured_is_refused_with_the_cause() {
    let folder = Folder::with_ids(4, 10);
    folder.together(2, "--seed 1 --lanes 4 --limit 2 --save-checkpoint old{rank}");
    folder.together(2, "--seed 1 --lanes 4 --limit 3 --save-checkpoint new{rank}");
    let refused = |arguments: &str| failed(folder.cat(&format!("*.jsonl {arguments}")));
    let both = "--resume new0 --resume new1";
    assert_says(refused("--rank 2 --world-size 2"), &["rank 2 is outside a world of 2"]);
    assert_says(refused("--rank 0 --world-size 3 --lanes 4"), &["3 ranks cannot share 4 lanes"]);
    assert_says(refused("--seed 1 --lanes 4 --resume new0"), &["rank 1 is missing"]);
    assert_says(
        refused("--seed 1 --lanes 4 --resume new0 --resume old1"),
        &["not from one step", "rank 1"],
    );
    assert_says(refused(&format!("--seed 2 --lanes 4 {both}")), &["seed 1", "seed 2"]);
    assert_says(refused(&format!("--seed 1 {both}")), &["lanes(4)", "lanes(1)"]);
    assert_says(refused("--window 5"), &["--seed"]);
    assert_says(refused("--seed 1 --window 0"), &["window is 0"]);
    assert_says(refused("missing.jsonl"), &["missing.jsonl"]);
    folder.write("2.jsonl", "{\"id\":0}\n");
    assert_says(refused(&format!("--seed 1 --lanes 4 {both}")), &["the data has changed"]);
}

#[test]
fn a_bad_record_stops_it_or_is_counted() {
    let folder = Folder::new();
    folder.write("a.jsonl", "{\"id\":0}\n{\"id\n[1]\n{\"id\":1}\n");
    let output = folder.cat("a.jsonl");
    assert_eq!(output.stdout, b"{\"id\":0}\n");
    assert_says(failed(output), &["a.jsonl, line 2"]);
    assert_says(
        failed(folder.cat("a.jsonl --skip-errors 1")),
        &["a.jsonl, line 3", "not a JSON object"],
    );
    assert_eq!(folder.ids("--skip-errors 2"), [0, 1]);
    assert_says(
        String::from_utf8_lossy(&folder.cat("a.jsonl --skip-errors 9").stderr),
        &["skipped 2 bad"],
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::with_ids(1, 1000);
    let mut endless = folder.command("0.jsonl --epochs 1000000000");
    let mut endless = endless.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    endless.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = endless.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn a_ctf_sequence_is_printed_as_a_list_of_samples_for_each_stream() {
    let folder = Folder::new();
    for name in ["a.ctf", "a.txt"] {
        folder.write(name, "4 |a:b 7:0.1 2:-3 |x 1e2 |z 1\n|a:b\n9 |x 1 2 |a:b 0:1\n");
    }
    let streams = "--stream x:dense:2 --stream a:b:Sparse:8";
    let expected = [
        r#"{"x":[[100.0,0.0]],"a:b":[{"indices":[7,2],"values":[0.1,-3.0]},{"indices":[],"values":[]}]}"#,
        r#"{"x":[[1.0,2.0]],"a:b":[{"indices":[0],"values":[1.0]}]}"#,
    ];
    for file in ["a.ctf", "a.txt --format ctf"] {
        assert_eq!(succeeded(folder.cat(&format!("{file} {streams}"))), expected.join("\n") + "\n");
    }
    let output = folder.cat(&format!("a.ctf {streams} --fields z,x --limit 1"));
    assert_says(String::from_utf8_lossy(&output.stderr), &["field \"z\""]);
    assert_eq!(succeeded(output), "{\"x\":[[100.0,0.0]]}\n");
}

#[test]
fn ctf_streams_that_cannot_be_read_are_refused_with_the_cause() {
    let folder = Folder::new();
    folder.write("a.ctf", "|x 1 2 |y 3:1\n");
    folder.write("a.txt", "|x 1 2\n");
    let cases = [
        ("a.ctf", "give --stream"),
        ("a.txt --stream x:dense:2", "add --format ctf"),
        ("a.ctf --stream x:2", "three parts"),
        ("a.ctf --stream x:thin:2", "neither dense nor sparse"),
        ("a.ctf --stream x:dense:-2", "not a whole number"),
        ("a.ctf --stream x:dense:0", "have no values"),
        ("a.ctf --stream x:dense:9223372036854775807", "no room"),
        ("a.ctf --stream x:dense:2 --stream x:dense:2", "two streams are named \"x\""),
        ("a.ctf --stream x:dense:1", "a.ctf, line 1: stream \"x\": there are more values"),
        ("a.ctf --stream x:sparse:2", "as a sparse stream needs"),
        ("a.ctf --stream y:dense:9", "is sparse"),
        ("a.ctf --stream X:dense:2", "no stream \"X\" (the file also has: \"x\", \"y\")"),
    ];
    for (arguments, says) in cases {
        assert_says(failed(folder.cat(arguments)), &[says]);
    }
}

#[test]
fn a_bad_ctf_sample_or_line_stops_it_or_is_counted() {
    let folder = Folder::new();
    folder.write("a.ctf", "0 |x 1\n\n0 |x 1,5\n1 |x 2\n");
    let cat = |more: &str| folder.cat(&format!("a.ctf --stream x:dense:1 {more}"));
    assert_says(failed(cat("")), &["a.ctf, line 2", "blank"]);
    assert_says(failed(cat("--skip-errors 1")), &["a.ctf, line 3", "more than 1"]);
    let output = cat("--skip-errors 2");
    let says = ["a.ctf, line 2", "a.ctf, line 3", "skipped 2 bad"];
    assert_says(String::from_utf8_lossy(&output.stderr), &says);
    assert_eq!(succeeded(output), "{\"x\":[[1.0]]}\n{\"x\":[[2.0]]}\n");
}

#[test]
fn ctf_sequences_are_shuffled_shared_among_ranks_and_resumed() {
    let (folder, all) = (Folder::with_sequences(2, 16), Vec::from_iter(0..32));
    assert_eq!(folder.ids(""), all);
    assert_eq!(folder.together(3, ""), all);
    let order = "--seed 3 --window 4 --lanes 6 --epochs 2";
    let whole = folder.ids(order);
    assert_ne!(whole, folder.ids("--seed 4 --window 4 --lanes 6 --epochs 2"));
    let mut ids = folder.together(2, &format!("{order} --limit 9 --save-checkpoint a{{rank}}"));
    let resume = format!("{order} --resume a0 --resume a1");
    ids.extend(folder.together(3, &resume));
    assert_eq!(ids[..50], whole[..50]);
    assert_eq!(sorted(ids), Vec::from_iter(all.iter().flat_map(|&id| [id, id])));
    folder.write("1.ctf", "|id 1\n");
    assert_says(failed(folder.cat(&format!("{} {resume}", folder.1))), &["0..32", "0..17"]);
}

#[test]
fn steps_of_a_global_batch_resume_on_another_number_of_ranks() {
    let folder = Folder::with_ids(1, 10);
    let steps = |arguments: &str| {
        let lines =
            json_lines(&succeeded(folder.cat(&format!("0.jsonl --global-batch 4 {arguments}"))));
        let step = |line: &Value| {
            let ids = line["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| record["id"].as_u64().unwrap());
            (line["step"].as_u64().unwrap(), Vec::from_iter(ids))
        };
        Vec::from_iter(lines.iter().map(step))
    };
    let first = |rank| {
        steps(&format!("--rank {rank} --world-size 2 --limit 1 --save-checkpoint saved{rank}"))
    };
    assert_eq!([first(0), first(1)], [[(0, vec![0, 2])], [(0, vec![1, 3])]]);
    let rest =
        |rank| steps(&format!("--rank {rank} --world-size 3 --resume saved0 --resume saved1"));
    assert_eq!(rest(0), [(1, vec![4]), (2, vec![8])]);
    assert_eq!(rest(1), [(1, vec![6])]);
    assert_eq!(rest(2), [(1, vec![5, 7]), (2, vec![9])]);
    assert_says(
        failed(folder.cat("0.jsonl --global-batch 4 --lanes 3")),
        &["3 lanes", "global batch of 4"],
    );
}
