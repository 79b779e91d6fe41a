//! Decorrelates the joins inside a correlated plan.

use std::mem;

use super::Join;
use super::binding::{CorrelationBinding, Decorrelated, Decorrelator, not_distinct};
use crate::Result;
use crate::expr::{Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::predicate::conjuncts;

/// Whether a join is a dependent one itself.
#[derive(PartialEq)]
pub(super) enum RightSide {
    Independent,
    ReadsLeft,
}

impl Decorrelator<'_, '_> {
    pub(super) fn join(&mut self, join: Join) -> Result<Decorrelated> {
        match (&join.kind, join.kind.mirrored()) {
            (JoinKind::Inner, _) => self.inner(join),
            (JoinKind::Full, _) => self.full(join),
            (own, Some(kind)) if !own.is_driven_by_left() => self.left_driven(
                Join { left: join.right, right: join.left, kind, ..join },
                RightSide::Independent,
            ),
            _ => self.left_driven(join, RightSide::Independent),
        }
    }

    /// One side's binding stays. The other's is a filter of the pairs, like the join's own conditions.
    fn inner(&mut self, Join { left, right, conditions, .. }: Join) -> Result<Decorrelated> {
        let (mut left, mut right) = (self.decorrelate(left)?, self.decorrelate(right)?);
        if matches!(right.binding, CorrelationBinding::Domain(_)) {
            mem::swap(&mut left.binding, &mut right.binding);
        }
        let mut all = self.conditions(right.binding);
        all.extend(conditions.iter().flat_map(conjuncts).cloned());
        let pairs = Decorrelated::new(Join::inner(left.plan, right.plan, Vec::new()), left.binding);
        Ok(self.filter(pairs, all))
    }

    /// The left side's binding stays. If the rest reads the outer columns, it reads the left side's
    /// copies instead, which leaves a dependent join for later.
    pub(super) fn left_driven(&mut self, mut join: Join, right: RightSide) -> Result<Decorrelated> {
        let is_dependent = right == RightSide::ReadsLeft;
        let mut rows = self.decorrelate(join.left.take())?;
        let is_correlated = self.is_correlated(&join.right);
        let can_fail = |node: &LogicalPlan| node.expressions().into_iter().any(Expr::can_fail);
        let needs_guard = join.kind == JoinKind::Single
            || join.conditions.iter().any(Expr::can_fail)
            || (is_dependent && join.right.any(&mut |node| can_fail(node)));
        if is_correlated
            || join.conditions.iter().any(|condition| self.reads_outer(condition))
            || (needs_guard && self.has_guard(&rows.binding))
        {
            let copies = self.join_domain(&mut rows)?;
            join.conditions.iter_mut().for_each(|condition| self.substitute(condition, &copies));
            join.right = join.right.transform(&mut |mut node| {
                node.for_each_expression(|expr| self.substitute(expr, &copies));
                node
            });
        }
        join.left = rows.plan;
        let plan = if is_dependent || is_correlated { join.dependent() } else { join.plain() };
        Ok(Decorrelated { plan, ..rows })
    }

    /// Both sides get copies, and a row takes those of whichever side it has.
    fn full(&mut self, Join { left, right, kind, mut conditions }: Join) -> Result<Decorrelated> {
        let (mut left, mut right) = (self.decorrelate(left)?, self.decorrelate(right)?);
        let (a, b) = (self.join_domain(&mut left)?, self.join_domain(&mut right)?);
        conditions.iter_mut().for_each(|condition| self.substitute(condition, &a));
        conditions.splice(..0, not_distinct(&a, &b));
        let either = a.iter().zip(&b).map(|(a, b)| {
            let sides = vec![Expr::column(a), Expr::column(b)];
            Expr::from_parts(Op::Coalesce, sides, a.data_type.clone())
        });
        let (copies, join) =
            (self.new_copies(), Join { left: left.plan, right: right.plan, kind, conditions });
        let plan = join.plain().extend(copies.iter().cloned().zip(either).collect());
        Ok(Decorrelated::new(plan, CorrelationBinding::Domain(copies)))
    }
}
