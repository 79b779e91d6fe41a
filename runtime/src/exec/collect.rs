//! From a stream to batches in memory.

use itertools::Itertools;

use super::concat::concat;
use super::layout::Field;
use super::memory::Reservation;
use super::pipeline::{Origin, Sink, Stream};
use super::{Context, driver};
use crate::Result;
use crate::vector::{Batch, Vector};

/// Batches, and their share of the memory budget.
pub(super) struct Held {
    pub batches: Vec<Batch>,
    pub memory: Reservation,
    /// A table's strings stay in memory anyway, but a stream's must not be kept alive by a few rows.
    trims_strings: bool,
}

impl Held {
    pub fn new(context: Context<'_>) -> Self {
        Self {
            batches: Vec::new(),
            memory: context.reservation(),
            trims_strings: context.tables.has_feeds(),
        }
    }

    /// The batches that `make` gives for each of `parts`, made in parallel.
    pub fn make<T: Send>(
        parts: impl IntoIterator<Item = T>,
        context: Context<'_>,
        make: impl Fn(T) -> Result<Batch> + Sync,
    ) -> Result<Self> {
        let parts = context.map(parts, |part| {
            let mut held = Self::new(context);
            held.push(make(part)?).map(|()| held)
        })?;
        Ok(parts.into_iter().fold(Self::new(context), Self::append))
    }

    pub fn push(&mut self, mut batch: Batch) -> Result<()> {
        for vector in batch.columns.iter_mut().filter(|_| self.trims_strings) {
            if let Vector::Plain(array) = vector {
                *array = Vector::trim_strings(array.clone())?;
            }
        }
        self.memory.grow(batch.bytes())?;
        self.batches.push(batch);
        Ok(())
    }

    pub fn append(mut self, other: Self) -> Self {
        self.batches.extend(other.batches);
        self.memory.absorb(other.memory);
        self
    }

    pub fn rows(&self) -> usize {
        self.batches.iter().map(|batch| batch.rows).sum()
    }

    /// All the batches as one, made in parallel.
    pub fn concat(self, fields: &[Field], context: Context<'_>) -> Result<(Batch, Reservation)> {
        let (rows, mut memory) = (self.rows(), context.reservation());
        memory.grow(self.memory.bytes())?;
        let columns =
            context.for_rows(rows).map(fields.iter().enumerate(), |(position, field)| {
                concat(&self.column(position), field, context)
            })?;
        Ok((Batch { columns, rows }, memory))
    }

    pub fn column(&self, position: usize) -> Vec<&Vector> {
        self.batches.iter().map(|batch| &batch.columns[position]).collect()
    }
}

/// Every row of the stream, in order.
pub(super) fn all(stream: Stream, context: Context<'_>) -> Result<Held> {
    let locals = driver::drain(stream, &Collector(context), context)?;
    let (origins, parts): (Vec<Vec<Origin>>, Vec<Held>) = locals.into_iter().unzip();
    let held = parts.into_iter().fold(Held::new(context), Held::append);
    let ordered =
        origins.into_iter().flatten().zip(held.batches).sorted_by_key(|(origin, _)| *origin);
    Ok(Held { batches: ordered.map(|(_, batch)| batch).collect(), ..held })
}

struct Collector<'a>(Context<'a>);

impl Sink for Collector<'_> {
    type Local = (Vec<Origin>, Held);

    fn local(&self) -> Result<Self::Local> {
        Ok((Vec::new(), Held::new(self.0)))
    }

    fn consume(
        &self,
        (origins, held): &mut Self::Local,
        origin: Origin,
        batch: Batch,
    ) -> Result<()> {
        origins.push(origin);
        held.push(batch)
    }
}
