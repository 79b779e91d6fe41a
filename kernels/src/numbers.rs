//! Integers as `i64` lanes: to and from offset codes, and arithmetic.
//!
//! Arithmetic wraps. A caller that knows its operands' bounds has proved that it never does, and
//! so pays for no check on each row.
//!
//! ```
//! use sigla_kernels::Isa;
//! use sigla_kernels::numbers::{narrow, widen};
//!
//! // Years as offsets from 1992, and back.
//! let (isa, mut years) = (Isa::detect(), Vec::new());
//! let codes = narrow(isa, &[1998, 1992, 1995], 1992, 7)?;
//! assert!(codes.codes().iter().eq([6, 0, 3]));
//! widen(isa, codes.codes(), 1992, &mut years);
//! assert_eq!(years, [1998, 1992, 1995]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

use std::mem::MaybeUninit;

use arrow_buffer::ScalarBuffer;
use bytemuck::Pod;

use crate::codes::{Code, with_slice, with_width};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::lanes::{BLOCK, Blocks, Lanes};
use crate::mask::{Mask, set_bits};
use crate::memory::{self, refill, write_all};
use crate::{CodeBuffer, Codes, Error, Isa, Result, Scratch};

/// The second operand of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    /// A value for each row.
    Column(&'a [T]),
    /// One value for all rows.
    Constant(T),
}

impl<'a, T: Pod> Operand<'a, T> {
    /// Its value for each of `rows` rows.
    pub(crate) fn blocks(self, rows: usize) -> Result<Blocks<'a, T>> {
        match self {
            Self::Column(values) => same_length(values.len(), rows).map(|()| Blocks::new(values)),
            Self::Constant(value) => Ok(Blocks::repeat(value)),
        }
    }
}

/// The operators of [`combine`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operator {
    /// `left + right`
    Add,
    /// `left - right`
    Subtract,
    /// `right - left`
    SubtractFrom,
    /// `left * right`
    Multiply,
}

/// The least and the greatest value.
pub fn extremes(isa: Isa, values: &[i64]) -> Option<(i64, i64)> {
    with_lanes!(isa, |_| memory::extremes(values))
}

/// The least and the greatest value of the rows that `mask` keeps.
pub fn extremes_where(isa: Isa, values: &[i64], mask: &Mask) -> Result<Option<(i64, i64)>> {
    same_length(values.len(), mask.len())?;
    let Some(first) = mask.next_row(0).map(|row| values[row]) else { return Ok(None) };
    let (blocks, mut least, mut greatest) = (Blocks::new(values), first, first);
    with_lanes!(isa, |lanes| for (index, word) in mask.words().iter().enumerate() {
        // A kept value stands in for each of the others.
        let mut kept = [first; BLOCK];
        lanes.blend(*word, blocks.get(index), &mut kept);
        for value in &kept {
            (least, greatest) = (least.min(*value), greatest.max(*value));
        }
    });
    Ok(Some((least, greatest)))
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

/// `start + code` for each code.
pub fn widen(isa: Isa, codes: Codes<'_>, start: i64, out: &mut Vec<i64>) {
    with_slice!(codes, |codes| with_lanes!(isa, |_| {
        refill(out, codes.iter().map(move |code| start.wrapping_add(code.index() as i64)));
    }));
}

/// [`widen`], as a column.
pub fn widened(scratch: Scratch<'_>, codes: Codes<'_>, start: i64) -> ScalarBuffer<i64> {
    with_slice!(codes, |codes| with_lanes!(scratch.isa, |_| {
        scratch.buffer(codes.iter().map(move |code| start.wrapping_add(code.index() as i64)))
    }))
}

/// `value - start` for each value, in the narrowest width that holds codes below `bound`. A value
/// that would not get such a code gets the last one.
pub fn narrow<'a>(
    scratch: impl Into<Scratch<'a>>,
    values: &[i64],
    start: i64,
    bound: usize,
) -> Result<CodeBuffer> {
    narrow_in(scratch.into(), values, start, bound)
}

fn narrow_in(scratch: Scratch<'_>, values: &[i64], start: i64, bound: usize) -> Result<CodeBuffer> {
    let bound = bound.max(1);
    let last = u64::from(fits_u32("a range of values", bound)? - 1);
    Ok(with_width!(bound, |Narrow| {
        let code = move |value: &i64| {
            Narrow::truncate((value.wrapping_sub(start) as u64).min(last) as u32)
        };
        let codes = with_lanes!(scratch.isa, |_| scratch.buffer(values.iter().map(code)));
        // SAFETY: no code is above `last`, which is below the bound.
        unsafe { CodeBuffer::new_unchecked(codes, bound) }
    }))
}

