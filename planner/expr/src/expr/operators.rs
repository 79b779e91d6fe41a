//! The operators that are calls of built-in functions.

use super::Expr;
use crate::Result;
use crate::function::{Function, compose, like, number};

impl Expr {
    /// `self / divisor`, which is always a float.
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
        Self::call(Function::of(&compose::CONCAT_OPERATOR), vec![self, other])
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
