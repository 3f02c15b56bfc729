//! Logarithms and powers by basic arithmetic alone.
//!
//! The last bit of the platform's own differs between systems, and could change a draw.

use std::f64::consts::{LN_2, SQRT_2};

/// The logarithm of a positive normal number.
pub(crate) fn ln(x: f64) -> f64 {
    let exponent = (x.to_bits() >> 52) as i64 - 1023;
    let mantissa = f64::from_bits(x.to_bits() & ((1 << 52) - 1) | 1.0f64.to_bits());
    let (mantissa, exponent) = match mantissa > SQRT_2 {
        true => (mantissa / 2.0, exponent + 1),
        false => (mantissa, exponent),
    };
    // ln m = 2 atanh z, and z is within 0.172 of 0, so ten terms of the series are enough.
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let series = (0..10).rev().fold(0.0, |sum, k| sum * z * z + 1.0 / f64::from(2 * k + 1));
    2.0 * z * series + exponent as f64 * LN_2
}

/// `e^x`, with `x` taken as at most 700 from 0.
#[inline]
pub(crate) fn exp(x: f64) -> f64 {
    // ln 2 in two parts, of which the first has so few bits that its multiples are exact.
    const HIGH: f64 = f64::from_bits(0x3fe6_2e42_fee0_0000);
    const LOW: f64 = f64::from_bits(0x3dea_39ef_3579_3c76);
    const TERMS: [f64; 14] = {
        let (mut terms, mut n) = ([1.0; 14], 1);
        while n < terms.len() {
            terms[n] = terms[n - 1] / n as f64;
            n += 1;
        }
        terms
    };

    let x = x.clamp(-700.0, 700.0);
    let doublings = (x / LN_2 + 0.5f64.copysign(x)) as i64;
    let rest = x - doublings as f64 * HIGH - doublings as f64 * LOW;
    let series = TERMS.iter().rev().fold(0.0, |sum, term| sum * rest + term);
    series * f64::from_bits(((doublings + 1023) as u64) << 52)
}

/// `ln(1 + x)` for `x` above -1, which keeps the digits of a small `x`.
pub(crate) fn ln_1p(x: f64) -> f64 {
    // The quotient undoes the rounding of the sum (Kahan).
    let sum = 1.0 + x;
    if sum == 1.0 { x } else { ln(sum) * (x / (sum - 1.0)) }
}

/// `e^x - 1`, which keeps the digits of a small `x`.
pub(crate) fn exp_m1(x: f64) -> f64 {
    match exp(x) {
        1.0 => x,
        power if x.abs() < 1.0 => (power - 1.0) * (x / ln(power)),
        power => power - 1.0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_agree_with_the_platform() {
        let agrees = |ours: f64, theirs: f64| (ours - theirs).abs() <= 1e-15 * theirs.abs();
        let edges = [1.0, 0.999_999_999, 0.75, 0.7072, 0.7070, 0.5, 0.35, f64::MIN_POSITIVE];
        let sweep = (0..50_000).map(|step| 700.0 * 0.999f64.powi(step));
        for x in edges.into_iter().chain(sweep) {
            assert!(agrees(ln(x), x.ln()), "ln {x}");
            for x in [x, -x] {
                assert!(agrees(exp(x), x.exp()), "exp {x}");
                assert!(agrees(exp_m1(x), x.exp_m1()), "exp_m1 {x}");
                assert!(x <= -1.0 || agrees(ln_1p(x), x.ln_1p()), "ln_1p {x}");
            }
        }
    }
}
