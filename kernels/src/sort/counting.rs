//! The counting sort, for keys so narrow that one pass puts every row in its place. It moves row
//! numbers alone, which are half the bytes of the radix sort's items.

use super::histogram::{DIGIT_BITS, Histogram};
use super::{Order, SortKeys};
use crate::aggregate::Groups;
use crate::codes::{Code, with_slice};
use crate::error::fits_u32;
use crate::{Codes, Indices, Isa, PackedKeys, Pool, Result};

/// Keys of more than one digit write all over the result. That pays only while all of it stays in
/// one thread's cache.
const CACHED_BITS: u32 = 16;
const CACHED_ROWS: usize = 1 << 21;

/// All rows in order, unless the keys are too wide.
pub(super) fn sort(keys: &SortKeys<'_>) -> Result<Option<Indices>> {
    let narrow = keys.only_level().filter(|(_, bits)| suits(keys.pool, *bits, keys.rows));
    let Some((words, bits)) = narrow else { return Ok(None) };
    let histogram =
        Histogram::new(keys.pool, keys.rows, &Vec::from_iter(0..1 << bits), |part, counts| {
            words[part].iter().for_each(|word| counts[*word as usize] += 1);
            Ok(())
        })?;
    // SAFETY: the words were counted.
    unsafe { rows_in_order(histogram, words, |word| word as usize) }.map(Some)
}

/// The rows in the order of one column, which is as for [`SortKeys::push_codes`]. Few codes are
/// counted as they stand, which saves packing them.
pub fn sort_codes(
    isa: Isa,
    pool: &dyn Pool,
    codes: Codes<'_>,
    values: usize,
    order: Order,
) -> Result<Indices> {
    let (bound, rows) = (codes.bound(), codes.len());
    fits_u32("the number of rows to sort", rows)?;
    if !suits(pool, PackedKeys::bits_below(bound as u64), rows) {
        let mut keys = SortKeys::new(isa, pool, rows)?;
        keys.push_codes(codes, values, order)?;
        return keys.sort(0..rows);
    }
    let (mut digits, values) = (Vec::from_iter(0..bound), values.min(bound));
    if order.descending {
        digits[..values].reverse();
    }
    if order.nulls_first {
        digits.rotate_left(values);
    }
    let histogram = Histogram::new(pool, rows, &digits, |part, counts| {
        Groups::new(isa, codes.slice(part)).count(counts)
    })?;
    // SAFETY: the codes were counted.
    with_slice!(codes, |codes| unsafe { rows_in_order(histogram, codes, Code::index) })
}

/// The rows in order, for a caller that has counted them.
///
/// # Safety
/// `starts` has the first place of each code's rows, and those stretches share out the places.
#[cfg(feature = "dictionary")]
pub(crate) unsafe fn rows_from_starts(codes: Codes<'_>, starts: Vec<u32>) -> Result<Indices> {
    let histogram = Histogram::of_one_part(starts);
    // SAFETY: the caller's promise.
    with_slice!(codes, |codes| unsafe { rows_in_order(histogram, codes, Code::index) })
}

fn suits(pool: &dyn Pool, bits: u32, rows: usize) -> bool {
    let is_cached = rows <= CACHED_ROWS && pool.threads_for(rows) == 1;
    bits <= if is_cached { CACHED_BITS } else { DIGIT_BITS } && rows >= 1 << bits
}

/// # Safety
/// `places` has counted these digits of these keys.
unsafe fn rows_in_order<K: Copy + Sync>(
    mut histogram: Histogram<'_>,
    keys: &[K],
    digit: impl Fn(K) -> usize + Copy + Sync,
) -> Result<Indices> {
    let mut indices = Indices::default();
    // SAFETY: by the caller's promise each slot is written, and with the number of some key's row.
    unsafe {
        let rows = indices.reset(keys.len());
        rows.reserve_exact(keys.len());
        histogram.scatter(keys, digit, |row, _| row as u32, rows.spare_capacity_mut())?;
        rows.set_len(keys.len());
    }
    Ok(indices)
}
