//! The bit operators, on integers in two's complement.

use arrow_array::ArrayRef;
use arrow_array::types::Int8Type;
use arrow_schema::DataType::Int8;

use super::builtin::Builtin;
use super::number::{both_alike, map_exact, one_number};
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;

pub(crate) const AND: Builtin =
    Builtin::new(&["bitwise_and"], two_integers, |call| combine(call, |a, b| Some(a & b)));
pub(crate) const OR: Builtin =
    Builtin::new(&["bitwise_or"], two_integers, |call| combine(call, |a, b| Some(a | b)));
pub(crate) const NOT: Builtin = Builtin::new(&["bitwise_not"], one_integer, |call| {
    let kept = if call.result.is_signed_integer() { -1 } else { ones(call) };
    map_exact(call, |_, value| Some(!value & kept))
});
pub(crate) const SHIFT_LEFT: Builtin = Builtin::new(&["shift_left"], two_integers, |call| {
    combine(call, |value, places| match (value, places) {
        (0, 0..) => Some(0),
        (1.., 0..64) => Some(value << places),
        _ => None,
    })
})
.fallible();
/// As in DuckDB, a shift by more places than there are gives 0, even of a negative number.
pub(crate) const SHIFT_RIGHT: Builtin = Builtin::new(&["shift_right"], two_integers, |call| {
    let all = 0..i128::from(ones(call).count_ones());
    combine(call, |value, places| Some(if all.contains(&places) { value >> places } else { 0 }))
});

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["xor"], two_integers, |call| combine(call, |a, b| Some(a ^ b)))
        .about("a, b", "The bits that only one has"),
    Builtin::new(
        &["bit_count"],
        |args| Some(Signature { result: Int8, ..one_integer(args)? }),
        |call| {
            let (value, ones) = (call.args[0].exact()?, ones(call));
            call.values::<Int8Type>(|row| (value(row) & ones).count_ones() as i8)
        },
    )
    .about("n", "How many bits are set"),
];

fn one_integer(args: &[Argument]) -> Option<Signature> {
    one_number(args).filter(|signature| signature.result.is_integer())
}

fn two_integers(args: &[Argument]) -> Option<Signature> {
    both_alike(args).filter(|signature| signature.result.is_integer())
}

/// Every bit of the first argument's type.
fn ones(call: &Call) -> i128 {
    (1 << (8 * call.args[0].data_type().primitive_width().unwrap_or(8))) - 1
}

fn combine(call: &Call, compute: impl Fn(i128, i128) -> Option<i128>) -> Result<ArrayRef> {
    let right = call.args[1].exact()?;
    map_exact(call, |row, left| compute(left, right(row)))
}
