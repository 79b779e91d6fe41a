//! Splits an aggregate into a part below some joins and a part above them.
//!
//! A count becomes a sum of counts, and a minimum a minimum of minima. Sums and averages pass states,
//! which cannot overflow, as a group's own sum could where the whole does not.

use arrow_schema::DataType;
use hashbrown::HashMap;
use itertools::Itertools;

use super::Place;
use crate::expr::{Expr, Op};
use crate::function::AggregateFunction::{self, AnyValue, Avg, Count, Max, Min, Sum, WrappingSum};
use crate::logical::{Aggregate, LogicalPlan, Phase, passed_on};
use crate::optimizer::context::Context;
use crate::optimizer::side::Side;
use crate::{Column, ColumnId, ColumnSet, types};

/// What a group costs in the joins above, in rows. It has partial results to carry through them and to
/// merge, and states are wider than plain values.
const GROUP_COST: f64 = 2.0;
const GROUP_OF_STATES_COST: f64 = 5.0;

type Columns = Vec<(Column, Expr)>;

/// What moves into one input.
pub(super) struct Split {
    /// That input's keys, and the arguments of the aggregates that move, as expressions of its columns.
    keys: Columns,
    arguments: Columns,
    /// What is left to compute above the joins.
    above: Columns,
    moves: Vec<bool>,
    has_states: bool,
    is_padded: bool,
}

fn ignores_repeats(aggregate: &Aggregate) -> bool {
    aggregate.distinct || aggregate.function.picks_a_value()
}

fn can_move(aggregate: &Aggregate) -> bool {
    let is_known =
        matches!(aggregate.function, Count | Sum | Avg | WrappingSum | Min | Max | AnyValue);
    is_known && !aggregate.distinct
}

fn needs_states(aggregate: &Aggregate) -> bool {
    aggregate.phase != Phase::Whole
        || aggregate.function != Count && !aggregate.function.picks_a_value()
}

impl Split {
    /// Whether there could be one for some input.
    pub fn is_possible(node: &LogicalPlan) -> bool {
        let LogicalPlan::Aggregate { input, aggregates, .. } = node else { return false };
        aggregates.iter().all(|it| can_move(it) || ignores_repeats(it))
            && input.expressions().into_iter().all(Expr::is_deterministic)
    }

    pub fn new(node: &LogicalPlan, side: &LogicalPlan, place: &Place) -> Option<Self> {
        let LogicalPlan::Aggregate { input, keys, aggregates } = node else { return None };
        let columns: HashMap<_, _> = match &**input {
            LogicalPlan::Project { columns, .. } => {
                columns.iter().map(|it| (it.0.id, it.clone())).collect()
            }
            joins => joins.columns().iter().map(|it| (it.id, passed_on(it))).collect(),
        };
        let (own, own_ids) = (side.columns(), side.column_set());
        // An expression would meet rows that have no match, and would miss the NULLs of padding.
        let is_own = |id: ColumnId| {
            let expr = &columns[&id].1;
            let can_move = expr.as_column().is_some() || !place.is_padded && expr.is_movable();
            can_move && expr.reads_only(&|id| own_ids.contains(&id))
        };
        let moves = aggregates.iter().map(|it| {
            let misses_padding =
                place.is_padded && it.inputs().next().is_none() && needs_states(it);
            let moves = can_move(it) && it.inputs().all(is_own) && !misses_padding;
            (moves || ignores_repeats(it)).then_some(moves)
        });
        let moves: Vec<_> = moves.collect::<Option<_>>()?;
        let inputs = |moving: bool| {
            aggregates
                .iter()
                .zip(&moves)
                .filter(move |it| *it.1 == moving)
                .flat_map(|it| it.0.inputs())
        };

        let (mut early, mut above, mut read) = (Vec::new(), Vec::new(), place.joined_on.clone());
        for id in keys.iter().copied().chain(inputs(false)).unique() {
            let (column, expr) = columns[&id].clone();
            if is_own(id) && expr.as_column().is_none() && !expr.is_column_free() {
                above.push(passed_on(&column));
                early.push((column, expr));
            } else {
                read.extend(expr.columns());
                above.push((column, expr));
            }
        }
        early.extend(own.iter().filter(|it| read.contains(&it.id)).map(passed_on));
        let taken: ColumnSet = early.iter().map(|it| it.0.id).collect();
        let arguments = inputs(true).unique().filter(|id| !taken.contains(id));
        let arguments = arguments.map(|id| columns[&id].clone()).collect();
        // Such a column would be defined twice.
        let is_alias = |id: &ColumnId| columns[id].1.as_column() != Some(*id);
        if inputs(true)
            .filter(is_alias)
            .any(|id| !taken.contains(&id) && above.iter().any(|it| it.0.id == id))
        {
            return None;
        }
        let has_states =
            aggregates.iter().zip(&moves).any(|(it, moves)| *moves && needs_states(it));
        Some(Self { keys: early, arguments, above, moves, has_states, is_padded: place.is_padded })
    }

