//! SQL's order in terms of Arrow's.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{ArrayRef, ListArray};
use arrow_schema::DataType;

use super::{INTERVAL, canonical_float, equal_values_can_differ, interval_lengths};

/// Values that Arrow orders as SQL orders the originals. Arrow tells apart the two zeros, the many
/// NaNs, and a month from 30 days. Only an interval changes its type: it becomes its length.
pub fn comparison_key(array: &ArrayRef) -> ArrayRef {
    match array.data_type() {
        DataType::Float32 => {
            let canonical = |x: f32| if x.is_nan() { f32::NAN.abs() } else { x + 0.0 };
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(canonical))
        }
        DataType::Float64 => {
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(canonical_float))
        }
        interval if *interval == INTERVAL => Arc::new(interval_lengths(array.as_primitive())),
        DataType::List(item) if equal_values_can_differ(item.data_type()) => {
            let (item, offsets, elements, nulls) = array.as_list::<i32>().clone().into_parts();
            let keys = comparison_key(&elements);
            let item = Arc::unwrap_or_clone(item).with_data_type(keys.data_type().clone());
            Arc::new(ListArray::new(Arc::new(item), offsets, keys, nulls))
        }
        _ => Arc::clone(array),
    }
}
