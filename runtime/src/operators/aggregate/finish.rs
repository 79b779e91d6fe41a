//! From all jobs' tables and runs to the groups, a part at a time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use itertools::Itertools;
use sigla_kernels::{Indices, Scratch};
use sigla_planner::logical::Aggregate;

use super::grouping::{Grouping, InputKind};
use super::local::Local;
use super::partition::{self, ALL_NEW};
use super::run::Runs;
use super::stale::Stale;
use super::states::{Columns, States, used_slots};
use super::table::Frozen;
use crate::Result;
use crate::exec::{Context, Field, Kernel, Layout, Stream, stretches};
use crate::operators::filter::{Conjunction, RuntimeFilter};
use crate::operators::materialize::{Made, RUN_ROWS, lazy};
use crate::vector::{Batch, Vector};

/// A dense part needs no hash table, and so can be larger than a hash partition.
const PART_SLOTS: usize = 1 << 16;

/// A column of the result.
pub(super) enum Selected {
    Key(usize),
    /// An aggregate, and the accumulator that serves it.
    Aggregate(usize, Aggregate),
}

/// A grouping that has had all its rows.
pub(in crate::operators) struct Grouped {
    finisher: Finisher,
    /// There are either tables that number their groups alike, or runs.
    tables: Vec<Frozen>,
    runs: Vec<Runs>,
}

/// Makes batches of the result.
pub(super) struct Finisher {
    pub grouping: Arc<Grouping>,
    selected: Vec<Selected>,
    pub layout: Layout,
    /// A top-N's test of one column. The other columns are made only for the groups that pass.
    cutoff: Option<(usize, Conjunction)>,
    /// How many groups the last hash partition had, for each [`ALL_NEW`] rows.
    pub new_groups: AtomicUsize,
}

impl Grouped {
    pub(super) async fn new(
        grouping: Arc<Grouping>,
        mut locals: Vec<Local>,
        (selected, fields): (Vec<Selected>, Vec<Field>),
        context: &Context,
    ) -> Result<Self> {
        loop {
            if locals.iter().any(|local| !local.runs.is_empty()) {
                let seal = |mut local: Local, _: Scratch<'_>| local.seal().map(|()| local);
                locals = context.map(RUN_ROWS, locals, seal).await?;
            }
            let Some(stale) = Stale::take(&grouping, &mut locals) else { break };
            locals = Box::pin(stale.add_again(&grouping, locals, context)).await?;
        }
        let mut tables = locals.iter_mut().filter_map(Local::take_table).collect_vec();
        let mut runs = locals.into_iter().flat_map(|local| local.runs).collect_vec();
        if tables.is_empty() && grouping.keys.fields().is_empty() {
            tables.push(no_rows(&grouping)?);
        }
        let shape = grouping.shapes.latest();
        shape.as_ref().inspect(|shape| context.meter.chose(shape.kernel(&grouping)));
        if !runs.is_empty() {
            context.meter.chose(Kernel::Partitions);
        }
        if !runs.is_empty() || tables.len() > 1 && shape.is_some_and(|it| it.dense.is_none()) {
            let groups = tables.iter().map(|table| table.ids).sum();
            let pieces = tables.drain(..).map(Arc::new);
            let pieces = pieces.flat_map(|it| it.stretches().map(move |ids| (it.clone(), ids)));
            let shared = grouping.clone();
            let partition = move |(table, ids): (Arc<Frozen>, _), _: Scratch<'_>| {
                let mut runs = Runs::new(&table.shape, InputKind::States, 0, &shared);
                runs.push_states(&table, ids, &shared)?;
                runs.rows.seal(&shared.context).map(|()| runs)
            };
            runs.extend(context.map(groups, pieces.collect_vec(), partition).await?);
        }
        let (layout, new_groups) = (Layout::new(fields, 0), (ALL_NEW / 2).into());
        let finisher = Finisher { grouping, selected, layout, cutoff: None, new_groups };
        Ok(Self { finisher, tables, runs })
    }

    /// Its groups. `filters` may have the cutoff of a top-N above, on one column.
    pub async fn stream(self, filters: &[RuntimeFilter], context: &Context) -> Result<Stream> {
        let Self { mut finisher, tables, runs } = self;
        let ids = tables.first().map_or(0, |table| table.ids);
        let parts = stretches(ids, PART_SLOTS.div_ceil(tables.len().clamp(1, 8))).collect_vec();
        // A single part is made before the top-N has seen a row.
        if let Some(filter) = filters.first().filter(|it| it.is_of_column() && parts.len() != 1) {
            let column = finisher.layout.position(filter.columns[0].id)?;
            let (layout, unmetered) =
                (finisher.layout.pick(&[column]), context.with_meter(&Default::default()));
            finisher.cutoff =
                Some((column, Conjunction::new(&[], &filters[..1], &layout, &unmetered)?));
        }
        if !runs.is_empty() {
            return partition::groups(Arc::new(finisher), runs, 0, context.clone()).await;
        }
        let layout = finisher.layout.with_rows(ids.min(finisher.grouping.keys.rows));
        let shared = Arc::new((finisher, tables));
        lazy(parts, layout, context, move |ids, job| {
            let shared = shared.clone();
            Box::pin(async move { shared.0.slots(&shared.1, ids, job.isa.into()).map(Made::Batch) })
        })
        .await
    }
}

