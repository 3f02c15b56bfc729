//! The `pretrain` example as real processes.

mod common;
#[path = "common/program.rs"]
mod program;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use common::assert_says;
use program::{example, failed, json_lines, succeeded, wait_for_lines};
use serde_json::Value;
use tempfile::tempdir;

const RECORDS: [(&str, usize); 3] =
    [("web/0.jsonl", 2500), ("web/1.jsonl", 1900), ("code.jsonl", 1300)];
const ARGUMENTS: &str = "web:3:web code:1:code.jsonl --once --width=64 --lanes=6 --global-batch=6 \
                         --steps=100000 --checkpoints=saved --save-every=7";

fn write_sources(folder: &Path) {
    fs::create_dir(folder.join("web")).unwrap();
    for (name, lines) in RECORDS {
        let line = |n: usize| format!("{{\"text\":\"{}\"}}\n", "x".repeat(n * 7 % 50));
        fs::write(folder.join(name), (0..lines).map(line).collect::<String>()).unwrap();
    }
}

/// Kills three ranks in mid-run, finishes on two, and looks for each record exactly once.
fn survives_a_kill_and_a_resize(launcher: impl Fn(usize) -> Command) {
    let (folder, pretrain) = (tempdir().unwrap(), example("pretrain"));
    write_sources(folder.path());
    let launch = |ranks, log: &str| {
        let mut command = launcher(ranks);
        command.current_dir(folder.path()).stdin(Stdio::null());
        command.arg(&pretrain).args(ARGUMENTS.split(' ')).args(["--records", log]);
        command
    };
    let log = |name| json_lines(&fs::read_to_string(folder.path().join(name)).unwrap());
    let step = |line: &Value| line["step"].as_u64().unwrap();

    let mut first = launch(3, "first");
    let mut first =
        first.arg("--step-ms=50").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = 0;
    let processes = loop {
        lines += 5;
        wait_for_lines(&folder.path().join("first"), lines);
        let tenth = log("first").into_iter().filter(|line| step(line) == 10);
        let processes: Vec<_> = tenth.map(|line| line["process"].to_string()).collect();
        if processes.len() == 3 {
            break processes.join(" ");
        }
    };
    // The launcher may end the others as soon as one has gone.
    Command::new("sh").args(["-c", &format!("kill -9 {processes}")]).status().unwrap();
    assert!(!first.wait().unwrap().success());
    assert_says(succeeded(launch(2, "second").output().unwrap()), &["rank 0 of 2", "rank 1 of 2"]);

    let saved_at = log("second").iter().map(step).min().unwrap() - 1;
    assert!(saved_at > 0 && saved_at % 7 == 0, "it continued after step {saved_at}");
    let kept = log("first").into_iter().filter(|line| step(line) <= saved_at).chain(log("second"));
    let mut found: Vec<String> = kept
        .flat_map(|mut line| serde_json::from_value::<Vec<String>>(line["records"].take()).unwrap())
        .collect();
    let all = RECORDS
        .iter()
        .flat_map(|(name, lines)| (1..=*lines).map(move |n| format!("{name}, line {n}")));
    let mut expected: Vec<_> = all.collect();
    found.sort();
    expected.sort();
    assert!(found == expected, "{} records were found, of {}", found.len(), expected.len());
}

#[test]
#[ignore = "needs Debian's openmpi-bin"]
fn under_open_mpi() {
    survives_a_kill_and_a_resize(|ranks| {
        let mut mpirun = Command::new("mpirun.openmpi");
        // Containers run as root, and may have fewer cores than ranks.
        mpirun.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
        mpirun.args(["--mca", "oob_tcp_if_include", "lo", "-n", &ranks.to_string()]);
        mpirun
    });
}

/// `BATCHLINE_LAUNCHER` is a command in which `{}` stands for the number of ranks.
#[test]
#[ignore = "needs another launcher"]
fn under_the_launcher_that_the_environment_names() {
    let launcher = std::env::var("BATCHLINE_LAUNCHER").expect("BATCHLINE_LAUNCHER is not set");
    survives_a_kill_and_a_resize(|ranks| {
        let mut words = launcher.split(' ').map(|word| word.replace("{}", &ranks.to_string()));
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command
    });
}

