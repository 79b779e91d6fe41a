//! Runs a query between DataFusion's streams.
//!
//! sigla is driven from one of tokio's blocking threads, which is the only thread that ever waits:
//! for a child's next batch, or for room in the channel of results.

use std::iter;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, Result};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use sigla::{Cancellation, Error, MemoryBudget};
use tokio::runtime::Handle;
use tokio::sync::mpsc::Sender;

use crate::query::{Origin, Query};
use crate::types::lay_out;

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

    /// sigla does not spill, and has limits that DataFusion lacks. If either stops it
    /// before the first row, DataFusion gets its turn, and gives its own result or its own error.
    async fn start(self) -> Result<Batches> {
        use DataFusionError::{Execution, ResourcesExhausted};
        let mut results = self.spawn();
        match (results.next().await, &self.query.origin) {
            (Some(Err(ResourcesExhausted(_) | Execution(_))), Origin::Subtree(Some(subtree))) => {
                drop(results);
                self.fallbacks.add(1);
                let options = self.context.session_config().options();
                let mut plan = reset_plan_states(Arc::clone(subtree))?;
                for rule in PhysicalOptimizer::new().rules {
                    plan = rule.optimize(plan, options)?;
                }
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
        let memory = MemoryConsumer::new("SiglaExec").register(self.context.memory_pool());
        let switch = cancellation.0.clone();

        results.spawn_blocking(move || {
            let mut session = query.session().map_err(host_error)?;
            session.set_cancellation(Some(switch));
            session.set_memory_budget(Some(Arc::new(PoolBudget(memory))));
            let inputs = query.feeds.iter().zip(children).map(|(feed, child)| feed.input(child));
            let inputs = inputs.collect::<sigla::Result<_>>().map_err(host_error)?;
            for batch in session.stream_plan(query.plan.clone(), inputs).map_err(host_error)? {
                let batch = conform(&batch.map_err(host_error)?, &query.schema)?;
                if sender.blocking_send(Ok(batch)).is_err() {
                    break;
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

/// Gives a batch DataFusion's names, nullability and string layouts.
fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields());
    let columns = columns.map(|(array, field)| lay_out(array, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let columns = columns.collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// The error as DataFusion would class it. A child's error comes back as it was.
pub(crate) fn host_error(error: Error) -> DataFusionError {
    match error {
        Error::Input { source: ArrowError::ExternalError(source), .. } => {
            source.downcast().map_or_else(DataFusionError::External, |error| *error)
        }
        Error::OutOfMemory { .. } => DataFusionError::ResourcesExhausted(error.to_string()),
        Error::Query(_) | Error::Arrow(_) | Error::Kernel { .. } => {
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

#[derive(Debug)]
struct PoolBudget(MemoryReservation);

impl MemoryBudget for PoolBudget {
    fn try_grow(&self, bytes: usize) -> Result<(), String> {
        self.0.try_grow(bytes).map_err(|error| error.message().into_owned())
    }

    fn shrink(&self, bytes: usize) {
        self.0.shrink(bytes);
    }
}
