//! Intervals as keys. Equal ones have the same length, which fits a view, so no key points elsewhere.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, Decimal128Array};
use sigla_planner::types;

use crate::Result;

/// A view starts with its number of bytes, in 32 bits, and holds up to 12. NULL has none.
const BYTES: u128 = 12;

pub(super) fn encode(intervals: &ArrayRef) -> Result<BinaryViewArray> {
    let lengths = types::interval_lengths(intervals.as_primitive());
    let mut views: Vec<_> = lengths.values().iter().map(|it| (*it as u128) << 32 | BYTES).collect();
    if let Some(nulls) = lengths.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| views[row] = 0);
    }
    Ok(BinaryViewArray::try_new(views.into(), Vec::new(), None)?)
}

pub(super) fn decode(keys: &BinaryViewArray) -> ArrayRef {
    let lengths = keys.views().iter().map(|view| (*view != 0).then_some(*view as i128 >> 32));
    Arc::new(types::intervals_of_lengths(&lengths.collect::<Decimal128Array>()))
}
