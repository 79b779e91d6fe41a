//! SQL types as Arrow types: their names, how they combine, and casts between them.
//!
//! A timestamp with a zone is an instant, and is read, written and taken apart in UTC.

pub(crate) mod calendar;
mod cast;
mod check;
mod concat;
mod duration;
pub(crate) mod exact;
mod float;
pub(crate) mod format;
pub(crate) mod interval;
mod layout;
mod order;
pub(crate) mod parse;
mod part;
pub(crate) mod short_text;
mod size;
mod take;
pub(crate) mod zone;

use arrow_schema::{DataType, FieldRef, IntervalUnit, TimeUnit};
use itertools::Itertools;

pub use cast::cast;
pub(crate) use cast::{can_cast, cast_argument, cast_can_fail, cast_steps, try_cast_argument};
pub use check::check;
pub(crate) use check::check_size;
#[cfg(feature = "serde")]
pub(crate) use check::children;
pub use concat::concat;
pub use duration::{to_intervals, with_intervals};
pub use interval::{interval_lengths, intervals_of_lengths};
pub(crate) use layout::own_elements;
pub use order::comparison_key;
pub use part::DatePart;
pub use size::bytes_of;
pub use take::{maps_of, spans_of_views, take};

pub use layout::{
    convert_leaves, field, list_type, map_leaves, map_type, normalize, of_field, parts_of,
    position_of_part, write_keys_of_runs,
};

use crate::{Error, Result};

/// The type of `BLOB`.
pub const BLOB: DataType = DataType::BinaryView;
/// The type of `UUID`. Bytes of any other fixed length are a `BLOB`.
pub const UUID: DataType = DataType::FixedSizeBinary(16);
/// The type of `INTERVAL`.
pub const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The type of `TIMESTAMP`.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

/// The type of `TIME`.
pub const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);

/// The type of `TIMESTAMPTZ`.
pub fn zoned_timestamp_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

/// The type of an array's elements.
pub fn element_type(data_type: &DataType) -> Option<&DataType> {
    if let DataType::List(item) = data_type { Some(item.data_type()) } else { None }
}

/// The type of `VARCHAR[]`.
pub fn string_array_type() -> DataType {
    DataType::new_list(DataType::Utf8View, true)
}

/// The type's name in SQL, or Arrow's name for a type that SQL lacks.
pub fn name(data_type: &DataType) -> String {
    use DataType::*;
    let name = match data_type {
        Null => "NULL",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INTEGER",
        Int64 => "BIGINT",
        UInt8 => "UTINYINT",
        UInt16 => "USMALLINT",
        UInt32 => "UINTEGER",
        UInt64 => "UBIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8 | LargeUtf8 | Utf8View => "VARCHAR",
        FixedSizeBinary(_) if *data_type == UUID => "UUID",
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "BLOB",
        Date32 => "DATE",
        Time64(TimeUnit::Nanosecond) => "TIME_NS",
        Time32(_) | Time64(_) => "TIME",
        Timestamp(_, Some(_)) => "TIMESTAMP WITH TIME ZONE",
        Timestamp(TimeUnit::Second, None) => "TIMESTAMP_S",
        Timestamp(TimeUnit::Millisecond, None) => "TIMESTAMP_MS",
        Timestamp(TimeUnit::Microsecond, None) => "TIMESTAMP",
        Timestamp(TimeUnit::Nanosecond, None) => "TIMESTAMP_NS",
        Interval(_) => "INTERVAL",
        Decimal128(precision, scale) | Decimal256(precision, scale) => {
            return format!("DECIMAL({precision},{scale})");
        }
        List(item) | LargeList(item) => return format!("{}[]", name(item.data_type())),
        Struct(parts) => {
            let part = |part: &FieldRef| format!("{} {}", part.name(), name(part.data_type()));
            return format!("STRUCT({})", parts.iter().map(part).join(", "));
        }
        Map(..) => {
            let mut parts = parts_of(data_type).iter().map(|part| name(part.data_type()));
            return format!("MAP({})", parts.join(", "));
        }
        other => return other.to_string(),
    };
    name.to_owned()
}

