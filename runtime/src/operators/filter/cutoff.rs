//! The last row that a top-N still keeps, as a filter that tightens while the query runs.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_schema::DataType;
use parking_lot::Mutex;
use sigla_planner::expr::{Comparison, Expr, Op};
use sigla_planner::logical::SortKey;
use sigla_planner::{ColumnId, Scalar};

use crate::Result;
use crate::exec::{Field, Layout};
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

    /// The test of `columns`, which hold the first few keys, against `row`:
    /// `a <= x AND (a < x OR b <= y AND (b < y OR ...))`. A row that ties on every key is not
    /// needed, but one that ties on only those at hand may be.
    pub(super) fn predicate(
        &self,
        row: &[Scalar],
        columns: &[ColumnId],
        layout: &Layout,
    ) -> Result<Expr> {
        let known = columns.len().min(row.len());
        let mut rest = Expr::literal(known < self.keys.len());
        for key in (0..known).rev() {
            let (field, order) = (layout.field(columns[key])?, self.keys[key]);
            let before = Expr::or(vec![precedes(field, order, &row[key], false)?, rest])?;
            rest = Expr::and(vec![precedes(field, order, &row[key], true)?, before])?;
        }
        Ok(rest.fold())
    }
}

/// Whether the column sorts before `limit`, or with it if `or_ties`.
fn precedes(field: &Field, key: SortKey, limit: &Scalar, or_ties: bool) -> Result<Expr> {
    let is_null = Expr::column(&field.column).is_null();
    if limit.is_null() {
        return Ok(match (key.nulls_first, or_ties) {
            (true, true) => is_null,
            (false, false) => is_null.logical_not()?,
            _ => Expr::literal(or_ties),
        });
    }
    let comparison = if or_ties { Comparison::LessOrEqual } else { Comparison::Less };
    let comparison = if key.descending { comparison.mirrored() } else { comparison };
    let mut test =
        Expr::compare(comparison, Expr::column(&field.column), Expr::literal(limit.clone()))?;
    if *field.data_type() == DataType::Utf8View {
        test = Expr::from_parts(Op::Mapped, vec![test], DataType::Boolean);
    }
    let has_nulls = field.domain.as_ref().is_none_or(|domain| domain.nullable);
    Ok(if key.nulls_first && has_nulls { Expr::or(vec![is_null, test])? } else { test })
}
