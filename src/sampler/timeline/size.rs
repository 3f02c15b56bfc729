//! Budgets of samples.

use crate::error::{Result, positive};
use crate::pipeline::ranks::Replica;

/// How many samples a minibatch may hold. A plain number means [`global`](Self::global).
///
/// A minibatch takes whole sequences while they fit, and always at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct MinibatchSize {
    pub(super) global: u64,
    local: Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Local {
    Each(u64),
    Divided(u64),
}

impl MinibatchSize {
    /// At most `samples` on all ranks together. They take the same steps on any number of ranks.
    pub fn global(samples: usize) -> Self {
        let global = if samples == usize::MAX { u64::MAX } else { samples as u64 };
        Self { global, local: Local::Each(u64::MAX) }
    }

    /// Also at most `samples` on this rank.
    ///
    /// If that is below the global budget, each rank ends its minibatches at its own places. Ranks
    /// then differ in their number of steps, and resume only from their own checkpoints.
    pub fn local(self, samples: usize) -> Self {
        Self { local: Local::Each(samples as u64), ..self }
    }

    /// No global budget, and a [local](Self::local) one of `samples` divided among the ranks. The
    /// first ranks take the remainder, and each takes at least 1.
    pub fn divided(samples: usize) -> Self {
        Self { global: u64::MAX, local: Local::Divided(samples as u64) }
    }

    pub(super) fn local_budget(&self, replica: Replica) -> u64 {
        match self.local {
            Local::Each(samples) => samples,
            Local::Divided(samples) => replica.share_of(samples).max(1),
        }
    }

    /// Whether a local budget can end a minibatch.
    pub(super) fn is_local(&self) -> bool {
        self.local_budget(Replica::ALONE) < self.global
    }

    pub(super) fn check(&self) -> Result<()> {
        let (Local::Each(local) | Local::Divided(local)) = self.local;
        positive("the size of a minibatch", self.global.min(local).min(1) as usize)
    }
}

impl From<usize> for MinibatchSize {
    fn from(samples: usize) -> Self {
        Self::global(samples)
    }
}
