//! The grammar: sqlparser's for DuckDB, less what sigla lacks, with a few repairs.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, DateTimeField, Expr, InTarget, Interval, UnaryOperator};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_IDENTIFIER};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::literal::string;
use crate::types::DatePart;

#[derive(Debug)]
pub(super) struct Sigla;

/// The precedence of `^` and `**`: just above that of `*`.
const POWER: u8 = 41;

/// Answers these questions about the grammar with yes.
macro_rules! supports {
    ($($feature:ident),* $(,)?) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Sigla {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, character: char) -> bool {
        DuckDbDialect.is_identifier_start(character)
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || matches!(character, '_' | '$')
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '"'
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        DuckDbDialect.supports_string_literal_column_alias(explicit)
    }

    supports!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_array_typedef_with_brackets,
        supports_bitwise_shift_operators,
        supports_comma_separated_trim,
        supports_cte_materialization,
        supports_dictionary_syntax,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_map_typedef_with_parentheses,
        supports_named_fn_args_with_assignment_operator,
        supports_nested_comments,
        supports_notnull_operator,
        supports_numeric_literal_underscores,
        supports_order_by_all,
        supports_select_wildcard_exclude,
        supports_select_wildcard_rename,
        supports_select_wildcard_replace,
        supports_string_escape_constant,
        supports_tilde_like_match_operator,
        supports_trailing_commas,
    );

    /// After an error inside `CASE ...`, sqlparser would try `CASE` as a name, and lose the error.
    fn is_reserved_for_identifier(&self, keyword: Keyword) -> bool {
        matches!(keyword, Keyword::CASE | Keyword::CAST | Keyword::NOT)
            || RESERVED_FOR_IDENTIFIER.contains(&keyword)
    }

    /// With `FROM` first, these two clauses may follow the select list.
    fn is_column_alias(&self, keyword: &Keyword, _: &mut Parser) -> bool {
        !matches!(keyword, Keyword::QUALIFY | Keyword::WINDOW)
            && !RESERVED_FOR_COLUMN_ALIAS.contains(keyword)
    }

    /// sqlparser ranks `=` above `LIKE` and with `IN`; in DuckDB it is below both.
    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Eq => DuckDbDialect.prec_value(Precedence::Is) + 1,
            other => DuckDbDialect.prec_value(other),
        }
    }

    /// sqlparser ranks `||` with `*`, which would read `'a' || 1 + 2` as `('a' || 1) + 2`. In DuckDB,
    /// it and the bit operators have one rank.
    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        match (&parser.peek_token_ref().token, power_tokens(parser)) {
            (_, 1..) => Some(Ok(POWER)),
            (
                Token::StringConcat
                | Token::Ampersand
                | Token::ShiftLeft
                | Token::ShiftRight
                | Token::CaretAt
                | Token::Overlap
                | Token::Tilde
                | Token::ExclamationMarkTilde,
                _,
            ) => Some(Ok(self.prec_value(Precedence::Pipe))),
            _ => None,
        }
    }

    /// sqlparser lacks these operators, or has them only for PostgreSQL.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if let Some(negated) = in_without_parentheses(parser) {
            (0..=usize::from(negated)).for_each(|_| parser.advance_token());
            let within = parser.parse_subexpr(precedence).map(|it| InTarget::Unnest(it.into()));
            let expr = left.clone().into();
            return Some(within.map(|target| Expr::In { expr, target, negated, global: false }));
        }
        let (op, tokens) = match power_tokens(parser) {
            0 if parser.peek_token_ref().token == Token::Overlap => (BinaryOperator::PGOverlap, 1),
            0 if parser.peek_token_ref().token == Token::CaretAt => {
                (BinaryOperator::PGStartsWith, 1)
            }
            0 => return None,
            tokens => (BinaryOperator::PGExp, tokens),
        };
        (0..tokens).for_each(|_| parser.advance_token());
        let right = parser.parse_subexpr(precedence);
        Some(right.map(|right| Expr::BinaryOp {
            left: left.clone().into(),
            op,
            right: right.into(),
        }))
    }

    /// sqlparser first tries to read every operand as a type, and formats an error when it is
    /// not one. That is most of the time that a short query takes, so plain operands skip it.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        match &parser.peek_token_ref().token {
            Token::Number(..)
            | Token::SingleQuotedString(_)
            | Token::EscapedStringLiteral(_)
            | Token::Placeholder(_) => Some(parser.parse_value().map(Expr::Value)),
            Token::Minus => Some(parse_unary(parser, UnaryOperator::Minus, POWER)),
            Token::Tilde => Some(parse_unary(
                parser,
                UnaryOperator::BitwiseNot,
                self.prec_value(Precedence::Pipe),
            )),
            Token::Word(word) => match word.keyword {
                Keyword::NULL | Keyword::TRUE | Keyword::FALSE => {
                    Some(parser.parse_value().map(Expr::Value))
                }
                // sqlparser reads `NOT EXISTS (…)` as one operand, which no operator can then bind
                // more tightly than the `NOT`.
                Keyword::NOT => Some(parse_unary(
                    parser,
                    UnaryOperator::Not,
                    self.prec_value(Precedence::UnaryNot),
                )),
                Keyword::CASE => None,
                // sqlparser knows a subquery in an expression only by `SELECT` or `WITH`.
                Keyword::VALUES
                    if parser.get_current_token().token == Token::LParen
                        && parser.peek_nth_token_ref(1).token == Token::LParen =>
                {
                    Some(parser.parse_query().map(Expr::Subquery))
                }
                Keyword::INTERVAL if starts_amount(&parser.peek_nth_token_ref(1).token) => {
                    Some(parse_interval(parser))
                }
                keyword if ends_an_operand(keyword) => {
                    Some(parser.expected_ref("an expression", parser.peek_token_ref()))
                }
                _ if follows_a_name(&parser.peek_nth_token_ref(1).token) => {
                    Some(parser.parse_identifier().map(Expr::Identifier))
                }
                _ => None,
            },
            _ => None,
        }
    }
}

