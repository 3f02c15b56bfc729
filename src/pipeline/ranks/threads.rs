//! A vote among the threads or tasks of one process.

use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::replica::Replica;
use crate::error::{Error, Result};
use crate::system::sync::{lock, wait};

/// One rank's means to vote, where the ranks are threads or tasks of one process.
///
/// It stands in for the all-reduce of a training framework, in [`next_voted`](crate::Pipeline::next_voted).
/// Once any rank has dropped its own, as a panic does, every vote fails, so no rank waits for ever.
///
/// ```
/// use batchline::ThreadVote;
/// use batchline::prelude::*;
///
/// let ranks = ThreadVote::ranks(2).into_iter().map(|mut vote| std::thread::spawn(move || {
///     let odd = Pipeline::from_vec(vec![1, 2, 3, 4, 5]).filter(|n| n % 2 == 1);
///     let mut steps = odd.distribute(2).replica(vote.replica()).blocking();
///     let steps = std::iter::from_fn(|| steps.next_voted(|counts| vote.sum(counts)));
///     steps.map(|step| step.unwrap().real()).collect::<Vec<_>>()
/// }));
/// let real: Vec<_> = Vec::from_iter(ranks).into_iter().map(|rank| rank.join().unwrap()).collect();
/// assert_eq!(real, [[1, 1, 1], [0, 0, 0]]);
/// ```
#[derive(Debug)]
pub struct ThreadVote {
    replica: Replica,
    round: Arc<Mutex<Round>>,
}

#[derive(Debug, Default)]
struct Round {
    sums: Vec<u64>,
    waiting: Vec<oneshot::Sender<Vec<u64>>>,
    /// The first rank that has left.
    left: Option<usize>,
}

impl ThreadVote {
    /// One for each rank, in order.
    pub fn ranks(world_size: usize) -> Vec<Self> {
        let round = Arc::<Mutex<Round>>::default();
        let replicas = (0..world_size).flat_map(|rank| Replica::new(rank, world_size));
        replicas.map(|replica| Self { replica, round: round.clone() }).collect()
    }

    /// The rank that it belongs to.
    pub fn replica(&self) -> Replica {
        self.replica
    }

    /// Waits for all ranks, and replaces each number by its sum over them.
    ///
    /// # Errors
    ///
    /// If a rank has left, or has given another number of counts.
    pub fn sum(&mut self, counts: &mut [u64]) -> Result<()> {
        wait(self.sum_async(counts))
    }

    /// [`sum`](Self::sum) for a task.
    pub async fn sum_async(&mut self, counts: &mut [u64]) -> Result<()> {
        match self.cast(counts).await {
            Ok(sums) if sums.len() == counts.len() => counts.copy_from_slice(&sums),
            Ok(_) => return Err(Error::setup("the ranks have given different numbers of counts")),
            Err(_) => {
                let rank = lock(&self.round).left.unwrap_or_default();
                return Err(Error::fatal(format!("rank {rank} has left")));
            }
        }
        Ok(())
    }

    fn cast(&self, counts: &[u64]) -> oneshot::Receiver<Vec<u64>> {
        let (mut round, (sender, receiver)) = (lock(&self.round), oneshot::channel());
        if round.left.is_some() {
            return receiver;
        }
        if round.waiting.is_empty() {
            round.sums = vec![0; counts.len()];
        } else if round.sums.len() != counts.len() {
            round.sums.clear();
        }
        round.sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.wrapping_add(*count));
        round.waiting.push(sender);
        if round.waiting.len() == self.replica.world_size() {
            for rank in std::mem::take(&mut round.waiting) {
                let _has_stopped_waiting = rank.send(round.sums.clone());
            }
        }
        receiver
    }
}

impl Drop for ThreadVote {
    fn drop(&mut self) {
        let mut round = lock(&self.round);
        round.left.get_or_insert(self.replica.rank());
        round.waiting.clear();
    }
}
