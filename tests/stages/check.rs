//! `check_custom_stage` passes sound stages, and finds each kind of fault.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchline::prelude::*;
use batchline::stage::{Context, Output, Stage};
use batchline::testing::check_custom_stage;

use crate::common::assert_says;
use crate::support::{Fives, Sliding, custom, repeating, sliding};

fn numbers() -> Vec<usize> {
    (0..24).collect()
}

#[tokio::test]
async fn sound_stages_pass() {
    check_custom_stage(repeating(), numbers()).await.unwrap();
    check_custom_stage(sliding(3), numbers()).await.unwrap();
    check_custom_stage(Fives::default(), numbers()).await.unwrap();
}

/// Gives a running sum, and saves what its function makes of that.
#[derive(Clone)]
struct Sum(f64, fn(f64) -> Option<Vec<f64>>);

impl Stage<usize> for Sum {
    type Out = f64;
    type State = Vec<f64>;

    fn open(&mut self, _context: &Context, saved: Option<Vec<f64>>) {
        self.0 = saved.map_or(0.0, |saved| saved[0]);
    }

    fn push(&mut self, item: usize, out: &mut Output<f64>) -> Result<(), BoxError> {
        self.0 += item as f64;
        out.push(self.0);
        Ok(())
    }

    fn snapshot(&self) -> Option<Vec<f64>> {
        (self.1)(self.0)
    }
}

#[tokio::test]
async fn faulty_stages_fail() {
    let fault = async |save| check_custom_stage(Sum(0.0, save), numbers()).await.unwrap_err();
    assert_says(
        fault(|_| Some(vec![0.0])).await,
        &["after a resume at item 2", "was 2.0, and not 3.0"],
    );
    assert_says(fault(|_| None).await, &["`snapshot` gave `None`"]);
    assert_says(fault(|sum| Some(vec![sum, f64::NAN])).await, &["NaN"]);
    // One wrong snapshot of a large state, which a pipeline may never take.
    assert_says(
        fault(|sum| Some(vec![if sum == 55.0 { 0.0 } else { sum }; 500])).await,
        &["was 11.0, and not 66.0"],
    );

    let forgetful = Sliding { error: -1, ..sliding(3) };
    assert_says(check_custom_stage(forgetful, numbers()).await.unwrap_err(), &["after a resume"]);

    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let shared = custom(|_, _, out| {
        out.push(CALLS.fetch_add(1, Relaxed));
        Ok(())
    });
    assert_says(check_custom_stage(shared, numbers()).await.unwrap_err(), &["on a second run"]);
}
