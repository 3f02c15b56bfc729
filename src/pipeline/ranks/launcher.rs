//! The variables in which launchers give a process its rank.

use crate::error::{Error, Result};
use crate::system::slurm::Role;

/// It also gives the size for a launcher that has no variable for it.
const WORLD: &str = "WORLD_SIZE";
const PMI: [&str; 2] = ["PMI_RANK", "PMI_SIZE"];
const PMIX: [&str; 2] = ["PMIX_RANK", WORLD];
const OPEN_MPI: [&str; 2] = ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"];
const TORCHRUN: [&str; 2] = ["RANK", WORLD];
/// A batch script is one process, yet has `SLURM_PROCID` and `SLURM_NTASKS`. Only `srun` sets the
/// second of these.
const SLURM: [&str; 2] = ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"];

/// The variables for the rank and the world's size. A launcher that runs inside another, as
/// torchrun does under `srun`, comes before it.
const LAUNCHERS: [[&str; 2]; 15] = [
    TORCHRUN,
    ["HOROVOD_RANK", "HOROVOD_SIZE"],
    ["PADDLE_GLOBAL_RANK", "PADDLE_GLOBAL_SIZE"],
    OPEN_MPI,
    ["MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"],
    PMI,
    ["FLUX_TASK_RANK", "FLUX_JOB_SIZE"],
    ["JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"],
    PMIX,
    SLURM,
    ["PALS_RANKID", WORLD],
    ["ALPS_APP_PE", WORLD],
    ["SKYPILOT_NODE_RANK", "SKYPILOT_NUM_NODES"],
    ["AWS_BATCH_JOB_NODE_INDEX", "AWS_BATCH_JOB_NUM_NODES"],
    ["JOB_COMPLETION_INDEX", WORLD],
];

/// Ranks that say nothing of the world's size. One process by itself often has them at 0.
const OTHER_RANKS: [&str; 4] = [SLURM[0], "PMI_ID", "LOCAL_RANK", "NODE_RANK"];

const ALONE: &str = "if this process is to read all the data, set RANK=0 and WORLD_SIZE=1";

