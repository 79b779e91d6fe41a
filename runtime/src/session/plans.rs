//! Keeping a plan for as long as the tables bear it out.

use std::sync::Arc;

use parking_lot::Mutex;
use sigla_planner::Options;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;

use crate::Result;
use crate::database::{Assumption, Snapshot};

/// A prepared statement's last plan, and what that took for granted.
#[derive(Debug, Default)]
pub(super) struct PlanCache(Mutex<Option<Arc<Planned>>>);

#[derive(Debug)]
struct Planned {
    plan: Arc<PhysicalPlan>,
    assumptions: Vec<Assumption>,
}

impl PlanCache {
    /// The plan for `query`, which is the same at every call.
    pub fn plan(
        &self,
        query: &LogicalPlan,
        snapshot: &Snapshot<'_>,
        options: &Options,
    ) -> Result<Arc<PhysicalPlan>> {
        let last = self.0.lock().clone();
        if let Some(last) = last.filter(|last| snapshot.upholds(&last.assumptions)) {
            return Ok(last.plan.clone());
        }
        let plan = Arc::new(sigla_planner::plan(query.clone(), snapshot, options)?);
        let planned = Planned { plan: plan.clone(), assumptions: snapshot.take_assumptions() };
        *self.0.lock() = Some(Arc::new(planned));
        Ok(plan)
    }
}
