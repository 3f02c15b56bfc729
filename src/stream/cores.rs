//! How many cores a pipeline may call its own.

use std::sync::LazyLock;

/// How launchers say how many ranks share a machine, and whether they may have bound each to some cores.
const NEIGHBOURS: [(&str, bool); 4] = [
    ("LOCAL_WORLD_SIZE", false),
    ("OMPI_COMM_WORLD_LOCAL_SIZE", true),
    ("MPI_LOCALNRANKS", true),
    ("SLURM_STEP_TASKS_PER_NODE", true),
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
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let (status, online) = (read("/proc/self/status"), read("/sys/devices/system/cpu/online"));
        let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
        share(usable_cores(), allowed.and_then(count).zip(count(&online)), |name| {
            std::env::var(name).ok()
        })
    });
    *CORES
}

/// The cores in a list such as `0-3,8`.
fn count(list: &str) -> Option<usize> {
    let run = |run: &str| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?).map(|more| more + 1)
    };
    list.trim().split(',').map(run).sum()
}

/// `affinity` has the cores that this process is allowed, and those of the machine.
fn share(
    usable: usize,
    affinity: Option<(usize, usize)>,
    variable: impl Fn(&str) -> Option<String>,
) -> usize {
    // Slurm writes such as `4(x2),3`, with the fullest nodes first.
    let number = |text: String| {
        text.trim().split(['(', ',']).next()?.parse::<usize>().ok().filter(|&ranks| ranks > 0)
    };
    let found =
        NEIGHBOURS.iter().find_map(|&(name, may_bind)| Some((number(variable(name)?)?, may_bind)));
    match (found, affinity) {
        (None, _) => usable,
        // Cores that the launcher has shared out must not be divided again.
        (Some((ranks, true)), Some((allowed, all))) if allowed < all => {
            usable.min(all.div_ceil(ranks))
        }
        (Some((ranks, _)), _) => usable.div_ceil(ranks),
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
            (16, "0-15", "LOCAL_WORLD_SIZE", "4", 4),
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
}
