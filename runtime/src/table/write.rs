//! Writes, one at a time for each table.
//!
//! A small write changes the latest state in place, and undoes its keys if it fails. A large one
//! changes a copy of the key index on the side, so lookups go on, and to fail is only to drop the copy.

use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array};
use itertools::Itertools;
use parking_lot::MutexGuard;
use sigla_planner::types;

use super::compact;
use super::handle::Table;
use super::index::{GrowthLimits, Index};
use super::state::{Applied, Change, NewRows, OnDuplicate, OnFailure};
use super::store::{RowId, Tail};
use super::update::Update;
use crate::exec::{Control, Reservation};
use crate::vector::ValueRef;
use crate::{Error, Result};

/// How often a writer that waits for another looks whether it must stop.
const WAIT: Duration = Duration::from_millis(10);
/// Copying this much of an index takes a small part of the time that writing a row does.
const COPIED_BYTES_PER_ROW: usize = 64;

/// The right to change a table. While it is held, the latest version stays the latest.
pub(crate) struct Writer<'a> {
    table: &'a Table,
    control: &'a Control,
    _turn: MutexGuard<'a, ()>,
}

/// The rows that a statement deletes. They are on its own budget, so that a delete needs nothing of the tables'.
struct Deleted {
    ids: Vec<RowId>,
    memory: Reservation,
}

impl Deleted {
    fn new(control: &Control) -> Self {
        Self { ids: Vec::new(), memory: control.reservation() }
    }

    fn extend(&mut self, more: Vec<RowId>) -> Result<()> {
        let Self { ids, memory } = self;
        if ids.len() + more.len() > ids.capacity() {
            let capacity = (ids.len() + more.len()).max(2 * ids.len());
            memory.resize(capacity * size_of::<RowId>())?;
            ids.reserve_exact(capacity - ids.len());
        }
        ids.extend(more);
        Ok(())
    }
}

impl<'a> Writer<'a> {
    /// Waits for the table's other writers.
    pub fn new(table: &'a Table, control: &'a Control) -> Result<Self> {
        loop {
            match table.writer.try_lock_for(WAIT) {
                Some(turn) => return Ok(Self { table, control, _turn: turn }),
                None => control.check()?,
            }
        }
    }

    /// Gives the number of rows added, with or without replacing another.
    pub fn insert(&self, rows: NewRows, on_duplicate: OnDuplicate) -> Result<usize> {
        if on_duplicate == OnDuplicate::Replace && self.table.definition.primary_key.is_empty() {
            return Err(self.table.no_key());
        }
        Ok(self.write(Change::adding(rows, on_duplicate))?.added)
    }

    /// Adds whole rows. One that takes the place of another keeps that one's values in all but the
    /// `named` columns. Gives the number of rows added.
    pub fn replace_columns(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        named: &[usize],
    ) -> Result<usize> {
        let whole = batches.map(|batch| self.with_kept_values(batch?, named));
        let rows = self.table.stage(whole, self.table.config.writer_threads(), self.control)?;
        self.insert(rows, OnDuplicate::Replace)
    }

