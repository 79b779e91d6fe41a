//! Reads what follows `USING SAMPLE` or `TABLESAMPLE`.
//!
//! ```sql
//! size [(method [, seed])] | [method] (size) [REPEATABLE (seed)]
//! size: number [% | PERCENT | ROWS]
//! ```

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::Marker;
use crate::sql::syntax::refuse;
use crate::{Error, ErrorKind, Result};

struct Reader<'a>(&'a [TokenWithSpan]);

impl Reader<'_> {
    /// Takes the next token if it is spelled as one of these.
    fn take(&mut self, spellings: &[&'static str]) -> Option<&'static str> {
        let text = self.0.first()?.token.to_string();
        let found = spellings.iter().find(|it| it.eq_ignore_ascii_case(&text))?;
        self.0 = &self.0[1..];
        Some(found)
    }

    fn number(&mut self) -> Option<Token> {
        let (number, rest) = self.0.split_first()?;
        matches!(number.token, Token::Number(..) | Token::Placeholder(_)).then(|| self.0 = rest)?;
        Some(number.token.clone())
    }

    /// The size, whether it is a percentage, the method, and the seed.
    fn sample(&mut self) -> Option<(Token, bool, Option<&'static str>, Option<Token>)> {
        const METHODS: &[&str] = &["reservoir", "bernoulli", "system"];
        let mut method = self.take(METHODS);
        let mut is_open = self.take(&["("]).is_some();
        let size = self.number()?;
        let is_percent = self.take(&["%", "PERCENT", "ROWS"]).is_some_and(|unit| unit != "ROWS");
        if !is_open && method.is_none() && self.take(&["("]).is_some() {
            (method, is_open) = (Some(self.take(METHODS)?), true);
        }
        let mut seed = None;
        if is_open {
            if self.take(&[","]).is_some() {
                seed = Some(self.number()?);
            }
            self.take(&[")"])?;
        }
        if seed.is_none() && self.take(&["REPEATABLE"]).is_some() {
            self.take(&["("])?;
            seed = Some(self.number()?);
            self.take(&[")"])?;
        }
        Some((size, is_percent, method, seed))
    }
}

/// The row value that stands for the sample at the start of `tokens`, and how many of them it takes.
pub(super) fn read(tokens: &[TokenWithSpan]) -> Result<(Vec<Token>, usize)> {
    let mut reader = Reader(tokens);
    let Some((size, is_percent, method, seed)) = reader.sample() else {
        let message =
            "syntax error: expected a sample's size, such as 100 ROWS, 10% or 10% (bernoulli, 42)";
        return Err(Error::new(ErrorKind::Syntax, message));
    };
    refuse([(is_percent && method == Some("reservoir"), "a reservoir sample of a percentage")])?;
    let marker = if is_percent { Marker::SamplePercent } else { Marker::SampleRows };
    let seed = seed.into_iter().flat_map(|seed| [Token::Comma, seed]);
    let row = [Token::LParen, marker.token(), Token::Comma, size]
        .into_iter()
        .chain(seed)
        .chain([Token::RParen]);
    Ok((row.collect(), tokens.len() - reader.0.len()))
}
