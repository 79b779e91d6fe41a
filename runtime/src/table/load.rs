//! Checks batches against a table's columns, and cuts them into segments.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use itertools::Itertools;
use sigla_planner::{TableDefinition, types};

use super::encode::{self, Encoder};
use crate::exec::Threads;
use crate::vector::{Batch, Segment, Vector};
use crate::{Error, Result};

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
                segments.push(self.encoder.segment(&pieces.iter().collect_vec(), threads)?);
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
                let pieces = run.iter().map(batch_of).collect_vec();
                self.encoder.segment(&pieces.iter().collect_vec(), &Threads::Caller)
            })?;
        encode::share(&self.encoder, &mut segments, self.threads)?;
        Ok(segments)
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

/// The columns of a table that is made from batches with this schema.
pub(crate) fn normalize(schema: &Schema, primary_key: &[usize]) -> Arc<Schema> {
    let fields = schema.fields().iter().enumerate().map(|(column, field)| {
        let data_type = types::normalize(field.data_type());
        let nullable = field.is_nullable() || data_type == DataType::Null;
        Field::new(field.name(), data_type, nullable && !primary_key.contains(&column))
    });
    Arc::new(Schema::new(fields.collect_vec()))
}

/// The position of the column with this name, in any letter case.
pub(crate) fn position(schema: &Schema, name: &str) -> Result<usize> {
    let names = schema.fields().iter().map(|field| field.name());
    let found = names.clone().position(|known| same_name(known, name));
    Ok(found.ok_or_else(|| sigla_planner::Error::unknown_name("column", name, names))?)
}

/// A query's rows go into a table by position alone, whatever their columns are called.
pub(crate) fn unnamed(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = batch.columns().iter().map(|array| ("", array.clone(), true));
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}

fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// Columns match by position, but a name in the wrong place is surely a mistake.
pub(crate) fn check_columns(name: &str, fields: &[FieldRef], batch: &RecordBatch) -> Result<()> {
    let given = batch.schema_ref().fields();
    if given.len() != fields.len() {
        let (expected, given) = (fields.len(), given.len());
        return Err(Error::bind(format!(
            "table \"{name}\" takes {expected} columns here, but a batch has {given}"
        )));
    }
    let misplaced = given.iter().zip(fields).find(|(given, field)| {
        !same_name(given.name(), field.name())
            && fields.iter().any(|other| same_name(other.name(), given.name()))
    });
    match misplaced {
        None => Ok(()),
        Some((given, field)) => Err(Error::bind(format!(
            "a batch has column \"{}\" where table \"{name}\" has \"{}\"",
            given.name(),
            field.name()
        ))),
    }
}

/// The batch in the table's types, except that strings keep any dictionary that they have.
pub(super) fn conform(table: &TableDefinition, batch: &RecordBatch) -> Result<Batch> {
    let columns = batch
        .columns()
        .iter()
        .zip(table.schema.fields())
        .map(|(array, field)| conform_column(&table.name, field, array).map(Vector::Plain));
    Ok(Batch { columns: columns.try_collect()?, rows: batch.num_rows() })
}

pub(crate) fn check_type(table: &str, field: &Field, array: &ArrayRef) -> Result<()> {
    let (name, given, wanted) = (field.name(), array.data_type(), field.data_type());
    if *given != DataType::Null && types::normalize(given) != *wanted {
        let (given, wanted) = (types::name(&types::normalize(given)), types::name(wanted));
        return Err(Error::bind(format!(
            "column \"{name}\" of table \"{table}\" is {wanted}, but a batch gives it {given}"
        )));
    }
    Ok(())
}

pub(crate) fn conform_column(table: &str, field: &Field, array: &ArrayRef) -> Result<ArrayRef> {
    check_type(table, field, array)?;
    let (name, given, wanted) = (field.name(), array.data_type(), field.data_type());
    if !field.is_nullable() && array.logical_null_count() > 0 {
        let message = format!("column \"{name}\" of table \"{table}\" cannot be NULL");
        return Err(Error::Constraint(message));
    }
    let strings = if let DataType::List(item) = given { item.data_type() } else { given };
    let is_keyed = matches!(strings, DataType::Dictionary(_, values) if values.is_string());
    Ok(if is_keyed { array.clone() } else { types::cast(array, wanted)? })
}
