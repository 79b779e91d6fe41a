//! Rows of several columns.

use sigla_kernels::Scratch;

use super::{Selection, Vector};
use crate::Result;

/// What one operator hands to the next.
#[derive(Clone, Debug, Default)]
pub(crate) struct Batch {
    pub columns: Vec<Vector>,
    /// Kept apart, since a batch may have rows and no columns.
    pub rows: usize,
}

impl Batch {
    /// About how much memory its rows take.
    pub fn bytes(&self) -> usize {
        self.columns.iter().map(Vector::bytes).sum::<usize>() + self.overhead()
    }

    pub fn overhead(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.columns[..])
    }

    pub fn clear(&mut self) {
        self.columns.clear();
        self.rows = 0;
    }

    /// Becomes `rows` rows of these columns, in the memory that it has.
    pub fn fill(
        &mut self,
        rows: usize,
        columns: impl Iterator<Item = Result<Vector>>,
    ) -> Result<()> {
        self.clear();
        self.columns.reserve(columns.size_hint().0);
        for column in columns {
            self.columns.push(column?);
        }
        self.rows = rows;
        Ok(())
    }

    pub fn pick(&self, scratch: Scratch<'_>, rows: &Selection<'_>) -> Result<Self> {
        let mut picked = Self::default();
        picked.fill(
            rows.len(scratch.isa),
            self.columns.iter().map(|column| rows.of(scratch, column)),
        )?;
        Ok(picked)
    }

    /// Just these columns.
    pub fn project(&self, columns: &[usize]) -> Self {
        Self {
            columns: columns.iter().map(|at| self.columns[*at].clone()).collect(),
            rows: self.rows,
        }
    }
}
