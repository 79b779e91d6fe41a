//! Runs a query between DataFusion's streams.
//!
//! sigla is driven from one of tokio's blocking threads, which is the only thread that ever waits:
//! for a child's next batch, or for room in the channel of results.
//!
//! If sigla is stopped before its first row by something that DataFusion alone might avoid, the run
//! falls back: DataFusion runs the subtree that sigla replaced, and gives its own result or error.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use sigla::{Cancellation, Error, ErrorKind};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use crate::batches::Shape;
use crate::memory::PoolBudget;
use crate::query::{Origin, Query};

/// How far a child may run ahead. sigla reads in waves, and the child makes the next meanwhile.
const BATCHES_AHEAD: usize = 32;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// One run of a query.
pub(crate) struct Run {
    pub query: Arc<Query>,
    pub children: Vec<Arc<dyn ExecutionPlan>>,
    pub context: Arc<TaskContext>,
    pub fallbacks: Count,
}

impl Run {
    /// The result. Nothing runs before it is polled, and dropping it stops the work.
    pub fn into_stream(self) -> Batches {
        stream::once(self.start()).try_flatten().boxed()
    }

    async fn start(self) -> Result<Batches> {
        let mut results = self.spawn();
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

    fn spawn(&self) -> Batches {
        let mut results = RecordBatchReceiverStreamBuilder::new(Arc::clone(&self.query.schema), 2);
        let (query, sender) = (Arc::clone(&self.query), results.tx());
        let children: Vec<_> =
            self.children.iter().map(|child| self.read(child, results.tx())).collect();

        let cancellation = CancelOnDrop(Cancellation::default());
        let (memory, switch) = (Arc::new(PoolBudget::new(&self.context)), cancellation.0.clone());
        let shape = Shape::new(&query.schema, &self.context);
        if matches!(query.origin, Origin::Table(_)) {
            memory.start_streaming();
        }

        results.spawn_blocking(move || {
            let mut session = query.session().map_err(host_error)?;
            session.set_cancellation(Some(switch));
            session.set_memory_budget(Some(memory.clone()));
            let inputs = query.feeds.iter().zip(children).map(|(feed, child)| feed.input(child));
            let inputs = inputs.collect::<sigla::Result<_>>().map_err(host_error)?;
            for batch in query.stream(&session, inputs).map_err(host_error)? {
                memory.start_streaming();
                for part in shape.conform(&batch.map_err(host_error)?) {
                    let part =
                        part.map_err(|error| internal_datafusion_err!("sigla's result: {error}"))?;
                    if sender.blocking_send(Ok(part)).is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        results.build().inspect(move |_| _ = &cancellation).boxed()
    }

    /// A child's batches, for the blocking thread. They end early once no one reads `results`.
    fn read(
        &self,
        child: &Arc<dyn ExecutionPlan>,
        results: Sender<Result<RecordBatch>>,
    ) -> Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send> {
        let (child, context) = (Arc::clone(child), Arc::clone(&self.context));
        let mut batches = stream::once(async move { all_partitions(&child, &context) })
            .try_flatten()
            .map_err(|error| ArrowError::ExternalError(Box::new(error)))
            .take_until(async move { results.closed().await })
            .boxed();
        let runtime = Handle::current();
        Box::new(iter::from_fn(move || runtime.block_on(batches.next())))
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
    // To spill, a nested-loop join runs its input twice, which panics if that deals out batches.
    // It would over a sigla table, which has one partition.
    options.optimizer.enable_round_robin_repartition &=
        !subtree.exists(|node| Ok(node.is::<NestedLoopJoinExec>()))?;
    let rules = PhysicalOptimizer::new().rules;
    rules.iter().try_fold(reset_plan_states(Arc::clone(subtree))?, |plan, rule| {
        rule.optimize(plan, &options)
    })
}

/// The batches that `plan` only hands out, if it does no more than that.
pub(crate) fn memory_source(plan: &dyn ExecutionPlan) -> Option<&MemorySourceConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

fn all_partitions(plan: &Arc<dyn ExecutionPlan>, context: &Arc<TaskContext>) -> Result<Batches> {
    let partitions = (0..plan.output_partitioning().partition_count())
        .map(|partition| plan.execute(partition, Arc::clone(context)))
        .collect::<Result<Vec<_>>>()?;
    // Passing a batch between threads would cost more than fetching it.
    if memory_source(plan.as_ref()).is_some() {
        return Ok(stream::iter(partitions).flatten().boxed());
    }
    let mut merged = RecordBatchReceiverStreamBuilder::new(plan.schema(), BATCHES_AHEAD);
    for mut partition in partitions {
        let sender = merged.tx();
        merged.spawn(async move {
            while let Some(batch) = partition.try_next().await? {
                if sender.send(Ok(batch)).await.is_err() {
                    break;
                }
            }
            Ok(())
        });
    }
    Ok(merged.build().boxed())
}

/// Whether DataFusion alone might not meet this error. It can spill, it lacks sigla's limits, and it
/// may never reach the row on which an expression fails. Any other error is a source's own or a
/// fault in sigla, which a second run would only hide.
fn datafusion_may_avoid(error: &DataFusionError) -> bool {
    use DataFusionError::{ArrowError, Execution, ResourcesExhausted};
    matches!(error.find_root(), ResourcesExhausted(_) | Execution(_) | ArrowError(..))
}

/// The error as DataFusion would class it. A child's error comes back as it was.
pub(crate) fn host_error(error: Error) -> DataFusionError {
    match error {
        Error::Input { source: ArrowError::ExternalError(source), .. } => {
            source.downcast().map_or_else(DataFusionError::External, |error| *error)
        }
        Error::OutOfMemory { .. } => DataFusionError::ResourcesExhausted(error.to_string()),
        _ if matches!(error.kind(), Some(ErrorKind::Value | ErrorKind::Limit)) => {
            DataFusionError::Execution(error.to_string())
        }
        other => DataFusionError::External(Box::new(other)),
    }
}

struct CancelOnDrop(Cancellation);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
