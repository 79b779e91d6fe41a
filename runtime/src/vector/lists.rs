//! Picking and flattening the rows of lists.
//!
//! Most arrays are short, and no branch predictor can guess their lengths. A copy or a loop for
//! each row, as in Arrow's `filter`, therefore costs far more than the elements do.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, UInt32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};

use crate::{Error, Result};

/// How many values are written at once, wanted or not.
const STRIDE: usize = 8;

/// Replaces `out` with `value(row, place in the row)` for each element. `offsets` start at 0.
pub(crate) fn for_elements(offsets: &[i32], out: &mut Vec<u32>, value: impl Fn(usize, u32) -> u32) {
    let elements = offsets.last().map_or(0, |end| *end as usize);
    out.resize(elements + STRIDE, 0);
    for (row, bounds) in offsets.windows(2).enumerate() {
        let (start, len) = (bounds[0] as usize, (bounds[1] - bounds[0]) as usize);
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

/// These rows of `lists`, in this order.
pub(super) fn pick(lists: &ListArray, rows: &[usize]) -> Result<ArrayRef> {
    let (field, old, elements, nulls) = lists.clone().into_parts();
    let starts: Vec<u32> = rows.iter().map(|row| old[*row] as u32).collect();
    let mut total = 0;
    let ends = rows.iter().map(|row| {
        total += (old[row + 1] - old[*row]) as u64;
        total as i32
    });
    let offsets: Vec<i32> = [0].into_iter().chain(ends).collect();
    if i32::try_from(total).is_err() {
        return Err(Error::limit("the arrays of one batch have more than 2^31 elements"));
    }

    let mut picked = Vec::new();
    for_elements(&offsets, &mut picked, |row, place| starts[row].wrapping_add(place));
    let elements = arrow_select::take::take(&elements, &UInt32Array::from(picked), None)?;
    let nulls = nulls.map(|nulls| {
        NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), |row| nulls.is_valid(rows[row])))
    });
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::new(offsets.into()), elements, nulls)?))
}

#[cfg(test)]
mod tests {
    use arrow_array::types::Int32Type;

    use super::*;

    #[test]
    fn picks_what_arrow_takes() {
        // Lengths on both sides of one and two strides, with NULL arrays and NULL elements.
        let array = |len: i32| (0..len).map(move |n| (n % 5 != 3).then_some(len * 100 + n));
        let arrays = (0..40).map(|row| (row % 7 != 2).then(|| array(row % 19)));
        let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(arrays).slice(3, 35);
        let shuffled = (0..70).map(|n| n * 11 % 35).collect();
        for rows in [vec![], vec![16], vec![5, 5, 16], (0..35).collect(), shuffled] {
            let indices = UInt32Array::from_iter_values(rows.iter().map(|row| *row as u32));
            let expected = arrow_select::take::take(&lists, &indices, None).unwrap();
            assert_eq!(&pick(&lists, &rows).unwrap(), &expected, "{rows:?}");
        }
    }
}
