//! The minimum, maximum and sum of a whole column.

use crate::codes::{Code, with_slice};
use crate::error::same_length;
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::{Codes, Isa, Mask, Result, memory};

/// The least and the greatest value.
pub fn min_max(isa: Isa, values: &[i64]) -> Option<(i64, i64)> {
    with_lanes!(isa, |_| memory::min_max(values))
}

/// The least and the greatest value of the rows that `mask` keeps.
pub fn min_max_where(isa: Isa, values: &[i64], mask: &Mask) -> Result<Option<(i64, i64)>> {
    same_length(values.len(), mask.len())?;
    let Some(first) = mask.next_row(0).map(|row| values[row]) else { return Ok(None) };
    let blocks = Blocks::new(values);
    Ok(Some(with_lanes!(isa, |lanes| {
        // If the closure borrowed these, they would stay in memory, and the loop scalar.
        let (mut least, mut greatest) = (first, first);
        for (index, word) in mask.words().iter().enumerate() {
            // A kept value stands in for each of the others.
            let mut kept = [first; BLOCK];
            lanes.blend(*word, blocks.get(index), &mut kept);
            for value in &kept {
                (least, greatest) = (least.min(*value), greatest.max(*value));
            }
        }
        (least, greatest)
    })))
}

/// The sum of the codes.
pub fn total(isa: Isa, codes: Codes<'_>) -> u128 {
    /// So many codes of up to 16 bits add up within 32, which doubles the lanes.
    const STRIP: usize = 1 << 16;
    if let crate::CodeSlice::U8(codes) = codes.as_slice() {
        return with_lanes!(isa, |_| {
            let mut total = 0;
            for strip in codes.chunks(256 * BYTE_LANES) {
                total += total_of_bytes(strip);
            }
            total
        });
    }
    let (is_narrow, mut total) = (codes.bound() <= STRIP, 0);
    with_slice!(codes, |codes| with_lanes!(isa, |_| for strip in codes.chunks(STRIP) {
        let (mut narrow, mut wide) = (0_u32, 0_u64);
        match is_narrow {
            true => strip.iter().for_each(|code| narrow = narrow.wrapping_add(code.index() as u32)),
            false => strip.iter().for_each(|code| wide = wide.wrapping_add(code.index() as u64)),
        }
        total += u128::from(narrow) + u128::from(wide);
    }));
    total
}

const BYTE_LANES: usize = 64;

/// Up to 256 bytes for each lane add up within 16 bits.
#[inline(always)]
fn total_of_bytes(bytes: &[u8]) -> u128 {
    let ((rows, rest), mut sums) = (bytes.as_chunks::<BYTE_LANES>(), [0_u16; BYTE_LANES]);
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, byte)| *sum = sum.wrapping_add((*byte).into()));
    }
    let rest = rest.iter().map(|byte| u32::from(*byte));
    sums.into_iter().map(u32::from).chain(rest).sum::<u32>().into()
}