#[test]
fn by_itself_it_mixes_its_own_text_and_names_bad_input() {
    let pretrain = example("pretrain");
    let run = |arguments: &str, rank: &str, world: &str| {
        let mut command = Command::new(&pretrain);
        command
            .args(arguments.split(' '))
            .envs([("RANK", rank), ("WORLD_SIZE", world)])
            .output()
            .unwrap()
    };
    let summary = succeeded(run("--steps=3 --lanes=2", "", ""));
    assert_says(summary, &["rank 0 of 1: from step 0 to 3", "\"long\" gave", "\"short\" gave"]);
    assert_says(failed(run("--lanes=5", "1", "3")), &["5 lanes", "global batch of 24"]);
    assert_says(failed(run("--lanes=4", "3", "3")), &["RANK", "rank 3 is outside a world of 3"]);
    assert_says(failed(run("data", "0", "1")), &["NAME:WEIGHT:PATH"]);
}

#[test]
fn it_shows_the_records_of_a_step_that_several_ranks_made() {
    let (folder, pretrain) = (tempdir().unwrap(), example("pretrain"));
    write_sources(folder.path());
    let run = |more: &str, rank: &str, world: &str| {
        let mut command = Command::new(&pretrain);
        command.args("web:3:web code:1:code.jsonl --width=64 --checkpoints=saved".split(' '));
        command.args(more.split(' ')).envs([("RANK", rank), ("WORLD_SIZE", world)]);
        succeeded(command.current_dir(folder.path()).output().unwrap())
    };
    for rank in ["0", "1", "2"] {
        run("--steps=5 --save-every=3 --records=log", rank, "3");
        // Each of these ranks starts afresh, since no step is complete before the last has run.
    }
    let log = json_lines(&fs::read_to_string(folder.path().join("log")).unwrap());
    let fifth = log.iter().filter(|line| line["step"] == 5);
    let expected =
        Vec::from_iter(fifth.flat_map(|line| line["records"].as_array().unwrap().clone()));
    assert!(expected.len() >= 24);
    assert_eq!(json_lines(&run("--show-step=5", "0", "1")), expected);
}

/// The lines that `batchline cat` prints of four, when a shell starts it with `start` before it.
#[cfg(all(feature = "cli", target_os = "linux"))]
fn cat_after(start: &str, variables: &str) -> Result<usize, String> {
    cat_below("slurmstepd: [7.0]", start, variables)
}

/// The same, below a process that is called `parent`.
#[cfg(all(feature = "cli", target_os = "linux"))]
fn cat_below(parent: &str, start: &str, variables: &str) -> Result<usize, String> {
    use std::os::unix::process::CommandExt;

    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "0\n1\n2\n3\n").unwrap();
    // Slurm runs a batch script under this name.
    let name = if start.contains("BATCH") { "slurm_script" } else { "run.sh" };
    fs::write(folder.path().join(name), format!("{start} \"$1\" cat a.txt\nexit $?\n")).unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.arg0(parent).args(["-c", r#"/bin/sh "$0" "$1"; exit $?"#]);
    shell.arg(folder.path().join(name)).arg(env!("CARGO_BIN_EXE_batchline"));
    shell.env_clear().envs(variables.split(' ').filter_map(|set| set.split_once('=')));
    let output = shell.current_dir(folder.path()).output().unwrap();
    if output.status.success() {
        Ok(succeeded(output).lines().count())
    } else {
        Err(failed(output))
    }
}

#[cfg(all(feature = "cli", target_os = "linux"))]
#[test]
fn inherited_variables_of_srun_count_only_in_its_tasks() {
    let shell = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=40115";
    assert_eq!(cat_after("", shell), Ok(4));
    assert_eq!(cat_after("SLURM_TASK_PID=$$ ENVIRONMENT=BATCH", shell), Ok(4));
    assert_eq!(cat_after("SLURM_TASK_PID=$$", shell), Ok(1));
    assert_eq!(cat_after("SLURM_TASK_PID=$$ exec", shell), Ok(1));
    assert_eq!(cat_below("sh", "", "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4"), Ok(1));
    // An id of a process that Slurm did not start shows no task, wherever the tests are run from.
    for id in ["1", "$$", "$PPID", "0"] {
        match cat_below("sh", &format!("SLURM_TASK_PID={id}"), shell) {
            Ok(lines) => assert_eq!(lines, 4, "{id}"),
            Err(refusal) => assert_says(refusal, &["srun --pty", "RANK=0"]),
        }
    }
}

#[cfg(all(feature = "cli", target_os = "linux"))]
#[test]
fn other_launchers_split_the_data_or_are_refused() {
    assert_eq!(cat_after("", "MV2_COMM_WORLD_RANK=1 MV2_COMM_WORLD_SIZE=2"), Ok(2));
    assert_eq!(cat_after("", "JOB_COMPLETION_INDEX=3 WORLD_SIZE=4"), Ok(1));
    for rank in ["JOB_COMPLETION_INDEX", "PMIX_RANK"] {
        assert_says(cat_after("", &format!("{rank}=0")).unwrap_err(), &[rank, "WORLD_SIZE"]);
    }
}
