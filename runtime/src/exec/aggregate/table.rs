//! One thread's groups and their accumulators, and the merge of all threads'.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::filter::{self, Mask};
use sigla_kernels::{Codes, Indices};
use sigla_planner::logical::Aggregate;

use super::accumulator::Accumulator;
use super::counter::Counter;
use super::folding::Folding;
use super::grouper::Grouper;
use super::open::Keys;
use super::states::{Merge, Moves, Route};
use super::wide::MergedRows;
use crate::Result;
use crate::exec::Context;
use crate::exec::collect::{self, Held};
use crate::exec::layout::Layout;
use crate::vector::{Batch, Integers, Vector};

/// A partition has about this many groups, so that merging it stays within the L2 cache.
const PARTITION_GROUPS: usize = 1 << 14;
/// A dense partition needs no hash table, and so can be larger.
const PARTITION_SLOTS: usize = 1 << 16;

/// Open keys stop widening once their groups have moved this many more times than rows have come.
const FREE_MOVES: usize = 1 << 24;

/// A column of the merged table.
pub(super) enum Selection {
    Key(usize),
    RowCount,
    /// An aggregate, and the accumulator that it is finished from.
    Result(usize, Aggregate),
}

#[derive(Clone)]
pub(super) struct GroupedTable {
    folding: Folding,
    keys: Keys,
    grouper: Grouper,
    /// How many more groups may be moved for the sake of wider domains.
    moves_left: usize,
    /// The grouper that suits the first batch of any clone, which all then start with.
    shortcut: Arc<OnceLock<Option<Grouper>>>,
    has_rows: bool,
    ids: Indices,
    rows: Counter,
    accumulators: Vec<Accumulator>,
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
        self.rows.add(self.folding, ids)?;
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
        } else if tables.iter().map(|table| table.grouper.is_suited()).all_equal() {
            return Ok(());
        }
        let grouper = tables[0].full_grouper(context)?;
        context
            .for_rows(most_groups(tables))
            .map(tables, |table| table.move_to(grouper.clone()))?;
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
            to.start_digits(
                isa,
                grouper.assign(isa, &keys.iter().collect_vec(), from.len(), &mut self.ids)?,
            );
        }
        let moves = Moves { from, to };
        self.rows.rearrange(&moves);
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.rearrange(&moves));
        self.grouper = grouper;
        Ok(())
    }

    /// The groups of all `tables`, which are settled, as a batch for each partition.
    pub fn merge(tables: &[Self], selections: &[Selection], context: Context<'_>) -> Result<Held> {
        let groups = most_groups(tables);
        let context = context.for_rows(groups);
        tables.iter().for_each(|table| context.meter.chose(table.grouper.kernel(table.folding)));
        if let Some(Grouper::Dense(_)) = tables.first().map(|table| &table.grouper) {
            let partitions = collect::stretches(groups, PARTITION_SLOTS);
            return Held::make(partitions, context, |slots| merge_dense(tables, slots, selections));
        }
        let partitions = groups.div_ceil(PARTITION_GROUPS);
        let scattered = context.map(tables, |table| Ok(table.scatter(partitions)))?;
        Held::make(0..partitions, context, |partition| {
            merge_hashed(tables, scattered.iter().map(|groups| &groups[partition][..]), selections)
        })
    }

    /// The ids of each partition's groups. Equal keys of different tables land in the same one.
    fn scatter(&self, partitions: usize) -> Vec<Vec<u32>> {
        let words: &[u64] = match &self.grouper {
            Grouper::Dense(_) => &[],
            Grouper::Packed(_, table) => table.keys(),
            Grouper::Wide(_, table) => &table.hashes,
        };
        let mut groups = vec![Vec::new(); partitions];
        for (id, word) in words.iter().enumerate() {
            let hash = word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            groups[((hash * partitions as u64) >> 32) as usize].push(id as u32);
        }
        groups
    }
}

fn group_bytes(accumulators: &[Accumulator]) -> usize {
    size_of::<u32>() + accumulators.len() * size_of::<i64>()
}

fn most_groups(tables: &[GroupedTable]) -> usize {
    tables.iter().map(|table| table.grouper.groups()).max().unwrap_or(0)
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
fn used_slots(tables: &[GroupedTable], slots: Range<usize>) -> Result<Indices> {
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

fn merge_dense(
    tables: &[GroupedTable],
    slots: Range<usize>,
    selections: &[Selection],
) -> Result<Batch> {
    let (isa, first, from) = (tables[0].folding.isa, &tables[0], used_slots(tables, slots)?);
    let to = Indices::new(isa, (0..from.len() as u32).collect(), from.len())?;
    let routes = (0..tables.len())
        .map(|table| Route { table, from: from.clone(), to: to.clone() })
        .collect_vec();
    finish(tables, &Merge { isa, routes: &routes, groups: from.len() }, selections, |key| {
        match &first.grouper {
            Grouper::Dense(dense) => dense.key(isa, key, from.as_slice()),
            _ => Err(crate::Error::invalid_plan("tables of one aggregate differ")),
        }
    })
}

/// Merges one partition, whose groups in each table are `members`.
fn merge_hashed<'a>(
    tables: &[GroupedTable],
    members: impl Iterator<Item = &'a [u32]>,
    selections: &[Selection],
) -> Result<Batch> {
    let (isa, mut routes) = (tables[0].folding.isa, Vec::new());
    let (mut packed, mut wide) = (GroupTable::default(), MergedRows::default());
    for (index, (table, members)) in tables.iter().zip(members).enumerate() {
        let (from, mut to) =
            (Indices::new(isa, members.to_vec(), table.grouper.groups())?, Indices::default());
        match &table.grouper {
            Grouper::Dense(_) => {}
            Grouper::Packed(_, own) => {
                packed.reserve(members.len());
                packed.assign(isa, &filter::lookup(own.keys(), from.codes())?, &mut to)?;
            }
            Grouper::Wide(_, own) => wide.assign(isa, own, members, &mut to)?,
        }
        routes.push(Route { table: index, from, to });
    }
    let groups = wide.rows.len().max(packed.keys().len());
    let has_keys = selections.iter().any(|selection| matches!(selection, Selection::Key(_)));
    let wide_keys = match &tables[0].grouper {
        Grouper::Wide(encoder, _) if has_keys => encoder.decode(wide.rows)?,
        _ => Vec::new(),
    };
    finish(tables, &Merge { isa, routes: &routes, groups }, selections, |key| {
        match &tables[0].grouper {
            Grouper::Packed(packer, _) => packer.unpack(key, packed.keys()),
            _ => Ok(wide_keys[key].clone()),
        }
    })
}

fn finish(
    tables: &[GroupedTable],
    merge: &Merge<'_>,
    selections: &[Selection],
    key: impl Fn(usize) -> Result<Vector>,
) -> Result<Batch> {
    let rows = Integers::new(
        merge.isa,
        DataType::Int64,
        Counter::merge(merge, |table| &tables[table].rows)?.into(),
        None,
    );
    let columns = selections.iter().map(|selection| match selection {
        Selection::Key(position) => key(*position),
        Selection::RowCount => Ok(Vector::Integers(rows.clone())),
        Selection::Result(index, aggregate) => tables[0].accumulators[*index].finish(
            aggregate,
            merge,
            |table| &tables[table].accumulators[*index],
            &rows.values,
        ),
    });
    Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: merge.groups })
}
