//! Decorrelation: turns each `DependentJoin` into a plain join, as in Neumann and Kemper's
//! "Unnesting Arbitrary Queries".
//!
//! The right side is rewritten, from its leaves up, into one plan that gives the rows of all left
//! rows at once, and a [binding] that says which rows belong to which.
//!
//! - A correlated condition is not applied, but pulled up. If it reaches the top, it becomes a
//!   condition of the join. An equality passes even an aggregate or a limit, whose groups or
//!   partitions it splits further.
//! - Where a condition cannot pass, or a node reads the left row itself, the rows are joined with
//!   the *domain*: the distinct values of the left columns that are read. From there on each row
//!   carries its own copy of those, and the left side becomes a shared table.
//!
//! Joins are taken from the outside in, so a left side that is shared is never correlated itself.

mod binding;
mod joins;
mod keys;
mod nodes;
mod partitions;
mod scalar_aggregate;

use self::binding::{Decorrelated, Decorrelator};
use super::context::Context;
use super::predicate::{conjuncts, early_copies, filtered, in_safe_order};
use super::sharing::{Query, Tables};
use crate::expr::Expr;
use crate::logical::{JoinKind, LogicalPlan, passed_on};
use crate::{Error, Result};

impl Query {
    pub(in crate::optimizer) fn decorrelate(self, context: &Context) -> Result<Self> {
        self.rewrite_where(
            |node| matches!(node, LogicalPlan::DependentJoin { .. }),
            |plan, tables| {
                let plan = Rewriter { context, tables, copied: 0 }.keeping_columns(plan)?;
                plan.check().map(|()| plan)
            },
        )
    }
}

struct Rewriter<'a> {
    context: &'a Context<'a>,
    tables: &'a mut Tables,
    /// The size of all the plans that have been copied.
    copied: usize,
}

/// A join of either sort, taken apart.
struct Join {
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinKind,
    conditions: Vec<Expr>,
}

impl Join {
    fn inner(left: LogicalPlan, right: LogicalPlan, conditions: Vec<Expr>) -> LogicalPlan {
        Self { left, right, kind: JoinKind::Inner, conditions }.plain()
    }

    fn plain(self) -> LogicalPlan {
        let Self { left, right, kind, conditions } = self;
        LogicalPlan::Join { left: Box::new(left), right: Box::new(right), kind, conditions }
    }

    fn dependent(self) -> LogicalPlan {
        let Self { left, right, kind, conditions } = self;
        LogicalPlan::DependentJoin {
            left: Box::new(left),
            right: Box::new(right),
            kind,
            conditions,
        }
    }
}

impl Rewriter<'_> {
    /// For a tree whose columns count by position. A join that is rewritten gives more of them.
    fn keeping_columns(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let (columns, plan) = (plan.columns(), self.visit(plan, &[])?);
        Ok(if plan.columns() == columns { plan } else { plan.select(&columns) })
    }

    /// Only the rows that meet the conditions `above` count. They keep a domain small.
    fn visit(&mut self, plan: LogicalPlan, above: &[Expr]) -> Result<LogicalPlan> {
        let and = |more: &[Expr]| -> Vec<_> {
            let movable = above.iter().chain(more.iter().filter(|it| it.is_movable()));
            movable.cloned().chain(early_copies(more)).collect()
        };
        let above = match plan {
            LogicalPlan::DependentJoin { left, right, kind, conditions } => {
                return self.join(Join { left: *left, right: *right, kind, conditions }, above);
            }
            LogicalPlan::Union { .. } | LogicalPlan::Recursive { .. } => {
                return plan.try_map_inputs(|input| self.keeping_columns(input));
            }
            LogicalPlan::Filter { ref predicate, .. } => and(conjuncts(predicate)),
            LogicalPlan::Join { kind: JoinKind::Inner, ref conditions, .. } => and(conditions),
            _ => Vec::new(),
        };
        plan.try_map_inputs(|input| self.visit(input, &above))
    }

    fn join(&mut self, join: Join, above: &[Expr]) -> Result<LogicalPlan> {
        let Join { left, right, mut kind, conditions } = join;
        if !kind.is_driven_by_left() || matches!(kind, JoinKind::In(_)) {
            return Err(Error::unsupported("a correlated right side in this kind of join"));
        }
        let conditions = in_safe_order(conditions);
        let always_matches = conditions.is_empty() && right.has_one_row(&|_| None);
        if always_matches && matches!(kind, JoinKind::Left | JoinKind::Single) {
            kind = JoinKind::Inner;
        }
        match right {
            // Above the join, the left row is at hand.
            LogicalPlan::Project { input, columns } if kind == JoinKind::Inner => {
                let passed = left.columns().into_iter().map(|it| passed_on(&it));
                let columns = passed.chain(columns).collect();
                let pairs = Join { left, right: *input, kind, conditions: Vec::new() };
                let input = Box::new(self.join(pairs, above)?);
                Ok(filtered(LogicalPlan::Project { input, columns }, conditions))
            }
            right => {
                let left = self.visit(left, above)?;
                self.decorrelate(Join { left, right, kind, conditions }, above)
            }
        }
    }

    fn decorrelate(&mut self, join: Join, above: &[Expr]) -> Result<LogicalPlan> {
        let Join { left, right, kind, conditions } = keys::make_comparable(join, self.context);
        let mut decorrelator = Decorrelator::new(self, left, &right, above);
        let is_scalar = kind == JoinKind::Inner && scalar_aggregate::matches(&right);
        let Decorrelated { plan, binding, .. } =
            if is_scalar { decorrelator.groups(right) } else { decorrelator.decorrelate(right) }?;
        let (bound, left) = (decorrelator.conditions(binding), decorrelator.left);
        let right = self.visit(plan, &[])?;
        Ok(match is_scalar {
            true => filtered(scalar_aggregate::join(left, right, bound, self.context), conditions),
            false => Join { left, right, kind, conditions: [bound, conditions].concat() }.plain(),
        })
    }
}
