//! Rewrites each stage as it starts, below its shuffle writer.

use std::fmt;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::{
    RuntimeStatsReport, ShuffleWritePartition, TaskColumnStats, WindowStateReport,
};
use ballista_executor::execution_engine::{ExecutionEngine, QueryStageExecutor};
use datafusion::common::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::{ExecutionPlan, displayable};
use datafusion::prelude::SessionConfig;
use sigla::Database;

use crate::metrics;

type Plan = Arc<dyn ExecutionPlan>;

pub(crate) struct Engine {
    pub inner: Arc<dyn ExecutionEngine>,
    pub database: Database,
}

impl ExecutionEngine for Engine {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        planned: Plan,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let (inner, work_dir, config) =
            (Arc::clone(&self.inner), work_dir.to_owned(), config.clone());
        let prepare = Box::new(move |plan| {
            let (job, partitions) = (job.clone(), partitions.clone());
            inner.create_query_stage_exec(job, stage, task, partitions, plan, &work_dir, &config)
        });
        let database = self.database.clone();
        Ok(Arc::new(Stage { planned, database, prepare, started: OnceLock::new() }))
    }
}

/// The rewrite reads a Parquet footer, and so waits until the task has its object stores.
struct Stage {
    planned: Plan,
    database: Database,
    /// Hands a plan to the inner engine.
    prepare: Box<dyn Fn(Plan) -> Result<Arc<dyn QueryStageExecutor>> + Send + Sync>,
    started: OnceLock<(Plan, Arc<dyn QueryStageExecutor>)>,
}

impl Stage {
    fn executor(&self) -> Option<&dyn QueryStageExecutor> {
        self.started.get().map(|(_, executor)| executor.as_ref())
    }
}

#[async_trait]
impl QueryStageExecutor for Stage {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        let (planned, runtime) = (Arc::clone(&self.planned), context.runtime_env());
        let rewritten = sigla_datafusion::rewrite_stage(planned, &self.database, &runtime).await?;
        let executor = (self.prepare)(Arc::clone(&rewritten))?;
        let (_, executor) = self.started.get_or_init(|| (rewritten, executor));
        executor.execute_query_stage(task, context).await
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.started.get().map_or_else(Vec::new, |(rewritten, executor)| {
            metrics::as_planned(&self.planned, rewritten, executor.collect_plan_metrics())
        })
    }

    fn collect_runtime_stats_reports(&self) -> Vec<RuntimeStatsReport> {
        self.executor().map_or_else(Vec::new, QueryStageExecutor::collect_runtime_stats_reports)
    }

    fn collect_window_state_reports(&self) -> Result<Vec<WindowStateReport>> {
        self.executor().map_or(Ok(Vec::new()), QueryStageExecutor::collect_window_state_reports)
    }

    fn collect_column_stats(&self) -> Vec<TaskColumnStats> {
        self.executor().map_or_else(Vec::new, QueryStageExecutor::collect_column_stats)
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.executor() {
            Some(executor) => fmt::Display::fmt(executor, f),
            None => write!(f, "{}", displayable(self.planned.as_ref()).indent(false)),
        }
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage").field("planned", &self.planned).finish_non_exhaustive()
    }
}
