//! Grouping, and removing duplicate rows.

use std::sync::Arc;

use arrow_schema::DataType;

use super::relation::Relation;
use crate::expr::Expr;
use crate::function::AggregateFunction;
use crate::logical::{Aggregate, LogicalPlan};
use crate::{Column, Result, limits, types};

/// An aggregate function and what it reads.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    pub(crate) function: AggregateFunction,
    pub(crate) argument: Option<Expr>,
    distinct: bool,
    pub(crate) data_type: DataType,
}

impl AggregateCall {
    /// `function(argument)`.
    pub fn new(function: AggregateFunction, argument: Expr) -> Result<Self> {
        let (argument_type, data_type) = function.signature(&argument.data_type)?;
        let argument = Some(argument.cast(&argument_type)?);
        Ok(Self { function, argument, distinct: false, data_type })
    }

    /// `function(DISTINCT argument)`.
    pub fn distinct(function: AggregateFunction, argument: Expr) -> Result<Self> {
        types::check_comparable(&argument.data_type, "DISTINCT on")?;
        let repeats_matter = !function.picks_a_value();
        Ok(Self { distinct: repeats_matter, ..Self::new(function, argument)? })
    }

    /// `count(*)`.
    pub fn count_rows() -> Self {
        let function = AggregateFunction::Count;
        Self { function, argument: None, distinct: false, data_type: DataType::Int64 }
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
        let aggregates = aggregates
            .into_iter()
            .map(|(name, call)| (self.builder.new_column(name, call.data_type.clone()), call))
            .collect();
        self.aggregate_as(keys, aggregates)
    }

    /// Keeps one of each set of equal rows.
    pub fn distinct(self) -> Result<Self> {
        let keys = self.columns.iter().map(|key| (key.clone(), Expr::column(key))).collect();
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
        for (column, AggregateCall { function, argument, distinct, .. }) in calls {
            let argument = argument.map(|argument| self.input_for(argument, &mut inputs).id);
            columns.push(column.clone());
            aggregates.push(Aggregate { column, function, argument, distinct });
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
    fn input_for(&self, argument: Expr, inputs: &mut Vec<(Column, Expr)>) -> Column {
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
