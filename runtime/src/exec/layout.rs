//! What is known of a stream's columns before its first batch.

use arrow_schema::DataType;
use hashbrown::HashMap;
use sigla_planner::physical::Output;
use sigla_planner::{Column, ColumnId};

use crate::vector::Domain;
use crate::{Error, Result};

/// One column of a stream.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub column: Column,
    /// If there is one, it holds every value of every batch, whatever that batch's own encoding.
    pub domain: Option<Domain>,
}

/// The columns of a stream's batches, in order.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    fields: Vec<Field>,
    positions: HashMap<ColumnId, usize>,
    /// About how many rows there will be.
    pub rows: usize,
}

impl Field {
    pub fn data_type(&self) -> &DataType {
        &self.column.data_type
    }

    /// The column once an outer join has padded it.
    pub fn nullable(self) -> Self {
        Self { domain: self.domain.map(|domain| Domain { nullable: true, ..domain }), ..self }
    }
}

impl From<Column> for Field {
    fn from(column: Column) -> Self {
        Self { column, domain: None }
    }
}

impl Layout {
    pub fn new(fields: Vec<Field>, rows: usize) -> Self {
        let positions = fields
            .iter()
            .enumerate()
            .map(|(position, field)| (field.column.id, position))
            .collect();
        Self { fields, positions, rows }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn find(&self, id: ColumnId) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    pub fn position(&self, id: ColumnId) -> Result<usize> {
        self.find(id).ok_or_else(|| Error::invalid_plan(format!("no input gives column {}", id.0)))
    }

    pub fn field(&self, id: ColumnId) -> Result<&Field> {
        Ok(&self.fields[self.position(id)?])
    }

    /// Where each of `output` is.
    pub fn positions_of(&self, output: &[Output]) -> Result<Vec<usize>> {
        output.iter().map(|output| self.position(output.column.id)).collect()
    }

    /// The layout of just these columns.
    pub fn pick(&self, positions: &[usize]) -> Self {
        Self::new(
            positions.iter().map(|position| self.fields[*position].clone()).collect(),
            self.rows,
        )
    }
}
