//! A plan that only fetches columns by one key, in a form that needs no executor.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use sigla_planner::expr::{Expr, Op};
use sigla_planner::physical::{KeyProbe, Operator, PhysicalPlan};
use sigla_planner::{ColumnId, Scalar};

use super::result::QueryResult;
use crate::api::database::Snapshot;
use crate::table::{Probed, Table};
use crate::vector::Row;
use crate::vector::ValueRef;
use crate::{Result, operators};

#[derive(Debug)]
pub(super) struct PointQuery {
    table: Arc<Table>,
    key: Vec<KeyPart>,
    /// The type of each parameter.
    parameters: Vec<DataType>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

#[derive(Debug)]
enum KeyPart {
    Parameter(usize),
    Literal(Scalar),
}

impl PointQuery {
    pub fn of(
        plan: &PhysicalPlan,
        parameters: &[Option<DataType>],
        snapshot: &Snapshot,
    ) -> Option<Self> {
        let (probe, outputs): (_, Vec<ColumnId>) = match &plan.operator {
            Operator::Project(exprs) => {
                (plan.inputs.first()?, exprs.iter().map(Expr::as_column).collect::<Option<_>>()?)
            }
            _ => (plan, plan.output.iter().map(|output| output.column.id).collect()),
        };
        let Operator::KeyProbe(KeyProbe { scan, keys, .. }) = &probe.operator else { return None };
        if !scan.predicates.is_empty() {
            return None;
        }
        let position = |id| scan.columns.iter().find(|(column, _)| column.id == id).map(|c| c.1);
        let part = |values: &Vec<Expr>| match &values[..] {
            [Expr { op: Op::Parameter(number), .. }] => Some(KeyPart::Parameter(*number)),
            [Expr { op: Op::Literal(value), .. }] => Some(KeyPart::Literal(value.clone())),
            _ => None,
        };
        Some(Self {
            key: keys.iter().map(part).collect::<Option<_>>()?,
            parameters: parameters.iter().cloned().collect::<Option<_>>()?,
            columns: outputs.into_iter().map(position).collect::<Option<_>>()?,
            table: snapshot.table_of(&scan.table).ok()?,
            schema: operators::result_schema(&plan.output),
        })
    }

    /// Says whether there is a row, or nothing if the general path has to decide.
    #[inline]
    pub fn run(&self, values: &[Scalar], row: &mut Row) -> Result<Option<bool>> {
        let Some(key) = self.key(values) else { return Ok(None) };
        Ok(match self.table.probe_one(key, &self.columns, row)? {
            Probed::Found => Some(true),
            Probed::Absent => Some(false),
            Probed::Retired => None,
        })
    }

    /// The same, as a result.
    pub fn result(&self, values: &[Scalar]) -> Result<Option<QueryResult>> {
        let Some(key) = self.key(values) else { return Ok(None) };
        let Some(arrays) = self.table.probe_arrays(key, &self.columns)? else { return Ok(None) };
        let batch = RecordBatch::try_new(self.schema.clone(), arrays)?;
        let batches = if batch.num_rows() == 0 { Vec::new() } else { vec![batch] };
        Ok(Some(QueryResult::new(self.schema.clone(), batches)))
    }

    /// Whether its table has been dropped or replaced.
    pub fn is_retired(&self) -> bool {
        self.table.is_retired()
    }

    /// The key's parts, unless a value needs a cast.
    #[inline]
    fn key<'a>(&'a self, values: &'a [Scalar]) -> Option<impl Fn(usize) -> ValueRef<'a>> {
        // The index compares an integer of any width exactly, and finds none beyond the key's.
        let fits = |(value, wanted): (&Scalar, &DataType)| {
            (value.data_type().is_integer() && wanted.is_integer()) || value.data_type() == wanted
        };
        let all_fit =
            values.len() == self.parameters.len() && values.iter().zip(&self.parameters).all(fits);
        all_fit.then_some(move |part: usize| match &self.key[part] {
            KeyPart::Parameter(number) => ValueRef::from(&values[*number]),
            KeyPart::Literal(value) => ValueRef::from(value),
        })
    }
}
