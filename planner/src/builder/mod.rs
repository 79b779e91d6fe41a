//! Builds a logical tree without SQL. The SQL binder builds its trees through the same calls.
//!
//! ```
//! # use std::sync::Arc;
//! # use arrow_schema::{DataType, Field, Schema};
//! use sigla_planner::TableDefinition;
//! use sigla_planner::builder::{AggregateCall, PlanBuilder};
//! use sigla_planner::expr::{Comparison, Expr};
//!
//! let schema = Schema::new(vec![
//!     Field::new("city", DataType::Utf8View, true),
//!     Field::new("age", DataType::Int32, true),
//! ]);
//! let table = Arc::new(TableDefinition::new("people", Arc::new(schema)));
//!
//! let builder = PlanBuilder::new();
//! let people = builder.scan(table);
//! let (city, age) = (people.column("city")?, people.column("age")?);
//! let plan = people
//!     .filter(Expr::compare(Comparison::Greater, age, Expr::literal(17))?)?
//!     .aggregate([("city", city)], [("adults", AggregateCall::count_rows())])?
//!     .build();
//! assert_eq!(plan.columns().len(), 2);
//! # Ok::<(), sigla_planner::Error>(())
//! ```

mod aggregate;
mod asof;
mod combine;
mod grouping_sets;
mod outer;
mod relation;
mod set_operations;
mod window;
mod with;

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use arrow_schema::DataType;
use hashbrown::HashMap;

pub use aggregate::AggregateCall;
pub use relation::Relation;
pub(crate) use relation::limit_operand;
pub use set_operations::Duplicates;
pub use window::WindowCall;
pub use with::Shared;

use crate::expr::Expr;
use crate::logical::{LogicalPlan, MetaScan, Metadata, Scan, WithTable};
use crate::{Column, ColumnId, Error, Result, TableDefinition};
use relation::Inputs;

/// Starts the relations of one plan, and keeps their column ids apart.
#[derive(Debug, Default)]
pub struct PlanBuilder {
    next_id: Cell<u32>,
    /// By their ids.
    shared: RefCell<Vec<(WithTable, Option<LogicalPlan>)>>,
    /// The columns that any relation may read.
    outer: RefCell<HashMap<ColumnId, DataType>>,
    /// The size of all the plans that have been copied for their readers.
    copied: Cell<usize>,
}

impl PlanBuilder {
    /// A builder for one plan.
    pub fn new() -> Self {
        Self::default()
    }

    /// A column with an id of its own, such as the mark of an `Exists` join.
    pub fn new_column(&self, name: impl Into<Arc<str>>, data_type: DataType) -> Column {
        Column::new(self.new_id(), name, data_type)
    }

    fn new_id(&self) -> ColumnId {
        ColumnId(self.next_id.replace(self.next_id.get() + 1))
    }

    /// Every row and column of a table.
    pub fn scan(&self, table: Arc<TableDefinition>) -> Relation<'_> {
        let fields = table.schema.fields().iter();
        let columns =
            fields.map(|field| self.new_column(field.name().as_str(), field.data_type().clone()));
        let columns = columns.zip(0..).collect();
        Relation::leaf(self, LogicalPlan::Scan(Scan::new(table, columns)))
    }

    /// One row of named facts, read from a table's metadata.
    pub fn meta_scan<N: Into<Arc<str>>>(
        &self,
        table: Arc<TableDefinition>,
        facts: impl IntoIterator<Item = (N, Metadata)>,
    ) -> Result<Relation<'_>> {
        let columns = facts
            .into_iter()
            .map(|(name, fact)| Ok((self.new_column(name, fact.data_type(&table)?), fact)))
            .collect::<Result<_>>()?;
        Ok(Relation::leaf(self, LogicalPlan::MetaScan(MetaScan::new(table, columns))))
    }

    /// Rows of column-free expressions, each cast to the type of its column.
    pub fn values<N: Into<Arc<str>>>(
        &self,
        columns: impl IntoIterator<Item = (N, DataType)>,
        rows: Vec<Vec<Expr>>,
    ) -> Result<Relation<'_>> {
        let columns: Vec<_> =
            columns.into_iter().map(|(name, data_type)| self.new_column(name, data_type)).collect();
        crate::limits::COLUMNS.check(columns.len())?;
        let no_inputs = Inputs::of([]);
        let cast_row = |row: Vec<Expr>| {
            if row.len() != columns.len() {
                let (given, wanted) = (row.len(), columns.len());
                return Err(Error::bind(format!("a row has {given} values for {wanted} columns")));
            }
            row.iter().try_for_each(|value| no_inputs.check(value))?;
            let cells = row.into_iter().zip(&columns);
            cells.map(|(value, column)| value.cast(&column.data_type)).collect()
        };
        let rows = rows.into_iter().map(cast_row).collect::<Result<_>>()?;
        Ok(Relation::leaf(self, LogicalPlan::Values { columns, rows }))
    }

    /// One row with no columns: what a `SELECT` without `FROM` reads.
    pub fn one_row(&self) -> Relation<'_> {
        Relation::leaf(self, LogicalPlan::Values { columns: Vec::new(), rows: vec![Vec::new()] })
    }
}
