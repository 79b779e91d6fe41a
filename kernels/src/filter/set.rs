//! Tests of codes against a range or a set.
//!
//! A set is a bitmap with a bit for each code. If its members are consecutive, it is tested as a range.
//! A small one is held in vector registers, where a byte shuffle fetches the byte of each code of a
//! block at once. A large one takes a load for each row, and so is tested only on the rows still kept.

use std::ops::Range;

use crate::codes::{Code, with_slice};
use crate::error::{covers, same_length};
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Block, Lanes, block_of};
use crate::mask::Mask;
use crate::{Codes, Isa, Result};

/// The bytes of one table for [`Lanes::lookup`].
const PAGE_BYTES: usize = 256;
const PAGE_CODES: usize = PAGE_BYTES * 8;

/// A set of codes, prepared for [`keep_set`].
#[derive(Clone, Debug)]
pub struct CodeSet {
    members: Mask,
    /// From the least member to just past the greatest.
    span: Range<usize>,
    count: usize,
}

impl CodeSet {
    /// The codes that `members` keeps. Its length is the bound of the codes that can be tested.
    pub fn new(isa: Isa, members: Mask) -> Self {
        let words = members.words();
        let first = words.iter().position(|word| *word != 0);
        let last = words.iter().rposition(|word| *word != 0);
        let span = first.zip(last).map_or(0..0, |(first, last)| {
            first * BLOCK + words[first].trailing_zeros() as usize
                ..(last + 1) * BLOCK - words[last].leading_zeros() as usize
        });
        Self { count: members.count(isa), members, span }
    }

    /// One bit for each code.
    pub fn members(&self) -> &Mask {
        &self.members
    }

    /// How many members there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The codes from the least member to the greatest.
    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }
}

/// Keeps the rows whose code lies in `range`, by one unsigned comparison.
pub fn keep_range(isa: Isa, codes: Codes<'_>, range: Range<usize>, mask: &mut Mask) -> Result<()> {
    same_length(codes.len(), mask.len())?;
    with_slice!(codes, |slice| {
        let bound = codes.bound().min(values_of_width(slice));
        let range = range.start..range.end.min(bound);
        if range.is_empty() {
            mask.keep_none();
        } else if range.len() < bound {
            with_lanes!(isa, |lanes| range_test(lanes, slice, range, mask));
        }
    });
    Ok(())
}

/// Keeps the rows whose code is in `set`.
pub fn keep_set(isa: Isa, codes: Codes<'_>, set: &CodeSet, mask: &mut Mask) -> Result<()> {
    same_length(codes.len(), mask.len())?;
    covers(set.members.len(), codes.bound())?;
    if set.count == set.span.len() {
        return keep_range(isa, codes, set.span(), mask);
    }
    let words = &set.members.words()[..codes.bound().div_ceil(BLOCK)];
    // SAFETY: the words hold a bit for every code below the bound.
    with_slice!(codes, |codes| with_lanes!(isa, |lanes| unsafe {
        set_test(lanes, codes, words, mask)
    }));
    Ok(())
}

fn values_of_width<C>(_: &[C]) -> usize {
    1 << (8 * size_of::<C>())
}

#[inline(always)]
fn range_test<C: Code>(lanes: impl Lanes, codes: &[C], range: Range<usize>, mask: &mut Mask) {
    let (start, last) = (C::truncate(range.start as u32), C::truncate(range.len() as u32 - 1));
    mask.refine_blocks(
        lanes,
        codes,
        #[inline(always)]
        |_, block| {
            lanes.mask_where(
                #[inline(always)]
                |row| block[row].distance_from(start) <= last,
            )
        },
    );
}

/// # Safety
/// `set` has a bit for every code.
#[inline(always)]
unsafe fn set_test<L: Lanes, C: Code>(lanes: L, codes: &[C], set: &[u64], mask: &mut Mask) {
    let set: &[u8] = bytemuck::cast_slice(set);
    if set.len() > L::TABLE_BYTES {
        return mask.refine_kept(
            lanes,
            codes,
            // SAFETY: the caller's promise, and a set this long also has the padding's code 0.
            #[inline(always)]
            |block| unsafe { test_in_memory(lanes, block, set) },
        );
    }
    let mut pages = [[0; PAGE_BYTES]; 8];
    pages.as_flattened_mut()[..set.len()].copy_from_slice(set);
    let pages = &pages[..set.len().div_ceil(PAGE_BYTES)];
    mask.refine_blocks(
        lanes,
        codes,
        #[inline(always)]
        |_, block| test_in_registers(lanes, block, pages, set.len()),
    );
}

#[inline(always)]
fn bit_positions<L: Lanes, C: Code>(lanes: L, block: &Block<C>) -> L::Bytes {
    lanes.load(&block_of(
        #[inline(always)]
        |row| block[row].index() as u8 & 7,
    ))
}

#[inline(always)]
fn test_in_registers<C: Code>(
    lanes: impl Lanes,
    block: &Block<C>,
    pages: &[[u8; PAGE_BYTES]],
    bytes: usize,
) -> u64 {
    let positions = bit_positions(lanes, block);
    let indices = lanes.load(&block_of(
        #[inline(always)]
        |row| (block[row].index() >> 3) as u8,
    ));
    if let [page] = pages {
        return lanes.test_bits(lanes.lookup(page, bytes, indices), positions);
    }
    let page_of = block_of(
        #[inline(always)]
        |row| (block[row].index() / PAGE_CODES) as u8,
    );
    let mut members = 0;
    for (number, page) in pages.iter().enumerate() {
        let here = lanes.mask_where(
            #[inline(always)]
            |row| page_of[row] == number as u8,
        );
        members |= here & lanes.test_bits(lanes.lookup(page, PAGE_BYTES, indices), positions);
    }
    members
}

/// Loads are scalar, since a hardware gather is no faster on Zen 3, Zen 5 or Ice Lake.
///
/// # Safety
/// `set` has a bit for every code.
#[inline(always)]
unsafe fn test_in_memory<L: Lanes, C: Code>(lanes: L, block: &Block<C>, set: &[u8]) -> u64 {
    // The compiler cannot merge volatile reads into the load of a vector.
    let code = |row: usize| match L::LOADS_EACH_INDEX {
        // SAFETY: a reference is valid to read.
        true => unsafe { std::ptr::read_volatile(&block[row]) },
        false => block[row],
    };
    // SAFETY: the caller's promise.
    let byte_of = |row: usize| unsafe { *set.get_unchecked(code(row).index() / 8) };
    lanes.test_bits(lanes.load(&block_of(byte_of)), bit_positions(lanes, block))
}
