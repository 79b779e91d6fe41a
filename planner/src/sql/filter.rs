//! Binds and applies `WHERE`, `HAVING` and an `ON` that has a subquery.
//!
//! A conjunct that can fail stays behind those written before it, even if they become joins.

use std::{mem, slice};

use sqlparser::ast::{self, BinaryOperator};

use super::block::{Block, Clause, SubqueryJoin};
use super::place::{Located, Place};
use super::syntax::chain;
use crate::builder::Relation;
use crate::expr::{Comparison, Expr, Op};
use crate::logical::LogicalPlan;
use crate::optimizer::predicate::Equality;
use crate::{Position, Result};

/// A bound condition, in its written order.
#[derive(Default)]
pub(super) struct Conjuncts<'b> {
    pub(super) parts: Vec<Conjunct<'b>>,
    pub(super) place: Option<Position>,
}

pub(super) enum Conjunct<'b> {
    Predicate(Expr),
    Join(Box<SubqueryJoin<'b>>),
}

/// How a condition that reads the outer query ties it to this one.
pub(super) enum Correlation<'e> {
    /// It reads nothing of this query.
    OuterOnly,
    /// It equates `inner` with an expression of the outer query.
    Equality { inner: &'e Expr },
    /// It has to be tested on pairs of rows.
    Pairwise,
}

/// The conjuncts of a condition, by when they are applied.
#[derive(Default)]
struct Stages<'b> {
    /// The predicates that wait for no subquery.
    plain: Vec<Expr>,
    /// The joins that cannot fail.
    joins: Vec<Conjunct<'b>>,
    /// The rest, in their written order.
    late: Vec<Conjunct<'b>>,
    /// The conditions of this query's join with the outer one.
    correlation: Vec<Expr>,
}

impl Conjuncts<'_> {
    /// The predicates, if no conjunct is a join.
    pub(super) fn as_predicates(&self) -> Option<Vec<Expr>> {
        let predicates = self.parts.iter().map(|part| match part {
            Conjunct::Predicate(predicate) => Some(predicate.clone()),
            Conjunct::Join(_) => None,
        });
        predicates.collect()
    }
}

impl Conjunct<'_> {
    /// The expressions that read the rows to be filtered.
    pub(super) fn exprs(&mut self) -> &mut [Expr] {
        match self {
            Self::Predicate(predicate) => slice::from_mut(predicate),
            Self::Join(join) => &mut join.conditions,
        }
    }
}

impl<'b> Block<'_, 'b> {
    pub(super) fn conjuncts(
        &mut self,
        condition: Option<&ast::Expr>,
        clause: Clause,
    ) -> Result<Conjuncts<'b>> {
        let Some(condition) = condition else { return Ok(Conjuncts::default()) };
        self.clause = clause;
        let mut parts = Vec::new();
        for conjunct in chain(condition, &BinaryOperator::And) {
            parts.push(match self.filtering_join(conjunct).at(conjunct)? {
                Some(join) => Conjunct::Join(Box::new(join)),
                None => Conjunct::Predicate(self.condition(conjunct)?),
            });
        }
        Ok(Conjuncts { parts, place: condition.place() })
    }

    /// Filters `relation`. The conjuncts that belong in a join with the outer query are returned
    /// instead.
    pub(super) fn filter(
        &mut self,
        mut relation: Relation<'b>,
        Conjuncts { parts, place }: Conjuncts<'b>,
    ) -> Result<(Relation<'b>, Vec<Expr>)> {
        let Stages { plain: mut ready, joins, late, correlation } =
            self.stages(parts, relation.plan());
        for mut conjunct in joins.into_iter().chain(late) {
            if !matches!(&conjunct, Conjunct::Predicate(predicate) if !self.awaits(predicate)) {
                relation = filter_by_all(relation, mem::take(&mut ready)).at(&place)?;
                relation = self.attach(relation, &*conjunct.exprs())?;
            }
            match conjunct {
                Conjunct::Predicate(predicate) => ready.push(predicate),
                Conjunct::Join(join) => relation = join.apply(relation)?,
            }
        }
        let relation = filter_by_all(relation, ready).at(&place)?;
        Ok((self.attach(relation, &correlation)?, correlation))
    }

    fn stages(&self, conjuncts: Vec<Conjunct<'b>>, input: &LogicalPlan) -> Stages<'b> {
        let mut stages = Stages::default();
        // An equality holds nothing back: that would turn a filter of rows into a test of pairs.
        let mut follows_pairwise = false;
        for conjunct in conjuncts {
            let predicate = match conjunct {
                Conjunct::Predicate(predicate) => predicate,
                Conjunct::Join(ref join) => {
                    let can_fail = join.conditions.iter().any(Expr::can_fail);
                    if can_fail { &mut stages.late } else { &mut stages.joins }.push(conjunct);
                    continue;
                }
            };
            let follows_subquery = !stages.joins.is_empty() || !stages.late.is_empty();
            let waits = || predicate.can_fail() && !is_join_key(&predicate, input);
            if self.is_correlated(&predicate) {
                follows_pairwise |= matches!(self.correlation(&predicate), Correlation::Pairwise);
                stages.correlation.push(predicate);
            } else if follows_pairwise && waits() {
                stages.correlation.push(predicate);
            } else if self.awaits(&predicate) || (follows_subquery && waits()) {
                stages.late.push(Conjunct::Predicate(predicate));
            } else {
                stages.plain.push(predicate);
            }
        }
        stages
    }

    pub(super) fn correlation<'e>(&self, condition: &'e Expr) -> Correlation<'e> {
        let is_outer = |expr: &Expr| expr.reads_only(&|id| self.outer_columns.contains(&id));
        match (&condition.op, &condition.args[..]) {
            _ if is_outer(condition) => Correlation::OuterOnly,
            (Op::Compare(Comparison::Equal | Comparison::NotDistinct), [a, b]) => [(a, b), (b, a)]
                .into_iter()
                .find(|(inner, outer)| !self.is_correlated(inner) && is_outer(outer))
                .map_or(Correlation::Pairwise, |(inner, _)| Correlation::Equality { inner }),
            _ => Correlation::Pairwise,
        }
    }
}

/// Whether `predicate` equates two tables that `plan` joins. Held back, it could leave their join
/// to try every pair of rows.
fn is_join_key(predicate: &Expr, plan: &LogicalPlan) -> bool {
    let LogicalPlan::Join { left, .. } = plan else { return false };
    let on_left = left.column_set();
    Equality::of(predicate, &|id| on_left.contains(&id)).is_some()
        || plan.inputs().any(|side| is_join_key(predicate, side))
}

fn filter_by_all(relation: Relation, mut predicates: Vec<Expr>) -> Result<Relation> {
    match predicates.len() {
        0 => Ok(relation),
        1 => relation.filter(predicates.remove(0)),
        _ => relation.filter(Expr::and(predicates)?),
    }
}
