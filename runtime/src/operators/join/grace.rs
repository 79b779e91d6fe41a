//! The Grace hash join, for a build side that does not fit in memory.
//!
//! Both sides are partitioned by their keys, and may be spilled. Each job then joins some partitions
//! by itself, in the usual way. Those that are still too large are partitioned again. Where that does
//! not help, because one key has most of the rows or there is no key, the build rows are cut into
//! blocks, and all the probe rows go past each block in turn.

use std::sync::Arc;

use hashbrown::HashSet;
use itertools::Itertools;
use parking_lot::Mutex;
use sigla_kernels::Mask;
use sigla_planner::ColumnId;
use sigla_planner::logical::JoinKind;
use sigla_planner::physical::{Join, Output};

use super::probe::{Block, BuildSummary};
use super::{BuildBatch, bytes_for, narrowed, sides};
use crate::Result;
use crate::exec::{BoxFuture, Context, Kernel, Layout, Stream, stretches};
use crate::operators::materialize::{KeyHash, Made, RUN_BYTES, Spool};
use crate::vector::{Batch, Selection};

/// What all parts of one join have in common.
struct Grace {
    join: Join,
    output: Vec<Output>,
    /// Those of the probe side, of the build side, and of the result.
    probe: Layout,
    build: Layout,
    layout: Layout,
    summary: BuildSummary,
}

/// One batch in pieces that can be spilled.
pub(super) fn spool(rows: &Batch, layout: &Layout, context: &Context) -> Result<Spool> {
    let (mut spool, scratch) = (Spool::default(), context.isa.into());
    for piece in stretches(rows.rows, context.batch_rows) {
        spool.push(
            scratch,
            &rows.pick(scratch, &Selection::Range(piece))?,
            layout.fields(),
            context,
        )?;
    }
    Ok(spool)
}

pub(super) async fn join(
    join: &Join,
    output: &[Output],
    (build, build_layout): (Spool, Layout),
    mut probe: Stream,
    context: &Context,
) -> Result<Stream> {
    context.meter.chose(Kernel::Partitions);
    // Only keys that every match has can partition, and most alternatives turn out to have no rows.
    let mut join = join.clone();
    if !join.alternatives.is_empty() {
        let layout = probe.layout.clone();
        let rows = Spool::of(probe, context).await?;
        let mut filled = with_values(&rows, &layout, context).await?;
        filled.extend(with_values(&build, &build_layout, context).await?);
        join =
            narrowed(&join, |key| Ok(!filled.contains(&key.left) || !filled.contains(&key.right)))?;
        probe = rows.stream(&layout, context);
    }
    let mut summary = BuildSummary { has_rows: build.rows() > 0, has_null: false, block: None };
    if let JoinKind::In(_) = join.kind {
        let keys: Vec<_> =
            join.keys.iter().map(|key| build_layout.position(key.right)).try_collect()?;
        for batch in build.read(context.isa) {
            let batch = batch?;
            for key in &keys {
                summary.has_null |= batch.columns[*key].nulls(context.isa.into())?.is_some();
            }
            context.tick().await;
        }
    }
    let fields = sides(&join.kind, output, (&probe.layout, &build_layout));
    let grace = Arc::new(Grace {
        join: join.clone(),
        output: output.to_vec(),
        layout: Layout::new(fields.into_iter().map(|(_, field)| field), probe.layout.rows),
        probe: probe.layout.clone(),
        build: build_layout,
        summary,
    });
    match join.keys.is_empty() {
        true => Ok(grace.by_blocks(build, Spool::of(probe, context).await?, context)),
        false => grace.by_partitions(build, probe, context.clone()).await,
    }
}

/// The columns that are not NULL in every row.
async fn with_values(
    rows: &Spool,
    layout: &Layout,
    context: &Context,
) -> Result<HashSet<ColumnId>> {
    let mut filled = HashSet::new();
    for batch in rows.read(context.isa) {
        for (vector, field) in batch?.columns.iter().zip(layout.fields()) {
            if vector.nulls(context.isa.into())?.is_none_or(|it| it.null_count() < it.len()) {
                filled.insert(field.column.id);
            }
        }
        context.tick().await;
    }
    Ok(filled)
}

