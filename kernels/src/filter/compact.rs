//! Stream compaction: from a mask to the kept rows' numbers or values.
//!
//! Each block's kept values are moved to its front, by a vector compress or shuffle, or one set bit
//! at a time if few are kept. That may write a whole block whatever it keeps, and the next block
//! overwrites the surplus. So the result has a block to spare, and there is no branch for each row.

use std::mem::MaybeUninit;

use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use bytemuck::Pod;

use crate::codes::with_slice;
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Block, Blocks, Lanes, Scalar, block_of, compress_bits};
use crate::mask::{Mask, live_words, set_bits};
use crate::{CodeBuffer, Codes, Indices, Isa, Result, Scratch};

/// Whether so few rows are kept that finding each bit beats compressing every block. For `u32` on
/// Zen 5, they meet at one row in 24 with AVX-512 and one in 16 with AVX2.
fn is_sparse<T>(kept: usize, rows: usize) -> bool {
    const SPARSE: usize = 96;
    kept <= rows * size_of::<T>() / SPARSE
}

/// Lists the kept rows, in order.
pub fn select(isa: Isa, mask: &Mask, rows: &mut Indices) -> Result<()> {
    fits_u32("a mask's length", mask.len())?;
    let kept = mask.count(isa);
    // SAFETY: only the positions of set bits are kept, and a mask has none past its length.
    let out = unsafe { rows.reset(mask.len()) };
    let sparse = is_sparse::<u32>(kept, mask.len());
    out.reserve(kept + BLOCK);
    // SAFETY: either way of compressing writes a row for each set bit.
    with_lanes!(isa, |lanes| unsafe {
        let written = write_kept(
            lanes,
            mask,
            out.spare_capacity_mut(),
            #[inline(always)]
            move |index, word, slots| {
                let row = |row: usize| ((index * BLOCK) | row) as u32;
                if sparse {
                    compress_bits(row, word, slots)
                } else {
                    lanes.compress(&block_of(row), word, slots)
                }
            },
        );
        out.set_len(written);
    });
    Ok(())
}

/// The values of the kept rows.
pub fn compact<T: Pod>(isa: Isa, values: &[T], mask: &Mask) -> Result<Vec<T>> {
    same_length(values.len(), mask.len())?;
    let kept = mask.count(isa);
    let mut out = Vec::with_capacity(kept + BLOCK);
    let written = write_compacted(isa, values, (mask, kept), out.spare_capacity_mut());
    // SAFETY: that many slots were written.
    unsafe { out.set_len(written) };
    Ok(out)
}

/// [`compact`], in the memory of `scratch`.
pub fn compact_in<T: Pod + ArrowNativeType>(
    scratch: Scratch<'_>,
    values: &[T],
    mask: &Mask,
) -> Result<ScalarBuffer<T>> {
    same_length(values.len(), mask.len())?;
    let (isa, kept) = (scratch.isa, mask.count(scratch.isa));
    // SAFETY: `write_compacted` says how many slots it has written.
    Ok(unsafe {
        scratch.write(kept + BLOCK, |out| write_compacted(isa, values, (mask, kept), out))
    })
}

/// `out` has a block more than the `kept` slots that this fills.
fn write_compacted<T: Pod>(
    isa: Isa,
    values: &[T],
    (mask, kept): (&Mask, usize),
    out: &mut [MaybeUninit<T>],
) -> usize {
    let (blocks, sparse) = (Blocks::new(values), is_sparse::<T>(kept, values.len()));
    // SAFETY: `compress` writes a value for each set bit.
    with_lanes!(isa, |lanes| unsafe {
        write_kept(
            lanes,
            mask,
            out,
            #[inline(always)]
            |index, word, slots| {
                let block = blocks.get(index);
                if sparse {
                    return Scalar.compress(block, word, slots);
                }
                blocks.prefetch_after(index);
                if word == u64::MAX {
                    slots.write_copy_of_slice(block);
                } else {
                    lanes.compress(block, word, slots)
                }
            },
        )
    })
}

/// The codes of the kept rows, in the same width and under the same bound.
pub fn compact_codes<'a>(
    scratch: impl Into<Scratch<'a>>,
    codes: Codes<'_>,
    mask: &Mask,
) -> Result<CodeBuffer> {
    compact_codes_in(scratch.into(), codes, mask)
}

fn compact_codes_in(scratch: Scratch<'_>, codes: Codes<'_>, mask: &Mask) -> Result<CodeBuffer> {
    with_slice!(codes, |slice| {
        let kept = compact_in(scratch, slice, mask)?;
        // SAFETY: these are some of the codes that were below the bound.
        Ok(unsafe { CodeBuffer::new_unchecked(kept, codes.bound()) })
    })
}

/// The bits of the kept rows. This visits only those that are clear, as few of a validity bitmap are.
pub fn compact_bits(isa: Isa, bits: &Mask, mask: &Mask) -> Result<Mask> {
    let mut out = Mask::default();
    compact_bits_into(isa, bits, mask, &mut out).map(|()| out)
}

/// [`compact_bits`], into the caller's mask.
pub fn compact_bits_into(isa: Isa, bits: &Mask, mask: &Mask, out: &mut Mask) -> Result<()> {
    same_length(bits.len(), mask.len())?;
    out.reset(mask.count(isa));
    with_lanes!(isa, |_| {
        let mut written = 0;
        for (bits, kept) in bits.words().iter().zip(mask.words()) {
            for row in set_bits(!bits & kept) {
                out.set(written + (kept & !(u64::MAX << row)).count_ones() as usize, false);
            }
            written += kept.count_ones() as usize;
        }
    });
    Ok(())
}

/// Has `write(block's index, its word, slots)` fill the next of `spare`, for each block that keeps a
/// row, and says how many slots it filled.
///
/// # Safety
/// `write` initialises as many slots from the front as the word has set bits.
#[inline(always)]
unsafe fn write_kept<T>(
    lanes: impl Lanes,
    mask: &Mask,
    spare: &mut [MaybeUninit<T>],
    write: impl Fn(usize, u64, &mut Block<MaybeUninit<T>>),
) -> usize {
    let mut written = 0;
    for (chunk, words) in mask.words().chunks(BLOCK).enumerate() {
        for index in set_bits(live_words(lanes, words)) {
            let Some(slots) = spare[written..].first_chunk_mut() else { break };
            write(chunk * BLOCK + index, words[index], slots);
            written += words[index].count_ones() as usize;
        }
    }
    written
}
