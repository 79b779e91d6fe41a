//! Aggregates of frames. Each builds an index of its rows, which gives the aggregate of any spans.
//!
//! | Aggregate | Index | For each frame |
//! |---|---|---|
//! | `count` | none | constant |
//! | exact `sum` and `avg` | [prefix sums](sums) | constant |
//! | `min`, `max`, and sums of floats | a [disjoint sparse table](folds) | constant |
//! | `median` and quantiles | a [wavelet matrix](quantiles) of ranks | logarithmic |
//! | any other | a [segment tree](tree) of accumulator states | logarithmic |
//!
//! [`distinct`] first turns a frame into spans that have each of its values once.

mod distinct;
mod folds;
mod min_max;
mod quantiles;
mod states;
mod sums;
mod tree;
mod wavelet;

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use sigla_kernels::{Codes, Indices, Scratch};
use sigla_planner::function::AggregateFunction;

use self::distinct::Distinct;
use self::states::States;
use self::tree::Tree;
use super::call::Call;
use super::frame::{Framer, Frames};
use super::kept::Kept;
use super::sorted::Sorted;
use super::{Function, in_steps};
use crate::Result;
use crate::exec::{Context, Reservation};
use crate::vector::{Batch, Integers, Selection, Vector, affordable_rows, most_values};

/// Where the work for a frame grows with its rows or their arrays, one step takes about this many values.
const VALUES_PER_STEP: u64 = 1 << 18;

/// Gives the aggregate of any spans of some rows.
trait Index: Send + Sync {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<Vector>;

    /// Whether its work for a frame grows with the frame's rows, as a list's does.
    fn is_linear(&self) -> bool {
        false
    }
}

struct Framed {
    framer: Framer,
    kept: Kept,
    distinct: Option<Distinct>,
    index: Box<dyn Index>,
    /// The values in the arguments' largest row.
    widest: u64,
}

pub(super) async fn prepare(
    call: &Arc<Call>,
    function: &AggregateFunction,
    part: &Sorted,
    memory: &mut Reservation,
    job: &Context,
) -> Result<Box<dyn Function>> {
    use AggregateFunction::*;
    let quantiles = call.quantiles.filter(|_| !call.frame.is_whole());
    let skips_nulls = matches!(function, Count | Sum | Avg | Min | Max) || quantiles.is_some();
    let (mut kept, mut rows) =
        Kept::new(call, call.arguments.len(), skips_nulls, (part, memory), job).await?;
    if call.distinct && call.frame.is_prefix() {
        let firsts = distinct::first_rows(&rows, &kept, part, job).await?;
        kept.retain(&mut rows, &firsts, memory, job).await?;
    }
    if call.frame.is_whole() {
        return Ok(Box::new(Whole::new(call, (&rows, &kept), part, memory, job).await?));
    }
    let framer = Framer::new(&call.frame, part, memory, job).await?;
    let widest = rows.columns.iter().map(most_values).max().unwrap_or(1) as u64;
    let mut framed = Framed { framer, kept, distinct: None, index: Box::new(Lengths), widest };
    if call.distinct && !call.frame.is_prefix() {
        let longest = framed.longest(part, job).await?;
        framed.distinct = Some(Distinct::new(call, &mut rows, longest, memory, job).await?);
    }
    let index = match function {
        Count => return Ok(Box::new(framed)),
        Sum | Avg => sums::index(call, &rows.columns[0], memory, job).await?,
        Min | Max => min_max::index(&rows.columns[0], *function == Max, memory, job).await?,
        _ => match quantiles {
            Some(own) => Some(quantiles::index(own, &rows, memory, job).await?),
            None => None,
        },
    };
    framed.index = match index {
        Some(index) => index,
        None => {
            Box::new(Tree::new(call, rows, framed.longest(part, job).await?, memory, job).await?)
        }
    };
    Ok(Box::new(framed))
}

impl Framed {
    fn frames(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Frames> {
        Ok(self.kept.narrow(self.framer.frames(part, rows, scratch)?))
    }

    /// How many rows the longest frame has.
    async fn longest(&self, part: &Sorted, job: &Context) -> Result<usize> {
        let mut longest = 0;
        in_steps(part.len(), job, |rows, scratch| {
            longest =
                self.frames(part, rows, scratch)?.lengths().into_iter().fold(longest, u32::max);
            Ok(())
        })
        .await?;
        Ok(longest as usize)
    }
}

impl Function for Framed {
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector> {
        let frames = self.frames(part, rows, scratch)?;
        match &self.distinct {
            Some(distinct) => self.index.aggregate(&distinct.frames(&frames), scratch),
            None => self.index.aggregate(&frames, scratch),
        }
    }

    fn affordable(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<usize> {
        if !self.index.is_linear() && !self.distinct.as_ref().is_some_and(Distinct::is_linear) {
            return Ok(rows.len().min(VALUES_PER_STEP.div_ceil(self.widest.max(1)) as usize));
        }
        let (lengths, mut total) = (self.frames(part, rows, scratch)?.lengths(), 0);
        let fits = |length: &&u32| {
            total += u64::from(**length) * self.widest;
            total <= VALUES_PER_STEP
        };
        Ok(lengths.iter().take_while(fits).count().max(1))
    }
}

/// `count`, of rows that are all to be counted.
struct Lengths;

impl Index for Lengths {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<Vector> {
        let counts = scratch.buffer(frames.lengths().into_iter().map(i64::from));
        Ok(Vector::Integers(Integers::new(scratch, DataType::Int64, counts, None)))
    }
}

/// Which frames have a row, unless all have.
fn have_rows(lengths: &[u32]) -> Option<NullBuffer> {
    let nulls = || BooleanBuffer::collect_bool(lengths.len(), |frame| lengths[frame] > 0).into();
    lengths.contains(&0).then(nulls)
}

/// The aggregate of each partition.
struct Whole(Vector);

impl Whole {
    async fn new(
        call: &Arc<Call>,
        (rows, kept): (&Batch, &Kept),
        part: &Sorted,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Self> {
        let count = part.partitions.all().len();
        let mut states = States::new(call, count, job)?;
        let mut ids = (part.partitions.all().zip(0_u32..))
            .flat_map(|(span, id)| std::iter::repeat_n(id, kept.span(span).len() as usize))
            .collect::<Vec<_>>()
            .into_iter();
        in_steps(rows.rows, job, |step, scratch| {
            let own = scratch.temporary(ids.by_ref().take(step.len()));
            states.update(&own, &rows.pick(scratch, &Selection::Range(step))?, scratch)
        })
        .await?;
        let results = states.finish(&Indices::of_range(0..count)?, job.isa.into())?;
        memory.grow(results.bytes())?;
        Ok(Self(results))
    }
}

impl Function for Whole {
    fn evaluate(&self, part: &Sorted, rows: Range<usize>, scratch: Scratch<'_>) -> Result<Vector> {
        let partitions = Codes::new(scratch.isa, &part.partitions.ids[rows], self.0.len())?;
        Selection::List(partitions).of(scratch, &self.0)
    }

    fn affordable(&self, part: &Sorted, rows: Range<usize>, _: Scratch<'_>) -> Result<usize> {
        Ok(affordable_rows(&self.0, &part.partitions.ids[rows]))
    }
}
