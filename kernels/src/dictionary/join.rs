//! Joining two dictionary arrays on their values.
//!
//! Equal values of the two dictionaries get one number, and the right rows are sorted by it. Each
//! left code then stands for a stretch of those rows, so no row is hashed: a set test finds the left
//! rows that have a match, and a lookup by code gives their partners.

use arrow_array::{Array, UInt32Array};
use arrow_schema::ArrowError;

use super::encoded::Encoded;
use super::values::Numbering;
use crate::aggregate::Groups;
use crate::codes::{Code, with_slice};
use crate::filter::{CodeSet, compact_codes, keep_set, lookup, remap, select};
use crate::memory::exclusive_prefix_sum;
use crate::sort::rows_from_starts;
use crate::{Codes, Indices, Isa, Mask};

/// Pairs are written this many at a time, wanted or not, so that a short stretch needs no loop.
const STEP: usize = 4;

/// The inner join: a left and a right row for each pair of rows with equal values, in the order of
/// the left rows. NULL matches nothing.
///
/// The two arrays may have different dictionaries and key types, but their values have one type. It is
/// fastest with the shorter array on the right.
pub fn join(
    isa: Isa,
    left: &dyn Array,
    right: &dyn Array,
) -> Result<(UInt32Array, UInt32Array), ArrowError> {
    let (left, right) = (Encoded::new(isa, left)?, Encoded::new(isa, right)?);
    let types = (left.values.data_type(), right.values.data_type());
    if types.0 != types.1 {
        let message = format!("cannot join values of type {} with {}", types.0, types.1);
        return Err(ArrowError::InvalidArgumentError(message));
    }
    let mut numbering = Numbering::new(isa, left.values.len() + right.values.len());
    let (right_ids, left_ids) = (numbering.assign(&right.values)?, numbering.assign(&left.values)?);

    // NULL keys on the right get a number that no value has. NULL values have their own.
    let null = left_ids.codes().bound();
    let mut right_ids = right_ids.into_vec();
    right_ids.push(null as u32);
    let ids = remap(isa, Codes::new(isa, &right_ids[..], null + 1)?, right.codes())?;
    let mut counts = vec![0; null + 1];
    Groups::new(isa, ids.codes()).count(&mut counts)?;
    let mut starts = counts.clone();
    exclusive_prefix_sum(&mut starts);
    // SAFETY: each number starts where the rows of those before it end.
    let mut sorted = unsafe { rows_from_starts(ids.codes(), starts.clone()) }?.into_vec();
    sorted.extend([0; STEP]);

    let (valid, mut stretches) = (left.valid_codes(), vec![(0, 0); left.codes().bound()]);
    for (code, id) in left_ids.as_slice().iter().enumerate().filter(|(code, _)| valid.get(*code)) {
        stretches[code] = (starts[*id as usize], counts[*id as usize]);
    }
    let found = CodeSet::new(isa, Mask::from_fn(stretches.len(), |code| stretches[code].1 > 0));
    let (mut mask, mut rows) = (Mask::all(left.codes().len()), Indices::default());
    keep_set(isa, left.codes(), &found, &mut mask)?;
    select(isa, &mask, &mut rows)?;
    let codes = compact_codes(isa, left.codes(), &mask)?;

    if stretches.iter().all(|(_, len)| *len <= 1) {
        let partners: Vec<_> = stretches.iter().map(|(start, _)| sorted[*start as usize]).collect();
        return Ok((rows.into_vec().into(), lookup(&partners, codes.codes())?.into()));
    }
    with_slice!(codes.codes(), |codes| pairs(rows.as_slice(), codes, &stretches, &sorted))
}

/// Pairs each of `rows` with its code's stretch of `sorted`, which has [`STEP`] rows to spare.
fn pairs<C: Code>(
    rows: &[u32],
    codes: &[C],
    stretches: &[(u32, u32)],
    sorted: &[u32],
) -> Result<(UInt32Array, UInt32Array), ArrowError> {
    let total: u64 = codes.iter().map(|code| u64::from(stretches[code.index()].1)).sum();
    let (mut left, mut right) = (Vec::new(), Vec::new());
    let room = usize::try_from(total).unwrap_or(usize::MAX).saturating_add(STEP);
    if left.try_reserve_exact(room).and(right.try_reserve_exact(room)).is_err() {
        return Err(ArrowError::MemoryError(format!("no room for a join's {total} pairs of rows")));
    }
    let (left_slots, right_slots) = (left.spare_capacity_mut(), right.spare_capacity_mut());
    let mut written = 0;
    for (row, code) in rows.iter().zip(codes) {
        let (start, len) = stretches[code.index()];
        let mut done = 0;
        while done < len as usize {
            let partners = &sorted[start as usize + done..][..STEP];
            left_slots[written + done..][..STEP].write_copy_of_slice(&[*row; STEP]);
            right_slots[written + done..][..STEP].write_copy_of_slice(partners);
            done += STEP;
        }
        written += len as usize;
    }
    // SAFETY: each stretch was written from where the last one ended.
    unsafe {
        left.set_len(written);
        right.set_len(written);
    }
    Ok((left.into(), right.into()))
}
