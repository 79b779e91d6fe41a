//! The places of sqlparser's trees in the text, for errors.

use sqlparser::ast::{self, Ident, ObjectName, SetExpr};
use sqlparser::tokenizer::{Location, Span};

use crate::{Position, Result};

/// Something that has a place in the text. sqlparser's own `Spanned` recurses without a bound.
pub(super) trait Place {
    fn place(&self) -> Option<Position>;
}

pub(super) fn position(Location { line, column }: Location) -> Option<Position> {
    (line > 0).then_some(Position::new(line as usize, column as usize))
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
