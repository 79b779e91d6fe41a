//! Whether a type is one that a plan may have.

use arrow_array::types::{Decimal128Type, Decimal256Type, validate_decimal_precision_and_scale};
use arrow_schema::{DataType, TimeUnit};

use super::{normalize, parts_of};
use crate::{Error, ErrorKind, Result, limits};

/// Refuses a type that no array can have, and one that is not in the layout that [`normalize`] gives.
pub fn check(data_type: &DataType) -> Result<()> {
    if is_sound(data_type) && normalize(data_type) == *data_type {
        return Ok(());
    }
    let message = format!("invalid plan: {data_type} is not the layout of a SQL type");
    Err(Error::new(ErrorKind::InvalidPlan, message))
}

/// Refuses a type with too many levels or parts. Each call that makes a struct can double them.
pub(crate) fn check_size(data_type: &DataType) -> Result<()> {
    let (mut level, mut depth) = (children(data_type), 0);
    while !level.is_empty() {
        depth += 1;
        limits::TYPE_NESTING.check(depth)?;
        limits::COLUMNS.check(level.len())?;
        level = level.into_iter().flat_map(children).collect();
    }
    Ok(())
}

fn is_sound(data_type: &DataType) -> bool {
    let own = match *data_type {
        DataType::Decimal128(precision, scale) => {
            validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale).is_ok()
        }
        DataType::Decimal256(precision, scale) => {
            validate_decimal_precision_and_scale::<Decimal256Type>(precision, scale).is_ok()
        }
        DataType::Time64(unit) => unit >= TimeUnit::Microsecond,
        DataType::Map(ref entry, _) => {
            matches!(entry.data_type(), DataType::Struct(_)) && parts_of(data_type).len() == 2
        }
        DataType::Union(ref members, _) => !members.is_empty(),
        _ => true,
    };
    own && children(data_type).into_iter().all(is_sound)
}

/// The types one level below a list, a map, a struct or a union.
pub(crate) fn children(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::List(item) | DataType::Map(item, _) => vec![item.data_type()],
        DataType::Struct(parts) => parts.iter().map(|part| part.data_type()).collect(),
        DataType::Union(members, _) => members.iter().map(|(_, it)| it.data_type()).collect(),
        _ => Vec::new(),
    }
}
