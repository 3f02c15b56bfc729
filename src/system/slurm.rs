//! Whether Slurm's variables describe this program, or were only inherited by it.
//!
//! The shell of `srun -n 8 --pty bash` is task 0 of 8, and passes that on to each program typed into
//! it and each job submitted from it. An `srun` from there inherits `SLURM_PTY_PORT` in turn, so no
//! variable tells these apart. But `SLURM_TASK_PID` is always fresh, and names the process that Slurm
//! started.

use once_cell::race::OnceBox;

const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "fish", "ksh", "csh", "tcsh"];

/// What this program is to the job step that its variables describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// `srun` has started it once for each task.
    Task,
    /// A batch script or an interactive shell has started it once.
    Alone,
    /// It has the variables of a task with a terminal, which may or may not take commands from it.
    Unclear,
}

/// Found once, because the processes above this one can end. A forked child keeps the answer.
pub(crate) fn role() -> Role {
    static ROLE: OnceBox<Role> = OnceBox::new();
    let variable = |name: &str| std::env::var(name).ok();
    *ROLE.get_or_init(|| role_of(std::process::id(), variable, Process::read).into())
}

/// The first node's count in a list such as `4(x2),3`.
pub(crate) fn first_count(list: &str) -> Option<usize> {
    list.trim().split(['(', ',']).next()?.parse().ok()
}

struct Process {
    parent: u32,
    arguments: Vec<String>,
    reads_terminal: bool,
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        let text = |file: &str| {
            let bytes = std::fs::read(format!("/proc/{id}/{file}")).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let status = text("status")?;
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        let input = std::fs::read_link(format!("/proc/{id}/fd/0"));
        Some(Self {
            parent: parent.trim().parse().ok()?,
            arguments: text("cmdline")?.split_terminator('\0').map(Into::into).collect(),
            reads_terminal: input.is_ok_and(|input| input.starts_with("/dev/pts")),
        })
    }

    /// Whether it is a shell at a terminal, with no script or command among its arguments.
    fn is_interactive(&self) -> bool {
        let Some((path, options)) = self.arguments.split_first() else { return false };
        // The name of a login shell starts with a dash.
        let name = path.rsplit(['/', '-']).next().unwrap_or_default();
        self.reads_terminal
            && SHELLS.contains(&name)
            && options.iter().all(|option| option.starts_with('-'))
    }

    /// Whether it is the daemon that starts a step's tasks.
    fn is_daemon(&self) -> bool {
        self.arguments.first().is_some_and(|name| name.contains("slurmstepd"))
    }

    /// Whether it runs Slurm's copy of a batch script, or is the daemon above one.
    fn is_batch(&self) -> bool {
        self.arguments.iter().any(|argument| {
            argument.ends_with("/slurm_script")
                || (argument.starts_with("slurmstepd") && argument.contains(".batch"))
        })
    }
}

