//! ORDER BY, with or without a limit.
//!
//! With one, each thread keeps only about twice the rows that are wanted. Each time it cuts them
//! back, the last one becomes a cutoff that filters the rows to come, in the scan if it can.

mod order;

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Mask;
use sigla_planner::Scalar;
use sigla_planner::logical::SortKey;
use sigla_planner::physical::Output;

use self::order::Wanted;
use super::collect::{self, Held};
use super::filter::{Cutoff, CutoffTest, Hint, Survivors};
use super::layout::Layout;
use super::pipeline::{Origin, Sink, Stream};
use super::{Context, driver};
use crate::Result;
use crate::kernel::Kernel;
use crate::threads::{Threads, stretches};
use crate::vector::{Batch, Selection};

/// Cutting back fewer rows than this costs more in setting up than it saves.
const FEWEST_SPARE_ROWS: usize = 2048;
/// A cutoff tests at most this many keys, which bounds the depth of its predicate.
const CUTOFF_KEYS: usize = 8;
/// The sorted rows are fetched in parallel, in batches of this many.
const FETCHED_ROWS: usize = 1 << 15;

pub(super) struct Sort<'a> {
    keys: &'a [SortKey],
    /// The positions of the rows to give.
    window: Range<usize>,
    cutoff: Option<Arc<Cutoff>>,
}

impl<'a> Sort<'a> {
    pub fn new(keys: &'a [SortKey], window: Range<usize>, context: Context<'_>) -> Self {
        let is_top = window.end != usize::MAX && context.allows(Kernel::TopN);
        Self { keys, cutoff: is_top.then(|| Arc::new(Cutoff::new(keys))), window }
    }

    pub fn hints(&self) -> Vec<Hint> {
        let columns = self.keys.iter().map(|key| key.column).collect_vec();
        self.cutoff.iter().map(|cutoff| Hint::Cutoff(columns.clone(), cutoff.clone())).collect()
    }

    pub fn run(&self, input: Stream, output: &[Output], context: Context<'_>) -> Result<Stream> {
        let layout = Arc::new(input.layout.clone());
        let held = match &self.cutoff {
            _ if self.window.is_empty() => Held::new(context),
            None => collect::all(input, context)?,
            Some(cutoff) => {
                context.meter.chose(Kernel::TopN);
                let top = Top {
                    sort: self,
                    cutoff,
                    layout: &layout,
                    context: Context { threads: &Threads::Caller, ..context },
                };
                driver::drain(input, &top, context)?
                    .into_iter()
                    .map(|kept| kept.held)
                    .fold(Held::new(context), Held::append)
            }
        };
        let positions = layout.positions_of(output)?;
        let sorted = context.meter.time(|| self.finish(held, &layout, &positions, context))?;
        sorted.replay(layout.pick(&positions).fields().to_vec(), context)
    }

    /// These columns of the rows in the window.
    fn finish(
        &self,
        held: Held,
        layout: &Layout,
        columns: &[usize],
        context: Context<'_>,
    ) -> Result<Held> {
        let (all, _memory) = held.concat(layout.fields(), context)?;
        let (order, _order_memory) =
            order::rows(&all, layout, self.keys, Wanted::Sorted(self.window.clone()), context)?;
        let payload = Batch {
            columns: columns.iter().map(|column| all.columns[*column].clone()).collect(),
            ..all
        };
        Held::make(stretches(order.len(), FETCHED_ROWS), context, |rows| {
            payload.pick(context.isa, &Selection::List(order.codes().slice(rows)))
        })
    }
}

/// The sink of a top-N.
struct Top<'a> {
    sort: &'a Sort<'a>,
    cutoff: &'a Arc<Cutoff>,
    layout: &'a Arc<Layout>,
    /// With no threads, since a sink's work is already spread over them.
    context: Context<'a>,
}

struct Kept {
    held: Held,
    rows: usize,
    test: CutoffTest,
    survivors: Survivors,
}

impl Sink for Top<'_> {
    type Local = Kept;

    fn local(&self) -> Result<Kept> {
        let columns = self.sort.keys.iter().map(|key| key.column).collect();
        let test = CutoffTest::new(self.cutoff.clone(), columns, self.layout, self.context);
        Ok(Kept {
            held: Held::new(self.context),
            rows: 0,
            test,
            survivors: Survivors::new(self.context.isa, usize::MAX),
        })
    }

    fn consume(&self, kept: &mut Kept, _: Origin, batch: Batch) -> Result<()> {
        kept.survivors.start(batch.rows, |mask: &mut Mask| kept.test.refine(&batch, mask))?;
        if let Some(batch) = kept.survivors.next(&batch, &(0..batch.columns.len()).collect_vec())? {
            kept.rows += batch.rows;
            kept.held.push(batch)?;
        }
        let wanted = self.sort.window.end;
        if kept.rows.saturating_sub(wanted)
            >= wanted.max(FEWEST_SPARE_ROWS.min(self.context.batch_rows))
        {
            self.cut_back(kept)?;
        }
        Ok(())
    }
}

impl Top<'_> {
    fn cut_back(&self, kept: &mut Kept) -> Result<()> {
        let (isa, wanted) = (self.context.isa, self.sort.window.end);
        let held = std::mem::replace(&mut kept.held, Held::new(self.context));
        let (all, _memory) = held.concat(self.layout.fields(), self.context)?;
        let (order, _order_memory) =
            order::rows(&all, self.layout, self.sort.keys, Wanted::First(wanted), self.context)?;
        let best = all.pick(isa, &Selection::List(order.codes()))?;

        let mut last_row = Vec::new();
        for key in self.sort.keys.iter().take(CUTOFF_KEYS) {
            let position = self.layout.position(key.column)?;
            if !Cutoff::can_test(self.layout.fields()[position].data_type()) {
                break;
            }
            let value = Selection::Range(wanted - 1..wanted)
                .of(isa, &best.columns[position])?
                .to_array(isa)?;
            last_row.push(Scalar::from_array(&value, 0)?);
        }
        self.cutoff.tighten(last_row);
        kept.rows = wanted;
        kept.held.push(best)
    }
}
