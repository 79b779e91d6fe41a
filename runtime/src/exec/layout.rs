//! What is known of a stream's columns before its first batch.

use std::sync::{Arc, OnceLock};

use arrow_schema::DataType;
use hashbrown::HashMap;
use sigla_kernels::Scratch;
use sigla_planner::physical::Output;
use sigla_planner::{Column, ColumnId};

use crate::vector::{Batch, Domain, Retainer, Vector};
use crate::{Error, Result};

/// Searching this many columns is faster than hashing them.
const SEARCHED_FIELDS: usize = 32;

/// One column of a stream.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub column: Column,
    /// If there is one, it holds every value of every batch, whatever that batch's own encoding.
    pub domain: Option<Domain>,
    /// Whether its strings and dictionaries stay in memory anyway, as a table's do. Keeping some of
    /// its rows then costs only their views or codes.
    pub is_resident: bool,
    /// For integers with no domain, the range that their source expects. Some may lie outside it.
    pub expected: Option<(i64, i64)>,
}

/// The columns of a stream's batches, in order.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    fields: Arc<[Field]>,
    positions: OnceLock<Arc<HashMap<ColumnId, usize>>>,
    /// About how many rows there will be.
    pub rows: usize,
}

impl Field {
    pub fn data_type(&self) -> &DataType {
        &self.column.data_type
    }

    /// Whether the strings or the dictionary of this batch of the column outlast the batch anyway.
    pub fn keeps_alive(&self, vector: &Vector) -> bool {
        self.is_resident || self.domain.is_some() && vector.codes().is_some()
    }

    /// `rows` rows of these columns in a form that can be kept, and the bytes that keeping it costs.
    pub fn retain<'a>(
        scratch: Scratch<'_>,
        rows: usize,
        columns: impl ExactSizeIterator<Item = (&'a Vector, &'a Self)>,
        retainers: &mut Vec<Retainer>,
    ) -> Result<(Batch, usize)> {
        retainers.resize_with(columns.len(), Retainer::default);
        let (mut batch, mut bytes) = (Batch::default(), 0);
        let columns = columns.zip(retainers).map(|((vector, field), retainer)| {
            let (kept, own) = retainer.retain(scratch, vector, field.keeps_alive(vector))?;
            bytes += own;
            Ok(kept)
        });
        batch.fill(rows, columns)?;
        let overhead = batch.overhead();
        Ok((batch, bytes + overhead))
    }

    /// A column that only one operator knows of.
    pub fn unnamed(data_type: &DataType) -> Self {
        Column::new(ColumnId(0), "", data_type.clone()).into()
    }

    /// The column once an outer join has padded it.
    pub fn nullable(self) -> Self {
        Self { domain: self.domain.map(|domain| Domain { nullable: true, ..domain }), ..self }
    }
}

impl From<Column> for Field {
    fn from(column: Column) -> Self {
        Self { column, domain: None, is_resident: false, expected: None }
    }
}

impl Layout {
    pub fn new(fields: impl IntoIterator<Item = Field>, rows: usize) -> Self {
        Self { fields: fields.into_iter().collect(), positions: OnceLock::new(), rows }
    }

    pub fn with_rows(&self, rows: usize) -> Self {
        Self { rows, ..self.clone() }
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn find(&self, id: ColumnId) -> Option<usize> {
        let mut ids = self.fields.iter().map(|field| field.column.id);
        if ids.len() <= SEARCHED_FIELDS {
            return ids.position(|own| own == id);
        }
        self.positions.get_or_init(|| Arc::new(ids.zip(0..).collect())).get(&id).copied()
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
        Self::new(positions.iter().map(|position| self.fields[*position].clone()), self.rows)
    }
}
