//! Binds `COPY … TO`.
//!
//! ```sql
//! COPY { table [(column, ...)] | (query) } TO 'path' [[WITH] (option [value], ...)]
//! ```

use sqlparser::ast::Ident;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::parser::{Parsed, table_name, unsupported_next};
use super::place::Located;
use super::scope::{Scope, column_positions, schema_of};
use crate::builder::Relation;
use crate::expr::Expr;
use crate::{Error, Result, Scalar, Statement};

impl<'b> Binder<'b> {
    pub(super) fn copy_to(&self, parser: &mut Parser) -> Result<Statement> {
        let source = self.copied_rows(parser)?.build();
        if !parser.parse_keyword(Keyword::TO) {
            return unsupported_next(parser, "COPY", "TO");
        }
        let Token::SingleQuotedString(path) = parser.peek_token().token else {
            return unsupported_next(parser, "COPY TO", "a file's path in single quotes");
        };
        parser.advance_token();

        let mut options: Vec<(String, Scalar)> = Vec::new();
        if parser.parse_keyword(Keyword::WITH) || parser.peek_token_ref().token == Token::LParen {
            parser.expect_token(&Token::LParen).parsed()?;
            loop {
                let (name, value) = self.copy_option(parser)?;
                let key = name.value.to_ascii_lowercase();
                if options.iter().any(|(earlier, _)| *earlier == key) {
                    return Err(Error::bind(format!("the option {key} is given twice"))).at(&name);
                }
                options.push((key, value));
                if !parser.consume_token(&Token::Comma) {
                    break;
                }
            }
            parser.expect_token(&Token::RParen).parsed()?;
        }
        Ok(Statement::Copy { source, path, options })
    }

    /// The rows, under names that do not repeat.
    fn copied_rows(&self, parser: &mut Parser) -> Result<Relation<'b>> {
        if parser.consume_token(&Token::LParen) {
            let query = parser.parse_query().parsed()?;
            parser.expect_token(&Token::RParen).parsed()?;
            let rows = self.query(&query, Enclosing::default())?;
            let entries = Scope::of_result(rows.columns()).entries;
            return rows.project(entries.into_iter().map(|entry| (entry.name, entry.value)));
        }
        let (rows, _) = self.named(&table_name(parser)?, Enclosing::default())?;
        let names = parser.parse_parenthesized_column_list(IsOptional::Optional, false).parsed()?;
        let positions = column_positions(&schema_of(rows.columns()), &names)?;
        if positions.is_empty() {
            return Ok(rows);
        }
        let columns = positions.into_iter().map(|position| &rows.columns()[position]);
        let columns: Vec<_> =
            columns.map(|column| (column.name.clone(), Expr::column(column))).collect();
        rows.project(columns)
    }

    fn copy_option(&self, parser: &mut Parser) -> Result<(Ident, Scalar)> {
        let name = parser.parse_identifier().parsed()?;
        if matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen) {
            return Ok((name, true.into()));
        }
        Ok((name, self.setting_value(&parser.parse_expr().parsed()?)?))
    }
}
