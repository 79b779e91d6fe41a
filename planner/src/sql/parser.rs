//! Steps on sqlparser's parser, and its errors in our words.

use sqlparser::ast::{Ident, Query};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token};

use super::place::{Located, position};
use super::syntax::simple_name;
use crate::{Error, ErrorKind, Position, Result, limits};

/// Turns the parser's errors into ours. A `From` would put sqlparser into the public API.
pub(super) trait Parsed<T> {
    fn parsed(self) -> Result<T>;
}

impl<T> Parsed<T> for Result<T, ParserError> {
    fn parsed(self) -> Result<T> {
        self.map_err(|error| match error {
            ParserError::RecursionLimitExceeded => limits::NESTING.exceeded(),
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                let (message, place) = split_place(&text).unwrap_or((&text, None));
                // The rest of this message is the token's `Debug` text.
                if let Some(token) = message.strip_prefix("No infix parser for token ") {
                    let name = token.split('"').nth(1).unwrap_or(token).to_uppercase();
                    return Error::unsupported(format!("the operator {name}")).at(place);
                }
                let message = message
                    .replacen("Expected: ", "expected ", 1)
                    .replacen("found: EOF", "found the end of the statement", 1)
                    .replacen("found: ", "found ", 1);
                Error::new(ErrorKind::Syntax, format!("syntax error: {message}")).at(place)
            }
        })
    }
}

/// sqlparser gives an error's place only as the end of its message.
fn split_place(message: &str) -> Option<(&str, Option<Position>)> {
    let (message, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((message, position(Location::new(line.parse().ok()?, column.parse().ok()?))))
}

/// Checks that nothing but semicolons is left, so that no clause goes unread.
pub(super) fn expect_end(parser: &mut Parser) -> Result<()> {
    let mut ended = false;
    while parser.consume_token(&Token::SemiColon) {
        ended = true;
    }
    let next = parser.peek_token_ref();
    if next.token == Token::EOF {
        return Ok(());
    }
    if ended {
        let message = "expected one statement, found a second";
        return Err(Error::new(ErrorKind::Syntax, message)).at(&next.span);
    }
    match keyword_at(parser, 0) {
        Keyword::RETURNING => Err(Error::unsupported("RETURNING")).at(&next.span),
        _ => parser.expected_ref("the end of the statement", next).parsed(),
    }
}

/// The keyword that is this many tokens ahead.
pub(super) fn keyword_at(parser: &Parser, ahead: usize) -> Keyword {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

pub(super) fn starts_query(parser: &Parser) -> bool {
    starts_query_at(parser, 0)
}

/// Whether a query starts this many tokens ahead.
pub(super) fn starts_query_at(parser: &Parser, ahead: usize) -> bool {
    use Keyword::{FROM, SELECT, VALUES, WITH};
    matches!(keyword_at(parser, ahead), SELECT | WITH | VALUES | FROM)
        || parser.peek_nth_token_ref(ahead).token == Token::LParen
}

pub(super) fn parse_last_query(parser: &mut Parser) -> Result<Box<Query>> {
    let query = parser.parse_query().parsed()?;
    expect_end(parser)?;
    Ok(query)
}

pub(super) fn table_name(parser: &mut Parser) -> Result<Ident> {
    simple_name(&parser.parse_object_name(false).parsed()?).cloned()
}

/// Refuses the keyword that follows `verb`; anything else there is a syntax error.
pub(super) fn unsupported_next<T>(parser: &Parser, verb: &str, expected: &str) -> Result<T> {
    let next = parser.peek_token_ref();
    match &next.token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => {
            Err(Error::unsupported(format!("{verb} {}", word.value.to_uppercase()))).at(&next.span)
        }
        _ => parser.expected_ref(expected, next).parsed(),
    }
}