/// The one group of an aggregate that has no keys and has had no rows.
fn no_rows(grouping: &Grouping) -> Result<Frozen> {
    let shape = grouping.shapes.after(None, false, &[], grouping, grouping.context.isa.into())?;
    let (states, (keys, hashes)) = (States::new(grouping, Some(1))?, Default::default());
    Ok(Frozen { shape, ids: 1, keys, hashes, states, _memory: grouping.context.reservation() })
}

impl Finisher {
    /// The groups that have these ids in every table.
    fn slots(&self, tables: &[Frozen], ids: Range<usize>, scratch: Scratch<'_>) -> Result<Batch> {
        let (grouping, first) = (&*self.grouping, &tables[0]);
        // Where keys come in order, most stretches of slots were met by one job alone.
        let mut tables = tables.iter().collect_vec();
        if tables.len() > 1 && ids.len() < first.ids {
            let used = tables
                .into_iter()
                .map(|it| Ok(it.states.has_rows_in(scratch.isa, ids.clone())?.then_some(it)));
            tables = used.flatten_ok().collect::<Result<_>>()?;
        }
        if let [] | [_] = tables[..] {
            let only = tables.first().unwrap_or(&first);
            let groups = only.groups(ids, grouping)?;
            return self.batch((only, groups.clone()), (&only.states, groups), scratch);
        }
        let groups = used_slots(scratch.isa, tables.iter().map(|table| &table.states), ids)?;
        let (mut merged, all) = (States::new(grouping, None)?, Indices::of_range(0..groups.len())?);
        for table in tables {
            let states = table.states.states(grouping, &groups, scratch)?;
            let states: Columns<'_> = states.iter().collect();
            let map = grouping.payload_map(InputKind::States);
            merged.add(grouping, map, (all.codes(), &states), &[], scratch)?;
        }
        self.batch((first, groups), (&merged, all), scratch)
    }

    /// The result for the groups that have these ids among the keys, and these among the states.
    pub fn batch(
        &self,
        (keys, mut key_ids): (&Frozen, Indices),
        (states, mut state_ids): (&States, Indices),
        scratch: Scratch<'_>,
    ) -> Result<Batch> {
        let column = |at: usize, key_ids: &Indices, state_ids: &Indices| -> Result<Vector> {
            match &self.selected[at] {
                Selected::Key(position) => keys.key(*position, key_ids, scratch),
                Selected::Aggregate(index, aggregate) => {
                    states.column(&self.grouping, (*index, aggregate), state_ids, scratch)
                }
            }
        };
        if let Some((at, cutoff)) = &self.cutoff {
            let tested =
                Batch { columns: vec![column(*at, &key_ids, &state_ids)?], rows: key_ids.len() };
            let mut passing = scratch.mask(tested.rows);
            cutoff.clone().refine(&tested, &mut passing, scratch, &self.grouping.context)?;
            key_ids.retain(scratch, &passing)?;
            state_ids.retain(scratch, &passing)?;
        }
        let columns = (0..self.selected.len()).map(|at| column(at, &key_ids, &state_ids));
        Ok(Batch { columns: columns.try_collect()?, rows: key_ids.len() })
    }
}