/// What `make` gives for the rank and the world's size.
pub(crate) fn find<T>(
    get: impl Fn(&str) -> Option<String>,
    role: impl FnOnce() -> Role,
    make: impl FnOnce(usize, usize) -> Result<T>,
) -> Result<T> {
    let get = |name: &str| get(name).filter(|value| !value.is_empty());
    let has = |name: &str| get(name).is_some();
    // `srun --mpi` sets PMI's and PMIx's variables too, and they are inherited with its own.
    let is_from_srun = |names: [&str; 2]| match names {
        _ if !has(SLURM[1]) => false,
        PMI => (has("PMI_JOBID") || PMI.map(get) == SLURM.map(get)) && !has("MPI_LOCALNRANKS"),
        PMIX => get("PMIX_NAMESPACE").is_none_or(|name| name.starts_with("slurm")),
        _ => false,
    };
    let is_used = |&names: &[&str; 2]| match names {
        _ if is_from_srun(names) => false,
        SLURM => has(SLURM[1]),
        OPEN_MPI | PMI => names.into_iter().any(has),
        [rank, _] => has(rank),
    };
    let launcher = match LAUNCHERS.into_iter().find(is_used) {
        Some(SLURM) if get(SLURM[1]).as_deref() != Some("1") => match role() {
            Role::Task => Some(SLURM),
            Role::Alone => None,
            Role::Unclear => {
                return Err(Error::setup(format!(
                    "this is task 0 below an `srun --pty`, and it is not clear whether the other \
                     tasks run this program too: if they do, set RANK to $SLURM_PROCID and \
                     WORLD_SIZE to $SLURM_STEP_NUM_TASKS in each; {ALONE}"
                )));
            }
        },
        other => other,
    };
    let number = |name: &str| {
        let value = get(name).ok_or_else(|| {
            let is_rank = LAUNCHERS.iter().any(|[rank, _]| *rank == name);
            let what = if is_rank { "this process's rank" } else { "the number of ranks" };
            Error::setup(format!("{name} is not set: set it to {what}; {ALONE}"))
        })?;
        let refusal = |_| Error::setup(format!("{name} is {value:?}, but must be a whole number"));
        value.trim().parse::<usize>().map_err(refusal)
    };
    // Scripts often export the size by itself. Another than the launcher's is of other ranks.
    let agrees = |names: &[&str; 2]| !has(WORLD) || number(names[1]).ok() == number(WORLD).ok();
    let Some([rank, size]) = launcher.filter(agrees).or(has(WORLD).then_some(TORCHRUN)) else {
        return match OTHER_RANKS.into_iter().find(|name| number(name).is_ok_and(|rank| rank > 0)) {
            None => make(0, 1),
            Some(name) => Err(Error::setup(format!(
                "{name} says that there are other ranks, but not how many: set RANK and \
                 WORLD_SIZE in each; {ALONE}"
            ))),
        };
    };
    let made = number(rank).and_then(|rank| make(rank, number(size)?));
    made.map_err(|error| error.context(format_args!("the variables {rank} and {size}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pipeline::ranks::Replica;

    const SRUN: &str = "SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2";

    fn found_as(role: Role, variables: &str) -> Result<(usize, usize), String> {
        let get = |name: &str| {
            let mut all = variables.split(' ');
            all.find_map(|set| set.strip_prefix(name)?.strip_prefix('=').map(Into::into))
        };
        find(get, || role, Replica::new)
            .map(|replica| (replica.rank(), replica.world_size()))
            .map_err(|error| error.to_string())
    }

    fn found(variables: &str) -> Result<(usize, usize), String> {
        found_as(Role::Task, variables)
    }

    #[test]
    fn the_innermost_launcher_wins() {
        assert_eq!(found(""), Ok((0, 1)));
        assert_eq!(found(SRUN), Ok((1, 2)));
        assert_eq!(found(&format!("{SRUN} PMI_RANK=2 PMI_SIZE=3")), Ok((2, 3)));
        let mpirun = format!("{SRUN} PMIX_RANK=3 OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4");
        assert_eq!(found(&mpirun), Ok((3, 4)));
        assert_eq!(found(&format!("{mpirun} RANK=15 WORLD_SIZE=16")), Ok((15, 16)));
        assert_eq!(found(&format!("{mpirun} RANK= WORLD_SIZE=")), Ok((3, 4)));
        assert_eq!(found("JOB_COMPLETION_INDEX=1 RANK=9 WORLD_SIZE=16"), Ok((9, 16)));
        assert_eq!(found(&format!("{SRUN} PMIX_RANK=1 PALS_RANKID=1")), Ok((1, 2)));
    }

    #[test]
    fn each_launcher_that_gives_a_size_is_read() {
        for variables in [
            "MV2_COMM_WORLD_RANK=2 MV2_COMM_WORLD_SIZE=5",
            "HOROVOD_RANK=2 HOROVOD_SIZE=5",
            "PADDLE_GLOBAL_RANK=2 PADDLE_GLOBAL_SIZE=5",
            "FLUX_TASK_RANK=2 FLUX_JOB_SIZE=5",
            "JSM_NAMESPACE_RANK=2 JSM_NAMESPACE_SIZE=5 PMIX_RANK=2",
            "SKYPILOT_NODE_RANK=2 SKYPILOT_NUM_NODES=5",
            "AWS_BATCH_JOB_NODE_INDEX=2 AWS_BATCH_JOB_NUM_NODES=5",
        ] {
            assert_eq!(found(variables), Ok((2, 5)), "{variables}");
        }
    }

    #[test]
    fn a_rank_with_no_size_is_refused_and_both_fixes_work() {
        for name in ["JOB_COMPLETION_INDEX", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE"] {
            let error = found(&format!("{name}=0")).unwrap_err();
            assert!(error.contains(name) && error.contains("WORLD_SIZE is not set"), "{error}");
            assert_eq!(found(&format!("{name}=2 WORLD_SIZE=5")), Ok((2, 5)));
            assert_eq!(found(&format!("{name}=2 RANK=0 WORLD_SIZE=1")), Ok((0, 1)));
        }
        let prterun = format!("{SRUN} PMIX_RANK=5 PMIX_NAMESPACE=prterun-node1-42@1");
        assert!(found(&prterun).unwrap_err().contains("PMIX_RANK"));
    }

    #[test]
    fn any_other_rank_above_zero_is_refused() {
        for name in ["SLURM_PROCID", "PMI_ID", "LOCAL_RANK", "NODE_RANK"] {
            assert!(found(&format!("{name}=1")).unwrap_err().contains(name));
            assert_eq!(found(&format!("{name}=0")), Ok((0, 1)));
            assert_eq!(found(&format!("{name}=1 RANK=3 WORLD_SIZE=4")), Ok((3, 4)));
        }
        assert_eq!(found("LOCAL_RANK=-1"), Ok((0, 1)));
    }

    #[test]
    fn a_batch_script_is_one_rank() {
        assert_eq!(found("SLURM_PROCID=0 SLURM_NTASKS=8"), Ok((0, 1)));
    }

    #[test]
    fn a_shell_drops_all_that_srun_set_but_not_what_a_launcher_in_it_sets() {
        let shell = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4";
        let pmi = "PMI_RANK=0 PMI_SIZE=4 PMI_JOBID=2.0";
        let pmix = "PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.2.0";
        for more in ["", pmi, "PMI_RANK=0 PMI_SIZE=4", pmix, "PALS_RANKID=0"] {
            let variables = format!("{shell} {more}");
            assert_eq!(found_as(Role::Alone, &variables), Ok((0, 1)), "{more}");
            assert_eq!(found_as(Role::Task, &variables), Ok((0, 4)), "{more}");
            assert!(found_as(Role::Unclear, &variables).unwrap_err().contains("srun --pty"));
        }
        for inner in ["PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2", "RANK=1 WORLD_SIZE=2"] {
            for role in [Role::Alone, Role::Unclear] {
                assert_eq!(found_as(role, &format!("{inner} {shell} {pmi}")), Ok((1, 2)));
            }
        }
        assert_eq!(found_as(Role::Unclear, "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"), Ok((0, 1)));
    }

    #[test]
    fn a_size_by_itself_must_be_the_launchers() {
        assert_eq!(found(&format!("{SRUN} WORLD_SIZE=2")), Ok((1, 2)));
        assert!(found(&format!("{SRUN} WORLD_SIZE=16")).unwrap_err().contains("RANK is not set"));
    }

    #[test]
    fn bad_variables_are_named() {
        for (variables, cause) in [
            ("RANK=1", "WORLD_SIZE is not set"),
            ("WORLD_SIZE=2", "RANK is not set"),
            ("PMI_SIZE=2", "PMI_RANK is not set"),
            ("MV2_COMM_WORLD_RANK=1", "MV2_COMM_WORLD_SIZE is not set"),
            ("RANK=-1 WORLD_SIZE=2", "RANK is \"-1\""),
            ("RANK=2 WORLD_SIZE=2", "rank 2 is outside a world of 2"),
            ("RANK=0 WORLD_SIZE=0", "the world size is 0"),
        ] {
            assert!(found(variables).unwrap_err().contains(cause), "{:?}", found(variables));
        }
    }
}
