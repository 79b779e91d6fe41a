//! Any other predicate, evaluated for the rows that are still kept.

use sigla_kernels::{Mask, Scratch};
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;

use super::selector::Selector;
use super::verdict::{Verdict, ZoneMaps, rules_out};
use crate::Result;
use crate::exec::{Context, Flow, Layout};
use crate::operators::expr::Evaluator;
use crate::vector::Batch;

/// A cheap predicate runs on all rows while more than one in this many is kept, which is faster
/// than gathering those.
const DENSE: usize = 8;

#[derive(Clone)]
pub(super) struct Computed {
    pub columns: Vec<usize>,
    /// The id of each of those.
    ids: Vec<ColumnId>,
    evaluator: Evaluator,
    selector: Selector,
    part: Batch,
    /// For the selected rows so far, while it is in the middle of some.
    results: Mask,
    is_started: bool,
}

impl Computed {
    pub fn new(expr: Expr, layout: &Layout, context: &Context) -> Result<Self> {
        let ids = Vec::from_iter(expr.columns());
        let columns: Vec<usize> =
            ids.iter().map(|id| layout.position(*id)).collect::<Result<_>>()?;
        let evaluator = Evaluator::new(expr, &layout.pick(&columns), context)?;
        let (selector, part, results) = Default::default();
        Ok(Self { columns, ids, evaluator, selector, part, results, is_started: false })
    }

    pub fn verdict(&self, zone_maps: ZoneMaps<'_, '_>) -> Verdict {
        let of = |id| zone_maps(self.columns[self.ids.binary_search(&id).ok()?]);
        if rules_out(self.evaluator.expr(), &of) { Verdict::NoRow } else { Verdict::SomeRows }
    }

    pub fn cost(&self) -> f64 {
        if self.evaluator.is_cheap() { 12.0 } else { 400.0 }
    }

    /// Evaluates one batch's worth of the rows, and narrows the mask after the last. A split of dear
    /// rows would take far longer than a time slice.
    pub fn refine(
        &mut self,
        batch: &Batch,
        mask: &mut Mask,
        scratch: Scratch<'_>,
        context: &Context,
    ) -> Result<Flow> {
        if !std::mem::take(&mut self.is_started) {
            match self.evaluator.is_cheap() && mask.count(scratch.isa) * DENSE > batch.rows {
                true => self.selector.mask.reset(batch.rows),
                false => self.selector.mask.copy_from(mask, 0..batch.rows),
            }
            self.selector.start(scratch.isa)?;
            self.results.reset(0);
        }
        let flow = self.selector.next(
            (batch, &self.columns),
            context.batch_rows,
            &mut self.part,
            scratch,
        )?;
        if self.part.rows > 0 {
            let mut own = scratch.mask(self.part.rows);
            self.evaluator.keep_true(&self.part, &mut own, scratch, context)?;
            self.results.append(&own);
            self.part.clear();
        }
        match flow {
            Flow::More => self.is_started = true,
            Flow::Done if self.results.len() == batch.rows => mask.and(&self.results)?,
            Flow::Done => mask.and_kept(scratch.isa, &self.results)?,
        }
        Ok(flow)
    }
}
