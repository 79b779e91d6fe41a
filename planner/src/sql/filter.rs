//! Binds and applies `WHERE`, `HAVING` and an `ON` that has a subquery.
//!
//! A conjunct that can fail stays behind those written before it, even if they become joins.

use std::mem;

use sqlparser::ast::{self, BinaryOperator};

use super::block::{Block, Clause};
use super::pending::SubqueryJoin;
use super::place::{Located, Place};
use super::syntax::chain;
use crate::builder::Relation;
use crate::expr::Expr;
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

/// The conjuncts of a condition, by when they are applied.
#[derive(Default)]
struct Stages<'b> {
    /// The predicates that wait for no subquery.
    plain: Vec<Expr>,
    /// The joins that cannot fail.
    joins: Vec<Conjunct<'b>>,
    /// The rest, in their written order.
    late: Vec<Conjunct<'b>>,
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
    /// Lets `change` rewrite each expression that reads the rows to be filtered.
    pub(super) fn rewrite(
        &mut self,
        change: &mut impl FnMut(&mut Expr) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Predicate(predicate) => change(predicate),
            Self::Join(join) => join.rewrite(change),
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

    pub(super) fn filter(
        &mut self,
        mut relation: Relation<'b>,
        Conjuncts { parts, place }: Conjuncts<'b>,
    ) -> Result<Relation<'b>> {
        let Stages { plain: mut ready, joins, late } = self.stages(parts);
        for conjunct in joins.into_iter().chain(late) {
            if !matches!(&conjunct, Conjunct::Predicate(predicate) if !self.awaits(predicate)) {
                relation = filter_by_all(relation, mem::take(&mut ready)).at(&place)?;
                relation = match &conjunct {
                    Conjunct::Predicate(predicate) => self.attach(relation, [predicate]),
                    Conjunct::Join(join) => self.attach_for(relation, join.reads()),
                }?;
            }
            match conjunct {
                Conjunct::Predicate(predicate) => ready.push(predicate),
                Conjunct::Join(join) => relation = join.apply(relation)?,
            }
        }
        filter_by_all(relation, ready).at(&place)
    }

    fn stages(&self, conjuncts: Vec<Conjunct<'b>>) -> Stages<'b> {
        let mut stages = Stages::default();
        for conjunct in conjuncts {
            let predicate = match conjunct {
                Conjunct::Predicate(predicate) => predicate,
                Conjunct::Join(ref join) => {
                    // What a join waits for may fail too.
                    let is_late =
                        join.can_fail() || join.conditions.iter().any(|it| self.awaits(it));
                    if is_late { &mut stages.late } else { &mut stages.joins }.push(conjunct);
                    continue;
                }
            };
            let follows_subquery = !stages.joins.is_empty() || !stages.late.is_empty();
            if self.awaits(&predicate) || (follows_subquery && predicate.can_fail()) {
                stages.late.push(Conjunct::Predicate(predicate));
            } else {
                stages.plain.push(predicate);
            }
        }
        stages
    }
}

fn filter_by_all(relation: Relation, mut predicates: Vec<Expr>) -> Result<Relation> {
    match predicates.len() {
        0 => Ok(relation),
        1 => relation.filter(predicates.remove(0)),
        _ => relation.filter(Expr::and(predicates)?),
    }
}
