//! Checks and encodes the rows of a write, before any lock is taken.

use arrow_array::{ArrayRef, RecordBatch};
use itertools::Itertools;
use sigla_planner::TableDefinition;

use super::handle::Table;
use super::load::{Loader, Part};
use super::state::NewRows;
use super::store::{Tail, TailBatch};
use crate::exec::{Control, Threads};
use crate::source;
use crate::vector::{Vector, unshared_bytes};
use crate::{IntoBatch, Result};

impl Table {
    pub(super) fn tail_capacity(&self) -> usize {
        Tail::MAX_ROWS.min(self.config.segment_rows)
    }

    fn loader<'a>(&'a self, threads: &'a Threads, control: &'a Control) -> Loader<'a> {
        let encoder = self.encoder(self.state().store.segments());
        Loader {
            table: &self.definition,
            encoder,
            segment_rows: self.config.segment_rows,
            threads,
            control,
        }
    }

    /// Checks and encodes rows for a write.
    pub fn stage(
        &self,
        batches: impl IntoIterator<Item: IntoBatch>,
        threads: &Threads,
        control: &Control,
    ) -> Result<NewRows> {
        let mut batches = batches.into_iter().map(IntoBatch::into_batch).fuse();
        let (mut first, mut rows) = (Vec::new(), 0);
        while rows <= self.tail_capacity()
            && let Some(batch) = batches.next().transpose()?
        {
            source::check_batch(&self.definition, &batch)?;
            rows += batch.num_rows();
            first.extend((batch.num_rows() > 0).then_some(batch));
        }
        if rows <= self.tail_capacity()
            && let Some(few) = self.for_tail(&first)?
        {
            return Ok(NewRows::Few(few));
        }
        let all = first.into_iter().map(Ok).chain(batches);
        Ok(NewRows::Many(self.loader(threads, control).batches(all)?))
    }

    /// The batches in plain vectors, unless their values are too large for the tail.
    fn for_tail(&self, batches: &[RecordBatch]) -> Result<Option<Vec<TailBatch>>> {
        let (mut few, mut total) = (Vec::with_capacity(batches.len()), 0);
        for batch in batches {
            if batch.columns().iter().any(|array| unshared_bytes(array) > 0) {
                return Ok(None);
            }
            let mut batch = source::conform(&self.definition, batch)?;
            for vector in &mut batch.columns {
                *vector = Vector::Plain(vector.to_plain(self.config.isa.into())?);
            }
            let bytes = batch.bytes();
            total += bytes;
            if total > Tail::MAX_BYTES {
                return Ok(None);
            }
            batch.columns = batch.columns.into_iter().map(Vector::detached).try_collect()?;
            let held = batch.columns.iter().map(Vector::allocated_bytes).sum();
            few.push(TailBatch::new(batch, bytes, self.budget.charge(held)?));
        }
        Ok(Some(few))
    }

    /// Like [`stage`](Self::stage), with each part on a thread of the pool.
    pub fn stage_parts<'p>(
        &self,
        parts: impl Iterator<Item = Part<'p>> + Send,
        control: &Control,
    ) -> Result<NewRows> {
        Ok(NewRows::Many(self.loader(&self.config.threads, control).parts(parts)?))
    }

    /// An array as plain values of one of the table's columns.
    pub(super) fn plain_column(&self, column: usize, array: &ArrayRef) -> Result<ArrayRef> {
        let field = self.definition.schema.field(column).clone().with_nullable(true);
        let array = source::conform_column(&self.definition.name, &field, array)?;
        Vector::Plain(array).to_plain(self.config.isa.into())
    }

    /// Checks that a batch has the primary key's columns, in order.
    pub fn check_key_columns(&self, keys: &RecordBatch) -> Result<()> {
        let TableDefinition { name, schema, primary_key, .. } = &*self.definition;
        self.check_key_parts(keys.num_columns())?;
        let fields = primary_key.iter().map(|column| schema.fields()[*column].clone());
        source::check_columns(name, &fields.collect_vec(), keys)
    }
}
