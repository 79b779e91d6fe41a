//! Rewrites DuckDB's shorthands that sqlparser lacks into clauses that it has.
//!
//! | Written | Read as |
//! |---|---|
//! | `FROM t WHERE …` | `SELECT * FROM t WHERE …` |
//! | `x IN (FROM t …)` | `x IN (SELECT * FROM (FROM t …))` |
//! | `ASOF … JOIN` | `GLOBAL … JOIN` |
//! | `FILTER (x)` | `FILTER (WHERE x)` |
//! | `SUMMARIZE …` | `SELECT marker FROM (…)` |
//! | `(DESCRIBE …)` | The same, with another marker |
//! | `USING SAMPLE …` | `SORT BY (marker, …)`, which stands before `HAVING` |
//! | `TABLESAMPLE …` | `TABLESAMPLE ((marker, …))` |

use std::ops::Range;

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{Edits, Marker, is_word, sample};
use crate::sql::place::Located;
use crate::{Error, Result};

/// What has been seen since the last bracket that is still open.
#[derive(Default)]
struct Level {
    /// Whether a `FROM` would not start a query.
    has_verb: bool,
    /// The place of the `FROM` that starts a query which has no select list so far.
    bare_from: Option<usize>,
    /// The place of the first of `HAVING`, `WINDOW` and `QUALIFY`.
    late_clause: Option<usize>,
    /// How many brackets were added, and are to be closed at its end.
    added_brackets: usize,
}

struct Rewriter<'a> {
    tokens: &'a [TokenWithSpan],
    level: Level,
    around: Vec<Level>,
    edits: Edits,
}

pub(super) fn edits(tokens: &[TokenWithSpan]) -> Result<Edits> {
    let (level, around, edits) = Default::default();
    let mut rewriter = Rewriter { tokens, level, around, edits };
    let mut at = 0;
    while at < tokens.len() {
        at = rewriter.step(at)?;
    }
    rewriter.close(at);
    Ok(rewriter.edits)
}

fn select_all() -> Vec<Token> {
    vec![Token::make_keyword("SELECT"), Token::Mul]
}

