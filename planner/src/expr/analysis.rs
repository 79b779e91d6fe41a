//! Questions about an expression, and the walks over its tree.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Arithmetic, Expr, Op};
use crate::function::Argument;
use crate::types::{self, exact};
use crate::{ColumnId, Scalar};

impl Expr {
    /// The columns that the expression reads.
    pub fn columns(&self) -> BTreeSet<ColumnId> {
        let mut columns = BTreeSet::new();
        self.any(&mut |expr| {
            columns.extend(expr.as_column());
            false
        });
        columns
    }

    /// The column, if the expression is nothing more.
    pub fn as_column(&self) -> Option<ColumnId> {
        if let Op::Column(id) = self.op { Some(id) } else { None }
    }

    /// The constant, if the expression is nothing more.
    pub fn as_literal(&self) -> Option<&Scalar> {
        if let Op::Literal(literal) = &self.op { Some(literal) } else { None }
    }

    pub(super) fn as_argument(&self) -> Argument<'_> {
        Argument { data_type: &self.data_type, literal: self.as_literal() }
    }

    /// Whether some row could make any part of the expression fail.
    pub fn can_fail(&self) -> bool {
        self.any(&mut |expr| match &expr.op {
            Op::Cast => types::cast_can_fail(&expr.args[0].data_type, &expr.data_type),
            Op::Arithmetic(arithmetic) => expr.can_overflow(*arithmetic),
            Op::Call(function) => {
                function.can_fail(&expr.args.iter().map(Self::as_argument).collect_vec())
            }
            _ => false,
        })
    }

    fn can_overflow(&self, arithmetic: Arithmetic) -> bool {
        let Some(range) = exact::range(&self.data_type) else { return false };
        let corners = self.args[0].bounds().into_iter().cartesian_product(self.args[1].bounds());
        corners
            .map(|(a, b)| arithmetic.checked(a, b))
            .any(|end| end.is_none_or(|end| !range.contains(&end)))
    }

    /// The least and the greatest value of an exact number, from its type or its literal.
    fn bounds(&self) -> [i128; 2] {
        match &self.op {
            Op::Literal(literal) => [literal.value().as_integer().unwrap_or(0); 2],
            Op::Cast if self.data_type.is_integer() && self.args[0].data_type.is_integer() => {
                self.args[0].bounds()
            }
            _ => exact::range(&self.data_type).map_or([0; 2], |all| [*all.start(), *all.end()]),
        }
    }

    /// Whether equal rows always give equal results.
    pub fn is_deterministic(&self) -> bool {
        !self
            .any(&mut |expr| matches!(&expr.op, Op::Call(function) if !function.is_deterministic()))
    }

    /// Whether `test` holds for this node or any below it. Parents are tested first.
    #[doc(hidden)]
    pub fn any(&self, test: &mut impl FnMut(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }
}
