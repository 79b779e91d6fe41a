//! Fetching the rows that a mask keeps, in batches.

use sigla_kernels::filter;
use sigla_kernels::{Indices, Isa, Mask};

use crate::Result;
use crate::vector::{Batch, Selection};

/// With fewer than one row in this many kept, gathering by row number beats compacting.
const SPARSE: usize = 10;

/// A mask, and how far its rows have been given.
#[derive(Clone)]
pub(in crate::exec) struct Survivors {
    isa: Isa,
    batch_rows: usize,
    mask: Mask,
    /// The kept rows if they are few, and otherwise empty.
    listed: Indices,
    kept: usize,
    /// A position in `listed` if that is in use, and otherwise in `mask`.
    next: usize,
}

impl Survivors {
    pub fn new(isa: Isa, batch_rows: usize) -> Self {
        Self {
            isa,
            batch_rows,
            mask: Mask::default(),
            listed: Indices::default(),
            kept: 0,
            next: 0,
        }
    }

    /// Starts on `rows` new rows, of which `narrow` drops some from a full mask.
    pub fn start(
        &mut self,
        rows: usize,
        narrow: impl FnOnce(&mut Mask) -> Result<()>,
    ) -> Result<()> {
        self.mask.reset(rows);
        narrow(&mut self.mask)?;
        (self.kept, self.next) = (self.mask.count(self.isa), 0);
        if self.is_sparse() {
            filter::select(self.isa, &self.mask, &mut self.listed)?;
        }
        Ok(())
    }

    /// These columns of the next few kept rows of `batch`.
    pub fn next(&mut self, batch: &Batch, columns: &[usize]) -> Result<Option<Batch>> {
        let end = if self.is_sparse() { self.kept } else { self.mask.len() };
        let range = self.next..end.min(self.next.saturating_add(self.batch_rows));
        if range.is_empty() {
            return Ok(None);
        }
        self.next = range.end;
        let part;
        let rows = if self.is_sparse() {
            Selection::List(self.listed.codes().slice(range))
        } else if self.kept == self.mask.len() {
            Selection::Range(range)
        } else {
            part = self.mask.slice(range.clone());
            if part.count(self.isa) == range.len() {
                Selection::Range(range)
            } else {
                Selection::Mask { start: range.start, mask: &part }
            }
        };
        let columns = columns
            .iter()
            .map(|column| rows.of(self.isa, &batch.columns[*column]))
            .collect::<Result<_>>()?;
        Ok(Some(Batch { columns, rows: rows.len(self.isa) }))
    }

    fn is_sparse(&self) -> bool {
        self.kept * SPARSE < self.mask.len()
    }
}