/// Codes of a range of `len` values, as codes of one of `new_len` that starts `shift` values earlier.
/// In both, NULL is the code after the last value. A value outside the new range gets the one after
/// that, and no code reaches `bound`.
pub fn rebased(
    scratch: Scratch<'_>,
    (codes, len): (Codes<'_>, u32),
    (shift, new_len): (i32, u32),
    bound: usize,
) -> Result<CodeBuffer> {
    let (bound, most) = (bound.max(1), i32::MAX as u32);
    let last = fits_u32("a range of values", bound)? - 1;
    if len > most || new_len >= most {
        return Err(Error::TooLarge { what: "a range of values", bits: 31 });
    }
    let code = move |code: u32| {
        let moved = code.wrapping_add_signed(shift);
        let moved = if moved < new_len { moved } else { new_len + 1 };
        (if code < len { moved } else { new_len }).min(last)
    };
    Ok(with_width!(bound, |Narrow| {
        let codes = with_slice!(codes, |codes| with_lanes!(scratch.isa, |_| {
            scratch.buffer(codes.iter().map(move |own| Narrow::truncate(code(own.index() as u32))))
        }));
        // SAFETY: no code is above `last`, which is below the bound.
        unsafe { CodeBuffer::new_unchecked(codes, bound) }
    }))
}

/// `value - start` for each value, as the code of a range of `len` values that may be too long for
/// 32 bits. A row that `valid` drops gets `len`, and a value outside the range gets `len + 1`.
pub fn offsets(
    scratch: Scratch<'_>,
    values: &[i64],
    valid: Option<&Mask>,
    start: i64,
    len: u64,
) -> Result<ScalarBuffer<u64>> {
    same_length(values.len(), valid.map_or(values.len(), Mask::len))?;
    let code = move |value: &i64| match value.wrapping_sub(start) as u64 {
        offset if offset < len => offset,
        _ => len.wrapping_add(1),
    };
    // SAFETY: `write_all` says how many slots it has written.
    Ok(with_lanes!(scratch.isa, |_| unsafe {
        scratch.write(
            values.len(),
            #[inline(always)]
            |slots| {
                let written = write_all(slots, values.iter().map(code));
                valid
                    .into_iter()
                    .flat_map(Mask::dropped_rows)
                    .for_each(|row| _ = slots[row].write(len));
                written
            },
        )
    }))
}

/// Applies `operator` to each row.
pub fn combine(
    isa: Isa,
    operator: Operator,
    left: &[i64],
    right: Operand<'_, i64>,
    out: &mut Vec<i64>,
) -> Result<()> {
    right.blocks(left.len())?;
    out.clear();
    out.reserve(left.len());
    let written = combine_into(isa, operator, left, right, out.spare_capacity_mut());
    // SAFETY: that many slots were written.
    unsafe { out.set_len(written) };
    Ok(())
}

/// [`combine`], as a column.
pub fn combined(
    scratch: Scratch<'_>,
    operator: Operator,
    left: &[i64],
    right: Operand<'_, i64>,
) -> Result<ScalarBuffer<i64>> {
    right.blocks(left.len())?;
    // SAFETY: `combine_into` says how many slots it has written.
    Ok(unsafe {
        scratch.write(left.len(), |out| combine_into(scratch.isa, operator, left, right, out))
    })
}

fn combine_into(
    isa: Isa,
    operator: Operator,
    left: &[i64],
    right: Operand<'_, i64>,
    out: &mut [MaybeUninit<i64>],
) -> usize {
    with_lanes!(isa, |_| match operator {
        Operator::Add => apply(left, right, out, i64::wrapping_add),
        Operator::Subtract => apply(left, right, out, i64::wrapping_sub),
        Operator::SubtractFrom => apply(left, right, out, |left, right| right.wrapping_sub(left)),
        Operator::Multiply => apply(left, right, out, i64::wrapping_mul),
    })
}

#[inline(always)]
fn apply(
    left: &[i64],
    right: Operand<'_, i64>,
    out: &mut [MaybeUninit<i64>],
    operator: impl Fn(i64, i64) -> i64,
) -> usize {
    match right {
        Operand::Column(right) => {
            write_all(out, left.iter().zip(right).map(|(a, b)| operator(*a, *b)))
        }
        Operand::Constant(b) => write_all(out, left.iter().map(|a| operator(*a, b))),
    }
}

/// Overwrites `values` with `source` in the rows that `mask` keeps.
pub fn blend(isa: Isa, mask: &Mask, source: Operand<'_, i64>, values: &mut [i64]) -> Result<()> {
    same_length(mask.len(), values.len())?;
    let source = source.blocks(values.len())?;
    let (blocks, rest) = values.as_chunks_mut();
    with_lanes!(isa, |lanes| for (index, (block, word)) in
        blocks.iter_mut().zip(mask.words()).enumerate()
    {
        lanes.blend(*word, source.get(index), block);
    });
    let last = mask.words().get(blocks.len()).copied().unwrap_or(0);
    set_bits(last).for_each(|row| rest[row] = source.get(blocks.len())[row]);
    Ok(())
}

/// An integer that orders as SQL orders the float: the zeros are equal, and every NaN is equal to
/// the others and above all numbers.
#[inline(always)]
pub fn float_rank(value: f64) -> i64 {
    let bits = (value + 0.0).to_bits() as i64;
    if value.is_nan() { i64::MAX } else { bits ^ (bits >> 63 & i64::MAX) }
}

/// The float that has this [`float_rank`].
pub fn float_of_rank(rank: i64) -> f64 {
    f64::from_bits((rank ^ (rank >> 63 & i64::MAX)) as u64)
}
