//! Offsets and value dictionaries for integer-like columns.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{CodeBuffer, Isa, numbers};

use super::FEW_ROWS;
use crate::Result;
use crate::vector::{Dictionary, Domain, Integers, Vector};

/// Decoding through a dictionary costs a load, which pays if there are this many times fewer
/// codes than offsets.
const DOMAIN_GAIN: u64 = 4;
/// With fewer rows than this for each value, a dictionary saves too little memory over offsets.
const ROWS_PER_VALUE: usize = 8;
/// The same for values that are too far apart for offsets, and would take eight bytes and be hashed.
const ROWS_PER_WIDE_VALUE: usize = 2;

/// The most values that a dictionary may have, if it is to be better than offsets in `bounds`.
pub(super) fn most_values((least, greatest): (i64, i64)) -> usize {
    (greatest.abs_diff(least) / DOMAIN_GAIN).min(u16::MAX.into()) as usize
}

/// The narrowest encoding of `integers`, whose bounds are exact. `model` is the same column in an
/// earlier segment.
pub(super) fn encode(isa: Isa, integers: Integers, model: Option<&Vector>) -> Result<Vector> {
    if let Some((dictionary, codes)) = by_value(isa, &integers, model)? {
        return Ok(Vector::Coded { codes, dictionary: Arc::new(dictionary) });
    }
    match Domain::range(&integers.data_type, integers.bounds, false).filter(Domain::has_codes) {
        Some(range) => Ok(range.vector(offsets(isa, &integers, &range.dictionary)?)),
        None => Ok(Vector::Integers(integers)),
    }
}

/// Each value's code in a range that holds them all.
pub(super) fn offsets(isa: Isa, integers: &Integers, range: &Dictionary) -> Result<CodeBuffer> {
    let start = range.range_start().unwrap_or_default();
    let Some(nulls) = &integers.nulls else {
        return Ok(numbers::narrow(isa, &integers.values, start, range.len())?);
    };
    let mut values = integers.values.to_vec();
    let null = start.wrapping_add(range.len() as i64);
    (!nulls.inner()).set_indices().for_each(|row| values[row] = null);
    Ok(numbers::narrow(isa, &values, start, range.len() + 1)?)
}

fn by_value(
    isa: Isa,
    integers: &Integers,
    model: Option<&Vector>,
) -> Result<Option<(Dictionary, CodeBuffer)>> {
    let rows = integers.values.len();
    let model_values = model
        .and_then(Vector::dictionary)
        .filter(|dictionary| dictionary.range_start().is_none())
        .map(|dictionary| dictionary.len());
    let is_wide = integers.bounds.1.abs_diff(integers.bounds.0) > u32::MAX.into();
    let rows_per_value = if is_wide { ROWS_PER_WIDE_VALUE } else { ROWS_PER_VALUE };
    // A few rows say little about their column, so they follow the model. With none they get a
    // dictionary, since one wide range among dictionaries would widen the whole column's domain.
    let repays = match model_values {
        None if rows <= FEW_ROWS && model.is_some() => 0,
        _ => (rows / rows_per_value).max(FEW_ROWS).max(model_values.unwrap_or(0)),
    };
    let limit = most_values(integers.bounds).min(repays);
    if limit >= FEW_ROWS && rows > limit && seldom_repeats(integers) {
        return Ok(None);
    }
    // A column of NULLs has no values, and so passes any limit.
    Dictionary::of_integers(isa, integers.data_type.clone(), integers.iter(), limit)
}

/// Whether a sample shows far more values than a segment's dictionary holds. Among 2,048 draws
/// from 65,536 values, about 32 repeat.
fn seldom_repeats(integers: &Integers) -> bool {
    const SAMPLE: usize = 2048;
    const LEAST_REPEATS: usize = 16;
    // Golden-ratio steps do not fall in with rows that repeat in a cycle, as a fixed stride can.
    const STEP: u32 = 0x9E37_79B9;
    let rows = integers.values.len() as u64;
    let places =
        (0..SAMPLE as u32).map(|n| (u64::from(n.wrapping_mul(n).wrapping_mul(STEP)) * rows) >> 32);
    let places = places.sorted_unstable().dedup().collect_vec();
    let sample = places.iter().map(|row| integers.get(*row as usize));
    places.len() - sample.sorted_unstable().dedup().count() < LEAST_REPEATS
}
