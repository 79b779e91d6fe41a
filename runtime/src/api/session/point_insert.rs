//! An `INSERT` of parameters and literals, in a form that needs no executor.

use std::iter;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field, Schema, SchemaRef};
use itertools::Itertools;
use sigla_planner::expr::Expr;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::{Operator, PhysicalPlan};
use sigla_planner::{OnConflict, Options, Scalar, TableDefinition};

use super::point::Operand;
use super::result::QueryResult;
use super::write;
use crate::api::scope::Scope;
use crate::exec::Control;
use crate::{Database, Result};

#[derive(Debug)]
pub(super) struct PointInsert {
    table: Arc<TableDefinition>,
    on_conflict: OnConflict,
    /// The values of each of the table's columns, one for each row.
    columns: Vec<Vec<Operand>>,
    /// It allows NULL everywhere, which leaves the table to say where that is wrong.
    schema: SchemaRef,
}

impl PointInsert {
    pub fn of(
        table: &Arc<TableDefinition>,
        source: &LogicalPlan,
        on_conflict: &OnConflict,
        scope: &Scope,
        options: &Options,
    ) -> Option<Self> {
        if !is_values(source) {
            return None;
        }
        let plan = sigla_planner::plan(source.clone(), scope, options).ok()?;
        let operands = |values: Vec<&Expr>| values.into_iter().map(Operand::of).collect();
        let fields = table.schema.fields().iter();
        let fields = fields.map(|field| Field::new("", field.data_type().clone(), true));
        Some(Self {
            table: table.clone(),
            on_conflict: on_conflict.clone(),
            columns: columns_of(&plan)?.into_iter().map(operands).collect::<Option<_>>()?,
            schema: Arc::new(Schema::new(fields.collect_vec())),
        })
    }

    /// Writes the rows, unless the table's name stands for something else. The parameters have
    /// their own types.
    pub fn run(
        &self,
        database: &Database,
        parameters: &[Scalar],
        control: &Control,
    ) -> Result<Option<QueryResult>> {
        let table = database.registry.find(&self.table.name);
        let Some(table) = table.filter(|it| Arc::ptr_eq(&it.definition, &self.table)) else {
            return Ok(None);
        };
        control.check()?;
        let columns = self.columns.iter().zip(self.schema.fields());
        let arrays = columns.map(|(values, field)| match &values[..] {
            [only] if only.value(parameters).data_type() == field.data_type() => {
                Ok(only.value(parameters).to_array())
            }
            _ => Scalar::array_of(field.data_type(), values.iter().map(|it| it.value(parameters))),
        });
        let batch = RecordBatch::try_new(self.schema.clone(), arrays.try_collect()?)?;
        let rows = || Ok(iter::once(Ok(batch)));
        let changed = write::insert(database, &table, rows, &self.on_conflict, control)?;
        Ok(Some(QueryResult::empty(Some(changed))))
    }
}

/// Whether it reads no table, so that planning it asks for no statistics.
fn is_values(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Project { input, .. } => is_values(input),
        other => matches!(other, LogicalPlan::Values { .. }),
    }
}

/// The expression in each row of each column, if the plan only picks from `VALUES` and constants.
fn columns_of(plan: &PhysicalPlan) -> Option<Vec<Vec<&Expr>>> {
    match (&plan.operator, &plan.inputs[..]) {
        (Operator::Values(rows), _) => {
            let column = |at: usize| rows.iter().map(|row| &row[at]).collect();
            Some((0..plan.output.len()).map(column).collect())
        }
        (Operator::Project(exprs), [input]) => {
            let given = columns_of(input)?;
            let rows = given.first()?.len();
            let columns = exprs.iter().map(|expr| match expr.as_column() {
                Some(id) => {
                    given.get(input.output.iter().position(|it| it.column.id == id)?).cloned()
                }
                None => Some(vec![expr; rows]),
            });
            columns.collect()
        }
        _ => None,
    }
}
