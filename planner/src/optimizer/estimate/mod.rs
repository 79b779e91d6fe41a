//! Estimates of how many rows a node gives. They guide the plan, and never decide an answer.
//!
//! Values are taken to be spread evenly, and columns to be independent, unless a table's
//! [sample](sampled) shows otherwise.

mod sampled;
mod selectivity;

use hashbrown::HashMap;

use self::selectivity::{ColumnEstimate, conjunction, selectivity};
use super::context::{Context, Estimated};
use super::join_condition::Sides;
use super::predicate::{conjuncts, has_early_copy};
use crate::expr::Expr;
use crate::function::Series;
use crate::logical::{JoinKind, Limit, LogicalPlan, Scan};
use crate::{Catalog, Column, ColumnId};

/// Keeps the product of many cross joins finite.
const MAX_ROWS: f64 = 1e30;
/// The guess for the length of an array.
const ELEMENTS: f64 = 4.0;
/// The guesses for how many rounds a recursion takes, and how many rows a round reads.
const ROUNDS: f64 = 10.0;
const WORKING_ROWS: f64 = 100.0;
/// The least share of rows that an anti join is taken to keep.
const UNMATCHED: f64 = 0.5;
/// About how many rows a scan filters in the time that a join takes to build one.
const SCANNED_PER_BUILT: f64 = 64.0;

/// What a node is expected to give.
#[derive(Clone, Debug, Default)]
pub(super) struct Estimate {
    pub rows: f64,
    /// The rows of the largest table below.
    pub largest_table: f64,
    /// Has every column of the node, so that a join can tell its sides apart.
    columns: HashMap<ColumnId, ColumnEstimate>,
}

/// How many values a column stands for, if `plan` makes it a constant series.
fn series_length(plan: &LogicalPlan, id: ColumnId) -> Option<f64> {
    let LogicalPlan::Project { columns, .. } = plan else { return None };
    let (_, series) = columns.iter().find(|(column, _)| column.id == id)?;
    Some(Series::of_row(&series.as_literal()?.to_array(), 0).ok()?.estimated_len() as f64)
}

impl Estimate {
    /// The estimate for a whole tree.
    pub fn of(plan: &LogicalPlan, context: &Context) -> Self {
        let inputs = plan.inputs().map(|input| Self::of(input, context)).collect();
        Self::of_node(plan, inputs, context)
    }

