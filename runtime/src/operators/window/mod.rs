//! Window functions.
//!
//! The input is split into [parts], each of which has whole partitions and fits the cache if they
//! allow it. Parts may be spilled, but a partition must fit in memory. The job that reads a part
//! [sorts](sorted) it, and each function builds an index of it. The results are then computed a batch
//! at a time, in any order of batches, so all threads can share a large part.
//!
//! Three kinds of window move fewer rows. Where only each partition's first rows are wanted, a [top]
//! drops most others first. Aggregates of whole partitions are a `GROUP BY`, whose results are then
//! [broadcast] to the rows where they lie. Row numbers with no keys are [streaming].

mod aggregate;
mod broadcast;
mod call;
mod frame;
mod kept;
mod keys;
mod output;
mod parts;
mod rank;
mod sorted;
mod streaming;
mod top;
mod value;

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::{Arena, Scratch};
use sigla_planner::logical::{SortKey, Window};
use sigla_planner::physical::Output;

use self::call::Call;
use self::keys::DenseKeys;
use self::sorted::Sorted;
pub(super) use self::streaming::{is_streaming, stream};
use self::top::Top;
use super::Tables;
use super::materialize::Spool;
use crate::Result;
use crate::exec::{Context, Field, Kernel, Layout, Stream, stretches};
use crate::vector::Vector;

/// Up to this many rows are sorted in one step, which takes ten milliseconds or so.
const LARGE_PART_ROWS: usize = 1 << 20;

/// A window, with its columns as positions in the input.
struct Plan {
    layout: Layout,
    partition_by: Vec<usize>,
    order_by: Vec<(usize, SortKey)>,
    dense: Option<DenseKeys>,
    /// Unless it has been applied to the input.
    top: Option<Top>,
    output: Vec<Selected>,
    /// A part with more rows is worked on by all threads.
    large_rows: usize,
}

/// A column of the result.
enum Selected {
    Input(usize),
    Call(Arc<Call>),
}

/// One call's index of a sorted part.
trait Function: Send + Sync {
    /// The results for these rows.
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector>;

    /// How many of these rows, from the first, can be evaluated in one short step.
    fn affordable(&self, _: &Sorted, rows: Range<usize>, _: Scratch<'_>) -> Result<usize> {
        Ok(rows.len())
    }
}

pub(super) async fn run(
    input: Stream,
    window: &Window,
    output: &[Output],
    tables: &dyn Tables,
    context: &Context,
) -> Result<Stream> {
    let (mut input, operands) = call::with_operands(input, window, context)?;
    let position = |id| input.layout.position(id);
    let partition_by: Vec<_> = window.partition_by.iter().copied().map(position).try_collect()?;
    let order_by = window.order_by.iter().map(|key| Ok((position(key.column)?, *key)));
    let order_by = order_by.collect::<Result<Vec<_>>>()?;

    let mut top = Top::new(window, &order_by, context);
    input = Top::filter(&mut top, input, &partition_by, context)?;
    let fields = input.layout.fields().to_vec();
    let mut rows = Spool::of(input, context).await?;
    let layout = context.meter.time(|| rows.layout(&fields, context))?;
    let dense = DenseKeys::new(&layout, &partition_by, context);
    if dense.is_some() && top.is_some() && rows.rows() > 2 * context.batch_rows {
        // The keys' domains were not known before.
        let again = rows.stream(&layout, context);
        rows = Spool::of(Top::filter(&mut top, again, &partition_by, context)?, context).await?;
    }

    let (mut selected, mut fields) = (Vec::new(), Vec::new());
    for Output { column, .. } in output {
        let Some(own) = window.columns.iter().find(|it| it.column.id == column.id) else {
            selected.push(Selected::Input(layout.position(column.id)?));
            fields.push(layout.field(column.id)?.clone());
            continue;
        };
        let picked = own.picked_column().map(|id| layout.field(id)).transpose()?;
        let domain = picked.and_then(|it| it.domain.clone());
        fields.push(Field { domain, ..column.clone().into() }.nullable());
        let call = Call::new(own, &order_by, (&layout, &operands), tables, context)?;
        selected.push(Selected::Call(Arc::new(call)));
    }
    let large_rows =
        if context.forces(Kernel::Partitions) { 4 * parts::FORCED_ROWS } else { LARGE_PART_ROWS };
    let plan = Plan { layout, partition_by, order_by, dense, top, output: selected, large_rows };
    let layout = Layout::new(fields, rows.rows());
    if let Some(dense) = broadcast::keys(&plan, rows.rows(), context) {
        return broadcast::run(rows, plan, dense, window, layout, tables, context).await;
    }
    let dense = plan.dense.clone();
    output::stream(rows, Arc::new(plan), dense, layout, context.clone()).await
}

impl Plan {
    fn calls(&self) -> impl Iterator<Item = &Arc<Call>> {
        self.output.iter().filter_map(|selected| match selected {
            Selected::Call(call) => Some(call),
            Selected::Input(_) => None,
        })
    }
}

/// Calls `step` for a batch of the rows at a time, in order, and gives the thread back in between.
async fn in_steps(
    rows: usize,
    job: &Context,
    mut step: impl FnMut(Range<usize>, Scratch<'_>) -> Result<()>,
) -> Result<()> {
    let mut arena = Arena::default();
    // A step is a whole number of any index's blocks.
    for rows in stretches(rows, job.batch_rows.next_multiple_of(64)) {
        step(rows, arena.scratch(job.isa))?;
        job.tick().await;
    }
    Ok(())
}
