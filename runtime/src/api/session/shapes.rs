//! The plans of a session's point queries, by their text apart from the key.
//!
//! Parsing alone takes many times as long as finding a row.

use std::sync::Arc;

use hashbrown::HashMap;
use sigla_planner::physical::{Operator, PhysicalPlan};
use sigla_planner::{Options, Scalar, Statement, sql};

use super::point::PointQuery;
use super::result::QueryResult;
use crate::Result;
use crate::api::scope::Scope;
use crate::exec::Control;

/// Past this many, all are forgotten. One that is still in use is soon back.
const MOST_SHAPES: usize = 256;

#[derive(Clone, Debug, Default)]
pub(super) struct Shapes(HashMap<String, Shape>);

#[derive(Clone, Debug)]
enum Shape {
    /// Planning it again with parameters pays only if it comes back.
    SeenOnce,
    Direct(Arc<PointQuery>),
    /// It does more than select columns by one key.
    General,
}

impl Shapes {
    /// The query's result, unless the general path has to decide.
    pub fn run(
        &self,
        shape: &str,
        values: &[Scalar],
        control: &Control,
    ) -> Result<Option<QueryResult>> {
        match self.0.get(shape) {
            Some(Shape::Direct(query)) => query.result(values, control),
            _ => Ok(None),
        }
    }

    /// Takes note of a query that has been planned as `plan`.
    pub fn learn(&mut self, shape: String, plan: &PhysicalPlan, scope: &Scope, options: &Options) {
        let learnt = match self.0.get(&shape) {
            Some(Shape::General) => return,
            Some(Shape::Direct(query)) if !query.is_retired() => return,
            _ if !probes(plan) => return,
            None => Shape::SeenOnce,
            Some(_) => point_query(&shape, scope, options)
                .map_or(Shape::General, |query| Shape::Direct(Arc::new(query))),
        };
        if self.0.len() >= MOST_SHAPES {
            self.0.clear();
        }
        self.0.insert(shape, learnt);
    }
}

fn probes(plan: &PhysicalPlan) -> bool {
    matches!(plan.operator, Operator::KeyProbe(_)) || plan.inputs.iter().any(probes)
}

fn point_query(shape: &str, scope: &Scope, options: &Options) -> Option<PointQuery> {
    let bound = sql::bind(shape, scope).ok()?;
    let Statement::Query(query) = bound.statement else { return None };
    PointQuery::of(
        &sigla_planner::plan(query, scope, options).ok()?,
        &bound.parameters,
        &scope.snapshot,
    )
}
