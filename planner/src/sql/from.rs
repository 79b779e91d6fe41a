//! Binds `FROM`: names, derived tables and `UNNEST`.

use sqlparser::ast::{
    self, Ident, ObjectName, TableAlias, TableFactor, TableFunctionArgs, TableWithJoins,
};

use super::arguments::{exactly, plain_arguments};
use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::desugar::META_HINT;
use super::files::is_path;
use super::place::{Located, Place};
use super::sample::SampleClause;
use super::scope::{Scope, is_named};
use super::syntax::{refuse, simple_name};
use crate::builder::Relation;
use crate::logical::JoinKind;
use crate::{Error, FileFormat, Position, Result};

pub(super) type Source<'b> = (Relation<'b>, Scope);

/// One item of `FROM`, without the clauses that sigla lacks.
pub(super) enum Factor<'a> {
    Table(&'a Ident),
    /// `table [_META_]`
    Metadata(&'a Ident),
    Derived(&'a ast::Query),
    Nested(&'a TableWithJoins),
    Unnest(&'a ast::Expr),
    /// `range(…)` or `generate_series(…)`.
    Series(&'a Ident, &'a [ast::FunctionArg]),
    /// A call such as `read_csv(…)`.
    Files(&'a Ident, FileFormat, &'a [ast::FunctionArg]),
    /// Another with `TABLESAMPLE`.
    Sampled(Box<Self>, SampleClause<'a>),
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
                (factor.sampled(sample.as_ref())?, alias)
            }
            TableFactor::Function { lateral: _, name, args, with_ordinality, alias } => {
                refuse([(*with_ordinality, "WITH ORDINALITY")]).at(name)?;
                (Self::function(name, args)?, alias)
            }
            // Any item may read those before it, with or without the word.
            TableFactor::Derived { lateral: _, subquery, alias, sample } => {
                (Self::Derived(subquery).sampled(sample.as_ref())?, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (Self::Nested(table_with_joins), alias)
            }
            TableFactor::Pivot { .. } => return Err(Error::unsupported("PIVOT")),
            TableFactor::Unpivot { .. } => return Err(Error::unsupported("UNPIVOT")),
            _ => return Err(Error::unsupported("this kind of table function")),
        };
        Ok((factor, alias.as_ref()))
    }

    fn sampled(self, clause: Option<&'a ast::TableSampleKind>) -> Result<Self> {
        let Some(clause) = clause else { return Ok(self) };
        let sample = SampleClause::of_table(clause).at(&self)?;
        Ok(Self::Sampled(Box::new(self), sample))
    }

    fn function(name: &'a ObjectName, arguments: &'a [ast::FunctionArg]) -> Result<Self> {
        let name = simple_name(name)?;
        if let Some((_, format)) = FileFormat::FUNCTIONS.iter().find(|it| is_named(it.0, name)) {
            return Ok(Self::Files(name, *format, arguments));
        }
        if super::series::is_series(name) {
            return Ok(Self::Series(name, arguments));
        }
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
            Self::Table(name) | Self::Metadata(name) | Self::Files(name, ..) => name.place(),
            Self::Series(name, _) => name.place(),
            Self::Derived(query) => query.body.place(),
            Self::Unnest(array) => array.place(),
            Self::Sampled(factor, _) => factor.place(),
            Self::Nested(_) => None,
        }
    }
}

impl<'b> Binder<'b> {
    pub(super) fn from(
        &self,
        tables: &[TableWithJoins],
        enclosing: Enclosing,
    ) -> Result<Source<'b>> {
        let Some((first, others)) = tables.split_first() else {
            return Ok((self.plans.one_row(), Scope::default()));
        };
        let mut left = self.joined(first, enclosing)?;
        for table in others {
            let (factor, alias) = Factor::new(&table.relation)?;
            left = if let Factor::Unnest(array) = factor {
                self.refuse_right_joins(&table.joins).at(array)?;
                self.joins(self.unnest(left, array, alias, enclosing)?, &table.joins, enclosing)?
            } else {
                let (relation, mut scope) = left;
                let (right, right_scope) =
                    enclosing.lateral(&scope, |it| self.joined(table, it))?;
                scope.entries.extend(right_scope.entries);
                (relation.join(right, JoinKind::Inner, Vec::new()).at(&factor)?, scope)
            };
        }
        Ok(left)
    }

    fn joined(&self, table: &TableWithJoins, enclosing: Enclosing) -> Result<Source<'b>> {
        let (factor, alias) = Factor::new(&table.relation)?;
        self.joins(self.factor(&factor, alias, enclosing)?, &table.joins, enclosing)
    }

    pub(super) fn factor(
        &self,
        factor: &Factor,
        alias: Option<&TableAlias>,
        enclosing: Enclosing,
    ) -> Result<Source<'b>> {
        let (relation, scope) = match *factor {
            Factor::Table(name) => match enclosing.find_with_table(name) {
                Some((table, shared)) => {
                    let relation = self.plans.scan_shared(shared)?;
                    let scope = Scope::of_result(relation.columns()).aliased(Some(&table.alias))?;
                    (relation, scope)
                }
                None => self.named(name, enclosing)?,
            },
            Factor::Files(function, format, arguments) => {
                self.read_files(function, format, arguments)?
            }
            Factor::Derived(query) => {
                let relation = self.query(query, enclosing)?;
                let scope = Scope::of_result(relation.columns());
                (relation, scope)
            }
            Factor::Series(function, arguments) => {
                self.series(function, arguments, alias, enclosing).at(function)?
            }
            Factor::Sampled(ref factor, sample) => {
                let (relation, scope) = self.factor(factor, alias, enclosing)?;
                return Ok((self.sample(relation, sample)?, scope));
            }
            Factor::Nested(table) => self.joined(table, enclosing)?,
            Factor::Unnest(array) => {
                return self.unnest(
                    (self.plans.one_row(), Scope::default()),
                    array,
                    alias,
                    enclosing,
                );
            }
            Factor::Metadata(name) => {
                return Err(Error::unsupported("a join with [_META_]")).at(name);
            }
        };
        self.spend(scope.entries.len()).at(factor)?;
        Ok((relation, scope.aliased(alias)?))
    }

    /// The rows of a table, a view or a path. The `WITH` tables of `enclosing` are only suggested.
    pub(super) fn named(&self, name: &Ident, enclosing: Enclosing) -> Result<Source<'b>> {
        let relation = match self.catalog.table(&name.value) {
            Some(table) => self.plans.scan(table),
            None => match self.view(name)? {
                Some(rows) => rows,
                None if is_path(name) => return self.path(name),
                None => return Err(self.unknown_table(name, enclosing)),
            },
        };
        let scope = Scope::of_table(Some(&name.value), relation.columns());
        Ok((relation, scope))
    }

    pub(super) fn unnest(
        &self,
        (relation, mut scope): Source<'b>,
        array: &ast::Expr,
        alias: Option<&TableAlias>,
        enclosing: Enclosing,
    ) -> Result<Source<'b>> {
        let mut block = Block::new(self, enclosing, &scope, Clause::Other("UNNEST in FROM"));
        let bound = block.expr(array)?;
        let relation = block.attach_all(relation)?;
        // An alias with no column list names the element as well.
        let name = alias.map_or("unnest", |alias| {
            &alias.columns.first().map_or(&alias.name, |column| &column.name).value
        });
        let relation = relation.unnest(bound, name).at(array)?;
        let element = &relation.columns()[relation.columns().len() - 1..];
        scope.entries.extend(Scope::of_table(Some("unnest"), element).aliased(alias)?.entries);
        Ok((relation, scope))
    }
}
