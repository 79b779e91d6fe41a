//! Binds `UPDATE` and `DELETE`.

use std::sync::Arc;

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::literal::null;
use super::parser::{Parsed, expect_end, keyword_at, table_name, unsupported_next};
use super::place::Located;
use super::scope::{Scope, column_positions, is_named};
use crate::expr::Expr;
use crate::logical::LogicalPlan;
use crate::{Result, Statement, TableDefinition};

/// The clauses that `UPDATE` and `DELETE` have in other dialects.
const OTHER_CLAUSES: &[Keyword] =
    &[Keyword::FROM, Keyword::USING, Keyword::ORDER, Keyword::LIMIT, Keyword::RETURNING];

/// The table that `UPDATE` or `DELETE` changes.
struct Target {
    table: Arc<TableDefinition>,
    alias: Ident,
}

impl Binder<'_> {
    pub(super) fn delete(&self, parser: &mut Parser) -> Result<Statement> {
        parser.expect_keyword_is(Keyword::FROM).parsed()?;
        let target = self.target(parser, "DELETE")?;
        let plan =
            self.changed_rows(&target, parse_where(parser, "DELETE with")?, |_| Ok(Vec::new()))?;
        Ok(Statement::Delete { table: target.table, plan })
    }

    pub(super) fn update(&self, parser: &mut Parser) -> Result<Statement> {
        let target = self.target(parser, "UPDATE")?;
        let assignments = parse_assignments(parser, &target.table)?;
        let plan = self.changed_rows(&target, parse_where(parser, "UPDATE with")?, |block| {
            let old = block.scope.entries.iter();
            let mut row: Vec<_> =
                old.map(|entry| (entry.name.clone(), entry.value.clone())).collect();
            for (position, value) in &assignments {
                let (_, cell) = &mut row[*position];
                *cell = block.stored_value(value)?.cast(&cell.data_type).at(value)?;
            }
            Ok(row)
        })?;
        Ok(Statement::Update { table: target.table, plan })
    }

    fn target(&self, parser: &mut Parser, verb: &str) -> Result<Target> {
        let name = table_name(parser)?;
        let table = self.stored_table(&name, verb)?;
        let not_aliases = [&[Keyword::SET, Keyword::WHERE], OTHER_CLAUSES].concat();
        let alias = parser.parse_optional_alias(&not_aliases).parsed()?.unwrap_or(name);
        Ok(Target { table, alias })
    }

    /// The key or the id of each row that `condition` picks, and then the columns that `new_row` binds.
    fn changed_rows(
        &self,
        Target { table, alias }: &Target,
        condition: Option<ast::Expr>,
        new_row: impl FnOnce(&mut Block) -> Result<Vec<(Arc<str>, Expr)>>,
    ) -> Result<LogicalPlan> {
        let has_key = !table.primary_key.is_empty();
        let relation =
            self.plans.scan(if has_key { table.clone() } else { Arc::new(table.with_row_ids()) });
        let (columns, id) = relation.columns().split_at(table.schema.fields().len());
        let scope = Scope::of_table(Some(&alias.value), columns);
        let key = table.primary_key.iter().map(|&position| &columns[position]).chain(id);
        let key: Vec<_> = key.map(|column| (column.name.clone(), Expr::column(column))).collect();
        let mut block = Block::new(self, Enclosing::default(), &scope, Clause::Set);
        let new_row = new_row(&mut block)?;
        let conjuncts = block.conjuncts(condition.as_ref(), Clause::Where)?;
        let relation = block.filter(relation, conjuncts)?;
        Ok(block.attach_all(relation)?.project(key.into_iter().chain(new_row))?.build())
    }
}

impl Block<'_, '_> {
    /// A value to store, which may be `DEFAULT`. Every column's default is NULL.
    pub(super) fn stored_value(&mut self, value: &ast::Expr) -> Result<Expr> {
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

/// Reads `SET`, and gives each value with the position of its column.
pub(super) fn parse_assignments(
    parser: &mut Parser,
    table: &TableDefinition,
) -> Result<Vec<(usize, ast::Expr)>> {
    parser.expect_keyword_is(Keyword::SET).parsed()?;
    let assignments = parser.parse_comma_separated(|parser| {
        let name = parser.parse_identifier()?;
        parser.expect_token(&Token::Eq)?;
        Ok((name, parser.parse_expr()?))
    });
    let (names, values): (Vec<_>, Vec<_>) = assignments.parsed()?.into_iter().unzip();
    Ok(column_positions(&table.schema, &names)?.into_iter().zip(values).collect())
}

/// Reads the `WHERE` that may end the statement.
pub(super) fn parse_where(parser: &mut Parser, verb: &str) -> Result<Option<ast::Expr>> {
    let condition =
        parser.parse_keyword(Keyword::WHERE).then(|| parser.parse_expr().parsed()).transpose()?;
    if OTHER_CLAUSES.contains(&keyword_at(parser, 0)) {
        return unsupported_next(parser, verb, "the end of the statement");
    }
    expect_end(parser)?;
    Ok(condition)
}
