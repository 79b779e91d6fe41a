//! The plans of a session's point queries, by their text apart from the key.
//!
//! Parsing alone takes many times as long as finding a row.

use std::sync::Arc;

use hashbrown::HashMap;
use sigla_planner::physical::{Operator, PhysicalPlan};
use sigla_planner::{Options, Scalar, Statement, sql};

use super::QueryResult;
use super::point::PointQuery;
use crate::Result;
use crate::database::Snapshot;

/// Past this many, all are forgotten. One that is still in use is soon back.
const MOST_SHAPES: usize = 256;

/// A shape has no plan if it does more than select columns by one key.
#[derive(Clone, Debug, Default)]
pub(super) struct Shapes(HashMap<String, Option<Arc<PointQuery>>>);

impl Shapes {
    /// The query's result, unless the general path has to decide.
    pub fn run(&self, shape: &str, values: &[Scalar]) -> Result<Option<QueryResult>> {
        self.0.get(shape).and_then(Option::as_ref).map_or(Ok(None), |query| query.result(values))
    }

    /// Takes note of a query that has been planned as `plan`.
    pub fn learn(
        &mut self,
        shape: String,
        plan: &PhysicalPlan,
        snapshot: &Snapshot<'_>,
        options: &Options,
    ) {
        let is_known = self
            .0
            .get(&shape)
            .is_some_and(|query| query.as_ref().is_none_or(|query| !query.is_retired()));
        if is_known || !probes(plan) {
            return;
        }
        if self.0.len() >= MOST_SHAPES {
            self.0.clear();
        }
        let query = point_query(&shape, snapshot, options);
        self.0.insert(shape, query.map(Arc::new));
    }
}

fn probes(plan: &PhysicalPlan) -> bool {
    matches!(plan.operator, Operator::KeyProbe { .. }) || plan.inputs.iter().any(probes)
}

fn point_query(shape: &str, snapshot: &Snapshot<'_>, options: &Options) -> Option<PointQuery> {
    let bound = sql::bind(shape, snapshot).ok()?;
    let Statement::Query(query) = bound.statement else { return None };
    PointQuery::of(
        &sigla_planner::plan(query, snapshot, options).ok()?,
        &bound.parameters,
        snapshot,
    )
}
