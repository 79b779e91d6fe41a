//! Reads a statement's outline.
//!
//! sqlparser parses the queries, expressions and types. The outline is read here because its own
//! statement nodes hold the clauses of every dialect; this way an unknown clause stops the parse.

use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::binder::{Binder, Enclosing};
use super::describe::definition_of;
use super::parser::{
    Parsed, expect_end, parse_last_query, starts_query, table_name, unsupported_next,
};
use super::place::{Located, Place};
use crate::builder::Relation;
use crate::{Error, ErrorKind, Result, Scalar, Statement};

const FIRST_WORDS: [&str; 16] = [
    "SELECT",
    "WITH",
    "VALUES",
    "EXPLAIN",
    "CREATE",
    "INSERT",
    "UPDATE",
    "DELETE",
    "DROP",
    "DESCRIBE",
    "SHOW",
    "SET",
    "VACUUM",
    "COPY",
    "FROM",
    "SUMMARIZE",
];

impl<'b> Binder<'b> {
    pub(super) fn statement(&self, parser: &mut Parser) -> Result<Statement> {
        if starts_query(parser) {
            return Ok(Statement::Query(self.last_query(parser)?.build()));
        }
        let first = parser.next_token();
        let Token::Word(word) = &first.token else {
            return parser.expected_ref("a statement", &first).parsed();
        };
        let statement = match word.keyword {
            Keyword::EXPLAIN => self.explain(parser),
            Keyword::CREATE => self.create(parser),
            Keyword::INSERT => self.insert(parser),
            Keyword::UPDATE => self.update(parser),
            Keyword::DELETE => self.delete(parser),
            Keyword::TRUNCATE => self.truncate(parser),
            Keyword::DROP => self.drop(parser),
            Keyword::COPY => self.copy(parser),
            Keyword::DESCRIBE | Keyword::DESC => self.describe(parser),
            Keyword::SHOW => show(parser),
            Keyword::VACUUM => {
                self.stored_table(&table_name(parser)?, "VACUUM").map(Statement::Vacuum)
            }
            Keyword::SET => self.set(parser),
            Keyword::NoKeyword => {
                let error = Error::unknown_name("statement", &word.value, FIRST_WORDS);
                Err(Error::new(ErrorKind::Syntax, error.to_string())).at(&first.span)
            }
            _ => Err(Error::unsupported(format!("the {} statement", word.value.to_uppercase()))),
        };
        let statement = statement.map_err(|error| match error.kind() {
            // One with no place is at the end of the text.
            ErrorKind::Syntax => error,
            _ => error.at(first.span.place()),
        })?;
        expect_end(parser)?;
        Ok(statement)
    }

    /// Binds the query that ends the statement.
    pub(super) fn last_query(&self, parser: &mut Parser) -> Result<Relation<'b>> {
        self.query(&*parse_last_query(parser)?, Enclosing::default())
    }

    fn explain(&self, parser: &mut Parser) -> Result<Statement> {
        let analyze = parser.parse_keyword(Keyword::ANALYZE);
        let verbose = !analyze && parser.parse_keyword(Keyword::VERBOSE);
        if !starts_query(parser) {
            return unsupported_next(
                parser,
                if analyze { "EXPLAIN ANALYZE" } else { "EXPLAIN" },
                "a query",
            );
        }
        let plan = self.last_query(parser)?.build();
        Ok(if analyze { Statement::Analyze(plan) } else { Statement::Explain { plan, verbose } })
    }

    fn drop(&self, parser: &mut Parser) -> Result<Statement> {
        let Some(kind) = parser.parse_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW]) else {
            return unsupported_next(parser, "DROP", "TABLE or VIEW");
        };
        let if_exists = parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
        let name = table_name(parser)?;
        if kind == Keyword::VIEW {
            return Ok(Statement::DropView { name: name.value, if_exists });
        }
        if !if_exists {
            self.stored_table(&name, "DROP TABLE")?;
        }
        Ok(Statement::DropTable { name: name.value, if_exists })
    }

    fn describe(&self, parser: &mut Parser) -> Result<Statement> {
        let relation = if starts_query(parser) {
            self.last_query(parser)?
        } else {
            let _optional = parser.parse_keyword(Keyword::TABLE);
            let name = table_name(parser)?;
            if let Some(table) = self.catalog.table(&name.value) {
                return Ok(Statement::Describe(table));
            }
            self.named(&name, Enclosing::default())?.0
        };
        Ok(Statement::Describe(definition_of(&relation)))
    }

    fn set(&self, parser: &mut Parser) -> Result<Statement> {
        let _optional = parser.parse_keyword(Keyword::SESSION);
        if parser.peek_one_of_keywords(&[Keyword::GLOBAL, Keyword::LOCAL]).is_some() {
            return unsupported_next(parser, "SET", "a setting");
        }
        let name = parser.parse_identifier().parsed()?.value.to_ascii_lowercase();
        if !parser.parse_keyword(Keyword::TO) {
            parser.expect_token(&Token::Eq).parsed()?;
        }
        let value = self.setting_value(&parser.parse_expr().parsed()?)?;
        Ok(Statement::Set { name, value })
    }

    /// The value of a setting or an option.
    pub(super) fn setting_value(&self, value: &ast::Expr) -> Result<Scalar> {
        if let ast::Expr::Identifier(word) = value {
            return Ok(word.value.as_str().into());
        }
        let folded = self.constant(value, "a setting", Enclosing::default())?.fold();
        let constant = folded.as_literal().cloned();
        constant.ok_or_else(|| Error::bind("a setting's value must be a constant")).at(value)
    }
}

fn show(parser: &mut Parser) -> Result<Statement> {
    let next = parser.next_token();
    match next.token.to_string().to_ascii_uppercase().as_str() {
        "TABLES" => Ok(Statement::ShowTables),
        "DICTIONARIES" => Ok(Statement::ShowDictionaries),
        _ => parser.expected_ref("TABLES or DICTIONARIES", &next).parsed(),
    }
}
