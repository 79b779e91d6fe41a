//! Physical plans that are checked once, and run many times.

use std::fmt;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use sigla_planner::physical::PhysicalPlan;

use super::plans::PlanCache;
use super::run::Run;
use super::settings::Settings;
use crate::operators::Graph;
use crate::{Database, Input, Result, ResultStream};

/// A physical plan that is ready to run, from [`Session::prepare_physical`](crate::Session::prepare_physical).
/// Threads may share one.
///
/// It keeps the settings that its session had. Each run sees the tables as they are then, and takes
/// new inputs with the names and columns that the plan scans.
pub struct PreparedPlan {
    database: Database,
    settings: Settings,
    graph: Arc<Graph>,
}

impl PreparedPlan {
    pub(super) fn new(database: Database, settings: Settings, plan: PhysicalPlan) -> Result<Self> {
        let plan = sigla_planner::resolve(plan, &*database.scope(&[], &settings.controls)?)?;
        Ok(Self { database, graph: Graph::new(plan, settings.controls.profiling), settings })
    }

    /// The result's columns.
    pub fn schema(&self) -> SchemaRef {
        self.graph.schema.clone()
    }

    /// Starts a run, whose rows are computed as they are read.
    pub fn stream(&self, inputs: Vec<Input>) -> Result<ResultStream> {
        let (database, settings) = (&self.database, &self.settings);
        let (scope, control, plans) = (
            &database.scope(&inputs, &settings.controls)?,
            &settings.controls.start(),
            &PlanCache::default(),
        );
        Ok(Run { database, scope, settings, control, parameters: &[], plans }
            .stream(self.graph.clone(), inputs))
    }
}

impl fmt::Debug for PreparedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedPlan").field("schema", &self.graph.schema).finish_non_exhaustive()
    }
}
