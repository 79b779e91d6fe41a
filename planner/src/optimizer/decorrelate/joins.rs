//! Unnests the joins inside a correlated plan.

use std::mem;

use super::Join;
use super::tie::{Tie, Unnested, Unnester, not_distinct};
use crate::Result;
use crate::expr::{Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::optimizer::predicate::conjuncts;

impl Unnester<'_, '_> {
    pub(super) fn join(&mut self, join: Join) -> Result<Unnested> {
        match (&join.kind, join.kind.mirrored()) {
            (JoinKind::Inner, _) => self.inner(join),
            (JoinKind::Full, _) => self.full(join),
            (own, Some(kind)) if !own.is_driven_by_left() => {
                self.left_driven(Join { left: join.right, right: join.left, kind, ..join }, false)
            }
            _ => self.left_driven(join, false),
        }
    }

    /// One side's tie stays. The other's is a filter of the pairs, like the join's own conditions.
    fn inner(&mut self, Join { left, right, conditions, .. }: Join) -> Result<Unnested> {
        let (mut left, mut right) = (self.unnest(left)?, self.unnest(right)?);
        if matches!(right.tie, Tie::Domain(_)) {
            mem::swap(&mut left.tie, &mut right.tie);
        }
        let mut all = self.conditions(right.tie);
        all.extend(conditions.iter().flat_map(conjuncts).cloned());
        let pairs = Unnested::new(Join::inner(left.plan, right.plan, Vec::new()), left.tie);
        Ok(self.filter(pairs, all))
    }

    /// The left side's tie stays. If the rest reads the outer columns, it reads the left side's
    /// copies instead, which leaves a dependent join for later.
    pub(super) fn left_driven(&mut self, mut join: Join, is_dependent: bool) -> Result<Unnested> {
        let mut rows = self.unnest(join.left.take())?;
        let is_correlated = self.is_correlated(&join.right);
        let can_fail = |node: &LogicalPlan| node.expressions().into_iter().any(Expr::can_fail);
        let needs_guard = join.kind == JoinKind::Single
            || join.conditions.iter().any(Expr::can_fail)
            || (is_dependent && join.right.any(&mut |node| can_fail(node)));
        if is_correlated
            || join.conditions.iter().any(|condition| self.reads_outer(condition))
            || (needs_guard && self.has_guard(&rows.tie))
        {
            let copies = self.bind(&mut rows)?;
            join.conditions.iter_mut().for_each(|condition| self.substitute(condition, &copies));
            join.right = join.right.transform(&mut |mut node| {
                node.for_each_expression(|expr| self.substitute(expr, &copies));
                node
            });
        }
        join.left = rows.plan;
        let plan = if is_dependent || is_correlated { join.dependent() } else { join.plain() };
        Ok(Unnested { plan, ..rows })
    }

    /// Both sides get copies, and a row takes those of whichever side it has.
    fn full(&mut self, Join { left, right, kind, mut conditions }: Join) -> Result<Unnested> {
        let (mut left, mut right) = (self.unnest(left)?, self.unnest(right)?);
        let (a, b) = (self.bind(&mut left)?, self.bind(&mut right)?);
        conditions.iter_mut().for_each(|condition| self.substitute(condition, &a));
        conditions.splice(..0, not_distinct(&a, &b));
        let either = a.iter().zip(&b).map(|(a, b)| {
            let sides = vec![Expr::column(a), Expr::column(b)];
            Expr::from_parts(Op::Coalesce, sides, a.data_type.clone())
        });
        let (copies, join) =
            (self.new_copies(), Join { left: left.plan, right: right.plan, kind, conditions });
        let plan = join.plain().extend(copies.iter().cloned().zip(either).collect());
        Ok(Unnested::new(plan, Tie::Domain(copies)))
    }
}
