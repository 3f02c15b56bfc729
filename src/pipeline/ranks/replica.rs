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
    /// It reads torchrun's `RANK` and `WORLD_SIZE`, or else the variables of another launcher, such as MPI or
    /// Slurm's `srun`. The manual's page `docs/launchers.md` lists them all.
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
