//! GROUP BY.
//!
//! Each job numbers its rows' groups and folds them into accumulators of its own. A small domain of
//! keys needs no table: a group's number is [computed](dense) from its codes, and the jobs' arrays
//! are merged a range of slots at a time. Other keys go through a hash [table]. A table that stops
//! paying for itself is emptied into [runs](run) of hash partitions, and rows may then go to those
//! directly. Runs are spilled when memory is short. Each [partition] is finished once, by the job that
//! reads it.
//!
//! An aggregate of distinct values first groups the rows by the keys and its arguments. Those groups
//! then go to its accumulator as rows.

mod dense;
mod dependency;
mod early_stop;
mod finish;
mod grouping;
mod local;
mod numbering;
mod partition;
mod run;
mod shape;
mod stale;
mod states;
mod table;
mod totals;

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::Aggregate;
use sigla_planner::physical::{Aggregation, Output};
use sigla_planner::types::INTERVAL;

use self::early_stop::EarlyStop;
pub(super) use self::finish::Grouped;
use self::finish::Selected;
use self::grouping::{Call, Grouping, InputKind};
use self::local::Local;
use super::Tables;
use super::filter::RuntimeFilter;
use crate::Result;
use crate::exec::{Context, Field, Sink, Stream, drain};
use crate::vector::Batch;

pub(super) enum Aggregated {
    Groups(Box<Grouped>),
    /// The keys of as many groups as are wanted.
    EarlyStop(Stream),
}

impl Aggregated {
    pub async fn stream(self, filters: &[RuntimeFilter], context: &Context) -> Result<Stream> {
        match self {
            Self::Groups(groups) => groups.stream(filters, context).await,
            Self::EarlyStop(rows) => Ok(rows),
        }
    }
}

/// No more than `wanted` groups will be read.
pub(super) async fn run(
    input: Stream,
    aggregation: &Aggregation,
    output: &[Output],
    wanted: usize,
    tables: &dyn Tables,
    context: &Context,
) -> Result<Aggregated> {
    let layout = &input.layout;
    let keys: Vec<usize> =
        aggregation.keys.iter().map(|key| layout.position(*key)).try_collect()?;
    let (mut calls, mut selected, mut fields) = (Vec::new(), Vec::new(), Vec::new());
    for Output { column, .. } in output {
        // A group's key is only the length of its intervals, so one of them is kept beside it.
        let key_of =
            |id| aggregation.keys.iter().position(|key| *key == id && column.data_type != INTERVAL);
        if let Some(key) = key_of(column.id) {
            fields.push(Field { is_resident: false, ..layout.field(column.id)?.clone() });
            selected.push(Selected::Key(key));
            continue;
        }
        let sample = || Aggregate::new(column.clone(), AggregateFunction::AnyValue, [column.id]);
        let aggregate = aggregation.aggregates.iter().find(|it| it.column.id == column.id);
        let aggregate = aggregate.cloned().unwrap_or_else(sample);
        let picked = aggregate.picked_column();
        let domain =
            picked.map(|id| layout.field(id)).transpose()?.and_then(|it| it.domain.clone());
        fields.push(Field { domain, ..column.clone().into() }.nullable());
        // Every row of a group has its key.
        if let Some(key) = picked.and_then(key_of).filter(|_| aggregate.filter.is_none()) {
            selected.push(Selected::Key(key));
            continue;
        }
        let call = Call::new(&aggregate, layout)?;
        let position = calls.iter().position(|other| *other == call).unwrap_or(calls.len());
        calls.extend((position == calls.len()).then_some(call));
        selected.push(Selected::Aggregate(position, aggregate));
    }

    let early_stop = match aggregation.aggregates.is_empty() {
        true => EarlyStop::new(wanted, &keys, layout, context)?,
        false => None,
    };
    let groupings = 1 + calls.iter().filter(|call| call.distinct).count();
    let (main, distincts) =
        Grouping::of_calls(layout, keys, &calls, tables, &context.divided(groupings))?;
    let firsts =
        distincts.iter().map(|(pairs, _)| pairs).chain([&main]).filter(|it| it.takes_rows());
    let groupings = firsts.map(|grouping| (grouping.clone(), InputKind::Rows)).collect();
    let sink = Arc::new(Feeder { groupings, early_stop });
    let mut locals = Vec::new();
    drain(input, &sink, &mut locals, context).await?;
    if let Some(rows) = sink.early_stop.as_ref().and_then(EarlyStop::rows) {
        return Ok(Aggregated::EarlyStop(rows));
    }
    let mut own_locals = |has_some: bool| {
        locals.iter_mut().filter_map(|all: &mut Vec<Local>| all.pop_if(|_| has_some)).collect_vec()
    };
    let mut mains = own_locals(main.takes_rows());
    for (pairs, kind) in distincts.into_iter().rev() {
        let (all, fields) = (
            (0..pairs.keys.fields().len()).map(Selected::Key).collect(),
            pairs.keys.fields().to_vec(),
        );
        let pairs = Box::pin(Grouped::new(pairs, own_locals(true), (all, fields), context)).await?;
        let rows = Box::pin(pairs.stream(&[], context)).await?;
        mains = Box::pin(Feeder::feed(rows, &main, kind, mains, context)).await?;
    }
    Ok(Aggregated::Groups(Box::new(Grouped::new(main, mains, (selected, fields), context).await?)))
}

/// Gives each batch to some groupings.
struct Feeder {
    groupings: Vec<(Arc<Grouping>, InputKind)>,
    early_stop: Option<EarlyStop>,
}

impl Feeder {
    /// Adds more to a grouping that has these locals already.
    async fn feed(
        rows: Stream,
        grouping: &Arc<Grouping>,
        kind: InputKind,
        locals: Vec<Local>,
        context: &Context,
    ) -> Result<Vec<Local>> {
        let mut locals = locals.into_iter().map(|local| vec![local]).collect();
        let sink = Arc::new(Self { groupings: vec![(grouping.clone(), kind)], early_stop: None });
        drain(rows, &sink, &mut locals, context).await?;
        Ok(locals.into_iter().flatten().collect())
    }
}

impl Sink for Feeder {
    type Local = Vec<Local>;

    fn local(&self) -> Result<Vec<Local>> {
        Ok(self.groupings.iter().map(|(grouping, _)| Local::new(grouping)).collect())
    }

    async fn make_room(&self, locals: &mut Vec<Local>, _: usize, job: &Context) -> Result<()> {
        for local in locals.iter_mut().filter(|local| local.must_flush()) {
            Box::pin(local.flush(job)).await?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.early_stop.as_ref().is_some_and(EarlyStop::is_reached)
    }

    fn consume(
        &self,
        locals: &mut Vec<Local>,
        _: usize,
        batch: &Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        self.early_stop.iter().try_for_each(|it| it.offer(batch, scratch))?;
        if self.is_full() {
            return Ok(());
        }
        locals
            .iter_mut()
            .zip(&self.groupings)
            .try_for_each(|(local, (_, kind))| local.add(*kind, batch, scratch))
    }
}
