//! From all jobs' tables and runs to the groups, a partition at a time.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Arena, Indices, Scratch};
use sigla_planner::logical::Aggregate;

use super::Feeder;
use super::grouping::{Grouping, Intake};
use super::local::Local;
use super::run::{PARTITIONS, RUN_ROWS, Run};
use super::shape::Shape;
use super::states::{Columns, States, used_slots};
use super::table::{Frozen, HashedKeys};
use crate::Result;
use crate::exec::{BoxFuture, Context, Field, Kernel, Layout, Stream, stretches};
use crate::operators::keys;
use crate::operators::materialize::lazy;
use crate::vector::{Batch, Selection, Vector};

/// A partition has about this many rows and states, so that finishing it stays within the L2 cache.
const PARTITION_ROWS: usize = 1 << 15;
/// A dense partition needs no hash table, and so can be larger.
const PARTITION_SLOTS: usize = 1 << 17;

/// A column of the result.
pub(super) enum Selected {
    Key(usize),
    /// An aggregate, and the accumulator that serves it.
    Aggregate(usize, Aggregate),
}

struct Finisher {
    grouping: Arc<Grouping>,
    selected: Vec<Selected>,
    tables: Vec<Frozen>,
    runs: Vec<Run>,
}

/// The groups of all `locals`.
pub(super) async fn groups(
    grouping: Arc<Grouping>,
    mut locals: Vec<Local>,
    selected: Vec<Selected>,
    fields: Vec<Field>,
    context: &Context,
) -> Result<Stream> {
    locals.iter_mut().try_for_each(|local| context.meter.time(|| local.write_pending()))?;
    while let Some((intake, rows)) = Stale::take(&grouping, &mut locals) {
        locals = Box::pin(rows.add_again(&grouping, intake, locals, context)).await?;
        locals.iter_mut().try_for_each(Local::write_pending)?;
    }
    let mut tables = locals.iter_mut().filter_map(Local::take_table).collect_vec();
    let mut runs = locals.into_iter().flat_map(|local| local.runs).collect_vec();
    if tables.is_empty() && grouping.keys.fields().is_empty() {
        tables.push(no_rows(&grouping)?);
    }
    let shape = grouping.shapes.latest();
    shape.as_ref().inspect(|shape| context.meter.chose(shape.kernel(&grouping)));
    let is_dense = shape.is_some_and(|shape| shape.dense.is_some());

    if runs.is_empty() && (is_dense || tables.len() <= 1) {
        let ids = tables.first().map_or(0, |table| table.ids);
        let parts = stretches(ids, PARTITION_SLOTS.div_ceil(tables.len().clamp(1, 8))).collect();
        let layout = Layout::new(fields, ids.min(grouping.keys.rows));
        let finisher = Arc::new(Finisher { grouping, selected, tables, runs });
        return lazy(parts, layout, context, move |ids, job| {
            let finisher = finisher.clone();
            Box::pin(async move { finisher.slots(ids, job.isa.into()) })
        })
        .await;
    }
    if !runs.is_empty() {
        context.meter.chose(Kernel::Partitions);
    }
    let groups = tables.iter().map(|table| table.ids).sum();
    let pieces = tables
        .drain(..)
        .map(Arc::new)
        .flat_map(|it| stretches(it.ids, RUN_ROWS / 2).map(move |ids| (it.clone(), ids)));
    let shared = grouping.clone();
    runs.extend(
        context
            .map(groups, pieces.collect_vec(), move |(table, ids), _| {
                Run::of_states(&table, ids, &shared)
            })
            .await?,
    );
    let rows: usize = runs.iter().map(Run::rows).sum();
    let parts = stretches(PARTITIONS, (PARTITIONS * PARTITION_ROWS / rows.max(1)).max(1)).collect();
    let finisher = Arc::new(Finisher { grouping, selected, tables, runs });
    lazy(parts, Layout::new(fields, rows), context, move |partitions, job| {
        Box::pin(finisher.clone().partitions(partitions, job))
    })
    .await
}

/// The one group of an aggregate that has no keys and has had no rows.
fn no_rows(grouping: &Grouping) -> Result<Frozen> {
    let shape = grouping.shapes.after(None, false, &[], grouping, grouping.context.isa.into())?;
    let (states, (keys, hashes)) = (States::new(grouping, Some(1))?, Default::default());
    Ok(Frozen { shape, ids: 1, keys, hashes, states, _memory: grouping.context.reservation() })
}

impl Finisher {
    /// The groups that have these ids in every table.
    fn slots(&self, ids: Range<usize>, scratch: Scratch<'_>) -> Result<Batch> {
        let (grouping, first) = (&*self.grouping, &self.tables[0]);
        if self.tables.len() == 1 {
            let groups = first.groups(ids, grouping)?;
            return self.batch(
                first.key_reader(&groups, scratch)?,
                &first.states,
                &groups,
                scratch,
            );
        }
        let groups = used_slots(scratch.isa, self.tables.iter().map(|table| &table.states), ids)?;
        let (mut merged, all) = (States::new(grouping, None)?, Indices::of_range(0..groups.len())?);
        for table in &self.tables {
            let states = table.states.states(grouping, &groups, scratch)?;
            let states: Columns<'_> = states.iter().collect();
            merged.add(
                grouping,
                grouping.route(Intake::States),
                (all.codes(), &states),
                &[],
                scratch,
            )?;
        }
        self.batch(first.key_reader(&groups, scratch)?, &merged, &all, scratch)
    }

