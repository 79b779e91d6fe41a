//! Carries out one bound statement.

use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use itertools::Itertools;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Options, Scalar, Statement};

use super::plans::PlanCache;
use super::result::QueryResult;
use super::settings::Settings;
use super::show;
use crate::api::execution::Launch;
use crate::api::scope::Scope;
use crate::api::stream::ResultStream;
use crate::exec::Control;
use crate::operators::Graph;
use crate::{Database, Input, Result};

/// One run of one statement.
pub(super) struct Run<'a> {
    pub database: &'a Database,
    /// The one that the statement was bound in.
    pub scope: &'a Arc<Scope>,
    pub settings: &'a Settings,
    pub control: &'a Control,
    pub parameters: &'a [Scalar],
    pub plans: &'a PlanCache,
}

impl<'a> Run<'a> {
    /// One with no parameters, under the scope's control.
    pub fn new(
        database: &'a Database,
        settings: &'a Settings,
        scope: &'a Arc<Scope>,
        plans: &'a PlanCache,
    ) -> Self {
        Self { database, scope, settings, control: scope.control(), parameters: &[], plans }
    }

    pub fn statement(&self, statement: &Statement) -> Result<QueryResult> {
        self.control.check()?;
        match statement {
            Statement::Query(query) => self.query(query),
            Statement::Explain { plan, verbose } => {
                let options = &self.settings.options;
                let text = sigla_planner::explain(plan.clone(), &**self.scope, options, *verbose);
                show::plan(&self.scope.planned(text)?)
            }
            Statement::Analyze(query) => {
                let result = Run { control: &self.control.profiled(), ..*self }.query(query)?;
                show::plan(&result.profile.iter().join(""))
            }
            Statement::Copy { source, path, options } => {
                self.copy(source, Path::new(path), options).map(|()| QueryResult::empty(None))
            }
            Statement::Describe(table) => show::columns(table),
            Statement::ShowTables => show::tables(self.database),
            Statement::ShowDictionaries => show::dictionaries(self.database, self.control),
            other => self.write(other).map(QueryResult::empty),
        }
    }

    fn query(&self, query: &LogicalPlan) -> Result<QueryResult> {
        self.result(self.planned(query, &self.settings.options)?)
    }

    pub fn planned(&self, query: &LogicalPlan, options: &Options) -> Result<Arc<Graph>> {
        let plan =
            || self.scope.planned(sigla_planner::plan(query.clone(), &**self.scope, options));
        self.plans.graph(&self.scope.snapshot, || Ok(self.graph(plan()?)))
    }

    pub fn graph(&self, plan: PhysicalPlan) -> Arc<Graph> {
        Graph::new(plan, self.control.is_profiling())
    }

    /// The whole result. It counts against the memory budget until it is complete.
    pub fn result(&self, graph: Arc<Graph>) -> Result<QueryResult> {
        let mut rows = self.launch(graph, Vec::new(), true);
        let batches: Vec<RecordBatch> = rows.by_ref().collect::<Result<_>>()?;
        Ok(QueryResult { profile: rows.profile(), ..QueryResult::new(rows.schema(), batches) })
    }

    pub fn stream(&self, graph: Arc<Graph>, inputs: Vec<Input>) -> ResultStream {
        self.launch(graph, inputs, false)
    }

    fn launch(&self, graph: Arc<Graph>, inputs: Vec<Input>, is_collected: bool) -> ResultStream {
        let (config, tables) = (&*self.database.config, self.scope.clone());
        let (parameters, control) = (self.parameters.to_vec(), self.control.clone());
        ResultStream(
            Launch { config, tables, inputs, parameters, control, is_collected }.start(graph),
        )
    }
}
