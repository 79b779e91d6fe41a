//! The aggregate functions' names and types. Their bodies are the runtime's.

use std::borrow::Cow;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow_schema::{DataType, Fields};
use itertools::Itertools;

use super::Signature;
use super::unresolved::only_a_name;
use crate::expr::Expr;
use crate::types::{self, exact};
use crate::{Error, Result};

/// A sum of fewer than 2^63 values of this many digits fits a `DECIMAL(38)`.
const DIGITS_WITHOUT_CARRY: u8 = 19;

/// An aggregate function: one of those that the optimizer reasons about, or any other from a
/// catalog. Two are equal if their names are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum AggregateFunction {
    /// `count`, a `BIGINT`. With no argument it counts rows, and otherwise values that are not NULL.
    Count,
    /// `sum`: a `BIGINT` of integers, a `DECIMAL(38, s)` of decimals, or else the argument's type.
    Sum,
    /// `avg`, a `DOUBLE` of numbers, or an `INTERVAL` of intervals.
    Avg,
    /// `min`.
    Min,
    /// `max`.
    Max,
    /// `any_value`.
    AnyValue,
    /// The `sum` of decimals for a host whose own keeps the low 128 bits, and never fails. SQL has no
    /// name for it.
    WrappingSum,
    /// Any other.
    Other(Arc<dyn AggregateSignature>),
    /// Any other of which only the name is known, as in a deserialized plan. A session looks it up in
    /// its own database before it runs a physical plan.
    Unresolved(Arc<str>),
}

/// All that the planner knows of an aggregate function.
pub trait AggregateSignature: Debug + Send + Sync {
    /// The name, in lower case.
    fn name(&self) -> &str;

    /// The types that arguments of these types are cast to, and the result's type. Arguments that
    /// already have those types must get the same answer.
    fn signature(&self, arguments: &[DataType]) -> Result<Signature>;

    /// The name and type of each part of a group's state, for arguments that have been cast.
    fn state(&self, arguments: &[DataType]) -> Vec<(String, DataType)>;

    /// The arguments of a call, from those that were written and its `ORDER BY`. That comes as one
    /// `BLOB` that orders as the rows must, so a function that heeds it has one more argument.
    fn arguments(&self, written: Vec<Expr>, order: Option<Expr>) -> Result<Vec<Expr>> {
        order.map_or(Ok(written), |_| Err(no_order(self.name())))
    }
}

impl AggregateFunction {
    const CORE: [Self; 6] =
        [Self::Count, Self::Sum, Self::Avg, Self::Min, Self::Max, Self::AnyValue];

    /// The variant with this name, in any letter case.
    pub fn core(name: &str) -> Option<Self> {
        Self::CORE.into_iter().find(|function| function.name().eq_ignore_ascii_case(name))
    }

    /// The names of the variants.
    pub fn core_names() -> Vec<String> {
        Self::CORE.iter().map(|function| function.name().to_owned()).collect()
    }

    /// Whether the result is one of the argument's values, and so can keep its dictionary.
    pub fn picks_a_value(&self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::AnyValue)
    }

    /// The name, in lower case.
    pub fn name(&self) -> &str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::AnyValue => "any_value",
            Self::WrappingSum => "sum[wrapping]",
            Self::Other(function) => function.name(),
            Self::Unresolved(name) => name,
        }
    }

    /// The types that arguments of these types are cast to, and the result's type.
    pub fn signature(&self, arguments: &[DataType]) -> Result<Signature> {
        use DataType::*;
        let argument = match (self, arguments) {
            (Self::Other(function), _) => return function.signature(arguments),
            (Self::Unresolved(name), _) => return Err(only_a_name(name)),
            (Self::Count, []) => return Ok(Signature::new(Vec::new(), Int64)),
            (Self::Sum | Self::Avg, [Boolean]) => UInt8,
            (Self::Sum | Self::Avg, [Float32]) => Float64,
            (_, [Null]) => Int32,
            (_, [other]) => other.clone(),
            _ => {
                let (name, given) = (self.name(), arguments.len());
                return Err(Error::bind(format!("{name} takes 1 argument, not {given}")));
            }
        };
        let result = match self {
            Self::Count => Int64,
            Self::Sum | Self::Avg if argument == types::INTERVAL => types::INTERVAL,
            Self::Sum if argument.is_integer() => Int64,
            Self::Sum if argument == Float64 => Float64,
            Self::Sum if types::is_number(&argument) => widest_decimal(&argument),
            Self::WrappingSum if argument.is_decimal() => widest_decimal(&argument),
            Self::Avg if types::is_number(&argument) => Float64,
            _ if self.picks_a_value() && types::is_comparable(&argument) => argument.clone(),
            _ => return Err(self.refuses(arguments)),
        };
        Ok(Signature::new(vec![argument], result))
    }

    /// See [`AggregateSignature::arguments`].
    pub fn arguments(&self, written: Vec<Expr>, order: Option<Expr>) -> Result<Vec<Expr>> {
        match self {
            Self::Other(function) => function.arguments(written, order),
            Self::AnyValue if order.is_some() => Err(no_order(self.name())),
            _ => Ok(written),
        }
    }

    /// The error for arguments that the function does not take.
    pub fn refuses(&self, arguments: &[DataType]) -> Error {
        let given = arguments.iter().map(types::name).join(", ");
        Error::bind(format!("{} does not take {given}", self.name()))
    }

    /// The parts of a group's state, for arguments that have been cast. Each part's name starts
    /// with the function's, so that a state cannot be taken for another function's.
    pub fn state(&self, arguments: &[DataType]) -> Fields {
        let field = |(name, data_type)| types::field(format!("{}.{name}", self.name()), data_type);
        self.state_parts(arguments).into_iter().map(field).collect()
    }

    /// The same, with only each part's own name.
    pub fn state_parts(&self, arguments: &[DataType]) -> Vec<(Cow<'static, str>, DataType)> {
        let part = |name: &'static str, data_type| (name.into(), data_type);
        let count = part("count", DataType::Int64);
        match (self, arguments) {
            (Self::Other(function), _) => {
                function.state(arguments).into_iter().map(|(name, it)| (name.into(), it)).collect()
            }
            (Self::Sum | Self::Avg, [DataType::Float64]) => {
                vec![count, part("sum", DataType::Float64)]
            }
            (Self::Sum | Self::Avg, [DataType::Interval(_)]) => {
                let sums = ["months", "days", "nanoseconds"]
                    .map(|it| part(it, widest_decimal(&DataType::Int64)));
                [count].into_iter().chain(sums).collect()
            }
            (Self::Sum | Self::Avg, [exact]) => {
                let is_wide = matches!(exact, DataType::Decimal128(digits, _) if *digits > DIGITS_WITHOUT_CARRY);
                let carry = is_wide.then(|| part("carry", DataType::Int64));
                [count, part("sum", widest_decimal(exact))].into_iter().chain(carry).collect()
            }
            (Self::Min | Self::Max | Self::AnyValue, [value]) => vec![part("value", value.clone())],
            (Self::WrappingSum, _) => Self::Sum.state_parts(arguments),
            _ => vec![count],
        }
    }
}

fn no_order(name: &str) -> Error {
    Error::unsupported(format!("ORDER BY in {name}"))
}

fn widest_decimal(exact: &DataType) -> DataType {
    DataType::Decimal128(exact::MAX_DIGITS, exact::scale(exact) as i8)
}

impl PartialEq for AggregateFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for AggregateFunction {}

impl Hash for AggregateFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
