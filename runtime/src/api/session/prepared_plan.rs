//! Physical plans that are checked once, and run many times.

use std::fmt;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use sigla_planner::TableDefinition;
use sigla_planner::physical::{Operator, PhysicalPlan};

use super::plans::PlanCache;
use super::run::Run;
use super::settings::Settings;
use crate::api::scope::Scope;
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
    files: Vec<Arc<TableDefinition>>,
}

impl PreparedPlan {
    pub(super) fn new(database: Database, settings: Settings, plan: PhysicalPlan) -> Result<Self> {
        let plan = sigla_planner::resolve(plan, &*settings.scope(&database, &[])?)?;
        let files = files_of(&plan);
        Ok(Self { database, graph: Graph::new(plan, settings.controls.profiling), files, settings })
    }

    /// The result's columns.
    pub fn schema(&self) -> SchemaRef {
        self.graph.schema.clone()
    }

    /// Starts a run, whose rows are computed as they are read.
    pub fn stream(&self, inputs: Vec<Input>) -> Result<ResultStream> {
        let (database, settings) = (&self.database, &self.settings);
        let (scope, plans) = (&settings.scope(database, &inputs)?, &PlanCache::default());
        open_all(&self.files, scope)?;
        Ok(Run::new(database, settings, scope, plans).stream(self.graph.clone(), inputs))
    }
}

/// The files that a plan scans.
pub(super) fn files_of(plan: &PhysicalPlan) -> Vec<Arc<TableDefinition>> {
    let (mut nodes, mut files) = (vec![plan], Vec::new());
    while let Some(node) = nodes.pop() {
        if let Operator::Scan(scan) = &node.operator {
            files.extend(scan.table.files.is_some().then(|| scan.table.clone()));
        }
        nodes.extend(&node.inputs);
    }
    files
}

/// Opening files may take long, so it is not left to a step of the query.
pub(super) fn open_all(files: &[Arc<TableDefinition>], scope: &Scope) -> Result<()> {
    files.iter().try_for_each(|table| scope.outside(table).map(drop))
}

impl fmt::Debug for PreparedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PreparedPlan").field("schema", &self.graph.schema).finish_non_exhaustive()
    }
}
