//! Typed expressions, shared by the logical and the physical tree.

mod analysis;
mod arithmetic;
mod build;
mod check;
mod coerce;
mod display;
mod fold;
mod literal_set;
mod operators;
mod parameters;
mod steps;

use std::sync::Arc;

use arrow_schema::DataType;

pub use literal_set::LiteralSet;
pub use sigla_kernels::numbers::division::Division;
pub use steps::{Step, Steps};

use crate::function::Function;
use crate::{ColumnId, Scalar};

/// An operation, its arguments and the type of its result.
///
/// Constructors insert casts, so an operation never sees types that it would have to convert.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Expr {
    /// What is computed.
    pub op: Op,
    /// The arguments, laid out as each [`Op`] says.
    pub args: Vec<Expr>,
    /// The result's type.
    pub data_type: DataType,
}

/// The operations of an [`Expr`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Op {
    /// A column of the node's input.
    Column(ColumnId),
    /// A constant.
    Literal(Scalar),
    /// A value given when execution starts, counted from 0, and cast to the expression's type.
    Parameter(usize),
    /// Compares two arguments of one type.
    Compare(Comparison),
    /// Whether the first argument equals one of the others, which have its type.
    In,
    /// Whether the argument is in the set: what a list of very many literals becomes.
    InSet(Arc<LiteralSet>),
    /// Whether the argument is NULL.
    IsNull,
    /// Three-valued negation.
    Not,
    /// Three-valued conjunction of any number of arguments.
    And,
    /// Three-valued disjunction of any number of arguments.
    Or,
    /// Pairs of a condition and a result, and last the result when no condition holds.
    Case,
    /// The first argument that is not NULL.
    Coalesce,
    /// Exact or float arithmetic on two numbers; an exact result that overflows is an error.
    /// Both have the result's type, except that decimals keep their own precision and, in a
    /// product, their own scale.
    Arithmetic(Arithmetic),
    /// Converts the argument to the expression's type, or fails.
    Cast,
    /// Calls a scalar function.
    Call(Function),
    /// Evaluates its argument, which reads exactly one encoded column, once for each value of
    /// that column's dictionary. Only a physical plan has these.
    Mapped,
    /// Its argument, or NULL for a row in which that fails.
    Try,
    /// A copy of a condition that can fail, to be tested ahead of the condition's guards. It lets a
    /// row pass if its argument is true or fails. The original follows and raises the error, so this
    /// only saves work, and may be skipped.
    Early,
}

/// The comparison operators.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Comparison {
    /// `=`
    Equal,
    /// `<>`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
    /// `IS DISTINCT FROM`
    Distinct,
    /// `IS NOT DISTINCT FROM`
    NotDistinct,
}

/// The arithmetic operators that can be exact. Division and remainder are functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
}

impl Comparison {
    /// The operator that gives the same answer when the sides are swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            symmetric => symmetric,
        }
    }

    /// The operator that is false where this one is true.
    pub fn negated(self) -> Self {
        match self {
            Self::Equal => Self::NotEqual,
            Self::NotEqual => Self::Equal,
            Self::Less => Self::GreaterOrEqual,
            Self::LessOrEqual => Self::Greater,
            Self::Greater => Self::LessOrEqual,
            Self::GreaterOrEqual => Self::Less,
            Self::Distinct => Self::NotDistinct,
            Self::NotDistinct => Self::Distinct,
        }
    }

    /// The kernels' name for it, if it is NULL when either side is.
    pub fn kernel(self) -> Option<sigla_kernels::filter::Comparison> {
        use sigla_kernels::filter::Comparison::*;
        Some(match self {
            Self::Equal => Equal,
            Self::NotEqual => NotEqual,
            Self::Less => Less,
            Self::LessOrEqual => LessOrEqual,
            Self::Greater => Greater,
            Self::GreaterOrEqual => GreaterOrEqual,
            Self::Distinct | Self::NotDistinct => return None,
        })
    }
}

impl Arithmetic {
    pub(crate) fn checked(self, a: i128, b: i128) -> Option<i128> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
        }
    }
}
