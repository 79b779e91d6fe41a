//! From a mask to the kept rows' numbers or values.

use std::mem::MaybeUninit;

use bytemuck::Pod;

use super::mask::{Mask, live_words, set_bits};
use crate::codes::with_slice;
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Block, Blocks, Lanes, block_of};
use crate::{CodeBuffer, Codes, Indices, Isa, Result};

/// With at most one row in this many kept, finding each bit beats compressing every block.
const SPARSE: usize = 16;

/// Lists the kept rows, in order.
pub fn select(isa: Isa, mask: &Mask, rows: &mut Indices) -> Result<()> {
    fits_u32("a mask's length", mask.len())?;
    let kept = mask.count(isa);
    // SAFETY: only the positions of set bits are kept, and a mask has none past its length.
    let out = unsafe { rows.reset(mask.len()) };
    let first_row = |index: usize| (index * BLOCK) as u32;
    with_lanes!(isa, |lanes| if kept <= mask.len() / SPARSE {
        // SAFETY: the loop writes a row for each set bit.
        unsafe {
            append_kept(
                lanes,
                (mask, kept),
                out,
                #[inline(always)]
                |index, mut word, slots| {
                    // Four at a time, wanted or not, makes the loop's end easy to predict.
                    for four in slots.as_chunks_mut::<4>().0 {
                        for slot in four {
                            slot.write(first_row(index).wrapping_add(word.trailing_zeros()));
                            word &= word.wrapping_sub(1);
                        }
                        if word == 0 {
                            break;
                        }
                    }
                },
            );
        }
    } else {
        // SAFETY: `compress` writes a row for each set bit.
        unsafe {
            append_kept(
                lanes,
                (mask, kept),
                out,
                #[inline(always)]
                |index, word, slots| {
                    lanes.compress(&block_of(|row| first_row(index) | row as u32), word, slots)
                },
            );
        }
    });
    Ok(())
}

/// The values of the kept rows.
pub fn compact<T: Pod>(isa: Isa, values: &[T], mask: &Mask) -> Result<Vec<T>> {
    same_length(values.len(), mask.len())?;
    let (blocks, kept, mut out) = (Blocks::new(values), mask.count(isa), Vec::new());
    // SAFETY: `compress` writes a value for each set bit.
    with_lanes!(isa, |lanes| unsafe {
        append_kept(
            lanes,
            (mask, kept),
            &mut out,
            #[inline(always)]
            |index, word, slots| lanes.compress(blocks.get(index), word, slots),
        );
    });
    Ok(out)
}

/// The codes of the kept rows, in the same width and under the same bound.
pub fn compact_codes(isa: Isa, codes: Codes<'_>, mask: &Mask) -> Result<CodeBuffer> {
    with_slice!(codes, |slice| {
        let kept = compact(isa, slice, mask)?;
        // SAFETY: these are some of the codes that were below the bound.
        Ok(unsafe { CodeBuffer::new_unchecked(kept, codes.bound()) })
    })
}

/// Has `write(block's index, its word, slots)` fill the next slots of the empty `out`, for each
/// block that keeps a row. `kept` is the mask's count.
///
/// # Safety
/// `write` initialises as many slots from the front as the word has set bits.
#[inline(always)]
unsafe fn append_kept<T>(
    lanes: impl Lanes,
    (mask, kept): (&Mask, usize),
    out: &mut Vec<T>,
    write: impl Fn(usize, u64, &mut Block<MaybeUninit<T>>),
) {
    out.reserve(kept + BLOCK);
    let spare = out.spare_capacity_mut();
    let mut written = 0;
    for (chunk, words) in mask.words().chunks(BLOCK).enumerate() {
        for index in set_bits(live_words(lanes, words)) {
            let Some(slots) = spare[written..].first_chunk_mut() else { break };
            write(chunk * BLOCK + index, words[index], slots);
            written += words[index].count_ones() as usize;
        }
    }
    // SAFETY: by the caller's promise, the first `written` slots are initialised.
    unsafe { out.set_len(written) };
}
