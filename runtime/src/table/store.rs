//! A table's latest rows, as a main store of encoded segments and a delta store that is called the tail.
//!
//! Encoding pays only for many rows at a time. So a small write adds its plain batches to the tail,
//! which is sealed into a segment when it is full. A delete changes no segment: it clears the row's bit
//! in that segment's mask of live rows, which other engines call a deletion vector. Compaction drops
//! such rows later.
//!
//! The key index refers to a row by its [`RowId`], from which a shift and a mask give its place.

use std::ops::Range;
use std::sync::Arc;

use sigla_kernels::Mask;

use super::budget::Charge;
use super::load::Size;
use super::segment::{LiveSegment, Segment};
use crate::vector::{Batch, Cells, ValueRef, Vector};
use crate::{Error, Result};

/// A segment's slot in the high bits, and a row of that segment in the low bits.
pub(super) type RowId = u32;

/// Sealed segments and a tail of plain rows.
///
/// A segment keeps its slot while others come and go, and the tail is sealed into the slot that it
/// has. So only the rows that compaction moves get new ids.
#[derive(Clone, Debug)]
pub(super) struct Store {
    row_bits: u32,
    slots: Vec<Option<Sealed>>,
    free_slots: Vec<usize>,
    /// The slots of the table's segments, oldest rows first.
    order: Vec<usize>,
    tail_slot: usize,
    tail: Tail,
}

#[derive(Clone, Debug)]
pub(super) struct Sealed {
    pub rows: LiveSegment,
    /// Deleted rows do not count.
    pub size: Size,
    /// One for each column.
    cells: Arc<[Cells]>,
}

/// The newest rows, in the plain batches in which they were written.
#[derive(Clone, Debug, Default)]
pub(super) struct Tail {
    batches: Vec<Arc<TailBatch>>,
    /// What the rows' values take.
    pub bytes: usize,
    /// Each row's batch, and its row in that.
    places: Vec<(u16, u16)>,
    deleted: Vec<u16>,
}

#[derive(Debug)]
pub(crate) struct TailBatch {
    pub batch: Batch,
    pub bytes: usize,
    _memory: Charge,
}

impl TailBatch {
    pub(super) fn new(batch: Batch, bytes: usize, memory: Charge) -> Self {
        Self { batch, bytes, _memory: memory }
    }
}

/// One row of a segment or of the tail.
#[derive(Clone, Copy)]
pub(super) struct StoredRow<'a> {
    columns: Columns<'a>,
    pub row: usize,
}

#[derive(Clone, Copy)]
enum Columns<'a> {
    Sealed(&'a Sealed),
    Tail(&'a [Vector]),
}

impl<'a> StoredRow<'a> {
    #[inline]
    pub fn vector(self, column: usize) -> &'a Vector {
        match self.columns {
            Columns::Sealed(sealed) => &sealed.rows.segment.columns[column].vector,
            Columns::Tail(columns) => &columns[column],
        }
    }

    /// Asks for these cells all at once. Read in turn, each would wait for its own miss.
    #[inline(always)]
    pub fn prefetch(self, columns: &[usize]) {
        if let Columns::Sealed(sealed) = self.columns {
            for column in columns {
                sealed.cells[*column].prefetch(self.row);
            }
        }
    }

    /// A column's value, unless it has to be read from the [`vector`](Self::vector).
    #[inline(always)]
    pub fn cell(self, column: usize) -> Option<ValueRef<'a>> {
        match self.columns {
            Columns::Sealed(sealed) => sealed.cells[column].get(self.row),
            Columns::Tail(_) => None,
        }
    }

    /// A column's value, unless only an array can hold its type.
    #[inline(always)]
    pub fn read(self, column: usize) -> Option<ValueRef<'a>> {
        self.cell(column).or_else(|| ValueRef::read(self.vector(column), self.row))
    }

    /// The value of a column that has a key's type, as the index holds it.
    #[inline]
    pub fn value(self, column: usize) -> ValueRef<'a> {
        self.read(column).unwrap_or_else(|| match self.vector(column) {
            Vector::Plain(array) => ValueRef::read_key(array, self.row),
            _ => ValueRef::Null,
        })
    }
}

