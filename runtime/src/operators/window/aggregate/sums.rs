//! `sum` and `avg` of frames. An exact sum is the difference of two prefix sums.

use arrow_array::Float64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_buffer::i256;
use arrow_schema::DataType;
use sigla_kernels::Scratch;
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::WindowFunction;

use super::folds::Folds;
use super::{Index, have_rows};
use crate::Result;
use crate::aggregates::ratio;
use crate::exec::{Context, Reservation};
use crate::operators::window::call::Call;
use crate::operators::window::frame::{Frames, Span};
use crate::operators::window::in_steps;
use crate::vector::{Integers, Selection, Vector};

struct Exact {
    /// The sum of the values before each row, and then of all.
    before: Vec<i64>,
    result: DataType,
    /// For a mean, what stands for 1 in the values.
    unit: Option<i256>,
}

struct Floats<F> {
    sums: Folds<f64, F>,
    is_mean: bool,
}

/// Nothing for exact values whose sum may not fit an `i64`.
pub(super) async fn index(
    call: &Call,
    values: &Vector,
    memory: &mut Reservation,
    job: &Context,
) -> Result<Option<Box<dyn Index>>> {
    let is_mean = call.function == WindowFunction::Aggregate(AggregateFunction::Avg);
    if let Vector::Plain(array) = values
        && let Some(floats) = array.as_primitive_opt::<Float64Type>()
    {
        let sums = Folds::new(floats.values().clone(), (0.0, |a, b| a + b), memory, job).await?;
        return Ok(Some(Box::new(Floats { sums, is_mean })));
    }
    let fits = |(least, greatest): (i64, i64)| {
        let largest = least.unsigned_abs().max(greatest.unsigned_abs());
        u128::from(largest) * values.len() as u128 <= i64::MAX as u128
    };
    if !values.bounds().is_some_and(fits) {
        return Ok(None);
    }
    memory.grow(values.len() * size_of::<i64>())?;
    let (mut before, mut sum) = (Vec::with_capacity(values.len() + 1), 0);
    before.push(0);
    in_steps(values.len(), job, |step, scratch| {
        if let Some(own) = Selection::Range(step).of(scratch, values)?.integers(scratch)? {
            before.extend(own.values.iter().map(|value| {
                sum += value;
                sum
            }));
        }
        Ok(())
    })
    .await?;
    let scale = match call.arguments[0].1.data_type() {
        DataType::Decimal128(_, scale) => *scale as u32,
        _ => 0,
    };
    let unit = is_mean.then(|| i256::from_i128(10_i128.pow(scale)));
    Ok(Some(Box::new(Exact { before, result: call.column.data_type.clone(), unit })))
}

impl Index for Exact {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<Vector> {
        let before = &self.before[..];
        let sum = |span: &Span| before[span.end as usize] - before[span.start as usize];
        let sums = match frames.ends.is_empty() {
            true => frames.spans.iter().map(sum).collect(),
            false => frames.map(|spans| spans.iter().map(sum).sum::<i64>()),
        };
        let lengths = frames.lengths();
        let nulls = have_rows(&lengths);
        let Some(unit) = self.unit else {
            return Ok(Vector::Integers(Integers::new(
                scratch,
                self.result.clone(),
                sums.into(),
                nulls,
            )));
        };
        let mean = |(sum, count): (&i64, &u32)| {
            ratio::nearest((*sum).into(), unit.wrapping_mul(i64::from(*count).max(1).into()))
        };
        let means = scratch.buffer(sums.iter().zip(&lengths).map(mean));
        Ok(Vector::Plain(scratch.array(Float64Array::new(means, nulls))))
    }
}

impl<F: Fn(f64, f64) -> f64 + Copy + Send + Sync> Index for Floats<F> {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<Vector> {
        let (mut sums, lengths) = (self.sums.of(frames), frames.lengths());
        if self.is_mean {
            sums.iter_mut().zip(&lengths).for_each(|(sum, count)| *sum /= f64::from(*count));
        }
        Ok(Vector::Plain(scratch.array(Float64Array::new(sums.into(), have_rows(&lengths)))))
    }
}
