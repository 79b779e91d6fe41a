//! `UPDATE`, which is given only the columns that it sets.
//!
//! Where few of a segment's rows change, they are deleted, and added again with their other columns.
//! Where many do, just the columns that are set are rewritten. The segment's other columns are then
//! shared with its earlier version, and its rows keep their ids, so the key index stays as it is.

use arrow_array::{Array, ArrayRef, RecordBatch};
use hashbrown::HashMap;
use itertools::Itertools;
use sigla_planner::types;
use std::sync::Arc;

use super::budget::Charge;
use super::handle::Table;
use super::segment::Segment;
use super::store::RowId;
use crate::Result;
use crate::exec::Control;
use crate::source::conform_column;
use crate::vector::{Selection, Vector, unshared_bytes};

/// Moving one value to a new row takes about as long as rewriting this many in their column.
const MOVED_VALUE: usize = 8;
/// New values wait for the rest of their segment's until they take this much, for each thread.
const WAITING_BYTES: usize = 16 << 20;

/// One statement's changes so far.
pub(super) struct Update<'a> {
    table: &'a Table,
    control: &'a Control,
    /// The positions of the columns that are set.
    columns: &'a [usize],
    /// Rows, and their new values.
    waiting: Vec<(Vec<RowId>, Vec<ArrayRef>, Charge)>,
    waiting_bytes: usize,
    /// The new version of each segment that has one, by its slot.
    pub rewritten: HashMap<usize, Arc<Segment>>,
    pub rewritten_rows: usize,
}

/// A row, and the batch and the place in it of its new values.
type CellUpdate = (RowId, (usize, usize));

impl<'a> Update<'a> {
    pub fn new(table: &'a Table, columns: &'a [usize], control: &'a Control) -> Self {
        let (waiting, waiting_bytes, rewritten, rewritten_rows) = Default::default();
        Self { table, control, columns, waiting, waiting_bytes, rewritten, rewritten_rows }
    }

    /// Takes the new values of some live rows, and says whether it is time to [settle](Self::settle).
    pub fn add(&mut self, ids: Vec<RowId>, values: &[ArrayRef]) -> Result<bool> {
        let (table, config) = (self.table, &self.table.config);
        let copies = values.iter().map(unshared_bytes).fold(0, usize::saturating_add);
        let copies = table.budget.charge(copies)?;
        let plain = self.columns.iter().zip(values).map(|(column, array)| {
            let field = table.definition.schema.field(*column);
            Vector::Plain(conform_column(&table.definition.name, field, array)?)
                .to_plain(config.isa.into())
        });
        let values: Vec<_> = plain.try_collect()?;
        drop(copies);
        let bytes = values.iter().map(|it| Vector::Plain(it.clone()).shared_bytes()).sum::<usize>();
        let bytes = bytes + ids.len() * size_of::<CellUpdate>();
        self.waiting.push((ids, values, table.budget.charge(bytes)?));
        self.waiting_bytes += bytes;
        let threads = config.writer_threads().count();
        let rows: usize = self.waiting.iter().map(|it| it.0.len()).sum();
        Ok(self.waiting_bytes >= threads * WAITING_BYTES || rows >= threads * config.segment_rows)
    }

