//! One thread's groups and their accumulators.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use sigla_kernels::{Codes, Indices, Mask, filter};

use super::accumulator::Accumulator;
use super::counter::Counter;
use super::folding::Folding;
use super::grouper::Grouper;
use super::open::Keys;
use super::states::Moves;
use crate::Result;
use crate::exec::Context;
use crate::exec::layout::Layout;
use crate::vector::{Batch, Vector};

/// Open keys stop widening once their groups have moved this many more times than rows have come.
const FREE_MOVES: usize = 1 << 24;

#[derive(Clone)]
pub(super) struct GroupedTable {
    pub folding: Folding,
    keys: Keys,
    pub grouper: Grouper,
    /// How many more groups may be moved for the sake of wider domains.
    moves_left: usize,
    /// The grouper that suits the first batch of any clone, which all then start with.
    shortcut: Arc<OnceLock<Option<Grouper>>>,
    has_rows: bool,
    ids: Indices,
    pub rows: Counter,
    pub accumulators: Vec<Accumulator>,
}

impl GroupedTable {
    pub fn new(
        keys: &Layout,
        accumulators: Vec<Accumulator>,
        context: Context<'_>,
    ) -> Result<Self> {
        let grouper = Grouper::new(keys, group_bytes(&accumulators), context)?;
        let (ids, rows) = Default::default();
        Ok(Self {
            folding: Folding::new(context),
            keys: Keys::new(keys),
            grouper,
            moves_left: FREE_MOVES,
            shortcut: Arc::default(),
            has_rows: false,
            ids,
            rows,
            accumulators,
        })
    }

    /// Counts the batch's rows by its `keys` columns, and gives each accumulator in `arguments` its
    /// column.
    pub fn add_rows(
        &mut self,
        batch: &Batch,
        keys: &[usize],
        arguments: &[(usize, usize)],
        context: Context<'_>,
    ) -> Result<()> {
        let keys = keys.iter().map(|key| &batch.columns[*key]).collect_vec();
        self.moves_left += batch.rows;
        if self.keys.admit(context.isa, &keys, self.grouper.groups() <= self.moves_left)? {
            self.moves_left = self.moves_left.saturating_sub(self.grouper.groups());
            self.move_to(self.full_grouper(context)?)?;
        }
        if !std::mem::replace(&mut self.has_rows, true) && self.keys.are_closed() {
            if self.shortcut.get().is_none() {
                let (layout, bytes) = (self.keys.layout(), group_bytes(&self.accumulators));
                let found = Grouper::suited_to(&layout, &keys, bytes, context)?;
                self.shortcut.get_or_init(|| found);
            }
            self.take_shortcut();
        }
        let checks = self.grouper.followers().iter_mut().map(|key| key.holds(context.isa, &keys));
        if !checks.process_results(|mut checks| checks.all(|holds| holds))? {
            self.move_to(self.full_grouper(context)?)?;
        }
        let ids = self.grouper.assign(context.isa, &keys, batch.rows, &mut self.ids)?;
        let continued = continued_columns(batch, context);
        self.rows.add(self.folding.groups(ids).prefetching_after(&continued))?;
        accumulate(self.folding, &mut self.accumulators, ids, batch, arguments)
    }

    /// The same for rows that some table has counted already, once the tables are settled. The keys
    /// are the batch's first columns.
    pub fn add_values(&mut self, batch: &Batch, arguments: &[(usize, usize)]) -> Result<()> {
        let keys = batch.columns.iter().take(self.keys.len()).collect_vec();
        let ids = self.grouper.assign(self.folding.isa, &keys, batch.rows, &mut self.ids)?;
        accumulate(self.folding, &mut self.accumulators, ids, batch, arguments)
    }

    pub fn bytes(&self) -> usize {
        self.grouper.bytes()
            + self.rows.bytes()
            + self.accumulators.iter().map(Accumulator::bytes).sum::<usize>()
    }

    /// Makes all `tables`, which are clones of one, number their groups alike.
    pub fn settle(tables: &mut [Self], context: Context<'_>) -> Result<()> {
        tables.iter_mut().filter(|table| !table.has_rows).for_each(Self::take_shortcut);
        if let Some(keys) = Keys::settle(context.isa, tables.iter().map(|table| &table.keys))? {
            tables.iter_mut().for_each(|table| table.keys = keys.clone());
        } else if tables.iter().map(|table| table.grouper.shape()).all_equal() {
            return Ok(());
        }
        let grouper = tables[0].full_grouper(context)?;
        context.for_rows(all_groups(tables)).map(tables, |table| table.move_to(grouper.clone()))?;
        Ok(())
    }

    /// An empty grouper on all the keys.
    fn full_grouper(&self, context: Context<'_>) -> Result<Grouper> {
        Grouper::new(&self.keys.layout(), group_bytes(&self.accumulators), context)
    }

    /// For a table that has no groups yet.
    fn take_shortcut(&mut self) {
        if let Some(Some(grouper)) = self.shortcut.get() {
            self.grouper = grouper.clone();
        }
    }

    /// Numbers the groups anew, with an empty `grouper` whose domains hold them.
    fn move_to(&mut self, mut grouper: Grouper) -> Result<()> {
        let (isa, groups) = (self.folding.isa, self.grouper.groups());
        let from = used_slots(std::slice::from_ref(self), 0..groups)?;
        let mut to = Indices::default();
        if !from.is_empty() {
            let keys = self.grouper.keys(isa, &from, self.keys.len())?;
            let ids = grouper.assign(isa, &keys.iter().collect_vec(), from.len(), &mut self.ids)?;
            to = Indices::widened(isa, ids);
        }
        let moves = Moves { from, to };
        self.rows.rearrange(&moves);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.rearrange(&moves));
        self.grouper = grouper;
        Ok(())
    }
}

/// The codes of a full batch, which is likely a stretch of a segment that the next one continues.
fn continued_columns<'a>(batch: &'a Batch, context: Context<'_>) -> Vec<Codes<'a>> {
    let codes = |column: &'a Vector| match column {
        Vector::Coded { codes, .. } if batch.rows == context.batch_rows => Some(codes.codes()),
        _ => None,
    };
    batch.columns.iter().filter_map(codes).collect()
}

fn group_bytes(accumulators: &[Accumulator]) -> usize {
    size_of::<u32>() + accumulators.len() * size_of::<i64>()
}

pub(super) fn all_groups(tables: &[GroupedTable]) -> usize {
    tables.iter().map(|table| table.grouper.groups()).sum()
}

fn accumulate(
    folding: Folding,
    accumulators: &mut [Accumulator],
    ids: Codes<'_>,
    batch: &Batch,
    arguments: &[(usize, usize)],
) -> Result<()> {
    arguments.iter().try_for_each(|(accumulator, column)| {
        accumulators[*accumulator].add(folding, ids, &batch.columns[*column])
    })
}

/// Those of these group ids that have a row in one of `tables`.
pub(super) fn used_slots(tables: &[GroupedTable], slots: Range<usize>) -> Result<Indices> {
    // Without GROUP BY there is one group, even of no rows.
    let (isa, is_grouped) = (tables[0].folding.isa, tables[0].keys.len() > 0);
    let mut unused = if is_grouped { Mask::all(slots.len()) } else { Mask::none(slots.len()) };
    tables.iter().try_for_each(|table| table.rows.drop_counted(isa, slots.start, &mut unused))?;
    unused.negate();
    let mut used = Indices::default();
    filter::select(isa, &unused, &mut used)?;
    Ok(Indices::new(
        isa,
        used.as_slice().iter().map(|slot| slot + slots.start as u32).collect(),
        slots.end,
    )?)
}
