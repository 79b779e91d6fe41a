//! Grouping, and removing duplicate rows.

use std::sync::Arc;

use arrow_schema::{DataType, SortOptions};

use itertools::Itertools;

use super::relation::Relation;
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::logical::{Aggregate, LogicalPlan, Phase, passed_on};
use crate::{Column, Error, Result, limits, types};

/// An aggregate function and what it reads.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    pub(crate) function: AggregateFunction,
    pub(super) arguments: Vec<Expr>,
    pub(super) filter: Option<Expr>,
    pub(super) distinct: bool,
    pub(super) phase: Phase,
    pub(crate) data_type: DataType,
}

impl AggregateCall {
    /// `function(argument)`.
    pub fn new(function: AggregateFunction, argument: Expr) -> Result<Self> {
        Self::with_arguments(function, vec![argument])
    }

    /// `function(arguments)`.
    pub fn with_arguments(function: AggregateFunction, arguments: Vec<Expr>) -> Result<Self> {
        Self::in_phase(Phase::Whole, function, arguments)
    }

    /// `function(arguments ORDER BY keys)`. A function whose result no order can change ignores it.
    pub fn ordered(
        function: AggregateFunction,
        arguments: Vec<Expr>,
        keys: Vec<(Expr, SortOptions)>,
    ) -> Result<Self> {
        keys.iter()
            .try_for_each(|(key, _)| types::check_comparable(&key.data_type, "ordering by"))?;
        let order = (!keys.is_empty()).then(|| Expr::sort_key(keys)).transpose()?;
        let inputs = function.arguments(arguments, order)?;
        Self::of_inputs(Phase::Whole, function, inputs)
    }

    /// One phase of `function`. If that takes states, they are the only one of `inputs`.
    pub fn in_phase(phase: Phase, function: AggregateFunction, inputs: Vec<Expr>) -> Result<Self> {
        let takes_rows = phase.merged_types().is_none();
        let inputs = if takes_rows { function.arguments(inputs, None)? } else { inputs };
        Self::of_inputs(phase, function, inputs)
    }

    fn of_inputs(phase: Phase, function: AggregateFunction, inputs: Vec<Expr>) -> Result<Self> {
        let given = inputs.iter().map(|input| input.data_type.clone()).collect_vec();
        let (wanted, data_type) = phase.signature(&function, &given)?;
        if phase.merged_types().is_some() && given != wanted {
            let [given, wanted] = [given, wanted].map(|it| it.iter().map(types::name).join(", "));
            let name = function.name();
            return Err(Error::bind(format!("a state of {name} is {wanted}, not {given}")));
        }
        if given.len() != wanted.len() {
            return Err(function.refuses(&given));
        }
        let arguments = inputs.into_iter().zip(&wanted).map(|(input, wanted)| input.cast(wanted));
        let arguments = arguments.try_collect()?;
        Ok(Self { function, arguments, filter: None, distinct: false, phase, data_type })
    }

    /// `function(DISTINCT argument)`.
    pub fn distinct(function: AggregateFunction, argument: Expr) -> Result<Self> {
        Self::new(function, argument)?.of_distinct()
    }

    /// `count(*)`.
    pub fn count_rows() -> Self {
        Self {
            function: AggregateFunction::Count,
            arguments: Vec::new(),
            filter: None,
            distinct: false,
            phase: Phase::Whole,
            data_type: DataType::Int64,
        }
    }

    /// The same with `DISTINCT` before its arguments.
    pub fn of_distinct(self) -> Result<Self> {
        if self.arguments.is_empty() || self.phase != Phase::Whole {
            return Err(Error::bind("DISTINCT needs an argument, and a whole aggregate"));
        }
        for argument in &self.arguments {
            types::check_comparable(&argument.data_type, "DISTINCT on")?;
        }
        Ok(Self { distinct: !self.function.picks_a_value(), ..self })
    }

