//! Which of the training processes this is.

use super::launcher;
use crate::error::{Result, positive, require};
use crate::system::slurm;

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
        positive("the world size", world_size)?;
        let last = world_size - 1;
        require!(
            rank <= last,
            "rank {rank} is outside a world of {world_size}: ranks count from 0 to {last}"
        )?;
        Ok(Self { rank, world_size })
    }

    /// The rank that the launcher gave this process, or the only one if there is no launcher.
    ///
    /// | Launcher, the first that is found | Rank | World size |
    /// |---|---|---|
    /// | torchrun | `RANK` | `WORLD_SIZE` |
    /// | Horovod | `HOROVOD_RANK` | `HOROVOD_SIZE` |
    /// | PaddlePaddle | `PADDLE_GLOBAL_RANK` | `PADDLE_GLOBAL_SIZE` |
    /// | Open MPI | `OMPI_COMM_WORLD_RANK` | `OMPI_COMM_WORLD_SIZE` |
    /// | MVAPICH | `MV2_COMM_WORLD_RANK` | `MV2_COMM_WORLD_SIZE` |
    /// | MPICH, Intel MPI | `PMI_RANK` | `PMI_SIZE` |
    /// | Flux | `FLUX_TASK_RANK` | `FLUX_JOB_SIZE` |
    /// | IBM's `jsrun` | `JSM_NAMESPACE_RANK` | `JSM_NAMESPACE_SIZE` |
    /// | PMIx | `PMIX_RANK` | you set `WORLD_SIZE` |
    /// | Slurm's `srun` | `SLURM_PROCID` | `SLURM_STEP_NUM_TASKS` |
    /// | Cray's PALS and ALPS | `PALS_RANKID`, `ALPS_APP_PE` | you set `WORLD_SIZE` |
    /// | SkyPilot | `SKYPILOT_NODE_RANK` | `SKYPILOT_NUM_NODES` |
    /// | AWS Batch, on several nodes | `AWS_BATCH_JOB_NODE_INDEX` | `AWS_BATCH_JOB_NUM_NODES` |
    /// | Kubernetes' indexed jobs | `JOB_COMPLETION_INDEX` | you set `WORLD_SIZE` |
    ///
    /// Under Slurm, a program that is typed into the shell of `srun --pty`, or that a batch script
    /// starts without `srun`, is the only rank, whatever variables it has inherited.
    ///
    /// # Errors
    ///
    /// If a variable is not a number, a rank has no world size or a world size no rank, or the
    /// rank is outside the world. Also if it cannot be told whether `srun` started other ranks.
    pub fn from_env() -> Result<Self> {
        let get = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        launcher::find(get, slurm::role, Self::new)
    }

    /// This rank, counted from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn world_size(&self) -> usize {
        self.world_size
    }

    /// Whether item `number` is this rank's, when the ranks take items in turn.
    #[inline]
    pub(crate) fn takes(&self, number: usize) -> bool {
        number % self.world_size == self.rank
    }

    /// How many of `total` items it then takes.
    pub(crate) fn share_of(&self, total: u64) -> u64 {
        total.saturating_sub(self.rank as u64).div_ceil(self.world_size as u64)
    }
}