    /// Adds the rows whose keys are free. Gives their number.
    pub fn insert_absent(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<usize> {
        let absent = batches.map(|batch| -> Result<_> {
            let batch = batch?;
            let found = self.find(batch.project(&self.table.definition.primary_key)?.columns())?;
            let is_free = found.iter().map(|id| Some(id.is_none())).collect();
            Ok(arrow_select::filter::filter_record_batch(&batch, &is_free)?)
        });
        let rows = self.table.stage(absent, self.table.config.writer_threads(), self.control)?;
        self.insert(rows, OnDuplicate::Replace)
    }

    /// Deletes the rows whose keys are the first columns of `batches`, and adds the rows in any
    /// further columns, as one write. Gives the number of rows deleted.
    pub fn delete_and_insert(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<usize> {
        let (table, mut old) = (self.table, Deleted::new(self.control));
        let mut split = |batch: RecordBatch| -> Result<_> {
            let (ids, key_parts) = self.named_rows(&batch)?;
            old.extend(ids.into_iter().flatten().collect())?;
            let others = (key_parts..batch.num_columns()).collect_vec();
            Ok((!others.is_empty()).then(|| batch.project(&others)).transpose()?)
        };
        let new = batches.filter_map(|batch| batch.and_then(&mut split).transpose());
        let new = table.stage(new, table.config.writer_threads(), self.control)?;
        Ok(self.write(Change { old: old.ids, ..Change::adding(new, OnDuplicate::Fail) })?.deleted)
    }

    /// Gives the rows whose keys are the first columns of `batches` the further ones, as their values
    /// in `columns`. None of those is a key's. Gives the number of rows changed.
    pub fn update_columns(
        &self,
        batches: impl Iterator<Item = Result<RecordBatch>>,
        columns: &[usize],
    ) -> Result<usize> {
        let (table, mut old) = (self.table, Deleted::new(self.control));
        let mut update = Update::new(table, columns, self.control);
        let mut step = |batch: Option<Result<RecordBatch>>| -> Result<_> {
            if let Some(batch) = batch.transpose()? {
                let (ids, key_parts) = self.named_rows(&batch)?;
                let ids = ids.into_iter().collect::<Option<_>>();
                let ids = ids.ok_or_else(|| Error::invalid_plan("a row to change is gone"))?;
                if !update.add(ids, &batch.columns()[key_parts..])? {
                    return Ok(None);
                }
            }
            let (ids, rows) = update.settle()?;
            old.extend(ids).map(|()| Some(rows))
        };
        let new = batches.map(Some).chain([None]).filter_map(|batch| step(batch).transpose());
        let new = table.stage(
            new.flatten_ok().map(Result::flatten),
            table.config.writer_threads(),
            self.control,
        )?;
        let rewritten = update.rewritten.into_iter().collect();
        let change = Change { old: old.ids, new, on_duplicate: OnDuplicate::Fail, rewritten };
        Ok(self.write(change)?.deleted + update.rewritten_rows)
    }

    /// The rows whose keys are a batch's first columns, and how many columns those are. Without a
    /// primary key, the first has ids. A scan must have given them in this writer's turn.
    fn named_rows(&self, batch: &RecordBatch) -> Result<(Vec<Option<RowId>>, usize)> {
        let key = &self.table.definition.primary_key;
        match batch.column(0).as_primitive_opt::<UInt32Type>() {
            Some(ids) if key.is_empty() => Ok((ids.iter().collect(), 1)),
            _ => Ok((self.find(&batch.columns()[..key.len()])?, key.len())),
        }
    }

    /// Changes the columns that `batches` name, in the rows whose keys they have. Gives the number
    /// of rows changed.
    pub fn update_by_key(&self, batches: &[RecordBatch]) -> Result<usize> {
        let new = batches.iter().map(|batch| self.updated_rows(batch));
        let rows = self.table.stage(new, self.table.config.writer_threads(), self.control)?;
        Ok(self.write(Change::adding(rows, OnDuplicate::Replace))?.added)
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
            Ok(("", types::take(&old, &places)?, true))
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
        index
            .find_all(&state.store, keys[0].len(), |row, part| ValueRef::read_key(&keys[part], row))
    }

    fn write(&self, change: Change) -> Result<Applied> {
        let table = self.table;
        if change.old.is_empty() && change.new.len() == 0 && change.rewritten.is_empty() {
            return Ok(Applied::default());
        }
        let (rows, bytes) = {
            let state = table.state();
            (state.store.tail().rows(), state.store.tail().bytes)
        };
        let is_bulk = matches!(change.new, NewRows::Many(_));
        // Sealing changes no row's id, and keeps the rows in the order in which they came.
        let seals = match &change.new {
            NewRows::Many(_) => rows > 0,
            NewRows::Few(new) => {
                rows + change.new.len() > table.tail_capacity()
                    || bytes + new.iter().map(|own| own.bytes).sum::<usize>() > Tail::MAX_BYTES
            }
        };
        if seals {
            compact::seal_tail(table, self.control)?;
        }
        self.control.check()?;
        let outcome = self.apply(change);
        if seals || is_bulk || outcome.as_ref().is_ok_and(|applied| applied.is_wasteful) {
            // The write stands or falls without this, and the next one will try it again.
            compact::as_needed(table, self.control).ok();
        }
        outcome
    }

    fn apply(&self, change: Change) -> Result<Applied> {
        let (table, rows) = (self.table, change.old.len() + change.new.len());
        let limits = GrowthLimits { budget: &table.budget, control: self.control };
        let repays = |index: &Index| index.bytes() <= rows.saturating_mul(COPIED_BYTES_PER_ROW);
        let is_large =
            rows > table.tail_capacity() && table.state().index.as_ref().is_some_and(repays);
        match is_large.then(|| table.state().copy(change.more_keys(), limits)) {
            None | Some(Err(Error::TablesFull { .. })) => {
                table.state_mut().apply(&table.definition, change, limits, OnFailure::Undo)
            }
            Some(next) => {
                let mut next = next?;
                let applied = next.apply(&table.definition, change, limits, OnFailure::Abandon)?;
                self.control.check()?;
                table.commit(next);
                Ok(applied)
            }
        }
    }
}
