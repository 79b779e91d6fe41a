//! Which strings contain a needle.
//!
//! Strings mostly lie one after another in their buffer, so a stretch of them is searched as one
//! text, and each hit is then placed among the rows. The search tests 64 positions at a time for the
//! needle's first, middle and last bytes, and compares the whole only where all three match. Short
//! strings lie in their views, which are searched in the same way.

use std::ops::Range;

use arrow_array::types::ByteViewType;
use arrow_array::{Array, GenericByteViewArray};
use arrow_buffer::Buffer;
use memchr::memmem::Finder;

use super::view::{self, INLINE_BYTES, PREFETCH_ROWS};
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Block, Lanes};
use crate::prefetch::prefetch_to_l2;
use crate::{Isa, Mask};

/// Strings this close count as consecutive: Parquet puts lengths and short strings between.
const GAP: usize = 64;
/// A stretch's views are still in the L1 cache when its hits are placed.
const STRETCH_ROWS: usize = 256;
/// The CPU's own prefetching stops at each page, and while hits are placed.
const PREFETCH_BYTES: usize = 2048;

/// The rows whose bytes contain `needle`. A NULL's bit means nothing.
pub fn contains<T: ByteViewType>(
    isa: Isa,
    strings: &GenericByteViewArray<T>,
    needle: &[u8],
) -> Mask {
    if !(1..=BLOCK).contains(&needle.len()) {
        // Comparing a long needle at each position could take quadratic time.
        let finder = Finder::new(needle);
        return strings.bytes_iter().map(|text| finder.find(text).is_some()).collect();
    }
    let (views, buffers) = (&strings.views()[..], strings.data_buffers());
    let mut found = Mask::none(strings.len());
    with_lanes!(isa, |lanes| {
        if in_long_strings(lanes, (views, buffers), needle, &mut found) {
            in_short_strings(lanes, views, needle, &mut found);
        }
    });
    found
}

/// Says whether some short string has room for the needle.
#[inline(always)]
fn in_long_strings(
    lanes: impl Lanes,
    (views, buffers): (&[u128], &[Buffer]),
    needle: &[u8],
    found: &mut Mask,
) -> bool {
    let (mut next, mut has_short) = (0, false);
    while let Some(first) = views.get(next) {
        let (mut row, (buffer, start)) = (next, view::place(*first));
        let mut end = start;
        for own in &views[row..views.len().min(row + STRETCH_ROWS)] {
            let (len, (own_buffer, offset)) = (view::len(*own), view::place(*own));
            if len <= INLINE_BYTES {
                has_short |= len >= needle.len();
            } else if own_buffer == buffer && offset.wrapping_sub(end) <= GAP {
                end = offset + len;
            } else {
                break;
            }
            next += 1;
        }
        view::prefetch(views.get(next + PREFETCH_ROWS).copied().unwrap_or(0), buffers);
        if end == start {
            continue;
        }
        let place = |hit: usize| loop {
            let (len, offset) = (view::len(views[row]), view::place(views[row]).1);
            if len <= INLINE_BYTES || offset + len < hit + needle.len() {
                row += 1;
            } else if offset <= hit {
                found.set(row, true);
                return offset + len;
            } else {
                return offset;
            }
        };
        search(lanes, &buffers[buffer], start..end, needle, place);
    }
    has_short
}

#[inline(always)]
fn in_short_strings(lanes: impl Lanes, views: &[u128], needle: &[u8], found: &mut Mask) {
    let place = |hit: usize| {
        let (row, at) = (hit / size_of::<u128>(), hit % size_of::<u128>());
        let ends_at = at.checked_sub(size_of::<u32>()).map(|start| start + needle.len());
        if ends_at.is_some_and(|end| (end..=INLINE_BYTES).contains(&view::len(views[row]))) {
            found.set(row, true);
        }
        hit + 1
    };
    search(lanes, bytemuck::cast_slice(views), 0..size_of_val(views), needle, place);
}

/// Tells `hit` where the needle lies within `stretch`, and goes on from the later place that it gives.
#[inline(always)]
fn search(
    lanes: impl Lanes,
    text: &[u8],
    stretch: Range<usize>,
    needle: &[u8],
    mut hit: impl FnMut(usize) -> usize,
) {
    let (middle, last) = (needle.len() / 2, needle.len() - 1);
    let wanted = [needle[0], needle[middle], needle[last]];
    let block = |at: usize| -> Option<&Block<u8>> { text.get(at..)?.first_chunk() };
    let (mut at, mut resume) = (stretch.start, 0);
    while at + last < stretch.end {
        prefetch_to_l2(text, at + PREFETCH_BYTES * usize::from(stretch.len() > PREFETCH_BYTES));
        let mut candidates = match (block(at + last), block(at + middle), block(at)) {
            (Some(c), Some(b), Some(a)) => lanes.mask_where(
                #[inline(always)]
                |it| (a[it] == wanted[0]) & (b[it] == wanted[1]) & (c[it] == wanted[2]),
            ),
            _ => u64::MAX,
        };
        while candidates != 0 {
            let start = at + candidates.trailing_zeros() as usize;
            candidates &= candidates - 1;
            let is_open = start >= resume && start + last < stretch.end;
            if is_open && text[start..].iter().zip(needle).all(|(own, byte)| own == byte) {
                resume = hit(start);
            }
        }
        at += BLOCK;
    }
}