    pub fn keys(&self) -> impl Iterator<Item = &Expr> {
        self.keys.iter().map(|(_, expr)| expr)
    }

    /// Whether its groups can stand for their rows. With no key, there would be one even of no rows.
    pub fn has_keys(&self) -> bool {
        let suits = |it: &Expr| {
            types::is_comparable(&it.data_type) && !types::equal_values_can_differ(&it.data_type)
        };
        !self.keys.is_empty() && self.keys().all(suits)
    }

    /// How many times as much a group costs in the joins above as a row does.
    pub fn group_cost(&self) -> f64 {
        if self.has_states { GROUP_OF_STATES_COST } else { GROUP_COST }
    }

    /// Rewrites `node`, and has `again` look at both of the new aggregates.
    pub fn apply(
        mut self,
        node: LogicalPlan,
        path: &[Side],
        again: &dyn Fn(LogicalPlan) -> LogicalPlan,
        context: &Context,
    ) -> LogicalPlan {
        let mut results: Columns = node.columns().iter().map(passed_on).collect();
        let LogicalPlan::Aggregate { input, keys, mut aggregates } = node else { return node };
        let mut joins = match *input {
            LogicalPlan::Project { input, .. } => *input,
            joins => joins,
        };
        let (mut partials, first) = (Vec::new(), results.len() - aggregates.len());
        for (at, aggregate) in aggregates.iter_mut().enumerate() {
            if self.moves[at] {
                let (partial, result) = self.split(aggregate, context);
                partials.push(partial);
                results[first + at].1 = result;
            }
        }
        let side = path.iter().fold(&mut joins, |node, side| match (node, side) {
            (LogicalPlan::Join { left, .. }, Side::Left) => left,
            (LogicalPlan::Join { right, .. }, Side::Right) => right,
            (other, _) => other,
        });
        let early = self.keys.iter().map(|it| it.0.id).collect();
        let columns = [self.keys, self.arguments].concat();
        let input = Box::new(LogicalPlan::Project { input: Box::new(side.take()), columns });
        *side = again(LogicalPlan::Aggregate { input, keys: early, aggregates: partials });
        let input = Box::new(LogicalPlan::Project { input: Box::new(joins), columns: self.above });
        let input = Box::new(again(LogicalPlan::Aggregate { input, keys, aggregates }));
        LogicalPlan::Project { input, columns: results }
    }

    /// Makes `aggregate` the upper part. Gives the lower one, and the result in terms of the upper.
    fn split(&mut self, aggregate: &mut Aggregate, context: &Context) -> (Aggregate, Expr) {
        let Aggregate { column, function, phase, .. } = aggregate.clone();
        let of = |function: &AggregateFunction, column: &Column, input: &Column| {
            Aggregate::new(column.clone(), function.clone(), [input.id])
        };
        let or = |column: &Column, absent: i64| {
            Expr::from_parts(
                Op::Coalesce,
                vec![Expr::column(column), Expr::literal(absent)],
                DataType::Int64,
            )
        };
        let mut lower = aggregate.clone();
        let mut result = Expr::column(&column);
        if needs_states(aggregate) {
            let given = self.keys.iter().chain(&self.arguments);
            let type_of =
                |id: &ColumnId| Some(given.clone().find(|it| it.0.id == *id)?.0.data_type.clone());
            let types = phase.merged_types().map_or_else(
                || lower.arguments.iter().filter_map(type_of).collect(),
                <[_]>::to_vec,
            );
            lower.column = context.new_column("state", DataType::Struct(function.state(&types)));
            lower.phase = if phase.merged_types().is_some() {
                Phase::Merge(types.clone())
            } else {
                Phase::Partial
            };
            let phase =
                if phase.gives_states() { Phase::Merge(types) } else { Phase::Final(types) };
            *aggregate = Aggregate { phase, ..of(&function, &column, &lower.column) };
            if self.is_padded {
                let is_row = context.new_column("is_row", DataType::Boolean);
                let test = vec![Expr::column(&lower.column).is_null()];
                aggregate.filter = Some(is_row.id);
                self.above.push((is_row, Expr::from_parts(Op::Not, test, DataType::Boolean)));
            }
        } else if function == Count {
            lower.column = context.new_column("partial_count", DataType::Int64);
            let (mut counts, total) =
                (lower.column.clone(), context.new_column("total_count", DataType::Int64));
            if self.is_padded && lower.inputs().next().is_none() {
                counts = context.new_column("padded_count", DataType::Int64);
                self.above.push((counts.clone(), or(&lower.column, 1)));
            }
            (*aggregate, result) = (of(&Sum, &total, &counts), or(&total, 0));
        } else {
            lower.column = column.with_id(context.new_id());
            *aggregate = of(&function, &column, &lower.column);
        }
        self.above.push(passed_on(&lower.column));
        (lower, result)
    }
}
