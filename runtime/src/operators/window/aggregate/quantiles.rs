//! Medians and quantiles of frames. A wavelet matrix of the rows' ranks finds each frame's value at
//! any place of its order.

use itertools::Itertools;
use sigla_kernels::{Codes, Scratch};
use sigla_planner::ColumnId;
use sigla_planner::logical::SortKey;

use super::Index;
use super::wavelet::Wavelet;
use crate::Result;
use crate::aggregates::Quantiles;
use crate::exec::{Context, Reservation};
use crate::operators::sort::{Keys, ROW_BYTES, Wanted};
use crate::operators::window::frame::Frames;
use crate::vector::{Batch, Selection, Vector};

struct OrderStatistics {
    quantiles: Quantiles,
    /// The second argument, if there is one.
    fraction: Option<arrow_array::ArrayRef>,
    ranks: Wavelet,
    /// The value of each rank.
    sorted: Vector,
}

/// No value of `rows` is NULL.
pub(super) async fn index(
    quantiles: Quantiles,
    rows: &Batch,
    memory: &mut Reservation,
    job: &Context,
) -> Result<Box<dyn Index>> {
    let (values, key) = (&rows.columns[0], SortKey::ascending(ColumnId(0)));
    let _sorting = job.reserve(rows.rows * ROW_BYTES)?;
    let order = Keys::new([(values, &key)].into_iter(), rows.rows, job);
    let order = order.order(Wanted::Sorted(0..rows.rows))?;
    let mut ranks = vec![0; rows.rows];
    order.as_slice().iter().zip(0..).for_each(|(row, rank)| ranks[*row as usize] = rank);
    let ranks = Wavelet::new(&ranks, rows.rows as u32, |_| Ok(()), memory, job).await?;

    let (scratch, first) = (job.isa.into(), Selection::Range(0..rows.rows.min(1)));
    let fraction = rows.columns.get(1).map(|all| first.of(scratch, all)?.to_array(scratch));
    let sorted = Selection::List(order.codes()).of(scratch, values)?;
    Ok(Box::new(OrderStatistics { quantiles, fraction: fraction.transpose()?, ranks, sorted }))
}

impl Index for OrderStatistics {
    fn aggregate(&self, frames: &Frames, scratch: Scratch<'_>) -> Result<Vector> {
        let lengths = frames.lengths().into_iter().map(u64::from).collect_vec();
        let (mut ranks, mut spans) = (Vec::new(), Vec::new());
        let select = |frame: usize, places: &[u64]| {
            ranks.extend(places.iter().map(|place| {
                frames.get(frame).clone_into(&mut spans);
                self.ranks.nth(&mut spans, *place as u32)
            }));
        };
        let chosen = self.quantiles.choose(self.fraction.as_ref(), lengths, select)?;
        let ranks = Selection::List(Codes::new(scratch.isa, &ranks[..], self.sorted.len())?);
        chosen.results(ranks.of(scratch, &self.sorted)?.to_array(scratch)?).map(Vector::Plain)
    }
}
