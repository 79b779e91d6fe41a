//! From a host's batches to segments, a wave at a time.
//!
//! Only dictionaries are looked at ahead of the scan. A batch's rows are converted by the thread
//! that scans them, and so are read from memory once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::Field;
use sigla_kernels::{CodeBuffer, Isa};
use sigla_planner::TableDefinition;

use super::input::Batches;
use super::keyed::{Admitted, Keyed};
use crate::exec::{Context, Reservation, SegmentFeed, Segments};
use crate::threads::stretches;
use crate::vector::{Integers, LiveSegment, Segment, SegmentColumn, Vector};
use crate::{Error, Result, table};

/// The first wave is one batch, so that a LIMIT reads little. Each later one is twice as long, up to
/// this many rows for each thread.
const WAVE_ROWS: usize = 1 << 18;
/// A wave that brings new strings makes an aggregate move all of its groups. While that goes on,
/// waves are longer, and so fewer.
const GROWING_WAVE_ROWS: usize = 1 << 20;
/// A wave of wide rows ends at this many bytes for each thread.
const WAVE_BYTES: usize = 32 << 20;
/// A longer batch is cut, so that threads can share it.
const SEGMENT_ROWS: usize = 1 << 16;
/// The size of a batch of strings is judged by up to this many.
const SAMPLED_STRINGS: usize = 64;
/// A longer string lies outside its view.
const INLINE_BYTES: u32 = 12;

pub(super) struct Ingest {
    table: Arc<TableDefinition>,
    batches: std::iter::Fuse<Batches>,
    wave_rows: usize,
    /// The position of each column that the scan reads, and its state while it runs on codes.
    columns: Vec<(usize, Option<Keyed>)>,
}

/// Batches whose strings all have codes.
struct Wave {
    isa: Isa,
    table: Arc<TableDefinition>,
    /// Only the columns that the scan reads.
    batches: Vec<RecordBatch>,
    columns: Vec<(usize, Option<Admitted>)>,
    _memory: Reservation,
}

impl Ingest {
    pub fn new(
        table: Arc<TableDefinition>,
        batches: Batches,
        columns: Vec<(usize, Option<Keyed>)>,
    ) -> Self {
        Self { table, batches: batches.fuse(), wave_rows: 1, columns }
    }

    /// A wave is cut short rather than take more than half of what the budget has left.
    fn read_wave(
        &mut self,
        memory: &mut Reservation,
        context: Context<'_>,
    ) -> Result<Vec<RecordBatch>> {
        let positions: Vec<_> = self.columns.iter().map(|(position, _)| *position).collect();
        let (mut wave, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while wave.is_empty()
            || rows < self.wave_rows
                && bytes < WAVE_BYTES * context.threads.count()
                && memory.resize(bytes).is_ok()
                && context.could_reserve(bytes)
        {
            context.leash.check()?;
            let Some(batch) = self.batches.next() else { break };
            let TableDefinition { name, schema, .. } = &*self.table;
            let batch = batch.map_err(|source| Error::Input { name: name.clone(), source })?;
            table::check_columns(name, schema.fields(), &batch)?;
            for (column, _) in &self.columns {
                table::check_type(name, schema.field(*column), batch.column(*column))?;
            }
            let (len, batch) = (batch.num_rows(), batch.project(&positions)?);
            rows += len;
            bytes += batch.columns().iter().map(bytes_of).sum::<usize>();
            match len {
                1..=SEGMENT_ROWS => wave.push(batch),
                _ => wave.extend(
                    stretches(len, SEGMENT_ROWS).map(|rows| batch.slice(rows.start, rows.len())),
                ),
            }
        }
        Ok(wave)
    }
}

/// About how much memory the rows take. The thread that drives the query asks this of each batch,
/// so strings are only sampled. A dictionary's values are left out, since batches often share them.
fn bytes_of(array: &ArrayRef) -> usize {
    if let Some(keyed) = array.as_any_dictionary_opt() {
        array.len() * keyed.keys().data_type().primitive_width().unwrap_or(0)
    } else if let Some(strings) = array.as_string_view_opt() {
        let sample = strings.views().iter().step_by(1 + strings.len() / SAMPLED_STRINGS);
        let sampled = sample.len().max(1);
        let lengths = sample.map(|view| *view as u32).filter(|len| *len > INLINE_BYTES);
        let mean = lengths.map(|len| len as usize).sum::<usize>() / sampled;
        strings.len() * (size_of::<u128>() + mean)
    } else if let Some(lists) = array.as_list_opt::<i32>() {
        let offsets = lists.value_offsets();
        let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
        size_of_val(offsets) + bytes_of(&lists.values().slice(first, last - first))
    } else {
        Vector::Plain(array.clone()).bytes()
    }
}

impl SegmentFeed for Ingest {
    fn next(&mut self, context: Context<'_>) -> Result<Option<Arc<dyn Segments>>> {
        let mut memory = context.reservation();
        let batches = self.read_wave(&mut memory, context)?;
        if batches.is_empty() {
            return Ok(None);
        }
        let mut columns = Vec::new();
        for (column, (position, state)) in self.columns.iter_mut().enumerate() {
            let arrays = batches.iter().map(|batch| batch.column(column));
            let admitted = state.as_mut().map_or(Ok(None), |keyed| keyed.admit(arrays, context))?;
            state.take_if(|_| admitted.is_none());
            columns.push((*position, admitted));
        }
        let has_grown = columns.iter().any(|(_, it)| it.as_ref().is_some_and(|it| it.has_grown));
        let most = if has_grown { GROWING_WAVE_ROWS } else { WAVE_ROWS };
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        self.wave_rows = (2 * rows).min(most * context.threads.count());
        Ok(Some(Arc::new(Wave {
            isa: context.isa,
            table: self.table.clone(),
            batches,
            columns,
            _memory: memory,
        })))
    }
}

impl Segments for Wave {
    fn rows(&self) -> Vec<usize> {
        self.batches.iter().map(RecordBatch::num_rows).collect()
    }

