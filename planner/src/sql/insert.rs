//! Binds `INSERT`.
//!
//! ```sql
//! INSERT [OR REPLACE | OR IGNORE] INTO table [AS alias] [(column, ...) | BY NAME] query
//! [ON CONFLICT [(column, ...)] { DO NOTHING | DO UPDATE SET column = value, ... [WHERE condition] }]
//! ```

use std::sync::Arc;

use itertools::Itertools;
use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::literal::null;
use super::parser::{
    Parsed, keyword_at, starts_query, starts_query_at, table_name, unsupported_next,
};
use super::place::Located;
use super::query::bare_values;
use super::scope::{Entry, Scope, column_positions};
use super::syntax::refuse;
use super::write::{parse_assignments, parse_where};
use crate::builder::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::JoinKind;
use crate::{Error, ErrorKind, OnConflict, Result, Statement, TableDefinition};

impl<'b> Binder<'b> {
    pub(super) fn insert(&self, parser: &mut Parser) -> Result<Statement> {
        let mut verb = None;
        if parser.parse_keyword(Keyword::OR) {
            verb = parser.parse_one_of_keywords(&[Keyword::REPLACE, Keyword::IGNORE]);
            if verb.is_none() {
                return unsupported_next(parser, "INSERT OR", "REPLACE or IGNORE");
            }
        }
        parser.expect_keyword_is(Keyword::INTO).parsed()?;
        let name = table_name(parser)?;
        let table = self.stored_table(&name, "INSERT")?;
        if let Some(verb) = verb {
            require_key(&table, &format!("INSERT OR {verb:?}")).at(&name)?;
        }
        let alias = parser.parse_keyword(Keyword::AS).then(|| parser.parse_identifier().parsed());
        let alias = alias.transpose()?.unwrap_or_else(|| name.clone());
        let (rows, positions) = self.inserted_rows(parser, &table)?;
        let mut rows = whole_rows(rows, &table, &positions)?;

        let on_conflict = match verb {
            Some(Keyword::REPLACE) => OnConflict::Replace(positions),
            Some(_) => OnConflict::Ignore,
            None if parser.parse_keywords(&[Keyword::ON, Keyword::CONFLICT]) => {
                require_key(&table, "ON CONFLICT").at(&name)?;
                parse_conflict_target(parser, &table)?;
                if parser.parse_keyword(Keyword::NOTHING) {
                    OnConflict::Ignore
                } else {
                    rows = self.updated_on_conflict(parser, rows, &table, &alias)?;
                    OnConflict::Replace((0..table.schema.fields().len()).collect())
                }
            }
            None => OnConflict::Fail,
        };
        Ok(Statement::Insert { table, source: rows.build(), on_conflict })
    }

    /// The rows, and the positions of the columns that they are for.
    fn inserted_rows(
        &self,
        parser: &mut Parser,
        table: &TableDefinition,
    ) -> Result<(Relation<'b>, Vec<usize>)> {
        let by_name = parser.parse_keywords(&[Keyword::BY, Keyword::NAME]);
        let is_list = parser.peek_token_ref().token == Token::LParen && !starts_query_at(parser, 1);
        let positions = match is_list && !by_name {
            true => parse_columns(parser, table)?,
            false => (0..table.schema.fields().len()).collect(),
        };
        if !starts_query(parser) {
            return unsupported_next(parser, "INSERT with", "VALUES or a query");
        }
        let query = parser.parse_query().parsed()?;
        let fields = positions.iter().map(|&position| table.schema.field(position)).collect_vec();
        // Each value goes straight to its column's type: a column's values need no common one.
        if let Some(values) = bare_values(&query).filter(|_| !by_name) {
            let names = fields.iter().map(|field| field.name()).collect_vec();
            let rows = self.rows(values, &names, Enclosing::default(), |block, index, value| {
                block.stored_value(value)?.cast(fields[index].data_type())
            })?;
            return Ok((rows, positions));
        }
        let rows = self.query(&query, Enclosing::default())?;
        if by_name {
            let names = rows.columns().iter().map(|column| Ident::new(&*column.name)).collect_vec();
            return Ok((rows, column_positions(&table.schema, &names).at(&*query.body)?));
        }
        let (given, wanted) = (rows.columns().len(), fields.len());
        if given != wanted {
            let message = format!("the query gives {given} values for {wanted} columns");
            return Err(Error::bind(message)).at(&*query.body);
        }
        Ok((rows, positions))
    }

