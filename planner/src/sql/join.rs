//! Binds `JOIN`, with its `ON`, `USING` or `NATURAL`.

use itertools::Itertools;
use sqlparser::ast::{self, Ident, Join, JoinConstraint, JoinOperator};

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::from::{Factor, Source};
use super::pending::Pending;
use super::place::Located;
use super::scope::{Entry, Scope, is_named};
use super::syntax::{chain, refuse, simple_name};
use crate::builder::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::JoinKind;
use crate::{Error, Result};

/// How two sides are joined, without the forms that sigla lacks.
struct JoinClause<'a> {
    kind: JoinKind,
    constraint: &'a JoinConstraint,
    is_asof: bool,
}

impl<'a> JoinClause<'a> {
    fn new(operator: &'a JoinOperator) -> Result<Self> {
        let (kind, constraint) = match operator {
            JoinOperator::CrossJoin(none @ JoinConstraint::None) => {
                return Ok(Self { kind: JoinKind::Inner, constraint: none, is_asof: false });
            }
            JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinKind::Inner, on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinKind::Left, on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinKind::Right, on),
            JoinOperator::FullOuter(on) => (JoinKind::Full, on),
            JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinKind::Semi, on),
            JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinKind::Anti, on),
            JoinOperator::RightSemi(on) => (JoinKind::RightSemi, on),
            JoinOperator::RightAnti(on) => (JoinKind::RightAnti, on),
            JoinOperator::CrossJoin(_) => {
                return Err(Error::unsupported("CROSS JOIN with a condition"));
            }
            JoinOperator::CrossApply | JoinOperator::OuterApply => {
                return Err(Error::unsupported("APPLY"));
            }
            JoinOperator::AsOf { .. } => return Err(Error::unsupported("MATCH_CONDITION")),
            JoinOperator::StraightJoin(_) => return Err(Error::unsupported("STRAIGHT_JOIN")),
            JoinOperator::ArrayJoin
            | JoinOperator::LeftArrayJoin
            | JoinOperator::InnerArrayJoin => {
                return Err(Error::unsupported("ARRAY JOIN"));
            }
        };
        if matches!(constraint, JoinConstraint::None) {
            return Err(Error::bind(
                "this JOIN needs ON or USING; for all pairs, write CROSS JOIN",
            ));
        }
        Ok(Self { kind, constraint, is_asof: false })
    }
}

impl<'b> Binder<'b> {
    pub(super) fn joins(
        &self,
        first: Source<'b>,
        joins: &[Join],
        enclosing: Enclosing,
    ) -> Result<Source<'b>> {
        joins.iter().try_fold(first, |left, Join { relation, global, join_operator }| {
            let (factor, alias) = Factor::new(relation)?;
            let clause =
                JoinClause { is_asof: *global, ..JoinClause::new(join_operator).at(&factor)? };
            refuse([(*global && matches!(factor, Factor::Unnest(_)), "ASOF JOIN with UNNEST")])
                .at(&factor)?;
            match (&factor, &clause.kind, clause.constraint) {
                (Factor::Unnest(array), JoinKind::Inner, JoinConstraint::None) => {
                    self.unnest(left, array, alias, enclosing)
                }
                (Factor::Unnest(array), JoinKind::Inner, JoinConstraint::On(condition)) => {
                    let (relation, scope) = self.unnest(left, array, alias, enclosing)?;
                    let mut block = Block::new(self, enclosing, &scope, Clause::On);
                    let conjuncts = block.conjuncts(Some(condition), Clause::On)?;
                    block.filter(relation, conjuncts).map(|relation| (relation, scope))
                }
                _ => {
                    let right = enclosing.lateral(&left.1, |it| self.factor(&factor, alias, it))?;
                    self.join(left, right, clause, enclosing)
                }
            }
            .at(&factor)
        })
    }

    /// Joins after a comma and `UNNEST` take in all that is to the left, which a right side minds.
    pub(super) fn refuse_right_joins(&self, joins: &[Join]) -> Result<()> {
        use JoinKind::{Full, Right, RightAnti, RightSemi};
        joins.iter().try_for_each(|join| {
            let kind = JoinClause::new(&join.join_operator)?.kind;
            let keeps_right = matches!(kind, Right | Full | RightSemi | RightAnti);
            refuse([(keeps_right, "a RIGHT or FULL JOIN after a comma and UNNEST")])
        })
    }

    fn join(
        &self,
        (left, mut scope): Source<'b>,
        (right, mut right_scope): Source<'b>,
        JoinClause { kind, constraint, is_asof }: JoinClause,
        enclosing: Enclosing,
    ) -> Result<Source<'b>> {
        let mut conditions = Vec::new();
        for name in shared_names(constraint, &scope, &right_scope)? {
            conditions.push(merge(&name, &mut scope, &mut right_scope, &kind).at(&name)?);
        }
        let left_width = scope.entries.len();
        scope.entries.extend(right_scope.entries);

        let relation = if is_asof {
            if let JoinConstraint::On(condition) = constraint {
                let mut block = Block::new(self, enclosing, &scope, Clause::Plain("ASOF JOIN"));
                conditions.push(block.condition(condition)?);
            } else if let Some(last) = conditions.last_mut() {
                *last = Expr::compare(
                    Comparison::GreaterOrEqual,
                    last.args[0].clone(),
                    last.args[1].clone(),
                )?;
            }
            left.asof_join(right, kind.clone(), conditions)?
        } else if let JoinConstraint::On(condition) = constraint {
            Block::new(self, enclosing, &scope, Clause::On)
                .join_on(left, right, &kind, condition)?
        } else {
            left.join(right, kind.clone(), conditions)?
        };
        match kind {
            JoinKind::Semi | JoinKind::Anti => scope.entries.truncate(left_width),
            JoinKind::RightSemi | JoinKind::RightAnti => drop(scope.entries.drain(..left_width)),
            _ => {}
        }
        Ok((relation, scope))
    }
}

