//! Corrects a scan's estimate by its table's [`Sample`].
//!
//! The predicates run on the sample, which shows skew, correlated columns and what a pattern matches.
//! Where the usual formula agrees with that, it is the more exact, and stays. The sample also shows a
//! value that is so common that it alone could make a join explode.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use hashbrown::HashMap;

use super::Estimate;
use crate::evaluation::{Allowance, Evaluation, OnError};
use crate::expr::{Expr, Op};
use crate::logical::Scan;
use crate::optimizer::context::Context;
use crate::{ColumnId, Sample};

/// How many standard deviations a sample's count may be off by chance.
const CHANCE: f64 = 3.0;
/// With fewer rows left, a value's share of them says nothing.
const LEAST_ROWS: usize = 32;
/// Bounds on the work, which nothing could stop: nodes, bytes, and looks at the budget.
const MAX_SIZE: usize = 128;
const MAX_BYTES: usize = 1 << 20;
const MAX_CHECKS: usize = 256;

/// `estimate` is the formula's, of a table with `table_rows` rows.
pub(super) fn correct(estimate: &mut Estimate, scan: &Scan, table_rows: f64, context: &Context) {
    let samples = scan.columns.iter().filter_map(|(column, at)| {
        Some((
            column.id,
            context
                .catalog
                .sample(&scan.table, *at)
                .filter(|it| *it.values.data_type() == column.data_type)?,
        ))
    });
    let samples: HashMap<_, _> = samples.collect();
    let Some(size) = samples.values().next().map(|it| it.values.len()) else { return };
    if samples.values().any(|it| it.values.len() != size) {
        return;
    }
    let (mut kept, mut untested) = (BooleanBuffer::new_set(size), Vec::new());
    for predicate in &scan.predicates {
        let mut known = context.sampled.borrow_mut();
        let rows = known.entry_ref(predicate).or_insert_with(|| passing(predicate, &samples, size));
        match rows.as_ref().filter(|rows| rows.len() == size) {
            Some(rows) => kept &= rows,
            None => untested.push(predicate),
        }
    }
    let found = kept.count_set_bits();
    if untested.len() < scan.predicates.len() {
        let rest = if untested.is_empty() {
            1.0
        } else {
            Estimate::table(scan, context.catalog).share(untested)
        };
        let (expected, found) =
            (estimate.rows / (table_rows * rest).max(1.0) * size as f64, found as f64);
        if size as f64 >= table_rows
            || (found - expected).abs() > CHANCE * expected.max(found).max(1.0).sqrt() - 1.0
        {
            estimate.rows =
                (found.max(0.5) / size.max(1) as f64 * table_rows * rest).max(table_rows.min(1.0));
        }
    }
    for (id, sample) in &samples {
        let (Some((hash, rows)), Some(estimated)) = (&sample.mode, estimate.columns.get_mut(id))
        else {
            continue;
        };
        let is_tested = || scan.predicates.iter().any(|it| it.columns().contains(id));
        estimated.mode = match found >= LEAST_ROWS {
            true => Some((*hash, (rows & &kept).count_set_bits() as f64 / found as f64)),
            false => (!is_tested()).then(|| (*hash, rows.count_set_bits() as f64 / size as f64)),
        };
    }
}

/// The sample's rows that meet `predicate`, if that is safe and quick to find out.
fn passing(
    predicate: &Expr,
    samples: &HashMap<ColumnId, Arc<Sample>>,
    size: usize,
) -> Option<BooleanBuffer> {
    let is_unknown = &mut |part: &Expr| match &part.op {
        Op::Column(id) => !samples.contains_key(id),
        Op::Call(function) => !function.is_builtin() || !function.is_deterministic(),
        other => matches!(other, Op::Parameter(_)),
    };
    if predicate.size() > MAX_SIZE || predicate.any(is_unknown) {
        return None;
    }
    let budget = Allowance::new(MAX_BYTES, MAX_CHECKS);
    let values = |id| Ok(samples[&id].values.clone());
    let results =
        Evaluation::new(OnError::Ignore, &budget).evaluate(predicate, &values, size).ok()?;
    let (values, nulls) = results.into_array(size).ok()?.as_boolean_opt()?.clone().into_parts();
    Some(nulls.map_or(values.clone(), |nulls| &values & nulls.inner()))
}
