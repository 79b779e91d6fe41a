//! The aggregate functions' names and types. Their bodies are the runtime's.

use arrow_schema::DataType;

use crate::types::{self, exact};
use crate::{Error, ErrorKind, Result};

/// An aggregate function. All but `count(*)` ignore NULL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AggregateFunction {
    /// `count`, a `BIGINT`.
    Count,
    /// `sum`: a `BIGINT` of integers, a `DECIMAL(38, s)` of decimals, a `DOUBLE` of doubles.
    Sum,
    /// `avg`, a `DOUBLE` of integers, decimals or doubles.
    Avg,
    /// `min`.
    Min,
    /// `max`.
    Max,
    /// `any_value`.
    AnyValue,
}

impl AggregateFunction {
    /// Whether the result is one of the argument's values, and so can keep its dictionary.
    pub(crate) fn picks_a_value(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::AnyValue)
    }

    const ALL: [Self; 6] =
        [Self::Count, Self::Sum, Self::Avg, Self::Min, Self::Max, Self::AnyValue];

    /// The function with this name, in any letter case.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|function| function.name().eq_ignore_ascii_case(name))
    }

    /// Every function's name.
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        Self::ALL.into_iter().map(Self::name)
    }

    /// The name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::AnyValue => "any_value",
        }
    }

    /// The type that an argument of this type is cast to, and the result's type.
    #[doc(hidden)]
    pub fn signature(self, argument: &DataType) -> Result<(DataType, DataType)> {
        use DataType::*;
        let argument = match (self, argument) {
            (Self::Sum | Self::Avg, Boolean) => UInt8,
            (Self::Sum | Self::Avg, Float32) => Float64,
            (_, Null) => Int32,
            (_, other) => other.clone(),
        };
        let result = match self {
            Self::Count => Int64,
            Self::Sum if argument.is_integer() => Int64,
            Self::Sum if argument == Float64 => Float64,
            Self::Sum if types::is_number(&argument) => {
                Decimal128(exact::MAX_DIGITS, exact::scale(&argument) as i8)
            }
            Self::Avg if types::is_number(&argument) => Float64,
            Self::Min | Self::Max | Self::AnyValue if types::is_comparable(&argument) => {
                argument.clone()
            }
            _ => {
                let message = format!("{} does not take {}", self.name(), types::name(&argument));
                return Err(Error::new(ErrorKind::Bind, message));
            }
        };
        Ok((argument, result))
    }
}
