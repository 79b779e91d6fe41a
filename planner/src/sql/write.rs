//! Binds `INSERT`, `UPDATE` and `DELETE`.

use std::sync::Arc;

use arrow_schema::Schema;
use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::literal::null;
use super::parser::{
    Parsed, expect_end, keyword_at, parse_last_query, starts_query, starts_query_at, table_name,
    unsupported_next,
};
use super::place::Located;
use super::query::bare_values;
use super::scope::{Scope, column_positions, is_named};
use crate::builder::Relation;
use crate::expr::Expr;
use crate::logical::LogicalPlan;
use crate::{Error, ErrorKind, Result, Statement, TableDefinition};

/// The clauses that `UPDATE` and `DELETE` have in other dialects.
const OTHER_CLAUSES: &[Keyword] =
    &[Keyword::FROM, Keyword::USING, Keyword::ORDER, Keyword::LIMIT, Keyword::RETURNING];

/// The table that `UPDATE` or `DELETE` changes.
struct Target {
    table: Arc<TableDefinition>,
    alias: Ident,
}

impl<'b> Binder<'b> {
    pub(super) fn insert(&self, parser: &mut Parser) -> Result<Statement> {
        let or_replace = parser.parse_keyword(Keyword::OR);
        if or_replace && !parser.parse_keyword(Keyword::REPLACE) {
            return unsupported_next(parser, "INSERT OR", "REPLACE");
        }
        parser.expect_keyword_is(Keyword::INTO).parsed()?;
        let name = table_name(parser)?;
        let table = self.stored_table(&name, "INSERT")?;
        if or_replace {
            require_key(&table, "INSERT OR REPLACE").at(&name)?;
        }
        let fields = table.schema.fields();
        let positions =
            if parser.peek_token_ref().token == Token::LParen && !starts_query_at(parser, 1) {
                let names = parser.parse_parenthesized_column_list(IsOptional::Mandatory, false);
                column_positions(&table.schema, &names.parsed()?)?
            } else {
                (0..fields.len()).collect()
            };
        if !starts_query(parser) {
            return unsupported_next(parser, "INSERT with", "VALUES or a query");
        }
        let source = self.inserted_rows(&*parse_last_query(parser)?, &table.schema, &positions)?;

        let mut values = vec![null(); fields.len()];
        for (column, position) in source.columns().iter().zip(&positions) {
            values[*position] = Expr::column(column);
        }
        let row = fields.iter().zip(values);
        let row =
            row.map(|(field, value)| Ok((field.name().as_str(), value.cast(field.data_type())?)));
        let source = source.project(row.collect::<Result<Vec<_>>>()?)?.build();
        Ok(Statement::Insert { table, source, replaces: or_replace.then_some(positions) })
    }

