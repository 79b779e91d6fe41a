//! Runs statements under one caller's settings.

mod plans;
mod point;
#[cfg(feature = "sql")]
mod point_cache;
#[cfg(feature = "sql")]
mod point_insert;
#[cfg(feature = "sql")]
mod prepared;
mod prepared_plan;
mod result;
mod run;
mod settings;
mod show;
#[cfg(feature = "sql")]
mod text;
mod write;

use std::sync::Arc;
use std::time::Duration;

use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;
use sigla_planner::{Files, Scalar, TableDefinition, ViewQuery};

use self::plans::PlanCache;
#[cfg(feature = "sql")]
pub use self::prepared::Prepared;
pub use self::prepared_plan::PreparedPlan;
pub use self::result::QueryResult;
use self::run::Run;
use self::settings::Settings;
#[cfg(feature = "sql")]
pub use self::text::Outcome;
use super::database::{EntryKind, TableVersions};
use super::scope::Scope;
use crate::exec::{Forced, Kernel};
use crate::{Cancellation, Database, Input, MemoryBudget, Result, ResultStream, Spill};

/// Runs statements on a database, and holds the settings that `SET` changes.
#[derive(Clone, Debug)]
pub struct Session {
    database: Database,
    settings: Settings,
    #[cfg(feature = "sql")]
    point_plans: point_cache::PointPlanCache,
}

impl Database {
    /// A session with the default settings. It is cheap, and each thread can have its own.
    pub fn session(&self) -> Session {
        let mut settings = Settings::default();
        settings.controls.budget = Some(self.config.default_budget.clone());
        settings.controls.spill = Some(self.config.default_spill.clone());
        Session {
            database: self.clone(),
            settings,
            #[cfg(feature = "sql")]
            point_plans: point_cache::PointPlanCache::default(),
        }
    }
}

impl Session {
    /// The table that these files make, as the plan builder takes it. A plan that scans it reads the
    /// files as they are when it runs, and fails if their columns have changed.
    pub fn files(&self, files: &Files) -> Result<Arc<TableDefinition>> {
        Ok(self.settings.scope(&self.database, &[])?.open(files)?.definition)
    }

    /// A view's query as it stands, for the plan builder to
    /// [embed](sigla_planner::builder::PlanBuilder::embed).
    pub fn view(&self, name: &str) -> Result<LogicalPlan> {
        let registry = &self.database.registry;
        match registry.view(name).as_ref().map(|view| &view.query) {
            Some(ViewQuery::Plan(plan)) => Ok((**plan).clone()),
            #[cfg(feature = "sql")]
            Some(ViewQuery::Sql(_)) => {
                let sql = format!("SELECT * FROM \"{}\"", name.replace('"', "\"\""));
                text::query_of(&sql, &*self.settings.scope(&self.database, &[])?)
            }
            _ => Err(registry.missing(EntryKind::View, name)),
        }
    }

    /// Runs a query from the [plan builder](sigla_planner::builder), whose tables come from
    /// [`Database::table`].
    pub fn execute_plan(&self, query: LogicalPlan) -> Result<QueryResult> {
        let scope = self.settings.scope(&self.database, &[])?;
        let (plan, plans) = (self.optimize_in(query, &scope)?, PlanCache::default());
        let run = self.run(&scope, &plans);
        run.result(run.graph(plan))
    }

    /// Starts a query from the plan builder, whose rows are computed as they are read. It may scan
    /// `inputs` as tables.
    pub fn stream_plan(&self, query: LogicalPlan, inputs: Vec<Input>) -> Result<ResultStream> {
        self.start(inputs, |scope| self.optimize_in(query, scope))
    }

    /// [`stream_plan`](Self::stream_plan) on the same versions of the tables as every other stream
    /// that is given `versions`. It never uses a key probe, since an index knows only the latest.
    pub fn stream_plan_at(
        &self,
        versions: &TableVersions,
        query: LogicalPlan,
        inputs: Vec<Input>,
    ) -> Result<ResultStream> {
        query.check()?;
        let mut options = self.settings.options.clone();
        options.enable_short_circuit = false;
        let (versions, control) = (Some(versions.clone()), self.settings.controls.start());
        let scope = self.settings.scope_at(versions, control, &self.database, &inputs)?;
        self.start_in(scope, inputs, |scope| {
            scope.planned(sigla_planner::plan(query, scope, &options))
        })
    }

    /// [`stream_plan`](Self::stream_plan) for a physical plan, which is
    /// [checked](PhysicalPlan::check) and then runs as it is. A host's function that it has only
    /// the name of, as a deserialized plan does, must be registered in this database.
    pub fn stream_physical(&self, plan: PhysicalPlan, inputs: Vec<Input>) -> Result<ResultStream> {
        self.start(inputs, |scope| {
            let plan = sigla_planner::resolve(plan, scope)?;
            prepared_plan::open_all(&prepared_plan::files_of(&plan), scope).map(|()| plan)
        })
    }

    /// The physical plan of a query from the plan builder. The inputs only lend their names, columns
    /// and estimates, and are not read.
    pub fn optimize(&self, query: LogicalPlan, inputs: &[Input]) -> Result<PhysicalPlan> {
        self.optimize_in(query, &*self.settings.scope(&self.database, inputs)?)
    }

