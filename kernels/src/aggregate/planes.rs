//! Counting few groups by the bits of their ids.
//!
//! A strip of ids is transposed into planes: one bitmap of the rows for each bit of an id. The rows
//! of a group are an AND of planes and their complements, and counting those takes three
//! instructions for each vector of bits. Comparing the ids would take two for each vector of bytes.

use std::hint::black_box;

use super::ahead::ReadAhead;
use crate::codes::Code;
use crate::lanes::BLOCK;

/// The rows that are transposed together, which fill one cache line of each plane.
const TILE: usize = 512;
/// The planes of this many rows stay in the L1 cache.
pub(super) const STRIP: usize = 16 * TILE;
/// The low bits of an id, whose combinations are made once and serve all the higher ones.
const LOW_BITS: usize = 3;

/// A bit for each row of a strip, in an order that only needs to be the same for all planes.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Bitmap([u64; STRIP / 64]);

/// Adds each group's rows to its count. There are at most 256 groups.
#[inline(always)]
pub(super) fn count<C: Code>(ids: &[C], counts: &mut [u32], mut ahead: ReadAhead<'_>) {
    let bits = counts.len().next_power_of_two().ilog2() as usize;
    // Half of the next strip is asked for while this one is transposed, and half after that.
    let blocks_per_group = (STRIP / BLOCK / 2).div_ceil(counts.len());
    for strip in ids.chunks(STRIP) {
        let mut planes = [Bitmap([0; _]); 8];
        transpose(strip, &mut planes, &mut ahead);
        let mut lows = [Bitmap([0; _]); 1 << LOW_BITS];
        for word in 0..STRIP / 64 {
            for (value, low) in lows.iter_mut().enumerate() {
                let agrees = |bit: usize| agreeing(planes[bit].0[word], value, bit);
                low.0[word] = agrees(0) & agrees(1) & agrees(2);
            }
        }
        for (first, counts) in (0..).step_by(lows.len()).zip(counts.chunks_mut(lows.len())) {
            let mut high = Bitmap([u64::MAX; _]);
            for (bit, plane) in planes[..bits].iter().enumerate().skip(LOW_BITS) {
                for (word, plane) in high.0.iter_mut().zip(&plane.0) {
                    *word &= agreeing(*plane, first, bit);
                }
            }
            for (count, low) in counts.iter_mut().zip(&lows) {
                ahead.advance(blocks_per_group);
                let mut found = 0;
                for (high, low) in high.0.iter().zip(&low.0) {
                    found += u64::from((high & low).count_ones());
                }
                *count = count.wrapping_add(found as u32);
            }
        }
        // The rows that a short strip lacks were counted as group 0.
        counts[0] = counts[0].wrapping_sub((STRIP - strip.len()) as u32);
    }
}

/// From a word of the plane of `bit`, the rows that have that bit as `value` does.
#[inline(always)]
fn agreeing(plane: u64, value: usize, bit: usize) -> u64 {
    plane ^ (value as u64 >> bit & 1).wrapping_sub(1)
}

#[inline(always)]
fn transpose<C: Code>(strip: &[C], planes: &mut [Bitmap; 8], ahead: &mut ReadAhead<'_>) {
    let (tiles, rest) = strip.as_chunks();
    let padded = (!rest.is_empty()).then(|| {
        let mut tile = [C::truncate(0); TILE];
        tile[..rest.len()].copy_from_slice(rest);
        tile
    });
    for (index, tile) in tiles.iter().chain(&padded).enumerate() {
        ahead.advance(TILE / BLOCK / 2);
        let mut bytes = [0; TILE];
        for (byte, id) in bytes.iter_mut().zip(tile) {
            *byte = id.index() as u8;
        }
        let mut lines = bytemuck::cast(bytes);
        exchange::<4>(&mut lines, 0x0F0F_0F0F_0F0F_0F0F);
        exchange::<2>(&mut lines, 0x3333_3333_3333_3333);
        exchange::<1>(&mut lines, 0x5555_5555_5555_5555);
        for (plane, line) in planes.iter_mut().zip(&lines) {
            plane.0[8 * index..][..8].copy_from_slice(line);
        }
        // Else the compiler vectorizes across tiles, with gathers.
        black_box(&mut *planes);
    }
}

/// Each line takes the `low` bits of the one that is `APART` after it, and gives it its other bits.
#[inline(always)]
fn exchange<const APART: usize>(lines: &mut [[u64; 8]; 8], low: u64) {
    for pair in lines.chunks_exact_mut(2 * APART) {
        let (first, second) = pair.split_at_mut(APART);
        for (a, b) in first.as_flattened_mut().iter_mut().zip(second.as_flattened_mut()) {
            (*a, *b) = (*a & low | *b << APART & !low, *a >> APART & low | *b & !low);
        }
    }
}
