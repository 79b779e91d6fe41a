//! One run of a plan, whose result is read whole or a little at a time.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sigla_planner::physical::PhysicalPlan;

use super::cursor::Cursor;
use super::{Context, Meter, collect, compile, output};
use crate::Result;
use crate::control::Leash;
use crate::profile::Profile;
use crate::vector::Batch;

/// Each method takes the plan that it was made for, and a context with its [`meter`](Self::meter).
pub(crate) struct Execution {
    pub schema: SchemaRef,
    pub meter: Meter,
    cursor: Option<Cursor>,
}

impl Execution {
    pub fn new(plan: &PhysicalPlan, leash: &Leash) -> Self {
        let meter = if leash.is_profiling() { Meter::of(plan) } else { Meter::default() };
        Self { schema: output::schema(plan), meter, cursor: None }
    }

    /// The whole result. It counts against the memory budget until it is complete.
    pub fn all(&self, plan: &PhysicalPlan, context: Context<'_>) -> Result<Vec<RecordBatch>> {
        let held =
            compile::stream(plan, Vec::new(), context).and_then(|rows| collect::all(rows, context));
        let mut held = held.map_err(|error| context.leash.explain(error))?;
        held.memory.grow(output::growth(&self.schema, &held.batches))?;
        output::to_record_batches(&self.schema, held.batches, context)
    }

    /// The result's next few batches; none at its end.
    pub fn next(&mut self, plan: &PhysicalPlan, context: Context<'_>) -> Result<Vec<RecordBatch>> {
        let batches = self.advance(plan, context).map_err(|error| context.leash.explain(error))?;
        output::to_record_batches(&self.schema, batches, context)
    }

    fn advance(&mut self, plan: &PhysicalPlan, context: Context<'_>) -> Result<Vec<Batch>> {
        let cursor = match &mut self.cursor {
            Some(cursor) => cursor,
            None => self.cursor.insert(Cursor::new(compile::stream(plan, Vec::new(), context)?)),
        };
        cursor.next(usize::MAX, context)
    }

    /// Frees all that the query holds.
    pub fn stop(&mut self) {
        self.cursor = None;
    }

    pub fn profile(&self, plan: &PhysicalPlan) -> Option<Profile> {
        self.meter.profile(plan)
    }
}
