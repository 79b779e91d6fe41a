//! Writing under a statement's memory budget and cancellation.
//!
//! A writer copies each batch once or twice, and cannot be stopped meanwhile. So `COPY` cuts its
//! batches into small ones, which like any batch that a thread has in hand are not counted. Only what
//! is larger, such as one huge row or Parquet's row group, is asked of the budget.

use std::io::{self, Write};
use std::iter;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use super::OutputFormat;
use crate::Result;
use crate::config::Config;
use crate::exec::{Control, Reservation};
use crate::vector::Vector;

/// A batch of more than one row is cut in two for as long as it is larger than this.
const BATCH_BYTES: usize = 2 << 20;

impl OutputFormat {
    /// [`write`](Self::write), for a statement.
    pub(crate) fn copy(
        self,
        out: &mut (dyn Write + Send),
        schema: &SchemaRef,
        mut batches: impl Iterator<Item = Result<RecordBatch>>,
        config: &Config,
        control: &Control,
    ) -> Result<()> {
        let (mut halves, mut copies) = (Vec::new(), Buffer::new(control, 2 * BATCH_BYTES));
        let mut next = || {
            while let Some(batch) = halves.pop().map(Ok).or_else(|| batches.next()).transpose()? {
                control.check()?;
                let columns = batch.columns().iter().cloned().map(Vector::Plain);
                let bytes: usize = columns.map(|column| column.shared_bytes()).sum();
                let (rows, half) = (batch.num_rows(), batch.num_rows() / 2);
                if bytes <= BATCH_BYTES || half == 0 {
                    return copies.resize(2 * bytes).map(|()| Some(batch));
                }
                halves.extend([batch.slice(half, rows - half), batch.slice(0, half)]);
            }
            Ok(None)
        };
        let batches = &mut iter::from_fn(|| next().transpose());
        let out = &mut Stoppable { out, control };
        let written =
            self.write_dyn(out, schema, batches, config.isa, config.writer_threads(), control);
        control.check().and(written)
    }
}

/// A writer's memory, of which the first bytes are not counted.
pub(super) struct Buffer {
    memory: Reservation,
    uncounted: usize,
}

impl Buffer {
    pub fn new(control: &Control, uncounted: usize) -> Self {
        Self { memory: control.reservation(), uncounted }
    }

    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        self.memory.resize(bytes.saturating_sub(self.uncounted))
    }

    /// Whether it may hold `bytes`. The query shares the budget, and cannot do with less, so this
    /// leaves as much as it takes.
    pub fn resize_if_spare(&mut self, bytes: usize) -> bool {
        let counted = bytes.saturating_sub(self.uncounted);
        self.memory.resize(counted.saturating_mul(2)).is_ok() && self.resize(bytes).is_ok()
    }
}

/// Rows that share a long string are few bytes in a batch, and many in a file.
struct Stoppable<'a> {
    out: &'a mut (dyn Write + Send),
    control: &'a Control,
}

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        /// With a timeout, a check reads the clock, which would be much for a short line.
        const CHECKED_BYTES: usize = 1 << 10;
        if bytes.len() >= CHECKED_BYTES {
            self.control.check().map_err(io::Error::other)?;
        }
        self.out.write(&bytes[..bytes.len().min(BATCH_BYTES)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
