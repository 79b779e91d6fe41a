//! A plan that only fetches columns by key, in a form that needs no executor.

use std::sync::Arc;

use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, SchemaRef};
use sigla_planner::expr::{Expr, Op};
use sigla_planner::physical::{KeyProbe, Operator, PhysicalPlan};
use sigla_planner::{ColumnId, Scalar};

use super::result::QueryResult;
use crate::api::database::Snapshot;
use crate::exec::Control;
use crate::table::{Probed, Table};
use crate::vector::Row;
use crate::{Result, operators};

#[derive(Debug)]
pub(super) struct PointQuery {
    table: Arc<Table>,
    /// The values that each of the key's columns may have.
    keys: Vec<Vec<Operand>>,
    /// Whether each has just one.
    is_single: bool,
    /// The type of each parameter.
    parameters: Vec<DataType>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

/// An expression that needs no evaluation.
#[derive(Debug)]
pub(super) enum Operand {
    Parameter(usize),
    Literal(Scalar),
}

impl Operand {
    pub fn of(expr: &Expr) -> Option<Self> {
        match &expr.op {
            Op::Parameter(number) => Some(Self::Parameter(*number)),
            Op::Literal(value) => Some(Self::Literal(value.clone())),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn value<'a>(&'a self, parameters: &'a [Scalar]) -> &'a Scalar {
        match self {
            Self::Parameter(number) => &parameters[*number],
            Self::Literal(value) => value,
        }
    }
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
        let operands = |values: &Vec<Expr>| values.iter().map(Operand::of).collect();
        Some(Self {
            keys: keys.iter().map(operands).collect::<Option<_>>()?,
            is_single: keys.iter().all(|values| values.len() == 1),
            parameters: parameters.iter().cloned().collect::<Option<_>>()?,
            columns: outputs.into_iter().map(position).collect::<Option<_>>()?,
            table: snapshot.table_of(&scan.table).ok()?,
            schema: operators::result_schema(&plan.output),
        })
    }

    /// Says whether there is a row, or nothing if the general path has to decide.
    pub fn run(&self, values: &[Scalar], row: &mut Row) -> Result<Option<bool>> {
        if !self.is_single || !self.takes(values) {
            return Ok(None);
        }
        let probed = self.table.probe_one(
            #[inline(always)]
            |part| self.keys[part][0].value(values).into(),
            &self.columns,
            row,
        );
        Ok(match probed? {
            Probed::Found => Some(true),
            Probed::Absent => Some(false),
            Probed::Retired => None,
        })
    }

    /// All the rows, or nothing if the general path has to decide.
    pub fn result(&self, values: &[Scalar], control: &Control) -> Result<Option<QueryResult>> {
        if !self.takes(values) {
            return Ok(None);
        }
        let (arrays, rows) =
            self.table.probe(&self.keys, |it| it.value(values).into(), &self.columns)?;
        // A table that is not retired after the probe had its rows during it.
        if self.is_retired() {
            return Ok(None);
        }
        // Whether a result must fit the memory budget depends on how it is read.
        let bytes = || arrays.iter().map(|array| array.get_buffer_memory_size()).sum();
        if !self.is_single && control.reserve(bytes()).is_err() {
            return Ok(None);
        }
        let batch = RecordBatch::try_new(self.schema.clone(), arrays)?;
        let batches = if rows == 0 { Vec::new() } else { vec![batch] };
        Ok(Some(QueryResult::new(self.schema.clone(), batches)))
    }

    /// Whether its table has been dropped or replaced.
    pub fn is_retired(&self) -> bool {
        self.table.is_retired()
    }

    /// Whether these are its parameters, and none needs a cast.
    #[inline(always)]
    fn takes(&self, values: &[Scalar]) -> bool {
        // The index compares an integer of any width exactly, and finds none beyond the key's.
        let fits = |(value, wanted): (&Scalar, &DataType)| {
            (value.data_type().is_integer() && wanted.is_integer()) || value.data_type() == wanted
        };
        values.len() == self.parameters.len() && values.iter().zip(&self.parameters).all(fits)
    }
}