/// Whether values of this type can be compared, grouped, joined on and sorted.
pub fn is_comparable(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Null | Boolean | Float32 | Float64 | Utf8View | Time64(_))
        || [INTERVAL, BLOB, UUID].contains(data_type)
        || is_integer_like(data_type)
        || element_type(data_type).is_some_and(|it| is_comparable(it) && *it != INTERVAL)
}

/// Whether a column of this type can be part of a primary key.
pub fn can_be_primary_key(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Boolean | DataType::Utf8View | DataType::Time64(_))
        || *data_type == UUID
        || is_integer_like(data_type)
}

/// Whether two values of this type can be equal and yet differ: the two zeros of a float, or a
/// day and 24 hours. One then cannot stand in for the other.
pub fn equal_values_can_differ(data_type: &DataType) -> bool {
    is_float(data_type)
        || *data_type == INTERVAL
        || element_type(data_type).is_some_and(equal_values_can_differ)
}

/// Refuses `action` on a type that is not comparable.
pub fn check_comparable(data_type: &DataType, action: &str) -> Result<()> {
    if is_comparable(data_type) {
        return Ok(());
    }
    Err(Error::unsupported(format!("{action} a value of type {}", name(data_type))))
}

/// Whether values of this type are integers underneath: integers, decimals, dates and timestamps.
pub fn is_integer_like(data_type: &DataType) -> bool {
    exact::range(data_type).is_some()
}

/// Whether this is `VARCHAR[]`.
pub fn is_string_array(data_type: &DataType) -> bool {
    matches!(data_type, DataType::List(item) if *item.data_type() == DataType::Utf8View)
}

/// Whether a column of this type can be encoded: it is a string, or an array of strings.
pub fn holds_strings(data_type: &DataType) -> bool {
    *data_type == DataType::Utf8View || is_string_array(data_type)
}

/// Whether this is an integer, a decimal or a float.
pub fn is_number(data_type: &DataType) -> bool {
    is_float(data_type) || exact::digits(data_type).is_some()
}

/// Whether this is `FLOAT` or `DOUBLE`.
pub fn is_float(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Float32 | DataType::Float64)
}

/// The digits after the point, if this is an integer or a decimal.
pub fn exact_scale(data_type: &DataType) -> Option<u8> {
    exact::digits(data_type).map(|digits| digits.scale)
}

/// The one float that stands for both zeros, or for every NaN. That NaN is above all numbers.
pub(crate) fn canonical_float(value: f64) -> f64 {
    if value.is_nan() { f64::NAN.abs() } else { value + 0.0 }
}

pub(crate) fn is_date_or_timestamp(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// The type in which values of both types meet, as in a `UNION` or the branches of a `CASE`.
pub fn common_type(a: &DataType, b: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Boolean, other) | (other, Boolean) if other.is_integer() => other.clone(),
        (Float64, other) | (other, Float64) if is_number(other) => Float64,
        (Float32, other) | (other, Float32) if is_number(other) => Float32,
        (Date32, other @ Timestamp(..)) | (other @ Timestamp(..), Date32) => other.clone(),
        (Timestamp(a_unit, a_zone), Timestamp(b_unit, b_zone)) => {
            Timestamp(*a_unit.max(b_unit), a_zone.clone().or_else(|| b_zone.clone()))
        }
        (Time64(a), Time64(b)) => Time64(*a.max(b)),
        (List(a), List(b)) => list_type(common_type(a.data_type(), b.data_type())?),
        _ if a.is_integer() && b.is_integer() => {
            let holds_both = |wide: &DataType| !cast_can_fail(a, wide) && !cast_can_fail(b, wide);
            let candidates = [a.clone(), b.clone(), Int16, Int32, Int64];
            candidates.into_iter().find(holds_both).unwrap_or(Decimal128(20, 0))
        }
        _ => match exact::digits(a).zip(exact::digits(b)) {
            Some((a, b)) => a.union(b).decimal(),
            None => {
                let message = format!("cannot mix {} and {} without a cast", name(a), name(b));
                return Err(Error::bind(message));
            }
        },
    })
}
