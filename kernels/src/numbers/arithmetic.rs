//! Wrapping arithmetic on two operands, and choosing between two by a mask.

use std::mem::MaybeUninit;

use arrow_buffer::ScalarBuffer;

use super::Operand;
use crate::error::same_length;
use crate::isa::with_lanes;
use crate::lanes::Lanes;
use crate::mask::{Mask, set_bits};
use crate::memory::write_all;
use crate::{Isa, Result, Scratch};

/// The operators of [`combined`].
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

/// Applies `operator` to each row.
pub fn combined(
    scratch: Scratch<'_>,
    operator: Operator,
    left: &[i64],
    right: Operand<'_, i64>,
) -> Result<ScalarBuffer<i64>> {
    right.blocks(left.len())?;
    // SAFETY: `write_combined` says how many slots it has written.
    Ok(unsafe {
        scratch.write(left.len(), |out| write_combined(scratch.isa, operator, left, right, out))
    })
}

fn write_combined(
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
