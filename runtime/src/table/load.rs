//! Bulk loading: cuts batches into segments, and encodes those side by side.
//!
//! Each part of a load, such as a file's row group, is cut by itself, so its last segment may be small.
//! At the end, neighbours that fit one segment are joined, and all are made to share their dictionaries.

use std::ops::Range;

use arrow_array::{Array, RecordBatch};
use itertools::Itertools;
use sigla_planner::{TableDefinition, types};

use super::budget::Charge;
use super::encode::{self, Encoder};
use super::segment::Segment;
use crate::Result;
use crate::exec::{Control, Threads};
use crate::source::{check_batch, conform_column};
use crate::vector::{Batch, Vector, unshared_bytes};

/// Batches in the order of their rows. Their arrays may have any layout.
pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<Batch>> + 'a>;

/// A stretch of a table that one thread can read by itself, such as a Parquet row group.
pub(crate) type Part<'a> = Box<dyn FnOnce() -> Result<Batches<'a>> + Send + 'a>;

/// Many Arrow types have 32-bit offsets, so one array of them holds less than 2 GiB.
const MAX_OPAQUE_BYTES: usize = 1 << 30;

pub(super) struct Loader<'a> {
    pub table: &'a TableDefinition,
    pub encoder: Encoder,
    pub segment_rows: usize,
    pub threads: &'a Threads,
    pub control: &'a Control,
}

/// The rows of the next segment.
#[derive(Default)]
struct Unsealed {
    pieces: Vec<Batch>,
    size: Size,
    memory: Vec<Charge>,
}

impl Loader<'_> {
    /// The rows of all `parts`, in order. The calling thread reads some of them.
    pub fn parts<'p>(
        &self,
        mut parts: impl Iterator<Item = Part<'p>> + Send,
    ) -> Result<Vec<Segment>> {
        let first = parts.by_ref().take(self.threads.count()).collect_vec();
        // A thread that waited for its columns would start another part, and hold its rows too.
        let (inner, rest) = match first.len() < self.threads.count() {
            true => (self.threads, 0),
            false => (&Threads::Caller, usize::MAX),
        };
        let parts = first.into_iter().chain(parts.take(rest));
        let segments = self.threads.map_with_caller(parts, |part| self.cut(part()?, inner))?;
        self.finish(segments.into_iter().flatten().collect())
    }

    pub fn batches(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Vec<Segment>> {
        let checked = |batch: RecordBatch| {
            check_batch(self.table, &batch)?;
            let columns = batch.columns().iter().cloned().map(Vector::Plain).collect();
            Ok(Batch { columns, rows: batch.num_rows() })
        };
        self.finish(self.cut(batches.map(|batch| checked(batch?)), self.threads)?)
    }

    /// Some of a batch's rows, in layouts that the encoder takes.
    fn piece(&self, batch: &Batch, rows: Range<usize>) -> Result<Batch> {
        let mut copies = Vec::new();
        let columns =
            batch.columns.iter().zip(self.table.schema.fields()).map(|(vector, field)| {
                if rows.len() == batch.rows
                    && field.is_nullable()
                    && !matches!(vector, Vector::Plain(_))
                {
                    return Ok(vector.clone());
                }
                let array = vector.to_array(self.encoder.isa.into())?.slice(rows.start, rows.len());
                copies.push(self.encoder.budget.charge(unshared_bytes(&array))?);
                conform_column(&self.table.name, field, &array).map(Vector::Plain)
            });
        Ok(Batch { columns: columns.try_collect()?, rows: rows.len() })
    }

    fn cut(
        &self,
        batches: impl Iterator<Item = Result<Batch>>,
        threads: &Threads,
    ) -> Result<Vec<Segment>> {
        let budget = &self.encoder.budget;
        let (mut segments, mut next) = (Vec::new(), Unsealed::default());
        // One column can take most of a segment's time, so each thread gets a segment.
        let mut full = Vec::new();
        let mut encode = |full: &mut Vec<Unsealed>| -> Result<()> {
            segments.extend(threads.map(full.drain(..), |it| self.segment(&it.pieces, threads))?);
            Ok(())
        };
        let mut seal = |next: &mut Unsealed| -> Result<()> {
            full.extend(Some(std::mem::take(next)).filter(|it| !it.pieces.is_empty()));
            if full.len() < threads.count() { Ok(()) } else { encode(&mut full) }
        };
        for batch in batches {
            let (batch, mut start) = (batch?, 0);
            self.control.check()?;
            // Cutting codes in two would decode them.
            let has_codes = batch.columns.iter().any(|vector| vector.codes().is_some());
            if has_codes && next.size.rows + batch.rows > self.segment_rows {
                seal(&mut next)?;
            }
            while start < batch.rows {
                let rows = (batch.rows - start).min(self.segment_rows - next.size.rows);
                let piece = self.piece(&batch, start..start + rows)?;
                let size = Size { rows, opaque_bytes: opaque_bytes(&piece.columns) };
                next.size = match next.size.join(size, self.segment_rows) {
                    Some(joined) => joined,
                    None => seal(&mut next).map(|()| size)?,
                };
                next.memory
                    .push(budget.charge(piece.columns.iter().map(Vector::shared_bytes).sum())?);
                next.pieces.push(piece);
                start += rows;
                if next.size.rows == self.segment_rows {
                    seal(&mut next)?;
                }
            }
        }
        seal(&mut next)?;
        encode(&mut full)?;
        Ok(segments)
    }

    /// Joins neighbours that fit one segment, and lets all share their dictionaries.
    fn finish(&self, segments: Vec<Segment>) -> Result<Vec<Segment>> {
        let size = |segment: &Segment| Size::of(segment, segment.rows);
        let mut segments =
            self.threads.map(runs(segments, size, self.segment_rows), |mut run| {
                if run.len() == 1 {
                    return Ok(run.remove(0));
                }
                self.segment(&run.iter().map(batch_of).collect_vec(), &Threads::Caller)
            })?;
        encode::share(&self.encoder, &mut segments, self.threads, self.control)?;
        Ok(segments)
    }

    fn segment(&self, pieces: &[Batch], threads: &Threads) -> Result<Segment> {
        self.encoder.segment(&pieces.iter().collect_vec(), threads, self.control)
    }
}

