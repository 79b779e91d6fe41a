//! The ways into a session that take SQL.

use sigla_planner::{Statement, sql};

use super::plans::PlanCache;
use super::prepared::{self, Prepared};
use super::settings::Settings;
use super::{QueryResult, ResultStream, Session};
use crate::{Error, Input, Result};

impl Session {
    /// Runs one statement. One such as `INSERT` or `SET` gives a result with no columns.
    ///
    /// For a script of several, see [`split`](crate::script::split).
    pub fn execute(&mut self, sql: &str) -> Result<QueryResult> {
        let Settings { options, controls, .. } = &self.settings;
        let leash = &controls.start();
        leash.check()?;
        let probes = options.enable_short_circuit && options.short_circuit_max_keys > 0;
        let shape = if probes && !controls.profiling { sql::shape(sql) } else { None };
        if let Some((shape, values)) = &shape
            && let Some(result) = self.shapes.run(shape, values)?
        {
            return Ok(result);
        }
        let snapshot = self.database.snapshot();
        let bound = sql::bind(sql, &snapshot)?;
        if !bound.parameters.is_empty() {
            return Err(prepared::wrong_count(bound.parameters.len(), 0));
        }
        match bound.statement {
            Statement::Query(query) => {
                let plan = sigla_planner::plan(query, &snapshot, options)?;
                if let Some((shape, _)) = shape {
                    self.shapes.learn(shape, &plan, &snapshot, options);
                }
                self.query(plan, &snapshot, leash)
            }
            Statement::Set { name, value } => {
                drop(snapshot);
                self.set(&name, value).map(|()| QueryResult::empty(None))
            }
            other => self.run(&snapshot, leash, &PlanCache::default()).statement(&other),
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