    fn segment(&self, index: usize) -> Result<LiveSegment> {
        let batch = &self.batches[index];
        let columns =
            self.columns.iter().zip(batch.columns()).map(|((position, admitted), array)| {
                let field = self.table.schema.field(*position);
                let vector = match admitted {
                    Some(admitted) => {
                        self.coded(field, admitted.codes(self.isa, index, array)?, admitted)?
                    }
                    None => self.plain(field, array)?,
                };
                Ok(SegmentColumn { vector, extremes: None, null_count: 0 })
            });
        let segment = Segment { columns: columns.collect::<Result<_>>()?, rows: batch.num_rows() };
        Ok(LiveSegment { segment: Arc::new(segment), live: None })
    }
}

impl Wave {
    /// Only a declared dictionary can lack a value, and a batch need not use that one.
    fn coded(&self, field: &Field, mut codes: CodeBuffer, admitted: &Admitted) -> Result<Vector> {
        let dictionary = admitted.dictionary.clone();
        if codes.codes().bound() > dictionary.absent_code() {
            let known = codes.codes().with_bound(self.isa, dictionary.absent_code()).map_err(|_| {
                let (column, name) = (field.name(), &self.table.name);
                Error::value(format!(
                    "column \"{column}\" of input \"{name}\" has a value that its declared dictionary lacks"
                ))
            })?;
            codes = CodeBuffer::narrowed(self.isa, known);
        }
        Ok(Vector::Coded { codes, dictionary })
    }

    fn plain(&self, field: &Field, array: &ArrayRef) -> Result<Vector> {
        // A shared dictionary that was too large for codes is also too large to cast for each batch.
        let large = array.as_any_dictionary_opt().filter(|it| it.values().len() > array.len());
        let array = match large {
            Some(keyed) => &arrow_select::take::take(keyed.values(), keyed.keys(), None)?,
            None => array,
        };
        let array = table::conform_column(&self.table.name, field, array)?;
        Ok(match Integers::from_array(self.isa, &array) {
            Some(integers) => Vector::Integers(integers),
            None => Vector::Plain(Vector::Plain(array).to_plain(self.isa)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::builder::{ListBuilder, StringViewBuilder};

    use super::*;

    #[test]
    fn a_slice_is_charged_for_its_own_strings() {
        let mut lists = ListBuilder::new(StringViewBuilder::new());
        for row in 0..2000 {
            lists.append_value([Some("x".repeat(if row < 1000 { 12 } else { 100 }))]);
        }
        let lists: ArrayRef = Arc::new(lists.finish());
        let strings = lists.as_list::<i32>().values();
        assert_eq!(bytes_of(&strings.slice(0, 0)), 0);
        assert_eq!(bytes_of(&strings.slice(0, 1000)), 16_000);
        assert_eq!(bytes_of(&strings.slice(1000, 1000)), 116_000);
        assert_eq!(bytes_of(&lists.slice(1000, 1000)), 120_004);
    }
}
