//! Moving the values that are not NULL to their rows: the opposite of compacting.
//!
//! NULLs are mostly few. So a whole block is copied, and copied again from one place later after each
//! NULL in it, which is a few vector moves and no loop over rows.

use std::mem::MaybeUninit;

use arrow_buffer::{ArrowNativeType, ScalarBuffer};

use crate::codes::{Code, with_slice, with_width};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::lanes::BLOCK;
use crate::mask::set_bits;
use crate::{CodeBuffer, Codes, Mask, Result, Scratch};

/// A block's rows are moved one by one if its NULLs, times the bytes of a value, are more than this.
const MOST_COPIES: usize = 24;

/// The next of `values` for each row that `valid` keeps, and `null` for each other row.
pub fn spread<T: ArrowNativeType>(
    scratch: Scratch<'_>,
    values: &[T],
    valid: &Mask,
    null: T,
) -> Result<ScalarBuffer<T>> {
    same_length(values.len(), valid.count(scratch.isa))?;
    // SAFETY: a block of slots is written for each word of the mask.
    Ok(unsafe {
        scratch.write((valid.words().len() + 1) * BLOCK, |slots| {
            with_lanes!(scratch.isa, |_| spread_blocks(values, valid.words(), null, slots));
            valid.len()
        })
    })
}

/// [`spread`] for codes, of which none is above `null`.
pub fn spread_codes(
    scratch: Scratch<'_>,
    codes: Codes<'_>,
    valid: &Mask,
    null: usize,
) -> Result<CodeBuffer> {
    let bound = fits_u32("a code", null.saturating_add(1))? as usize;
    let mut codes = codes.with_bound(scratch.isa, bound)?;
    let resized;
    if with_slice!(codes, |slice| width_of(slice)) < with_width!(bound, |Wide| size_of::<Wide>()) {
        resized = CodeBuffer::narrowed(scratch, codes);
        codes = resized.codes();
    }
    with_slice!(codes, |slice| {
        let rows = spread(scratch, slice, valid, Code::truncate(null as u32))?;
        // SAFETY: each is `null`, or one of the codes, and the bound is above both.
        Ok(unsafe { CodeBuffer::new_unchecked(rows, bound) })
    })
}

fn width_of<C>(_: &[C]) -> usize {
    size_of::<C>()
}

#[inline(always)]
fn spread_blocks<T: Copy>(mut values: &[T], words: &[u64], null: T, slots: &mut [MaybeUninit<T>]) {
    for (index, word) in words.iter().enumerate() {
        let slots = &mut slots[index * BLOCK..][..2 * BLOCK];
        let is_few = word.count_zeros() as usize * size_of::<T>() <= MOST_COPIES;
        match values.first_chunk::<{ 2 * BLOCK }>() {
            Some(values) if is_few => {
                slots[..BLOCK].write_copy_of_slice(&values[..BLOCK]);
                for (earlier, row) in set_bits(!word).enumerate() {
                    let (row, next) = (row % BLOCK, (row - earlier) % BLOCK);
                    slots[row].write(null);
                    slots[row + 1..][..BLOCK].write_copy_of_slice(&values[next..][..BLOCK]);
                }
            }
            _ => {
                slots[..BLOCK].fill(MaybeUninit::new(null));
                for (row, value) in set_bits(*word).zip(values) {
                    slots[row % BLOCK].write(*value);
                }
            }
        }
        values = &values[word.count_ones() as usize..];
    }
}
