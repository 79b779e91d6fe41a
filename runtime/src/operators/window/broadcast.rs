//! Aggregates of whole partitions, as a `GROUP BY` whose results each row then looks up.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Codes, Scratch};
use sigla_planner::logical::{Window, WindowFunction};
use sigla_planner::physical::{Aggregation, Output};

use super::keys::DenseKeys;
use super::parts::IDS_PER_ROW;
use super::{Plan, Selected};
use crate::Result;
use crate::exec::{Context, Flow, Kernel, Layout, Reservation, Stream, Worker};
use crate::operators::materialize::Spool;
use crate::operators::{Tables, aggregate};
use crate::vector::{Batch, Selection, affordable_rows};

/// The numbers of the partitions, if the window has only such aggregates and few enough numbers.
pub(super) fn keys(plan: &Plan, rows: usize, context: &Context) -> Option<DenseKeys> {
    // A `GROUP BY` sees the rows in any order, and an order may matter to other aggregates.
    let is_whole = |call: &Arc<super::Call>| {
        matches!(call.function, WindowFunction::Aggregate(_)) && call.frame.is_whole()
    };
    let suits = plan.order_by.is_empty() && plan.calls().all(is_whole);
    let dense = plan.dense.clone().filter(|it| suits && it.size <= IDS_PER_ROW * rows);
    let group_bytes = size_of::<u128>() * (plan.partition_by.len() + plan.calls().count());
    dense
        .filter(|it| !context.forces(Kernel::Partitions) && context.has_room(it.size * group_bytes))
}

pub(super) async fn run(
    rows: Spool,
    plan: Plan,
    dense: DenseKeys,
    window: &Window,
    layout: Layout,
    tables: &dyn Tables,
    context: &Context,
) -> Result<Stream> {
    let aggregates = window.columns.iter().filter_map(|it| it.aggregate()).collect();
    let aggregation = Aggregation::new(window.partition_by.clone(), aggregates);
    let keys = plan.partition_by.iter().map(|at| &plan.layout.fields()[*at].column);
    let columns = keys.chain(plan.calls().map(|call| &call.column));
    let columns = columns.cloned().map(Output::from).collect_vec();
    let input = rows.clone().stream(&plan.layout, context);
    let groups =
        Box::pin(aggregate::run(input, &aggregation, &columns, usize::MAX, tables, context))
            .await?;
    let groups = Box::pin(groups.stream(&[], context)).await?;
    let fields = groups.layout.fields().to_vec();
    let groups = Spool::of(groups, context).await?.load(&fields, context).await?;
    let (groups, mut memory) = groups.into_batch(&fields, context).await?;

    memory.grow(dense.size * size_of::<u32>())?;
    let mut places = vec![0_u32; dense.size];
    let ids = dense.of_leading_columns().ids(&groups, context.isa.into())?;
    ids.iter().zip(0..).for_each(|(id, group)| places[*id as usize] = group);
    let input = rows.stream(&plan.layout, context);
    let results = Arc::new(Results { plan, groups, places, _memory: memory });
    Ok(input.then(Lookup { results, dense, ids: Vec::new(), given: 0 }, layout, context))
}

struct Results {
    plan: Plan,
    /// Each partition's keys, and then its aggregates.
    groups: Batch,
    /// The group for each number of a partition.
    places: Vec<u32>,
    _memory: Reservation,
}

#[derive(Clone)]
struct Lookup {
    results: Arc<Results>,
    dense: DenseKeys,
    /// The group of each of the input's rows, and how many of those have been given.
    ids: Vec<u32>,
    given: usize,
}

impl Worker for Lookup {
    fn push(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let (ids, places) = (self.dense.ids(input, scratch)?, &self.results.places);
        self.ids.clear();
        self.ids.extend(ids.iter().map(|id| places[*id as usize]));
        self.given = 0;
        self.resume(input, out, scratch)
    }

    fn resume(&mut self, input: &Batch, out: &mut Batch, scratch: Scratch<'_>) -> Result<Flow> {
        let Results { plan, groups, .. } = &*self.results;
        let (aggregates, mut rows) = (plan.partition_by.len().., self.given..input.rows);
        for results in &groups.columns[aggregates.clone()] {
            rows.end = rows.start + affordable_rows(results, &self.ids[rows.clone()]);
        }
        let own = Selection::List(Codes::new(scratch.isa, &self.ids[rows.clone()], groups.rows)?);
        let mut result = aggregates.start;
        let columns = plan.output.iter().map(|selected| match selected {
            Selected::Input(at) => Selection::Range(rows.clone()).of(scratch, &input.columns[*at]),
            Selected::Call(_) => {
                result += 1;
                own.of(scratch, &groups.columns[result - 1])
            }
        });
        out.fill(rows.len(), columns)?;
        self.given = rows.end;
        Ok(Flow::more_if(rows.end < input.rows))
    }
}
