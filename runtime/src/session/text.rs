//! The ways into a session that take SQL.

use std::sync::Arc;

use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Statement, sql};

use super::plans::PlanCache;
use super::prepared::{self, Prepared};
use super::settings::Settings;
use super::{QueryResult, ResultStream, Session};
use crate::control::Leash;
use crate::database::Snapshot;
use crate::exec::Execution;
use crate::host::Hosted;
use crate::{Error, Input, Result};

/// What [`Session::execute_streaming`] gives.
#[derive(Debug)]
pub enum Outcome {
    /// The statement has run to its end.
    Whole(QueryResult),
    /// The query runs as this is read.
    Stream(Box<ResultStream>),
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
        self.run_text(sql, |session, plan, snapshot, leash| session.query(plan, &snapshot, leash))
    }

    /// [`execute`](Self::execute), for a shell or a server that passes rows on as they come: a query
    /// is only started, as by [`stream`](Self::stream), unless its answer is at hand.
    pub fn execute_streaming(&mut self, sql: &str) -> Result<Outcome> {
        self.run_text(sql, |session, plan, snapshot, leash| {
            let config = session.database.config.clone();
            let tables = Box::new(Hosted::new(snapshot.into_owned(), Vec::new(), &config)?);
            let execution = Execution::new(Arc::new(plan), tables, config, leash.clone());
            Ok(Outcome::Stream(Box::new(ResultStream(execution))))
        })
    }

    /// Runs a statement, but leaves a query's plan to `query`.
    fn run_text<T: From<QueryResult>>(
        &mut self,
        sql: &str,
        query: impl FnOnce(&Self, PhysicalPlan, Snapshot<'_>, &Leash) -> Result<T>,
    ) -> Result<T> {
        let Settings { options, controls, .. } = &self.settings;
        let leash = &controls.start();
        leash.check()?;
        let probes = options.enable_short_circuit && options.short_circuit_max_keys > 0;
        let shape = if probes && !controls.profiling { sql::shape(sql) } else { None };
        if let Some((shape, values)) = &shape
            && let Some(result) = self.shapes.run(shape, values)?
        {
            return Ok(result.into());
        }
        let snapshot = self.database.snapshot();
        let bound = sql::bind(sql, &snapshot)?;
        if !bound.parameters.is_empty() {
            return Err(prepared::wrong_count(bound.parameters.len(), 0));
        }
        match bound.statement {
            Statement::Query(logical) => {
                let plan = sigla_planner::plan(logical, &snapshot, options)?;
                if let Some((shape, _)) = shape {
                    self.shapes.learn(shape, &plan, &snapshot, options);
                }
                query(self, plan, snapshot, leash)
            }
            Statement::Set { name, value } => {
                drop(snapshot);
                self.set(&name, value).map(|()| QueryResult::empty(None).into())
            }
            other => {
                self.run(&snapshot, leash, &PlanCache::default()).statement(&other).map(T::from)
            }
        }
    }

    /// Starts a query whose rows are computed as they are read. It may name `inputs` as tables.
    pub fn stream(&self, sql: &str, inputs: Vec<Input>) -> Result<ResultStream> {
        self.start(inputs, |tables| match sql::bind(sql, tables)? {
            bound if !bound.parameters.is_empty() => {
                Err(prepared::wrong_count(bound.parameters.len(), 0))
            }
            sql::Bound { statement: Statement::Query(query), .. } => {
                Ok(sigla_planner::plan(query, tables, &self.settings.options)?)
            }
            _ => Err(Error::bind("only a query can be streamed")),
        })
    }

    /// Binds one statement, to run it later with values for its parameters.
    pub fn prepare(&self, sql: &str) -> Result<Prepared> {
        Prepared::new(self.database.clone(), self.settings.clone(), sql)
    }
}
