//! The first rows of an order. Each job keeps only about twice the rows that are wanted. Each time it
//! cuts them back, the last one becomes a cutoff that filters the rows to come, in the scan if it can.

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Scratch;
use sigla_planner::Scalar;

use super::Sorter;
use super::order::Wanted;
use super::ranges::Ranges;
use crate::Result;
use crate::exec::{Context, Kernel, Sink, Stream, drain};
use crate::operators::filter::{Condition, Conjunction, Cutoff, RuntimeFilter, Selector};
use crate::operators::materialize::Spool;
use crate::vector::{Batch, Selection, Vector};

/// Cutting back fewer rows than this costs more in setting up than it saves.
const FEWEST_SPARE_ROWS: usize = 2048;
/// A cutoff tests at most this many keys, which bounds the depth of its predicate.
const CUTOFF_KEYS: usize = 8;

/// Rows among which are the first `wanted`.
pub(super) async fn keep(
    input: Stream,
    sorter: &Arc<Sorter>,
    cutoff: Arc<Cutoff>,
    wanted: usize,
    context: &Context,
) -> Result<Spool> {
    context.meter.chose(Kernel::TopN);
    let columns = sorter.keys.iter().map(|(_, key)| key.column.into()).collect();
    let condition = Condition::Cutoff(cutoff.clone());
    let filter = [RuntimeFilter { columns, condition }];
    let test =
        Conjunction::new(&[], &filter, &sorter.layout, &context.with_meter(&Default::default()))?;
    let columns = (0..sorter.layout.fields().len()).collect();
    let (top, mut locals) =
        (Arc::new(Top { sorter: sorter.clone(), cutoff, wanted, test, columns }), Vec::new());
    drain(input, &top, &mut locals, context).await?;
    Ok(locals.into_iter().map(|kept| kept.rows).collect())
}

struct Top {
    sorter: Arc<Sorter>,
    cutoff: Arc<Cutoff>,
    wanted: usize,
    test: Conjunction,
    columns: Vec<usize>,
}

struct Kept {
    rows: Spool,
    /// How many the last cut left, or the wanted number before the first.
    settled: usize,
    test: Conjunction,
    selector: Selector,
    passed: Batch,
}

impl Sink for Top {
    type Local = Kept;

    fn local(&self) -> Result<Kept> {
        let (rows, selector, passed) = Default::default();
        Ok(Kept { rows, settled: self.wanted, test: self.test.clone(), selector, passed })
    }

    async fn make_room(&self, kept: &mut Kept, _: usize, job: &Context) -> Result<()> {
        if kept.rows.rows().saturating_sub(kept.settled)
            < kept.settled.max(FEWEST_SPARE_ROWS.min(job.batch_rows))
        {
            return Ok(());
        }
        let rows = std::mem::take(&mut kept.rows);
        let last = if self.sorter.needs_ranges(&rows, job) {
            let ranges = Box::pin(Ranges::new(rows, &self.sorter, 0..self.wanted, job)).await?;
            let last = ranges.upper_bound(job.isa.into())?;
            kept.rows = ranges.rows;
            last
        } else {
            Some(job.meter.time(|| self.cut_back(&rows, &mut kept.rows, job.isa.into()))?)
        };
        kept.settled = kept.rows.rows();
        last.map_or(Ok(()), |last| self.tighten(&last, job.isa.into()))
    }

    fn consume(
        &self,
        kept: &mut Kept,
        _: usize,
        batch: &Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        kept.selector.mask.reset(batch.rows);
        kept.test.refine(batch, &mut kept.selector.mask, scratch, &self.sorter.context)?;
        if kept.selector.start(scratch.isa)? > 0 {
            kept.selector.next((batch, &self.columns), usize::MAX, &mut kept.passed, scratch)?;
            kept.rows.push(
                scratch,
                &kept.passed,
                self.sorter.layout.fields(),
                &self.sorter.context,
            )?;
            kept.passed.clear();
        }
        Ok(())
    }
}

impl Top {
    /// Puts the wanted ones of `rows` in `best`, and gives the keys of the last.
    fn cut_back(
        &self,
        rows: &Spool,
        best: &mut Spool,
        scratch: Scratch<'_>,
    ) -> Result<Vec<Vector>> {
        let Sorter { layout, keys, context } = &*self.sorter;
        let first = self.sorter.sorted(rows, Wanted::First(self.wanted), &self.columns)?;
        best.push(scratch, &first, layout.fields(), context)?;
        let last = Selection::Range(self.wanted - 1..self.wanted);
        keys.iter().map(|(position, _)| last.of(scratch, &first.columns[*position])).collect()
    }

    fn tighten(&self, keys: &[Vector], scratch: Scratch<'_>) -> Result<()> {
        let arrays: Vec<_> =
            keys.iter().take(CUTOFF_KEYS).map(|key| key.to_array(scratch)).try_collect()?;
        let testable = arrays.iter().take_while(|array| Cutoff::can_test(array.data_type()));
        self.cutoff.tighten(testable.map(|array| Scalar::from_array(array, 0)).try_collect()?);
        Ok(())
    }
}
