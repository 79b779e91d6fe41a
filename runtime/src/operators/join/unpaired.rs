//! The build rows that a join gives by themselves, once it knows which have a match.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll};

use arrow_array::BooleanArray;
use sigla_kernels::{Mask, Scratch};
use sigla_planner::logical::JoinKind;

use super::probe::JoinState;
use super::side::{Side, padded};
use crate::Result;
use crate::exec::{Context, Flow, Morsel, Reservation, Source};
use crate::vector::{Batch, Selection, Vector};

/// Whether each build row has had a match, in any job.
pub(super) struct Marks {
    rows: Vec<AtomicBool>,
    _memory: Reservation,
}

impl Marks {
    pub fn new(rows: usize, context: &Context) -> Result<Self> {
        Ok(Self {
            _memory: context.reserve(rows)?,
            rows: (0..rows).map(|_| AtomicBool::new(false)).collect(),
        })
    }

    /// Marks a row, and says whether that is news. Rows that are marked already are only read, so
    /// that threads do not fight over their cache lines.
    pub fn set(&self, row: u32) -> bool {
        let mark = &self.rows[row as usize];
        !mark.load(Relaxed) && !mark.swap(true, Relaxed)
    }
}

/// Some of the build side's rows: as a source, those that are left, and as a morsel, one batch.
pub(super) struct BuildRows {
    join: Arc<JoinState>,
    rows: Range<usize>,
}

impl BuildRows {
    pub fn new(join: Arc<JoinState>) -> Self {
        Self { rows: 0..join.build.rows.rows, join }
    }
}

impl Source for BuildRows {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<Box<dyn Morsel>>>> {
        let rows =
            self.rows.start..self.rows.end.min(self.rows.start + self.join.context.batch_rows);
        self.rows.start = rows.end;
        Poll::Ready(Ok(
            (!rows.is_empty()).then(|| Box::new(Self { join: self.join.clone(), rows }) as _)
        ))
    }

    fn backlog(&self) -> usize {
        self.rows.len()
    }
}

impl Morsel for BuildRows {
    fn poll_next(
        &mut self,
        _: &mut task::Context<'_>,
        _: &Context,
        scratch: Scratch<'_>,
        out: &mut Batch,
    ) -> Poll<Result<Flow>> {
        let (join, is_mark) = (&self.join, matches!(self.join.kind, JoinKind::RightExists(_)));
        let wanted = is_mark || join.kind == JoinKind::RightSemi;
        let marks = join.marks.iter().flat_map(|marks| &marks.rows[self.rows.clone()]);
        let mask: Mask = marks.map(|mark| mark.load(Relaxed) == wanted).collect();
        let batch = join.build.rows.pick(scratch, &Selection::Range(self.rows.clone()))?;
        let own = |side| match side {
            Side::Build(column) => Some(batch.columns[column].clone()),
            Side::Mark => {
                Some(Vector::Plain(scratch.array(BooleanArray::from(scratch.bits(&mask)))))
            }
            Side::Probe(_) => None,
        };
        let rows = match is_mark {
            true => Selection::Range(0..batch.rows),
            false => Selection::Mask { start: 0, mask: &mask },
        };
        Poll::Ready(padded(&join.output, &rows, own, out, scratch).map(|()| Flow::Done))
    }
}
