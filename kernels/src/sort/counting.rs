//! The counting sort, for keys so narrow that one pass puts every row in its place.

use super::SortKeys;

/// Up to this many bits, the lines being written stay in the L2 cache however many rows there are.
pub(super) const DIGIT_BITS: u32 = 11;
/// Wider keys write all over the result, which pays only while all of that stays in the cache.
const CACHED_BITS: u32 = 16;
const CACHED_ROWS: usize = 1 << 21;

/// All rows in order, unless the keys are too wide. It moves row numbers alone, which are half the
/// bytes of the radix sort's items.
pub(super) fn sort(keys: &SortKeys<'_>) -> Option<Vec<u32>> {
    let (words, bits) = keys.only_level()?;
    let widest = if words.len() <= CACHED_ROWS { CACHED_BITS } else { DIGIT_BITS };
    if bits > widest || words.len() < 1 << bits {
        return None;
    }
    let mut offsets = vec![0; 1 << bits];
    for word in words {
        offsets[*word as usize] += 1;
    }
    counts_to_offsets(&mut offsets);
    let mut rows = Vec::with_capacity(words.len());
    let slots = rows.spare_capacity_mut();
    for (row, word) in words.iter().enumerate() {
        let offset = &mut offsets[*word as usize];
        slots[*offset as usize].write(row as u32);
        *offset += 1;
    }
    // SAFETY: the offsets share the slots out among the words by their counts, so each was written.
    unsafe { rows.set_len(words.len()) };
    Some(rows)
}

/// Replaces each count by the sum of those before it.
#[inline(always)]
pub(super) fn counts_to_offsets(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += std::mem::replace(count, total);
    }
}
