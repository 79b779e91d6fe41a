//! `ASOF` joins, which pair each left row with the nearest right row on one side of it.
//!
//! A window gives each right row the value of the next one with its keys. The row is then the nearest
//! to exactly the left rows between those two values, which makes this a range join.

use arrow_schema::SortOptions;
use itertools::Itertools;

use super::relation::Relation;
use super::window::WindowCall;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, WindowFunction, passed_on};
use crate::optimizer::join_condition::Sides;
use crate::{Error, Result};

impl Relation<'_> {
    /// Like [`join`](Self::join), but of the right rows that meet the conditions, only the nearest
    /// matches. Those are one inequality of the two sides, and any number of equalities.
    pub fn asof_join(self, right: Self, kind: JoinKind, conditions: Vec<Expr>) -> Result<Self> {
        let all = Expr::and(conditions)?;
        let mut conditions = if all.op == Op::And { all.args } else { vec![all] };
        let refusal = || {
            Error::bind(
                "an ASOF JOIN takes one inequality of its two sides, and any equalities of them",
            )
        };
        let sides =
            conditions.iter().map(|it| Sides::of(it, &|id| !right.gives(id)).ok_or_else(refusal));
        let (keys, others): (Vec<_>, Vec<_>) =
            sides.process_results(|all| all.partition(Sides::is_equality))?;
        let nearest = others
            .into_iter()
            .exactly_one()
            .ok()
            .filter(Sides::is_inequality)
            .ok_or_else(refusal)?;

        let order = SortOptions { descending: nearest.is_less(), nulls_first: false };
        let call = WindowCall::new(WindowFunction::Lead, vec![nearest.right.clone()])?;
        let call = keys.iter().try_fold(call, |call, key| call.partition_by(key.right.clone()))?;
        let call = call.order_by(nearest.right.clone(), order)?;
        let column = self.builder.new_column("next", nearest.right.data_type.clone());
        let (next, columns) =
            (Expr::column(&column), kind.columns(self.columns.clone(), right.columns.clone()));
        let mut right = right.window_as(vec![(column, call)])?;
        if kind.is_driven_by_left() {
            // Of rows that tie, only the last can match.
            right = right.filter(Expr::compare(
                Comparison::Distinct,
                nearest.right.clone(),
                next.clone(),
            )?)?;
        }
        let opposite = nearest.comparison.negated();
        let is_nearest =
            vec![Expr::compare(opposite, nearest.left.clone(), next.clone())?, next.is_null()];
        conditions.push(Expr::or(is_nearest)?);
        let columns = columns.iter().map(passed_on).collect();
        self.join(right, kind, conditions)?.project_as(columns)
    }
}
