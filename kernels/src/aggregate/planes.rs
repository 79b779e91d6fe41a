//! Counting few groups by the bits of their ids.
//!
//! A strip of ids is transposed into planes: one bitmap of the rows for each bit of an id. The rows
//! of a group are an AND of planes and their complements, and counting those takes three
//! instructions for each vector of bits. Comparing the ids would take two for each vector of bytes.
//!
//! Every innermost loop goes through the words of whole bitmaps. Given a loop across bitmaps, the
//! compiler vectorizes that one, with gathers and scatters that take longer than all the rest.

use std::mem::MaybeUninit;

use super::ahead::ReadAhead;
use crate::codes::Code;
use crate::lanes::BLOCK;
use crate::memory::{initialised, write_all};

/// The planes of this many rows stay in the L1 cache.
pub(super) const STRIP: usize = 8192;
/// A strip is padded to a multiple of this many rows, so that its bitmaps are whole vectors.
const TILE: usize = 512;
/// The low bits of an id, whose combinations are made once and serve all the higher ones.
const LOW_BITS: usize = 3;
const LOWS: usize = 1 << LOW_BITS;

/// Bitmaps with a bit for each row of a strip, in an order that only needs to be the same for all.
#[repr(align(64))]
struct Bitmaps<const N: usize>([[MaybeUninit<u64>; STRIP / 64]; N]);

impl<const N: usize> Bitmaps<N> {
    const UNINIT: Self = Self([[MaybeUninit::uninit(); _]; _]);
}

/// Adds each group's rows to its count. There are at most 256 groups.
#[inline(always)]
pub(super) fn count<C: Code>(ids: &[C], counts: &mut [u32], mut ahead: ReadAhead<'_>) {
    let bits = counts.len().next_power_of_two().ilog2() as usize;
    let blocks_per_group = (STRIP / BLOCK).div_ceil(counts.len());
    let mut bytes = [MaybeUninit::uninit(); STRIP];
    let (mut planes, mut lows) = (Bitmaps::<8>::UNINIT, Bitmaps::<LOWS>::UNINIT);
    for strip in ids.chunks(STRIP) {
        let bytes = tiles_of_bytes(strip, &mut bytes);
        // The padding will be counted as group 0.
        counts[0] = counts[0].wrapping_sub((bytes.len() - strip.len()) as u32);
        // With no higher bits, most of a transposition is dead code.
        let planes = match bits {
            ..=LOW_BITS => transpose::<LOW_BITS>(bytes, &mut planes),
            _ => transpose::<8>(bytes, &mut planes),
        };
        let mut with_low: [&[u64]; LOWS] = [&[]; _];
        for (low, room) in lows.0.iter_mut().enumerate().take(counts.len()) {
            let words = planes[0].iter().zip(planes[1]).zip(planes[2]).map(|((a, b), c)| {
                agreeing(*a, low, 0) & agreeing(*b, low, 1) & agreeing(*c, low, 2)
            });
            with_low[low] = initialised(room, words);
        }
        for (first, counts) in (0..).step_by(LOWS).zip(counts.chunks_mut(LOWS)) {
            let mut high = [u64::MAX; STRIP / 64];
            for (bit, plane) in planes.iter().enumerate().take(bits).skip(LOW_BITS) {
                for (word, plane) in high.iter_mut().zip(*plane) {
                    *word &= agreeing(*plane, first, bit);
                }
            }
            for (count, low) in counts.iter_mut().zip(with_low) {
                ahead.advance(blocks_per_group);
                *count = count.wrapping_add(common_bits(&high, low));
            }
        }
    }
}

/// The ids as bytes, padded with zeros to whole tiles. They are copied only if they are not yet so.
#[inline(always)]
fn tiles_of_bytes<'a, C: Code>(ids: &'a [C], room: &'a mut [MaybeUninit<u8>; STRIP]) -> &'a [u8] {
    let room = &mut room[..ids.len().next_multiple_of(TILE)];
    if size_of::<C>() == 1 && ids.len() == room.len() {
        return bytemuck::cast_slice(ids);
    }
    let len = write_all(room, ids.iter().map(|id| id.index() as u8));
    room[len..].fill(MaybeUninit::new(0));
    // SAFETY: the ids and the zeros fill it.
    unsafe { room.assume_init_ref() }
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

/// The planes of the lowest `BITS` bits of whole tiles of ids. The others are empty.
#[inline(always)]
fn transpose<'a, const BITS: usize>(ids: &[u8], room: &'a mut Bitmaps<8>) -> [&'a [u64]; 8] {
    let (eights, len) = (ids.as_chunks().0, ids.len().min(STRIP) / TILE * (TILE / 64));
    let parts: [&[[u8; 8]]; 8] = std::array::from_fn(|part| &eights[part * len..][..len]);
    for word in 0..len {
        let mut words = [0; 8];
        for (own, part) in words.iter_mut().zip(parts) {
            *own = u64::from_le_bytes(part[word]);
        }
        exchange::<4>(&mut words, 0x0F0F_0F0F_0F0F_0F0F);
        exchange::<2>(&mut words, 0x3333_3333_3333_3333);
        exchange::<1>(&mut words, 0x5555_5555_5555_5555);
        for (plane, own) in room.0[..BITS].iter_mut().zip(words) {
            plane[word].write(own);
        }
    }
    // SAFETY: the loop has written so many words of so many planes.
    std::array::from_fn(|bit| unsafe {
        room.0[bit][..if bit < BITS { len } else { 0 }].assume_init_ref()
    })
}

/// Each word takes the `low` bits of the one that is `APART` after it, and gives it its other bits.
#[inline(always)]
fn exchange<const APART: usize>(words: &mut [u64; 8], low: u64) {
    for first in 0..8 {
        if first & APART == 0 {
            let (a, b) = (words[first], words[first + APART]);
            words[first] = a & low | b << APART & !low;
            words[first + APART] = a >> APART & low | b & !low;
        }
    }
}
