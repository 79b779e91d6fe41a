//! Brings a file's column into another type, and refuses any value that would change.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use sigla_planner::types::{self, cast};

use super::chunk::Cause;

/// The same values in another type.
pub(super) fn convert(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Cause> {
    types::convert_leaves(array, to, &convert_leaf)
}

/// A cast, which fails by itself on overflow. One that may round is undone and compared.
pub(super) fn convert_leaf(array: &ArrayRef, to: &DataType) -> Result<ArrayRef, Cause> {
    let (from, converted) = (array.data_type(), cast(array, to)?);
    let may_round = match (from, to) {
        (DataType::Timestamp(own, _), DataType::Timestamp(unit, _)) => own > unit,
        _ => from.is_integer() && to.is_floating(),
    };
    if may_round {
        let changed = arrow_ord::cmp::distinct(array, &cast(&converted, from)?)?;
        if let Some(row) = changed.values().set_indices().next() {
            let text = cast(&array.slice(row, 1), &DataType::Utf8View)?;
            let (value, to) = (text.as_string_view().value(0), types::name(to));
            return Err(format!("{value} would be rounded as a {to}").into());
        }
    }
    Ok(converted)
}
