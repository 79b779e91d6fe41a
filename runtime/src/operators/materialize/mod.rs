//! Rows that are kept in memory: how they are collected, joined end to end, and read again.

mod concat;
mod partition;
mod replay;

use std::sync::Arc;

use itertools::Itertools;
use sigla_kernels::Scratch;

pub(super) use self::concat::concat;
pub(super) use self::partition::Partitioning;
pub(super) use self::replay::{Slices, lazy};
use crate::Result;
use crate::exec::{Context, Field, Layout, Reservation, Sink, Stream, drain};
use crate::vector::{Batch, Retainer, Vector};

/// Batches, and their share of the memory budget.
pub(super) struct Materialized {
    /// Each with the bytes that it is charged.
    batches: Vec<(Batch, usize)>,
    memory: Reservation,
    rows: usize,
    retainers: Vec<Retainer>,
}

impl Materialized {
    pub fn new(context: &Context) -> Self {
        Self::with(context.reservation())
    }

    fn with(memory: Reservation) -> Self {
        Self { batches: Vec::new(), memory, rows: 0, retainers: Vec::new() }
    }

    /// Keeps `rows` rows of these columns.
    pub fn retain<'a>(
        &mut self,
        scratch: Scratch<'_>,
        rows: usize,
        columns: impl ExactSizeIterator<Item = (&'a Vector, &'a Field)>,
    ) -> Result<()> {
        self.retainers.resize_with(columns.len(), Retainer::default);
        let (mut batch, mut bytes) = (Batch::default(), 0);
        let columns = columns.zip(&mut self.retainers).map(|((vector, field), retainer)| {
            let (kept, own) = retainer.retain(scratch, vector, field.keeps_alive(vector))?;
            bytes += own;
            Ok(kept)
        });
        batch.fill(rows, columns)?;
        bytes += batch.overhead();
        self.memory.grow(bytes)?;
        self.push_charged(batch, bytes);
        Ok(())
    }

    pub fn push(&mut self, scratch: Scratch<'_>, batch: &Batch, layout: &Layout) -> Result<()> {
        self.retain(scratch, batch.rows, batch.columns.iter().zip(layout.fields()))
    }

    fn push_charged(&mut self, batch: Batch, bytes: usize) {
        self.rows += batch.rows;
        self.batches.push((batch, bytes));
    }

    pub fn append(&mut self, other: Self) {
        self.batches.extend(other.batches);
        self.memory.absorb(other.memory);
        self.rows += other.rows;
    }

    /// All the rows so far, of which it then has none.
    pub fn take(&mut self) -> Self {
        let empty = Self::with(self.memory.another());
        std::mem::replace(self, empty)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    pub fn batches(&self) -> impl ExactSizeIterator<Item = &Batch> + Clone {
        self.batches.iter().map(|(batch, _)| batch)
    }

    pub fn column(&self, position: usize) -> Vec<&Vector> {
        self.batches().map(|batch| &batch.columns[position]).collect()
    }

    /// Cuts it between batches into chunks of about `rows` rows, each with its own memory.
    pub fn into_chunks(mut self, rows: usize) -> Vec<Self> {
        let mut chunks: Vec<Self> = Vec::new();
        for (batch, bytes) in self.batches {
            if chunks.last().is_none_or(|last| last.rows >= rows) {
                chunks.push(Self::with(self.memory.another()));
            }
            if let Some(last) = chunks.last_mut() {
                last.memory.absorb(self.memory.split(bytes));
                last.push_charged(batch, bytes);
            }
        }
        chunks
    }

    /// All the batches as one, in one step.
    pub fn concat(
        &self,
        scratch: Scratch<'_>,
        fields: &[Field],
        context: &Context,
    ) -> Result<Batch> {
        let mut all = Batch::default();
        let columns = fields
            .iter()
            .enumerate()
            .map(|(at, field)| concat(scratch, &self.column(at), field, context));
        all.fill(self.rows, columns).map(|()| all)
    }
}

/// Every row of the stream, in order.
pub(super) async fn collect(stream: Stream, context: &Context) -> Result<Materialized> {
    let sink = Arc::new(Collector { layout: stream.layout.clone(), memory: context.reservation() });
    let (mut locals, mut morsels, mut all) = (Vec::new(), Vec::new(), Materialized::new(context));
    drain(stream, &sink, &mut locals, context).await?;
    for (own_morsels, rows) in locals {
        morsels.extend(own_morsels);
        all.append(rows);
    }
    if !morsels.is_sorted() {
        let ordered = morsels.into_iter().zip(all.batches).sorted_by_key(|(morsel, _)| *morsel);
        all.batches = ordered.map(|(_, batch)| batch).collect();
    }
    Ok(all)
}

struct Collector {
    layout: Layout,
    memory: Reservation,
}

impl Sink for Collector {
    /// With the morsel of each batch.
    type Local = (Vec<usize>, Materialized);

    fn local(&self) -> Result<Self::Local> {
        Ok((Vec::new(), Materialized::with(self.memory.another())))
    }

    fn consume(
        &self,
        (morsels, rows): &mut Self::Local,
        morsel: usize,
        batch: &Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        morsels.push(morsel);
        rows.push(scratch, batch, &self.layout)
    }
}
