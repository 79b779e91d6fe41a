//! ORDER BY, with or without a limit.
//!
//! Many rows are first split by their keys into [ranges], each of which is then sorted by itself, by
//! the job that reads it. A range that lies outside the limit is never sorted. With a limit, a [top]
//! keeps few rows in the first place. Rows may be spilled both before and after they are split, and a
//! range that is still too large is split again.

mod order;
mod ranges;
mod top;

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_planner::logical::SortKey;
use sigla_planner::physical::Output;

pub(super) use self::order::{Keys, ROW_BYTES, Wanted};
use self::ranges::Ranges;
use super::filter::Cutoff;
use super::materialize::{Made, RUN_BYTES, Spool, is_skewed, lazy, stream_of};
use crate::Result;
use crate::exec::{BoxFuture, Context, Kernel, Layout, Stream};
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
            _ if window.is_empty() => Spool::default(),
            None => Spool::of(input, context).await?,
            Some(cutoff) => top::keep(input, &sorter, cutoff, window.end, context).await?,
        };
        let columns: Arc<[usize]> = sorter.layout.positions_of(output)?.into();
        let layout = sorter.layout.pick(&columns);
        if sorter.needs_ranges(&rows, context) {
            return sorter.by_ranges(rows, window, columns, context.clone()).await;
        }
        let sorted =
            context.meter.time(|| sorter.sorted(&rows, Wanted::Sorted(window), &columns))?;
        stream_of(&sorted, &layout, context)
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

    /// Whether there are too many rows to sort in one step, or no room for that.
    fn needs_ranges(&self, rows: &Spool, job: &Context) -> bool {
        rows.rows() > 2 * self.range_rows() || rows.rows() > 1 && !job.has_room(bytes_for(rows))
    }

    /// Into how many ranges these rows would best be split.
    fn ranges_for(&self, rows: &Spool) -> usize {
        let room = self.context.serial().room(4 * RUN_BYTES).max(1);
        rows.rows().div_ceil(self.range_rows()).max(bytes_for(rows).div_ceil(room))
    }

    /// These columns of the rows at the positions `window`.
    fn by_ranges(
        self: Arc<Self>,
        rows: Spool,
        window: Range<usize>,
        columns: Arc<[usize]>,
        context: Context,
    ) -> BoxFuture<Stream> {
        Box::pin(async move {
            let total = rows.rows();
            let given = total.min(window.end).saturating_sub(window.start);
            let layout = self.layout.pick(&columns).with_rows(given);
            let ranges = Ranges::new(rows, &self, window.clone(), &context).await?;
            lazy(ranges.wanted.clone().collect_vec(), layout, &context, move |range, job| {
                let (before, rows) = ranges.range(range);
                let window = window.start.saturating_sub(before)..window.end - before;
                let (sorter, columns) = (self.clone(), columns.clone());
                Box::pin(async move {
                    if !is_skewed(rows.rows(), total) && sorter.needs_ranges(&rows, &job) {
                        return sorter
                            .by_ranges(rows, window, columns, job)
                            .await
                            .map(Made::Stream);
                    }
                    sorter.sorted(&rows, Wanted::Sorted(window), &columns).map(Made::Batch)
                })
            })
            .await
        })
    }

    /// These columns of the wanted rows, in one step.
    fn sorted(&self, rows: &Spool, wanted: Wanted, columns: &[usize]) -> Result<Batch> {
        let scratch = self.context.isa.into();
        let _memory = self.context.reserve(rows.bytes() + rows.rows() * ROW_BYTES)?;
        let rows = rows.concat(scratch, self.layout.fields(), &self.context)?;
        let keys = self.keys.iter().map(|(position, key)| (&rows.columns[*position], key));
        let order = Keys::new(keys, rows.rows, &self.context).order(wanted)?;
        rows.project(columns).pick(scratch, &Selection::List(order.codes()))
    }
}

/// The memory for sorting these rows in one step: themselves, and their keys or their result.
fn bytes_for(rows: &Spool) -> usize {
    2 * rows.bytes() + rows.rows() * ROW_BYTES
}
