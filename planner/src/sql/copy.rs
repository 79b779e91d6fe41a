//! Binds `COPY`.
//!
//! ```sql
//! COPY { table [(column, ...)] | (query) } TO 'path' [[WITH] (option [value], ...)]
//! COPY table [(column, ...)] FROM 'path' [[WITH] (option [value], ...)]
//! ```

use std::path::Path;
use std::sync::Arc;

use arrow_schema::Schema;
use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::insert::whole_rows;
use super::parser::{Parsed, table_name, unsupported_next};
use super::place::Located;
use super::scope::{Scope, column_positions, schema_of};
use crate::builder::Relation;
use crate::expr::Expr;
use crate::{Error, FileFormat, FileOption, Files, OnConflict, Result, Statement, types};

impl<'b> Binder<'b> {
    pub(super) fn copy(&self, parser: &mut Parser) -> Result<Statement> {
        let source = if parser.consume_token(&Token::LParen) {
            let query = parser.parse_query().parsed()?;
            parser.expect_token(&Token::RParen).parsed()?;
            self.copied_query(&query)?
        } else {
            let name = table_name(parser)?;
            let columns =
                parser.parse_parenthesized_column_list(IsOptional::Optional, false).parsed()?;
            if parser.parse_keyword(Keyword::FROM) {
                return self.copy_from(parser, &name, &columns);
            }
            self.copied_table(&name, &columns)?
        };
        if !parser.parse_keyword(Keyword::TO) {
            return unsupported_next(parser, "COPY", "TO");
        }
        let path = parse_path(parser, "COPY TO")?;
        let options = parse_options(parser)?.into_iter();
        let options = options.map(|(name, value)| match &*name {
            // Its columns would be taken for a value.
            "partition_by" => Err(Error::unsupported("COPY with PARTITION_BY")).at(&value),
            _ => Ok((name, self.setting_value(&value)?)),
        });
        Ok(Statement::Copy {
            source: source.build(),
            path,
            options: options.collect::<Result<_>>()?,
        })
    }

    /// The file's columns go to the table's by position.
    fn copy_from(&self, parser: &mut Parser, name: &Ident, columns: &[Ident]) -> Result<Statement> {
        let table = self.stored_table(name, "COPY FROM")?;
        let positions = match columns {
            [] => (0..table.schema.fields().len()).collect(),
            _ => column_positions(&table.schema, columns)?,
        };
        let place = parser.peek_token_ref().span;
        let mut files = self.copied_files(parser)?;
        let mut source = self.catalog.files(&files).at(&place)?;
        let (given, wanted) = (source.schema.fields().len(), positions.len());
        if given != wanted {
            let message = format!("the file has {given} columns, but {wanted} are to be filled");
            return Err(Error::bind(message)).at(&place);
        }
        if files.format == Some(FileFormat::Csv) {
            // Text goes straight to its column's type: by way of a number, `1.50` would lose a digit.
            let fields = source.schema.fields().iter().zip(&positions).map(|(field, at)| {
                types::field(field.name(), table.schema.field(*at).data_type().clone())
            });
            let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
            files = files.option("types", FileOption::Columns(schema));
            source = self.catalog.files(&files).at(&place)?;
        }
        let source = whole_rows(self.plans.scan(source), &table, &positions)?.build();
        Ok(Statement::Insert { table, source, on_conflict: OnConflict::Fail })
    }

    fn copied_files(&self, parser: &mut Parser) -> Result<Files> {
        let path = parse_path(parser, "COPY FROM")?;
        let format = FileFormat::of_name(Path::new(&path)).unwrap_or(FileFormat::Csv);
        let (mut files, options) = (Files::new([path]).format(format), parse_options(parser)?);
        if options.iter().all(|(name, _)| name != "hive_partitioning") {
            files = files.option("hive_partitioning", false);
        }
        for (name, written) in options {
            files = match self.file_option(&written).at(&written)? {
                FileOption::Text(format) if name == "format" => {
                    let unknown =
                        || Error::unknown_name("format", &format, ["parquet", "csv", "arrow"]);
                    files.format(FileFormat::named(&format).ok_or_else(unknown).at(&written)?)
                }
                value => files.option(&name, value),
            };
        }
        Ok(files)
    }

    /// The rows, under names that do not repeat.
    fn copied_query(&self, query: &ast::Query) -> Result<Relation<'b>> {
        let rows = self.query(query, Enclosing::default())?;
        let entries = Scope::of_result(rows.columns()).entries;
        rows.project(entries.into_iter().map(|entry| (entry.name, entry.value)))
    }

    fn copied_table(&self, name: &Ident, columns: &[Ident]) -> Result<Relation<'b>> {
        let (rows, _) = self.named(name, Enclosing::default())?;
        let positions = column_positions(&schema_of(rows.columns()), columns)?;
        if positions.is_empty() {
            return Ok(rows);
        }
        let columns = positions.into_iter().map(|position| &rows.columns()[position]);
        let columns: Vec<_> =
            columns.map(|column| (column.name.clone(), Expr::column(column))).collect();
        rows.project(columns)
    }
}

fn parse_path(parser: &mut Parser, verb: &str) -> Result<String> {
    let Token::SingleQuotedString(path) = parser.peek_token().token else {
        return unsupported_next(parser, verb, "a file's path in single quotes");
    };
    parser.advance_token();
    Ok(path)
}

/// Their names are in lower case. One without a value is true.
fn parse_options(parser: &mut Parser) -> Result<Vec<(String, ast::Expr)>> {
    let mut options: Vec<(String, _)> = Vec::new();
    if !parser.parse_keyword(Keyword::WITH) && parser.peek_token_ref().token != Token::LParen {
        return Ok(options);
    }
    parser.expect_token(&Token::LParen).parsed()?;
    loop {
        let name = parser.parse_identifier().parsed()?;
        let value = match parser.peek_token_ref().token {
            Token::Comma | Token::RParen => ast::Expr::value(ast::Value::Boolean(true)),
            _ => parser.parse_expr().parsed()?,
        };
        let key = name.value.to_ascii_lowercase();
        if options.iter().any(|(earlier, _)| *earlier == key) {
            return Err(Error::bind(format!("the option {key} is given twice"))).at(&name);
        }
        options.push((key, value));
        if !parser.consume_token(&Token::Comma) {
            return parser.expect_token(&Token::RParen).parsed().map(|_| options);
        }
    }
}
