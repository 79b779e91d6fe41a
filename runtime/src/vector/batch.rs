//! Rows of several columns.

use sigla_kernels::Isa;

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
        self.columns.iter().map(Vector::bytes).sum::<usize>()
            + size_of::<Self>()
            + size_of_val(&self.columns[..])
    }

    pub fn pick(&self, isa: Isa, rows: &Selection<'_>) -> Result<Self> {
        let columns =
            self.columns.iter().map(|column| rows.of(isa, column)).collect::<Result<_>>()?;
        Ok(Self { columns, rows: rows.len(isa) })
    }
}
