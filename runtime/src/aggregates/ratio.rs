//! The nearest float to a quotient of exact integers.

use arrow_buffer::i256;

/// A float holds every integer up to this.
const EXACT: u128 = 1 << f64::MANTISSA_DIGITS;

/// `dividend / divisor`, rounded once. The divisor is positive, and neither has over 192 bits.
pub(crate) fn nearest(dividend: i256, divisor: i256) -> f64 {
    let exact = |value: i256| value.to_i128().filter(|it| it.unsigned_abs() <= EXACT);
    if let (Some(dividend), Some(divisor)) = (exact(dividend), exact(divisor)) {
        return dividend as i64 as f64 / divisor as i64 as f64;
    }
    // The quotient gets three bits more than a float has, and the last says whether any follow.
    let (magnitude, zeros) = (dividend.wrapping_abs(), |it: i256| it.leading_zeros() as i32);
    let shift = (f64::MANTISSA_DIGITS as i32 + 3 + zeros(magnitude) - zeros(divisor)).min(255);
    let (magnitude, divisor) = match u8::try_from(shift) {
        Ok(shift) => (magnitude << shift, divisor),
        Err(_) => (magnitude, divisor << shift.unsigned_abs() as u8),
    };
    let quotient = magnitude.wrapping_div(divisor);
    let is_inexact = quotient.wrapping_mul(divisor) != magnitude;
    let rounded = (quotient.as_i128() | i128::from(is_inexact)) as f64 * 2_f64.powi(-shift);
    if dividend.is_negative() { -rounded } else { rounded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_is_the_float_that_its_digits_parse_to() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..10_000 {
            let (dividend, scale) = (random.i128(..) >> random.u32(..127), random.u32(..=38));
            let (times, unit) =
                (i256::from(random.i64(1..) >> random.u32(..63) | 1), 10_i128.pow(scale));
            let given = nearest(i256::from_i128(dividend) * times, i256::from_i128(unit) * times);
            assert_eq!(Ok(given), format!("{dividend}e-{scale}").parse(), "{dividend}e-{scale}");
        }
    }
}
