//! Counting few groups by the bits of their ids.
//!
//! A strip of ids is transposed into planes: one bitmap of the rows for each bit of an id. The rows
//! of a group are an AND of planes and their complements, and counting those takes three
//! instructions for each vector of bits. Comparing the ids would take two for each vector of bytes.

use std::hint::black_box;
use std::mem::MaybeUninit;

use super::ahead::ReadAhead;
use crate::codes::Code;
use crate::lanes::BLOCK;

/// The rows that are transposed together, which fill one cache line of each plane.
const TILE: usize = 512;
const TILES: usize = 16;
/// The planes of this many rows stay in the L1 cache.
pub(super) const STRIP: usize = TILES * TILE;
/// The low bits of an id, whose combinations are made once and serve all the higher ones.
const LOW_BITS: usize = 3;
const LOWS: usize = 1 << LOW_BITS;

/// A bit for each row of a tile, in an order that only needs to be the same for all planes.
type Line = [u64; 8];

/// For each value of an id's low bits, the rows of a strip that have it; and then the planes of the
/// higher bits.
#[repr(align(64))]
struct Bitmaps([[MaybeUninit<Line>; TILES]; LOWS + 8 - LOW_BITS]);

/// Adds each group's rows to its count. There are at most 256 groups.
#[inline(always)]
pub(super) fn count<C: Code>(ids: &[C], counts: &mut [u32], mut ahead: ReadAhead<'_>) {
    let high_bits = (counts.len().next_power_of_two().ilog2() as usize).saturating_sub(LOW_BITS);
    // Half of the next strip is asked for while this one is transposed, and half after that.
    let blocks_per_group = (STRIP / BLOCK / 2).div_ceil(counts.len());
    let mut bitmaps = Bitmaps([[MaybeUninit::uninit(); _]; _]);
    for strip in ids.chunks(STRIP) {
        // With no higher bits, most of a transposition is dead code.
        match high_bits {
            0 => transpose::<C, 0>(strip, &mut bitmaps, &mut ahead),
            _ => transpose::<C, { 8 - LOW_BITS }>(strip, &mut bitmaps, &mut ahead),
        }
        let tiles = strip.len().div_ceil(TILE);
        // SAFETY: each tile has a line in every bitmap that ids of this many bits need.
        let bitmap = |at: usize| unsafe { bitmaps.0[at][..tiles].assume_init_ref() }.as_flattened();
        for (first, counts) in (0..).step_by(LOWS).zip(counts.chunks_mut(LOWS)) {
            let mut high = [u64::MAX; STRIP / 64];
            for bit in 0..high_bits {
                for (word, plane) in high.iter_mut().zip(bitmap(LOWS + bit)) {
                    *word &= agreeing(*plane, first, LOW_BITS + bit);
                }
            }
            for (low, count) in counts.iter_mut().enumerate() {
                ahead.advance(blocks_per_group);
                *count = count.wrapping_add(common_bits(&high, bitmap(low)));
            }
        }
        // The rows that a short tile lacks were counted as group 0.
        counts[0] = counts[0].wrapping_sub((tiles * TILE - strip.len()) as u32);
    }
}

#[inline(always)]
fn common_bits(a: &[u64], b: &[u64]) -> u32 {
    let mut found = 0;
    for (a, b) in a.iter().zip(b) {
        found += u64::from((a & b).count_ones());
    }
    found as u32
}

/// From a word of the plane of `bit`, the rows that have that bit as `value` does.
#[inline(always)]
fn agreeing(plane: u64, value: usize, bit: usize) -> u64 {
    plane ^ (value as u64 >> bit & 1).wrapping_sub(1)
}

#[inline(always)]
fn transpose<C: Code, const HIGH_BITS: usize>(
    strip: &[C],
    bitmaps: &mut Bitmaps,
    ahead: &mut ReadAhead<'_>,
) {
    let (tiles, rest) = strip.as_chunks();
    let mut padded;
    let mut last = None;
    if !rest.is_empty() {
        padded = [C::truncate(0); TILE];
        padded[..rest.len()].copy_from_slice(rest);
        last = Some(&padded);
    }
    for (index, tile) in tiles.iter().chain(last).enumerate() {
        ahead.advance(TILE / BLOCK / 2);
        let mut bytes = [0; TILE];
        for (byte, id) in bytes.iter_mut().zip(tile) {
            *byte = id.index() as u8;
        }
        let mut planes: [Line; 8] = bytemuck::cast(bytes);
        exchange::<4>(&mut planes, 0x0F0F_0F0F_0F0F_0F0F);
        exchange::<2>(&mut planes, 0x3333_3333_3333_3333);
        exchange::<1>(&mut planes, 0x5555_5555_5555_5555);
        for value in 0..LOWS {
            let mut line = [0; 8];
            for (word, slot) in line.iter_mut().enumerate() {
                let agrees = |bit: usize| agreeing(planes[bit][word], value, bit);
                *slot = agrees(0) & agrees(1) & agrees(2);
            }
            bitmaps.0[value][index].write(line);
        }
        for bit in 0..HIGH_BITS {
            bitmaps.0[LOWS + bit][index].write(planes[LOW_BITS + bit]);
        }
        // Else the compiler vectorizes across tiles, with gathers.
        black_box(&mut *bitmaps);
    }
}

/// Each line takes the `low` bits of the one that is `APART` after it, and gives it its other bits.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "with lines outermost, AVX-512 gathers across them")]
fn exchange<const APART: usize>(lines: &mut [Line; 8], low: u64) {
    for word in 0..8 {
        for first in 0..8 {
            if first & APART == 0 {
                let (a, b) = (lines[first][word], lines[first + APART][word]);
                lines[first][word] = a & low | b << APART & !low;
                lines[first + APART][word] = a >> APART & low | b & !low;
            }
        }
    }
}
