//! What a scan tells its source.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::expr::{Comparison, Expr, Op};
use sigla_planner::logical::SortKey;
use sigla_planner::{ColumnId, Scalar};

use crate::Result;
use crate::exec::Context;
use crate::vector::{Vector, ZoneMap, compare_scalars};

/// A scan's tests, as its source may use them. Columns are named by their positions in the scan.
pub(crate) trait Pushdown: Send + Sync {
    /// The tests as they stand. A column's id is its position.
    fn conditions(&self) -> Result<Vec<Expr>>;

    /// The columns that any test reads, or will read.
    fn tested(&self) -> Vec<usize>;

    fn may_match<'a>(&self, zone_maps: &dyn Fn(usize) -> Option<&'a ZoneMap>) -> Result<bool>;

    /// Whether any of these values passes the tests that read their column alone.
    fn admits_any(&self, column: usize, values: &Vector) -> Result<bool>;
}

/// What a query needs of a [source](crate::TableSource). All but the columns is advice.
///
/// A clone can be kept while the scan runs. Its answers tighten as a top-N finds better rows.
#[derive(Clone)]
pub struct ScanRequest {
    pub(crate) columns: Arc<[usize]>,
    /// For each column of the scan, the source's column that has the same values.
    pub(crate) origins: Arc<[Option<usize>]>,
    pub(crate) pushdown: Arc<dyn Pushdown>,
    /// A position in the scan, and how a top-N sorts by it.
    pub(crate) order: Option<(usize, SortKey)>,
    pub(crate) limit: Option<usize>,
    /// Whether rows may reach a reader, who may want no more, before all have been read.
    pub(crate) is_streamed: bool,
    pub(crate) context: Context,
}

/// One column of a [split](crate::Split)'s current chunk.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ColumnRequest<'a> {
    /// Its position in the source's schema.
    pub column: usize,
    /// The rows that are left. The others may get any value of the column, or NULL.
    pub rows: &'a Mask,
    pub(crate) scratch: Scratch<'a>,
}

impl ScanRequest {
    /// The columns that may be asked for.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The columns that predicates and runtime filters test.
    pub fn tested_columns(&self) -> Vec<usize> {
        self.pushdown.tested().into_iter().filter_map(|at| self.origins[at]).unique().collect()
    }

    /// Conditions that are true of every row which the query needs, and cannot fail: its predicates,
    /// and its runtime filters as they stand. A column's id is its position in the source.
    pub fn conditions(&self) -> Result<Vec<Expr>> {
        let origin = |id: ColumnId| self.origins[id.0 as usize];
        let mut conditions = self.pushdown.conditions()?;
        conditions.retain(|condition| condition.reads_only(&|id| origin(id).is_some()));
        for condition in &mut conditions {
            condition.rename_columns(&|id| origin(id).map_or(id, |at| ColumnId(at as u32)));
        }
        Ok(conditions)
    }

    /// A list that has the value of every row which the query needs, if a condition gives one.
    /// It suits an index or a Bloom filter.
    pub fn values(&self, column: usize) -> Result<Option<Vec<Scalar>>> {
        let lists = self.conditions()?.into_iter().filter_map(|condition| {
            let (value, items) = match (&condition.op, &condition.args[..]) {
                (Op::Compare(Comparison::Equal), [left, right]) => match right.as_literal() {
                    Some(item) => (left, vec![item]),
                    None => (right, vec![left.as_literal()?]),
                },
                _ => condition.as_literal_list()?,
            };
            let items = items.into_iter().filter(|item| !item.is_null()).cloned();
            (value.as_column()?.0 as usize == column).then(|| items.collect_vec())
        });
        Ok(lists.min_by_key(Vec::len))
    }

    /// Whether the query may need any of some rows, given the zone maps of their columns.
    pub fn may_match<'a>(&self, zone_maps: &dyn Fn(usize) -> Option<&'a ZoneMap>) -> Result<bool> {
        self.pushdown.may_match(&|at| zone_maps(self.origins[at]?))
    }

    /// How many rows the query needs at most, if no test can drop any of them.
    pub fn limit(&self) -> Option<usize> {
        self.limit
    }

    /// The column by which a top-N first sorts the rows, and how. The sooner its best rows come, the
    /// more can be skipped.
    pub fn order(&self) -> Option<(usize, SortKey)> {
        self.order.and_then(|(at, key)| Some((self.origins[at]?, key)))
    }

    /// Sorts parts of the source so that a top-N meets its best rows first, and can skip the rest.
    /// For any other query it leaves them as they are.
    pub fn most_promising_first<T>(
        &self,
        parts: &mut [T],
        zone_map: impl Fn(&T, usize) -> Option<&ZoneMap>,
    ) {
        let Some((column, key)) = self.order() else { return };
        parts.sort_by(|a, b| match [a, b].map(|it| zone_map(it, column)?.range.as_ref()) {
            [Some(a), Some(b)] if key.descending => compare_scalars(&b.1, &a.1),
            [Some(a), Some(b)] => compare_scalars(&a.0, &b.0),
            [a, b] => a.is_none().cmp(&b.is_none()),
        });
    }

    /// Adds to a figure that `EXPLAIN ANALYZE` shows for the scan, such as `bytes_read`.
    pub fn count(&self, name: &'static str, amount: u64) {
        self.context.meter.count(name, amount);
    }

    /// The request for a source that gives some of the rows, and has other positions for its columns.
    /// `columns` may be asked of it. `same` gives its column that has just the values and the type of
    /// one of ours, if any has.
    pub fn for_part(&self, columns: &[usize], same: impl Fn(usize) -> Option<usize>) -> Self {
        let origins = self.origins.iter().map(|column| same((*column)?)).collect();
        Self { columns: columns.into(), origins, ..self.clone() }
    }

    /// Whether the query may need a row that has one of these values.
    pub(crate) fn admits_any(&self, column: usize, values: &Vector) -> Result<bool> {
        let at = self.origins.iter().position(|origin| *origin == Some(column));
        at.map_or(Ok(true), |at| self.pushdown.admits_any(at, values))
    }
}

impl fmt::Debug for ScanRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("ScanRequest");
        fields.field("columns", &self.columns).field("limit", &self.limit).finish_non_exhaustive()
    }
}

impl ColumnRequest<'_> {
    /// The same rows of another column, for a source that reads from another.
    pub fn with_column(&self, column: usize) -> Self {
        Self { column, ..*self }
    }
}
