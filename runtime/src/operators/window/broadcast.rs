//! Aggregates of whole partitions, as a `GROUP BY` whose results each row then looks up.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Codes;
use sigla_planner::logical::{Window, WindowFunction};
use sigla_planner::physical::{Aggregation, Output};

use super::keys::DenseKeys;
use super::parts::IDS_PER_ROW;
use super::{Plan, Selected};
use crate::Result;
use crate::exec::{Context, Kernel, Layout, Stream};
use crate::operators::materialize::Spool;
use crate::operators::{Tables, aggregate};
use crate::vector::Selection;

/// The numbers of the partitions, if the window has only such aggregates and few enough numbers.
pub(super) fn keys(plan: &Plan, rows: usize, context: &Context) -> Option<DenseKeys> {
    // A `GROUP BY` sees the rows in any order, and an order may matter to other aggregates.
    let is_whole = |call: &Arc<super::Call>| {
        matches!(call.function, WindowFunction::Aggregate(_)) && call.frame.is_whole()
    };
    // Long arrays need smaller batches than the input's.
    let is_flat = |call: &Arc<super::Call>| !call.column.data_type.is_nested();
    let suits = plan.order_by.is_empty() && plan.calls().all(|it| is_whole(it) && is_flat(it));
    let dense = plan.dense.clone().filter(|it| suits && it.size <= IDS_PER_ROW * rows);
    let group_bytes = size_of::<u128>() * (plan.partition_by.len() + plan.calls().count());
    dense
        .filter(|it| !context.forces(Kernel::Partitions) && context.has_room(it.size * group_bytes))
}

pub(super) async fn run(
    rows: Spool,
    plan: Plan,
    mut dense: DenseKeys,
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
    let shared = Arc::new((plan, groups, places, memory));
    Ok(input.map(layout, context, move |batch, out, scratch| {
        let (plan, groups, places, _) = &*shared;
        let mut ids = dense.ids(batch, scratch)?;
        ids.iter_mut().for_each(|id| *id = places[*id as usize]);
        let own = Selection::List(Codes::new(scratch.isa, &ids[..], groups.rows)?);
        let mut result = plan.partition_by.len();
        let columns = plan.output.iter().map(|selected| match selected {
            Selected::Input(position) => Ok(batch.columns[*position].clone()),
            Selected::Call(_) => {
                result += 1;
                own.of(scratch, &groups.columns[result - 1])
            }
        });
        out.fill(batch.rows, columns)
    }))
}
