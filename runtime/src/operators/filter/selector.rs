//! Fetching the rows that a mask keeps, in batches.

use sigla_kernels::{Indices, Isa, Mask, Scratch, filter};

use crate::Result;
use crate::exec::Flow;
use crate::vector::{Batch, Selection};

/// With fewer than one row in this many kept, gathering by row number beats compacting.
const SPARSE: usize = 10;

/// A mask, and how far its rows have been given.
#[derive(Clone, Default)]
pub(in crate::operators) struct Selector {
    pub mask: Mask,
    /// The kept rows if they are few.
    listed: Indices,
    kept: usize,
    /// A position in `listed` if that is in use, and otherwise in `mask`.
    next: usize,
}

impl Selector {
    /// Starts on the rows that the mask keeps now, and says how many those are.
    pub fn start(&mut self, isa: Isa) -> Result<usize> {
        (self.kept, self.next) = (self.mask.recount(isa), 0);
        if self.is_sparse() {
            filter::select(isa, &self.mask, &mut self.listed)?;
        }
        Ok(self.kept)
    }

    /// Puts these columns of the next kept rows of `batch` in `out`: at most `most` of them.
    pub fn next(
        &mut self,
        (batch, columns): (&Batch, &[usize]),
        most: usize,
        out: &mut Batch,
        scratch: Scratch<'_>,
    ) -> Result<Flow> {
        let end = if self.is_sparse() { self.kept } else { self.mask.len() };
        let range = self.next..end.min(self.next.saturating_add(most));
        self.next = range.end;
        let mut part;
        let rows = if self.is_sparse() {
            Selection::List(self.listed.codes().slice(range))
        } else if self.kept == self.mask.len() {
            Selection::Range(range)
        } else {
            part = scratch.mask(0);
            part.copy_from(&self.mask, range.clone());
            match part.recount(scratch.isa) == range.len() {
                true => Selection::Range(range),
                false => Selection::Mask { start: range.start, mask: &part },
            }
        };
        match rows.len(scratch.isa) {
            0 => out.clear(),
            len => out.fill(
                len,
                columns.iter().map(|column| rows.of(scratch, &batch.columns[*column])),
            )?,
        }
        Ok(Flow::more_if(self.next < end))
    }

    fn is_sparse(&self) -> bool {
        self.kept * SPARSE < self.mask.len()
    }
}
