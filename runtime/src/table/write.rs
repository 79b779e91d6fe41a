//! Writes, one at a time for each table.

use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use itertools::Itertools;
use parking_lot::MutexGuard;

use super::compact;
use super::handle::Table;
use super::state::{NewRows, OnDuplicate};
use super::store::RowId;
use crate::exec::Control;
use crate::vector::ValueRef;
use crate::{Error, Result};

/// The right to change a table. While it is held, the latest version stays the latest.
pub(crate) struct Writer<'a> {
    table: &'a Table,
    control: &'a Control,
    _turn: MutexGuard<'a, ()>,
}

impl<'a> Writer<'a> {
    /// Waits for the table's other writers.
    pub fn new(table: &'a Table, control: &'a Control) -> Self {
        Self { table, control, _turn: table.writer.lock() }
    }

    /// Gives the number of rows added, with or without replacing another.
    pub fn insert(&self, rows: NewRows, on_duplicate: OnDuplicate) -> Result<usize> {
        if on_duplicate == OnDuplicate::Replace && self.table.definition.primary_key.is_empty() {
            return Err(self.table.no_key());
        }
        self.write(&[], rows, on_duplicate)
    }

    /// Adds whole rows. One that takes the place of another keeps that one's values in all but the
    /// `named` columns. Gives the number of rows added.
    pub fn upsert(&self, batches: Vec<RecordBatch>, named: &[usize]) -> Result<usize> {
        let whole = batches.into_iter().map(|batch| self.with_kept_values(batch, named));
        let rows = self.table.stage(whole, self.table.config.writer_threads(), self.control)?;
        self.insert(rows, OnDuplicate::Replace)
    }

    /// Deletes the rows that have these keys and adds `rows`, as one write. Each item of `keys`
    /// has an array for each part of the key. Gives the number of rows deleted.
    pub fn exchange<'k>(
        &self,
        keys: impl IntoIterator<Item = &'k [ArrayRef]>,
        rows: NewRows,
    ) -> Result<usize> {
        let find = |keys| self.control.check().and_then(|()| self.find(keys));
        let found: Vec<_> = keys.into_iter().map(find).try_collect()?;
        let old = found.into_iter().flatten().flatten().sorted_unstable().dedup().collect_vec();
        self.write(&old, rows, OnDuplicate::Fail)?;
        Ok(old.len())
    }

    /// Changes the columns that `batches` name, in the rows whose keys they have. Gives the number
    /// of rows changed.
    pub fn update(&self, batches: &[RecordBatch]) -> Result<usize> {
        let new = batches.iter().map(|batch| self.updated_rows(batch));
        let rows = self.table.stage(new, self.table.config.writer_threads(), self.control)?;
        self.write(&[], rows, OnDuplicate::Replace)
    }

    /// Rewrites the whole table.
    pub fn compact(&self) -> Result<()> {
        compact::fully(self.table, self.control)
    }

    fn with_kept_values(&self, batch: RecordBatch, named: &[usize]) -> Result<RecordBatch> {
        if named.len() == batch.num_columns() {
            return Ok(batch);
        }
        let found = self.find(batch.project(&self.table.definition.primary_key)?.columns())?;
        let ids = found.iter().flatten().copied().collect_vec();
        let mut next = 0..;
        let places: UInt32Array = found.iter().map(|id| id.and_then(|_| next.next())).collect();
        let columns = batch.columns().iter().enumerate().map(|(column, given)| -> Result<_> {
            if named.contains(&column) || ids.is_empty() {
                return Ok(("", given.clone(), true));
            }
            let old = self.table.gather(&self.table.state().store, &ids, column)?;
            Ok(("", arrow_select::take::take(&old, &places, None)?, true))
        });
        Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
    }

    /// The whole rows that one batch of an update leaves.
    fn updated_rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (table, schema) = (self.table, &self.table.definition.schema);
        let mut given = vec![None; schema.fields().len()];
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if given[crate::source::position(schema, field.name())?]
                .replace(array.clone())
                .is_some()
            {
                return Err(Error::bind(format!("an update has two columns \"{}\"", field.name())));
            }
        }
        let keys = table.definition.primary_key.iter().map(|column| {
            let name = schema.field(*column).name();
            let missing = || Error::bind(format!("an update lacks the key column \"{name}\""));
            given[*column].clone().ok_or_else(missing)
        });
        let found = self.find(&keys.collect::<Result<Vec<_>>>()?)?;
        let exists: BooleanArray = found.iter().map(|id| Some(id.is_some())).collect();
        let ids = found.into_iter().flatten().collect_vec();
        let columns = given.iter().enumerate().map(|(column, given)| -> Result<_> {
            let array = match given {
                Some(array) => arrow_select::filter::filter(array, &exists)?,
                None => table.gather(&table.state().store, &ids, column)?,
            };
            Ok((schema.field(column).name(), array))
        });
        Ok(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>>>()?)?)
    }

    fn find(&self, keys: &[ArrayRef]) -> Result<Vec<Option<RowId>>> {
        let (table, columns) = (self.table, &self.table.definition.primary_key);
        let state = table.state();
        let index = state.index.as_ref().ok_or_else(|| table.no_key())?;
        table.check_key_parts(keys.len())?;
        let keys = columns.iter().zip(keys).map(|(column, keys)| table.plain_column(*column, keys));
        let keys: Vec<_> = keys.try_collect()?;
        index.find_all(&state.store, keys[0].len(), |row, part| {
            ValueRef::read_array(&keys[part], row).unwrap_or(ValueRef::Null)
        })
    }

    /// Gives the number of rows added.
    fn write(&self, old: &[RowId], new: NewRows, on_duplicate: OnDuplicate) -> Result<usize> {
        let table = self.table;
        if old.is_empty() && new.len() == 0 {
            return Ok(0);
        }
        let is_bulk = matches!(new, NewRows::Many(_));
        let tail_rows = table.state().store.tail().rows();
        // Sealing changes no row's id, and keeps the rows in the order in which they came.
        let seals = tail_rows > 0 && (is_bulk || tail_rows + new.len() > table.tail_capacity());
        if seals {
            compact::seal_tail(table)?;
        }
        self.control.check()?;
        let outcome = table.state_mut().apply(&table.definition, old, new, on_duplicate);
        if seals || is_bulk || outcome.as_ref().is_ok_and(|applied| applied.is_wasteful) {
            // The write stands or falls without this, and the next one will try it again.
            compact::as_needed(table, self.control).ok();
        }
        outcome.map(|applied| applied.added)
    }
}
