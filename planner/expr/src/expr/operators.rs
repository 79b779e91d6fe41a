//! The operators that are calls of built-in functions.

use arrow_schema::SortOptions;

use super::Expr;
use crate::Result;
use crate::function::{Function, bytes, compose, like, number, order, parts};
use crate::types::BLOB;

impl Expr {
    /// `self / divisor`, which for numbers is always a float.
    pub fn divide(self, divisor: Self) -> Result<Self> {
        Self::call(Function::of(&number::DIVIDE), vec![self, divisor])
    }

    /// `self // divisor`, which divides integers toward zero.
    pub fn integer_divide(self, divisor: Self) -> Result<Self> {
        Self::call(Function::of(&number::INTEGER_DIVIDE), vec![self, divisor])
    }

    /// `self % divisor`.
    pub fn modulo(self, divisor: Self) -> Result<Self> {
        Self::call(Function::of(&number::MODULO), vec![self, divisor])
    }

    /// `-self`.
    pub fn negate(self) -> Result<Self> {
        Self::call(Function::of(&number::NEGATE), vec![self])
    }

    /// `self || other`, which is NULL if either is.
    pub fn concat(self, other: Self) -> Result<Self> {
        let are_blobs = self.data_type == BLOB && other.data_type == BLOB;
        let function = if are_blobs { &bytes::CONCAT_OPERATOR } else { &compose::CONCAT_OPERATOR };
        Self::call(Function::of(function), vec![self, other])
    }

    /// A struct of these named values.
    pub fn structure<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Result<Self> {
        let args = fields.into_iter().flat_map(|(name, value)| [Self::literal(name), value]);
        Self::call(Function::of(&parts::STRUCT), args.collect())
    }

    /// A `BLOB` whose order is that of these keys.
    pub fn sort_key(keys: impl IntoIterator<Item = (Self, SortOptions)>) -> Result<Self> {
        let args = keys.into_iter().flat_map(|(value, SortOptions { descending, nulls_first })| {
            [value, Self::literal(descending), Self::literal(nulls_first)]
        });
        Self::call(Function::of(&order::SORT_KEY), args.collect())
    }

    /// `self LIKE pattern [ESCAPE escape]`.
    pub fn like(self, pattern: Self, escape: Option<Self>) -> Result<Self> {
        Self::call(Function::of(&like::LIKE), [self, pattern].into_iter().chain(escape).collect())
    }

    /// `self ILIKE pattern [ESCAPE escape]`.
    pub fn ilike(self, pattern: Self, escape: Option<Self>) -> Result<Self> {
        Self::call(Function::of(&like::ILIKE), [self, pattern].into_iter().chain(escape).collect())
    }
}
