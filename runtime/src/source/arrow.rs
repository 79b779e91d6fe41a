//! A host's Arrow batches as a table, with nothing copied.

use std::sync::{Arc, OnceLock};
use std::task::{self, Poll};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::SchemaRef;
use sigla_planner::ColumnStatistics;

use super::import::is_same;
use super::named::definition;
use super::splits::{BatchSplits, Batches};
use super::{GlobalDictionary, ScanRequest, Splits, TableSource, check_batch};
use crate::Result;

/// Batches that any number of queries scan where they are.
///
/// Dictionary and run-end arrays run on codes. If all batches share a column's dictionary of
/// strings, it is sorted once, by the first query that reads the column.
#[derive(Debug)]
pub struct ArrowTable {
    schema: SchemaRef,
    batches: Arc<[RecordBatch]>,
    rows: usize,
    dictionaries: Vec<OnceLock<Option<GlobalDictionary>>>,
}

/// A dictionary with fewer rows than this for each value does not repay its sorting.
const ROWS_PER_VALUE: usize = 4;

impl ArrowTable {
    /// A table whose batches have `schema`'s columns, in any of Arrow's layouts for their types.
    pub fn new(schema: SchemaRef, batches: impl IntoIterator<Item = RecordBatch>) -> Result<Self> {
        Self::named("ArrowTable", schema, batches)
    }

    /// [`new`](Self::new), with an error that calls the table by the name that it is to have.
    pub fn named(
        name: &str,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Self> {
        let (table, batches) = (definition(name, &schema)?, Arc::from_iter(batches));
        batches.iter().try_for_each(|batch| check_batch(&table, batch))?;
        let rows = batches.iter().map(RecordBatch::num_rows).sum();
        let dictionaries = schema.fields().iter().map(|_| OnceLock::new()).collect();
        Ok(Self { schema, batches, rows, dictionaries })
    }

    fn shared_strings(&self, column: usize) -> Option<&ArrayRef> {
        let mut all = self.batches.iter().map(|it| it.column(column).as_any_dictionary_opt());
        let values = all.next()??.values();
        let is_shared = all.all(|array| array.is_some_and(|it| is_same(it.values(), values)));
        let repays = values.len() * ROWS_PER_VALUE <= self.rows;
        (is_shared && repays && values.data_type().is_string()).then_some(values)
    }
}

impl TableSource for ArrowTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn rows(&self) -> Option<usize> {
        Some(self.rows)
    }

    fn statistics(&self, column: usize) -> ColumnStatistics {
        let arrays = self.batches.iter().filter_map(|batch| batch.columns().get(column));
        let sizes =
            arrays.clone().filter_map(|it| Some(it.as_any_dictionary_opt()?.values().len()));
        let mut statistics = ColumnStatistics::default();
        statistics.nulls = arrays.map(|array| array.null_count() as u64).sum();
        statistics.distinct = sizes.max().map(|values| values as u64);
        statistics
    }

    fn dictionary(&self, column: usize) -> Result<Option<GlobalDictionary>> {
        let Some(kept) = self.dictionaries.get(column) else { return Ok(None) };
        if let Some(dictionary) = kept.get() {
            return Ok(dictionary.clone());
        }
        let values = self.shared_strings(column).cloned();
        let mut dictionary = values.map(GlobalDictionary::new).transpose()?;
        if let Some(dictionary) = &mut dictionary {
            let has_nulls = |batch: &RecordBatch| batch.column(column).is_nullable();
            dictionary.domain.nullable = self.batches.iter().any(has_nulls);
        }
        Ok(kept.get_or_init(|| dictionary).clone())
    }

    fn is_resident(&self) -> bool {
        true
    }

    fn scan(&self, _: &ScanRequest) -> Result<Box<dyn Splits>> {
        let listed = Listed { batches: self.batches.clone(), next: 0, rows: self.rows };
        Ok(Box::new(BatchSplits::new(None, Box::new(listed))))
    }
}

struct Listed {
    batches: Arc<[RecordBatch]>,
    next: usize,
    rows: usize,
}

impl Batches for Listed {
    fn poll_next(&mut self, _: &mut task::Context<'_>) -> Poll<Result<Option<RecordBatch>>> {
        self.next += 1;
        Poll::Ready(Ok(self.batches.get(self.next - 1).cloned()))
    }

    fn backlog(&self, taken: usize) -> usize {
        self.rows - taken
    }
}