    /// The groups of some hash partitions.
    async fn partitions(self: Arc<Self>, partitions: Range<usize>, job: Context) -> Result<Batch> {
        let (grouping, layout) = (&*self.grouping, &self.runs[0].shape.keys);
        let slices = self
            .runs
            .iter()
            .map(|run| (run, run.partitioning.rows(partitions.clone())))
            .collect_vec();
        let (mut table, mut states) = (HashedKeys::new(layout), States::new(grouping, None)?);
        table.reserve(
            slices.iter().map(|(_, rows)| rows.len()).sum::<usize>().min(2 * PARTITION_ROWS),
        );
        let (mut arena, mut ids, mut memory) =
            (Arena::default(), Indices::default(), job.reservation());
        for (run, rows) in slices.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            {
                let (scratch, slice) = (arena.scratch(job.isa), Selection::Range(rows.clone()));
                memory.resize(table.bytes(rows.len()) + states.bytes())?;
                let hashes = run.hashes.get(rows).unwrap_or_default();
                table.assign(
                    scratch,
                    &keys::pick(scratch, &run.keys, &slice)?,
                    hashes,
                    &mut ids,
                )?;
                let payload: Vec<_> =
                    run.payload.iter().map(|it| slice.of(scratch, it)).try_collect()?;
                let payload: Columns<'_> = payload.iter().collect();
                states.add(
                    grouping,
                    grouping.route(run.intake),
                    (ids.codes(), &payload),
                    &[],
                    scratch,
                )?;
            }
            job.tick().await;
        }
        // A table that has seen no key does not know its columns.
        if table.len() == 0 {
            return Ok(Batch::default());
        }
        let (all, (keys, _), scratch) =
            (Indices::of_range(0..table.len())?, table.into_keys(), job.isa.into());
        self.batch(|key| layout.decode(scratch, &keys, key), &states, &all, scratch)
    }

    fn batch(
        &self,
        key: impl Fn(usize) -> Result<Vector>,
        states: &States,
        ids: &Indices,
        scratch: Scratch<'_>,
    ) -> Result<Batch> {
        let columns = self.selected.iter().map(|selected| match selected {
            Selected::Key(position) => key(*position),
            Selected::Aggregate(slot, aggregate) => {
                states.column(&self.grouping, (*slot, aggregate), ids, scratch)
            }
        });
        Ok(Batch { columns: columns.try_collect()?, rows: ids.len() })
    }
}

/// Tables and runs of one intake, whose shapes are not the latest.
struct Stale {
    tables: Vec<Frozen>,
    runs: Vec<Run>,
}

enum Piece {
    Groups(Arc<Frozen>, Range<usize>),
    Run(Run),
}

impl Stale {
    fn take(grouping: &Grouping, locals: &mut [Local]) -> Option<(Intake, Self)> {
        let latest = grouping.shapes.latest()?;
        let is_stale = |shape: &Arc<Shape>| !Arc::ptr_eq(shape, &latest);
        let mut tables = Vec::new();
        for local in locals.iter_mut() {
            tables.append(&mut local.retired);
            if local.shape().is_some_and(is_stale) {
                tables.extend(local.take_table());
            }
        }
        let mut runs =
            locals.iter().flat_map(|local| &local.runs).filter(|run| is_stale(&run.shape));
        let intake =
            if tables.is_empty() { runs.next()?.intake.replayed() } else { Intake::States };
        let is_taken = |run: &mut Run| is_stale(&run.shape) && run.intake.replayed() == intake;
        let runs =
            locals.iter_mut().flat_map(|local| local.runs.extract_if(.., is_taken).collect_vec());
        Some((intake, Self { tables, runs: runs.collect() }))
    }

    async fn add_again(
        self,
        grouping: &Arc<Grouping>,
        intake: Intake,
        locals: Vec<Local>,
        context: &Context,
    ) -> Result<Vec<Local>> {
        let rows =
            self.tables.iter().map(|table| table.ids).chain(self.runs.iter().map(Run::rows)).sum();
        let tables = self.tables.into_iter().map(Arc::new);
        let groups = tables.flat_map(|it| {
            stretches(it.ids, PARTITION_SLOTS).map(move |ids| Piece::Groups(it.clone(), ids))
        });
        let pieces = groups.chain(self.runs.into_iter().map(Piece::Run)).collect();
        let fields = grouping.keys.fields().iter().chain(&grouping.route(intake).fields).cloned();
        let shared = grouping.clone();
        let make = move |piece: Piece, _| -> BoxFuture<Batch> {
            let grouping = shared.clone();
            Box::pin(async move { piece.batch(&grouping) })
        };
        let stream = lazy(pieces, Layout::new(fields, rows), context, make).await?;
        Feeder::feed(stream, grouping, intake, locals, context).await
    }
}

impl Piece {
    /// Its keys, and then its payload.
    fn batch(self, grouping: &Grouping) -> Result<Batch> {
        let (scratch, keys) = (grouping.context.isa.into(), 0..grouping.keys.fields().len());
        let (mut columns, payload, rows): (Vec<_>, _, _) = match self {
            Self::Groups(table, ids) => {
                let ids = table.groups(ids, grouping)?;
                let keys = keys.map(table.key_reader(&ids, scratch)?).try_collect()?;
                (keys, table.states.states(grouping, &ids, scratch)?, ids.len())
            }
            Self::Run(run) => {
                let keys =
                    keys.map(|key| run.shape.keys.decode(scratch, &run.keys, key)).try_collect()?;
                (keys, run.payload.clone(), run.rows())
            }
        };
        columns.extend(payload);
        Ok(Batch { columns, rows })
    }
}