    /// The estimate for one node, from those for its inputs.
    pub fn of_node(node: &LogicalPlan, inputs: Vec<Self>, context: &Context) -> Self {
        let mut inputs = inputs.into_iter();
        let mut input = inputs.next().unwrap_or_default();
        match node {
            LogicalPlan::Scan(scan) => {
                let table = Self::table(scan, context.catalog);
                let (rows, mut estimate) = (table.rows, table.narrowed(&scan.predicates));
                if context.has_joins {
                    sampled::correct(&mut estimate, scan, rows, context);
                }
                estimate.with_rows_as_they_are()
            }
            LogicalPlan::With { .. } => inputs.last().unwrap_or(input),
            LogicalPlan::Recursive { columns, .. } => {
                let rows = input.rows + inputs.map(|step| step.rows * ROUNDS).sum::<f64>();
                input.with_rows(rows.min(MAX_ROWS)).with_unknown(columns)
            }
            LogicalPlan::WithScan(scan) if scan.table.is_recursive => {
                input.with_rows(WORKING_ROWS).with_unknown(&node.columns())
            }
            LogicalPlan::WithScan(scan) => {
                let tables = context.with_tables.borrow();
                let Estimated { estimate, columns } = &tables[&scan.table.id];
                let estimated = |at| estimate.column(columns[at]);
                let columns =
                    scan.columns.iter().map(|(own, at)| (own.id, estimated(at))).collect();
                Self { rows: estimate.rows, largest_table: estimate.rows, columns }
            }
            LogicalPlan::MetaScan(_) => input.with_rows(1.0).with_unknown(&node.columns()),
            LogicalPlan::Values { columns, rows } => {
                input.with_rows(rows.len() as f64).with_unknown(columns)
            }
            LogicalPlan::Filter { predicate, .. } => {
                input.narrowed(conjuncts(predicate)).with_rows_as_they_are()
            }
            LogicalPlan::Project { columns, .. } => {
                let estimated = |expr| ColumnEstimate::of(expr, &|id| input.column(id));
                let columns = columns.iter().map(|(column, e)| (column.id, estimated(e))).collect();
                Self { columns, ..input }
            }
            LogicalPlan::Aggregate { keys, aggregates, .. } => {
                let groups = input.groups(keys);
                input.columns.values_mut().for_each(|estimated| estimated.mode = None);
                input.with_rows(groups).with_unknown(aggregates.iter().map(|a| &a.column))
            }
            LogicalPlan::Join { kind, conditions, .. }
            | LogicalPlan::DependentJoin { kind, conditions, .. } => {
                input.join(inputs.next().unwrap_or_default(), kind, conditions)
            }
            LogicalPlan::Union { columns, .. } => {
                for next in inputs {
                    input.rows += next.rows;
                    input.largest_table = input.largest_table.max(next.largest_table);
                }
                input.with_unknown(columns)
            }
            LogicalPlan::Unnest { input: below, array, element } => {
                input.columns.insert(element.id, input.column(*array));
                let rows = input.rows * series_length(below, *array).unwrap_or(ELEMENTS);
                Self { rows: rows.min(MAX_ROWS), ..input }
            }
            LogicalPlan::Window { window, .. } => {
                let kept = window.top.map(|top| top as f64 * input.groups(&window.partition_by));
                let rows = kept.map_or(input.rows, |kept| kept.min(input.rows));
                input.with_rows(rows).with_unknown(window.columns.iter().map(|it| &it.column))
            }
            LogicalPlan::Expand { expand, .. } => {
                for (key, source) in expand.sources() {
                    input.columns.insert(key, input.column(source));
                }
                let sets = expand.sets.len() as f64;
                input.columns.insert(expand.set.id, ColumnEstimate::at_most(sets));
                Self { rows: (input.rows * sets).min(MAX_ROWS), ..input }
            }
            LogicalPlan::Sort { .. } => input,
            LogicalPlan::Limit { limit, .. } => Self { rows: limited(input.rows, limit), ..input },
        }
    }

    /// The estimate for a scan, before its predicates.
    pub fn table(scan: &Scan, catalog: &dyn Catalog) -> Self {
        let rows = catalog.row_count(&scan.table) as f64;
        let estimated =
            |position| ColumnEstimate::measured(&catalog.statistics(&scan.table, position), rows);
        let columns = scan.columns.iter().map(|(column, at)| (column.id, estimated(*at))).collect();
        Self { rows, largest_table: rows, columns }
    }

    /// The share of these rows that `predicate` keeps.
    pub fn selectivity(&self, predicate: &Expr) -> f64 {
        selectivity(predicate, &|id| self.column(id))
    }