/// What limits how many segments can become one.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub rows: usize,
    opaque_bytes: usize,
}

impl Size {
    pub fn of(segment: &Segment, live_rows: usize) -> Self {
        let vectors = segment.columns.iter().map(|column| &column.vector);
        Self { rows: live_rows, opaque_bytes: opaque_bytes(vectors) }
    }

    /// The size of both together, if they fit one segment.
    pub fn join(self, other: Self, segment_rows: usize) -> Option<Self> {
        let (rows, opaque_bytes) = (self.rows + other.rows, self.opaque_bytes + other.opaque_bytes);
        (rows <= segment_rows && opaque_bytes <= MAX_OPAQUE_BYTES)
            .then_some(Self { rows, opaque_bytes })
    }
}

/// Groups neighbours for as long as they fit one segment.
pub(super) fn runs<T>(
    segments: impl IntoIterator<Item = T>,
    size: impl Fn(&T) -> Size,
    segment_rows: usize,
) -> Vec<Vec<T>> {
    let (mut runs, mut total) = (Vec::<Vec<T>>::new(), Size::default());
    for segment in segments {
        match runs.last_mut().zip(total.join(size(&segment), segment_rows)) {
            Some((run, joined)) => {
                total = joined;
                run.push(segment);
            }
            None => {
                total = size(&segment);
                runs.push(vec![segment]);
            }
        }
    }
    runs
}

pub(super) fn batch_of(segment: &Segment) -> Batch {
    let columns = segment.columns.iter().map(|column| column.vector.clone()).collect();
    Batch { columns, rows: segment.rows }
}

/// The memory of the columns that can be large and are never encoded.
fn opaque_bytes<'a>(vectors: impl IntoIterator<Item = &'a Vector>) -> usize {
    let is_opaque = |own: arrow_schema::DataType| {
        own == types::BLOB || (own.is_nested() && !types::holds_strings(&own))
    };
    let bytes = |vector: &Vector| match vector {
        Vector::Plain(array) if is_opaque(types::normalize(array.data_type())) => {
            array.to_data().get_slice_memory_size().ok()
        }
        _ => None,
    };
    vectors.into_iter().filter_map(bytes).sum()
}
