//! Splits the input into parts that have whole partitions. The rows of a part keep their order.
//!
//! Where partitions have dense numbers, a part is a range of those. It then has one partition, or
//! few enough numbers for a counting sort. Other keys are hashed.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use sigla_kernels::partition::RowHashes;
use sigla_kernels::{Codes, PackedKeys, Scratch};

use super::Plan;
use super::keys::ranks;
use crate::Result;
use crate::exec::{Context, Kernel};
use crate::operators::materialize::{Materialized, Partitioning};
use crate::vector::{Batch, Integers, RowEncoder, Selection};

/// About this many rows stay in the cache while they are sorted.
const PART_ROWS: usize = 1 << 15;
/// The same where a test forces partitions.
pub(super) const FORCED_ROWS: usize = 16;
/// With more, a chunk would have too few rows for each.
const MOST_PARTS: usize = 1 << 10;
/// So many parts' worth of rows are split at a time.
const CHUNK_PARTS: usize = 4;
/// With more numbers for each row than this, those in use may all lie in one range.
pub(super) const IDS_PER_ROW: usize = 4;

pub(super) async fn split(
    rows: Materialized,
    plan: &Arc<Plan>,
    context: &Context,
) -> Result<Vec<Materialized>> {
    let part_rows = if context.forces(Kernel::Partitions) { FORCED_ROWS } else { PART_ROWS };
    let total = rows.rows();
    let count = (total / part_rows).next_power_of_two().min(MOST_PARTS);
    if count == 1 || plan.partition_by.is_empty() {
        return Ok(vec![rows]);
    }
    context.meter.chose(Kernel::Partitions);
    let (plan, own) = (plan.clone(), context.clone());
    let split_chunk = move |chunk: Materialized, scratch: Scratch<'_>| {
        let batch = chunk.concat(scratch, plan.layout.fields(), &own)?;
        let parts = match plan.dense.clone().filter(|it| it.size <= IDS_PER_ROW * total) {
            Some(mut dense) => {
                let shift = PackedKeys::bits_below(dense.size as u64).saturating_sub(count.ilog2());
                dense.ids(&batch, scratch)?.into_iter().map(|id| id >> shift).collect()
            }
            None => hashed(&batch, &plan, count, scratch)?,
        };
        let (places, order) =
            Partitioning::order(scratch.isa, Codes::new(scratch.isa, &parts[..], count)?)?;
        let batch = batch.pick(scratch.isa.into(), &Selection::List(order.codes()))?;
        drop(chunk);
        let slice = |part: usize| {
            let (mut kept, rows) = (Materialized::new(&own), places.rows(part..part + 1));
            if !rows.is_empty() {
                kept.push(scratch, &batch.pick(scratch, &Selection::Range(rows))?, &plan.layout)?;
            }
            Ok(kept)
        };
        (0..count).map(slice).collect::<Result<Vec<_>>>()
    };
    let mut parts = Vec::from_iter((0..count).map(|_| Materialized::new(context)));
    for slices in context.map(total, rows.into_chunks(CHUNK_PARTS * part_rows), split_chunk).await?
    {
        parts.iter_mut().zip(slices).for_each(|(part, slice)| part.append(slice));
    }
    Ok(parts)
}

/// Each row's part. How a key is hashed depends on its field alone, so that all chunks agree.
fn hashed(batch: &Batch, plan: &Plan, count: usize, scratch: Scratch<'_>) -> Result<Vec<u32>> {
    let (isa, mut hashes) = (scratch.isa, RowHashes::default());
    for position in &plan.partition_by {
        let (field, vector) = (&plan.layout.fields()[*position], &batch.columns[*position]);
        let fits = |(_, greatest): (i128, i128)| greatest <= i64::MAX.into();
        let words = match field.data_type() {
            own if field.domain.is_some() || own.is_floating() => ranks(vector, scratch)?,
            own if Integers::type_bounds(own).is_some_and(fits) => vector.integers(scratch)?,
            _ => None,
        };
        if let Some(Integers { values, nulls, .. }) = words {
            hashes.push_integers(isa, &values, nulls.as_ref())?;
            continue;
        }
        let array = vector.to_array(scratch)?;
        if let Some(strings) = array.as_string_view_opt() {
            hashes.push_strings(isa, strings)?;
        } else {
            let rows = RowEncoder::ascending([field.data_type()])?.encode([array])?;
            hashes.push_strings(isa, rows.iter().map(Some))?;
        }
    }
    Ok(hashes.as_slice().iter().map(|hash| (hash % count as u64) as u32).collect())
}
