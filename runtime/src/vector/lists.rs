//! Picking and flattening the rows of lists.
//!
//! Most arrays are short, and no branch predictor can guess their lengths. A copy or a loop for
//! each row, as in Arrow's `filter`, therefore costs far more than the elements do.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_buffer::OffsetBuffer;
use arrow_schema::DataType;
use sigla_kernels::Codes;
use sigla_kernels::filter::lookup;

use super::Vector;
use crate::{Error, Result};

/// How many values are written at once, wanted or not.
const STRIDE: usize = 8;
/// About the most elements that a column of a batch gets by repeating rows.
const REPEATED_ELEMENTS: usize = 1 << 20;
/// A batch may have this many rows anyway, so that one long array does not slow all the others much.
const FEWEST_ROWS: usize = 16;

/// How many rows a batch may have that repeats rows of these columns, as a join's does.
///
/// A string is shared, but an array is copied for each row, and a batch in hand is outside the memory
/// budget. A full one of long arrays would take many gigabytes.
pub(crate) fn repeatable_rows<'a>(columns: impl IntoIterator<Item = &'a Vector>) -> usize {
    let widths = columns.into_iter().map(|column| match column {
        Vector::Plain(array) | Vector::CodedLists { lists: array, .. } => most_elements(array),
        _ => 1,
    });
    let widest = widths.max().filter(|widest| *widest > 1);
    widest.map_or(usize::MAX, |widest| (REPEATED_ELEMENTS / widest).max(FEWEST_ROWS))
}

/// A bound on the values in one row.
fn most_elements(array: &dyn Array) -> usize {
    let within = |offsets: &OffsetBuffer<i32>, elements: &dyn Array| {
        offsets.lengths().max().unwrap_or(0).saturating_mul(most_elements(elements))
    };
    match array.data_type() {
        DataType::List(_) => within(array.as_list().offsets(), array.as_list::<i32>().values()),
        DataType::Map(..) => within(array.as_map().offsets(), array.as_map().entries()),
        DataType::Struct(_) => {
            let parts = array.as_struct().columns().iter();
            parts.map(|part| most_elements(part)).fold(0, usize::saturating_add)
        }
        _ => 1,
    }
}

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
