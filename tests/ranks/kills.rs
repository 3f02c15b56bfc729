//! Processes that are killed while they save into one checkpoint folder.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use batchline::prelude::*;

use crate::support::Dice;

const BATCH: usize = 12;

fn build() -> Pipeline<Step<usize>> {
    sampler::sequential(1 << 30).distribute(GlobalBatch::new(BATCH).lanes(4))
}

/// One of the ranks that the other test starts. By itself it does nothing.
#[test]
fn one_rank() {
    let Ok(path) = std::env::var("RANK_SAVES") else { return };
    let (folder, rank) = (CheckpointFolder::new(path).keep(1), Replica::from_env().unwrap().rank());
    let mut steps = build().resume(folder.load().unwrap()).blocking();
    println!("\n> loaded");
    // Each line stands for a collective, which no rank passes before all have come to it.
    for _ in std::io::stdin().lines() {
        steps.next().unwrap().unwrap();
        let checkpoint = steps.checkpoint().unwrap();
        let step = folder.folder_of(&checkpoint).unwrap();
        fs::write(step.join(format!("new-{rank}")), checkpoint.steps().to_string()).unwrap();
        fs::rename(step.join(format!("new-{rank}")), step.join(format!("model-{rank}"))).unwrap();
        steps.save_to(&folder).unwrap();
        println!("\n> {}", checkpoint.steps());
    }
}

/// Runs `world` ranks, and kills them while they save. Gives the last step that all had said they saved.
fn run_until_killed(path: &Path, world: usize, dice: &mut Dice) -> Option<u64> {
    let start = |rank: usize| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "kills::one_rank", "--nocapture"]).env("RANK_SAVES", path);
        command.env("RANK", rank.to_string()).env("WORLD_SIZE", world.to_string());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        (child, lines.filter_map(|line| Some(line.strip_prefix("> ")?.to_owned())))
    };
    let (mut ranks, mut printed): (Vec<_>, Vec<_>) = (0..world).map(start).unzip();
    printed.iter_mut().for_each(|own| assert_eq!(own.next().unwrap(), "loaded"));

    let (mut known, whole) = (None, dice.within(0..3));
    for step in 0..=whole {
        ranks.iter_mut().for_each(|rank| writeln!(rank.stdin.as_ref().unwrap()).unwrap());
        if step < whole {
            known = printed.iter_mut().map(|own| own.next().unwrap().parse().unwrap()).min();
        }
    }
    while !ranks.is_empty() {
        let longest = 4 << dice.within(4..11);
        std::thread::sleep(Duration::from_micros(dice.within(0..longest) as u64));
        let mut rank = ranks.swap_remove(dice.within(0..ranks.len()));
        rank.kill().unwrap();
        let status = rank.wait().unwrap();
        assert!(!cfg!(unix) || status.code().is_none(), "it had ended by itself: {status}");
    }
    let last = printed.iter_mut().map(|own| own.next().and_then(|step| step.parse().ok()));
    last.min().flatten().or(known)
}

#[test]
fn a_kill_at_any_moment_leaves_the_last_complete_step() {
    let temporary = tempfile::tempdir().unwrap();
    let (folder, mut dice, mut known) = (CheckpointFolder::new(temporary.path()), Dice(15), None);
    for kill in 0..48 {
        let world = dice.pick(&[2, 3, 3, 4]);
        known = known.max(run_until_killed(temporary.path(), world, &mut dice));
        let loaded = folder.load().unwrap();
        let steps = loaded.as_ref().map(Checkpoint::steps);
        assert!(steps >= known, "kill {kill}: {steps:?} is older than {known:?}");
        known = steps;

        let Some((saved, steps)) = loaded.zip(steps) else { continue };
        for model in ["model-0", "model-1"] {
            let model = fs::read_to_string(folder.folder_of(&saved).unwrap().join(model));
            assert_eq!(model.unwrap(), steps.to_string(), "kill {kill}");
        }
        let mut next = build().resume(saved).blocking().next().unwrap().unwrap().into_samples();
        next.sort_unstable();
        assert_eq!(next, Vec::from_iter((0..BATCH).map(|at| steps as usize * BATCH + at)));
    }
    assert!(known >= Some(30));
    assert!(fs::read_dir(temporary.path()).unwrap().count() < 15, "old steps were not removed");
}
