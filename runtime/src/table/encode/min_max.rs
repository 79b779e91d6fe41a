//! The least and the greatest value of a column, in SQL's order.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::numbers::{float_of_rank, float_rank};
use sigla_planner::Scalar;

use crate::Result;
use crate::vector::ValueRef;
use crate::vector::{Entry, Vector, hull};

/// The least and the greatest value of a vector whose dictionary or bounds are exactly those of its rows.
pub(in crate::table) fn of(
    vector: &Vector,
    data_type: &DataType,
) -> Result<Option<(Scalar, Scalar)>> {
    let value = |entry| ValueRef::of_entry(Some(entry), data_type);
    let min_max = match vector {
        Vector::Coded { dictionary, .. } => dictionary
            .get(0)
            .and_then(|least| Some((value(least), value(dictionary.get(dictionary.len() - 1)?)))),
        Vector::Integers(integers) => {
            let (least, greatest) = integers.bounds;
            Some((value(Entry::Integer(least)), value(Entry::Integer(greatest))))
        }
        Vector::Keyed { .. } | Vector::CodedLists { .. } => None,
        Vector::Plain(array) => of_array(array),
    };
    min_max
        .map(|(least, greatest)| Ok((least.to_scalar(data_type)?, greatest.to_scalar(data_type)?)))
        .transpose()
}

fn of_array(array: &ArrayRef) -> Option<(ValueRef<'_>, ValueRef<'_>)> {
    fn floats(values: impl Iterator<Item = f64>) -> Option<(ValueRef<'static>, ValueRef<'static>)> {
        let ranks = values.map(float_rank).map(|rank| (rank, rank));
        let (least, greatest) = ranks.reduce(hull)?;
        Some((float_of_rank(least).into(), float_of_rank(greatest).into()))
    }
    match array.data_type() {
        DataType::Float64 => floats(array.as_primitive::<Float64Type>().iter().flatten()),
        DataType::Float32 => {
            floats(array.as_primitive::<Float32Type>().iter().flatten().map(f64::from))
        }
        DataType::Utf8View => {
            let strings = array.as_string_view();
            let least = arrow_arith::aggregate::min_string_view(strings)?;
            Some((least.into(), arrow_arith::aggregate::max_string_view(strings)?.into()))
        }
        DataType::UInt64 | DataType::Decimal128(..) => {
            let values =
                (0..array.len()).filter_map(|row| ValueRef::read_array(array, row)?.as_integer());
            values.minmax().into_option().map(|(least, greatest)| (least.into(), greatest.into()))
        }
        _ => None,
    }
}