fn role_of(
    own: u32,
    variable: impl Fn(&str) -> Option<String>,
    process: impl Fn(u32) -> Option<Process>,
) -> Role {
    let number = |name: &str| first_count(&variable(name)?);
    // A batch script and a terminal are always task 0.
    if number("SLURM_PROCID") != Some(0) {
        return Role::Task;
    }
    let id = variable("SLURM_TASK_PID").and_then(|id| id.parse().ok());
    let task = id.and_then(&process);
    let daemon = task.as_ref().and_then(|task| process(task.parent));
    // `SLURM_GTIDS` is fresh too, and lists the tasks on this node.
    let has_lost_tasks = variable("SLURM_GTIDS").as_deref() == Some("0")
        && number("SLURM_NODEID") == Some(0)
        && number("SLURM_STEP_TASKS_PER_NODE") > Some(1);
    if has_lost_tasks || task.iter().chain(&daemon).any(Process::is_batch) {
        return Role::Alone;
    } else if variable("SLURM_PTY_PORT").is_none() || id == Some(own) {
        return Role::Task;
    }
    let below_task = |other: u32| process(other).filter(|_| Some(other) != id);
    let mut between = std::iter::successors(below_task(own), |child| below_task(child.parent));
    // In a container the id can be another process's. The daemon is root's, and may be hidden.
    let is_of_slurm = |task: &Process| daemon.as_ref().map_or(task.parent > 0, Process::is_daemon);
    match task {
        _ if id.is_none() || between.any(|process| process.is_interactive()) => Role::Alone,
        Some(task) if task.is_interactive() => Role::Alone,
        Some(task) if !task.reads_terminal && is_of_slurm(&task) => Role::Task,
        _ => Role::Unclear,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: &str = "SLURM_PROCID=0 SLURM_NODEID=0 SLURM_TASK_PID=2 SLURM_STEP_TASKS_PER_NODE=2";
    const DAEMON: &str = "slurmstepd:_[7.0]";
    const PTY: &str = "SLURM_PTY_PORT=40115";

    /// Process 1 is the first, each is the parent of the next, and the last is this program. `<`
    /// stands for a terminal, `:_` for a colon and a space, and an empty one cannot be seen.
    fn role(variables: &str, processes: &[&str]) -> Role {
        let variables = format!("{variables} {STEP}");
        let variable = |name: &str| {
            let value =
                variables.split(' ').find_map(|set| set.strip_prefix(name)?.strip_prefix('='));
            value.filter(|value| !value.is_empty()).map(Into::into)
        };
        let process = |id: u32| {
            let line =
                processes.get(id.checked_sub(1)? as usize).filter(|line| !line.is_empty())?;
            let arguments = line.trim_start_matches('<').split(' ');
            Some(Process {
                parent: id - 1,
                arguments: arguments.map(|argument| argument.replace(":_", ": ")).collect(),
                reads_terminal: line.starts_with('<'),
            })
        };
        role_of(processes.len() as u32, variable, process)
    }

    #[test]
    fn a_program_typed_into_a_shell_is_alone() {
        for processes in [
            &[DAEMON, "</usr/bin/bash", "<train"][..],
            &["", "<-zsh", "bash run.sh", "train"],
            &[DAEMON, "</bin/bash -l -i", "train"],
            &[DAEMON, "<apptainer shell image.sif", "</bin/bash --norc", "<train"],
            &["", "", "<bash", "<train"],
        ] {
            assert_eq!(role(PTY, processes), Role::Alone, "{processes:?}");
        }
        assert_eq!(role(&format!("{PTY} SLURM_TASK_PID="), &["train"]), Role::Alone);
    }

    #[test]
    fn a_batch_script_is_alone_whatever_submitted_it() {
        for inherited in [PTY, ""] {
            let script = "/bin/sh /var/spool/slurmd/job00006/slurm_script";
            assert_eq!(role(inherited, &["", script, "train"]), Role::Alone);
            assert_eq!(role(inherited, &["slurmstepd:_[6.batch]", "train"]), Role::Alone);
            assert_eq!(role(&format!("{inherited} SLURM_GTIDS=0"), &["", "train"]), Role::Alone);
        }
    }

    #[test]
    fn what_srun_starts_is_a_task_even_from_a_shell() {
        for inherited in [PTY, ""] {
            for processes in [
                &[DAEMON, "train"][..],
                &[DAEMON, "<train"],
                &[DAEMON, "bash run.sh", "train"],
                &[DAEMON, "bash", "train"],
                &["", "bash run.sh", "train"],
            ] {
                let variables = format!("{inherited} SLURM_GTIDS=0,1");
                assert_eq!(role(&variables, processes), Role::Task, "{processes:?}");
            }
        }
        assert_eq!(role(&format!("{PTY} SLURM_PROCID=1"), &["", "", "train"]), Role::Task);
        let one_a_node = "SLURM_GTIDS=0 SLURM_STEP_TASKS_PER_NODE=1(x4)";
        assert_eq!(role(one_a_node, &["", "", "train"]), Role::Task);
    }

    #[test]
    fn a_script_with_the_terminal_and_a_hidden_task_are_unclear() {
        assert_eq!(role(PTY, &[DAEMON, "<bash run.sh", "<train"]), Role::Unclear);
        assert_eq!(role(PTY, &[DAEMON, "<ipython", "<train"]), Role::Unclear);
        assert_eq!(role(PTY, &["", "", "train"]), Role::Unclear);
    }

    #[test]
    fn a_process_that_slurm_did_not_start_is_not_taken_for_the_task() {
        assert_eq!(role(PTY, &["init", "sh run.sh", "train"]), Role::Unclear);
        assert_eq!(role(&format!("{PTY} SLURM_TASK_PID=1"), &["init", "train"]), Role::Unclear);
    }
}
