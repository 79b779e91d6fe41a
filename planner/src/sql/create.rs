//! Binds `CREATE TABLE`.
//!
//! ```sql
//! CREATE [OR REPLACE] TABLE [IF NOT EXISTS] name
//!     (column type [NOT NULL] [PRIMARY KEY] [WITH (options)], ... [, PRIMARY KEY (columns)])
//!     [WITH (options)]
//! CREATE [OR REPLACE] TABLE [IF NOT EXISTS] name [(column, ...)] [WITH (options)] AS query
//! ```

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use sqlparser::ast::{Ident, TableAlias, TableAliasColumnDef};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser};
use sqlparser::tokenizer::Token;

use super::binder::Binder;
use super::data_type::data_type;
use super::parser::{Parsed, table_name, unsupported_next};
use super::place::Located;
use super::scope::column_positions;
use super::scope::{Scope, is_named};
use crate::logical::LogicalPlan;
use crate::{Error, IfExists, Result, Statement, TableDefinition, Value, limits, types};

const DICTIONARY_OPTION: &str = "global_dictionary";

/// The list in brackets after the table's name.
#[derive(Default)]
struct Elements {
    columns: Vec<ColumnElement>,
    key: Vec<Ident>,
}

struct ColumnElement {
    name: Ident,
    /// Absent where a query gives the types.
    data_type: Option<DataType>,
    nullable: bool,
    global_dictionary: Option<bool>,
}

impl Elements {
    fn set_key(&mut self, key: Vec<Ident>) -> Result<()> {
        match key.first().filter(|_| !self.key.is_empty()) {
            Some(second) => Err(Error::bind("a table can have only one PRIMARY KEY")).at(second),
            None => {
                self.key = key;
                Ok(())
            }
        }
    }
}

