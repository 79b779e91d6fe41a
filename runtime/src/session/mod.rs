//! Runs statements under one caller's settings.

mod point;
mod prepared;
mod result;
mod run;
mod settings;
mod show;

use sigla_planner::logical::LogicalPlan;
use sigla_planner::{Options, Statement, sql};

pub use self::prepared::Prepared;
pub use self::result::QueryResult;
use self::run::{PlanCache, Run};
use crate::database::Snapshot;
use crate::{Database, Result};

/// Runs statements on a database, and holds the settings that `SET` changes.
#[derive(Clone, Debug)]
pub struct Session {
    database: Database,
    options: Options,
}

impl Database {
    /// A session with the default settings. It is cheap, and each thread can have its own.
    pub fn session(&self) -> Session {
        Session { database: self.clone(), options: Options::default() }
    }
}

impl Session {
    /// Runs one statement. One that gives no rows, such as `INSERT`, has no result.
    ///
    /// For a script of several, see [`split`](crate::split).
    pub fn execute(&mut self, sql: &str) -> Result<Option<QueryResult>> {
        let (database, snapshot) = (&self.database, &self.database.snapshot());
        let bound = sql::bind(sql, snapshot)?;
        if !bound.parameters.is_empty() {
            return Err(prepared::wrong_count(bound.parameters.len(), 0));
        }
        match bound.statement {
            Statement::Query(query) => self.query(query, snapshot).map(Some),
            Statement::Set { name, value } => {
                settings::set(database, &mut self.options, &name, &value).map(|()| None)
            }
            other => {
                let (options, plans) = (&self.options, &PlanCache::default());
                Run { database, snapshot, options, parameters: &[], plans }.statement(&other)
            }
        }
    }

    /// Runs a query from the [plan builder](sigla_planner::builder), whose tables come from
    /// [`Database::table`].
    pub fn execute_plan(&self, query: LogicalPlan) -> Result<QueryResult> {
        self.query(query, &self.database.snapshot())
    }

    /// Binds one statement, to run it later with values for its parameters.
    pub fn prepare(&self, sql: &str) -> Result<Prepared> {
        Prepared::new(self.database.clone(), self.options.clone(), sql)
    }

    /// Whether encoded strings come out as `Dictionary<Int32, Utf8View>` arrays. By default all
    /// strings are `Utf8View`.
    pub fn set_keep_dictionaries(&mut self, keep: bool) {
        self.options.keep_dictionaries = keep;
    }

    fn query(&self, query: LogicalPlan, snapshot: &Snapshot<'_>) -> Result<QueryResult> {
        let plan = sigla_planner::plan(query, snapshot, &self.options)?;
        run::execute(&self.database, snapshot, &plan, &[], &self.database.config.threads)
    }
}