/// Whether it is negated, if `[NOT] IN` comes next and then an array or a string.
fn in_without_parentheses(parser: &Parser) -> Option<bool> {
    let is = |ahead, keyword| matches!(&parser.peek_nth_token_ref(ahead).token, Token::Word(word) if word.keyword == keyword);
    let negated = is(0, Keyword::NOT);
    let after = usize::from(negated) + 1;
    (is(after - 1, Keyword::IN) && parser.peek_nth_token_ref(after).token != Token::LParen)
        .then_some(negated)
}

/// How many tokens the operator of a power takes, if one comes next.
fn power_tokens(parser: &Parser) -> usize {
    match parser.peek_token_ref().token {
        Token::Caret => 1,
        Token::Mul if parser.peek_nth_token_ref(1).token == Token::Mul => 2,
        _ => 0,
    }
}

fn parse_unary(
    parser: &mut Parser,
    op: UnaryOperator,
    precedence: u8,
) -> Result<Expr, ParserError> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: parser.parse_subexpr(precedence)?.into() })
}

fn starts_amount(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword == Keyword::NoKeyword,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_) => true,
        Token::LParen => true,
        _ => false,
    }
}

/// `INTERVAL amount [unit]`. sqlparser knows only some units, and leaves the others to be aliases.
fn parse_interval(parser: &mut Parser) -> Result<Expr, ParserError> {
    if !matches!(parser.peek_nth_token_ref(1).token, Token::Word(_)) || unit_at(parser, 2).is_some()
    {
        parser.advance_token();
    } else {
        return parser.parse_identifier().map(Expr::Identifier);
    }
    let value = Box::new(parser.parse_prefix()?);
    let leading_field = unit_at(parser, 0).map(|unit| DateTimeField::Custom(unit.plural().into()));
    if leading_field.is_some() {
        parser.advance_token();
    }
    let next = parser.peek_token_ref();
    let is_number = matches!(&*value, Expr::Value(literal)
        if string(literal).is_some_and(|text| text.trim().parse::<f64>().is_ok()));
    let is_short_unit = matches!(&next.token, Token::Word(word)
        if word.quote_style.is_none() && DatePart::named(&word.value).is_some());
    if leading_field.is_none() && is_number && is_short_unit {
        return parser.expected_ref("a unit's full name, or AS before an alias", next);
    }
    let last_field = parser.parse_keyword(Keyword::TO).then(|| parser.parse_date_time_field());
    Ok(Expr::Interval(Interval {
        value,
        leading_field,
        leading_precision: None,
        last_field: last_field.transpose()?,
        fractional_seconds_precision: None,
    }))
}

fn unit_at(parser: &Parser, ahead: usize) -> Option<DatePart> {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) if word.quote_style.is_none() => DatePart::unit_keyword(&word.value),
        _ => None,
    }
}

/// Taking one of these for a name would put the error after the place where an operand is missing.
fn ends_an_operand(keyword: Keyword) -> bool {
    use Keyword::{AND, AS, ELSE, FROM, GROUP, HAVING, LIMIT, OR, ORDER, THEN, UNION, WHEN, WHERE};
    matches!(
        keyword,
        AND | AS | ELSE | FROM | GROUP | HAVING | LIMIT | OR | ORDER | THEN | UNION | WHEN | WHERE
    )
}

/// Whether the word before `token` can only be a name, even if it is also a keyword.
fn follows_a_name(token: &Token) -> bool {
    match token {
        Token::Word(word) => matches!(word.keyword, Keyword::FROM | Keyword::IN | Keyword::AND),
        Token::Comma | Token::RParen | Token::Period | Token::EOF => true,
        Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => true,
        _ => false,
    }
}
