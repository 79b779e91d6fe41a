//! Picking and flattening the rows of lists.
//!
//! Most arrays are short, and no branch predictor can guess their lengths. A copy or a loop for
//! each row, as in Arrow's `filter`, therefore costs far more than the elements do.

use arrow_buffer::OffsetBuffer;
use sigla_kernels::Codes;
use sigla_kernels::filter::lookup;

use crate::{Error, Result};

/// How many values are written at once, wanted or not.
const STRIDE: usize = 8;

/// Replaces `out` with `value(row, place in the row)` for each element.
pub(crate) fn for_elements(offsets: &[i32], out: &mut Vec<u32>, value: impl Fn(usize, u32) -> u32) {
    let (Some(first), Some(last)) = (offsets.first(), offsets.last()) else { return out.clear() };
    let elements = (last - first) as usize;
    out.resize(elements + STRIDE, 0);
    for (row, bounds) in offsets.windows(2).enumerate() {
        let (start, len) = ((bounds[0] - first) as usize, (bounds[1] - bounds[0]) as usize);
        // The next row overwrites what goes past this one's end.
        let mut place = 0;
        loop {
            let values: [u32; STRIDE] = std::array::from_fn(|i| value(row, (place + i) as u32));
            out[start + place..][..STRIDE].copy_from_slice(&values);
            place += STRIDE;
            if place >= len {
                break;
            }
        }
    }
    out.truncate(elements);
}

/// The offsets of lists with these lengths.
pub(super) fn offsets_of(lengths: &[i32]) -> Result<OffsetBuffer<i32>> {
    if lengths.iter().map(|length| i64::from(*length)).sum::<i64>() > i32::MAX.into() {
        return Err(Error::limit("the arrays of one batch have more than 2^31 elements"));
    }
    Ok(OffsetBuffer::from_lengths(lengths.iter().map(|length| *length as usize)))
}

/// The offsets of a list array of just these rows, and where each of its elements is now.
pub(super) fn elements_of(old: &[i32], rows: Codes<'_>) -> Result<(OffsetBuffer<i32>, Vec<u32>)> {
    let (starts, mut lengths) = (lookup(old, rows)?, lookup(&old[1..], rows)?);
    lengths.iter_mut().zip(&starts).for_each(|(end, start)| *end -= start);
    let (offsets, mut elements) = (offsets_of(&lengths)?, Vec::new());
    for_elements(&offsets, &mut elements, |row, place| (starts[row] as u32).wrapping_add(place));
    Ok((offsets, elements))
}
