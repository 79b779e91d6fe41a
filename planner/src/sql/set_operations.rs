//! Binds `UNION`, `INTERSECT` and `EXCEPT`, and the `UNION` of a recursive `WITH` table.

use itertools::Itertools;
use sqlparser::ast::{Cte, SetExpr, SetOperator, SetQuantifier};

use super::binder::{Binder, Enclosing, With};
use super::place::Located;
use super::select::BoundSelect;
use crate::builder::{Duplicates, Relation};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    UnionByName,
    Intersect,
    Except,
}

pub(super) fn is_by_name(quantifier: &SetQuantifier) -> bool {
    use SetQuantifier::{AllByName, ByName, DistinctByName};
    matches!(quantifier, ByName | AllByName | DistinctByName)
}

fn operation(
    operator: &SetOperator,
    quantifier: &SetQuantifier,
) -> Result<(Operation, Duplicates)> {
    use SetQuantifier::{All, AllByName};
    let operation = match (operator, is_by_name(quantifier)) {
        (SetOperator::Union, false) => Operation::Union,
        (SetOperator::Union, true) => Operation::UnionByName,
        (SetOperator::Intersect, false) => Operation::Intersect,
        (SetOperator::Except, false) => Operation::Except,
        (other, false) => return Err(Error::unsupported(other)),
        (other, true) => return Err(Error::unsupported(format!("{other} BY NAME"))),
    };
    let keeps = matches!(quantifier, All | AllByName);
    Ok((operation, if keeps { Duplicates::Keep } else { Duplicates::Remove }))
}

impl<'b> Binder<'b> {
    fn side(&self, body: &SetExpr, enclosing: Enclosing) -> Result<Relation<'b>> {
        self.body(body, None, enclosing).and_then(BoundSelect::finish).at(body)
    }

    /// A run of unions of any length takes two nodes: its last `UNION` removes the duplicates of all
    /// that comes before it, and only `UNION ALL`s follow.
    pub(super) fn set_operations(
        &self,
        mut body: &SetExpr,
        enclosing: Enclosing,
    ) -> Result<Relation<'b>> {
        let mut steps = Vec::new();
        while let SetExpr::SetOperation { left, op, set_quantifier, right } = body {
            let (operation, duplicates) = operation(op, set_quantifier).at(&**right)?;
            steps.push((operation, duplicates, &**right));
            body = left;
        }
        steps.reverse();
        let mut relation = self.side(body, enclosing)?;
        let is_union = |it| matches!(it, Operation::Union | Operation::UnionByName);
        for run in steps.chunk_by(|a, b| a.0 == b.0 && is_union(a.0)) {
            let (operation, duplicates, right) = run[0];
            let union = match operation {
                Operation::Union => Relation::union_all,
                Operation::UnionByName => Relation::union_all_by_name,
                Operation::Intersect => {
                    relation = relation.intersect(self.side(right, enclosing)?, duplicates)?;
                    continue;
                }
                Operation::Except => {
                    relation = relation.except(self.side(right, enclosing)?, duplicates)?;
                    continue;
                }
            };
            let sides = |run: &[(_, _, &SetExpr)]| {
                run.iter().map(|(.., side)| self.side(side, enclosing)).try_collect()
            };
            let merged =
                run.iter().rposition(|it| it.1 == Duplicates::Remove).map_or(0, |at| at + 1);
            if merged > 0 {
                relation = union(relation, sides(&run[..merged])?)?.distinct()?;
            }
            relation = union(relation, sides(&run[merged..])?)?;
        }
        Ok(relation)
    }

    /// The rows of a table of `WITH RECURSIVE`, if its `body` has the form in which it may read itself.
    pub(super) fn recursion(
        &self,
        table: &Cte,
        body: &SetExpr,
        enclosing: Enclosing,
    ) -> Result<Option<Relation<'b>>> {
        let SetExpr::SetOperation { left, op, set_quantifier, right } = body else {
            return Ok(None);
        };
        let Ok((Operation::Union, duplicates)) = operation(op, set_quantifier) else {
            return Ok(None);
        };
        let rows =
            self.side(left, enclosing)?.recursive(&table.alias.name.value, duplicates, |own| {
                let with = With { tables: &[(table, own.clone())], around: &enclosing };
                self.side(right, Enclosing { with: Some(with), ..enclosing })
            });
        rows.map(Some).at(&**right)
    }
}