    /// `DO UPDATE`: the new rows whose keys are free, and the updates of the rows that have the others.
    fn updated_on_conflict(
        &self,
        parser: &mut Parser,
        new: Relation<'b>,
        table: &Arc<TableDefinition>,
        alias: &Ident,
    ) -> Result<Relation<'b>> {
        if !parser.parse_keyword(Keyword::UPDATE) {
            return parser.expected_ref("NOTHING or UPDATE", parser.peek_token_ref()).parsed();
        }
        let assignments = parse_assignments(parser, table)?;
        let condition = parse_where(parser, "DO UPDATE with")?;

        let old = self.plans.scan(table.clone());
        let [old_row, new_row] =
            [&old, &new].map(|it| it.columns().iter().map(Expr::column).collect_vec());
        let mut scope = Scope::of_table(Some(&alias.value), old.columns());
        let excluded = Scope::of_table(Some("excluded"), new.columns()).entries;
        scope.entries.extend(excluded.into_iter().map(|entry| Entry { merged: true, ..entry }));
        let same_key = (table.primary_key.iter())
            .map(|&at| Expr::compare(Comparison::Equal, new_row[at].clone(), old_row[at].clone()));
        let mut rows = new.join(old, JoinKind::Left, same_key.try_collect()?)?;
        let is_new = old_row[table.primary_key[0]].clone().is_null();
        let choose = |if_new, if_taken| Expr::case(vec![(is_new.clone(), if_new)], Some(if_taken));

        let mut block = Block::new(self, Enclosing::default(), &scope, Clause::Where);
        if let Some(condition) = &condition {
            let condition = choose(Expr::literal(true), block.condition(condition)?)?;
            rows = block.attach_all(rows)?.filter(condition)?;
        }
        block.clause = Clause::Set;
        let mut updated = old_row.clone();
        for (at, written) in &assignments {
            let value = block.stored_value(written)?.cast(&old_row[*at].data_type).at(written)?;
            let changes_key =
                table.primary_key.contains(at) && value != new_row[*at] && value != old_row[*at];
            refuse([(changes_key, "changing a key column in DO UPDATE")]).at(written)?;
            updated[*at] = value;
        }
        let row = table.schema.fields().iter().zip(new_row).zip(updated);
        let row =
            row.map(|((field, new), updated)| Ok((field.name().as_str(), choose(new, updated)?)));
        block.attach_all(rows)?.project(row.collect::<Result<Vec<_>>>()?)
    }
}

/// Rows of the table, from the values of the columns at `positions`. The others are NULL.
pub(super) fn whole_rows<'b>(
    rows: Relation<'b>,
    table: &TableDefinition,
    positions: &[usize],
) -> Result<Relation<'b>> {
    let mut values = vec![null(); table.schema.fields().len()];
    for (column, position) in rows.columns().iter().zip(positions) {
        values[*position] = Expr::column(column);
    }
    let row = table.schema.fields().iter().zip(values);
    let row = row.map(|(field, value)| Ok((field.name().as_str(), value.cast(field.data_type())?)));
    rows.project(row.collect::<Result<Vec<_>>>()?)
}

/// The positions of the columns that are listed next, if any are.
fn parse_columns(parser: &mut Parser, table: &TableDefinition) -> Result<Vec<usize>> {
    let names = parser.parse_parenthesized_column_list(IsOptional::Optional, false).parsed()?;
    column_positions(&table.schema, &names)
}

/// Reads up to the `DO`.
fn parse_conflict_target(parser: &mut Parser, table: &TableDefinition) -> Result<()> {
    let place = parser.peek_token_ref().span;
    let listed = parse_columns(parser, table)?;
    if !listed.is_empty() && !listed.iter().sorted().eq(table.primary_key.iter().sorted()) {
        let message = format!("ON CONFLICT must list the primary key of \"{}\"", table.name);
        return Err(Error::bind(message)).at(&place);
    }
    if keyword_at(parser, 0) != Keyword::DO {
        return unsupported_next(parser, "ON CONFLICT with", "DO");
    }
    parser.advance_token();
    Ok(())
}

fn require_key(table: &TableDefinition, verb: &str) -> Result<()> {
    if table.primary_key.is_empty() {
        let message =
            format!("{verb} needs a table with a primary key, and \"{}\" has none", table.name);
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}
