//! The build rows that a join gives by themselves, once it knows which have a match.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sigla_kernels::{Isa, Mask};

use super::side::{Side, padded};
use crate::Result;
use crate::exec::layout::Field;
use crate::exec::memory::Reservation;
use crate::exec::pipeline::{Reader, Source};
use crate::threads::stretches;
use crate::vector::{Batch, Selection};

/// Whether each build row has had a match, in any thread.
pub(super) struct Marks(Vec<AtomicBool>);

impl Marks {
    pub fn new(rows: usize) -> Self {
        Self((0..rows).map(|_| AtomicBool::new(false)).collect())
    }

    /// Marks a row, and says whether that is news. Rows that are marked already are only read, so
    /// that threads do not fight over their cache lines.
    pub fn set(&self, row: u32) -> bool {
        let is_new = !self.0[row as usize].load(Relaxed);
        if is_new {
            self.0[row as usize].store(true, Relaxed);
        }
        is_new
    }
}

/// The build rows that have `wanted_mark`, a batch to a morsel.
pub(super) struct BuildRows {
    pub isa: Isa,
    pub batch_rows: usize,
    pub rows: Batch,
    pub _memory: Arc<Reservation>,
    pub marks: Arc<Marks>,
    pub wanted_mark: bool,
    pub output: Vec<(Side, Field)>,
}

struct BuildRowsReader {
    source: Arc<BuildRows>,
    unread: Option<Range<usize>>,
}

impl Source for BuildRows {
    fn morsels(&self) -> Vec<usize> {
        stretches(self.rows.rows, self.batch_rows).map(|rows| rows.len()).collect()
    }

    fn reader(self: Arc<Self>) -> Box<dyn Reader> {
        Box::new(BuildRowsReader { source: self, unread: None })
    }
}

impl Reader for BuildRowsReader {
    fn open(&mut self, morsel: usize) -> Result<()> {
        let BuildRows { rows: all, batch_rows, .. } = &*self.source;
        self.unread = Some(morsel * batch_rows..all.rows.min((morsel + 1) * batch_rows));
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let (Some(rows), source) = (self.unread.take(), &self.source) else { return Ok(None) };
        let mask: Mask = source.marks.0[rows.clone()]
            .iter()
            .map(|mark| mark.load(Relaxed) == source.wanted_mark)
            .collect();
        let own = |side| {
            if let Side::Build(column) = side {
                Some(source.rows.columns[column].clone())
            } else {
                None
            }
        };
        padded(source.isa, &source.output, &Selection::Mask { start: rows.start, mask: &mask }, own)
            .map(Some)
    }
}
