//! GROUP BY. Each thread fills a table of its own, and the tables are merged in parallel, by
//! partitions of their groups.

mod accumulator;
mod counter;
mod dense;
mod extreme;
mod folding;
mod followers;
mod grouper;
mod merge;
mod numbering;
mod open;
mod states;
mod sum;
mod table;
mod wide;

use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::Aggregate;
use sigla_planner::physical::Output;
use sigla_planner::types::INTERVAL;

use self::accumulator::{Accumulator, Kind};
use self::merge::{MergedColumn, merged};
use self::table::GroupedTable;
use super::collect::Held;
use super::layout::{Field, Layout};
use super::memory::Reservation;
use super::pipeline::{Origin, Sink, Stream};
use super::{Context, driver};
use crate::Result;
use crate::vector::Batch;

pub(super) fn run(
    input: Stream,
    keys: &[ColumnId],
    aggregates: &[Aggregate],
    output: &[Output],
    context: Context<'_>,
) -> Result<Stream> {
    let (mut fields, mut selections, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
    for Output { column, .. } in output {
        // A group's key is only the length of its intervals, so one of them is kept beside it.
        let key_of = |id| keys.iter().position(|key| *key == id && column.data_type != INTERVAL);
        if let Some(key) = key_of(column.id) {
            fields.push(input.layout.field(column.id)?.clone());
            selections.push(MergedColumn::Key(key));
            continue;
        }
        let sample = Aggregate::new(column.clone(), AggregateFunction::AnyValue, Some(column.id));
        let aggregate = aggregates.iter().find(|aggregate| aggregate.column.id == column.id);
        let aggregate = aggregate.unwrap_or(&sample);
        let Some(argument) = aggregate.argument else {
            fields.push(column.clone().into());
            selections.push(MergedColumn::RowCount);
            continue;
        };
        let kind = Kind::of(aggregate.function)?;
        let domain = input.layout.field(argument)?.domain.clone().filter(|_| kind.keeps_domain());
        fields.push(Field { column: column.clone(), domain }.nullable());
        if let Some(key) = key_of(argument).filter(|_| kind.keeps_domain()) {
            // Every row of a group has its key.
            selections.push(MergedColumn::Key(key));
            continue;
        }
        // A sum and an average of one column share their work.
        let work = Work { argument, kind, distinct: aggregate.distinct && !kind.keeps_domain() };
        let accumulator = wanted.iter().position(|other| *other == work).unwrap_or_else(|| {
            wanted.push(work);
            wanted.len() - 1
        });
        selections.push(MergedColumn::Result(accumulator, aggregate.clone()));
    }
    let sink = Aggregation::new(&input.layout, keys, &wanted, context)?;
    let locals = driver::drain(input, &sink, context)?;
    context.meter.time(|| sink.finish(locals, &selections))?.replay(fields, context)
}

/// What one accumulator computes.
#[derive(Clone, Copy, PartialEq)]
struct Work {
    argument: ColumnId,
    kind: Kind,
    distinct: bool,
}

/// The empty tables that each thread starts from, and the columns that go into each.
struct Aggregation<'a> {
    context: Context<'a>,
    main: GroupedTable,
    keys: Vec<usize>,
    /// Each accumulator that takes every row, and its column.
    arguments: Vec<(usize, usize)>,
    distincts: Vec<Distinct>,
}

/// The aggregates over one column's distinct values. Rows are grouped by the keys and that column
/// first, and those groups then go to the accumulators.
struct Distinct {
    table: GroupedTable,
    columns: Vec<usize>,
    accumulators: Vec<usize>,
}

struct LocalTables {
    main: GroupedTable,
    distincts: Vec<GroupedTable>,
    memory: Reservation,
}

impl<'a> Aggregation<'a> {
    fn new(
        layout: &Layout,
        keys: &[ColumnId],
        wanted: &[Work],
        context: Context<'a>,
    ) -> Result<Self> {
        let keys: Vec<usize> = keys.iter().map(|key| layout.position(*key)).try_collect()?;
        let (mut accumulators, mut arguments, mut distincts) =
            (Vec::new(), Vec::new(), Vec::<Distinct>::new());
        for (index, work) in wanted.iter().enumerate() {
            let column = layout.position(work.argument)?;
            accumulators.push(Accumulator::new(
                context.isa,
                work.kind,
                &layout.fields()[column],
                work.distinct,
            )?);
            if !work.distinct {
                arguments.push((index, column));
            } else if let Some(distinct) =
                distincts.iter_mut().find(|distinct| distinct.columns.last() == Some(&column))
            {
                distinct.accumulators.push(index);
            } else {
                let columns = [&keys[..], &[column]].concat();
                let table = GroupedTable::new(&layout.pick(&columns), Vec::new(), context)?;
                distincts.push(Distinct { table, columns, accumulators: vec![index] });
            }
        }
        Ok(Self {
            context,
            main: GroupedTable::new(&layout.pick(&keys), accumulators, context)?,
            keys,
            arguments,
            distincts,
        })
    }

    fn finish(&self, mut locals: Vec<LocalTables>, selections: &[MergedColumn]) -> Result<Held> {
        if locals.is_empty() {
            locals.push(self.local()?);
        }
        let context = self.context;
        let (mut mains, mut distinct_tables, _memory): (Vec<_>, Vec<_>, Vec<_>) =
            locals.into_iter().map(|local| (local.main, local.distincts, local.memory)).collect();
        GroupedTable::settle(&mut mains, context)?;
        for distinct in self.distincts.iter().rev() {
            let mut tables = distinct_tables.iter_mut().filter_map(Vec::pop).collect_vec();
            GroupedTable::settle(&mut tables, context)?;
            let all_keys = (0..distinct.columns.len()).map(MergedColumn::Key).collect_vec();
            let pairs = merged(&tables, &all_keys, context)?;
            let arguments =
                distinct.accumulators.iter().map(|index| (*index, self.keys.len())).collect_vec();
            let shares = pairs.batches.chunks(pairs.batches.len().div_ceil(mains.len()).max(1));
            context.for_rows(pairs.rows()).map(mains.iter_mut().zip(shares), |(main, share)| {
                let mut batches = share.iter().filter(|batch| batch.rows > 0);
                batches.try_for_each(|batch| {
                    context.leash.check().and_then(|()| main.add_values(batch, &arguments))
                })
            })?;
        }
        merged(&mains, selections, context)
    }
}

impl Sink for Aggregation<'_> {
    type Local = LocalTables;

    fn local(&self) -> Result<LocalTables> {
        Ok(LocalTables {
            memory: self.context.reservation(),
            main: self.main.clone(),
            distincts: self.distincts.iter().map(|distinct| distinct.table.clone()).collect(),
        })
    }

    fn consume(&self, local: &mut LocalTables, _: Origin, batch: Batch) -> Result<()> {
        local.main.add_rows(&batch, &self.keys, &self.arguments, self.context)?;
        for (table, distinct) in local.distincts.iter_mut().zip(&self.distincts) {
            table.add_rows(&batch, &distinct.columns, &[], self.context)?;
        }
        local
            .memory
            .resize(local.distincts.iter().chain([&local.main]).map(GroupedTable::bytes).sum())
    }
}
