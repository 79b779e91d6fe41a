//! The order of single values, on which zone maps and the filters that read them agree.

use std::cmp::Ordering;

use sigla_kernels::numbers::float_rank;
use sigla_planner::{Scalar, Value};

use super::Entry;

/// The SQL order of two values of one type, neither NULL.
pub(crate) fn compare_scalars(a: &Scalar, b: &Scalar) -> Ordering {
    match (a.value(), b.value()) {
        (Value::Integer(a), Value::Integer(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => float_rank(*a).cmp(&float_rank(*b)),
        _ => Entry::of(a).cmp(&Entry::of(b)),
    }
}
