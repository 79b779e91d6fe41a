//! Floats as integers in the same order, so that the kernels on integers serve them too.

/// An integer that orders as SQL orders the float: the zeros are equal, and every NaN is equal to
/// the others and above all numbers.
#[inline(always)]
pub fn float_rank(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    if value.is_nan() { i64::MAX } else { bits ^ (bits >> 63 & i64::MAX) }
}

/// The float that has this [`float_rank`].
pub fn float_of_rank(rank: i64) -> f64 {
    f64::from_bits((rank ^ (rank >> 63 & i64::MAX)) as u64)
}
