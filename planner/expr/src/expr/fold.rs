//! Constant folding.
//!
//! From the leaves up, a deterministic node whose arguments are all literals is run on one row by the
//! general evaluator, so folding cannot disagree with execution. It runs within a small [`Allowance`].
//! A node that fails or exceeds that stays as it is, and is computed only if a row reaches it.

use std::mem::take;

use arrow_schema::DataType;
use itertools::Itertools;

use super::{Comparison, Expr, Op};
use crate::evaluation::{Allowance, Evaluation, OnError};
use crate::function::Operand;
use crate::{Scalar, types};

/// A value is folded if it is at most this much larger than its arguments. So a plan stays in
/// proportion to its text, and what is large is made as the query runs, within its budget.
const GROWTH_BYTES: usize = 4 << 10;

/// Nothing can stop the planner, so it gives up on a node that looks at its budget more often than this.
const CHECKS: usize = 32;

impl Expr {
    /// Computes what needs no row, and drops the branches that constants rule out. A part that
    /// fails is left as it is, to fail only if a row reaches it. So is one that is large or slow.
    pub fn fold(mut self) -> Self {
        if self.op == Op::Mapped {
            // Whatever is mapped must go on reading its column.
            let folded = self.args[0].clone().fold();
            if !folded.columns().is_empty() {
                self.args[0] = folded;
            }
            return self;
        }
        self.args = self.args.into_iter().map(Self::fold).collect();
        if let Some(value) = self.value_from_literals() {
            return Self::literal(value);
        }
        match self.op {
            Op::And | Op::Or => self.fold_connective(),
            Op::Not if self.args[0].op == Op::Not => self.args.remove(0).args.remove(0),
            Op::Try | Op::Early if !self.args[0].can_fail() => self.args.remove(0),
            Op::Compare(Comparison::Distinct | Comparison::NotDistinct) => self,
            Op::Compare(_)
                if self.args.iter().filter_map(Self::as_literal).any(Scalar::is_null) =>
            {
                Self::literal(Scalar::null(DataType::Boolean))
            }
            Op::Case => self.fold_case(),
            Op::Coalesce => self.fold_coalesce(),
            _ => self,
        }
    }

    /// Folds an expression that reads no column, so that typing can look at its value.
    pub(super) fn fold_if_constant(self) -> Self {
        let varies = self.any(&mut |expr| matches!(expr.op, Op::Column(_) | Op::Parameter(_)));
        if varies { self } else { self.fold() }
    }

    /// Joins terms that are already `BOOLEAN` by [`Op::And`] or [`Op::Or`], and flattens them.
    pub fn connect(op: Op, terms: Vec<Self>) -> Self {
        let mut args = Vec::new();
        for term in terms {
            match term.op == op {
                true if args.is_empty() => args = term.args,
                true => args.extend(term.args),
                false => args.push(term),
            }
        }
        match args.len() {
            0 => Self::literal(op == Op::And),
            1 => args.remove(0),
            _ => Self { op, args, data_type: DataType::Boolean },
        }
    }

    fn value_from_literals(&self) -> Option<Scalar> {
        let is_leaf = matches!(self.op, Op::Column(_) | Op::Parameter(_) | Op::Literal(_));
        if is_leaf || self.args.iter().any(|arg| arg.as_literal().is_none()) {
            return None;
        }
        let literals = self.args.iter().filter_map(Self::as_literal);
        let args = literals.map(|literal| Operand::Constant(literal.to_array())).collect_vec();
        let most = args.iter().map(|arg| arg.bytes(1)).sum::<usize>() + GROWTH_BYTES;
        // Making a value takes several times its size.
        let budget = Allowance::new(8 * most, CHECKS);
        let mut evaluation = Evaluation::new(OnError::Raise, &budget);
        let value = self.is_deterministic().then(|| evaluation.apply(self, &args, 1))?.ok()?;
        if types::bytes_of(value.values()) > most {
            return None;
        }
        Scalar::from_array(value.values(), 0)
            .ok()
            .filter(|value| *value.data_type() == self.data_type)
    }

    fn truth(&self) -> Option<bool> {
        self.as_literal()?.value().as_boolean()
    }

    fn fold_connective(mut self) -> Self {
        let decisive = self.op == Op::Or;
        if self.args.iter().any(|term| term.truth() == Some(decisive)) {
            return Self::literal(decisive);
        }
        self.args.retain(|term| term.truth().is_none());
        Self::connect(self.op, self.args)
    }

    fn fold_case(mut self) -> Self {
        let mut parts = take(&mut self.args).into_iter().tuples();
        let mut certain = None;
        for (condition, result) in parts.by_ref() {
            if condition.truth() == Some(true) {
                certain = Some(result);
                break;
            } else if condition.as_literal().is_none() {
                self.args.extend([condition, result]);
            }
        }
        self.args.extend(certain.or_else(|| parts.into_buffer().next()));
        if self.args.len() == 1 { self.args.remove(0) } else { self }
    }

    fn fold_coalesce(mut self) -> Self {
        self.args.retain(|arg| !arg.as_literal().is_some_and(Scalar::is_null));
        if self.args.is_empty() {
            return Self::literal(Scalar::null(self.data_type));
        }
        if let Some(last) = self.args.iter().position(|arg| arg.as_literal().is_some()) {
            self.args.truncate(last + 1);
        }
        if self.args.len() == 1 { self.args.remove(0) } else { self }
    }
}
