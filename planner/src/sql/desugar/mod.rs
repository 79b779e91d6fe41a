//! Desugaring: rewrites the tokens of what sqlparser lacks or would misread into forms that it reads.
//!
//! Each pass scans the tokens once and lists its [`Edits`], so a statement that needs none is not
//! copied. Where no standard form means the same, a [`Marker`] carries the meaning through the
//! parser to the binder.

mod edits;
pub(super) mod exclusion;
mod marker;
mod sample;
mod shorthands;
mod words;

use sqlparser::tokenizer::{Token, TokenWithSpan};

use self::edits::Edits;
pub(super) use self::marker::Marker;
pub(super) use self::words::META_HINT;
use crate::Result;

type Pass = fn(&[TokenWithSpan]) -> Result<Edits>;

/// Each pass reads what those before it have written.
const PASSES: [Pass; 3] = [words::edits, shorthands::edits, exclusion::edits];

/// The parameters must have their numbers already, since a pass may move one.
pub(super) fn desugar(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    PASSES.iter().try_fold(tokens, |tokens, pass| Ok(pass(&tokens)?.apply(tokens)))
}

fn is_word(token: &TokenWithSpan, spelling: &str) -> bool {
    matches!(&token.token, Token::Word(word)
        if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(spelling))
}