    /// Rewrites the segments for which that pays. Gives the other rows, to be deleted, and what is to be
    /// added in their place, which is made a batch at a time.
    pub fn settle(
        &mut self,
    ) -> Result<(Vec<RowId>, impl Iterator<Item = Result<RecordBatch>> + use<'a>)> {
        let (table, columns, waiting) =
            (self.table, self.columns, std::mem::take(&mut self.waiting));
        self.waiting_bytes = 0;
        let changes = waiting.iter().enumerate().flat_map(|(batch, (ids, ..))| {
            ids.iter().enumerate().map(move |(row, id)| (*id, (batch, row)))
        });
        let changes: Vec<CellUpdate> = changes.sorted_by_key(|it| it.0).collect();
        let (width, mut dense, mut moved) =
            (table.definition.schema.fields().len(), Vec::new(), Vec::new());
        let state = table.state();
        for run in changes.chunk_by(|a, b| state.store.slot_of(a.0) == state.store.slot_of(b.0)) {
            let (slot, first) = (state.store.slot_of(run[0].0), state.store.row_in_slot(run[0].0));
            let pays =
                |it: &&Arc<Segment>| run.len() * width * MOVED_VALUE >= it.rows * columns.len();
            match self.rewritten.get(&slot).or(state.store.segment(slot)).filter(pays) {
                Some(segment) => {
                    dense.push((slot, segment.clone(), run[0].0 - first as RowId, run))
                }
                None => moved.extend_from_slice(run),
            }
        }
        drop(state);
        self.rewritten_rows += changes.len() - moved.len();
        let rewrite = |(slot, segment, first, run): (usize, Arc<Segment>, RowId, &[CellUpdate])| {
            let values = |at: usize| waiting.iter().map(|it| &*it.1[at]).collect_vec();
            Ok((slot, Arc::new(self.rewrite(&segment, (first, run), &values)?)))
        };
        let rewritten = table.config.writer_threads().map(dense, rewrite)?;
        self.rewritten.extend(rewritten);

        let ids = moved.iter().map(|it| it.0).collect();
        let stretches = crate::exec::stretches(moved.len(), table.config.batch_rows);
        let rows = stretches.map(move |stretch| {
            let (ids, places): (Vec<_>, Vec<_>) = moved[stretch].iter().copied().unzip();
            let column = |column: usize| match columns.iter().position(|it| *it == column) {
                Some(at) => {
                    let values = waiting.iter().map(|it| &*it.1[at]).collect_vec();
                    Ok(arrow_select::interleave::interleave(&values, &places)?)
                }
                None => kept(table, &ids, column),
            };
            let columns = (0..width).map(|at| Ok(("", column(at)?, true)));
            Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
        });
        Ok((ids, rows))
    }

    /// `segment`, whose first row has the id `first`, with these changes.
    fn rewrite<'v>(
        &self,
        segment: &Arc<Segment>,
        (first, changes): (RowId, &[CellUpdate]),
        values: &dyn Fn(usize) -> Vec<&'v dyn Array>,
    ) -> Result<Segment> {
        let (isa, batches) = (self.table.config.isa, values(0).len());
        let mut places = (0..segment.rows).map(|row| (batches, row)).collect_vec();
        changes.iter().for_each(|(id, place)| places[(id - first) as usize] = *place);
        let (encoder, mut columns) =
            (self.table.encoder_with(Some(segment)), segment.columns.clone());
        for (at, column) in self.columns.iter().enumerate() {
            self.control.check()?;
            let old = segment.columns[*column].vector.to_plain(isa.into())?;
            let new =
                arrow_select::interleave::interleave(&[values(at), vec![&*old]].concat(), &places)?;
            columns[*column] = encoder.column(*column, &[&Vector::Plain(new)])?;
        }
        Segment::new(columns, segment.rows, &self.table.budget)
    }
}

/// One column of some rows, which are in order.
fn kept(table: &Table, ids: &[RowId], column: usize) -> Result<ArrayRef> {
    let (state, isa) = (table.state(), table.config.isa);
    let runs = ids.chunk_by(|a, b| state.store.slot_of(*a) == state.store.slot_of(*b));
    let parts = runs.map(|run| {
        let Some(segment) = state.store.segment(state.store.slot_of(run[0])) else {
            return table.gather(&state.store, run, column);
        };
        let rows = run.iter().map(|id| state.store.row_in_slot(*id) as u32).collect_vec();
        let rows = Selection::List(sigla_kernels::Codes::new(isa, &rows[..], segment.rows)?);
        rows.of(isa.into(), &segment.columns[column].vector)?.to_plain(isa.into())
    });
    let parts: Vec<_> = parts.try_collect()?;
    Ok(types::concat(&parts)?)
}
