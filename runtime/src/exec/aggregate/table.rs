//! One thread's groups and their accumulators, and the merge of all threads'.

use std::ops::Range;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::filter::{self, Mask};
use sigla_kernels::{Indices, Isa};
use sigla_planner::logical::Aggregate;

use super::accumulator::Accumulator;
use super::counter::{Counter, Merge, Route};
use super::grouper::{Grouper, RowTable};
use crate::Result;
use crate::exec::layout::Layout;
use crate::exec::{Context, collect};
use crate::vector::{Batch, Integers, Vector};

/// A partition has about this many groups, so that merging it stays within the L2 cache.
const PARTITION_GROUPS: usize = 1 << 14;
/// A dense partition needs no hash table, and so can be larger.
const PARTITION_SLOTS: usize = 1 << 16;

/// A column of the merged table.
pub(super) enum Selection {
    Key(usize),
    RowCount,
    /// An aggregate, and the accumulator that it is finished from.
    Result(usize, Aggregate),
}

#[derive(Clone)]
pub(super) struct GroupedTable {
    isa: Isa,
    is_grouped: bool,
    grouper: Grouper,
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
        let (is_grouped, grouper) = (!keys.fields().is_empty(), Grouper::new(keys, context)?);
        Ok(Self {
            isa: context.isa,
            is_grouped,
            grouper,
            ids: Indices::default(),
            rows: Counter::default(),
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
    ) -> Result<()> {
        self.add(batch, keys, arguments, true)
    }

    /// The same for rows that some table has counted already.
    pub fn add_values(
        &mut self,
        batch: &Batch,
        keys: &[usize],
        arguments: &[(usize, usize)],
    ) -> Result<()> {
        self.add(batch, keys, arguments, false)
    }

    fn add(
        &mut self,
        batch: &Batch,
        keys: &[usize],
        arguments: &[(usize, usize)],
        counts: bool,
    ) -> Result<()> {
        let keys = keys.iter().map(|key| &batch.columns[*key]).collect_vec();
        let ids = self.grouper.assign(self.isa, &keys, batch.rows, &mut self.ids)?;
        if counts {
            self.rows.add(self.isa, ids)?;
        }
        arguments.iter().try_for_each(|(accumulator, column)| {
            self.accumulators[*accumulator].add(self.isa, ids, &batch.columns[*column])
        })
    }

    /// The groups of all `tables`, which are clones of one, as a batch for each partition.
    pub fn merge(
        tables: &[Self],
        selections: &[Selection],
        context: Context<'_>,
    ) -> Result<Vec<Batch>> {
        let groups = tables.iter().map(|table| table.grouper.groups()).max().unwrap_or(0);
        let threads = context.threads.for_rows(groups);
        if let Some(Grouper::Dense(_)) = tables.first().map(|table| &table.grouper) {
            return threads.map(collect::stretches(groups, PARTITION_SLOTS), |slots| {
                merge_dense(tables, slots, selections)
            });
        }
        let partitions = groups.div_ceil(PARTITION_GROUPS);
        let scattered = threads.map(tables, |table| Ok(table.scatter(partitions)))?;
        threads.map(0..partitions, |partition| {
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

fn merge_dense(
    tables: &[GroupedTable],
    slots: Range<usize>,
    selections: &[Selection],
) -> Result<Batch> {
    let (isa, first) = (tables[0].isa, &tables[0]);
    // Without GROUP BY there is one group, even of no rows.
    let mut unused =
        if first.is_grouped { Mask::all(slots.len()) } else { Mask::none(slots.len()) };
    tables.iter().try_for_each(|table| table.rows.drop_counted(isa, slots.start, &mut unused))?;
    unused.negate();
    let mut used = Indices::default();
    filter::select(isa, &unused, &mut used)?;

    let ids = used.as_slice().iter().map(|slot| slot + slots.start as u32).collect_vec();
    let (from, to) = (
        Indices::new(isa, ids, slots.end)?,
        Indices::new(isa, (0..used.len() as u32).collect(), used.len())?,
    );
    let routes = (0..tables.len())
        .map(|table| Route { table, from: from.clone(), to: to.clone() })
        .collect_vec();
    finish(tables, &Merge { isa, routes: &routes, groups: used.len() }, selections, |key| {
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
    let (isa, mut routes) = (tables[0].isa, Vec::new());
    let (mut packed, mut wide) = (GroupTable::default(), None);
    for (index, (table, members)) in tables.iter().zip(members).enumerate() {
        let (from, mut to) =
            (Indices::new(isa, members.to_vec(), table.grouper.groups())?, Indices::default());
        match &table.grouper {
            Grouper::Dense(_) => {}
            Grouper::Packed(_, own) => {
                packed.reserve(members.len());
                packed.assign(isa, &filter::lookup(own.keys(), from.codes())?, &mut to)?;
            }
            Grouper::Wide(encoder, own) => {
                let merged = wide
                    .get_or_insert_with(|| RowTable::new(encoder.no_rows(), own.hasher.clone()));
                to = merged.assign(
                    isa,
                    from.codes().iter().map(|id| (own.hashes[id], own.rows.row(id))),
                )?;
            }
        }
        routes.push(Route { table: index, from, to });
    }
    let (groups, wide_keys) = match (&tables[0].grouper, wide) {
        (Grouper::Wide(encoder, _), Some(merged)) => {
            (merged.hashes.len(), encoder.decode(&merged.rows)?)
        }
        _ => (packed.keys().len(), Vec::new()),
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
