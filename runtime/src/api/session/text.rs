//! The ways into a session that take SQL.

use std::sync::Arc;

use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Statement, sql};

use super::plans::PlanCache;
use super::prepared::{self, Prepared};
use super::run::Run;
use super::settings::Settings;
use super::{QueryResult, Session};
use crate::api::scope::Scope;
use crate::operators::Graph;
use crate::{Error, Input, Result, ResultStream};

/// What [`Session::execute_streaming`] gives.
#[derive(Debug)]
pub enum Outcome {
    /// The statement has run to its end.
    Whole(QueryResult),
    /// The query runs as this is read.
    Stream(ResultStream),
}

impl From<QueryResult> for Outcome {
    fn from(result: QueryResult) -> Self {
        Self::Whole(result)
    }
}

impl Session {
    /// Runs one statement. One such as `INSERT` or `SET` gives a result with no columns.
    ///
    /// For a script of several, see [`split`](crate::script::split).
    pub fn execute(&mut self, sql: &str) -> Result<QueryResult> {
        self.run_text(sql, |run, graph| run.result(graph))
    }

    /// [`execute`](Self::execute), for a shell or a server that passes rows on as they come: a query
    /// is only started, as by [`stream`](Self::stream), unless its answer is at hand.
    pub fn execute_streaming(&mut self, sql: &str) -> Result<Outcome> {
        self.run_text(sql, |run, graph| Ok(Outcome::Stream(run.stream(graph, Vec::new()))))
    }

    /// Runs a statement, but leaves a query's plan to `query`.
    fn run_text<T: From<QueryResult>>(
        &mut self,
        sql: &str,
        query: impl FnOnce(&Run<'_>, Arc<Graph>) -> Result<T>,
    ) -> Result<T> {
        let Settings { options, controls, .. } = &self.settings;
        let control = controls.start();
        control.check()?;
        let probes = options.enable_short_circuit && options.short_circuit_max_keys > 0;
        let shape = if probes && !controls.profiling { sql::shape(sql) } else { None };
        if let Some((shape, values)) = &shape
            && let Some(result) = self.point_plans.run(shape, values, &control)?
        {
            return Ok(result.into());
        }
        let scope = self.settings.scope_at(None, control, &self.database, &[])?;
        let plans = PlanCache::default();
        let bound = scope.planned(sql::bind(sql, &*scope))?;
        if !bound.parameters.is_empty() {
            return Err(prepared::wrong_count(bound.parameters.len(), 0));
        }
        match bound.statement {
            Statement::Query(logical) => {
                let plan = scope.planned(sigla_planner::plan(logical, &*scope, options))?;
                if let Some((shape, _)) = shape.filter(|_| scope.has_only_tables()) {
                    self.point_plans.learn(shape, &plan, &scope, options);
                }
                let run = self.run(&scope, &plans);
                query(&run, run.graph(plan))
            }
            Statement::Set { name, value } => {
                drop(scope);
                let setting_changed = Some(self.settings.set(&self.database, &name, &value)?);
                Ok(QueryResult { setting_changed, ..QueryResult::empty(None) }.into())
            }
            other => self.run(&scope, &plans).statement(&other).map(T::from),
        }
    }

    /// Starts a query whose rows are computed as they are read. It may name `inputs` as tables.
    pub fn stream(&self, sql: &str, inputs: Vec<Input>) -> Result<ResultStream> {
        self.start(inputs, |scope| {
            scope.planned(sigla_planner::plan(query_of(sql, scope)?, scope, &self.settings.options))
        })
    }

    /// The physical plan of a query. The inputs only lend their names, columns and estimates, and are
    /// not read.
    pub fn plan(&self, sql: &str, inputs: &[Input]) -> Result<PhysicalPlan> {
        let scope = self.settings.scope(&self.database, inputs)?;
        self.optimize_in(query_of(sql, &scope)?, &scope)
    }

    /// Binds one statement, to run it later with values for its parameters.
    pub fn prepare(&self, sql: &str) -> Result<Prepared> {
        self.prepare_with_inputs(sql, &[])
    }

    /// [`prepare`](Self::prepare) for a query that is then [streamed](Prepared::stream) with inputs like
    /// these. They are not read.
    pub fn prepare_with_inputs(&self, sql: &str, inputs: &[Input]) -> Result<Prepared> {
        Prepared::new(self.database.clone(), self.settings.clone(), sql, inputs)
    }
}

pub(super) fn query_of(sql: &str, scope: &Scope) -> Result<LogicalPlan> {
    let bound = scope.planned(sql::bind(sql, scope))?;
    match bound.statement {
        _ if !bound.parameters.is_empty() => Err(prepared::wrong_count(bound.parameters.len(), 0)),
        Statement::Query(query) => Ok(query),
        _ => Err(only_queries()),
    }
}

pub(super) fn only_queries() -> Error {
    Error::bind("only a query can be streamed")
}
