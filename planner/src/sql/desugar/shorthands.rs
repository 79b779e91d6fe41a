//! Rewrites DuckDB's shorthands that sqlparser lacks into clauses that it has.
//!
//! | Written | Read as |
//! |---|---|
//! | `FROM t WHERE …` | `SELECT * FROM t WHERE …` |
//! | `x IN (FROM t …)` | `x IN (SELECT * FROM (FROM t …))` |
//! | `ASOF … JOIN` | `GLOBAL … JOIN` |
//! | `FILTER (x)` | `FILTER (WHERE x)` |
//! | `SUMMARIZE …` | `SELECT mark FROM (…)` |
//! | `(DESCRIBE …)` | The same, with another mark |
//! | `USING SAMPLE …` | `SORT BY mark(…)`, which stands before `HAVING` |
//! | `TABLESAMPLE …` | `TABLESAMPLE (mark(…))` |

use std::ops::Range;

use sqlparser::keywords::Keyword::{self, *};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::place::Located;
use super::tokens::is_word;
use super::{describe, sample, summarize};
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
    /// Stretches of the tokens, what takes their place, and the span that it gets.
    edits: Vec<(Range<usize>, Vec<Token>, Span)>,
}

pub(super) fn rephrase(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (level, around, edits) = Default::default();
    let mut rewriter = Rewriter { tokens: &tokens, level, around, edits };
    let mut at = 0;
    while at < tokens.len() {
        at = rewriter.step(at)?;
    }
    rewriter.close(at);
    let mut edits = rewriter.edits;
    if edits.is_empty() {
        return Ok(tokens);
    }
    edits.sort_by_key(|(range, ..)| (range.start, range.end));
    let (mut rephrased, mut copied) = (Vec::with_capacity(tokens.len()), 0);
    for (range, new, span) in edits {
        rephrased.extend_from_slice(&tokens[copied.min(range.start)..range.start]);
        rephrased.extend(new.into_iter().map(|token| TokenWithSpan::new(token, span)));
        copied = copied.max(range.end);
    }
    rephrased.extend_from_slice(&tokens[copied..]);
    Ok(rephrased)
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
        self.edits.push((range, new, span));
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
            keyword if before == AS && keyword != FROM && self.mark(at).is_none() => {}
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
                let (mark, length) =
                    sample::read(&self.tokens[at + 2..]).at(&self.tokens[at].span)?;
                let place = self.level.late_clause.unwrap_or(at);
                let sort_by = ["SORT", "BY"].map(Token::make_keyword).to_vec();
                self.edits.push((place..place, [sort_by, mark].concat(), self.tokens[at].span));
                self.replace(at..at + 2 + length, Vec::new());
                return Ok(at + 2 + length);
            }
            TABLESAMPLE => {
                let (mark, length) =
                    sample::read(&self.tokens[at + 1..]).at(&self.tokens[at].span)?;
                let new = [vec![Token::LParen], mark, vec![Token::RParen]].concat();
                self.replace(at + 1..at + 1 + length, new);
                return Ok(at + 1 + length);
            }
            SHOW if at > 0 && self.starts_table(at) && self.is_last_name(at + 1) => {
                return Err(Error::unsupported("SHOW inside a query")).at(&self.tokens[at].span);
            }
            _ => return Ok(self.mark(at).map_or(at + 1, |mark| self.select_mark(at, mark))),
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
    fn mark(&self, at: usize) -> Option<Token> {
        let mark = match &self.tokens[at] {
            word if is_word(word, "SUMMARIZE") => summarize::mark,
            word if at > 0 && is_word(word, "DESCRIBE") => describe::mark,
            _ => return None,
        };
        self.starts_table(at).then(mark)
    }

    fn select_mark(&mut self, at: usize, mark: Token) -> usize {
        let from = || Token::make_keyword("FROM");
        let mut new = vec![Token::make_keyword("SELECT"), mark, from()];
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