impl Grace {
    fn by_partitions(
        self: Arc<Self>,
        build: Spool,
        probe: Stream,
        job: Context,
    ) -> BoxFuture<Stream> {
        Box::pin(async move {
            let keys = self.join.keys.iter();
            let positions =
                keys.map(|it| Ok((self.probe.position(it.left)?, self.build.position(it.right)?)));
            let (probe_keys, build_keys): (Vec<_>, Vec<_>) = positions.collect::<Result<_>>()?;
            let hash =
                KeyHash::new(build_keys.iter().map(|at| self.build.fields()[*at].data_type()))?;
            let hash = hash.spreading_nulls(self.join.keys.iter().positions(|key| !key.null_safe));
            let build =
                Spool::partitioned(build.stream(&self.build, &job), (build_keys, &hash), &job)
                    .await?;
            let probe = Spool::partitioned(probe, (probe_keys, &hash), &job).await?;

            let (rows, bytes) = (build.rows(), bytes_for(&self.join, build.rows(), build.bytes()));
            // There are several parts even if the build side is small, so that all threads get some.
            let most = job.serial().room(RUN_BYTES).min(bytes / (2 * job.threads()));
            let parts = Spool::stretches(bytes, most).collect();
            Ok(Made::later(parts, self.layout.clone(), &job, move |partitions, job| {
                let (build, probe) =
                    (build.partitions(partitions.clone()), probe.partitions(partitions));
                let grace = self.clone();
                Box::pin(async move {
                    let is_most = 2 * build.rows() > rows;
                    let fits = job.has_room(bytes_for(&grace.join, build.rows(), build.bytes()));
                    Ok(Made::Stream(match (fits, is_most) {
                        (_, true) if !fits || job.must_spill() => {
                            grace.by_blocks(build, probe, &job)
                        }
                        (true, _) => grace.in_memory(build, probe, None, &job).await?,
                        (false, _) => {
                            let probe = probe.stream(&grace.probe, &job);
                            grace.by_partitions(build, probe, job).await?
                        }
                    }))
                })
            }))
        })
    }

    fn by_blocks(self: Arc<Self>, build: Spool, probe: Spool, context: &Context) -> Stream {
        let layout = self.layout.clone();
        // As a single part, the blocks are read by one job, in order.
        Made::later(vec![(build, probe)], layout.clone(), context, move |(build, probe), job| {
            let room = if job.must_spill() {
                0
            } else {
                job.room(bytes_for(&self.join, build.rows(), build.bytes()))
            };
            let mut blocks = build.split(|rows, bytes| bytes_for(&self.join, rows, bytes) <= room);
            blocks.resize_with(blocks.len().max(1), Spool::default);
            let (unmatched, last) =
                (Arc::new(Mutex::new(Mask::all(probe.rows()))), blocks.len() - 1);
            let (grace, blocks) = (self.clone(), blocks.into_iter().enumerate().collect());
            let stream = Made::later(blocks, layout.clone(), &job, move |(number, build), job| {
                let block = Block { unmatched: unmatched.clone(), is_last: number == last };
                let (grace, probe) = (grace.clone(), probe.clone());
                Box::pin(async move {
                    grace.in_memory(build, probe, Some(block), &job).await.map(Made::Stream)
                })
            });
            Box::pin(async { Ok(Made::Stream(stream)) })
        })
    }

    async fn in_memory(
        &self,
        build: Spool,
        probe: Spool,
        block: Option<Block>,
        job: &Context,
    ) -> Result<Stream> {
        let (built, summary) = (
            BuildBatch::new(build, &self.build, job).await?,
            BuildSummary { block, ..self.summary.clone() },
        );
        built
            .probe(&self.join, &self.output, probe.stream(&self.probe, job), Some(summary), job)
            .await
    }
}