    fn share<'a>(&self, predicates: impl IntoIterator<Item = &'a Expr>) -> f64 {
        conjunction(predicates, &|id| self.column(id)).0
    }

    pub fn has(&self, column: ColumnId) -> bool {
        self.columns.contains_key(&column)
    }

    /// How many values a column's rows are drawn from.
    pub fn values(&self, column: ColumnId) -> f64 {
        self.column(column).domain
    }

    /// How many groups these keys make.
    pub fn groups(&self, keys: &[ColumnId]) -> f64 {
        let combinations: f64 = keys.iter().map(|key| self.column(*key).distinct).product();
        combinations.min(self.rows).max(1.0)
    }

    /// The same for keys that are computed.
    pub fn groups_of<'a>(&self, keys: impl Iterator<Item = &'a Expr>) -> f64 {
        let combinations: f64 =
            keys.map(|key| ColumnEstimate::of(key, &|id| self.column(id)).distinct).product();
        combinations.min(self.rows).max(1.0)
    }

    /// The sizes alone, if it had this many rows.
    pub fn with_fewer_rows(&self, rows: f64) -> Self {
        Self { rows, largest_table: self.largest_table, columns: HashMap::new() }
    }

    /// What it costs to make this a join's build side, in built rows.
    ///
    /// A build side's keys filter the probe side's scans, and not the other way. So a large table
    /// counts even if few of its rows are left, and a star's fact table stays on the probe side.
    pub fn build_cost(&self) -> f64 {
        self.rows + self.largest_table / SCANNED_PER_BUILT
    }

    /// How many rows a join gives, with this as its left side.
    pub fn join_rows<'a>(
        &self,
        right: &Self,
        kind: &JoinKind,
        conditions: impl IntoIterator<Item = &'a Expr>,
    ) -> f64 {
        let is_left = |id| self.columns.contains_key(&id);
        let estimates = |id| if is_left(id) { self.column(id) } else { right.column(id) };
        let (mut product, mut widest, mut residual) = (1.0, 1.0_f64, Vec::new());
        // The share of each side's rows whose key the other side has.
        let (mut left_found, mut right_found) = (1.0_f64, 1.0_f64);
        for condition in conditions.into_iter().filter(|it| !has_early_copy(it)) {
            let Some(key) = Sides::of_equality(condition, &is_left) else {
                residual.push(condition);
                continue;
            };
            let (a, b) = (
                ColumnEstimate::of(key.left, &estimates),
                ColumnEstimate::of(key.right, &estimates),
            );
            let domain = a.shared_domain(&b);
            let pairs_per_match = domain.min(1.0 / a.common_pairs(&b));
            (product, widest) = (product * pairs_per_match, widest.max(pairs_per_match));
            left_found = left_found.min(b.distinct / domain);
            right_found = right_found.min(a.distinct / domain);
        }
        // The parts of a composite key are seldom independent: it has no more values than rows.
        let keys = widest.max(product.min(self.rows.max(right.rows)));
        let pairs = self.rows * right.rows / keys * conjunction(residual, &estimates).0;
        let left_matched = pairs.min(self.rows * left_found);
        let right_matched = pairs.min(right.rows * right_found);
        let rows = match kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs + self.rows - left_matched,
            JoinKind::Right => pairs + right.rows - right_matched,
            JoinKind::Full => pairs + self.rows - left_matched + right.rows - right_matched,
            JoinKind::Semi => left_matched,
            JoinKind::RightSemi => right_matched,
            JoinKind::Anti => (self.rows - left_matched).max(self.rows * UNMATCHED),
            JoinKind::RightAnti => (right.rows - right_matched).max(right.rows * UNMATCHED),
            JoinKind::Single | JoinKind::Exists(_) | JoinKind::In(_) => self.rows,
            JoinKind::RightSingle | JoinKind::RightExists(_) => right.rows,
        };
        rows.clamp(1.0, MAX_ROWS)
    }

    /// The estimate for a join, with this as its left side.
    pub fn join(mut self, right: Self, kind: &JoinKind, conditions: &[Expr]) -> Self {
        let rows = self.join_rows(&right, kind, conditions);
        self.columns.extend(right.columns);
        self.largest_table = self.largest_table.max(right.largest_table);
        self.with_rows(rows).with_unknown(kind.mark())
    }

    fn narrowed(mut self, predicates: &[Expr]) -> Self {
        let (share, narrowed) = conjunction(predicates, &|id| self.column(id));
        self.columns.extend(narrowed);
        Self { rows: (self.rows * share).max(self.rows.min(1.0)), ..self }
    }

    fn with_rows_as_they_are(self) -> Self {
        let rows = self.rows;
        self.with_rows(rows)
    }

    fn with_rows(mut self, rows: f64) -> Self {
        for estimated in self.columns.values_mut() {
            estimated.distinct = estimated.distinct.min(rows).max(1.0);
        }
        Self { rows, ..self }
    }

    /// Adds columns of which nothing is known.
    fn with_unknown<'a>(mut self, columns: impl IntoIterator<Item = &'a Column>) -> Self {
        let estimated = ColumnEstimate::at_most(self.rows);
        self.columns.extend(columns.into_iter().map(|column| (column.id, estimated)));
        self
    }

    fn column(&self, column: ColumnId) -> ColumnEstimate {
        self.columns.get(&column).copied().unwrap_or_else(|| ColumnEstimate::at_most(self.rows))
    }
}

/// How many of `rows` a limit lets through.
pub(super) fn limited(rows: f64, limit: &Limit) -> f64 {
    let known =
        |expr: &Option<Expr>| expr.as_ref().and_then(Limit::constant).map(|count| count as f64);
    (rows - known(&limit.offset).unwrap_or(0.0)).clamp(0.0, known(&limit.count).unwrap_or(MAX_ROWS))
}
