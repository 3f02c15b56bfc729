//! Which of the training processes this is.

use std::ffi::OsString;

use crate::error::{Error, Result};

/// The variables for the rank and the world's size. A launcher that runs inside another, as
/// torchrun does under `srun`, comes before it.
const LAUNCHERS: [[&str; 2]; 3] = [
    ["RANK", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
];
/// A batch script is one process, yet has `SLURM_PROCID` and `SLURM_NTASKS`. Only the tasks that
/// `srun` starts have the second of these.
const SLURM: [&str; 2] = ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"];

/// One of the data-parallel ranks that share a pipeline's data.
///
/// A pipeline takes it from the launcher, unless [`replica`](crate::Pipeline::replica) gives
/// another. Do that when several processes form one replica, as in a tensor-parallel group:
///
/// ```
/// use batchline::prelude::*;
///
/// let (process, processes, group) = (5, 8, 4);
/// let replica = Replica::new(process / group, processes / group)?;
/// let mine = sampler::sequential(6).deal(Tail::Drop).replica(replica);
/// assert_eq!(mine.blocking().collect::<Result<Vec<_>, _>>()?, [1, 3, 5]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Replica {
    rank: usize,
    world_size: usize,
}

impl Replica {
    pub(crate) const ALONE: Self = Self { rank: 0, world_size: 1 };

    /// Rank number `rank`, counted from 0, of `world_size`.
    ///
    /// # Errors
    ///
    /// If the rank is outside the world.
    pub fn new(rank: usize, world_size: usize) -> Result<Self> {
        match world_size.checked_sub(1) {
            Some(last) if rank <= last => Ok(Self { rank, world_size }),
            Some(last) => Err(Error::setup(format!(
                "rank {rank} is outside a world of {world_size}: ranks count from 0 to {last}"
            ))),
            None => Err(Error::setup("the world size is 0, but must be at least 1")),
        }
    }

    /// The rank that the launcher gave this process, or the only one if there is no launcher.
    ///
    /// | Launcher, the first that is found | Rank | World size |
    /// |---|---|---|
    /// | torchrun | `RANK` | `WORLD_SIZE` |
    /// | Open MPI | `OMPI_COMM_WORLD_RANK` | `OMPI_COMM_WORLD_SIZE` |
    /// | MPICH | `PMI_RANK` | `PMI_SIZE` |
    /// | Slurm's `srun` | `SLURM_PROCID` | `SLURM_STEP_NUM_TASKS` |
    ///
    /// # Errors
    ///
    /// If a variable is not a number, only one of a pair is set, or the rank is outside the world.
    pub fn from_env() -> Result<Self> {
        Self::from_variables(|name| std::env::var_os(name))
    }

    fn from_variables(get: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let get = |name: &str| get(name).filter(|value| !value.is_empty());
        let launcher =
            LAUNCHERS.into_iter().find(|pair| pair.iter().any(|name| get(name).is_some()));
        let Some(names) = launcher.or_else(|| get(SLURM[1]).map(|_| SLURM)) else {
            return Ok(Self::ALONE);
        };
        let number = |name: &str| {
            let value = get(name)
                .ok_or_else(|| Error::setup(format!("{name} is not set: set both, or neither")))?;
            let parsed = value.to_string_lossy().trim().parse();
            parsed.map_err(|_| {
                Error::setup(format!("{name} is {value:?}, but must be a whole number"))
            })
        };
        let replica = number(names[0]).and_then(|rank| Self::new(rank, number(names[1])?));
        replica.map_err(|error| {
            error.context(format_args!("the variables {} and {}", names[0], names[1]))
        })
    }

    /// This rank, counted from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.world_size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(variables: &str) -> Result<(usize, usize), String> {
        let get = |name: &str| {
            variables
                .split(' ')
                .find_map(|set| set.strip_prefix(name)?.strip_prefix('=').map(Into::into))
        };
        Replica::from_variables(get)
            .map(|replica| (replica.rank, replica.world_size))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_innermost_launcher_wins() {
        let srun = "SLURM_PROCID=1 SLURM_NTASKS=8 SLURM_STEP_NUM_TASKS=2";
        assert_eq!(found(""), Ok((0, 1)));
        assert_eq!(found(srun), Ok((1, 2)));
        assert_eq!(found(&format!("{srun} PMI_RANK=2 PMI_SIZE=3")), Ok((2, 3)));
        let mpirun = format!("{srun} OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4");
        assert_eq!(found(&mpirun), Ok((3, 4)));
        assert_eq!(found(&format!("{mpirun} RANK=15 WORLD_SIZE=16")), Ok((15, 16)));
        assert_eq!(found(&format!("{mpirun} RANK= WORLD_SIZE=")), Ok((3, 4)));
    }

    #[test]
    fn a_batch_script_is_one_rank() {
        assert_eq!(found("SLURM_PROCID=0 SLURM_NTASKS=8"), Ok((0, 1)));
    }

    #[test]
    fn bad_variables_are_named() {
        for (variables, cause) in [
            ("RANK=1", "WORLD_SIZE is not set"),
            ("PMI_SIZE=2", "PMI_RANK is not set"),
            ("RANK=-1 WORLD_SIZE=2", "RANK is \"-1\""),
            ("RANK=2 WORLD_SIZE=2", "rank 2 is outside a world of 2"),
            ("RANK=0 WORLD_SIZE=0", "the world size is 0"),
        ] {
            assert!(found(variables).unwrap_err().contains(cause), "{:?}", found(variables));
        }
    }
}
