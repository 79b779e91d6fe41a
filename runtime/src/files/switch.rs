//! The ways to write "on" and "off" in a setting or an option.

use arrow_schema::DataType;
use sigla_planner::{Scalar, Value};

pub(crate) fn read(value: &Scalar) -> Option<bool> {
    match value.value() {
        Value::String(word) if word.eq_ignore_ascii_case("on") => Some(true),
        Value::String(word) if word.eq_ignore_ascii_case("off") => Some(false),
        _ => match value.cast_exact(&DataType::Boolean)?.value() {
            Value::Boolean(value) => Some(*value),
            _ => None,
        },
    }
}
