//! Hash partitioning. Rows wait until there are enough for a run, which is one chunk in the order of
//! its partitions. A partition is then a slice of every run, in memory or on disk.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use sigla_kernels::{Codes, Scratch};
use smallvec::SmallVec;

use super::{Spool, reordered};
use crate::exec::{Context, Field, Layout, Reservation, Sink, Stream, drain, stretches};
use crate::operators::keys::{KeyEncoder, KeyEncoding, KeyLayout};
use crate::vector::{Batch, Partitioning, Retainer};
use crate::{Error, Result};

/// A partition is chosen by one byte of a hash.
pub(in crate::operators) const PARTITIONS: usize = 256;
/// A run of this many rows is made within the cache, and has a few hundred for each partition.
pub(in crate::operators) const RUN_ROWS: usize = 1 << 17;
/// A run of wide rows ends here.
pub(in crate::operators) const RUN_BYTES: usize = 8 << 20;

/// One job's runs.
pub(in crate::operators) struct Partitioner {
    pub runs: Spool,
    layout: Layout,
    /// Which byte of the hashes is used, from the top.
    level: u32,
    waiting: Vec<Batch>,
    partitions: Vec<u8>,
    retainers: Vec<Retainer>,
    bytes: usize,
    memory: Reservation,
}

impl Partitioner {
    pub fn new(layout: &Layout, level: u32, context: &Context) -> Self {
        let (runs, waiting, partitions, retainers, bytes) = Default::default();
        let (layout, memory) = (layout.clone(), context.reservation());
        Self { runs, layout, level, waiting, partitions, retainers, bytes, memory }
    }

    /// Adds a batch whose rows have these hashes.
    pub fn push(
        &mut self,
        scratch: Scratch<'_>,
        (batch, hashes): (&Batch, &[u64]),
        context: &Context,
    ) -> Result<()> {
        let (columns, shift) =
            (batch.columns.iter().zip(self.layout.fields()), 56 - 8 * self.level);
        let (kept, bytes) = Field::retain(scratch, batch.rows, columns, &mut self.retainers)?;
        self.waiting.push(kept);
        self.partitions.extend(hashes.iter().map(|hash| (hash >> shift) as u8));
        self.bytes += bytes;
        let is_full = self.partitions.len() >= RUN_ROWS || self.bytes >= RUN_BYTES;
        if is_full || !context.afford(&mut self.memory, self.bytes)? {
            self.seal(context)?;
        }
        Ok(())
    }

    /// Makes a run of the rows that wait.
    pub fn seal(&mut self, context: &Context) -> Result<()> {
        if self.partitions.is_empty() {
            return Ok(());
        }
        let (isa, fields) = (context.isa, self.layout.fields());
        let (partitioning, order) =
            Partitioning::order(isa, Codes::new(isa, &self.partitions[..], PARTITIONS)?)?;
        let run = reordered(&std::mem::take(&mut self.waiting), fields, &order, context)?;
        (self.bytes, self.retainers) = Default::default();
        self.partitions.clear();
        self.memory.resize(0)?;
        self.runs.push_partitioned(isa.into(), (&run, partitioning), fields, context)
    }
}

/// Hashes keys by their values, so that equal ones meet whatever their streams and encodings.
#[derive(Clone)]
pub(in crate::operators) struct KeyHash {
    encoder: KeyEncoder,
    /// The keys whose NULL equals nothing, and where the next row that has one goes.
    unmatched_nulls: (Vec<usize>, u64),
}

impl KeyHash {
    /// Each has a secret of its own, so it also splits the rows that another has put together.
    pub fn new<'a>(types: impl IntoIterator<Item = &'a DataType>) -> Result<Self> {
        let codes = types.into_iter().map(|it| Ok((it.clone(), KeyEncoding::of_any_value(it)?)));
        let layout = KeyLayout::new(codes.collect::<Result<Vec<_>>>()?);
        Ok(Self {
            encoder: KeyEncoder::new(&Arc::new(layout)),
            unmatched_nulls: Default::default(),
        })
    }

    /// Deals out the rows that have a NULL in one of these keys. They need meet no other, and would
    /// crowd one partition.
    pub fn spreading_nulls(self, keys: impl Iterator<Item = usize>) -> Self {
        Self { unmatched_nulls: (keys.collect(), 0), ..self }
    }

    fn hashes(
        &mut self,
        scratch: Scratch<'_>,
        batch: &Batch,
        keys: &[usize],
    ) -> Result<ScalarBuffer<u64>> {
        let columns: SmallVec<[_; 8]> = keys.iter().map(|at| &batch.columns[*at]).collect();
        let (layout, (unmatched, next)) = (self.encoder.layout.clone(), &mut self.unmatched_nulls);
        let keys = self.encoder.keys(scratch, &columns)?;
        let keys = keys.ok_or_else(|| Error::invalid_plan("a key has no code"))?;
        let (hashes, mut valid) = (layout.hasher.hash(scratch, keys)?, scratch.mask(batch.rows));
        unmatched.iter().try_for_each(|key| columns[*key].keep_valid(scratch, &mut valid))?;
        Ok(scratch.buffer_with(0, batch.rows, |spread| {
            spread.copy_from_slice(&hashes);
            for row in valid.dropped_rows() {
                *next = next.wrapping_add(1 << 56);
                spread[row] = *next;
            }
        }))
    }
}

impl Spool {
    /// The stream's rows, in [`PARTITIONS`] partitions by the columns at `keys`. There is at least one.
    pub async fn partitioned(
        stream: Stream,
        (keys, hash): (Vec<usize>, &KeyHash),
        context: &Context,
    ) -> Result<Self> {
        let (layout, hash, mut locals) = (stream.layout.clone(), hash.clone(), Vec::new());
        let sink = Arc::new(ByKeys { layout, keys, hash, context: context.clone() });
        drain(stream, &sink, &mut locals, context).await?;
        let own = context.clone();
        let seal = move |(mut rows, _): (Partitioner, _), _: Scratch<'_>| {
            rows.seal(&own).map(|()| rows.runs)
        };
        Ok(context.map(RUN_ROWS, locals, seal).await?.into_iter().collect())
    }

    /// Stretches of partitions that each have about `most` of a `total`.
    pub fn stretches(total: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
        stretches(PARTITIONS, (PARTITIONS.saturating_mul(most) / total.max(1)).max(1))
    }
}

struct ByKeys {
    layout: Layout,
    keys: Vec<usize>,
    hash: KeyHash,
    context: Context,
}

impl Sink for ByKeys {
    type Local = (Partitioner, KeyHash);

    fn local(&self) -> Result<Self::Local> {
        Ok((Partitioner::new(&self.layout, 0, &self.context), self.hash.clone()))
    }

    fn consume(
        &self,
        (rows, hash): &mut Self::Local,
        _: usize,
        batch: &Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        rows.push(scratch, (batch, &hash.hashes(scratch, batch, &self.keys)?), &self.context)
    }
}
