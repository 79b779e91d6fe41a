//! Conversions between decimals and floats that round only once.

use std::io::Write;
use std::str::FromStr;

use super::{exact, parse};

/// Ten to any higher power is not a double.
const EXACT_POWERS: u8 = 22;

/// The double nearest to `value` over ten to the power of `scale`.
pub(super) fn decimal_to_double(scale: u8) -> impl Fn(i128) -> f64 {
    let unit = exact::power_of_ten(scale) as f64;
    move |value| {
        // Where both operands are exact, the division is the only rounding.
        if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS && scale <= EXACT_POWERS {
            value as i64 as f64 / unit
        } else {
            through_text(value, scale)
        }
    }
}

/// The same for a single. Its nearest double rounds to it, unless that lies halfway between two.
pub(super) fn decimal_to_single(scale: u8) -> impl Fn(i128) -> f32 {
    const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
    let to_double = decimal_to_double(scale);
    move |value| {
        let double = to_double(value);
        let may_be_halfway =
            double.to_bits().trailing_zeros() == DROPPED_BITS - 1 || (double as f32).is_subnormal();
        if may_be_halfway { through_text(value, scale) } else { double as f32 }
    }
}

/// The standard library's parser rounds correctly from any number of digits.
fn through_text<F: FromStr + Default>(value: i128, scale: u8) -> F {
    let mut text = [b' '; 48];
    write!(&mut text[..], "{value}e-{scale}").expect("an i128 and a u8 fit");
    let text = str::from_utf8(text.trim_ascii_end()).unwrap_or_default();
    text.parse().unwrap_or_default()
}

/// A double times ten to the power of `scale`, with halves rounded away from zero.
///
/// A double holds 15 digits. A decimal that asks for more gets those of its shortest text, and not
/// the noise of a rounded product.
pub(super) fn double_to_decimal(scale: u8) -> impl Fn(f64) -> Option<i128> {
    let unit = exact::power_of_ten(scale) as f64;
    move |value| match value * unit {
        product if product.abs() < 1e15 => Some(product.round() as i128),
        _ => parse::decimal(&format!("{value:e}"), scale),
    }
}
