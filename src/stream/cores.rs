//! How many cores a pipeline may call its own.

use std::sync::LazyLock;

/// How launchers say how many ranks share a machine.
const NEIGHBOURS: [&str; 4] = [
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
];

/// The cores that this process may run on, within its cgroup's quota. Finding out reads files.
pub(crate) fn usable_cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Its share of those, beside the other ranks on this machine.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| {
        let affinity = affinity(|path| std::fs::read_to_string(path).ok());
        share(usable_cores(), affinity, |name| std::env::var(name).ok())
    });
    *CORES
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

fn share(
    usable: usize,
    affinity: Option<(usize, usize)>,
    variable: impl Fn(&str) -> Option<String>,
) -> usize {
    // Slurm writes such as `4(x2),3`, with the fullest nodes first.
    let number = |text: String| {
        text.trim().split(['(', ',']).next()?.parse::<usize>().ok().filter(|&ranks| ranks > 0)
    };
    match (NEIGHBOURS.iter().find_map(|name| number(variable(name)?)), affinity) {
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
            (2, "0-63", "LOCAL_WORLD_SIZE", "8", 1),
            (64, "0-63", "LOCAL_WORLD_SIZE", "0", 64),
        ] {
            let variable = |asked: &str| (asked == name).then(|| value.to_owned());
            assert_eq!(
                share(usable, count(allowed).zip(Some(64)), variable),
                expected,
                "{name}={value}"
            );
        }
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
