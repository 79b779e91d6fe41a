//! Parquet's hybrid of run-length encoding and bit packing.
//!
//! A run starts with a varint. If that is even, the run repeats one value. If it is odd, the run is
//! groups of eight values, packed from the lowest bit of each byte.
//!
//! Unpacking needs no table for each width. A word is loaded at the bit where its values start, and
//! its fields are moved apart by halves: four and four into the two 32-bit lanes, then two and two,
//! then one and one. Each step is two masks and two shifts by the same count in every word, so a
//! vector does them for several words at once.

use std::mem::MaybeUninit;

use crate::codes::{Code, with_width};
use crate::error::fits_u32;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Block};
use crate::{CodeBuffer, Error, Result, Scratch};

/// Two wider values, and the bits before them in their first byte, may not fit a word.
const WIDEST: u32 = 30;
/// The most bytes that the loads for one block reach.
const BLOCK_BYTES: usize = 8 * 32 + 8;

enum Run {
    Repeated(u32),
    /// The position of its first byte.
    Packed(usize),
}

/// The run at `position` and its length. `position` moves on to the next.
#[inline(always)]
fn next_run(bytes: &[u8], position: &mut usize, width: usize) -> Option<(Run, usize)> {
    let mut header = 0_usize;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *bytes.get(*position)?;
        (header, *position) = (header | usize::from(byte & 0x7f) << shift, *position + 1);
        if byte < 0x80 {
            break;
        }
    }
    let (start, count) = (*position, header >> 1);
    if header & 1 == 1 {
        *position = start.saturating_add(count.saturating_mul(width));
        return Some((Run::Packed(start), count.saturating_mul(8)));
    }
    *position += width.div_ceil(8);
    let value = bytes.get(start..*position)?.iter().rfold(0, |all, it| all << 8 | u32::from(*it));
    (u64::from(value) >> width == 0).then_some((Run::Repeated(value), count))
}

/// The one value that the first `len` all have, if the first run shows that. A width that
/// [`unpack`] refuses gives none.
pub fn repeated(bytes: &[u8], width: u32, len: usize) -> Option<u32> {
    let width = (width <= WIDEST).then_some(width as usize)?;
    match next_run(bytes, &mut 0, width)? {
        (Run::Repeated(value), count) if count >= len => Some(value),
        _ => None,
    }
}

/// The first `len` values of `width` bits each, which must all be below `bound`.
pub fn unpack(
    scratch: Scratch<'_>,
    bytes: &[u8],
    width: u32,
    len: usize,
    bound: usize,
) -> Result<CodeBuffer> {
    if width > WIDEST {
        return Err(Error::TooLarge { what: "a packed code", bits: WIDEST });
    }
    fits_u32("a page's rows", len)?;
    let (width, mut written) = (width as usize, 0);
    with_width!(bound.max(1 << width), |Narrow| {
        // SAFETY: `unpack_runs` says how many slots it has written.
        let codes = unsafe {
            scratch.write::<Narrow>(len + BLOCK, |slots| {
                written = with_lanes!(scratch.isa, |_| unpack_runs(bytes, width, len, slots));
                written
            })
        };
        if written < len {
            return Err(Error::Truncated { values: len });
        }
        // SAFETY: every value has at most `width` bits.
        unsafe { CodeBuffer::new_unchecked(codes, 1 << width) }.with_bound(scratch.isa, bound)
    })
}

/// Writes up to `len` values, in whole blocks, and says how many. `slots` has a block to spare.
#[inline(always)]
fn unpack_runs<C: Code>(
    bytes: &[u8],
    width: usize,
    len: usize,
    slots: &mut [MaybeUninit<C>],
) -> usize {
    let (mut position, mut written) = (0, 0);
    while written < len
        && let Some((run, count)) = next_run(bytes, &mut position, width)
    {
        let count = count.min(len - written);
        let blocks = &mut slots[written..].as_chunks_mut::<BLOCK>().0[..count.div_ceil(BLOCK)];
        match run {
            Run::Repeated(value) => {
                for block in blocks {
                    *block = [MaybeUninit::new(C::truncate(value)); BLOCK];
                }
            }
            // Some writers leave out the padding of the last group.
            Run::Packed(start) if bytes.len() - start < (count * width).div_ceil(8) => break,
            Run::Packed(start) => {
                for (index, block) in blocks.iter_mut().enumerate() {
                    let rest = &bytes[start + index * 8 * width..];
                    let mut padded;
                    let packed = match rest.first_chunk() {
                        Some(packed) => packed,
                        None => {
                            padded = [0; BLOCK_BYTES];
                            padded[..rest.len()].copy_from_slice(rest);
                            &padded
                        }
                    };
                    unpack_block(packed, width, block);
                }
            }
        }
        written += count;
    }
    written
}

#[inline(always)]
fn unpack_block<C: Code>(bytes: &[u8; BLOCK_BYTES], width: usize, out: &mut Block<MaybeUninit<C>>) {
    let (fields, width) = (8 / size_of::<C>(), width.min(8 * size_of::<C>()));
    let mut words = [0_u64; BLOCK / 2];
    let words = &mut words[..BLOCK / fields];
    for (index, word) in words.iter_mut().enumerate() {
        let bit = index * fields * width;
        // Eight values take whole bytes, which the compiler does not see by itself.
        let (byte, shift) = if fields == 8 { (index * width, 0) } else { (bit / 8, bit % 8) };
        *word = bytemuck::pod_read_unaligned::<u64>(&bytes[byte..byte + 8]) >> shift;
    }
    for (half, lane, ones) in [(2, 32, 1), (4, 16, 1 | 1 << 32), (8, 8, 0x0001_0001_0001_0001)] {
        if fields >= half {
            let bits = fields / half * width;
            let low = ((1_u64 << bits) - 1) * ones;
            for word in words.iter_mut() {
                *word = *word & low | (*word >> bits & low) << lane;
            }
        }
    }
    out.write_copy_of_slice(bytemuck::cast_slice(words));
}
