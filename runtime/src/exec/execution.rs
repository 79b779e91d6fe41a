//! One run of a plan, whose result is read whole or a little at a time.

use std::ops::Deref;
use std::sync::Arc;
use std::{mem, vec};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sigla_planner::Scalar;
use sigla_planner::physical::PhysicalPlan;

use super::cursor::Cursor;
use super::meter::Meter;
use super::pipeline::Stream;
use super::{Context, Tables, collect, compile, output};
use crate::Result;
use crate::config::Config;
use crate::control::Leash;
use crate::profile::Profile;
use crate::threads::Threads;

/// As an iterator, it works only a few batches ahead, and an error is its last item.
///
/// `T` points to the tables, which a statement lends and a stream owns.
pub(crate) struct Execution<'a, T> {
    plan: Arc<PhysicalPlan>,
    tables: T,
    parameters: &'a [Scalar],
    config: Arc<Config>,
    leash: Leash,
    meter: Meter,
    schema: SchemaRef,
    state: State,
}

enum State {
    Unstarted,
    /// With the batches that are ready to be read.
    Running(Cursor, vec::IntoIter<RecordBatch>),
    Ended,
}

impl<'a, T: Deref<Target: Tables + Sized>> Execution<'a, T> {
    pub fn new(plan: Arc<PhysicalPlan>, tables: T, config: Arc<Config>, leash: Leash) -> Self {
        let meter = if leash.is_profiling() { Meter::of(&plan) } else { Meter::default() };
        let (schema, state) = (output::schema(&plan), State::Unstarted);
        Self { plan, tables, parameters: &[], config, leash, meter, schema, state }
    }

    pub fn with_parameters(self, parameters: &'a [Scalar]) -> Self {
        Self { parameters, ..self }
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    pub fn profile(&self) -> Option<Profile> {
        self.meter.profile(&self.plan)
    }

    /// The whole result. It counts against the memory budget until it is complete.
    pub fn whole(&self, threads: &Threads) -> Result<Vec<RecordBatch>> {
        let context = Context { threads, ..self.context() };
        let held = self.start(context).and_then(|rows| collect::all(rows, context));
        let mut held = held.map_err(|error| self.leash.with_reason(error))?;
        held.memory.grow(output::growth(&self.schema, &held.batches))?;
        output::to_record_batches(&self.schema, held.batches, context)
    }

    /// Unless there is a batch, the state is left as ended, which frees all that the query holds.
    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let (state, context) = (mem::replace(&mut self.state, State::Ended), self.context());
        let (mut cursor, mut ready) = match state {
            State::Unstarted => (Cursor::new(self.start(context)?), Vec::new().into_iter()),
            State::Running(cursor, ready) => (cursor, ready),
            State::Ended => return Ok(None),
        };
        self.leash.check()?;
        if ready.len() == 0 {
            let batches = cursor.next(usize::MAX, context)?;
            ready = output::to_record_batches(&self.schema, batches, context)?.into_iter();
        }
        Ok(ready.next().inspect(|_| self.state = State::Running(cursor, ready)))
    }

    fn start(&self, context: Context<'_>) -> Result<Stream> {
        self.leash.check()?;
        compile::stream(&self.plan, Vec::new(), &Default::default(), context)
    }

    fn context(&self) -> Context<'_> {
        Context {
            isa: self.config.isa,
            threads: &self.config.threads,
            tables: &*self.tables,
            parameters: self.parameters,
            batch_rows: self.config.batch_rows,
            leash: &self.leash,
            meter: &self.meter,
        }
    }
}

impl<T: Deref<Target: Tables + Sized>> Iterator for Execution<'_, T> {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().map_err(|error| self.leash.with_reason(error)).transpose()
    }
}
