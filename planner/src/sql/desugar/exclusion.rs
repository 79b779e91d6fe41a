//! `EXCLUDE` in a window's frame, which sqlparser does not read.
//!
//! The clause is moved to the front of `PARTITION BY`, as a placeholder that holds its words. No
//! parameter is spelled like that.

use hashbrown::HashMap;
use sqlparser::ast;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::is_word;
use crate::logical::FrameExclusion::{self, CurrentRow, Group, Ties};

const EXCLUSIONS: [FrameExclusion; 3] = [CurrentRow, Group, Ties];

pub(super) fn respell(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let is_any = |at: usize, words: &[&str]| words.iter().any(|word| is_word(&tokens[at], word));
    // For each place, the tokens that go there and how many of those that are there they replace.
    let (mut changes, mut open) = (HashMap::new(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        match (&token.token, open.last()) {
            (Token::LParen, _) => open.push(at + 1),
            (Token::RParen, _) => _ = open.pop(),
            (_, Some(&first))
                if is_word(token, "EXCLUDE")
                    && is_any(at - 1, &["PRECEDING", "FOLLOWING", "ROW"]) =>
            {
                let Some((length, exclusion)) = clause(&tokens[at + 1..]) else { continue };
                changes.insert(at, (Vec::new(), 1 + length));
                let Some(exclusion) = exclusion else { continue };
                let has_name = !is_any(first, &["PARTITION", "ORDER", "ROWS", "RANGE", "GROUPS"]);
                let place = first + usize::from(has_name);
                let mut new = Vec::from(["PARTITION", "BY"].map(Token::make_keyword));
                new.push(Token::Placeholder(exclusion.keywords().to_owned()));
                let has_keys = is_any(place, &["PARTITION"]) && is_any(place + 1, &["BY"]);
                new.extend(has_keys.then_some(Token::Comma));
                changes.insert(place, (new, if has_keys { 2 } else { 0 }));
            }
            _ => {}
        }
    }
    let (mut respelled, mut skipped) = (Vec::with_capacity(tokens.len()), 0);
    for (at, token) in tokens.into_iter().enumerate() {
        if let Some((new, replaced)) = changes.remove(&at) {
            respelled.extend(new.into_iter().map(|new| TokenWithSpan::new(new, token.span)));
            skipped = replaced;
        }
        match skipped {
            0 => respelled.push(token),
            _ => skipped -= 1,
        }
    }
    respelled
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
pub(super) fn split(partition_by: &[ast::Expr]) -> (Option<FrameExclusion>, &[ast::Expr]) {
    if let [ast::Expr::Value(first), keys @ ..] = partition_by
        && let ast::Value::Placeholder(words) = &first.value
        && let Some(exclusion) = EXCLUSIONS.into_iter().find(|it| it.keywords() == words)
    {
        return (Some(exclusion), keys);
    }
    (None, partition_by)
}