impl Tail {
    /// The first query after a write encodes this many rows at most.
    pub const MAX_ROWS: usize = 1024;
    /// And this many bytes, for which it may overdraw the tables' budget.
    pub const MAX_BYTES: usize = 8 << 20;

    pub fn batches(&self) -> Vec<&Batch> {
        self.batches.iter().map(|own| &own.batch).collect()
    }

    pub fn rows(&self) -> usize {
        self.places.len()
    }

    pub fn live_rows(&self) -> usize {
        self.places.len() - self.deleted.len()
    }

    /// Which rows are not deleted, if any is.
    pub fn live(&self) -> Option<Arc<Mask>> {
        (!self.deleted.is_empty()).then(|| {
            let mut live = Mask::all(self.rows());
            self.deleted.iter().for_each(|row| live.set(usize::from(*row), false));
            Arc::new(live)
        })
    }
}

impl Sealed {
    fn new(segment: Arc<Segment>, live: Option<Arc<Mask>>, live_rows: usize) -> Self {
        let cells = segment.columns.iter().map(|column| Cells::new(&column.vector));
        let (cells, size) = (cells.collect(), Size::of(&segment, live_rows));
        Self { rows: LiveSegment { segment, live }, size, cells }
    }

    /// Whether most rows are deleted, so that rewriting the rest costs no more than those deletes.
    pub fn is_wasteful(&self) -> bool {
        self.size.rows * 2 <= self.rows.segment.rows
    }
}

impl Store {
    pub fn new(segment_rows: usize) -> Self {
        Self {
            row_bits: segment_rows.next_power_of_two().trailing_zeros(),
            slots: vec![None],
            free_slots: Vec::new(),
            order: Vec::new(),
            tail_slot: 0,
            tail: Tail::default(),
        }
    }

    pub fn tail(&self) -> &Tail {
        &self.tail
    }

    /// The table's segments, oldest rows first.
    pub fn segments(&self) -> impl Iterator<Item = &Sealed> + Clone {
        self.order.iter().filter_map(|slot| self.slots[*slot].as_ref())
    }

    #[inline]
    pub fn slot_of(&self, id: RowId) -> usize {
        (id >> self.row_bits) as usize
    }

    #[inline]
    pub fn row_in_slot(&self, id: RowId) -> usize {
        (id & ((1 << self.row_bits) - 1)) as usize
    }

    /// The segment in a slot, unless that is the tail's.
    pub fn segment(&self, slot: usize) -> Option<&Arc<Segment>> {
        Some(&self.slots[slot].as_ref()?.rows.segment)
    }

    /// Puts a new version of a segment in its place. The same rows stay deleted.
    pub fn replace(&mut self, slot: usize, segment: Arc<Segment>) {
        if let Some(old) = &mut self.slots[slot] {
            *old = Sealed::new(segment, old.rows.live.take(), old.size.rows);
        }
    }

    fn ids(&self, slot: usize, rows: Range<usize>) -> Range<RowId> {
        let first = slot << self.row_bits;
        (first + rows.start) as RowId..(first + rows.end) as RowId
    }

    /// The id of the first row of each segment, and then of the tail.
    pub fn first_ids(&self) -> Vec<RowId> {
        self.order.iter().chain([&self.tail_slot]).map(|slot| self.ids(*slot, 0..0).start).collect()
    }

    /// The ids of the rows of a segment that was [placed](Self::place).
    pub fn ids_of(&self, slot: usize) -> Range<RowId> {
        self.ids(slot, 0..self.slots[slot].as_ref().map_or(0, |sealed| sealed.rows.segment.rows))
    }

