//! Cutting a plan at an aggregate, so that several machines can share its work.

use std::sync::Arc;

use arrow_schema::{Field, Schema};
use itertools::Itertools;

use super::{Aggregation, DictionaryId, Operator, Output, PhysicalPlan};
use crate::logical::{Aggregate, Phase, Scan};
use crate::{Column, ColumnId, Error, Result, TableDefinition};

/// A plan that was [cut at an aggregate](PhysicalPlan::split_aggregate).
///
/// States are rows of the group's keys, then any columns that `DISTINCT` aggregates read, and then
/// a struct for each other aggregate. Strings among the keys stay encoded.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct SplitPlan {
    /// From any share of the rows to states.
    pub partial: PhysicalPlan,
    /// From states to fewer states. It need not run, and may run any number of times.
    pub merge: PhysicalPlan,
    /// From states to the rows of the whole plan. Each run must get all the states of its groups.
    pub finish: PhysicalPlan,
    /// How many columns of the states, from the first, are the group's keys.
    pub keys: usize,
}

impl PhysicalPlan {
    /// Cuts the plan at the lowest aggregate above its first join, union or scan. Two of the parts
    /// read states from a table with the name `states`.
    ///
    /// # Errors
    /// If there is no such aggregate, or it reads a window or grouping sets, or the plan does not pass
    /// its [check](Self::check). A deserialized plan does not know the states of a host's aggregate,
    /// so split such a plan before it is sent.
    pub fn split_aggregate(&self, states: &str) -> Result<SplitPlan> {
        self.check()?;
        let chain = std::iter::successors(Some(self), |node| node.inputs.iter().exactly_one().ok());
        let is_whole = |aggregate: &Aggregate| aggregate.phase == Phase::Whole;
        let aggregates = chain.enumerate().filter_map(|(depth, node)| match &node.operator {
            Operator::Aggregate(it) if it.aggregates.iter().all(is_whole) => {
                Some((depth, node, it))
            }
            _ => None,
        });
        let none = || Error::bind("the plan has no aggregate to split above its joins and unions");
        let (depth, node, aggregation) = aggregates.last().ok_or_else(none)?;
        if node.has_window_or_sets() {
            let message = "an aggregate of a window or of grouping sets cannot be split";
            return Err(Error::bind(message));
        }

        let (input, mut ids) =
            (&node.inputs[0], (self.greatest_id()..=u32::MAX).skip(1).map(ColumnId));
        if ids.size_hint().0 < 2 * aggregation.aggregates.len() {
            return Err(Error::bind("the plan's column ids leave none above them for its states"));
        }
        let distinct = aggregation.aggregates.iter().filter(|aggregate| aggregate.distinct);
        let keys = aggregation.keys.iter().copied().chain(distinct.flat_map(Aggregate::inputs));
        let keys = keys.unique().collect_vec();
        let given = |id: &ColumnId| input.output.iter().find(|output| output.column.id == *id);
        let mut columns = keys.iter().filter_map(given).cloned().collect_vec();

        let (mut partials, mut merges, mut finals) = (Vec::new(), Vec::new(), Vec::new());
        for (whole, (state, merged)) in aggregation.aggregates.iter().zip((&mut ids).tuples()) {
            if whole.distinct {
                finals.push(whole.clone());
                continue;
            }
            let types = whole.arguments.iter().filter_map(given);
            let types = types.map(|argument| argument.column.data_type.clone()).collect_vec();
            let (_, data_type) = Phase::Partial.signature(&whole.function, &types)?;
            let state = Column::new(state, whole.column.name.clone(), data_type);
            let of_states = |column, phase| Aggregate {
                phase,
                ..Aggregate::new(column, whole.function.clone(), [state.id])
            };
            merges.push(of_states(state.with_id(merged), Phase::Merge(types.clone())));
            finals.push(of_states(whole.column.clone(), Phase::Final(types)));
            partials.push(Aggregate {
                column: state.clone(),
                phase: Phase::Partial,
                ..whole.clone()
            });
            columns.push(state.into());
        }

        // The columns of a table need names that differ.
        let names = columns.iter().map(|it| it.column.name.to_ascii_lowercase()).counts();
        for (position, Output { column, .. }) in columns.iter_mut().enumerate() {
            if names[&column.name.to_ascii_lowercase()] > 1 {
                column.name = format!("{}#{position}", column.name).into();
            }
        }
        let group = |keys: &[ColumnId], aggregates, input: &Self, output| {
            let operator = Operator::Aggregate(Aggregation::new(keys.to_vec(), aggregates));
            Self::new(operator, vec![input.clone()], output, node.estimated_rows)
        };
        let scan = scan_of(states, &columns, node.estimated_rows);
        let merged = merges
            .iter()
            .zip(&columns[keys.len()..])
            .map(|(merge, state)| state.column.with_id(merge.column.id).into());
        let merged = scan.output[..keys.len()].iter().cloned().chain(merged).collect();

        let mut finish = self.clone();
        let cut = (0..depth).fold(&mut finish, |node, _| &mut node.inputs[0]);
        *cut = group(&aggregation.keys, finals, &scan, node.output.clone());
        Ok(SplitPlan {
            partial: group(&keys, partials, input, columns),
            merge: group(&keys, merges, &scan, merged),
            finish,
            keys: aggregation.keys.len(),
        })
    }

    /// Those give other rows for a share of their input than for the whole.
    fn has_window_or_sets(&self) -> bool {
        matches!(self.operator, Operator::Window(_) | Operator::Expand(_))
            || self.inputs.iter().any(Self::has_window_or_sets)
    }

    fn greatest_id(&self) -> u32 {
        let ids = self.output.iter().map(|it| it.column.id).chain(self.operator.defined_ids());
        let below = self.inputs.iter().map(Self::greatest_id);
        ids.map(|id| id.0).chain(below).max().unwrap_or(0)
    }
}

fn scan_of(name: &str, columns: &[Output], rows: f64) -> PhysicalPlan {
    let fields =
        columns.iter().map(|it| Field::new(&*it.column.name, it.column.data_type.clone(), true));
    let table = TableDefinition::new(name, Arc::new(Schema::new(fields.collect_vec())));
    let scan =
        Scan::new(Arc::new(table), columns.iter().map(|it| it.column.clone()).zip(0..).collect());
    let output = columns.iter().map(|Output { column, dictionary }| Output {
        column: column.clone(),
        dictionary: dictionary.map(|_| DictionaryId(column.id)),
    });
    PhysicalPlan::new(Operator::Scan(scan), Vec::new(), output.collect(), rows)
}
