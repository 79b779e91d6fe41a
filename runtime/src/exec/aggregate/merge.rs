//! Merging the threads' tables, in parallel by partitions of their groups.

use std::ops::Range;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::aggregate::GroupTable;
use sigla_kernels::{Indices, filter};
use sigla_planner::logical::Aggregate;

use super::counter::Counter;
use super::dense::Dense;
use super::grouper::Grouper;
use super::states::{Merge, Route};
use super::table::{GroupedTable, all_groups, used_slots};
use super::wide::MergedRows;
use crate::exec::Context;
use crate::exec::collect::Held;
use crate::threads::stretches;
use crate::vector::{Batch, Integers, Vector};
use crate::{Error, Result};

/// A partition has about this many groups in all tables together, so that merging it stays within
/// the L2 cache.
const PARTITION_GROUPS: usize = 1 << 15;
/// A dense partition needs no hash table, and so can be larger.
const PARTITION_SLOTS: usize = 1 << 17;

/// A column of the merged table.
pub(super) enum MergedColumn {
    Key(usize),
    RowCount,
    /// An aggregate, and the accumulator that it is finished from.
    Result(usize, Aggregate),
}

/// The groups of all `tables`, which are settled, as a batch for each partition.
pub(super) fn merged(
    tables: &[GroupedTable],
    selections: &[MergedColumn],
    context: Context<'_>,
) -> Result<Held> {
    let context = context.for_rows(all_groups(tables));
    tables.iter().for_each(|table| context.meter.chose(table.grouper.kernel(table.folding)));
    if let Grouper::Dense(dense) = &tables[0].grouper {
        let partitions = stretches(dense.size, PARTITION_SLOTS.div_ceil(tables.len()));
        return Held::make(partitions, context, |slots| {
            merge_dense(tables, dense, slots, selections)
        });
    }
    let partitions = all_groups(tables).div_ceil(PARTITION_GROUPS);
    let scattered = context.map(tables, |table| scatter(table, partitions))?;
    Held::make(0..partitions, context, |partition| {
        merge_hashed(tables, scattered.iter().map(|groups| &groups[partition][..]), selections)
    })
}

/// The ids of each partition's groups. Equal keys of different tables land in the same one.
fn scatter(table: &GroupedTable, partitions: usize) -> Result<Vec<Vec<u32>>> {
    let words: &[u64] = match &table.grouper {
        Grouper::Dense(_) => return Err(unsettled()),
        Grouper::Packed(_, table) => table.keys(),
        Grouper::Wide(_, table) => &table.hashes,
    };
    let mut groups = vec![Vec::new(); partitions];
    for (id, word) in words.iter().enumerate() {
        let hash = word.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        groups[((hash * partitions as u64) >> 32) as usize].push(id as u32);
    }
    Ok(groups)
}

fn unsettled() -> Error {
    Error::invalid_plan("tables of one aggregate differ")
}

fn merge_dense(
    tables: &[GroupedTable],
    dense: &Dense,
    slots: Range<usize>,
    selections: &[MergedColumn],
) -> Result<Batch> {
    let (isa, from) = (tables[0].folding.isa, used_slots(tables, slots)?);
    let to = Indices::new(isa, (0..from.len() as u32).collect(), from.len())?;
    let routes = (0..tables.len())
        .map(|table| Route { table, from: from.clone(), to: to.clone() })
        .collect_vec();
    finish(tables, &Merge { isa, routes: &routes, groups: from.len() }, selections, |key| {
        dense.key(isa, key, from.as_slice())
    })
}

/// Merges one partition, whose groups in each table are `members`.
fn merge_hashed<'a>(
    tables: &[GroupedTable],
    members: impl Iterator<Item = &'a [u32]>,
    selections: &[MergedColumn],
) -> Result<Batch> {
    let (isa, mut routes) = (tables[0].folding.isa, Vec::new());
    let (mut packed, mut wide) = (GroupTable::default(), MergedRows::default());
    for (index, (table, members)) in tables.iter().zip(members).enumerate() {
        let (from, mut to) =
            (Indices::new(isa, members.to_vec(), table.grouper.groups())?, Indices::default());
        match &table.grouper {
            Grouper::Dense(_) => return Err(unsettled()),
            Grouper::Packed(_, own) => {
                packed.reserve(members.len());
                packed.assign(isa, &filter::lookup(own.keys(), from.codes())?, &mut to)?;
            }
            Grouper::Wide(_, own) => wide.assign(isa, own, members, &mut to)?,
        }
        routes.push(Route { table: index, from, to });
    }
    let groups = wide.rows.len().max(packed.keys().len());
    let has_keys = selections.iter().any(|selection| matches!(selection, MergedColumn::Key(_)));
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
    selections: &[MergedColumn],
    key: impl Fn(usize) -> Result<Vector>,
) -> Result<Batch> {
    let rows = Integers::new(
        merge.isa,
        DataType::Int64,
        Counter::merge(merge, |table| &tables[table].rows).into(),
        None,
    );
    let columns = selections.iter().map(|selection| match selection {
        MergedColumn::Key(position) => key(*position),
        MergedColumn::RowCount => Ok(Vector::Integers(rows.clone())),
        MergedColumn::Result(index, aggregate) => tables[0].accumulators[*index].finish(
            aggregate,
            merge,
            |table| &tables[table].accumulators[*index],
            &rows.values,
        ),
    });
    Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: merge.groups })
}
