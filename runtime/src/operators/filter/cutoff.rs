//! The last row that a top-N still keeps, as a filter that tightens while the query runs.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_schema::DataType;
use parking_lot::Mutex;
use sigla_planner::Scalar;
use sigla_planner::expr::{Comparison, Expr, Op};
use sigla_planner::logical::SortKey;

use crate::Result;
use crate::exec::Layout;
use crate::vector::{Integers, compare_scalars};

/// The best last row that any thread has found.
pub(in crate::operators) struct Cutoff {
    keys: Vec<SortKey>,
    row: Mutex<Option<Arc<[Scalar]>>>,
}

impl Cutoff {
    pub fn new(keys: &[SortKey]) -> Self {
        Self { keys: keys.to_vec(), row: Mutex::new(None) }
    }

    /// Whether a key of this type can be part of a cutoff.
    pub fn can_test(data_type: &DataType) -> bool {
        Integers::type_bounds(data_type).is_some()
            || data_type.is_floating()
            || *data_type == DataType::Utf8View
    }

    /// Reports that enough rows sort no later than one whose first few keys are these.
    pub fn tighten(&self, row: Vec<Scalar>) {
        let mut best = self.row.lock();
        let is_earlier = |best: &Arc<[Scalar]>| {
            let mut orders =
                row.iter().zip(&best[..]).enumerate().map(|(key, (a, b))| self.order(key, a, b));
            orders.find(|order| order.is_ne()) == Some(Ordering::Less)
        };
        if best.as_ref().is_none_or(is_earlier) {
            *best = Some(row.into());
        }
    }

    pub fn first_key(&self) -> SortKey {
        self.keys[0]
    }

    /// How two values of one key sort.
    fn order(&self, key: usize, a: &Scalar, b: &Scalar) -> Ordering {
        let SortKey { descending, nulls_first, .. } = self.keys[key];
        let (order, reversed) = match (a.is_null(), b.is_null()) {
            (false, false) => (compare_scalars(a, b), descending),
            (a, b) => (a.cmp(&b), nulls_first),
        };
        if reversed { order.reverse() } else { order }
    }

    pub(super) fn row(&self) -> Option<Arc<[Scalar]>> {
        self.row.lock().clone()
    }

    /// The test of `keys`, which give the first few, against `row`:
    /// `a <= x AND (a < x OR b <= y AND (b < y OR ...))`. A row that ties on every key is not
    /// needed, but one that ties on only those at hand may be.
    pub(super) fn predicate(&self, row: &[Scalar], keys: &[Expr], layout: &Layout) -> Result<Expr> {
        let known = keys.len().min(row.len());
        let mut rest = Expr::literal(known < self.keys.len());
        for key in (0..known).rev() {
            let test = |or_ties| precedes((&keys[key], layout), self.keys[key], &row[key], or_ties);
            rest = Expr::and(vec![test(true)?, Expr::or(vec![test(false)?, rest])?])?;
        }
        Ok(rest.fold())
    }
}

/// Whether `value` sorts before `limit`, or with it if `or_ties`.
fn precedes(
    (value, layout): (&Expr, &Layout),
    key: SortKey,
    limit: &Scalar,
    or_ties: bool,
) -> Result<Expr> {
    let (column, plain) = (value.as_column(), value.clone().unmapped());
    let mapped = |test| Expr::from_parts(Op::Mapped, vec![test], DataType::Boolean);
    let is_null = plain.clone().is_null();
    let is_null = if column.is_some() { is_null } else { mapped(is_null) };
    if limit.is_null() {
        return Ok(match (key.nulls_first, or_ties) {
            (true, true) => is_null,
            (false, false) => is_null.logical_not()?,
            _ => Expr::literal(or_ties),
        });
    }
    let comparison = if or_ties { Comparison::LessOrEqual } else { Comparison::Less };
    let comparison = if key.descending { comparison.mirrored() } else { comparison };
    let mut test = Expr::compare(comparison, plain, Expr::literal(limit.clone()))?;
    if column.is_none() || value.data_type == DataType::Utf8View {
        test = mapped(test);
    }
    let domain = column.map(|id| layout.field(id)).transpose()?.and_then(|it| it.domain.as_ref());
    let has_nulls = domain.is_none_or(|domain| domain.nullable);
    Ok(if key.nulls_first && has_nulls { Expr::or(vec![is_null, test])? } else { test })
}
