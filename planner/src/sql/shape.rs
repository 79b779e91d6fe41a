//! A simple query apart from its constants, so that a host can keep one plan for all like it.

use std::fmt::Write;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

use super::tokens::Tokens;
use crate::Scalar;

/// Longer texts are not worth reading twice.
const LONGEST_TEXT: usize = 1024;

/// The query with a parameter for each integer or string that follows an `=`, and those values.
///
/// There is none unless the rest of the query is only words, commas, dots, stars and a `LIMIT`.
///
/// ```
/// let (shape, values) = sigla_planner::sql::shape("SELECT * FROM t WHERE id=-7").unwrap();
/// assert_eq!((shape.trim(), &values[..]), ("SELECT * FROM t WHERE id = ?", &[(-7_i64).into()][..]));
/// ```
pub fn shape(text: &str) -> Option<(String, Vec<Scalar>)> {
    let is_select = text.trim_start().get(..6)?.eq_ignore_ascii_case("select");
    if !is_select || text.len() > LONGEST_TEXT || !text.contains('=') {
        return None;
    }
    let tokens = Tokens::new(text).ok()?;
    let (mut shape, mut values) = (String::with_capacity(2 * text.len()), Vec::new());
    let mut tokens = tokens.iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Eq => {
                values.push(constant(&mut tokens)?);
                shape += "= ?";
            }
            Token::Word(word) if word.keyword == Keyword::LIMIT && word.quote_style.is_none() => {
                let Token::Number(count, false) = tokens.next()? else { return None };
                write!(shape, "LIMIT {count}").ok()?;
            }
            Token::Word(word) if word.quote_style.is_none() => shape += &word.value,
            Token::Word(word) if !word.value.contains('"') => write!(shape, "{word}").ok()?,
            Token::Comma | Token::Period | Token::Mul | Token::SemiColon => {
                write!(shape, "{token}").ok()?
            }
            _ => return None,
        }
        shape.push(' ');
    }
    Some((shape, values))
}

fn constant<'a>(tokens: &mut impl Iterator<Item = &'a Token>) -> Option<Scalar> {
    let integer = |token: &Token| match token {
        Token::Number(digits, false) => digits.parse::<i64>().ok(),
        _ => None,
    };
    Some(match tokens.next()? {
        Token::SingleQuotedString(text) => text.as_str().into(),
        Token::Minus => (-integer(tokens.next()?)?).into(),
        other => integer(other)?.into(),
    })
}
