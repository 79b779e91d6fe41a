//! Operations that are plain arithmetic on the integer that stores a value.
//!
//! `hour(t)` is a division and a remainder of the timestamp's ticks, and `round(d, 2)` a division of
//! the decimal's digits. A runtime that knows the range of those integers can do that in vectors, and
//! knows the range of the results.

use sigla_kernels::numbers::division::Division;

use super::{Arithmetic, Expr, Op};
use crate::function::number;
use crate::types::{self, exact};

/// An operation with a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Adds it.
    Add(i64),
    /// Multiplies by it.
    Multiply(i64),
    /// Divides by it. It is positive.
    Divide(Division, i64),
}

/// How a node's result follows from one of its arguments. It fails only where that overflows its type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Steps {
    /// The argument's position.
    pub argument: usize,
    /// What is done to it, in order.
    pub steps: Vec<Step>,
}

impl Steps {
    /// Starts from this argument as it is.
    pub(crate) fn of(argument: usize) -> Self {
        Self { argument, steps: Vec::new() }
    }

    pub(crate) fn plus(self, constant: i128) -> Option<Self> {
        Some(self.then(constant != 0, Step::Add(constant.try_into().ok()?)))
    }

    pub(crate) fn times(self, constant: i128) -> Option<Self> {
        Some(self.then(constant != 1, Step::Multiply(constant.try_into().ok()?)))
    }

    pub(crate) fn divided(self, division: Division, by: i128) -> Option<Self> {
        let has_effect = by != 1 || matches!(division, Division::Remainder | Division::Modulo);
        let by = i64::try_from(by).ok().filter(|by| *by > 0)?;
        Some(self.then(has_effect, Step::Divide(division, by)))
    }

    /// From units of the size `from` to those of the size `to`. One is a multiple of the other.
    pub(crate) fn rescaled(self, division: Division, from: i128, to: i128) -> Option<Self> {
        if from >= to { self.times(from / to) } else { self.divided(division, to / from) }
    }

    fn then(mut self, has_effect: bool, step: Step) -> Self {
        self.steps.extend(has_effect.then_some(step));
        self
    }
}

impl Expr {
    /// The top node as steps, if its other arguments are literals and it is no more than that.
    pub fn as_steps(&self) -> Option<Steps> {
        exact::range(&self.data_type)?;
        let integer = |expr: &Self| expr.literal_value()?.as_integer();
        match (&self.op, &self.args[..]) {
            (Op::Cast, [value]) => types::cast_steps(&value.data_type, &self.data_type),
            (Op::Arithmetic(Arithmetic::Add), [a, b]) => match integer(a) {
                Some(constant) => Steps::of(1).plus(constant),
                None => Steps::of(0).plus(integer(b)?),
            },
            (Op::Arithmetic(Arithmetic::Subtract), [_, b]) => Steps::of(0).plus(-integer(b)?),
            (Op::Call(function), args) => match self.as_division() {
                Some(division) => Steps::of(0).divided(division, integer(&args[1])?),
                None => function.steps(&self.arguments(), &self.data_type),
            },
            _ => None,
        }
    }

    /// What the top node gives, if it divides one exact number by another of the same scale.
    pub fn as_division(&self) -> Option<Division> {
        let Op::Call(function) = &self.op else { return None };
        exact::digits(&self.data_type)?;
        match function.is(&number::MODULO) {
            true => Some(Division::Remainder),
            false => function.is(&number::INTEGER_DIVIDE).then_some(Division::Truncated),
        }
    }

    /// The position of a timestamp among the top node's arguments, if only its day matters.
    pub fn reads_day_of(&self) -> Option<usize> {
        let Op::Call(function) = &self.op else { return None };
        let is_timestamp =
            |at: &usize| matches!(self.args[*at].data_type, arrow_schema::DataType::Timestamp(..));
        (0..self.args.len()).find(is_timestamp).filter(|_| function.is_daily(&self.arguments()))
    }
}
