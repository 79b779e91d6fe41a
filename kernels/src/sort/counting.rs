//! The counting sort, for keys so narrow that one pass puts every row in its place.

use super::{Order, SortKeys};
use crate::aggregate::Groups;
use crate::codes::{Code, with_slice};
use crate::error::fits_u32;

use crate::{Codes, Indices, Isa, PackedKeys, Result};

/// Up to this many bits, the lines being written stay in the L2 cache however many rows there are.
pub(super) const DIGIT_BITS: u32 = 11;
/// Wider keys write all over the result, which pays only while all of that stays in the cache.
const CACHED_BITS: u32 = 16;
const CACHED_ROWS: usize = 1 << 21;
const STRIP: usize = 128;

/// All rows in order, unless the keys are too wide. It moves row numbers alone, which are half the
/// bytes of the radix sort's items.
pub(super) fn sort(keys: &SortKeys<'_>) -> Option<Vec<u32>> {
    let (words, bits) = keys.only_level()?;
    if !suits(bits, words.len()) {
        return None;
    }
    let mut offsets = vec![0; 1 << bits];
    for word in words {
        offsets[*word as usize] += 1;
    }
    counts_to_offsets(&mut offsets);
    // SAFETY: the offsets are the running sum of the words' counts.
    Some(unsafe { scatter(words, |word| word as usize, &mut offsets) })
}

/// The rows in the order of one column, which is as for [`SortKeys::push_codes`]. Few codes are
/// counted as they stand, which saves packing them.
pub fn sort_codes(isa: Isa, codes: Codes<'_>, values: usize, order: Order) -> Result<Indices> {
    let bound = codes.bound();
    fits_u32("the number of rows to sort", codes.len())?;
    if !suits(PackedKeys::bits_below(bound as u64), codes.len()) {
        let mut keys = SortKeys::new(codes.len())?;
        keys.push_codes(isa, codes, values, order)?;
        return Ok(keys.sort(isa, 0..codes.len()));
    }
    let mut offsets = vec![0; bound];
    Groups::new(isa, codes).count(&mut offsets)?;
    let (known, nulls) = offsets.split_at_mut(values.min(bound));
    let mut known: Vec<_> = known.iter_mut().collect();
    if order.descending {
        known.reverse();
    }
    if order.nulls_first {
        counts_to_offsets(nulls.iter_mut().chain(known));
    } else {
        counts_to_offsets(known.into_iter().chain(nulls));
    }
    let mut rows = Indices::default();
    // SAFETY: the offsets are a running sum of the codes' counts, and each row is below the length.
    with_slice!(codes, |slice| unsafe {
        *rows.reset(slice.len()) = scatter(slice, Code::index, &mut offsets);
    });
    Ok(rows)
}

fn suits(bits: u32, rows: usize) -> bool {
    let widest = if rows <= CACHED_ROWS { CACHED_BITS } else { DIGIT_BITS };
    bits <= widest && rows >= 1 << bits
}

/// Puts each row's number at the next offset of its key.
///
/// # Safety
/// The offsets share out as many slots as there are keys, to each key by its count.
unsafe fn scatter<T: Copy>(
    keys: &[T],
    digit: impl Fn(T) -> usize,
    offsets: &mut [u32],
) -> Vec<u32> {
    let mut rows = Vec::with_capacity(keys.len());
    let slots = rows.spare_capacity_mut();
    // A strip's places are all found first. With few digits, a store whose address is still being
    // loaded would hold up the next row's load, and that takes over twice as long on Zen 3.
    let mut places = [0; STRIP];
    for (strip, keys) in keys.chunks(STRIP).enumerate() {
        for (place, key) in places.iter_mut().zip(keys) {
            let offset = &mut offsets[digit(*key)];
            (*place, *offset) = (*offset, *offset + 1);
        }
        for (index, place) in places[..keys.len()].iter().enumerate() {
            slots[*place as usize].write((strip * STRIP + index) as u32);
        }
    }
    // SAFETY: by the caller's promise, each slot was written.
    unsafe { rows.set_len(keys.len()) };
    rows
}

/// Replaces each count by the sum of those before it.
#[inline(always)]
pub(super) fn counts_to_offsets<'a>(counts: impl IntoIterator<Item = &'a mut u32>) {
    let mut total = 0;
    for count in counts {
        total += std::mem::replace(count, total);
    }
}