    /// The values of the columns at `positions`.
    fn inserted_rows(
        &self,
        query: &ast::Query,
        schema: &Schema,
        positions: &[usize],
    ) -> Result<Relation<'b>> {
        let fields: Vec<_> = positions.iter().map(|&position| schema.field(position)).collect();
        // Each value goes straight to its column's type: a column's values need no common one.
        if let Some(values) = bare_values(query) {
            let rows =
                self.rows(values, fields.len(), Enclosing::default(), |block, index, value| {
                    block.stored_value(value)?.cast(fields[index].data_type())
                })?;
            let columns =
                fields.iter().map(|field| (field.name().as_str(), field.data_type().clone()));
            return self.plans.values(columns, rows);
        }
        let relation = self.query(query, Enclosing::default())?;
        let (given, wanted) = (relation.columns().len(), fields.len());
        if given != wanted {
            let message = format!("the query gives {given} values for {wanted} columns");
            return Err(Error::bind(message)).at(&*query.body);
        }
        Ok(relation)
    }

    pub(super) fn delete(&self, parser: &mut Parser) -> Result<Statement> {
        parser.expect_keyword_is(Keyword::FROM).parsed()?;
        let target = self.target(parser, "DELETE")?;
        let plan =
            self.changed_rows(&target, parse_where(parser, "DELETE with")?, |_| Ok(Vec::new()))?;
        Ok(Statement::Delete { table: target.table, plan })
    }

    pub(super) fn update(&self, parser: &mut Parser) -> Result<Statement> {
        let target = self.target(parser, "UPDATE")?;
        parser.expect_keyword_is(Keyword::SET).parsed()?;
        let assignments = parser.parse_comma_separated(|parser| {
            let name = parser.parse_identifier()?;
            parser.expect_token(&Token::Eq)?;
            Ok((name, parser.parse_expr()?))
        });
        let (names, values): (Vec<_>, Vec<_>) = assignments.parsed()?.into_iter().unzip();
        let positions = column_positions(&target.table.schema, &names)?;
        let plan = self.changed_rows(&target, parse_where(parser, "UPDATE with")?, |block| {
            let old = block.scope.entries.iter();
            let mut row: Vec<_> =
                old.map(|entry| (entry.name.clone(), entry.value.clone())).collect();
            for (&position, value) in positions.iter().zip(&values) {
                let (_, cell) = &mut row[position];
                *cell = block.stored_value(value)?.cast(&cell.data_type).at(value)?;
            }
            Ok(row)
        })?;
        Ok(Statement::Update { table: target.table, plan })
    }

    fn target(&self, parser: &mut Parser, verb: &str) -> Result<Target> {
        let name = table_name(parser)?;
        let table = self.stored_table(&name, verb)?;
        require_key(&table, verb).at(&name)?;
        let not_aliases = [&[Keyword::SET, Keyword::WHERE], OTHER_CLAUSES].concat();
        let alias = parser.parse_optional_alias(&not_aliases).parsed()?.unwrap_or(name);
        Ok(Target { table, alias })
    }

    /// The key of each row that `condition` picks, and then the columns that `new_row` binds.
    fn changed_rows(
        &self,
        Target { table, alias }: &Target,
        condition: Option<ast::Expr>,
        new_row: impl FnOnce(&mut Block) -> Result<Vec<(Arc<str>, Expr)>>,
    ) -> Result<LogicalPlan> {
        let relation = self.plans.scan(table.clone());
        let scope = Scope::of_table(Some(&alias.value), relation.columns());
        let mut block = Block::new(self, Enclosing::default(), &scope, Clause::Set);
        let new_row = new_row(&mut block)?;
        let conjuncts = block.conjuncts(condition.as_ref(), Clause::Where)?;
        let (relation, _) = block.filter(relation, conjuncts)?;
        let key = table.primary_key.iter().map(|&position| &scope.entries[position]);
        let key = key.map(|entry| (entry.name.clone(), entry.value.clone()));
        Ok(block.attach_all(relation)?.project(key.chain(new_row))?.build())
    }
}

impl Block<'_, '_> {
    /// A value to store, which may be `DEFAULT`. Every column's default is NULL.
    fn stored_value(&mut self, value: &ast::Expr) -> Result<Expr> {
        match value {
            ast::Expr::Identifier(word)
                if word.quote_style.is_none() && is_named("DEFAULT", word) =>
            {
                Ok(null())
            }
            _ => self.expr(value),
        }
    }
}

/// Reads the `WHERE` that may end the statement.
fn parse_where(parser: &mut Parser, verb: &str) -> Result<Option<ast::Expr>> {
    let condition =
        parser.parse_keyword(Keyword::WHERE).then(|| parser.parse_expr().parsed()).transpose()?;
    if OTHER_CLAUSES.contains(&keyword_at(parser, 0)) {
        return unsupported_next(parser, verb, "the end of the statement");
    }
    expect_end(parser)?;
    Ok(condition)
}

fn require_key(table: &TableDefinition, verb: &str) -> Result<()> {
    if table.primary_key.is_empty() {
        let message =
            format!("{verb} needs a table with a primary key, and \"{}\" has none", table.name);
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}