    /// Checks a physical plan once, to run it any number of times with new inputs.
    pub fn prepare_physical(&self, plan: PhysicalPlan) -> Result<PreparedPlan> {
        PreparedPlan::new(self.database.clone(), self.settings.clone(), plan)
    }

    /// What `EXPLAIN` says of a query from the plan builder.
    pub fn explain_plan(&self, query: LogicalPlan, inputs: &[Input]) -> Result<String> {
        query.check()?;
        let scope = self.settings.scope(&self.database, inputs)?;
        scope.planned(sigla_planner::explain(query, &*scope, &self.settings.options, false))
    }

    /// Changes a setting, as `SET name = value` does.
    pub fn set(&mut self, name: &str, value: impl Into<Scalar>) -> Result<()> {
        self.settings.set(&self.database, name, &value.into()).map(drop)
    }

    /// The value of a setting, as [`set`](Self::set) takes it: a boolean, a count as a `u64`, or
    /// `'auto'` for a `low_cardinality_threshold` that has not been chosen.
    pub fn setting(&self, name: &str) -> Result<Scalar> {
        self.settings.get(&self.database, name)
    }

    /// Lets another thread stop this session's statements. A write that is stopped changes nothing.
    pub fn set_cancellation(&mut self, cancellation: Option<Cancellation>) {
        self.settings.controls.cancellation = cancellation;
    }

    /// Fails a statement that runs for longer than this. A stream's time counts from when it is
    /// made, whether or not it is being read.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.settings.controls.timeout = timeout;
    }

    /// How long a query keeps a thread before other queries, or the host's scheduler, get their turn:
    /// half a millisecond by default. Work is interrupted only between batches or partitions.
    pub fn set_time_slice(&mut self, slice: Duration) {
        self.settings.controls.time_slice = Some(slice);
    }

    /// Makes queries ask `budget` for their working memory. The sessions that have none share what the
    /// database's tables leave of [the machine's](crate::MemoryLimit::machine_bytes).
    pub fn set_memory_budget(&mut self, budget: Option<Arc<dyn MemoryBudget>>) {
        let default = || self.database.config.default_budget.clone() as _;
        self.settings.controls.budget = Some(budget.unwrap_or_else(default));
    }

    /// Says where queries put what does not fit their budget. With none, such a query fails.
    /// [File access](Self::set_file_access) has no bearing on this.
    pub fn set_spill(&mut self, spill: Option<Spill>) {
        self.settings.controls.spill = spill;
    }

    /// Where queries spill, and the way to [ask them for memory back](Spill::reclaim).
    pub fn spill(&self) -> Option<&Spill> {
        self.settings.controls.spill.as_ref()
    }

    /// Whether results come with a [`Profile`](crate::Profile). That costs a clock reading for each
    /// operator and batch, so by default they do not.
    pub fn set_profiling(&mut self, profiling: bool) {
        self.settings.controls.profiling = profiling;
    }

    /// Whether statements may name files, to read them or to `COPY` to them. By default they may not, and no
    /// statement turns this on. Once it is on, SQL has all of the process's rights to files. It holds for
    /// plans and views too, whichever session made them.
    pub fn set_file_access(&mut self, allowed: bool) {
        self.settings.file_access = allowed;
    }

    /// Settles what CSV files leave open, for every one that a statement reads. The options of
    /// `read_csv` take the place of these, or add to `text` and `types`.
    #[cfg(feature = "csv")]
    pub fn set_csv_options(&mut self, csv: crate::CsvOptions) {
        let options = crate::files::ReadOptions { csv, ..Default::default() };
        self.settings.read_options = Some(Arc::new(options));
    }

    /// Uses these kernels wherever they can work, in the place of those that sigla would choose. This is
    /// for tests and benchmarks: no answer depends on it.
    pub fn force_kernels(&mut self, kernels: &[Kernel]) {
        self.settings.controls.forced = Forced::new(kernels);
    }

    fn optimize_in(&self, query: LogicalPlan, scope: &Scope) -> Result<PhysicalPlan> {
        query.check()?;
        scope.planned(sigla_planner::plan(query, scope, &self.settings.options))
    }

    fn start(
        &self,
        inputs: Vec<Input>,
        plan: impl FnOnce(&Scope) -> Result<PhysicalPlan>,
    ) -> Result<ResultStream> {
        self.start_in(self.settings.scope(&self.database, &inputs)?, inputs, plan)
    }

    fn start_in(
        &self,
        scope: Arc<Scope>,
        inputs: Vec<Input>,
        plan: impl FnOnce(&Scope) -> Result<PhysicalPlan>,
    ) -> Result<ResultStream> {
        let plans = PlanCache::default();
        let run = self.run(&scope, &plans);
        Ok(run.stream(run.graph(plan(&scope)?), inputs))
    }

    fn run<'a>(&'a self, scope: &'a Arc<Scope>, plans: &'a PlanCache) -> Run<'a> {
        Run::new(&self.database, &self.settings, scope, plans)
    }
}
