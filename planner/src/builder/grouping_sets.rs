//! Grouping sets: `ROLLUP`, `CUBE` and `GROUPING SETS`.
//!
//! The rows are grouped once, by all the keys, into states. `Expand` repeats those for each set, and
//! a second aggregate merges them. Distinct values have no state, so their columns are further keys
//! of the first aggregate.

use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;

use super::aggregate::AggregateCall;
use super::relation::Relation;
use crate::expr::Expr;
use crate::logical::{Expand, LogicalPlan, Phase, passed_on};
use crate::{Column, Error, Result, limits};

impl Relation<'_> {
    /// The groups of each of `sets`, which list positions in `keys`. The columns are the keys, which
    /// are NULL where the set lacks them; the set's position, as a `BIGINT` named `set`; and then
    /// the aggregates.
    pub fn aggregate_sets<N: Into<Arc<str>>>(
        self,
        keys: impl IntoIterator<Item = (N, Expr)>,
        sets: Vec<Vec<usize>>,
        aggregates: impl IntoIterator<Item = (N, AggregateCall)>,
    ) -> Result<Self> {
        let keys = self.define(keys)?;
        let aggregates = self.define_calls(aggregates);
        self.aggregate_sets_as(keys, sets, aggregates)
    }

    /// Like [`Self::aggregate_sets`], for a caller that needed the aggregates' columns before.
    pub(crate) fn aggregate_sets_as(
        self,
        mut keys: Vec<(Column, Expr)>,
        sets: Vec<Vec<usize>>,
        calls: Vec<(Column, AggregateCall)>,
    ) -> Result<Self> {
        limits::GROUPING_SETS.check(sets.len())?;
        if sets.is_empty() || sets.iter().flatten().any(|key| *key >= keys.len()) {
            return Err(Error::bind("there must be a grouping set, and each must list only keys"));
        }
        let builder = self.builder;
        let copies = keys.iter().map(|(key, _)| (key.with_id(builder.new_id()), key.id)).collect();
        let expand = Expand::new(copies, sets, builder.new_column("set", DataType::Int64));

        let (mut partials, mut finals) = (Vec::new(), Vec::new());
        for (column, mut call) in calls {
            if call.phase != Phase::Whole {
                return Err(Error::bind("grouping sets take only whole aggregates"));
            }
            if call.distinct {
                for input in call.arguments.iter_mut().chain(&mut call.filter) {
                    *input = Expr::column(&self.input_for(input.clone(), &mut keys));
                }
                finals.push((column, call));
                continue;
            }
            let types = call.arguments.iter().map(|it| it.data_type.clone()).collect_vec();
            let (_, data_type) = Phase::Partial.signature(&call.function, &types)?;
            let state = builder.new_column("state", data_type.clone());
            let (function, states) = (call.function.clone(), vec![Expr::column(&state)]);
            finals.push((column, AggregateCall::in_phase(Phase::Final(types), function, states)?));
            partials.push((state, AggregateCall { phase: Phase::Partial, data_type, ..call }));
        }
        let mut relation = self.aggregate_as(keys, partials)?;
        if expand.sets.iter().any(Vec::is_empty) {
            // No aggregate may read the row of NULLs that stands for an empty input.
            let is_row;
            (relation, is_row) = relation.materialize("is_row", Expr::literal(true))?;
            for (_, call) in &mut finals {
                call.filter.get_or_insert_with(|| Expr::column(&is_row));
            }
        }
        let keys = expand.columns().map(passed_on).collect();
        relation.columns.extend(expand.columns().cloned());
        relation.wrap(|input| LogicalPlan::Expand { input, expand })?.aggregate_as(keys, finals)
    }
}
