//! What a scalar function is.

use std::fmt::Debug;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use itertools::Itertools;

use super::operand::Operand;
use crate::{Result, Scalar, Value, types};

/// A scalar function: its signature, its properties and its body.
pub trait ScalarFunction: Debug + Send + Sync {
    /// The name, in lower case.
    fn name(&self) -> &str;

    /// The types that these arguments are cast to, and the result's type. Arguments that already
    /// have those types must get the same answer, which is how the plan check knows a sound call.
    fn signature(&self, arguments: &[Argument]) -> Result<Signature>;

    /// Whether equal arguments always give equal results.
    fn is_deterministic(&self) -> bool {
        true
    }

    /// Whether some value of these arguments makes [`call`](Self::call) return an error.
    fn can_fail(&self, _arguments: &[Argument]) -> bool {
        true
    }

    /// The operator that it is wherever the exact result fits its type, if it takes two exact numbers
    /// as that operator does. It is then called only where bounds do not rule out an overflow, so a
    /// host can give one its own meaning at no cost to other values.
    fn as_arithmetic(&self) -> Option<crate::expr::Arithmetic> {
        None
    }

    /// Computes `rows` results from arguments of the types that the signature asked for.
    fn call(&self, arguments: &[Operand], rows: usize) -> Result<ArrayRef>;
}

/// The types of one call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Signature {
    /// The type that each argument is cast to.
    pub parameters: Vec<DataType>,
    /// The result's type.
    pub result: DataType,
}

impl Signature {
    /// Takes `parameters`, and gives `result`.
    pub fn new(parameters: Vec<DataType>, result: DataType) -> Self {
        Self { parameters, result }
    }
}

/// What is known of an argument while a query is planned.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Argument<'a> {
    /// Its type. That of an untyped NULL or parameter is `Null`.
    pub data_type: &'a DataType,
    /// Its value, if it is a literal.
    pub literal: Option<&'a Scalar>,
}

impl<'a> Argument<'a> {
    /// Whether this is an integer literal of the type that its digits alone would have, and
    /// `other` is an integer type that holds it too.
    pub(crate) fn is_integer_literal_within(&self, other: &DataType) -> bool {
        let Some(literal) = self.literal else { return false };
        let is_plain = match self.data_type {
            DataType::Int32 => true,
            DataType::Int64 => literal.cast(&DataType::Int32).is_err(),
            _ => false,
        };
        is_plain && other.is_integer() && literal.cast(other).is_ok()
    }

    /// Whether this is a literal that says nothing of its type, and so takes that of the values
    /// around it: a string, or an array of nothing but NULL.
    pub(crate) fn is_untyped(&self) -> bool {
        match self.literal.map(Scalar::value) {
            Some(Value::Other(array)) if types::is_string_array(self.data_type) => {
                let elements = array.as_list::<i32>().value(0);
                elements.null_count() == elements.len()
            }
            Some(_) => *self.data_type == DataType::Utf8View,
            None => false,
        }
    }

    /// The type in which these meet, where literals adapt to the others.
    pub(super) fn common_type(all: &[Self]) -> Option<DataType> {
        let rank = |it: &&Self| (it.is_untyped(), it.is_integer_literal_within(&DataType::Int64));
        all.iter().sorted_by_key(rank).try_fold(DataType::Null, |common, next| {
            let adapts = next.is_untyped() || next.is_integer_literal_within(&common);
            match adapts && !common.is_null() {
                true => Some(common),
                false => types::common_type(&common, next.data_type).ok(),
            }
        })
    }

    pub(super) fn as_str(&self) -> Option<&'a str> {
        self.literal?.value().as_str()
    }

    pub(super) fn as_integer(&self) -> Option<i128> {
        self.literal?.value().as_integer()
    }
}
