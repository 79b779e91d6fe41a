//! Dividing `i64` lanes.
//!
//! No instruction set divides integers in vectors, but all divide floats. Below 2⁵¹ an integer becomes
//! a float by two additions, and a float quotient never rounds across a whole number, so it is exact
//! once cut. Larger dividends take a scalar loop, which multiplies by the reciprocal of a constant
//! divisor (Granlund and Montgomery). Scalar lanes always take it, since they round floats by a call.
//!
//! ```
//! use sigla_kernels::Isa;
//! use sigla_kernels::numbers::division::{Division, divided};
//! use sigla_kernels::numbers::Operand;
//!
//! let cents = [149, 150, -150];
//! let whole = divided(Isa::detect().into(), Division::Rounded, &cents, Operand::Constant(100), 150)?;
//! assert_eq!(whole, [1, 2, -2]);
//! # Ok::<(), sigla_kernels::Error>(())
//! ```

use arrow_buffer::ScalarBuffer;

use crate::isa::with_lanes;
use crate::numbers::Operand;
use crate::{Isa, Result, Scratch};

/// A float that has a small integer in its last bits, once that is added to it.
const BIAS: f64 = (3_u64 << 51) as f64;
/// Integers are small below this, which leaves room to add half a divisor.
const SMALL: u64 = 1 << 51;

/// What a division gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Division {
    /// The quotient, cut toward zero.
    Truncated,
    /// The quotient, rounded down.
    Floor,
    /// The quotient, rounded up.
    Ceiling,
    /// The nearest quotient. Halves go away from zero.
    Rounded,
    /// What the cut quotient leaves, which has the dividend's sign.
    Remainder,
    /// What the floor leaves, which has the divisor's sign.
    Modulo,
}

impl Division {
    /// The result for one pair. It wraps, and is arbitrary if `divisor` is zero.
    #[inline(always)]
    pub fn of(self, value: i64, divisor: i64) -> i64 {
        let size = value.unsigned_abs().checked_div(divisor.unsigned_abs()).unwrap_or(0);
        self.finish(value, divisor, size)
    }

    /// The result, from the quotient of the two magnitudes.
    #[inline(always)]
    fn finish(self, value: i64, divisor: i64, size: u64) -> i64 {
        let is_negative = (value ^ divisor) < 0;
        let sign = if is_negative { -1 } else { 1 };
        let cut = (size as i64).wrapping_mul(sign);
        let rest = value.wrapping_sub(cut.wrapping_mul(divisor));
        let away_if = |goes: bool| cut.wrapping_add(if goes { sign } else { 0 });
        match self {
            Self::Truncated => cut,
            Self::Floor => away_if(is_negative & (rest != 0)),
            Self::Ceiling => away_if(!is_negative & (rest != 0)),
            Self::Rounded => away_if(rest.unsigned_abs() >= divisor.unsigned_abs().div_ceil(2)),
            Self::Remainder => rest,
            Self::Modulo => rest.wrapping_add(if is_negative & (rest != 0) { divisor } else { 0 }),
        }
    }

    #[inline(always)]
    fn of_small(self, value: i64, divisor: i64) -> i64 {
        let float = |it: i64| f64::from_bits(BIAS.to_bits().wrapping_add_signed(it)) - BIAS;
        let (value, divisor) = (float(value), float(divisor));
        let result = match self {
            Self::Truncated => (value / divisor).trunc(),
            Self::Floor => (value / divisor).floor(),
            Self::Ceiling => (value / divisor).ceil(),
            Self::Rounded => ((value + (divisor * 0.5).copysign(value)) / divisor).trunc(),
            Self::Remainder => value - (value / divisor).trunc() * divisor,
            Self::Modulo => value - (value / divisor).floor() * divisor,
        };
        (result + BIAS).to_bits().wrapping_sub(BIAS.to_bits()) as i64
    }
}

/// Divides a `u64` by a constant with one multiplication.
#[derive(Clone, Copy)]
struct Reciprocal {
    multiplier: u64,
    shifts: (u32, u32),
}

impl Reciprocal {
    fn of(divisor: u64) -> Self {
        let divisor = u128::from(divisor.max(1));
        let bits = divisor.next_power_of_two().trailing_zeros();
        let multiplier = ((((1 << bits) - divisor) << 64) / divisor + 1) as u64;
        Self { multiplier, shifts: (bits.min(1), bits.saturating_sub(1)) }
    }

    #[inline(always)]
    fn divide(self, value: u64) -> u64 {
        let high = ((u128::from(value) * u128::from(self.multiplier)) >> 64) as u64;
        (high + ((value - high) >> self.shifts.0)) >> self.shifts.1
    }
}

/// Divides each value. No magnitude on either side is above `largest`: a row that has such a one, or
/// a divisor of zero, gets an arbitrary result.
pub fn divided(
    scratch: Scratch<'_>,
    division: Division,
    values: &[i64],
    divisors: Operand<'_, i64>,
    largest: u64,
) -> Result<ScalarBuffer<i64>> {
    divisors.blocks(values.len())?;
    // Each gets loops of its own, with no branch in them.
    macro_rules! each {
        ($($kind:ident),*) => {
            match division {
                $(Division::$kind => divide_all(scratch, || Division::$kind, values, divisors, largest),)*
            }
        };
    }
    Ok(each!(Truncated, Floor, Ceiling, Rounded, Remainder, Modulo))
}

fn divide_all(
    scratch: Scratch<'_>,
    division: impl Fn() -> Division + Copy,
    values: &[i64],
    divisors: Operand<'_, i64>,
    largest: u64,
) -> ScalarBuffer<i64> {
    let as_floats = largest < SMALL && scratch.isa != Isa::SCALAR;
    match divisors {
        Operand::Constant(by) if as_floats => with_lanes!(scratch.isa, |_| {
            scratch.buffer(values.iter().map(move |it| division().of_small(*it, by)))
        }),
        Operand::Column(all) if as_floats => with_lanes!(scratch.isa, |_| {
            scratch
                .buffer(values.iter().zip(all).map(move |(it, by)| division().of_small(*it, *by)))
        }),
        Operand::Constant(by) => {
            let reciprocal = Reciprocal::of(by.unsigned_abs());
            let size = move |value: i64| reciprocal.divide(value.unsigned_abs());
            scratch.buffer(values.iter().map(move |it| division().finish(*it, by, size(*it))))
        }
        Operand::Column(all) => {
            scratch.buffer(values.iter().zip(all).map(move |(it, by)| division().of(*it, *by)))
        }
    }
}
