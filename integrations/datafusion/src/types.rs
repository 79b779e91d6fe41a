//! Which of DataFusion's types sigla can hold, and which it orders as DataFusion does.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::{DataFusionError, Result, ScalarValue};
use sigla::Scalar;
use sigla::planner::types::{cast, is_integer_like, normalize};

/// The type in which sigla holds such values, if they can go there and back unchanged.
pub(crate) fn held_as(data_type: &DataType) -> Option<DataType> {
    let is_held = match data_type {
        // One batch of results may have more values than a byte can number.
        DataType::Dictionary(keys, values) => {
            values.is_string() && keys.primitive_width() > Some(1)
        }
        DataType::Binary | DataType::LargeBinary => true,
        other => other.is_string() || normalize(other) == *other,
    };
    is_held.then(|| normalize(data_type))
}

/// Whether both engines compare, group and sort values of this sigla type alike.
///
/// Floats are left out: DataFusion tells NaNs apart by their bits, and sorts -0.0 before 0.0.
pub(crate) fn orders_alike(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Boolean | DataType::Utf8View) || is_integer_like(data_type)
}

pub(crate) fn to_scalar(value: &ScalarValue) -> Option<Scalar> {
    Scalar::from_array(&value.to_array().ok()?, 0).ok()
}

pub(crate) fn has_dictionaries(schema: &Schema) -> bool {
    schema.fields().iter().any(|field| matches!(field.data_type(), DataType::Dictionary(..)))
}

/// The same values in another of their layouts.
pub(crate) fn lay_out(array: &ArrayRef, layout: &DataType) -> Result<ArrayRef> {
    let options = CastOptions { safe: false, ..CastOptions::default() };
    let array = match layout {
        // Arrow's cast to views makes an empty string of a NULL among a dictionary's values.
        DataType::Utf8View if matches!(array.data_type(), DataType::Dictionary(..)) => {
            return cast(array, layout).map_err(|error| DataFusionError::External(error.into()));
        }
        // Short keys can number a batch's own values, but perhaps not all of sigla's.
        DataType::Dictionary(keys, values) if keys.primitive_width() < Some(size_of::<i32>()) => {
            &cast_with_options(array, values, &options)?
        }
        _ => array,
    };
    Ok(cast_with_options(array, layout, &options)?)
}
