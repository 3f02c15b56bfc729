//! How many cores a pipeline may call its own.

use super::fork::PerProcess;
use super::slurm::{self, Role};

/// How launchers say how many ranks share a machine, the innermost first.
const NEIGHBOURS: [&str; 8] = [
    "LOCAL_WORLD_SIZE",
    "HOROVOD_LOCAL_SIZE",
    "PADDLE_LOCAL_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MV2_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "JSM_NAMESPACE_LOCAL_SIZE",
    "PALS_LOCAL_SIZE",
];

/// The cores that this process may run on, within its cgroup's quota. Finding out reads files.
pub(crate) fn usable_cores() -> usize {
    static CORES: PerProcess<usize> = PerProcess::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// This process's share of the cores that it may run on, beside the other ranks on this machine. It is the
/// default [`cpu_budget`](crate::Pipeline::cpu_budget).
pub fn cores() -> usize {
    static CORES: PerProcess<usize> = PerProcess::new();
    *CORES.get_or_init(|| {
        let affinity = affinity(|path| std::fs::read_to_string(path).ok());
        share(usable_cores(), affinity, neighbours(|name| std::env::var(name).ok(), slurm::role))
    })
}

/// The cores that this process is bound to, and those of its container, job or machine.
fn affinity(read: impl Fn(&str) -> Option<String>) -> Option<(usize, usize)> {
    let (status, group) =
        (read("/proc/self/status")?, read("/proc/self/cpuset").unwrap_or_default());
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    let lists = [
        format!("/sys/fs/cgroup{}/cpuset.cpus.effective", group.trim()),
        format!("/sys/fs/cgroup/cpuset{}/cpuset.effective_cpus", group.trim()),
        "/sys/devices/system/cpu/online".into(),
    ];
    count(allowed).zip(lists.iter().find_map(|path| count(&read(path)?)))
}

/// The cores in a list such as `0-3,8`.
fn count(list: &str) -> Option<usize> {
    let run = |run: &str| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?).map(|more| more + 1)
    };
    list.trim().split(',').map(run).sum()
}

/// The number of ranks on this machine, if a launcher gives it.
fn neighbours(
    variable: impl Fn(&str) -> Option<String>,
    role: impl FnOnce() -> Role,
) -> Option<usize> {
    let number = |name: &str| slurm::first_count(&variable(name)?).filter(|&ranks| ranks > 0);
    let of_flux = || Some(number("FLUX_JOB_SIZE")?.div_ceil(number("FLUX_JOB_NNODES")?));
    let of_slurm = || number("SLURM_STEP_TASKS_PER_NODE").filter(|_| role() != Role::Alone);
    NEIGHBOURS.into_iter().find_map(number).or_else(of_flux).or_else(of_slurm)
}

fn share(usable: usize, affinity: Option<(usize, usize)>, neighbours: Option<usize>) -> usize {
    match (neighbours, affinity) {
        (None, _) => usable,
        // Cores that the launcher has shared out must not be divided again.
        (Some(ranks), Some((allowed, all))) if allowed < all => usable.min(all.div_ceil(ranks)),
        (Some(ranks), _) => usable.div_ceil(ranks),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_the_cores_once() {
        for (usable, allowed, name, value, expected) in [
            (64, "0-63", "OTHER", "8", 64),
            (64, "0-63", "LOCAL_WORLD_SIZE", "8", 8),
            (16, "0-63", "OMPI_COMM_WORLD_LOCAL_SIZE", "8", 2),
            (8, "8-15", "LOCAL_WORLD_SIZE", "8", 8),
            (32, "0-31", "LOCAL_WORLD_SIZE", "8", 8),
            (8, "0-3,32-35", "OMPI_COMM_WORLD_LOCAL_SIZE", "8", 8),
            (32, "0-31", "MPI_LOCALNRANKS", "8", 8),
            (64, "0-63", "SLURM_STEP_TASKS_PER_NODE", "4(x2),3", 16),
            (64, "0-63", "MV2_COMM_WORLD_LOCAL_SIZE", "4", 16),
            (64, "0-63", "PALS_LOCAL_SIZE", "2", 32),
            (2, "0-63", "LOCAL_WORLD_SIZE", "8", 1),
            (64, "0-63", "LOCAL_WORLD_SIZE", "0", 64),
        ] {
            let variable = |asked: &str| (asked == name).then(|| value.to_owned());
            assert_eq!(
                share(usable, count(allowed).zip(Some(64)), neighbours(variable, || Role::Task)),
                expected,
                "{name}={value}"
            );
        }
    }

    #[test]
    fn neighbours_are_those_of_the_launcher_that_started_the_program() {
        let of = |variables: &[(&str, &str)], role| {
            let get = |name: &str| Some(variables.iter().find(|set| set.0 == name)?.1.to_owned());
            neighbours(get, || role)
        };
        let step = ("SLURM_STEP_TASKS_PER_NODE", "8");
        assert_eq!(of(&[step], Role::Alone), None);
        assert_eq!(of(&[step, ("LOCAL_WORLD_SIZE", "2")], Role::Alone), Some(2));
        let flux = [step, ("FLUX_JOB_SIZE", "7"), ("FLUX_JOB_NNODES", "2")];
        assert_eq!(of(&flux, Role::Task), Some(4));
    }

    #[test]
    fn a_container_s_cores_are_the_whole_that_ranks_share() {
        for (list, all) in [
            ("/sys/fs/cgroup/job/cpuset.cpus.effective", 16),
            ("/sys/fs/cgroup/cpuset/job/cpuset.effective_cpus", 16),
            ("/sys/fs/cgroup/other/cpuset.cpus.effective", 128),
        ] {
            let files = [
                ("/proc/self/status", "Name:\ttrain\nCpus_allowed_list:\t16-31\n"),
                ("/proc/self/cpuset", "/job\n"),
                ("/sys/devices/system/cpu/online", "0-127\n"),
                (list, "16-31\n"),
            ];
            let read = |path: &str| Some(files.iter().find(|file| file.0 == path)?.1.to_owned());
            assert_eq!(affinity(read), Some((16, all)), "{list}");
        }
    }
}
