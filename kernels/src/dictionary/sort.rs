//! Sorting a dictionary array by counting.
//!
//! The rows of each code are counted, and only the values that have rows are sorted. That gives each
//! code its stretch of the result, and one more pass puts the rows there. With a small limit few codes
//! have a stretch, so that pass is a set test, and it ends once the result is full.

use arrow_array::{Array, UInt32Array};
use arrow_schema::{ArrowError, SortOptions};

use super::encoded::Encoded;
use super::values;
use crate::codes::{Code, with_slice};
use crate::filter::{CodeSet, keep_set};
use crate::pool::stretches;
use crate::sort::rows_from_starts;
use crate::{Codes, Isa, Mask, Result};

/// Up to one row in this many is picked out, and for more all rows are sorted.
const FEW_WANTED: usize = 8;
/// The rows that are tested between looks at whether the result is full.
const STRIP: usize = 1 << 13;

/// The rows in the order of their values, or the first `limit` of them, as arrow-rs's function of this
/// name gives them. Ties come in any order.
pub fn sort_to_indices(
    isa: Isa,
    array: &dyn Array,
    options: Option<SortOptions>,
    limit: Option<usize>,
) -> Result<UInt32Array, ArrowError> {
    let (options, limit) = (options.unwrap_or_default(), limit.unwrap_or(usize::MAX));
    let (limit, array) = (limit.min(array.len()), Encoded::new(isa, array)?);
    let (codes, counts) = (array.codes(), array.counts(isa)?);
    let is_few = limit <= codes.len() / FEW_WANTED;

    let used = array.used(isa, &counts)?;
    let order = values::order(isa, &used.values, options, if is_few { limit } else { usize::MAX })?;
    let order = order.as_slice().iter().map(|at| &used.codes[*at as usize]);
    let (before, after) =
        used.nulls.split_at(if options.nulls_first { used.nulls.len() } else { 0 });
    // A code that is left out has no rows, or only ones past the limit.
    let (mut starts, mut total) = (vec![u32::MAX; counts.len()], 0);
    for code in before.iter().chain(order).chain(after) {
        starts[*code as usize] = total;
        total += counts[*code as usize];
    }
    if is_few {
        return Ok(first_rows(isa, codes, starts, limit)?.into());
    }
    // SAFETY: every code that has rows starts where the rows of those before it end.
    let mut rows = unsafe { rows_from_starts(codes, starts) }?.into_vec();
    rows.truncate(limit);
    Ok(rows.into())
}

/// The rows at the first `limit` places, where `next` has the first place of each code.
fn first_rows(isa: Isa, codes: Codes<'_>, mut next: Vec<u32>, limit: usize) -> Result<Vec<u32>> {
    let wanted = CodeSet::new(isa, Mask::from_fn(next.len(), |code| (next[code] as usize) < limit));
    let (mut rows, mut missing, mut mask) = (vec![0; limit], limit, Mask::default());
    for strip in stretches(codes.len(), STRIP) {
        if missing == 0 {
            break;
        }
        let (first, codes) = (strip.start, codes.slice(strip));
        mask.reset(codes.len());
        keep_set(isa, codes, &wanted, &mut mask)?;
        with_slice!(codes, |codes| mask.rows().for_each(|row| {
            let place = &mut next[codes[row].index()];
            if let Some(slot) = rows.get_mut(*place as usize) {
                (*slot, *place, missing) = ((first + row) as u32, *place + 1, missing - 1);
            }
        }));
    }
    Ok(rows)
}
