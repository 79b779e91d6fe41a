//! Carries out one bound statement.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Scalar, Statement};

use super::plans::PlanCache;
use super::result::QueryResult;
use super::settings::Settings;
use super::show;
use crate::control::Leash;
use crate::database::Snapshot;
use crate::exec::Execution;
use crate::{Database, Result};

/// One run of one statement.
pub(super) struct Run<'a> {
    pub database: &'a Database,
    /// The one that the statement was bound in.
    pub snapshot: &'a Snapshot<'a>,
    pub settings: &'a Settings,
    pub leash: &'a Leash,
    pub parameters: &'a [Scalar],
    pub plans: &'a PlanCache,
}

impl<'a> Run<'a> {
    pub fn statement(&self, statement: &Statement) -> Result<QueryResult> {
        self.leash.check()?;
        match statement {
            Statement::Query(query) => self.query(query),
            Statement::Explain { plan, verbose } => {
                let options = &self.settings.options;
                show::plan(&sigla_planner::explain(plan.clone(), self.snapshot, options, *verbose)?)
            }
            Statement::Analyze(query) => {
                let result = Run { leash: &self.leash.profiled(), ..*self }.query(query)?;
                show::plan(&result.profile.iter().join(""))
            }
            Statement::Copy { source, path, options } => {
                self.copy(source, Path::new(path), options).map(|()| QueryResult::empty(None))
            }
            Statement::Describe(table) => show::columns(table),
            Statement::ShowTables => show::tables(self.database),
            Statement::ShowDictionaries => show::dictionaries(self.database),
            other => self.write(other).map(QueryResult::empty),
        }
    }

    fn query(&self, query: &LogicalPlan) -> Result<QueryResult> {
        self.result(self.plans.plan(query, self.snapshot, &self.settings.options)?)
    }

    pub fn result(&self, plan: Arc<PhysicalPlan>) -> Result<QueryResult> {
        let execution = self.execution(plan);
        let batches = execution.whole(&self.database.config.threads)?;
        Ok(QueryResult {
            profile: execution.profile(),
            ..QueryResult::new(execution.schema(), batches)
        })
    }

    pub fn execution(&self, plan: Arc<PhysicalPlan>) -> Execution<'a, &'a Snapshot<'a>> {
        Execution::new(plan, self.snapshot, self.database.config.clone(), self.leash.clone())
            .with_parameters(self.parameters)
    }
}
