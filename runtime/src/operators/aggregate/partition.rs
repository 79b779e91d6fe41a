//! Finishing hash partitions. Each gets a table of its own, in the cache of the job that reads it. One
//! whose groups do not fit in memory is partitioned again, by the next byte of its hashes.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use sigla_kernels::{Arena, Indices};

use super::finish::Finisher;
use super::grouping::InputKind;
use super::run::Runs;
use super::shape::Shape;
use super::states::{Columns, States};
use super::table::{Frozen, HashedKeys};
use crate::Result;
use crate::exec::{BoxFuture, Context, Stream};
use crate::operators::materialize::{Made, RUN_BYTES, Spool, lazy};

/// A part has about this many rows and states, so that finishing it stays within the L2 cache.
const PART_ROWS: usize = 1 << 15;
/// Only the upper half of a hash is well mixed.
const LAST_LEVEL: u32 = 3;
/// The unit of [`Finisher::new_groups`].
pub(super) const ALL_NEW: usize = 64;

/// The rows and states of some partitions.
struct Part {
    finisher: Arc<Finisher>,
    shape: Arc<Shape>,
    level: u32,
    inputs: Vec<(InputKind, Spool)>,
    rows: usize,
}

/// The groups of these runs, which have one shape and were partitioned at this level.
pub(super) fn groups(
    finisher: Arc<Finisher>,
    runs: Vec<Runs>,
    level: u32,
    context: Context,
) -> BoxFuture<Stream> {
    Box::pin(async move {
        let (shape, mut inputs) = (runs[0].shape.clone(), Vec::<(InputKind, Spool)>::new());
        for Runs { kind, rows, .. } in runs {
            match inputs.iter_mut().find(|(known, _)| *known == kind) {
                Some((_, all)) => all.append(rows.runs),
                None => inputs.push((kind, rows.runs)),
            }
        }
        let total =
            |of: &dyn Fn(&Spool) -> usize| inputs.iter().map(|(_, it)| of(it)).sum::<usize>();
        let (rows, bytes) = (total(&Spool::rows), total(&Spool::bytes));
        let fitting = context.serial().room(RUN_BYTES) / bytes.div_ceil(rows.max(1)).max(1);
        // Rows that are split again did not fit as one part, whatever their bytes say.
        let fitting = if level > 0 { fitting.min(rows / 8) } else { fitting };
        // The largest go first, so that no thread is left alone with one at the end.
        let parts = Spool::stretches(rows, fitting.min(PART_ROWS))
            .map(|partitions| (total(&|it| it.rows_in(partitions.clone())), partitions))
            .filter(|(rows, _)| *rows > 0)
            .sorted_by_key(|(rows, _)| Reverse(*rows));
        let layout = finisher.layout.with_rows(rows);
        lazy(parts.collect(), layout, &context, move |(rows, partitions), job| {
            let inputs = inputs.iter().map(|(kind, it)| (*kind, it.partitions(partitions.clone())));
            let (finisher, shape, inputs) = (finisher.clone(), shape.clone(), inputs.collect());
            Box::pin(Part { finisher, shape, level, inputs, rows }.finish(job))
        })
        .await
    })
}

impl Part {
    async fn finish(self, job: Context) -> Result<Made> {
        let Some(table) = self.group(&job).await? else { return self.split(job).await };
        self.finisher.new_groups.store((table.ids * ALL_NEW).div_ceil(self.rows), Relaxed);
        let all = Indices::of_range(0..table.ids)?;
        let batch =
            self.finisher.batch((&table, all.clone()), (&table.states, all), job.isa.into());
        batch.map(Made::Batch)
    }

    /// Its groups, unless there is no room for them.
    async fn group(&self, job: &Context) -> Result<Option<Frozen>> {
        let (grouping, layout) = (&*self.finisher.grouping, &*self.shape.keys);
        let (mut table, mut states) =
            (HashedKeys::new(layout, grouping), States::new(grouping, None)?);
        let (mut arena, mut ids, mut memory) =
            (Arena::default(), Indices::default(), job.reservation());
        // Partitions are much alike, so the last one says how large a table this one needs.
        let share = (self.finisher.new_groups.load(Relaxed) + ALL_NEW / 16).min(ALL_NEW);
        let expected = self.rows.min(2 * PART_ROWS) * share / ALL_NEW;
        if job.has_room(table.bytes(expected)) {
            table.reserve(expected);
        }
        for (kind, rows) in &self.inputs {
            for batch in rows.batches(job) {
                {
                    let (batch, scratch) = (batch?, arena.scratch(job.isa));
                    let bytes = table.bytes(batch.rows) + states.bytes();
                    if self.level == LAST_LEVEL || self.rows == 1 || table.len() == 1 {
                        memory.resize(bytes)?;
                    } else if !job.afford(&mut memory, bytes)? {
                        return Ok(None);
                    }
                    let (keys, hashes, payload) = layout.of_columns(scratch, &batch.columns)?;
                    table.assign(scratch, (layout, &keys), hashes, &mut ids)?;
                    let payload: Columns<'_> = payload.iter().collect();
                    let map = grouping.payload_map(*kind);
                    states.add(grouping, map, (ids.codes(), &payload), &[], scratch)?;
                }
                job.tick().await;
            }
        }
        let (shape, ids, (keys, hashes)) = (self.shape.clone(), table.len(), table.into_keys());
        Ok(Some(Frozen { shape, ids, keys, hashes, states, _memory: memory }))
    }

    async fn split(self, job: Context) -> Result<Made> {
        let (Self { finisher, shape, inputs, .. }, level) = (&self, self.level + 1);
        let mut all = Vec::new();
        for (kind, rows) in inputs {
            let mut runs = Runs::new(shape, *kind, level, &finisher.grouping);
            for batch in rows.read(job.isa) {
                let batch = batch?;
                let (keys, hashes, payload) =
                    shape.keys.of_columns(job.isa.into(), &batch.columns)?;
                runs.push(job.isa.into(), (&keys, hashes), payload.iter().cloned(), &job)?;
                job.tick().await;
            }
            runs.rows.seal(&job)?;
            all.push(runs);
        }
        groups(finisher.clone(), all, level, job).await.map(Made::Stream)
    }
}
