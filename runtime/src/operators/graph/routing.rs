//! Runtime filter pushdown: how far below its operator a filter may be tested.
//!
//! A filter is tested as low as it can be, which is mostly in a scan. It passes an operator only
//! where dropping rows below that changes nothing but rows which the filter would drop above it.
//!
//! | Passes | Keys | Predicate | Emptiness | Cutoff |
//! |---|---|---|---|---|
//! | Filter, unnest, decode | yes | yes | yes | yes |
//! | Project | as a column | as a column | yes | through a mapped expression too |
//! | Union | yes | yes | | yes |
//! | Limit, sort | | | yes | |
//! | Aggregate, window | as a key | | unless it has one group | an aggregate tests it itself |
//! | Join, to the probe side | yes | if that drives it | if that drives it | if that drives it |
//! | Join, to the build side | but for `IN` | if inner | if it needs a match | |

use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::logical::{JoinKind, Window};
use sigla_planner::physical::{Aggregation, Join, Operator, Output};

use super::FilterId;
use crate::exec::StageId;
use crate::operators::filter::FilterColumn;

/// The way from an operator's runtime filter to some columns below it.
#[derive(Clone)]
pub(in crate::operators) struct Route {
    pub filter: FilterId,
    pub columns: Vec<FilterColumn>,
    pub(super) origin: Origin,
}

/// What a runtime filter tests, and the stage that gives it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// It drops every NULL, so it may also drop rows that an outer join would then pad.
    Keys(StageId),
    Predicate(StageId),
    /// It has no columns, and drops all rows or none. It passes only operators that then give no row
    /// either, since one that saw just some of its rows could fail on them.
    Emptiness(StageId),
    /// It stays within its own stage, and works with just the first of its columns too.
    Cutoff,
}

impl Route {
    pub(super) fn new(
        filter: FilterId,
        columns: impl IntoIterator<Item = ColumnId>,
        origin: Origin,
    ) -> Self {
        Self { filter, columns: columns.into_iter().map_into().collect(), origin }
    }

    /// What is left of it with each column replaced, as far as `below` has one for it.
    fn replaced(&self, below: impl Fn(&FilterColumn) -> Option<FilterColumn>) -> Option<Self> {
        let columns = self.columns.iter().map_while(below).collect_vec();
        let needed = if self.origin == Origin::Cutoff { 1 } else { self.columns.len() };
        (columns.len() >= needed).then_some(Self { columns, ..*self })
    }

    /// The same below an operator that gives each column under another id, or not at all.
    fn renamed(&self, below: impl Fn(ColumnId) -> Option<ColumnId>) -> Option<Self> {
        self.replaced(|it| Some(FilterColumn { id: below(it.id)?, mapping: it.mapping.clone() }))
    }

    /// The same below a projection. A cutoff goes on through one mapped expression for each key.
    fn projected<'a>(&self, expr_of: impl Fn(ColumnId) -> Option<&'a Expr>) -> Option<Self> {
        let is_mapping = |expr: &Expr| {
            let is_fixed = || !expr.any(&mut |it| matches!(it.op, Op::Parameter(_)));
            self.origin == Origin::Cutoff
                && expr.op == Op::Mapped
                && expr.is_movable()
                && is_fixed()
        };
        self.replaced(|column| match (expr_of(column.id)?, column.mapping.clone()) {
            (expr, None) if is_mapping(expr) => {
                Some(FilterColumn { id: expr.only_column()?, mapping: Some(expr.clone()) })
            }
            (expr, mapping) => Some(FilterColumn { id: expr.as_column()?, mapping }),
        })
    }

    fn is_of_keys(&self) -> bool {
        matches!(self.origin, Origin::Keys(_))
    }

    fn is_of_emptiness(&self) -> bool {
        matches!(self.origin, Origin::Emptiness(_))
    }
}

/// Those that an operator tests itself.
pub(super) fn tested_by(operator: &Operator, output: &[Output], routes: &[Route]) -> Vec<Route> {
    let (routes, given) = (routes.iter(), |id| position(output, id).map(|_| id));
    match operator {
        Operator::Scan(scan) => {
            let read = |id| scan.columns.iter().any(|(it, _)| it.id == id).then_some(id);
            routes.filter_map(|it| it.renamed(read)).collect()
        }
        Operator::WithScan(_) => routes.filter_map(|it| it.renamed(given)).collect(),
        Operator::Aggregate(_) => routes
            .filter(|it| it.origin == Origin::Cutoff)
            .filter_map(|it| it.renamed(given))
            .update(|it| it.columns.truncate(1))
            .collect(),
        _ => Vec::new(),
    }
}

/// Those that pass an operator other than a join, to its input with the columns `input`.
pub(super) fn below(
    operator: &Operator,
    output: &[Output],
    input: &[Output],
    routes: &[Route],
) -> Vec<Route> {
    match operator {
        Operator::Filter(_) | Operator::Unnest(_) | Operator::Decode(_) => routes.to_vec(),
        Operator::Project(exprs) => {
            let expr_of = |id| exprs.get(position(output, id)?);
            routes.iter().filter_map(|it| it.projected(expr_of)).collect()
        }
        Operator::Union => {
            let below = |id| Some(input[position(output, id)?].column.id);
            let routes = routes.iter().filter(|it| !it.is_of_emptiness());
            routes.filter_map(|it| it.renamed(below)).collect()
        }
        Operator::Limit(_) | Operator::Sort(_) => emptiness(routes).collect(),
        // It gives a row even if it has none.
        Operator::Aggregate(Aggregation { keys, .. }) if keys.is_empty() => Vec::new(),
        Operator::Aggregate(Aggregation { keys, .. })
        | Operator::Window(Window { partition_by: keys, .. }) => {
            let of_keys = routes.iter().filter(|it| it.is_of_keys());
            let below = of_keys.filter_map(|it| it.renamed(|id| keys.contains(&id).then_some(id)));
            below.chain(emptiness(routes)).collect()
        }
        _ => Vec::new(),
    }
}

/// Those that pass a join to its build side.
pub(super) fn to_build_side(join: &Join, routes: &[Route]) -> Vec<Route> {
    // Dropping a build row can only turn a row that a filter would discard into one with NULL keys,
    // which it discards too. But `IN` looks at all build rows, and a cutoff may keep NULLs.
    let of_keys =
        routes.iter().filter(|it| it.is_of_keys() && !matches!(join.kind, JoinKind::In(_)));
    let through_keys = of_keys.clone().cartesian_product(&join.keys).filter_map(|(route, key)| {
        route.renamed(|id| (id == key.left && !key.null_safe).then_some(key.right))
    });
    let predicates = routes.iter().filter(|it| matches!(it.origin, Origin::Predicate(_)));
    let own = of_keys.chain(predicates.filter(|_| join.kind == JoinKind::Inner)).cloned();
    let emptiness = emptiness(routes).filter(|_| join.kind.needs_right_row());
    through_keys.chain(own).chain(emptiness).collect()
}

/// Those that pass a join to its probe side.
pub(super) fn to_probe_side(join: &Join, mut routes: Vec<Route>) -> Vec<Route> {
    routes.retain(|it| it.is_of_keys() || join.kind.is_driven_by_left());
    routes
}

fn emptiness(routes: &[Route]) -> impl Iterator<Item = Route> {
    routes.iter().filter(|it| it.is_of_emptiness()).cloned()
}

fn position(output: &[Output], id: ColumnId) -> Option<usize> {
    output.iter().position(|it| it.column.id == id)
}
