//! The user's closures, which the pipeline and the model both call.

use std::fmt;

/// The user's own error, with the value that caused it.
#[derive(Debug)]
pub struct Bad(pub u64);

impl fmt::Display for Bad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is bad", self.0)
    }
}

impl std::error::Error for Bad {}

/// Combines two values so that a change in either, or in their order, shows.
pub fn mix(a: u64, b: u64) -> u64 {
    let both =
        (a.rotate_left(23) ^ b).wrapping_add(0x632b_e59b).wrapping_mul(0x2545_f491_4f6c_dd1d);
    both ^ both >> 31
}

pub fn fold(values: Vec<u64>) -> u64 {
    values.into_iter().fold(1, mix)
}

pub fn picks(one_in: u64, value: u64) -> bool {
    mix(value, one_in).is_multiple_of(one_in)
}

pub fn check(one_in: u64, value: u64) -> Result<u64, Bad> {
    if picks(one_in, value) { Err(Bad(value)) } else { Ok(mix(value, 2)) }
}

/// Few enough lengths for many ties, and long enough to be over the smaller budgets.
pub fn length(value: &u64) -> usize {
    (mix(*value, 3) % 7) as usize
}

pub fn children(value: u64) -> Vec<u64> {
    (0..mix(value, 4) % 4).map(|child| mix(value, child)).collect()
}

pub fn tokens(value: u64) -> Vec<u64> {
    (0..length(&value) as u64).map(|at| mix(value, at)).collect()
}

pub fn accumulate(state: &mut u64, value: u64) -> u64 {
    *state = mix(*state, value);
    *state
}

/// From no outputs up to more than there were inputs, each depending on all of them.
pub fn rework(values: Vec<u64>, draw: u64) -> Vec<u64> {
    let (count, all) = (draw % (values.len() as u64 + 3), fold(values));
    (0..count).map(|n| mix(all, n ^ draw)).collect()
}

pub const SAMPLES: usize = 50;

pub fn index(value: u64) -> usize {
    (value % SAMPLES as u64) as usize
}

pub fn sample(index: usize) -> Result<u64, Bad> {
    check(9, index as u64)
}

/// Entry `n` of the custom source, in a pass that drew `salt`.
pub fn entry(salt: u64, n: u64) -> Result<u64, Bad> {
    check(8, mix(salt, n))
}
