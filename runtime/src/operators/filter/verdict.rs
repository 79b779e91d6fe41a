//! Judging a stretch of rows by its zone maps, without reading it.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use sigla_planner::expr::{Comparison, Expr, Op};
use sigla_planner::{ColumnId, Scalar, Value};

use crate::vector::{ZoneMap, compare_scalars};

/// What zone maps say about a test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::operators) enum Verdict {
    NoRow,
    SomeRows,
    EveryRow,
}

/// The zone map of the column at a position, if it has one.
pub(super) type ZoneMaps<'a, 'b> = &'a dyn Fn(usize) -> Option<&'b ZoneMap>;

/// Whether zone maps show that a predicate is true of no row, whichever kernel would test it.
pub(super) fn rules_out<'a>(
    expr: &Expr,
    zone_maps: &dyn Fn(ColumnId) -> Option<&'a ZoneMap>,
) -> bool {
    let of = |value: &Expr| zone_maps(value.as_column()?);
    let lacks = |value: &Expr, comparison, limit: &Scalar| {
        of(value).is_some_and(|column| lacks(column, comparison, limit))
    };
    if let Some((value, items)) = expr.as_literal_list() {
        return of(value).is_some()
            && items.iter().all(|item| lacks(value, Comparison::Equal, item));
    }
    match (&expr.op, &expr.args[..]) {
        (Op::Mapped | Op::And, terms) => terms.iter().any(|term| rules_out(term, zone_maps)),
        (Op::Or, terms) => terms.iter().all(|term| rules_out(term, zone_maps)),
        (Op::Literal(constant), _) => *constant.value() == Value::Boolean(false),
        (Op::IsNull, [value]) => of(value).is_some_and(|it| it.null_count == Some(0)),
        (Op::Not, [test]) if test.op == Op::IsNull => {
            of(&test.args[0]).is_some_and(|it| it.null_count == Some(it.rows))
        }
        (Op::Compare(comparison), [left, right]) => match (left.as_literal(), right.as_literal()) {
            (_, Some(limit)) => lacks(left, *comparison, limit),
            (Some(limit), _) => lacks(right, comparison.mirrored(), limit),
            _ => false,
        },
        (Op::Call(function), [value, pattern]) => {
            let Some(Value::String(pattern)) = pattern.literal_value() else { return false };
            let prefix = match function.name() {
                _ if !function.is_builtin() => return false,
                "like" => pattern.split(['%', '_', '\\']).next().unwrap_or_default(),
                "starts_with" => pattern,
                _ => return false,
            };
            match of(value).and_then(|it| it.range.as_ref()).map(|(a, b)| (a.value(), b.value())) {
                Some((Value::String(least), Value::String(greatest))) => {
                    &**greatest < prefix || &**least > prefix && !least.starts_with(prefix)
                }
                _ => false,
            }
        }
        _ => false,
    }
}

/// Whether no value of a column compares so with `limit`.
fn lacks(column: &ZoneMap, comparison: Comparison, limit: &Scalar) -> bool {
    let wanted: &[Ordering] = match comparison {
        Comparison::Equal => &[Equal],
        Comparison::NotEqual => &[Less, Greater],
        Comparison::Less => &[Less],
        Comparison::LessOrEqual => &[Less, Equal],
        Comparison::Greater => &[Greater],
        Comparison::GreaterOrEqual => &[Equal, Greater],
        _ => return false,
    };
    match (&column.range, limit.value()) {
        (_, Value::Null) => true,
        (None, _) => column.null_count == Some(column.rows),
        (_, Value::Other(_)) => false,
        (Some((least, greatest)), _) => {
            let found = compare_scalars(least, limit)..=compare_scalars(greatest, limit);
            least.data_type() == limit.data_type() && !wanted.iter().any(|it| found.contains(it))
        }
    }
}
