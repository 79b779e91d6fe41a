//! Rewrites the single words that sqlparser would misread, and refuses by name the forms for which it
//! would give only a puzzling syntax error.
//!
//! | Written | Read as |
//! |---|---|
//! | `t [_META_]` | `t WITH (_META_)` |
//! | `x ISNULL` | `x IS NULL`, and not an alias |
//! | `top`, with no count after it | A name |
//! | `f(x IGNORE NULLS)` | `f(x) IGNORE NULLS`, where an `x` that ends in a call cannot take it |

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Edits, is_word};
use crate::sql::place::Located;
use crate::{Error, Result};

/// The table hint that asks for a meta scan.
pub(in crate::sql) const META_HINT: &str = "_META_";

pub(super) fn edits(tokens: &[TokenWithSpan]) -> Result<Edits> {
    let mut edits = Edits::default();
    for (at, first) in tokens.iter().enumerate() {
        let Token::Word(word) = &first.token else { continue };
        let (before, rest) = (tokens[..at].last(), &tokens[at + 1..]);
        let ahead = |count: usize| rest.get(count).map_or(&Token::EOF, |next| &next.token);
        let is_ahead = |count: usize, word| rest.get(count).is_some_and(|it| is_word(it, word));
        let follows = |token| before.is_some_and(|it| it.token == token);
        let refuse = |form| Err(Error::unsupported(form)).at(&first.span);
        let is_name = || follows(Token::Period) || before.is_some_and(|it| is_word(it, "AS"));
        match word.keyword {
            Keyword::IGNORE | Keyword::RESPECT
                if is_ahead(0, "NULLS") && *ahead(1) == Token::RParen =>
            {
                edits.replace(at..at, [Token::RParen], rest[1].span);
                edits.replace(at + 2..at + 3, [], first.span);
            }
            Keyword::TOP if !matches!(ahead(0), Token::Number(..)) => {
                edits.replace(at..at + 1, [Token::make_word(&word.value, Some('"'))], first.span);
            }
            Keyword::MAP if *ahead(0) == Token::LBrace => return refuse("a MAP literal"),
            Keyword::LIKE | Keyword::ILIKE if is_ahead(0, "ALL") && *ahead(1) == Token::LParen => {
                return refuse("LIKE ALL");
            }
            Keyword::LIMIT if !is_name() => {
                let is_last = matches!(ahead(2), Token::EOF | Token::SemiColon | Token::RParen);
                let has_sign = *ahead(1) == Token::Mod && (is_last || is_ahead(2, "OFFSET"));
                if has_sign || matches!(ahead(0), Token::Number(..)) && is_ahead(1, "PERCENT") {
                    return refuse("a LIMIT in percent");
                }
            }
            _ if is_word(first, META_HINT)
                && follows(Token::LBracket)
                && *ahead(0) == Token::RBracket =>
            {
                let hint = [
                    Token::make_keyword("WITH"),
                    Token::LParen,
                    first.token.clone(),
                    Token::RParen,
                ];
                edits.replace(at - 1..at + 2, hint, tokens[at - 1].span);
            }
            _ if is_word(first, "ISNULL")
                && !is_name()
                && !matches!(ahead(0), Token::LParen | Token::Period) =>
            {
                edits.replace(at..at + 1, ["IS", "NULL"].map(Token::make_keyword), first.span);
            }
            // sqlparser would take the first word for an alias.
            _ if is_word(first, "POSITIONAL") && is_ahead(0, "JOIN") => {
                return refuse("POSITIONAL JOIN");
            }
            _ if is_word(first, "LAMBDA") && (follows(Token::LParen) || follows(Token::Comma)) => {
                if let [Token::Word(_), Token::Colon, ..]
                | [Token::Word(_), Token::Comma, _, Token::Colon] = [0, 1, 2, 3].map(ahead)
                {
                    return refuse("a lambda");
                }
            }
            _ => {}
        }
    }
    Ok(edits)
}
