//! Keeping a plan for as long as the tables bear it out.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::api::database::{Assumption, Snapshot};
use crate::operators::Graph;

/// A prepared statement's last plan, and what that took for granted.
#[derive(Default)]
pub(super) struct PlanCache(Mutex<Option<Arc<Planned>>>);

struct Planned {
    graph: Arc<Graph>,
    assumptions: Vec<Assumption>,
}

impl PlanCache {
    /// `plan` plans the same query at every call.
    pub fn graph(
        &self,
        snapshot: &Snapshot,
        plan: impl FnOnce() -> Result<Arc<Graph>>,
    ) -> Result<Arc<Graph>> {
        let last = self.0.lock().clone();
        if let Some(last) = last.filter(|last| snapshot.upholds(&last.assumptions)) {
            return Ok(last.graph.clone());
        }
        let graph = plan()?;
        *self.0.lock() = Some(Arc::new(Planned {
            graph: graph.clone(),
            assumptions: snapshot.take_assumptions(),
        }));
        Ok(graph)
    }
}

impl fmt::Debug for PlanCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlanCache").finish_non_exhaustive()
    }
}