impl<'b> Block<'_, 'b> {
    fn join_on(
        &mut self,
        left: Relation<'b>,
        right: Relation<'b>,
        kind: &JoinKind,
        condition: &ast::Expr,
    ) -> Result<Relation<'b>> {
        if *kind == JoinKind::Full {
            return self.full_join_on(left, right, condition);
        }
        let conjuncts = self.conjuncts(Some(condition), Clause::On)?;
        if let Some(predicates) = conjuncts.as_predicates().filter(|_| self.pending.is_empty()) {
            return left.join(right, kind.clone(), predicates);
        }
        if *kind == JoinKind::Inner {
            return self.filter(left.join(right, JoinKind::Inner, Vec::new())?, conjuncts);
        }
        // A condition with a subquery becomes a correlated filter of the side that is searched.
        let (kept, searched, kind) = match kind.mirrored().filter(|_| !kind.is_driven_by_left()) {
            Some(mirrored) => {
                let is_lateral = right.outer_columns().into_iter().any(|id| left.gives(id));
                refuse([(is_lateral, "a RIGHT JOIN whose right side reads the left")])?;
                (right, left, mirrored)
            }
            None => (left, right, kind.clone()),
        };
        kept.columns().iter().for_each(|it| _ = self.binder.plans.outer(Expr::column(it)));
        kept.join(self.filter(searched, conjuncts)?, kind, Vec::new())
    }

    /// Neither side can be filtered, so each subquery becomes a column of the side that it reads.
    fn full_join_on(
        &mut self,
        mut left: Relation<'b>,
        mut right: Relation<'b>,
        condition: &ast::Expr,
    ) -> Result<Relation<'b>> {
        let predicates = chain(condition, &ast::BinaryOperator::And);
        let predicates = predicates.into_iter().map(|it| self.condition(it));
        let predicates = predicates.collect::<Result<_>>()?;
        let apply = |side, nodes: Vec<Pending<'b>>| {
            nodes.into_iter().try_fold(side, |side, node| node.apply(side))
        };
        // A value that reads no column waits, and goes with the subquery that it is tested against.
        let mut waiting = Vec::new();
        for node in std::mem::take(&mut self.pending) {
            let waits = matches!(node, Pending::Value { .. }) && node.reads().is_empty();
            let reads = |side: &Relation| node.reads().into_iter().any(|id| side.gives(id));
            let (reads_left, reads_right) = (reads(&left), reads(&right));
            if reads_left && reads_right {
                let form = "a subquery that reads both sides of a FULL JOIN";
                return Err(Error::unsupported(form)).at(&node);
            }
            waiting.push(node);
            if reads_right {
                right = apply(right, std::mem::take(&mut waiting))?;
            } else if !waits {
                left = apply(left, std::mem::take(&mut waiting))?;
            }
        }
        apply(left, waiting)?.join(right, JoinKind::Full, predicates)
    }
}

/// The columns that `USING` or `NATURAL` joins on.
fn shared_names(constraint: &JoinConstraint, left: &Scope, right: &Scope) -> Result<Vec<Ident>> {
    match constraint {
        JoinConstraint::On(_) | JoinConstraint::None => Ok(Vec::new()),
        JoinConstraint::Using(names) => {
            let names: Vec<_> = names.iter().map(simple_name).try_collect()?;
            Ok(names
                .into_iter()
                .unique_by(|name| name.value.to_ascii_lowercase())
                .cloned()
                .collect())
        }
        JoinConstraint::UsingAlias(..) => Err(Error::unsupported("an alias after USING")),
        JoinConstraint::Natural => {
            let is_shared = |name: &Ident| right.names(None).any(|other| is_named(other, name));
            let names: Vec<_> = left.names(None).map(Ident::new).filter(is_shared).collect();
            if names.is_empty() {
                return Err(Error::bind("the sides of this NATURAL JOIN have no name in common"));
            }
            Ok(names)
        }
    }
}

/// Makes one column of the two that are called `name`, and returns their equality.
fn merge(name: &Ident, left: &mut Scope, right: &mut Scope, kind: &JoinKind) -> Result<Expr> {
    let (left_index, right_index) = (left.require(name)?, right.require(name)?);
    let (a, b) = (&mut left.entries[left_index], &mut right.entries[right_index]);
    let equal = Expr::compare(Comparison::Equal, a.value.clone(), b.value.clone())?;
    let value = match kind {
        JoinKind::Inner | JoinKind::Left => a.value.clone(),
        JoinKind::Right => b.value.clone(),
        JoinKind::Full => Expr::coalesce(vec![a.value.clone(), b.value.clone()])?,
        _ => return Ok(equal),
    };
    (a.merged, b.merged) = (true, true);
    let merged = Entry { table: None, name: a.name.clone(), value, merged: false };
    left.entries.insert(left_index, merged);
    Ok(equal)
}