    /// The same with `FILTER (WHERE condition)`. An argument raises no error for the other rows.
    pub fn filter(self, condition: Expr) -> Result<Self> {
        let condition = Expr::and(self.filter.into_iter().chain([condition]).collect())?;
        let guarded = |argument: Expr| match argument.can_fail() && condition.is_deterministic() {
            true => Expr::case(vec![(condition.clone(), argument)], None),
            false => Ok(argument),
        };
        let arguments = self.arguments.into_iter().map(guarded).try_collect()?;
        Ok(Self { arguments, filter: Some(condition), ..self })
    }

    /// The arguments, and then the filter.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Expr> {
        self.arguments.iter().chain(&self.filter)
    }
}

impl Relation<'_> {
    /// One row for each group: the named keys, and then the named aggregates. With no keys, all
    /// rows are one group.
    pub fn aggregate<N: Into<Arc<str>>>(
        self,
        keys: impl IntoIterator<Item = (N, Expr)>,
        aggregates: impl IntoIterator<Item = (N, AggregateCall)>,
    ) -> Result<Self> {
        let keys = self.define(keys)?;
        let aggregates = self.define_calls(aggregates);
        self.aggregate_as(keys, aggregates)
    }

    /// Makes a column for each call.
    pub(super) fn define_calls<N: Into<Arc<str>>>(
        &self,
        calls: impl IntoIterator<Item = (N, AggregateCall)>,
    ) -> Vec<(Column, AggregateCall)> {
        let define = |(name, call): (N, AggregateCall)| {
            (self.builder.new_column(name, call.data_type.clone()), call)
        };
        calls.into_iter().map(define).collect()
    }

    /// Keeps one of each set of equal rows.
    pub fn distinct(self) -> Result<Self> {
        let keys = self.columns.iter().map(passed_on).collect();
        self.aggregate_as(keys, Vec::new())
    }

    /// Like [`Self::aggregate`], for a caller that needed the columns before the node.
    pub(crate) fn aggregate_as(
        self,
        keys: Vec<(Column, Expr)>,
        calls: Vec<(Column, AggregateCall)>,
    ) -> Result<Self> {
        limits::COLUMNS.check(keys.len() + calls.len())?;
        keys.iter()
            .try_for_each(|(key, _)| types::check_comparable(&key.data_type, "grouping by"))?;
        let mut columns: Vec<_> = keys.iter().map(|(key, _)| key.clone()).collect();
        let key_ids = columns.iter().map(|key| key.id).collect();

        let mut inputs = keys;
        let mut aggregates = Vec::with_capacity(calls.len());
        for (column, AggregateCall { function, arguments, filter, distinct, phase, .. }) in calls {
            let mut input = |expr| self.input_for(expr, &mut inputs).id;
            let arguments = arguments.into_iter().map(&mut input).collect();
            let filter = filter.map(input);
            columns.push(column.clone());
            aggregates.push(Aggregate { column, function, arguments, filter, distinct, phase });
        }
        let all_at_hand = inputs.iter().all(|(input, _)| self.gives(input.id));
        let input = if all_at_hand { self } else { self.project_as(inputs)? };
        Self { columns, joined: 1, ..input }.wrap(|input| LogicalPlan::Aggregate {
            input,
            keys: key_ids,
            aggregates,
        })
    }

    /// The one of `inputs` that holds `argument`, which is added if none does.
    pub(super) fn input_for(&self, argument: Expr, inputs: &mut Vec<(Column, Expr)>) -> Column {
        let shared = inputs.iter().find(|(_, expr)| *expr == argument && expr.is_deterministic());
        if let Some((column, _)) = shared {
            return column.clone();
        }
        let passed_on = self.columns.iter().find(|column| argument.as_column() == Some(column.id));
        let column = passed_on
            .cloned()
            .unwrap_or_else(|| self.builder.new_column("argument", argument.data_type.clone()));
        inputs.push((column.clone(), argument));
        column
    }
}
