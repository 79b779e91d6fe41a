//! One accumulator of a window's aggregate, with the count of rows that it relies on.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_kernels::{Codes, Indices, Scratch};
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::WindowFunction;

use crate::aggregates::{self, Accumulator, Counter, GroupedRows, Groups};
use crate::exec::{Context, Reservation};
use crate::operators::window::call::Call;
use crate::vector::{Batch, Vector};
use crate::{Error, Result};

pub(super) struct States<'a> {
    function: &'a AggregateFunction,
    result: &'a DataType,
    accumulator: Box<dyn Accumulator>,
    given: Counter,
    groups: usize,
    memory: Reservation,
}

type Add = fn(&mut (dyn Accumulator + 'static), &GroupedRows<'_>) -> Result<()>;

impl<'a> States<'a> {
    pub fn new(call: &'a Arc<Call>, groups: usize, context: &Context) -> Result<Self> {
        let (WindowFunction::Aggregate(function), Some(factory)) = (&call.function, &call.factory)
        else {
            return Err(Error::invalid_plan("a window function has no accumulator"));
        };
        let (mut accumulator, result) = (factory()?, &call.column.data_type);
        accumulator.grow(groups);
        let (given, memory) = (Counter::default(), context.reservation());
        Ok(Self { function, result, accumulator, given, groups, memory })
    }

    /// Adds rows of arguments to the groups `ids`.
    pub fn update(&mut self, ids: &[u32], rows: &Batch, scratch: Scratch<'_>) -> Result<()> {
        self.add(ids, rows, scratch, |accumulator, rows| accumulator.update(rows))
    }

    /// Adds rows of states to the groups `ids`.
    pub fn merge(&mut self, ids: &[u32], states: &Batch, scratch: Scratch<'_>) -> Result<()> {
        self.add(ids, states, scratch, |accumulator, states| accumulator.merge(states))
    }

    fn add(&mut self, ids: &[u32], batch: &Batch, scratch: Scratch<'_>, add: Add) -> Result<()> {
        let (ids, columns) = (Codes::new(scratch.isa, ids, self.groups)?, batch.columns.iter());
        let rows = GroupedRows { scratch, ids, columns: &columns.collect_vec(), forced: None };
        self.given.add(rows.fold())?;
        add(&mut *self.accumulator, &rows)?;
        self.memory.resize(self.accumulator.bytes().saturating_add(self.given.bytes()))
    }

    /// The parts of every group's state.
    pub fn states(&self, scratch: Scratch<'_>) -> Result<Batch> {
        let (ids, function) =
            (&Indices::of_range(0..self.groups)?, &aggregates::family(self.function));
        let groups = Groups { scratch, ids, given: &self.given, function, result: &DataType::Null };
        let columns = self.accumulator.states(&groups)?.into_iter().map(|part| part.vector);
        Ok(Batch { columns: columns.collect(), rows: self.groups })
    }

    pub fn finish(&self, ids: &Indices, scratch: Scratch<'_>) -> Result<Vector> {
        let Self { function, result, .. } = *self;
        let groups = Groups { scratch, ids, given: &self.given, function, result };
        let results = self.accumulator.finish(&groups)?.vector;
        let differs = || Error::not_as_planned("aggregate", function.name());
        Some(results).filter(|it| it.has_type(result)).ok_or_else(differs)
    }
}
