//! Changes to a list of tokens, which are collected first and then made all at once.

use std::ops::Range;

use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

/// Stretches of the tokens, what takes their place, and the span that it gets.
#[derive(Default)]
pub(super) struct Edits(Vec<(Range<usize>, Vec<Token>, Span)>);

impl Edits {
    /// An error in the `new` tokens points at `span`. Insertions at one place keep their order.
    pub(super) fn replace(&mut self, range: Range<usize>, new: impl Into<Vec<Token>>, span: Span) {
        self.0.push((range, new.into(), span));
    }

    pub(super) fn apply(mut self, tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
        if self.0.is_empty() {
            return tokens;
        }
        self.0.sort_by_key(|(range, ..)| (range.start, range.end));
        let (mut edited, mut copied) = (Vec::with_capacity(tokens.len()), 0);
        for (range, new, span) in self.0 {
            edited.extend_from_slice(&tokens[copied.min(range.start)..range.start]);
            edited.extend(new.into_iter().map(|token| TokenWithSpan::new(token, span)));
            copied = copied.max(range.end);
        }
        edited.extend_from_slice(&tokens[copied..]);
        edited
    }
}
