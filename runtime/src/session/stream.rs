//! Results that are computed as they are read.

use std::fmt;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sigla_planner::physical::PhysicalPlan;

use crate::control::Leash;
use crate::exec::{Context, Execution};
use crate::host::Hosted;
use crate::{Database, Profile, Result};

/// A query's rows, in batches of at most [`batch_rows`](crate::DatabaseBuilder::batch_rows).
///
/// All work happens inside `next`, and only a few batches ahead of the one that it gives. So a slow
/// reader holds the query back, and dropping the stream ends it. An error is the last item.
pub struct ResultStream {
    database: Database,
    tables: Hosted,
    plan: PhysicalPlan,
    leash: Leash,
    execution: Execution,
    /// None once the result has ended.
    ready: Option<std::vec::IntoIter<RecordBatch>>,
}

impl ResultStream {
    pub(super) fn new(
        database: &Database,
        tables: Hosted,
        plan: PhysicalPlan,
        leash: Leash,
    ) -> Self {
        let execution = Execution::new(&plan, &leash);
        Self {
            database: database.clone(),
            tables,
            plan,
            leash,
            execution,
            ready: Some(Vec::new().into_iter()),
        }
    }

    /// The columns, which every batch has.
    pub fn schema(&self) -> SchemaRef {
        self.execution.schema.clone()
    }

    /// What each operator has done so far, if the session [profiles](crate::Session::set_profiling).
    pub fn profile(&self) -> Option<Profile> {
        self.execution.profile(&self.plan)
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let Some(ready) = &mut self.ready else { return Ok(None) };
        self.leash.check()?;
        if ready.len() == 0 {
            let (config, meter) = (&self.database.config, &self.execution.meter.clone());
            let context = Context {
                isa: config.isa,
                threads: &config.threads,
                tables: &self.tables,
                parameters: &[],
                batch_rows: config.batch_rows,
                leash: &self.leash,
                meter,
            };
            *ready = self.execution.next(&self.plan, context)?.into_iter();
        }
        Ok(ready.next())
    }
}

impl Iterator for ResultStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let item = self.advance().transpose();
        if !matches!(item, Some(Ok(_))) {
            self.ready = None;
            self.execution.stop();
        }
        item
    }
}

impl fmt::Debug for ResultStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResultStream")
            .field("schema", &self.execution.schema)
            .finish_non_exhaustive()
    }
}
