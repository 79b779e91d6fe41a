//! Cuts batches into segments.

use arrow_array::{Array, RecordBatch};
use itertools::Itertools;
use sigla_planner::{TableDefinition, types};

use super::encode::{self, Encoder};
use crate::Result;
use crate::exec::Control;
use crate::exec::Threads;
use crate::source::{check_columns, conform};
use crate::vector::{Batch, Segment, Vector};

/// Batches in the order of their rows.
pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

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

impl Loader<'_> {
    /// The rows of all `parts`, in order.
    pub fn parts(&self, parts: Vec<Part<'_>>) -> Result<Vec<Segment>> {
        // A thread that waited for its columns would start another part, and hold its rows too.
        let inner =
            if parts.len() < self.threads.count() { self.threads } else { &Threads::Caller };
        let segments = self.threads.map(parts, |part| self.cut(part()?, inner))?;
        self.finish(segments.into_iter().flatten().collect())
    }

    pub fn batches(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Vec<Segment>> {
        self.finish(self.cut(batches, self.threads)?)
    }

    fn cut(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        threads: &Threads,
    ) -> Result<Vec<Segment>> {
        let (mut segments, mut pieces) = (Vec::new(), Vec::new());
        let mut seal = |pieces: &mut Vec<Batch>| -> Result<()> {
            if !pieces.is_empty() {
                segments.push(self.segment(pieces, threads)?);
                pieces.clear();
            }
            Ok(())
        };
        let (mut rows, mut bytes) = (0, 0);
        for batch in batches {
            let (batch, mut start) = (batch?, 0);
            check_columns(&self.table.name, self.table.schema.fields(), &batch)?;
            while start < batch.num_rows() {
                let len = (batch.num_rows() - start).min(self.segment_rows - rows);
                let piece = conform(self.table, &batch.slice(start, len))?;
                let piece_bytes = opaque_bytes(&piece.columns);
                if bytes + piece_bytes > MAX_OPAQUE_BYTES {
                    seal(&mut pieces)?;
                    (rows, bytes) = (0, 0);
                }
                pieces.push(piece);
                (start, rows, bytes) = (start + len, rows + len, bytes + piece_bytes);
                if rows == self.segment_rows {
                    seal(&mut pieces)?;
                    (rows, bytes) = (0, 0);
                }
            }
        }
        seal(&mut pieces)?;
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
        self.control.check()?;
        self.encoder.segment(&pieces.iter().collect_vec(), threads)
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

/// The memory of the columns whose type sigla does not compute on.
fn opaque_bytes<'a>(vectors: impl IntoIterator<Item = &'a Vector>) -> usize {
    let bytes = |vector: &Vector| match vector {
        Vector::Plain(array) if !types::is_comparable(&types::normalize(array.data_type())) => {
            array.to_data().get_slice_memory_size().ok()
        }
        _ => None,
    };
    vectors.into_iter().filter_map(bytes).sum()
}
