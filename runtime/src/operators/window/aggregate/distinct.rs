//! `DISTINCT` in a frame: a row counts if the last row before it with its value is outside the frame.
//!
//! For a frame that starts with its partition, those rows are the same for all. For another, they
//! are the rows whose predecessor lies before its start, which a [wavelet](super::wavelet) matrix of
//! the predecessors gives as a few spans. Short frames, and those with a gap, are searched row by row.

use std::hash::Hash;

use hashbrown::HashMap;
use sigla_kernels::{Codes, Mask};
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::WindowFunction;

use super::wavelet::Wavelet;
use crate::exec::{Context, Reservation};
use crate::operators::window::call::Call;
use crate::operators::window::frame::{Frames, Span};
use crate::operators::window::in_steps;
use crate::operators::window::kept::Kept;
use crate::operators::window::sorted::Sorted;
use crate::vector::{Batch, RowEncoder, Selection, Vector};
use crate::{Error, Result};

/// Searching this many rows takes about as long as a descent of the matrix.
const SHORT_FRAME: usize = 64;

pub(super) enum Distinct {
    /// Each row's predecessor.
    Searched(Vec<u32>),
    Indexed(Wavelet),
}

impl Distinct {
    /// `rows` become those that the spans of [`frames`](Self::frames) refer to.
    pub async fn new(
        call: &Call,
        rows: &mut Batch,
        longest: usize,
        memory: &mut Reservation,
        job: &Context,
    ) -> Result<Self> {
        memory.grow(rows.rows * size_of::<u32>())?;
        let previous = predecessors(rows, job).await?;
        if call.frame.exclude.is_some() || longest <= SHORT_FRAME {
            return Ok(Self::Searched(previous));
        }
        let reads_values = call.function != WindowFunction::Aggregate(AggregateFunction::Count);
        let (mut order, mut held, mut total) = (Vec::new(), job.reservation(), 0);
        let row_bytes = rows.bytes().div_ceil(rows.rows);
        let zeros = |level: &mut dyn ExactSizeIterator<Item = u32>| {
            total += level.len();
            if total >= u32::MAX as usize {
                return Err(Error::limit(
                    "a partition has too many rows for DISTINCT in a moving frame",
                ));
            }
            if reads_values {
                held.grow(level.len() * (size_of::<u32>() + row_bytes))?;
                order.extend(level);
            }
            Ok(())
        };
        let wavelet = Wavelet::new(&previous, rows.rows as u32 + 1, zeros, memory, job).await?;
        *rows = rows
            .pick(job.isa.into(), &Selection::List(Codes::new(job.isa, &order[..], rows.rows)?))?;
        memory.absorb(held);
        Ok(Self::Indexed(wavelet))
    }

    pub fn is_linear(&self) -> bool {
        matches!(self, Self::Searched(_))
    }

    /// For each frame, spans that have each of its values once.
    pub fn frames(&self, frames: &Frames) -> Frames {
        let mut found = Frames::default();
        for frame in (0..frames.len()).map(|frame| frames.get(frame)) {
            match self {
                Self::Indexed(wavelet) => {
                    wavelet.below(frame[0], frame[0].start + 1, &mut found.spans)
                }
                Self::Searched(previous) => search(frame, previous, &mut found.spans),
            }
            found.close();
        }
        found
    }
}

fn search(frame: &[Span], previous: &[u32], found: &mut Vec<Span>) {
    let Some(start) = frame.iter().find(|span| span.len() > 0).map(|span| span.start) else {
        return;
    };
    let earlier = |row: &u32| previous[*row as usize].checked_sub(1).filter(|row| *row >= start);
    let is_inside = |row: u32| frame.iter().any(|span| (span.start..span.end).contains(&row));
    let is_first = |row: &u32| !std::iter::successors(earlier(row), earlier).any(is_inside);
    let rows = frame.iter().flat_map(|span| span.start..span.end);
    found.extend(rows.filter(is_first).map(|row| Span::new(row, row + 1)));
}

/// The kept rows that are the first of their partitions with their values.
pub(super) async fn first_rows(
    rows: &Batch,
    kept: &Kept,
    part: &Sorted,
    job: &Context,
) -> Result<Mask> {
    let (previous, mut firsts) = (predecessors(rows, job).await?, Mask::all(rows.rows));
    for span in part.partitions.all().map(|span| kept.span(span)) {
        span.rows().for_each(|row| firsts.set(row, previous[row] <= span.start));
    }
    Ok(firsts)
}

/// For each row, one more than the last row before it that has its values, or else 0.
async fn predecessors(rows: &Batch, job: &Context) -> Result<Vec<u32>> {
    fn note<K: Hash + Eq>(last: &mut HashMap<K, u32>, previous: &mut Vec<u32>, key: K) {
        previous.push(last.insert(key, previous.len() as u32 + 1).unwrap_or(0));
    }
    let (mut previous, mut memory) = (Vec::with_capacity(rows.rows), job.reservation());
    let (mut numbers, mut strings, mut string_bytes) = (HashMap::new(), HashMap::new(), 0);
    // A plain column of wide integers has ranks in only some of its stretches.
    let has_ranks = matches!(&rows.columns[..], [Vector::Coded { .. } | Vector::Integers(_)]);
    in_steps(rows.rows, job, |step, scratch| {
        let own = rows.pick(scratch, &Selection::Range(step))?;
        if has_ranks && let Some(ranks) = own.columns[0].ranks(scratch)? {
            ranks.iter().for_each(|rank| note(&mut numbers, &mut previous, rank));
        } else {
            let arrays =
                own.columns.iter().map(|it| it.to_array(scratch)).collect::<Result<Vec<_>>>()?;
            let encoder = RowEncoder::ascending(arrays.iter().map(|array| array.data_type()))?;
            for row in &encoder.encode(arrays)? {
                note(&mut strings, &mut previous, Box::<[u8]>::from(row.data()));
                string_bytes += if previous.last() == Some(&0) { row.data().len() } else { 0 };
            }
        }
        memory.resize(numbers.allocation_size() + strings.allocation_size() + string_bytes)
    })
    .await?;
    Ok(previous)
}
