//! Batches in memory as a source.

use std::sync::Arc;

use sigla_kernels::Isa;

use super::Context;
use super::collect::Held;
use super::layout::{Field, Layout};
use super::pipeline::{Reader, Source, Stream};
use crate::Result;
use crate::threads::stretches;
use crate::vector::{Batch, Domain, Selection};

/// Batches in memory are shared among threads in morsels of at most this many rows.
const MORSEL_ROWS: usize = 1 << 15;

impl Held {
    /// The batches as a stream. A column that had no domain gets the one that it turns out to have.
    pub fn replay(self, mut fields: Vec<Field>, context: Context<'_>) -> Result<Stream> {
        for (position, field) in
            fields.iter_mut().enumerate().filter(|(_, field)| field.domain.is_none())
        {
            field.domain = Domain::of(context.isa, field.data_type(), &self.column(position))?;
        }
        let layout = Layout::new(fields, self.rows());
        Ok(Stream::new(Replay::new(self, context)?, layout, context))
    }
}

pub(super) struct Replay {
    isa: Isa,
    batch_rows: usize,
    morsels: Held,
}

struct ReplayReader {
    source: Arc<Replay>,
    morsel: usize,
    given: usize,
}

impl Replay {
    pub fn new(mut held: Held, context: Context<'_>) -> Result<Self> {
        for batch in std::mem::take(&mut held.batches) {
            for rows in stretches(batch.rows, MORSEL_ROWS) {
                held.batches.push(batch.pick(context.isa, &Selection::Range(rows))?);
            }
        }
        Ok(Self { isa: context.isa, batch_rows: context.batch_rows, morsels: held })
    }
}

impl Source for Replay {
    fn morsels(&self) -> Vec<usize> {
        self.morsels.batches.iter().map(|batch| batch.rows).collect()
    }

    fn reader(self: Arc<Self>) -> Box<dyn Reader> {
        Box::new(ReplayReader { source: self, morsel: 0, given: 0 })
    }
}

impl Reader for ReplayReader {
    fn open(&mut self, morsel: usize) -> Result<()> {
        (self.morsel, self.given) = (morsel, 0);
        Ok(())
    }

    fn next(&mut self) -> Result<Option<Batch>> {
        let morsel = &self.source.morsels.batches[self.morsel];
        let rows = self.given..morsel.rows.min(self.given + self.source.batch_rows);
        self.given = rows.end;
        (!rows.is_empty())
            .then(|| morsel.pick(self.source.isa, &Selection::Range(rows)))
            .transpose()
    }
}
