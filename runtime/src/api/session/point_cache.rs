//! A plan cache for point queries that come as text, with their keys as literals.
//!
//! Parsing alone takes many times as long as finding a row. So a query is looked up by its shape: its
//! text with parameters in the place of its literals, which other engines call auto-parameterization.
//! The second time that a shape probes a key, it is planned with those parameters and kept.
//!
//! Clones of a session share the cache, since a driver may run each statement on a clone. No setting
//! changes what a kept plan answers.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::RwLock;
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
pub(super) struct PointPlanCache(Arc<RwLock<HashMap<String, Shape>>>);

#[derive(Clone, Debug)]
enum Shape {
    /// Planning it again with parameters pays only if it comes back.
    SeenOnce,
    Direct(Arc<PointQuery>),
    /// It does more than select columns by one key.
    General,
}

impl PointPlanCache {
    /// The query's result, unless the general path has to decide.
    pub fn run(
        &self,
        shape: &str,
        values: &[Scalar],
        control: &Control,
    ) -> Result<Option<QueryResult>> {
        match self.get(shape) {
            Some(Shape::Direct(query)) => query.result(values, control),
            _ => Ok(None),
        }
    }

    /// Takes note of a query that has been planned as `plan`.
    pub fn learn(&self, shape: String, plan: &PhysicalPlan, scope: &Scope, options: &Options) {
        let learnt = match self.get(&shape) {
            Some(Shape::General) => return,
            Some(Shape::Direct(query)) if !query.is_retired() => return,
            _ if !probes(plan) => return,
            None => Shape::SeenOnce,
            Some(_) => point_query(&shape, scope, options)
                .map_or(Shape::General, |query| Shape::Direct(Arc::new(query))),
        };
        let mut shapes = self.0.write();
        if shapes.len() >= MOST_SHAPES {
            shapes.clear();
        }
        shapes.insert(shape, learnt);
    }

    /// A copy, so that the lock is not held while a query is planned or run.
    fn get(&self, shape: &str) -> Option<Shape> {
        self.0.read().get(shape).cloned()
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

#[cfg(test)]
mod tests {
    use super::Shape;
    use crate::Database;

    #[test]
    fn what_a_clone_learns_serves_its_session() {
        let mut session = Database::new().unwrap().session();
        session.execute("CREATE TABLE t (id BIGINT PRIMARY KEY, n BIGINT)").unwrap();
        for id in 0..2 {
            session.clone().execute(&format!("SELECT n FROM t WHERE id = {id}")).unwrap();
        }
        let shapes = session.point_plans.0.read();
        assert!(matches!(Vec::from_iter(shapes.values())[..], [Shape::Direct(_)]));
    }
}
