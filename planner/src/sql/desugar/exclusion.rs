//! `EXCLUDE` in a window's frame, which sqlparser does not read.
//!
//! The clause is moved to the front of `PARTITION BY`, as a [`Marker`].

use sqlparser::ast;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Edits, Marker, is_word};
use crate::Result;
use crate::logical::FrameExclusion::{self, CurrentRow, Group, Ties};

const EXCLUSIONS: [FrameExclusion; 3] = [CurrentRow, Group, Ties];

pub(super) fn edits(tokens: &[TokenWithSpan]) -> Result<Edits> {
    let is_any = |at: usize, words: &[&str]| words.iter().any(|word| is_word(&tokens[at], word));
    let (mut edits, mut open) = (Edits::default(), Vec::new());
    if !tokens.iter().any(|token| is_word(token, "EXCLUDE")) {
        return Ok(edits);
    }
    for (at, token) in tokens.iter().enumerate() {
        match (&token.token, open.last()) {
            (Token::LParen, _) => open.push(at + 1),
            (Token::RParen, _) => _ = open.pop(),
            (_, Some(&first))
                if is_word(token, "EXCLUDE")
                    && is_any(at - 1, &["PRECEDING", "FOLLOWING", "ROW"]) =>
            {
                let Some((length, exclusion)) = clause(&tokens[at + 1..]) else { continue };
                edits.replace(at..at + 1 + length, [], token.span);
                let Some(exclusion) = exclusion else { continue };
                let has_name = !is_any(first, &["PARTITION", "ORDER", "ROWS", "RANGE", "GROUPS"]);
                let place = first + usize::from(has_name);
                let mut new = Vec::from(["PARTITION", "BY"].map(Token::make_keyword));
                new.push(Marker::Exclude(exclusion).token());
                let has_keys = is_any(place, &["PARTITION"]) && is_any(place + 1, &["BY"]);
                new.extend(has_keys.then_some(Token::Comma));
                edits.replace(place..place + if has_keys { 2 } else { 0 }, new, tokens[place].span);
            }
            _ => {}
        }
    }
    Ok(edits)
}

/// How many words follow `EXCLUDE` up to the closing bracket, and what they leave out.
fn clause(rest: &[TokenWithSpan]) -> Option<(usize, Option<FrameExclusion>)> {
    EXCLUSIONS.map(Some).into_iter().chain([None]).find_map(|exclusion| {
        let words = exclusion.map_or("NO OTHERS", FrameExclusion::keywords).split(' ');
        let length = words.clone().count();
        let is_written = rest.get(length)?.token == Token::RParen
            && words.zip(rest).all(|(word, token)| is_word(token, word));
        is_written.then_some((length, exclusion))
    })
}

/// A window's exclusion, and the keys that were written after its `PARTITION BY`.
pub(in crate::sql) fn split(partition_by: &[ast::Expr]) -> (Option<FrameExclusion>, &[ast::Expr]) {
    match partition_by.first().and_then(Marker::of) {
        Some(Marker::Exclude(rows)) => (Some(rows), &partition_by[1..]),
        _ => (None, partition_by),
    }
}
