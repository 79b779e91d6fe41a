//! `min` and `max` of frames, on the ranks of codes, integers and floats.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use sigla_kernels::Scratch;
use sigla_kernels::numbers::{self, float_of_rank};
use sigla_planner::types;

use super::folds::Folds;
use super::{Index, have_rows};
use crate::Result;
use crate::exec::{Context, Reservation};
use crate::operators::window::frame::Frames;
use crate::vector::{Integers, Vector};

struct MinMax<F> {
    folds: Folds<i64, F>,
    /// The values, whose encoding the results have.
    values: Vector,
}

/// Nothing, unless the values have ranks.
pub(super) async fn index(
    values: &Vector,
    greatest: bool,
    memory: &mut Reservation,
    job: &Context,
) -> Result<Option<Box<dyn Index>>> {
    let Some(Integers { values: ranks, .. }) = values.ranks(job.isa.into())? else {
        return Ok(None);
    };
    let values = values.clone();
    Ok(Some(if greatest {
        Box::new(MinMax {
            folds: Folds::new(ranks, (i64::MIN, i64::max), memory, job).await?,
            values,
        })
    } else {
        Box::new(MinMax {
            folds: Folds::new(ranks, (i64::MAX, i64::min), memory, job).await?,
            values,
        })
    }))
}

impl<F: Fn(i64, i64) -> i64 + Copy + Send + Sync> Index for MinMax<F> {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<Vector> {
        let ranks = self.folds.of(frames);
        let nulls = || have_rows(&frames.lengths());
        Ok(match &self.values {
            // An empty frame's rank is out of range, and so becomes the last code: NULL's.
            Vector::Coded { dictionary, .. } => Vector::Coded {
                codes: numbers::narrow(scratch, &ranks, 0, dictionary.len() + 1)?,
                dictionary: dictionary.clone(),
            },
            Vector::Plain(array) if array.data_type().is_floating() => {
                let floats = ranks.into_iter().map(float_of_rank).collect();
                let floats: ArrayRef = Arc::new(Float64Array::new(floats, nulls()));
                Vector::Plain(types::cast(&floats, array.data_type())?)
            }
            Vector::Integers(own) => Vector::Integers(own.with_rows(ranks.into(), nulls())),
            other => {
                let data_type = other.to_array(scratch)?.data_type().clone();
                Vector::Integers(Integers::new(scratch, data_type, ranks.into(), nulls()))
            }
        })
    }
}
