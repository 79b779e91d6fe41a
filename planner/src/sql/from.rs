//! Binds `FROM`: tables, derived tables, joins and `UNNEST`.

use sqlparser::ast::{
    self, Ident, Join, JoinConstraint, JoinOperator, ObjectName, TableAlias, TableFactor,
    TableFunctionArgs, TableWithJoins,
};

use super::arguments::{exactly, plain_arguments};
use super::binder::{Binder, Context};
use super::block::{Block, Clause};
use super::scope::{Entry, Scope, is_named};
use super::syntax::{Located, Place, refuse, simple_name};
use super::tokens::META_HINT;
use crate::builder::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::JoinKind;
use crate::{Error, Position, Result};

type Source<'b> = (Relation<'b>, Scope);

/// One item of `FROM`, without the clauses that sigla lacks.
pub(super) enum Factor<'a> {
    Table(&'a Ident),
    /// `table [_META_]`
    Metadata(&'a Ident),
    Derived(&'a ast::Query),
    Nested(&'a TableWithJoins),
    Unnest(&'a ast::Expr),
}

impl<'a> Factor<'a> {
    pub(super) fn new(factor: &'a TableFactor) -> Result<(Self, Option<&'a TableAlias>)> {
        let (factor, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_directives,
                inheritance,
            } => {
                let is_meta = matches!(&with_hints[..], [ast::Expr::Identifier(hint)] if is_named(META_HINT, hint));
                refuse([
                    (!with_hints.is_empty() && (!is_meta || args.is_some()), "this table hint"),
                    (version.is_some(), "a table's version"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "a JSON path"),
                    (sample.is_some(), "TABLESAMPLE"),
                    (!index_directives.is_empty(), "an index hint"),
                    (inheritance.is_some(), "table inheritance"),
                    (args.as_ref().is_some_and(|args| args.settings.is_some()), "SETTINGS"),
                ])
                .at(name)?;
                let factor = match args {
                    Some(TableFunctionArgs { args, settings: _ }) => Self::function(name, args)?,
                    None if is_meta => Self::Metadata(simple_name(name)?),
                    None => Self::Table(simple_name(name)?),
                };
                (factor, alias)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                refuse([(*with_ordinality, "WITH ORDINALITY")]).at(name)?;
                (Self::function(name, args)?, alias)
            }
            TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse([
                    (*lateral, "LATERAL before a subquery"),
                    (sample.is_some(), "TABLESAMPLE"),
                ])
                .at(&*subquery.body)?;
                (Self::Derived(subquery), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (Self::Nested(table_with_joins), alias)
            }
            TableFactor::Pivot { .. } => return Err(Error::unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => return Err(Error::unsupported("UNPIVOT")),
            _ => return Err(Error::unsupported("a table function other than UNNEST")),
        };
        Ok((factor, alias.as_ref()))
    }

    fn function(name: &ObjectName, arguments: &'a [ast::FunctionArg]) -> Result<Self> {
        let name = simple_name(name)?;
        if !is_named("unnest", name) {
            return Err(Error::unsupported(format!("the table function {}", name.value))).at(name);
        }
        let [array] = plain_arguments(arguments).and_then(|all| exactly("UNNEST", all)).at(name)?;
        Ok(Self::Unnest(array))
    }
}

impl Place for Factor<'_> {
    fn place(&self) -> Option<Position> {
        match self {
            Self::Table(name) | Self::Metadata(name) => name.place(),
            Self::Derived(query) => query.body.place(),
            Self::Unnest(array) => array.place(),
            Self::Nested(_) => None,
        }
    }
}

impl<'b> Binder<'b> {
    pub(super) fn from(&self, tables: &[TableWithJoins], context: Context) -> Result<Source<'b>> {
        let Some((first, others)) = tables.split_first() else {
            return Ok((self.plans.one_row(), Scope::default()));
        };
        let mut left = self.joined(first, context)?;
        for table in others {
            let (factor, alias) = Factor::new(&table.relation)?;
            left = if let Factor::Unnest(array) = factor {
                // The joins then take in all that is to the left, which only a right side minds.
                for join in &table.joins {
                    let keeps_right = matches!(
                        join_kind(&join.join_operator)?.0,
                        JoinKind::Right
                            | JoinKind::Full
                            | JoinKind::RightSemi
                            | JoinKind::RightAnti
                    );
                    refuse([(keeps_right, "a RIGHT or FULL JOIN after a comma and UNNEST")])
                        .at(array)?;
                }
                self.joins(self.unnest(left, array, alias, context)?, &table.joins, context)?
            } else {
                let ((relation, mut scope), (right, right_scope)) =
                    (left, self.joined(table, context)?);
                scope.entries.extend(right_scope.entries);
                (relation.join(right, JoinKind::Inner, Vec::new()).at(&factor)?, scope)
            };
        }
        Ok(left)
    }

    fn joined(&self, table: &TableWithJoins, context: Context) -> Result<Source<'b>> {
        let (factor, alias) = Factor::new(&table.relation)?;
        self.joins(self.factor(&factor, alias, context)?, &table.joins, context)
    }

    fn joins(&self, first: Source<'b>, joins: &[Join], context: Context) -> Result<Source<'b>> {
        joins.iter().try_fold(first, |left, Join { relation, global, join_operator }| {
            let (factor, alias) = Factor::new(relation)?;
            refuse([(*global, "GLOBAL JOIN")]).at(&factor)?;
            let (kind, constraint) = join_kind(join_operator).at(&factor)?;
            match factor {
                Factor::Unnest(array) => {
                    let source = self.unnest(left, array, alias, context)?;
                    self.constrain_unnest(source, kind, constraint, context)
                }
                _ => self.join(
                    left,
                    self.factor(&factor, alias, context)?,
                    kind,
                    constraint,
                    context,
                ),
            }
            .at(&factor)
        })
    }

    fn factor(
        &self,
        factor: &Factor,
        alias: Option<&TableAlias>,
        context: Context,
    ) -> Result<Source<'b>> {
        let (relation, scope) = match *factor {
            Factor::Table(name) => match context.find_with_table(name) {
                Some((with, index)) => self.with_table(with, index)?,
                None => {
                    let relation = self.plans.scan(self.table(name, context)?);
                    let scope = Scope::of_table(Some(&name.value), relation.columns());
                    (relation, scope)
                }
            },
            Factor::Derived(query) => {
                let relation = self.query(query, context)?;
                let scope = Scope::of_result(relation.columns());
                (relation, scope)
            }
            Factor::Nested(table) => self.joined(table, context)?,
            Factor::Unnest(array) => {
                return self.unnest(
                    (self.plans.one_row(), Scope::default()),
                    array,
                    alias,
                    context,
                );
            }
            Factor::Metadata(name) => {
                return Err(Error::unsupported("a join with [_META_]")).at(name);
            }
        };
        self.spend(scope.entries.len()).at(factor)?;
        Ok((relation, scope.aliased(alias)?))
    }

    fn unnest(
        &self,
        (relation, mut scope): Source<'b>,
        array: &ast::Expr,
        alias: Option<&TableAlias>,
        context: Context,
    ) -> Result<Source<'b>> {
        let bound =
            Block::new(self, context, &scope, Clause::Plain("UNNEST in FROM")).expr(array)?;
        // An alias with no column list names the element as well.
        let name = alias.map_or("unnest", |alias| {
            &alias.columns.first().map_or(&alias.name, |column| &column.name).value
        });
        let relation = relation.unnest(bound, name).at(array)?;
        let element = &relation.columns()[relation.columns().len() - 1..];
        scope.entries.extend(Scope::of_table(Some("unnest"), element).aliased(alias)?.entries);
        Ok((relation, scope))
    }

    fn constrain_unnest(
        &self,
        (relation, scope): Source<'b>,
        kind: JoinKind,
        constraint: &JoinConstraint,
        context: Context,
    ) -> Result<Source<'b>> {
        let condition = match (kind, constraint) {
            (JoinKind::Inner, JoinConstraint::On(condition)) => Some(condition),
            (JoinKind::Inner, JoinConstraint::None) => None,
            _ => {
                return Err(Error::unsupported(
                    "joining UNNEST other than by a comma, CROSS JOIN or JOIN ON",
                ));
            }
        };
        let mut block = Block::new(self, context, &scope, Clause::On);
        let conjuncts = block.conjuncts(condition, Clause::On)?;
        let (relation, _) = block.filter(relation, conjuncts)?;
        Ok((relation, scope))
    }

    fn join(
        &self,
        (left, mut scope): Source<'b>,
        (right, mut right_scope): Source<'b>,
        kind: JoinKind,
        constraint: &JoinConstraint,
        context: Context,
    ) -> Result<Source<'b>> {
        let mut conditions = Vec::new();
        for name in shared_names(constraint, &scope, &right_scope)? {
            conditions.push(merge(&name, &mut scope, &mut right_scope, &kind).at(&name)?);
        }
        let left_width = scope.entries.len();
        scope.entries.extend(right_scope.entries);

        let relation = if let JoinConstraint::On(condition) = constraint {
            let mut block = Block::new(self, context, &scope, Clause::On);
            let conjuncts = block.conjuncts(Some(condition), Clause::On)?;
            if conjuncts.joins.is_empty() && block.pending.is_empty() {
                left.join(right, kind.clone(), conjuncts.predicates)?
            } else {
                refuse([(
                    kind != JoinKind::Inner,
                    "a subquery in the ON of a join that is not inner",
                )])
                .at(condition)?;
                block.filter(left.join(right, JoinKind::Inner, Vec::new())?, conjuncts)?.0
            }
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

fn join_kind(operator: &JoinOperator) -> Result<(JoinKind, &JoinConstraint)> {
    let (kind, constraint) = match operator {
        JoinOperator::CrossJoin(none @ JoinConstraint::None) => return Ok((JoinKind::Inner, none)),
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
        JoinOperator::AsOf { .. } => return Err(Error::unsupported("ASOF JOIN")),
        JoinOperator::StraightJoin(_) => return Err(Error::unsupported("STRAIGHT_JOIN")),
        JoinOperator::ArrayJoin | JoinOperator::LeftArrayJoin | JoinOperator::InnerArrayJoin => {
            return Err(Error::unsupported("ARRAY JOIN"));
        }
    };
    if matches!(constraint, JoinConstraint::None) {
        return Err(Error::bind("this JOIN needs ON or USING; for all pairs, write CROSS JOIN"));
    }
    Ok((kind, constraint))
}

/// The columns that `USING` or `NATURAL` joins on.
fn shared_names(constraint: &JoinConstraint, left: &Scope, right: &Scope) -> Result<Vec<Ident>> {
    match constraint {
        JoinConstraint::On(_) | JoinConstraint::None => Ok(Vec::new()),
        JoinConstraint::Using(names) => {
            names.iter().map(|name| simple_name(name).cloned()).collect()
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
