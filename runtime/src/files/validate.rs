//! Finds values that a file's layout can hold, but their SQL type cannot.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, DecimalType,
    Int64Type,
};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, make_array};
use arrow_schema::{DataType, TimeUnit};

use super::chunk::Cause;

/// Refuses a decimal beyond its precision, which decoders let pass, and an infinite date.
pub(super) fn validate(array: &ArrayRef) -> Result<(), Cause> {
    try_for_each_leaf(array, &|leaf| match leaf.data_type() {
        DataType::Decimal32(..) => check_digits::<Decimal32Type>(leaf),
        DataType::Decimal64(..) => check_digits::<Decimal64Type>(leaf),
        DataType::Decimal128(..) => check_digits::<Decimal128Type>(leaf),
        DataType::Decimal256(..) => check_digits::<Decimal256Type>(leaf),
        // To pandas, the ends of this type are times in 1677 and 2262 like any other.
        DataType::Timestamp(TimeUnit::Nanosecond, _) => Ok(()),
        _ => check_finite(leaf),
    })
}

/// Calls `check` with each array inside this one that has no other inside it.
pub(super) fn try_for_each_leaf(
    array: &ArrayRef,
    check: &dyn Fn(&ArrayRef) -> Result<(), Cause>,
) -> Result<(), Cause> {
    match array.to_data().child_data() {
        [] => check(array),
        children => {
            children.iter().try_for_each(|data| try_for_each_leaf(&make_array(data.clone()), check))
        }
    }
}

/// DuckDB writes `infinity` as the type's greatest number, and `-infinity` as its negative.
pub(super) fn check_finite(leaf: &ArrayRef) -> Result<(), Cause> {
    let is_infinite = match leaf.data_type() {
        DataType::Date32 => has_either::<Date32Type>(leaf.as_primitive(), [i32::MAX, -i32::MAX]),
        DataType::Timestamp(..) => {
            let ticks = leaf.to_data().into_builder().data_type(DataType::Int64).build()?;
            has_either::<Int64Type>(&ticks.into(), [i64::MAX, -i64::MAX])
        }
        _ => false,
    };
    match is_infinite {
        true => Err("a date or time stands for infinity, which is not supported".into()),
        false => Ok(()),
    }
}

fn has_either<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>, [a, b]: [T::Native; 2]) -> bool {
    // The first pass has no branch, and so is vectorized. It also sees what lies under a NULL.
    array.values().iter().fold(false, |found, value| found | (*value == a) | (*value == b))
        && array.iter().flatten().any(|value| value == a || value == b)
}

/// Arrow's own check of a whole array refuses every negative scale.
fn check_digits<T: DecimalType>(leaf: &ArrayRef) -> Result<(), Cause> {
    let decimals = leaf.as_primitive::<T>();
    let (precision, scale) = (decimals.precision(), decimals.scale());
    let is_too_long = |value: &T::Native| !T::is_valid_decimal_precision(*value, precision);
    match decimals.iter().flatten().find(is_too_long) {
        Some(value) => Ok(T::validate_decimal_precision(value, precision, scale)?),
        None => Ok(()),
    }
}
