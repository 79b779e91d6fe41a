//! Frame-of-reference encoding: an integer's code is its distance from the start of a range.
//!
//! Such codes order as their values do, and need no dictionary in memory.

use arrow_buffer::ScalarBuffer;

use crate::codes::{Code, with_slice, with_width};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::memory::{refill, write_all};
use crate::{CodeBuffer, Codes, Error, Isa, Mask, Result, Scratch};

/// `start + code` for each code.
pub fn widen(isa: Isa, codes: Codes<'_>, start: i64, out: &mut Vec<i64>) {
    with_slice!(codes, |codes| with_lanes!(isa, |_| {
        refill(out, codes.iter().map(move |code| start.wrapping_add(code.index() as i64)));
    }));
}

/// [`widen`], as a column.
pub fn widen_in(scratch: Scratch<'_>, codes: Codes<'_>, start: i64) -> ScalarBuffer<i64> {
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
    codes: Codes<'_>,
    len: u32,
    shift: i32,
    new_len: u32,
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
