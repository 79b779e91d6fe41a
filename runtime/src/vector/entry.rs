//! The values that dictionaries hold.

use sigla_planner::{Scalar, Value};

/// One value of a dictionary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Entry<'a> {
    Integer(i64),
    String(&'a str),
}

impl<'a> Entry<'a> {
    /// The scalar's value, unless it is NULL or of a kind that no dictionary holds.
    pub fn of(scalar: &'a Scalar) -> Option<Self> {
        match scalar.value() {
            Value::Boolean(value) => Some(Self::Integer(i64::from(*value))),
            Value::Integer(value) => i64::try_from(*value).ok().map(Self::Integer),
            Value::String(value) => Some(Self::String(value)),
            _ => None,
        }
    }

    pub fn integer(self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(value),
            Self::String(_) => None,
        }
    }

    pub fn string(self) -> Option<&'a str> {
        match self {
            Self::String(value) => Some(value),
            Self::Integer(_) => None,
        }
    }
}
