//! Every cast between numbers gives what parsing the number's text would.

use arrow_schema::DataType::{self, *};
use fastrand::Rng;
use sigla_expr::{Scalar, Value};

const INTEGERS: [DataType; 8] = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];

fn exact_type(random: &mut Rng) -> DataType {
    let precision = random.u8(1..=38);
    match random.bool() {
        true => Decimal128(precision, random.i8(0..=precision as i8)),
        false => INTEGERS[random.usize(..INTEGERS.len())].clone(),
    }
}

/// Runs of nines and zeros are where rounding goes wrong.
fn exact_value(random: &mut Rng) -> Scalar {
    loop {
        let alphabet: &[u8] = [&b"0123456789"[..], b"09", b"9", b"05"][random.usize(..4)];
        let digits = (0..random.usize(1..=38)).map(|_| alphabet[random.usize(..alphabet.len())]);
        let value = digits.fold(0, |value, digit| value * 10 + i128::from(digit - b'0'));
        let value = Value::Integer(if random.bool() { value } else { -value });
        if let Ok(scalar) = Scalar::new(exact_type(random), value) {
            return scalar;
        }
    }
}

fn through_text(value: &Scalar, to: &DataType) -> Option<Scalar> {
    value.cast(&Utf8View).unwrap().cast(to).ok()
}

#[test]
fn from_integers_and_decimals() {
    let mut random = Rng::with_seed(1);
    for _ in 0..20_000 {
        let value = exact_value(&mut random);
        for to in [Float32, Float64, exact_type(&mut random)] {
            assert_eq!(value.cast(&to).ok(), through_text(&value, &to), "{value:?} as {to}");
        }
    }
}

#[test]
fn a_decimal_next_to_the_middle_of_two_singles() {
    // Rounded to a double first, these would be halfway, and go to the even neighbour.
    for text in ["16777217.000000000000000001", "1.00000017881393432617187499"] {
        let decimal = Scalar::from(text).cast(&Decimal128(38, 28)).unwrap();
        assert_eq!(decimal.cast(&Float32).unwrap(), text.parse::<f32>().unwrap().into());
    }
}

/// Text that ends in a 5 just past the type's last place is left out, since the double lies to one
/// side of it. So is an integer beyond a double's digits, which is cast exactly.
#[test]
fn from_doubles() {
    let mut random = Rng::with_seed(2);
    for _ in 0..20_000 {
        let (digits, exponent) = (random.i64(-999_999_999..=999_999_999) | 1, random.i32(-30..25));
        let value = Scalar::from(format!("{digits}e{exponent}").parse::<f64>().unwrap());
        let to = exact_type(&mut random);
        let scale = if let Decimal128(_, scale) = to { i32::from(scale) } else { 0 };
        let is_tie = digits % 5 == 0 && exponent + scale == -1;
        if !is_tie && (!to.is_integer() || exponent < 7) {
            assert_eq!(value.cast(&to).ok(), through_text(&value, &to), "{value:?} as {to}");
        }
        assert_eq!(value.cast(&Float32).ok(), through_text(&value, &Float32), "{value:?}");
    }
}
