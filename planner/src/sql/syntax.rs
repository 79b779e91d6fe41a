//! Small questions about sqlparser's trees, and the places of errors in them.

use sqlparser::ast::{
    self, BinaryOperator, DateTimeField, Ident, ObjectName, ObjectNamePart, Query, SetExpr,
    TrimWhereField,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token};

use crate::{Error, ErrorKind, Position, Result, limits};

/// Something that has a place in the text. sqlparser's own `Spanned` recurses without a bound.
pub(super) trait Place {
    fn place(&self) -> Option<Position>;
}

pub(super) fn position(Location { line, column }: Location) -> Option<Position> {
    (line > 0).then_some(Position { line: line as usize, column: column as usize })
}

impl Place for Option<Position> {
    fn place(&self) -> Option<Position> {
        *self
    }
}

impl Place for Span {
    fn place(&self) -> Option<Position> {
        position(self.start)
    }
}

impl Place for Ident {
    fn place(&self) -> Option<Position> {
        self.span.place()
    }
}

impl Place for ObjectName {
    fn place(&self) -> Option<Position> {
        self.0.first()?.as_ident()?.place()
    }
}

impl Place for SetExpr {
    fn place(&self) -> Option<Position> {
        let mut body = self;
        loop {
            body = match body {
                Self::Select(select) => return select.select_token.0.span.place(),
                Self::Values(values) => return values.rows.first()?.opening_token.0.span.place(),
                Self::Query(query) => &query.body,
                Self::SetOperation { left, .. } => left,
                _ => return None,
            };
        }
    }
}

/// The place of an expression is that of its first operand.
impl Place for ast::Expr {
    fn place(&self) -> Option<Position> {
        let mut current = self;
        loop {
            current = match current {
                Self::Identifier(name) => return name.place(),
                Self::CompoundIdentifier(names) => return names.first()?.place(),
                Self::Value(value) | Self::TypedString(ast::TypedString { value, .. }) => {
                    return value.span.place();
                }
                Self::Function(function) => return function.name.place(),
                Self::Case { case_token, .. } => return case_token.0.span.place(),
                Self::Exists { subquery, .. } | Self::Subquery(subquery) => {
                    return subquery.body.place();
                }
                Self::Array(ast::Array { elem: items, .. }) | Self::Tuple(items) => {
                    items.first()?
                }
                Self::Rollup(sets) | Self::Cube(sets) | Self::GroupingSets(sets) => {
                    sets.first()?.first()?
                }
                Self::Interval(interval) => &interval.value,
                Self::BinaryOp { left: expr, .. }
                | Self::AnyOp { left: expr, .. }
                | Self::AllOp { left: expr, .. }
                | Self::CompoundFieldAccess { root: expr, .. }
                | Self::AtTimeZone { timestamp: expr, .. }
                | Self::UnaryOp { expr, .. }
                | Self::In { expr, .. }
                | Self::Between { expr, .. }
                | Self::Like { expr, .. }
                | Self::ILike { expr, .. }
                | Self::SimilarTo { expr, .. }
                | Self::Cast { expr, .. }
                | Self::Collate { expr, .. }
                | Self::Extract { expr, .. }
                | Self::Ceil { expr, .. }
                | Self::Floor { expr, .. }
                | Self::Position { expr, .. }
                | Self::Substring { expr, .. }
                | Self::Trim { expr, .. }
                | Self::Nested(expr)
                | Self::IsNull(expr)
                | Self::IsNotNull(expr)
                | Self::IsTrue(expr)
                | Self::IsNotTrue(expr)
                | Self::IsFalse(expr)
                | Self::IsNotFalse(expr)
                | Self::IsDistinctFrom(expr, _)
                | Self::IsNotDistinctFrom(expr, _) => expr,
                _ => return None,
            };
        }
    }
}

/// Gives a result's error a place, unless it has one.
pub(super) trait Located: Sized {
    fn at(self, place: &impl Place) -> Self;
}

impl<T> Located for Result<T> {
    fn at(self, place: &impl Place) -> Self {
        self.map_err(|error| match error.position() {
            Some(_) => error,
            None => error.at(place.place()),
        })
    }
}

/// Turns the parser's errors into ours. A `From` would put sqlparser into the public API.
pub(super) trait Parsed<T> {
    fn parsed(self) -> Result<T>;
}

