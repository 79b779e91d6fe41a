//! Runs a query between DataFusion's streams.
//!
//! If sigla is stopped before its first row by something that DataFusion alone might avoid, the run
//! falls back: DataFusion runs the subtree that sigla replaced, and gives its own result or error.

use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::stream::{self, StreamExt, TryStreamExt};
use itertools::Itertools;
use sigla::{Error, ErrorKind};

use crate::batches::Shape;
use crate::feed::Child;
use crate::memory::PoolBudget;
use crate::partitions::Batches;
use crate::query::{Origin, Query};
use crate::restart::RestartRule;
use crate::tasks::Tasks;

/// One run of a query.
pub(crate) struct Run {
    pub query: Arc<Query>,
    pub children: Vec<Arc<dyn ExecutionPlan>>,
    /// The one partition of each child that it reads, if not all.
    pub partition: Option<usize>,
    pub context: Arc<TaskContext>,
    pub fallbacks: Count,
    pub own_files: Count,
}

impl Run {
    /// The result. Nothing runs before it is polled, and dropping it stops the work.
    pub fn into_stream(self) -> Batches {
        stream::once(self.start()).try_flatten().boxed()
    }

    async fn start(self) -> Result<Batches> {
        let mut results = self.results().map_err(host_error)?;
        match (results.next().await, &self.query.origin) {
            (Some(Err(error)), Origin::Subtree(Some(subtree))) if datafusion_may_avoid(&error) => {
                drop(results);
                self.fallbacks.add(1);
                let plan = plan_again(subtree, self.context.session_config().options())?;
                Ok(execute_stream(plan, self.context)?.boxed())
            }
            (first, _) => Ok(stream::iter(first).chain(results).boxed()),
        }
    }

    fn results(&self) -> sigla::Result<Batches> {
        let Self { query, partition, context, .. } = self;
        let memory = Arc::new(PoolBudget::new(context));
        if matches!(query.origin, Origin::Table(_)) {
            memory.commit();
        }
        let mut session = query.session()?;
        session.set_memory_budget(Some(memory.clone()));
        let inputs = query.feeds.iter().zip(&self.children).map(|(feed, plan)| {
            let (plan, context) = (Arc::clone(plan), Arc::clone(context));
            feed.input(Some(Child {
                plan,
                partition: *partition,
                context,
                own_files: self.own_files.clone(),
            }))
        });
        let result = query.stream(&session, inputs.try_collect()?)?;

        // The other partitions' runs keep the other threads busy.
        let threads = partition.map_or(context.session_config().target_partitions(), |_| 1);
        let shape = Shape::new(&query.schema, context);
        let batches = Tasks::new(result, threads).map_err(host_error).map_ok(move |batch| {
            memory.commit();
            let fault = |error| internal_datafusion_err!("sigla's result: {error}");
            stream::iter(shape.conform(&batch).map(|part| part.map_err(fault)).collect_vec())
        });
        Ok(batches.try_flatten().boxed())
    }
}

/// The plan that DataFusion would have made of `subtree`, with nothing left from the first run.
fn plan_again(
    subtree: &Arc<dyn ExecutionPlan>,
    options: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut options = options.clone();
    // Unlike a join's or a sort's, an aggregate's dynamic filter outlives a reset. It would have
    // the scan skip the rows that the first run has seen.
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    let mut rules = PhysicalOptimizer::new().rules;
    rules.push(Arc::new(RestartRule));
    rules.iter().try_fold(reset_plan_states(Arc::clone(subtree))?, |plan, rule| {
        rule.optimize(plan, &options)
    })
}

/// Whether DataFusion alone might not meet this error. It can spill, it lacks sigla's limits, and it
/// may never reach the row on which an expression fails. Any other error is a source's own, a
/// panic or a fault in sigla, which a second run would only hide.
fn datafusion_may_avoid(error: &DataFusionError) -> bool {
    use DataFusionError::{ArrowError, Execution, ResourcesExhausted};
    matches!(error.find_root(), ResourcesExhausted(_) | Execution(_) | ArrowError(..))
}

/// The error as DataFusion would class it. A child's error comes back as it was.
pub(crate) fn host_error(error: Error) -> DataFusionError {
    match error {
        Error::Arrow(ArrowError::ExternalError(source)) => {
            source.downcast().map_or_else(DataFusionError::External, |error| *error)
        }
        Error::OutOfMemory { .. } => DataFusionError::ResourcesExhausted(error.to_string()),
        _ if matches!(error.kind(), Some(ErrorKind::Value | ErrorKind::Limit)) => {
            DataFusionError::Execution(error.to_string())
        }
        other => DataFusionError::External(Box::new(other)),
    }
}
