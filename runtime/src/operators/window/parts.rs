//! Splits the input into parts that have whole partitions, and that may be spilled.
//!
//! Where partitions have dense numbers, a part is a range of those, and its rows keep their order. It
//! then has one partition, or few enough numbers for a counting sort. Other keys are hashed.

use std::sync::Arc;

use sigla_kernels::{PackedKeys, Scratch};

use super::Plan;
use super::keys::DenseKeys;
use crate::Result;
use crate::exec::{Context, Kernel};
use crate::operators::materialize::{KeyHash, PARTITIONS, Partitioner, RUN_BYTES, RUN_ROWS, Spool};
use crate::operators::sort::ROW_BYTES;

/// About this many rows stay in the cache while they are sorted.
const PART_ROWS: usize = 1 << 15;
/// The same where a test forces partitions.
pub(super) const FORCED_ROWS: usize = 16;
/// With more numbers for each row than this, those in use may all lie in one range.
pub(super) const IDS_PER_ROW: usize = 4;

/// About the memory that a part takes: its rows, their order and runs, and an index for each call.
pub(super) fn bytes_for(rows: usize, bytes: usize, plan: &Plan) -> usize {
    2 * bytes + rows * ROW_BYTES * (2 + plan.calls().count())
}

/// Parts that each have rows. They are ranges of `dense`, if that is given and suits.
pub(super) async fn split(
    rows: Spool,
    plan: &Arc<Plan>,
    dense: Option<&DenseKeys>,
    context: &Context,
) -> Result<Vec<Spool>> {
    let part_rows = if context.forces(Kernel::Partitions) { FORCED_ROWS } else { PART_ROWS };
    let (total, bytes) = (rows.rows(), bytes_for(rows.rows(), rows.bytes(), plan));
    if plan.partition_by.is_empty() || total <= 2 * part_rows && context.has_room(bytes) {
        return Ok(Vec::from_iter((total > 0).then_some(rows)));
    }
    context.meter.chose(Kernel::Partitions);
    let room = context.serial().room(RUN_BYTES);
    let rows = match dense.filter(|it| it.size <= IDS_PER_ROW * total) {
        Some(dense) => by_ranges(rows, plan, dense.clone(), context).await?,
        None => {
            let types = plan.partition_by.iter().map(|at| plan.layout.fields()[*at].data_type());
            let (hash, rows) = (KeyHash::new(types)?, rows.stream(&plan.layout, context));
            Spool::partitioned(rows, (plan.partition_by.clone(), &hash), context).await?
        }
    };
    let most = part_rows.min(room / bytes.div_ceil(total));
    let (mut parts, mut first, mut held) = (Vec::new(), 0, 0);
    for next in 0..PARTITIONS {
        let own = rows.rows_in(next..next + 1);
        if held > 0 && own > 0 && held + own > most {
            parts.push(rows.partitions(first..next));
            (first, held) = (next, 0);
        }
        held += own;
    }
    parts.push(rows.partitions(first..PARTITIONS));
    Ok(parts)
}

async fn by_ranges(
    rows: Spool,
    plan: &Arc<Plan>,
    dense: DenseKeys,
    context: &Context,
) -> Result<Spool> {
    // A partition is chosen by the top byte of a hash, so the numbers are shifted up to there.
    let shift = u64::BITS - PackedKeys::bits_below(dense.size as u64).max(PARTITIONS.ilog2());
    let (total, plan, own) = (rows.rows(), plan.clone(), context.clone());
    let partition = move |chunk: Spool, scratch: Scratch<'_>| {
        let (mut dense, mut runs) = (dense.clone(), Partitioner::new(&plan.layout, 0, &own));
        for batch in chunk.read(scratch.isa) {
            let batch = batch?;
            let ids = dense.ids(&batch, scratch)?;
            let hashes = scratch.buffer(ids.iter().map(|id| u64::from(*id) << shift));
            runs.push(scratch, (&batch, &hashes), &own)?;
        }
        drop(chunk);
        runs.seal(&own).map(|()| runs.runs)
    };
    let chunks = rows.split(|rows, bytes| rows <= RUN_ROWS && bytes <= RUN_BYTES);
    Ok(context.map(total, chunks, partition).await?.into_iter().collect())
}
