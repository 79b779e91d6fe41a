//! Binds `UPDATE`, `DELETE` and `TRUNCATE`.

use std::sync::Arc;

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::literal::null;
use super::parser::{Parsed, expect_end, keyword_at, table_name, unsupported_next};
use super::place::Located;
use super::scope::{Scope, column_positions, is_named};
use crate::builder::WindowCall;
use crate::expr::Expr;
use crate::logical::{JoinKind, LogicalPlan};
use crate::{Error, Result, Statement, TableDefinition};

/// The words that start a further clause of `UPDATE` or `DELETE` in some dialect.
const OTHER_CLAUSES: &[Keyword] =
    &[Keyword::FROM, Keyword::USING, Keyword::ORDER, Keyword::LIMIT, Keyword::RETURNING];

/// The table that `UPDATE` or `DELETE` changes.
struct Target {
    table: Arc<TableDefinition>,
    alias: Ident,
}

/// The rows to change: those that meet `condition`, with some row of the `others` if there are any.
#[derive(Default)]
struct Choice {
    others: Vec<ast::TableWithJoins>,
    condition: Option<ast::Expr>,
}

impl Choice {
    /// `keyword` comes before the other tables.
    fn parse(parser: &mut Parser, keyword: Keyword, verb: &str) -> Result<Self> {
        let others = match parser.parse_keyword(keyword) {
            true => parser.parse_comma_separated(Parser::parse_table_and_joins).parsed()?,
            false => Vec::new(),
        };
        Ok(Self { others, condition: parse_where(parser, verb)? })
    }
}

impl Binder<'_> {
    pub(super) fn delete(&self, parser: &mut Parser) -> Result<Statement> {
        parser.expect_keyword_is(Keyword::FROM).parsed()?;
        let target = self.target(parser, "DELETE")?;
        self.deletion(target, Choice::parse(parser, Keyword::USING, "DELETE with")?)
    }

    pub(super) fn truncate(&self, parser: &mut Parser) -> Result<Statement> {
        let _optional = parser.parse_keyword(Keyword::TABLE);
        let alias = table_name(parser)?;
        self.deletion(
            Target { table: self.stored_table(&alias, "TRUNCATE")?, alias },
            Choice::default(),
        )
    }

    fn deletion(&self, target: Target, choice: Choice) -> Result<Statement> {
        let plan = self.changed_rows(&target, choice, |_| Ok(Vec::new()))?;
        Ok(Statement::Delete { table: target.table, plan })
    }

    pub(super) fn update(&self, parser: &mut Parser) -> Result<Statement> {
        let target = self.target(parser, "UPDATE")?;
        let assignments = parse_assignments(parser, &target.table)?;
        let choice = Choice::parse(parser, Keyword::FROM, "UPDATE with")?;
        let is_set = |position: &usize| assignments.iter().any(|(own, _)| own == position);
        let moves_rows = target.table.primary_key.iter().any(is_set);
        let all = 0..target.table.schema.fields().len();
        let columns: Vec<_> = all.filter(|position| moves_rows || is_set(position)).collect();
        let plan = self.changed_rows(&target, choice, |block| {
            let old = block.scope.entries.iter().take(target.table.schema.fields().len());
            let mut row: Vec<_> =
                old.map(|entry| (entry.name.clone(), entry.value.clone())).collect();
            for (position, value) in &assignments {
                let (_, cell) = &mut row[*position];
                *cell = block.stored_value(value)?.cast(&cell.data_type).at(value)?;
            }
            Ok(columns.iter().map(|position| row[*position].clone()).collect())
        })?;
        Ok(Statement::Update { table: target.table, plan, columns })
    }

    fn target(&self, parser: &mut Parser, verb: &str) -> Result<Target> {
        let name = table_name(parser)?;
        let table = self.stored_table(&name, verb)?;
        let not_aliases = [&[Keyword::SET, Keyword::WHERE], OTHER_CLAUSES].concat();
        let alias = parser.parse_optional_alias(&not_aliases).parsed()?.unwrap_or(name);
        Ok(Target { table, alias })
    }

    /// The key or the id of each row that is chosen, and then the columns that `new_row` binds.
    fn changed_rows(
        &self,
        Target { table, alias }: &Target,
        Choice { others, condition }: Choice,
        new_row: impl FnOnce(&mut Block) -> Result<Vec<(Arc<str>, Expr)>>,
    ) -> Result<LogicalPlan> {
        let has_key = !table.primary_key.is_empty();
        let mut relation =
            self.plans.scan(if has_key { table.clone() } else { Arc::new(table.with_row_ids()) });
        let (columns, id) = relation.columns().split_at(table.schema.fields().len());
        let mut scope = Scope::of_table(Some(&alias.value), columns);
        let key = table.primary_key.iter().map(|&position| &columns[position]).chain(id);
        let key: Vec<_> = key.map(|column| (column.name.clone(), Expr::column(column))).collect();
        if !others.is_empty() {
            let (rows, columns) = self.from(&others, Enclosing::default())?;
            relation = relation.join(rows, JoinKind::Inner, Vec::new())?;
            scope.entries.extend(columns.entries);
        }
        let mut block = Block::new(self, Enclosing::default(), &scope, Clause::Set);
        let new_row = new_row(&mut block)?;
        let conjuncts = block.conjuncts(condition.as_ref(), Clause::Where)?;
        relation = block.filter(relation, conjuncts)?;
        if !others.is_empty() {
            // A row is changed once, however many rows it is joined with.
            let mut parts = key.iter().map(|(_, part)| part.clone());
            let call = parts.try_fold(WindowCall::row_number(), WindowCall::partition_by)?;
            relation = relation.first_rows(call)?;
        }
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
        let names = match parser.peek_token_ref().token {
            Token::LParen => {
                parser.parse_parenthesized_column_list(IsOptional::Mandatory, false)?
            }
            _ => vec![parser.parse_identifier()?],
        };
        parser.expect_token(&Token::Eq)?;
        Ok((names, parser.parse_expr()?))
    });
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for (own, value) in assignments.parsed()? {
        match (own.len(), value) {
            (1, value) => values.push(value),
            (count, ast::Expr::Tuple(fields)) if fields.len() == count => values.extend(fields),
            (count, value) => {
                let message = format!("SET of {count} columns takes a list of {count} values");
                return Err(Error::bind(message)).at(&value);
            }
        }
        names.extend(own);
    }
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
