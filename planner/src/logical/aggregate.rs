//! One aggregate of a group, and the phases into which its work can be split.

use arrow_schema::DataType;

use crate::function::AggregateFunction;
use crate::{Column, ColumnId, Result};

/// One aggregate of a group.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Aggregate {
    /// The result, or the state.
    pub column: Column,
    /// What is computed.
    pub function: AggregateFunction,
    /// The input columns: none for `count(*)`, and one of states if the phase takes those.
    pub arguments: Vec<ColumnId>,
    /// A `BOOLEAN` input column. Only the rows in which it is true count.
    pub filter: Option<ColumnId>,
    /// Whether each combination of arguments counts once. Only a whole aggregate can do that.
    pub distinct: bool,
    /// What it takes and gives.
    pub phase: Phase,
}

/// Which part of an aggregate's work a node does. A state is a struct, whose parts
/// [`AggregateFunction::state`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Phase {
    /// From rows to results.
    #[default]
    Whole,
    /// From rows to states.
    Partial,
    /// From states to fewer states. They were made from arguments of these types.
    Merge(#[cfg_attr(feature = "serde", serde(with = "sigla_expr::serial"))] Vec<DataType>),
    /// From states to results. They were made from arguments of these types.
    Final(#[cfg_attr(feature = "serde", serde(with = "sigla_expr::serial"))] Vec<DataType>),
}

impl Phase {
    /// The types of the original arguments, if the input is states.
    pub fn merged_types(&self) -> Option<&[DataType]> {
        match self {
            Self::Whole | Self::Partial => None,
            Self::Merge(types) | Self::Final(types) => Some(types),
        }
    }

    /// Whether the output is states.
    pub fn gives_states(&self) -> bool {
        matches!(self, Self::Partial | Self::Merge(_))
    }

    /// The types that inputs of these types are cast to, and the type that `function` then gives.
    pub(crate) fn signature(
        &self,
        function: &AggregateFunction,
        inputs: &[DataType],
    ) -> Result<(Vec<DataType>, DataType)> {
        let signature = function.signature(self.merged_types().unwrap_or(inputs))?;
        let state = || DataType::Struct(function.state(&signature.parameters));
        let result = if self.gives_states() { state() } else { signature.result.clone() };
        match self.merged_types() {
            Some(types) if types != signature.parameters => Err(function.refuses(types)),
            Some(_) => Ok((vec![state()], result)),
            None => Ok((signature.parameters, result)),
        }
    }
}

impl Aggregate {
    /// Computes `column` from every row's `arguments`.
    pub fn new(
        column: Column,
        function: AggregateFunction,
        arguments: impl IntoIterator<Item = ColumnId>,
    ) -> Self {
        let arguments = arguments.into_iter().collect();
        Self { column, function, arguments, filter: None, distinct: false, phase: Phase::Whole }
    }

    /// The arguments, and then the filter.
    pub fn inputs(&self) -> impl Iterator<Item = ColumnId> {
        self.arguments.iter().copied().chain(self.filter)
    }

    /// Whether its function takes inputs of these types as they are, and gives its column's.
    pub(crate) fn is_well_typed(&self, inputs: &[DataType]) -> bool {
        let signature = self.phase.signature(&self.function, inputs);
        signature.is_ok_and(|(wanted, result)| wanted == inputs && result == self.column.data_type)
    }

    pub(crate) fn inputs_mut(&mut self) -> impl Iterator<Item = &mut ColumnId> {
        self.arguments.iter_mut().chain(&mut self.filter)
    }

    /// The input column whose values, and so whose dictionary, the results have.
    pub fn picked_column(&self) -> Option<ColumnId> {
        let picks = self.function.picks_a_value() && self.phase == Phase::Whole;
        self.arguments.first().copied().filter(|_| picks)
    }
}
