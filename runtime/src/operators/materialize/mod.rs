//! Rows that an operator keeps: how they are collected, partitioned, joined end to end, and read again.
//!
//! A [`Spool`] holds them in chunks that may be spilled at any time. An operator that needs them all
//! at once first asks whether [there is room](Context::has_room), and loads them as [`Materialized`].
//! If there is none, it [partitions](Partitioner) them, and works on [one part at a time](lazy).

mod concat;
mod lazy;
mod partitioner;
mod replay;
mod spool;

use sigla_kernels::Scratch;

pub(super) use self::concat::{concat, reordered};
pub(super) use self::lazy::{Made, lazy};
pub(super) use self::partitioner::{KeyHash, PARTITIONS, Partitioner, RUN_BYTES, RUN_ROWS};
pub(super) use self::replay::{Slices, stream_of};
pub(super) use self::spool::Spool;
use crate::Result;
use crate::exec::{Context, Field, Reservation};
use crate::vector::{Batch, Retainer};

/// Whether splitting `all` rows has left so many in one part that splitting that again is futile.
pub(super) fn is_skewed(part: usize, all: usize) -> bool {
    4 * part > 3 * all
}

/// Batches that stay in memory, and their share of the budget.
pub(super) struct Materialized {
    batches: Vec<Batch>,
    memory: Reservation,
    rows: usize,
    retainers: Vec<Retainer>,
}

impl Materialized {
    pub fn new(context: &Context) -> Self {
        Self { batches: Vec::new(), memory: context.reservation(), rows: 0, retainers: Vec::new() }
    }

    pub fn push(&mut self, scratch: Scratch<'_>, batch: &Batch, fields: &[Field]) -> Result<()> {
        let columns = batch.columns.iter().zip(fields);
        let (kept, bytes) = Field::retain(scratch, batch.rows, columns, &mut self.retainers)?;
        self.memory.grow(bytes)?;
        self.rows += kept.rows;
        self.batches.push(kept);
        Ok(())
    }

    pub fn batches(&self) -> &[Batch] {
        &self.batches
    }
}
