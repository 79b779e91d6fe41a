//! Runs a query between DataFusion's streams.

use std::io;
use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, internal_datafusion_err};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::Count;
use futures::stream::{self, StreamExt, TryStreamExt};
use itertools::Itertools;
use sigla::{Error, ErrorKind};

use crate::batches::Shape;
use crate::feed::Child;
use crate::memory::Memory;
use crate::partitions::Batches;
use crate::query::Query;
use crate::tasks::Tasks;

/// One run of a query.
pub(crate) struct Run {
    pub query: Arc<Query>,
    pub children: Vec<Arc<dyn ExecutionPlan>>,
    /// The one partition of each child that it reads, if not all.
    pub partition: Option<usize>,
    pub context: Arc<TaskContext>,
    pub own_files: Count,
}

impl Run {
    /// The result. Nothing runs before it is polled, and dropping it stops the work.
    pub fn into_stream(self) -> Batches {
        // A fair pool must know of this consumer before the operators above it take their shares.
        let memory = Memory::of(&self.context.runtime_env());
        stream::once(async move { self.start(memory).map_err(host_error) }).try_flatten().boxed()
    }

    fn start(&self, memory: Arc<Memory>) -> sigla::Result<Batches> {
        let Self { query, partition, context, .. } = self;
        let mut session = query.session()?;
        memory.govern(&mut session);
        let inputs = query.feeds.iter().zip(&self.children).map(|(feed, plan)| {
            let (plan, context) = (Arc::clone(plan), Arc::clone(context));
            feed.input(Some(Child {
                plan,
                partition: *partition,
                context,
                memory: Arc::downgrade(&memory),
                own_files: self.own_files.clone(),
            }))
        });
        let result = query.stream(&session, inputs.try_collect()?)?;

        // The other partitions' runs keep the other threads busy.
        let threads = partition.map_or(context.session_config().target_partitions(), |_| 1);
        let shape = Shape::new(&query.schema, context);
        let batches = Tasks::new(result, threads).map_err(host_error).map_ok(move |batch| {
            memory.leave_room();
            let fault = |error| internal_datafusion_err!("sigla's result: {error}");
            stream::iter(shape.conform(&batch).map(|part| part.map_err(fault)).collect_vec())
        });
        Ok(batches.try_flatten().boxed())
    }
}

/// The error as DataFusion would class it. A child's error comes back as it was.
pub(crate) fn host_error(error: Error) -> DataFusionError {
    match error {
        Error::Arrow(ArrowError::ExternalError(source)) => {
            source.downcast().map_or_else(DataFusionError::External, |error| *error)
        }
        Error::OutOfMemory { .. } => DataFusionError::ResourcesExhausted(error.to_string()),
        // A damaged file is no lack of room.
        Error::Spill { ref source, .. } if source.kind() != io::ErrorKind::InvalidData => {
            DataFusionError::ResourcesExhausted(error.to_string())
        }
        _ if matches!(error.kind(), Some(ErrorKind::Value | ErrorKind::Limit)) => {
            DataFusionError::Execution(error.to_string())
        }
        other => DataFusionError::External(Box::new(other)),
    }
}
