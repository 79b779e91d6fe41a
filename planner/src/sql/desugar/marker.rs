//! What a desugared form leaves in the syntax tree for the binder.
//!
//! A marker is a placeholder that holds words. A statement cannot have one of its own, because every
//! placeholder that it has is spelled as `$n`, or refused, before desugaring starts.

use sqlparser::ast::{self, Select, SelectItem};
use sqlparser::tokenizer::Token;

use crate::logical::FrameExclusion;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::sql) enum Marker {
    /// These two stand for the whole select list.
    Summarize,
    Describe,
    /// These two start a row value, which goes on with the size and any seed.
    SampleRows,
    SamplePercent,
    /// The first key of a window's `PARTITION BY`.
    Exclude(FrameExclusion),
}

impl Marker {
    const ALL: [Self; 7] = [
        Self::Summarize,
        Self::Describe,
        Self::SampleRows,
        Self::SamplePercent,
        Self::Exclude(FrameExclusion::CurrentRow),
        Self::Exclude(FrameExclusion::Group),
        Self::Exclude(FrameExclusion::Ties),
    ];

    fn words(self) -> &'static str {
        match self {
            Self::Summarize => "SUMMARIZE",
            Self::Describe => "DESCRIBE",
            Self::SampleRows => "SAMPLE ROWS",
            Self::SamplePercent => "SAMPLE PERCENT",
            Self::Exclude(rows) => rows.keywords(),
        }
    }

    pub(super) fn token(self) -> Token {
        Token::Placeholder(self.words().to_owned())
    }

    pub(in crate::sql) fn of(expr: &ast::Expr) -> Option<Self> {
        let ast::Expr::Value(value) = expr else { return None };
        let ast::Value::Placeholder(words) = &value.value else { return None };
        Self::ALL.into_iter().find(|marker| marker.words() == words)
    }

    /// The one that is the whole select list.
    pub(in crate::sql) fn of_select(select: &Select) -> Option<Self> {
        let [SelectItem::UnnamedExpr(only)] = &select.projection[..] else { return None };
        Self::of(only)
    }
}
