//! Comparisons of plain numbers.

use bytemuck::Pod;

use crate::error::same_length;
use crate::isa::with_lanes;
use crate::lanes::{Blocks, Lanes};
use crate::mask::Mask;
use crate::numbers::{Operand, float_rank};
use crate::{Isa, Result};

/// How two numbers must relate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<>`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// A column, and a column or constant of the same type to compare it with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operands<'a> {
    /// 32-bit integers.
    I32(&'a [i32], Operand<'a, i32>),
    /// 64-bit integers.
    I64(&'a [i64], Operand<'a, i64>),
    /// Floats in SQL's order: NaN equals itself and is above all numbers.
    F64(&'a [f64], Operand<'a, f64>),
}

/// Keeps the rows for which the comparison holds. Rows that are NULL are the caller's to drop.
pub fn keep_compared(
    isa: Isa,
    comparison: Comparison,
    operands: Operands<'_>,
    mask: &mut Mask,
) -> Result<()> {
    match operands {
        Operands::I32(left, right) => keep(isa, comparison, (left, right), mask, ranked(|it| it)),
        Operands::I64(left, right) => keep(isa, comparison, (left, right), mask, ranked(|it| it)),
        // Beside a number, the CPU's own comparisons differ from SQL's only in that NaN is no greater.
        Operands::F64(left, right @ Operand::Constant(limit)) if !limit.is_nan() => {
            let tests = (|a, b| a == b, |a, b| a < b, |a: f64, b| a > b || a.is_nan());
            keep(isa, comparison, (left, right), mask, tests)
        }
        Operands::F64(left, right) => {
            keep(isa, comparison, (left, right), mask, ranked(float_rank))
        }
    }
}

trait Test<T>: Fn(T, T) -> bool {}
impl<T, F: Fn(T, T) -> bool> Test<T> for F {}

/// `=`, `<` and `>` by rank.
fn ranked<T, R: Ord>(rank: impl Fn(T) -> R + Copy) -> (impl Test<T>, impl Test<T>, impl Test<T>) {
    (move |a, b| rank(a) == rank(b), move |a, b| rank(a) < rank(b), move |a, b| rank(a) > rank(b))
}

fn keep<T: Pod>(
    isa: Isa,
    comparison: Comparison,
    sides: (&[T], Operand<'_, T>),
    mask: &mut Mask,
    (equal, less, greater): (impl Test<T>, impl Test<T>, impl Test<T>),
) -> Result<()> {
    use Comparison::*;
    same_length(sides.0.len(), mask.len())?;
    if let Operand::Column(right) = sides.1 {
        same_length(right.len(), mask.len())?;
    }
    // Three loops and a complement serve all six comparisons.
    let flip = if matches!(comparison, Equal | Less | Greater) { 0 } else { u64::MAX };
    with_lanes!(isa, |lanes| match comparison {
        Equal | NotEqual => test(lanes, sides, flip, mask, equal),
        Less | GreaterOrEqual => test(lanes, sides, flip, mask, less),
        Greater | LessOrEqual => test(lanes, sides, flip, mask, greater),
    });
    Ok(())
}

#[inline(always)]
fn test<T: Pod>(
    lanes: impl Lanes,
    (left, right): (&[T], Operand<'_, T>),
    flip: u64,
    mask: &mut Mask,
    holds: impl Fn(T, T) -> bool,
) {
    let right = match right {
        Operand::Column(right) => Blocks::new(right),
        Operand::Constant(value) => Blocks::repeat(value),
    };
    mask.refine_blocks(
        lanes,
        left,
        #[inline(always)]
        |index, left| {
            let right = right.get(index);
            flip ^ lanes.mask_where(
                #[inline(always)]
                |row| holds(left[row], right[row]),
            )
        },
    );
}
