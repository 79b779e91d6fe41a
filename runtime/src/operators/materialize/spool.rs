//! Rows in chunks, of which any may be on disk.

use std::ops::Range;
use std::sync::Arc;

use itertools::{Either, Itertools};
use sigla_kernels::{Isa, Scratch};

use super::{Materialized, concat};
use crate::Result;
use crate::exec::{Chunk, Context, Field, Layout, Sink, Stream, drain, stretches};
use crate::vector::{Batch, Domain, Partitioning, Retainer, Selection};

/// Clones share their rows.
#[derive(Clone, Default)]
pub(in crate::operators) struct Spool {
    pub(super) pieces: Vec<Piece>,
    rows: usize,
    bytes: usize,
    retainers: Vec<Retainer>,
}

/// Some partitions of one chunk.
pub(super) type Piece = (Arc<Chunk>, Range<usize>);

impl Spool {
    /// Every row of the stream, in order.
    pub async fn of(stream: Stream, context: &Context) -> Result<Self> {
        let sink = Arc::new(Collector { layout: stream.layout.clone(), context: context.clone() });
        let mut locals = Vec::new();
        drain(stream, &sink, &mut locals, context).await?;
        let pieces =
            locals.into_iter().flat_map(|(morsels, own)| morsels.into_iter().zip(own.pieces));
        Ok(pieces.sorted_by_key(|(morsel, _)| *morsel).map(|(_, piece)| piece).collect())
    }

    /// Adds a batch that has no partitions by key.
    pub fn push(
        &mut self,
        scratch: Scratch<'_>,
        batch: &Batch,
        fields: &[Field],
        context: &Context,
    ) -> Result<()> {
        let blocks = Partitioning::in_blocks(batch, usize::MAX);
        self.push_partitioned(scratch, (batch, blocks), fields, context)
    }

    /// Adds a batch that is in the order of its partitions.
    pub fn push_partitioned(
        &mut self,
        scratch: Scratch<'_>,
        batch: (&Batch, Partitioning),
        fields: &[Field],
        context: &Context,
    ) -> Result<()> {
        if batch.0.rows > 0 {
            let chunk = Chunk::new(scratch, batch, (fields, &mut self.retainers), context)?;
            let partitions = chunk.partitions();
            self.add((chunk, partitions));
        }
        Ok(())
    }

    fn add(&mut self, (chunk, partitions): Piece) {
        let rows = chunk.rows(partitions.clone());
        if rows > 0 {
            self.rows += rows;
            self.bytes += chunk.bytes(partitions.clone());
            self.pieces.push((chunk, partitions));
        }
    }

    pub fn append(&mut self, other: Self) {
        other.pieces.into_iter().for_each(|piece| self.add(piece));
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// About how much memory its rows take when they are all read.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The rows of these partitions, if all its chunks are partitioned alike.
    pub fn partitions(&self, partitions: Range<usize>) -> Self {
        self.pieces.iter().map(|(chunk, _)| (chunk.clone(), partitions.clone())).collect()
    }

    pub fn rows_in(&self, partitions: Range<usize>) -> usize {
        self.pieces.iter().map(|(chunk, _)| chunk.rows(partitions.clone())).sum()
    }

    /// Cuts it between chunks into parts, each as long as `fits` allows and at least one chunk.
    pub fn split(self, fits: impl Fn(usize, usize) -> bool) -> Vec<Self> {
        let mut parts: Vec<Self> = Vec::new();
        for (chunk, partitions) in self.pieces {
            let (rows, bytes) = (chunk.rows(partitions.clone()), chunk.bytes(partitions.clone()));
            match parts.last_mut().filter(|last| fits(last.rows + rows, last.bytes + bytes)) {
                Some(last) => last.add((chunk, partitions)),
                None => parts.push(Self::from_iter([(chunk, partitions)])),
            }
        }
        parts
    }

    /// Its batches, each read when it is asked for. They are not charged to the budget.
    pub fn read(&self, isa: Isa) -> impl Iterator<Item = Result<Batch>> + '_ {
        self.pieces.iter().map(move |piece| piece.0.read(isa, piece.1.clone())).flatten_ok()
    }

    /// The same, cut to the usual size.
    pub fn batches(&self, context: &Context) -> impl Iterator<Item = Result<Batch>> + use<'_> {
        let (isa, most) = (context.isa, context.batch_rows);
        let cut = move |batch: Batch| match batch.rows <= most {
            true => Either::Left([Ok(batch)].into_iter()),
            false => Either::Right(
                stretches(batch.rows, most)
                    .map(move |rows| batch.pick(isa.into(), &Selection::Range(rows))),
            ),
        };
        self.read(isa).map_ok(cut).flatten_ok().map(Result::flatten)
    }

    /// All its rows as one batch, in one step.
    pub fn concat(
        &self,
        scratch: Scratch<'_>,
        fields: &[Field],
        context: &Context,
    ) -> Result<Batch> {
        let batches: Vec<_> = self.read(scratch.isa).try_collect()?;
        let columns = fields.iter().enumerate().map(|(at, field)| {
            concat(scratch, &batches.iter().map(|it| &it.columns[at]).collect_vec(), field, context)
        });
        Ok(Batch { columns: columns.try_collect()?, rows: self.rows })
    }

    /// Its rows, to stay in memory.
    pub async fn load(self, fields: &[Field], context: &Context) -> Result<Materialized> {
        let mut all = Materialized::new(context);
        for (chunk, partitions) in self.pieces {
            let batches = context.meter.time(|| chunk.read(context.isa, partitions))?;
            // Its bytes go back first, so that they are not counted twice.
            drop(chunk);
            batches.iter().try_for_each(|batch| all.push(context.isa.into(), batch, fields))?;
            context.tick().await;
        }
        Ok(all)
    }

    /// The layout of its rows. While all are in memory, a column that had no domain gets the one that
    /// it turns out to have.
    pub fn layout(&self, fields: &[Field], context: &Context) -> Result<Layout> {
        let mut fields = fields.to_vec();
        let batches: Option<Vec<_>> = self.pieces.iter().map(|(chunk, _)| chunk.batch()).collect();
        for (at, field) in fields.iter_mut().enumerate().filter(|(_, it)| it.domain.is_none()) {
            let Some(batches) = &batches else { break };
            let vectors = batches.iter().map(|batch| &batch.columns[at]).collect_vec();
            field.domain =
                Domain::of(context.isa, field.data_type(), &vectors, context.dictionary_values)?;
        }
        Ok(Layout::new(fields, self.rows))
    }
}

impl FromIterator<Piece> for Spool {
    fn from_iter<I: IntoIterator<Item = Piece>>(pieces: I) -> Self {
        let mut all = Self::default();
        pieces.into_iter().for_each(|piece| all.add(piece));
        all
    }
}

impl FromIterator<Self> for Spool {
    fn from_iter<I: IntoIterator<Item = Self>>(parts: I) -> Self {
        parts.into_iter().flat_map(|part| part.pieces).collect()
    }
}

struct Collector {
    layout: Layout,
    context: Context,
}

impl Sink for Collector {
    /// With the morsel of each batch.
    type Local = (Vec<usize>, Spool);

    fn local(&self) -> Result<Self::Local> {
        Ok(Default::default())
    }

    fn consume(
        &self,
        (morsels, rows): &mut Self::Local,
        morsel: usize,
        batch: &Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        morsels.push(morsel);
        rows.push(scratch, batch, self.layout.fields(), &self.context)
    }
}