    #[inline(always)]
    pub fn row(&self, id: RowId) -> StoredRow<'_> {
        let (slot, row) = (self.slot_of(id), self.row_in_slot(id));
        match &self.slots[slot] {
            Some(sealed) => StoredRow { columns: Columns::Sealed(sealed), row },
            None => {
                let (batch, row) = self.tail.places[row];
                let columns = Columns::Tail(&self.tail.batches[usize::from(batch)].batch.columns);
                StoredRow { columns, row: row.into() }
            }
        }
    }

    /// Marks live rows as deleted, and says whether one of their segments is now wasteful.
    pub fn delete(&mut self, ids: &[RowId]) -> bool {
        let (row_bits, mut is_wasteful) = (self.row_bits, false);
        for run in ids.chunk_by(|a, b| a >> row_bits == b >> row_bits) {
            let (slot, first) = (self.slot_of(run[0]), self.row_in_slot(run[0]));
            let rows = run.iter().map(|id| *id as usize + first - run[0] as usize);
            let Some(sealed) = &mut self.slots[slot] else {
                self.tail.deleted.extend(rows.map(|row| row as u16));
                continue;
            };
            let all = || Arc::new(Mask::all(sealed.rows.segment.rows));
            // The mask is copied only if a running query holds it.
            let live = Arc::make_mut(sealed.rows.live.get_or_insert_with(all));
            rows.for_each(|row| live.set(row, false));
            sealed.size.rows -= run.len();
            is_wasteful |= sealed.is_wasteful();
        }
        is_wasteful
    }

    /// Adds rows to the tail, which has room for them, and gives their ids.
    pub fn push_tail(&mut self, new: TailBatch) -> Range<RowId> {
        let (first, index) = (self.tail.rows(), self.tail.batches.len() as u16);
        self.tail.places.extend((0..new.batch.rows as u16).map(|row| (index, row)));
        self.tail.bytes += new.bytes;
        self.tail.batches.push(Arc::new(new));
        self.ids(self.tail_slot, first..self.tail.rows())
    }

    /// Takes back the last [`push_tail`](Self::push_tail).
    pub fn pop_tail(&mut self) {
        if let Some(last) = self.tail.batches.pop() {
            self.tail.places.truncate(self.tail.rows() - last.batch.rows);
            self.tail.bytes -= last.bytes;
        }
    }

    /// Replaces the tail by a segment of the same rows, and gives back the old tail.
    pub fn seal_tail(&mut self, segment: Segment) -> Result<Tail> {
        let next_slot = self.take_slot()?;
        let slot = std::mem::replace(&mut self.tail_slot, next_slot);
        self.slots[slot] =
            Some(Sealed::new(segment.into(), self.tail.live(), self.tail.live_rows()));
        self.order.push(slot);
        Ok(std::mem::take(&mut self.tail))
    }

    /// Gives a segment's rows their ids. Scans do not see it until it is [spliced](Self::splice) in.
    pub fn place(&mut self, segment: Segment) -> Result<usize> {
        let (slot, rows) = (self.take_slot()?, segment.rows);
        self.slots[slot] = Some(Sealed::new(segment.into(), None, rows));
        Ok(slot)
    }

    /// Frees the slot of a segment that scans do not see.
    pub fn release(&mut self, slot: usize) {
        self.slots[slot] = None;
        self.free_slots.push(slot);
    }

    /// Puts the segments in `slots` in the place of those at `positions`.
    pub fn splice(&mut self, positions: Range<usize>, slots: impl IntoIterator<Item = usize>) {
        for slot in self.order.splice(positions, slots).collect::<Vec<_>>() {
            self.release(slot);
        }
    }

    /// Puts the segments in `slots` after all others.
    pub fn extend(&mut self, slots: impl IntoIterator<Item = usize>) {
        self.order.extend(slots);
    }

    fn take_slot(&mut self) -> Result<usize> {
        if let Some(slot) = self.free_slots.pop() {
            return Ok(slot);
        }
        // The last slot stays empty, since the index takes the last id to mean "no row".
        let most = (RowId::MAX >> self.row_bits) as usize;
        if self.slots.len() >= most {
            return Err(Error::limit(format!("a table cannot have more than {most} segments")));
        }
        self.slots.push(None);
        Ok(self.slots.len() - 1)
    }
}