impl<T> Parsed<T> for Result<T, ParserError> {
    fn parsed(self) -> Result<T> {
        self.map_err(|error| match error {
            ParserError::RecursionLimitExceeded => limits::NESTING.exceeded(),
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                let (message, place) = split_place(&text).unwrap_or((&text, None));
                // sqlparser knows only Snowflake's form of this join.
                if message.starts_with("Expected: MATCH_CONDITION") {
                    return Error::unsupported("ASOF JOIN").at(place);
                }
                let message = message
                    .replacen("Expected: ", "expected ", 1)
                    .replacen("found: EOF", "found the end of the statement", 1)
                    .replacen("found: ", "found ", 1);
                Error::new(ErrorKind::Syntax, format!("syntax error: {message}")).at(place)
            }
        })
    }
}

/// sqlparser gives an error's place only as the end of its message.
fn split_place(message: &str) -> Option<(&str, Option<Position>)> {
    let (message, place) = message.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((message, position(Location::new(line.parse().ok()?, column.parse().ok()?))))
}

/// Checks that nothing but semicolons is left, so that no clause goes unread.
pub(super) fn expect_end(parser: &mut Parser) -> Result<()> {
    let mut ended = false;
    while parser.consume_token(&Token::SemiColon) {
        ended = true;
    }
    let next = parser.peek_token_ref();
    if next.token == Token::EOF {
        return Ok(());
    }
    if ended {
        let message = "expected one statement, found a second";
        return Err(Error::new(ErrorKind::Syntax, message)).at(&next.span);
    }
    let clause = match (keyword_at(parser, 0), keyword_at(parser, 1)) {
        (Keyword::ON, Keyword::CONFLICT) => "ON CONFLICT",
        (Keyword::USING, Keyword::SAMPLE) => "USING SAMPLE",
        (Keyword::RETURNING, _) => "RETURNING",
        _ => return parser.expected_ref("the end of the statement", next).parsed(),
    };
    Err(Error::unsupported(clause)).at(&next.span)
}

/// The keyword that is this many tokens ahead.
pub(super) fn keyword_at(parser: &Parser, ahead: usize) -> Keyword {
    match &parser.peek_nth_token_ref(ahead).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Refuses the first of these clauses that is present.
pub(super) fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => Err(Error::unsupported(clause)),
        None => Ok(()),
    }
}

/// The name of a table, a column or a function, which has no schema before it.
pub(super) fn simple_name(name: &ObjectName) -> Result<&Ident> {
    match &name.0[..] {
        [ObjectNamePart::Identifier(name)] => Ok(name),
        _ => Err(Error::unsupported("a name with a schema or another prefix")).at(name),
    }
}

pub(super) fn without_parentheses(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The operands of a chain of one operator, in their written order, found without recursion.
pub(super) fn chain<'a>(expr: &'a ast::Expr, operator: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let (mut operands, mut later) = (Vec::new(), Vec::new());
    let mut next = Some(expr);
    while let Some(expr) = next {
        next = match without_parentheses(expr) {
            ast::Expr::BinaryOp { left, op, right } if op == operator => {
                later.push(&**right);
                Some(left)
            }
            operand => {
                operands.push(operand);
                later.pop()
            }
        };
    }
    operands
}

pub(super) fn starts_query(parser: &Parser) -> bool {
    starts_query_at(parser, 0)
}

/// Whether a query starts this many tokens ahead.
pub(super) fn starts_query_at(parser: &Parser, ahead: usize) -> bool {
    use Keyword::{FROM, SELECT, VALUES, WITH};
    matches!(keyword_at(parser, ahead), SELECT | WITH | VALUES | FROM)
        || parser.peek_nth_token_ref(ahead).token == Token::LParen
}

pub(super) fn parse_last_query(parser: &mut Parser) -> Result<Box<Query>> {
    let query = parser.parse_query().parsed()?;
    expect_end(parser)?;
    Ok(query)
}

pub(super) fn table_name(parser: &mut Parser) -> Result<Ident> {
    simple_name(&parser.parse_object_name(false).parsed()?).cloned()
}

/// Refuses the keyword that follows `verb`; anything else there is a syntax error.
pub(super) fn unsupported_next<T>(parser: &Parser, verb: &str, expected: &str) -> Result<T> {
    let next = parser.peek_token_ref();
    match &next.token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => {
            Err(Error::unsupported(format!("{verb} {}", word.value.to_uppercase()))).at(&next.span)
        }
        _ => parser.expected_ref(expected, next).parsed(),
    }
}

pub(super) fn field_name(field: &DateTimeField) -> String {
    match field {
        DateTimeField::Custom(name) => name.value.clone(),
        keyword => keyword.to_string(),
    }
}

pub(super) fn trim_name(side: &Option<TrimWhereField>) -> &'static str {
    match side {
        Some(TrimWhereField::Leading) => "ltrim",
        Some(TrimWhereField::Trailing) => "rtrim",
        Some(TrimWhereField::Both) | None => "trim",
    }
}
