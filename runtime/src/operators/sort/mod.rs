//! ORDER BY, with or without a limit.
//!
//! Many rows are first split by their keys into [ranges], each of which is then sorted by itself, by
//! the job that reads it. A range that lies outside the limit is never sorted. With a limit, a [top]
//! keeps few rows in the first place.

mod order;
mod ranges;
mod top;

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_planner::logical::SortKey;
use sigla_planner::physical::Output;

pub(super) use self::order::{Keys, ROW_BYTES, Wanted};
use self::ranges::Ranges;
use super::filter::Cutoff;
use super::materialize::{Materialized, collect, lazy};
use crate::Result;
use crate::exec::{Context, Kernel, Layout, Stream};
use crate::vector::{Batch, Selection};

/// About this many rows are sorted at a time, which stay in the cache and take a millisecond or so.
const RANGE_ROWS: usize = 1 << 16;

pub(super) struct Sort<'a> {
    keys: &'a [SortKey],
    /// The positions of the rows to give.
    window: Range<usize>,
    pub cutoff: Option<Arc<Cutoff>>,
}

/// How to order batches of one layout.
struct Sorter {
    layout: Layout,
    /// Each key's position.
    keys: Vec<(usize, SortKey)>,
    context: Context,
}

impl<'a> Sort<'a> {
    pub fn new(keys: &'a [SortKey], window: Range<usize>, context: &Context) -> Self {
        let is_top = window.end != usize::MAX && !keys.is_empty() && context.allows(Kernel::TopN);
        Self { keys, cutoff: is_top.then(|| Arc::new(Cutoff::new(keys))), window }
    }

    pub async fn run(self, input: Stream, output: &[Output], context: &Context) -> Result<Stream> {
        let (layout, window) = (input.layout.clone(), self.window);
        let keys = self
            .keys
            .iter()
            .map(|key| Ok((layout.position(key.column)?, *key)))
            .collect::<Result<_>>()?;
        let sorter = Arc::new(Sorter { layout, keys, context: context.clone() });
        let rows = match self.cutoff {
            _ if window.is_empty() => Materialized::new(context),
            None => collect(input, context).await?,
            Some(cutoff) => top::keep(input, &sorter, cutoff, window.end, context).await?,
        };
        let columns = sorter.layout.positions_of(output)?;
        let layout = sorter
            .layout
            .pick(&columns)
            .with_rows(rows.rows().min(window.end).saturating_sub(window.start));
        if !sorter.needs_ranges(rows.rows()) {
            let sorted = context.meter.time(|| {
                let all = rows.concat(context.isa.into(), sorter.layout.fields(), context)?;
                sorter.sorted(&all, Wanted::Sorted(window), &columns, context.isa.into())
            })?;
            return Materialized::stream_of(&sorted, &layout, context);
        }
        let ranges = Arc::new(Ranges::new(rows, &sorter, window.clone(), context).await?);
        let columns = Arc::new(columns);
        lazy(ranges.wanted.clone().collect_vec(), layout, context, move |range, job| {
            let (sorter, ranges, columns, window) =
                (sorter.clone(), ranges.clone(), columns.clone(), window.clone());
            Box::pin(async move {
                let (scratch, before) = (job.isa.into(), ranges.rows_before(range));
                let window = window.start.saturating_sub(before)..window.end - before;
                sorter.sorted(
                    &ranges.rows(range, &sorter, scratch)?,
                    Wanted::Sorted(window),
                    &columns,
                    scratch,
                )
            })
        })
        .await
    }
}

impl Sorter {
    fn range_rows(&self) -> usize {
        if self.context.forces(Kernel::Partitions) {
            self.context.batch_rows.min(16)
        } else {
            RANGE_ROWS
        }
    }

    fn needs_ranges(&self, rows: usize) -> bool {
        rows > 2 * self.range_rows()
    }

    /// These columns of the wanted rows, in one step.
    fn sorted(
        &self,
        rows: &Batch,
        wanted: Wanted,
        columns: &[usize],
        scratch: Scratch<'_>,
    ) -> Result<Batch> {
        let _memory = self.context.reserve(rows.rows * ROW_BYTES)?;
        let keys = self.keys.iter().map(|(position, key)| (&rows.columns[*position], key));
        let order = Keys::new(keys, rows.rows, &self.context).order(wanted)?;
        rows.project(columns).pick(scratch, &Selection::List(order.codes()))
    }
}
