//! Group ids that are mixed-radix numbers of the keys' codes.

use arrow_buffer::ScalarBuffer;

use crate::codes::{Code, with_slice, with_width};
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::{CodeBuffer, Codes, Result, Scratch};

/// `number * digit.bound() + digit` for each row, in the narrowest width that holds it.
///
/// Narrow numbers fill more lanes, so the keys with the fewest values should come first.
pub fn append_digit<'a>(
    scratch: impl Into<Scratch<'a>>,
    number: Codes<'_>,
    digit: Codes<'_>,
) -> Result<CodeBuffer> {
    append_digit_in(scratch.into(), number, digit)
}

fn append_digit_in(
    scratch: Scratch<'_>,
    number: Codes<'_>,
    digit: Codes<'_>,
) -> Result<CodeBuffer> {
    same_length(number.len(), digit.len())?;
    let bound = fits_u32("a group id", number.bound().saturating_mul(digit.bound()))? as usize;
    let radix = digit.bound() as u32;
    Ok(with_width!(bound, |Id| {
        let ids: ScalarBuffer<Id> = with_slice!(number, |numbers| with_slice!(digit, |digits| {
            with_lanes!(scratch.isa, |_| append(scratch, numbers, radix, digits))
        }));
        // SAFETY: both parts are below their bounds, so an id is below the product of those.
        unsafe { CodeBuffer::new_unchecked(ids, bound) }
    }))
}

#[inline(always)]
fn append<Number: Code, Digit: Code, Id: Code>(
    scratch: Scratch<'_>,
    numbers: &[Number],
    radix: u32,
    digits: &[Digit],
) -> ScalarBuffer<Id> {
    scratch.buffer(numbers.iter().zip(digits).map(|(&number, &digit)| {
        Id::truncate(radix.wrapping_mul(number.into()).wrapping_add(digit.into()))
    }))
}
