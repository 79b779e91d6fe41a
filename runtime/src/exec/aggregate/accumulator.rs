//! One aggregate's state for every group.

use std::sync::Arc;

use arrow_array::Float64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use sigla_kernels::filter;
use sigla_kernels::{Codes, Isa, Mask};
use sigla_planner::function::AggregateFunction;
use sigla_planner::logical::Aggregate;

use super::counter::Counter;
use super::extreme::Extremes;
use super::folding::Folding;
use super::states::{Merge, Moves, bytes_of, grow};
use super::sum::ExactSums;
use crate::exec::layout::Field;
use crate::vector::{Integers, Selection, Vector};
use crate::{Error, Result};

/// What is accumulated. Several functions can be finished from one kind.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Count,
    Sum,
    Min,
    Max,
}

impl Kind {
    pub fn of(function: AggregateFunction) -> Result<Self> {
        Ok(match function {
            AggregateFunction::Count => Self::Count,
            AggregateFunction::Sum | AggregateFunction::Avg => Self::Sum,
            // The least value is as good as any, and does not depend on the threads' timing.
            AggregateFunction::Min | AggregateFunction::AnyValue => Self::Min,
            AggregateFunction::Max => Self::Max,
            other => {
                return Err(Error::invalid_plan(format!("the runtime cannot compute {other:?}")));
            }
        })
    }

    /// Whether the result is one of the argument's values.
    pub fn keeps_domain(self) -> bool {
        matches!(self, Self::Min | Self::Max)
    }
}

#[derive(Clone)]
enum State {
    None,
    Exact { sums: ExactSums, scale: i8 },
    Float(Vec<f64>),
    Extreme(Extremes),
}

#[derive(Clone)]
pub(super) struct Accumulator {
    /// Whether `counter` counts the values. If every row of the table comes here, it counts the
    /// NULLs instead, which are usually fewer and often none.
    counts_values: bool,
    counter: Counter,
    state: State,
}

impl Accumulator {
    pub fn new(isa: Isa, kind: Kind, argument: &Field, distinct: bool) -> Result<Self> {
        let state = match (kind, argument.data_type()) {
            (Kind::Count, _) => State::None,
            (Kind::Sum, DataType::Float64) => State::Float(Vec::new()),
            (Kind::Sum, DataType::Decimal128(_, scale)) => {
                State::Exact { sums: ExactSums::default(), scale: *scale }
            }
            (Kind::Sum, _) => State::Exact { sums: ExactSums::default(), scale: 0 },
            (Kind::Min | Kind::Max, _) => {
                State::Extreme(Extremes::new(isa, argument, kind == Kind::Max)?)
            }
        };
        Ok(Self { counts_values: distinct, counter: Counter::default(), state })
    }

    pub fn add(&mut self, folding: Folding, ids: Codes<'_>, values: &Vector) -> Result<()> {
        let isa = folding.isa;
        let Some(nulls) = values.nulls(isa)? else {
            return self.add_valid(folding, ids, || Ok(values.clone()));
        };
        if !self.counts_values {
            let ids = filter::compact_codes(isa, ids, &Mask::from(&!nulls.inner()))?;
            self.counter.add(folding.groups(ids.codes()))?;
        }
        let valid = Mask::from(nulls.inner());
        let ids = filter::compact_codes(isa, ids, &valid)?;
        self.add_valid(folding, ids.codes(), || {
            Selection::Mask { start: 0, mask: &valid }.of(isa, values)
        })
    }

    fn add_valid(
        &mut self,
        folding: Folding,
        ids: Codes<'_>,
        values: impl FnOnce() -> Result<Vector>,
    ) -> Result<()> {
        if self.counts_values {
            self.counter.add(folding.groups(ids))?;
        }
        match &mut self.state {
            _ if ids.is_empty() => Ok(()),
            State::None => Ok(()),
            State::Exact { sums, .. } => sums.add(folding, ids, &values()?),
            State::Extreme(extremes) => extremes.add(folding, ids, &values()?),
            State::Float(sums) => {
                let array = values()?.to_array(folding.isa)?;
                let floats = array
                    .as_primitive_opt::<Float64Type>()
                    .ok_or_else(|| Error::invalid_plan("a sum lost its type"))?;
                Ok(folding.groups(ids).sum_floats(floats.values(), grow(sums, ids, 0.0))?)
            }
        }
    }

    pub fn rearrange(&mut self, moves: &Moves) {
        self.counter.rearrange(moves);
        match &mut self.state {
            State::None => {}
            State::Exact { sums, .. } => sums.rearrange(moves),
            State::Float(sums) => moves.apply(sums, 0.0),
            State::Extreme(extremes) => extremes.rearrange(moves),
        }
    }

    pub fn bytes(&self) -> usize {
        self.counter.bytes()
            + match &self.state {
                State::None => 0,
                State::Exact { sums, .. } => sums.bytes(),
                State::Float(sums) => bytes_of(sums),
                State::Extreme(extremes) => extremes.bytes(),
            }
    }

    /// The results of `aggregate` for merged groups that have `rows` rows each. `of` gives each
    /// table's counterpart of this accumulator.
    pub fn finish<'a>(
        &self,
        aggregate: &Aggregate,
        merge: &Merge<'_>,
        of: impl Fn(usize) -> &'a Self,
        rows: &[i64],
    ) -> Result<Vector> {
        let mut counts = Counter::merge(merge, |table| &of(table).counter);
        if !self.counts_values {
            counts.iter_mut().zip(rows).for_each(|(count, rows)| *count = rows - *count);
        }
        let has_values = BooleanBuffer::collect_bool(counts.len(), |group| counts[group] > 0);
        let nulls = Some(NullBuffer::new(has_values)).filter(|nulls| nulls.null_count() > 0);
        let is_average = aggregate.function == AggregateFunction::Avg;

        let (mut sums, unit) = match &self.state {
            State::None => {
                return Ok(Vector::Integers(Integers::new(
                    merge.isa,
                    DataType::Int64,
                    counts.into(),
                    None,
                )));
            }
            State::Extreme(extremes) => {
                let of = |table| {
                    if let State::Extreme(extremes) = &of(table).state {
                        extremes
                    } else {
                        extremes
                    }
                };
                return extremes.merge(merge, of, nulls);
            }
            State::Exact { sums, scale } => {
                let of = |table| {
                    if let State::Exact { sums, .. } = &of(table).state { sums } else { sums }
                };
                let totals = ExactSums::merge(merge, of);
                if !is_average {
                    return totals.into_vector(merge.isa, &aggregate.column.data_type, nulls);
                }
                (totals.to_floats(), 10_f64.powi(i32::from(*scale)))
            }
            State::Float(_) => {
                let of =
                    |table| if let State::Float(sums) = &of(table).state { &sums[..] } else { &[] };
                (merge.fold(of, (0.0, 0.0), |total, sum| *total += sum), 1.0)
            }
        };
        if is_average {
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum /= count as f64 * unit);
        }
        Ok(Vector::Plain(Arc::new(Float64Array::new(sums.into(), nulls))))
    }
}