impl Binder<'_> {
    pub(super) fn create(&self, parser: &mut Parser) -> Result<Statement> {
        let or_replace = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
        let Some(kind) = parser.parse_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW]) else {
            return unsupported_next(parser, "CREATE", "TABLE or VIEW");
        };
        let if_not_exists = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
        let if_exists = match (or_replace, if_not_exists) {
            (false, false) => IfExists::Fail,
            (false, true) => IfExists::Keep,
            (true, false) => IfExists::Replace,
            (true, true) => return Err(Error::bind("OR REPLACE contradicts IF NOT EXISTS")),
        };
        let name = table_name(parser)?;
        if kind == Keyword::VIEW {
            return self.create_view(parser, name, if_exists);
        }
        let elements = self.elements(parser)?;
        let table_option = self.dictionary_option(parser)?;
        let (mut fields, source) = if parser.parse_keyword(Keyword::AS) {
            let (fields, source) = self.source(parser, &name, &elements.columns)?;
            (fields, Some(source))
        } else if elements.columns.is_empty() {
            return parser
                .expected_ref("a list of columns, or AS", parser.peek_token_ref())
                .parsed();
        } else {
            (elements.columns.iter().map(declared_field).collect::<Result<_>>()?, None)
        };

        let primary_key = column_positions(&Schema::new(fields.clone()), &elements.key)?;
        for (&position, name) in primary_key.iter().zip(&elements.key) {
            check_key_type(fields[position].data_type()).at(name)?;
            fields[position].set_nullable(false);
        }
        let own_option = |position| {
            elements.columns.get(position).and_then(|c: &ColumnElement| c.global_dictionary)
        };
        let no_global_dictionary = (0..fields.len())
            .filter(|&position| own_option(position).or(table_option) == Some(false))
            .collect();
        let mut definition = TableDefinition::new(name.value, Arc::new(Schema::new(fields)));
        definition.primary_key = primary_key;
        definition.no_global_dictionary = no_global_dictionary;
        Ok(Statement::CreateTable { definition, if_exists, source })
    }

    fn elements(&self, parser: &mut Parser) -> Result<Elements> {
        let mut elements = Elements::default();
        if !parser.consume_token(&Token::LParen) {
            return Ok(elements);
        }
        while !parser.consume_token(&Token::RParen) {
            if parser.parse_keyword(Keyword::CONSTRAINT) {
                // No statement refers to a constraint, so its name is not kept.
                parser.parse_identifier().parsed()?;
            }
            if parser.parse_keywords(&[Keyword::PRIMARY, Keyword::KEY]) {
                let key = parser.parse_parenthesized_column_list(IsOptional::Mandatory, false);
                elements.set_key(key.parsed()?)?;
            } else if parser
                .peek_one_of_keywords(&[Keyword::UNIQUE, Keyword::FOREIGN, Keyword::CHECK])
                .is_some()
            {
                return unsupported_next(parser, "the constraint", "a column");
            } else {
                self.column_element(parser, &mut elements)?;
            }
            if !parser.consume_token(&Token::Comma)
                && parser.peek_token_ref().token != Token::RParen
            {
                return unsupported_next(parser, "the column option", ", or )");
            }
        }
        Ok(elements)
    }

    fn column_element(&self, parser: &mut Parser, elements: &mut Elements) -> Result<()> {
        let name = parser.parse_identifier().parsed()?;
        limits::COLUMNS.check(elements.columns.len() + 1).at(&name)?;
        if elements.columns.iter().any(|old| is_named(&old.name.value, &name)) {
            return Err(Error::bind(format!("there are two columns called \"{}\"", name.value)))
                .at(&name);
        }
        let mut column =
            ColumnElement { name, data_type: None, nullable: true, global_dictionary: None };
        let next = parser.peek_token();
        if !matches!(next.token, Token::Comma | Token::RParen) {
            column.data_type = Some(data_type(&parser.parse_data_type().parsed()?).at(&next.span)?);
        }
        loop {
            if parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) {
                column.nullable = false;
            } else if parser.parse_keywords(&[Keyword::PRIMARY, Keyword::KEY]) {
                elements.set_key(vec![column.name.clone()])?;
            } else if let Some(allowed) = self.dictionary_option(parser)? {
                column.global_dictionary = Some(allowed);
            } else if !parser.parse_keyword(Keyword::NULL) {
                elements.columns.push(column);
                return Ok(());
            }
        }
    }

    /// Reads `WITH (global_dictionary = value)`, if it comes next.
    fn dictionary_option(&self, parser: &mut Parser) -> Result<Option<bool>> {
        if !parser.parse_keyword_with_tokens(Keyword::WITH, &[Token::LParen]) {
            return Ok(None);
        }
        let name = parser.parse_identifier().parsed()?;
        if !is_named(DICTIONARY_OPTION, &name) {
            return Err(Error::unknown_name("option", &name.value, [DICTIONARY_OPTION])).at(&name);
        }
        parser.expect_token(&Token::Eq).parsed()?;
        let value = self.setting_value(&parser.parse_expr().parsed()?)?;
        parser.expect_token(&Token::RParen).parsed()?;
        match value.cast(&DataType::Boolean).at(&name)?.value() {
            Value::Boolean(allowed) => Ok(Some(*allowed)),
            _ => Err(Error::bind(format!("{DICTIONARY_OPTION} must be true or false"))).at(&name),
        }
    }

    /// The query after `AS`, and its fields. Declared columns rename and cast its first columns.
    fn source(
        &self,
        parser: &mut Parser,
        table: &Ident,
        declared: &[ColumnElement],
    ) -> Result<(Vec<Field>, LogicalPlan)> {
        let relation = self.last_query(parser)?;
        let columns =
            declared.iter().map(|c| TableAliasColumnDef { name: c.name.clone(), data_type: None });
        let alias = TableAlias {
            explicit: true,
            name: table.clone(),
            columns: columns.collect(),
            at: None,
        };
        let scope = Scope::of_result(relation.columns()).aliased(Some(&alias))?;
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (position, entry) in scope.entries.into_iter().enumerate() {
            let declared = declared.get(position);
            let data_type = match declared.and_then(|column| column.data_type.clone()) {
                Some(data_type) => data_type,
                None if entry.value.data_type.is_null() => DataType::Int32,
                None => entry.value.data_type.clone(),
            };
            columns.push((entry.name.clone(), entry.value.cast(&data_type)?));
            fields.push(Field::new(&*entry.name, data_type, declared.is_none_or(|c| c.nullable)));
        }
        Ok((fields, relation.project(columns)?.build()))
    }
}

fn declared_field(
    ColumnElement { name, data_type, nullable, .. }: &ColumnElement,
) -> Result<Field> {
    match data_type {
        Some(data_type) => Ok(Field::new(&name.value, data_type.clone(), *nullable)),
        None => Err(Error::bind(format!("column \"{}\" needs a type", name.value))).at(name),
    }
}

fn check_key_type(data_type: &DataType) -> Result<()> {
    if types::can_be_primary_key(data_type) {
        return Ok(());
    }
    Err(Error::bind(format!(
        "a primary key cannot have a column of type {}: it takes integers, strings, UUIDs, dates, times, timestamps, decimals and booleans",
        types::name(data_type)
    )))
}
