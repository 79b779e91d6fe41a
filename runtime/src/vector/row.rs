//! One row at a time, in a buffer that the caller reuses.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use sigla_kernels::Isa;

use crate::Result;
use crate::vector::ValueRef;
use crate::vector::{Selection, Vector};

/// The values of one row. Once it has grown to fit, filling it again allocates nothing, except
/// for a [`ValueRef::Other`].
#[derive(Clone, Debug, Default)]
pub struct Row {
    cells: Vec<Cell>,
    text: String,
    others: Vec<ArrayRef>,
}

#[derive(Clone, Debug)]
enum Cell {
    Null,
    Boolean(bool),
    Integer(i128),
    Float(f64),
    Text(Range<usize>),
    Other(usize),
}

impl Row {
    /// A row with no columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many columns there are.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Whether there are none, as after a lookup that found no row.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The value of a column, counted from 0.
    #[inline(always)]
    pub fn get(&self, column: usize) -> Option<ValueRef<'_>> {
        self.cells.get(column).map(|cell| self.value(cell))
    }

    /// The values in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ValueRef<'_>> {
        self.cells.iter().map(|cell| self.value(cell))
    }

    #[inline(always)]
    fn value(&self, cell: &Cell) -> ValueRef<'_> {
        match cell {
            Cell::Null => ValueRef::Null,
            Cell::Boolean(value) => ValueRef::Boolean(*value),
            Cell::Integer(value) => ValueRef::Integer(*value),
            Cell::Float(value) => ValueRef::Float(*value),
            Cell::Text(range) => ValueRef::String(&self.text[range.clone()]),
            Cell::Other(index) => ValueRef::Other(&self.others[*index]),
        }
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.cells.clear();
        self.text.clear();
        self.others.clear();
    }

    /// Adds one row of `vector` as the next column.
    pub(crate) fn push(&mut self, isa: Isa, vector: &Vector, row: usize) -> Result<()> {
        match ValueRef::read(vector, row) {
            Some(value) => self.push_value(value),
            None => {
                let one = Selection::Range(row..row + 1).of(isa.into(), vector)?;
                self.push_other(&one.to_array(isa.into())?);
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn push_value(&mut self, value: ValueRef<'_>) {
        // Each arm writes its own cell. Copying a finished one would stall on the stores that made it.
        match value {
            ValueRef::Null => self.cells.push(Cell::Null),
            ValueRef::Boolean(value) => self.cells.push(Cell::Boolean(value)),
            ValueRef::Integer(value) => self.cells.push(Cell::Integer(value)),
            ValueRef::Float(value) => self.cells.push(Cell::Float(value)),
            ValueRef::String(text) => {
                self.cells.push(Cell::Text(self.text.len()..self.text.len() + text.len()));
                self.text.push_str(text);
            }
            ValueRef::Other(array) => self.push_other(array),
        }
    }

    #[cold]
    fn push_other(&mut self, array: &ArrayRef) {
        let is_null = array.logical_null_count() > 0;
        self.cells.push(if is_null { Cell::Null } else { Cell::Other(self.others.len()) });
        self.others.push(array.clone());
    }
}