impl Rewriter<'_> {
    /// The token that is `offset` places from `at`.
    fn token(&self, at: usize, offset: isize) -> &Token {
        let token = at.checked_add_signed(offset).and_then(|at| self.tokens.get(at));
        token.map_or(&Token::EOF, |token| &token.token)
    }

    fn keyword(&self, at: usize, offset: isize) -> Keyword {
        match self.token(at, offset) {
            Token::Word(word) if *self.token(at, offset - 1) != Token::Period => word.keyword,
            _ => NoKeyword,
        }
    }

    fn replace(&mut self, range: Range<usize>, new: Vec<Token>) {
        let span = self.tokens.get(range.start).map_or(Span::empty(), |token| token.span);
        self.edits.replace(range, new, span);
    }

    /// Reads the token at `at`, and gives the place of the next one to read.
    fn step(&mut self, at: usize) -> Result<usize> {
        match &self.tokens[at].token {
            Token::LParen => self.around.push(std::mem::take(&mut self.level)),
            Token::RParen | Token::SemiColon => {
                self.close(at);
                self.level = self.around.pop().unwrap_or_default();
            }
            Token::Word(_) => return self.word(at),
            _ => {}
        }
        Ok(at + 1)
    }

    fn close(&mut self, at: usize) {
        if self.level.added_brackets > 0 {
            self.replace(at..at, vec![Token::RParen; self.level.added_brackets]);
        }
    }

    fn word(&mut self, at: usize) -> Result<usize> {
        let (before, after) = (self.keyword(at, -1), self.keyword(at, 1));
        match self.keyword(at, 0) {
            SELECT | DELETE | UPDATE | CONFLICT if self.starts_clause(at) => {
                (self.level.has_verb, self.level.bare_from) = (true, None);
            }
            // Any word may be an alias.
            keyword if before == AS && keyword != FROM && self.marker(at).is_none() => {}
            UNION | INTERSECT | EXCEPT => {
                self.level =
                    Level { added_brackets: self.level.added_brackets, ..Level::default() };
            }
            FROM if before == DISTINCT && matches!(self.keyword(at, -2), IS | NOT) => {}
            FROM if !self.level.has_verb => self.leading_from(at),
            WHERE => self.needs_select(),
            GROUP if after == BY => self.needs_select(),
            WINDOW if self.keyword(at, 2) != AS => {}
            HAVING | WINDOW | QUALIFY => {
                self.needs_select();
                self.level.late_clause.get_or_insert(at);
            }
            FILTER if *self.token(at, -1) == Token::RParen && self.is_bare_filter(at) => {
                self.replace(at + 2..at + 2, vec![Token::make_keyword("WHERE")]);
            }
            keyword @ (ASOF | GLOBAL)
                if matches!(after, JOIN | INNER | LEFT | RIGHT | FULL | SEMI | ANTI) =>
            {
                if keyword == GLOBAL {
                    return Err(Error::unsupported("GLOBAL JOIN")).at(&self.tokens[at].span);
                }
                self.replace(at..at + 1, vec![Token::make_keyword("GLOBAL")]);
            }
            USING if after == SAMPLE => {
                self.needs_select();
                let (marker, length) =
                    sample::read(&self.tokens[at + 2..]).at(&self.tokens[at].span)?;
                let place = self.level.late_clause.unwrap_or(at);
                let sort_by = ["SORT", "BY"].map(Token::make_keyword).to_vec();
                self.edits.replace(place..place, [sort_by, marker].concat(), self.tokens[at].span);
                self.replace(at..at + 2 + length, Vec::new());
                return Ok(at + 2 + length);
            }
            TABLESAMPLE => {
                let (marker, length) =
                    sample::read(&self.tokens[at + 1..]).at(&self.tokens[at].span)?;
                let new = [vec![Token::LParen], marker, vec![Token::RParen]].concat();
                self.replace(at + 1..at + 1 + length, new);
                return Ok(at + 1 + length);
            }
            SHOW if at > 0 && self.starts_table(at) && self.is_last_name(at + 1) => {
                return Err(Error::unsupported("SHOW inside a query")).at(&self.tokens[at].span);
            }
            _ => {
                return Ok(self.marker(at).map_or(at + 1, |marker| self.select_marker(at, marker)));
            }
        }
        Ok(at + 1)
    }

    /// `conflict` may also be a name.
    fn starts_clause(&self, at: usize) -> bool {
        self.keyword(at, 0) != CONFLICT || self.keyword(at, -1) == ON
    }

    fn is_bare_filter(&self, at: usize) -> bool {
        *self.token(at, 1) == Token::LParen && self.keyword(at, 2) != WHERE
    }

    fn leading_from(&mut self, at: usize) {
        (self.level.has_verb, self.level.bare_from) = (true, Some(at));
        let is_operand = match self.token(at, -2) {
            Token::Word(word) => {
                !matches!(word.keyword, FROM | JOIN | LATERAL | AS | EXISTS | TRIM)
            }
            Token::RParen | Token::EOF => false,
            _ => true,
        };
        if is_operand && *self.token(at, -1) == Token::LParen {
            self.replace(
                at..at,
                [select_all(), vec![Token::make_keyword("FROM"), Token::LParen]].concat(),
            );
            self.level.added_brackets += 1;
        }
    }

    fn needs_select(&mut self) {
        if let Some(from) = self.level.bare_from.take() {
            self.replace(from..from, select_all());
        }
    }

    /// Whether the word at `at` is where a query would start that gives a table.
    fn starts_table(&self, at: usize) -> bool {
        if *self.token(at, -1) != Token::LParen {
            let is_outermost = !self.level.has_verb && self.around.is_empty();
            return at == 0
                || (self.keyword(at, -1) == AS && self.keyword(0, 0) == CREATE && is_outermost);
        }
        // After a comma there may also be an expression, but it would not go on like this.
        let is_no_expression = self.is_last_name(at + 1)
            || matches!(self.keyword(at, 1), SELECT | WITH | VALUES | FROM | TABLE);
        matches!(self.keyword(at, -2), FROM | JOIN | AS | COPY)
            || (matches!(self.token(at, -2), Token::Comma | Token::EOF) && is_no_expression)
    }

    /// Whether the token at `at` could name a table, and ends its query.
    fn is_last_name(&self, at: usize) -> bool {
        matches!(self.token(at, 0), Token::Word(_) | Token::SingleQuotedString(_))
            && matches!(self.token(at, 1), Token::RParen | Token::SemiColon | Token::EOF)
    }

    /// What stands in a select list for the word at `at`, if that is `SUMMARIZE` or `DESCRIBE`.
    fn marker(&self, at: usize) -> Option<Token> {
        let marker = match &self.tokens[at] {
            word if is_word(word, "SUMMARIZE") => Marker::Summarize,
            word if at > 0 && is_word(word, "DESCRIBE") => Marker::Describe,
            _ => return None,
        };
        self.starts_table(at).then(|| marker.token())
    }

    fn select_marker(&mut self, at: usize, marker: Token) -> usize {
        let from = || Token::make_keyword("FROM");
        let mut new = vec![Token::make_keyword("SELECT"), marker, from()];
        let next = self.keyword(at, 1);
        let end = at + 1 + usize::from(next == TABLE);
        // A table stays one, and so keeps its key.
        if self.is_last_name(end) {
            self.replace(at..end, new);
            return end + 1;
        }
        new.push(Token::LParen);
        if !matches!(next, SELECT | WITH | VALUES | FROM) && *self.token(at, 1) != Token::LParen {
            new.extend(select_all().into_iter().chain([from()]));
            self.level.has_verb = true;
        }
        self.replace(at..end, new);
        self.level.added_brackets += 1;
        end
    }
}
