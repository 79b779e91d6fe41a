//! Runs statements under one caller's settings.

mod plans;
mod point;
#[cfg(feature = "sql")]
mod prepared;
mod result;
mod run;
mod settings;
#[cfg(feature = "sql")]
mod shapes;
mod show;
mod stream;
#[cfg(feature = "sql")]
mod text;
mod write;

use std::sync::Arc;
use std::time::Duration;

use sigla_planner::Scalar;
use sigla_planner::logical::LogicalPlan;
use sigla_planner::physical::PhysicalPlan;

use self::plans::PlanCache;
#[cfg(feature = "sql")]
pub use self::prepared::Prepared;
pub use self::result::QueryResult;
use self::run::Run;
use self::settings::Settings;
pub use self::stream::ResultStream;
#[cfg(feature = "sql")]
pub use self::text::Outcome;
use crate::control::Leash;
use crate::database::Snapshot;
use crate::exec::Execution;
use crate::host::Hosted;
use crate::kernel::{Forced, Kernel};
use crate::{Cancellation, Database, Input, MemoryBudget, Result, TableVersions};

/// Runs statements on a database, and holds the settings that `SET` changes.
#[derive(Clone, Debug)]
pub struct Session {
    database: Database,
    settings: Settings,
    #[cfg(feature = "sql")]
    shapes: shapes::Shapes,
}

impl Database {
    /// A session with the default settings. It is cheap, and each thread can have its own.
    pub fn session(&self) -> Session {
        Session {
            database: self.clone(),
            settings: Settings::default(),
            #[cfg(feature = "sql")]
            shapes: shapes::Shapes::default(),
        }
    }
}

impl Session {
    /// Runs a query from the [plan builder](sigla_planner::builder), whose tables come from
    /// [`Database::table`].
    pub fn execute_plan(&self, query: LogicalPlan) -> Result<QueryResult> {
        let (leash, snapshot) = (&self.settings.controls.start(), &self.database.snapshot());
        query.check()?;
        self.query(sigla_planner::plan(query, snapshot, &self.settings.options)?, snapshot, leash)
    }

    /// Starts a query from the plan builder, whose rows are computed as they are read. It may scan
    /// `inputs` as tables.
    pub fn stream_plan(&self, query: LogicalPlan, inputs: Vec<Input>) -> Result<ResultStream> {
        query.check()?;
        self.start(inputs, |tables| Ok(sigla_planner::plan(query, tables, &self.settings.options)?))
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
        let snapshot = self.database.snapshot().sharing(versions);
        self.start_on(snapshot, inputs, |tables| Ok(sigla_planner::plan(query, tables, &options)?))
    }

    /// [`stream_plan`](Self::stream_plan) for a physical plan, which is
    /// [checked](PhysicalPlan::check) and then runs as it is.
    pub fn stream_physical(&self, plan: PhysicalPlan, inputs: Vec<Input>) -> Result<ResultStream> {
        plan.check()?;
        self.start(inputs, |_| Ok(plan))
    }

    /// What `EXPLAIN` says of a query from the plan builder.
    pub fn explain_plan(&self, query: LogicalPlan, inputs: &[Input]) -> Result<String> {
        query.check()?;
        let tables = Hosted::describing(
            self.database.snapshot().into_owned(),
            inputs,
            &self.database.config,
        )?;
        Ok(sigla_planner::explain(query, &tables, &self.settings.options, false)?)
    }

    /// Changes a setting, as `SET name = value` does.
    pub fn set(&mut self, name: &str, value: impl Into<Scalar>) -> Result<()> {
        self.settings.set(&self.database, name, &value.into())
    }

    /// The value of a setting: a boolean, or a count as a `u64`.
    pub fn setting(&self, name: &str) -> Result<Scalar> {
        self.settings.get(&self.database, name)
    }

    /// Lets another thread stop this session's statements: a query within about a batch, and a
    /// write within about a segment, but not while it waits for another or fills the key's index. A
    /// write that is stopped changes nothing.
    pub fn set_cancellation(&mut self, cancellation: Option<Cancellation>) {
        self.settings.controls.cancellation = cancellation;
    }

    /// Fails a statement that runs for longer than this. A stream's time counts from when it is
    /// made, whether or not it is being read.
    pub fn set_timeout(&mut self, timeout: Option<Duration>) {
        self.settings.controls.timeout = timeout;
    }

    /// Makes queries ask `budget` for their working memory. By default they have no limit.
    pub fn set_memory_budget(&mut self, budget: Option<Arc<dyn MemoryBudget>>) {
        self.settings.controls.budget = budget;
    }

    /// Whether results come with a [`Profile`](crate::Profile). That costs a clock reading for each
    /// operator and batch, so by default they do not.
    pub fn set_profiling(&mut self, profiling: bool) {
        self.settings.controls.profiling = profiling;
    }

    /// Whether statements may name files, as `COPY … TO` does. By default they may not, and no
    /// statement turns this on. Once it is on, SQL has all of the process's rights to files.
    pub fn set_file_access(&mut self, allowed: bool) {
        self.settings.file_access = allowed;
    }

    /// For sigla's own tests, and free to change: uses these kernels wherever they can work.
    #[doc(hidden)]
    pub fn force_kernels(&mut self, kernels: &[Kernel]) {
        self.settings.controls.forced = Forced::new(kernels);
    }

    fn start(
        &self,
        inputs: Vec<Input>,
        plan: impl FnOnce(&Hosted) -> Result<PhysicalPlan>,
    ) -> Result<ResultStream> {
        self.start_on(self.database.snapshot(), inputs, plan)
    }

    fn start_on(
        &self,
        snapshot: Snapshot<'_>,
        inputs: Vec<Input>,
        plan: impl FnOnce(&Hosted) -> Result<PhysicalPlan>,
    ) -> Result<ResultStream> {
        let (leash, config) = (self.settings.controls.start(), self.database.config.clone());
        let tables = Hosted::new(snapshot.into_owned(), inputs, &config)?;
        let plan = Arc::new(plan(&tables)?);
        Ok(ResultStream(Execution::new(plan, Box::new(tables), config, leash)))
    }

    fn run<'a>(
        &'a self,
        snapshot: &'a Snapshot<'a>,
        leash: &'a Leash,
        plans: &'a PlanCache,
    ) -> Run<'a> {
        let (database, settings) = (&self.database, &self.settings);
        Run { database, snapshot, settings, leash, parameters: &[], plans }
    }

    fn query(
        &self,
        plan: PhysicalPlan,
        snapshot: &Snapshot<'_>,
        leash: &Leash,
    ) -> Result<QueryResult> {
        self.run(snapshot, leash, &PlanCache::default()).result(Arc::new(plan))
    }
}
