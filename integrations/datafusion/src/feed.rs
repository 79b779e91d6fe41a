//! Rows that DataFusion computes, as a source that sigla scans.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Result, ScalarValue, Statistics};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::Count;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::stream::{self, StreamExt};
use sigla::{
    ColumnData, ColumnRequest, ColumnStatistics, Input, ScanRequest, Split, Splits, TableSource,
};

use crate::memory::Memory;
use crate::parquet::reader;
use crate::partitions::{Batches, merge};
use crate::pushdown::{RuntimeFilter, push_down};
use crate::types::to_scalar;

/// What a plan knows of such rows.
#[derive(Clone, Debug)]
pub(crate) struct Feed {
    name: String,
    schema: SchemaRef,
    statistics: Arc<Statistics>,
}

/// The node that gives them in one run.
#[derive(Clone)]
pub(crate) struct Child {
    pub plan: Arc<dyn ExecutionPlan>,
    /// The one partition that is read, if not all are.
    pub partition: Option<usize>,
    pub context: Arc<TaskContext>,
    pub memory: Weak<Memory>,
    /// Counts the files that sigla reads in its place.
    pub own_files: Count,
}

impl Feed {
    pub fn new(number: usize, schema: &Schema, statistics: Arc<Statistics>) -> Self {
        // After a join, DataFusion's columns may share a name.
        let fields = schema.fields().iter().enumerate().map(|(index, field)| {
            Field::new(format!("{}@{index}", field.name()), field.data_type().clone(), true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Self { name: format!("child@{number}"), schema, statistics }
    }

    /// An input with no child can only be planned for.
    pub fn input(&self, child: Option<Child>) -> sigla::Result<Input> {
        Input::from_source(&self.name, Arc::new(Source { feed: self.clone(), child }))
    }
}

struct Source {
    feed: Feed,
    child: Option<Child>,
}

impl TableSource for Source {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.feed.schema)
    }

    fn rows(&self) -> Option<usize> {
        self.feed.statistics.num_rows.get_value().copied()
    }

    fn statistics(&self, column: usize) -> ColumnStatistics {
        let mut own = ColumnStatistics::default();
        if let Some(known) = self.feed.statistics.column_statistics.get(column) {
            let scalar = |end: &Precision<ScalarValue>| to_scalar(end.get_value()?);
            own.range = scalar(&known.min_value).zip(scalar(&known.max_value));
            own.distinct = known.distinct_count.get_value().map(|count| *count as u64);
            own.nulls = known.null_count.get_value().map_or(0, |count| *count as u64);
        }
        own
    }

    fn can_rescan(&self) -> bool {
        false
    }

    fn scan(&self, request: &ScanRequest) -> sigla::Result<Box<dyn Splits>> {
        let unbound = sigla::Error::Misuse("an input that was made for planning was read");
        let child = self.child.as_ref().ok_or(unbound)?;
        let own = child.partition.is_none().then(|| reader::scan(child, request)).flatten();
        own.map_or_else(|| child.execute(request, self.rows()), Ok)
    }
}

impl Child {
    /// Has DataFusion run the node, which is expected to give about `rows`.
    pub fn execute(
        &self,
        request: &ScanRequest,
        rows: Option<usize>,
    ) -> sigla::Result<Box<dyn Splits>> {
        let (batches, filter) = self.batches(request).map_err(source_error)?;
        // A bare scan asks the pool for nothing.
        let has_operators = !self.plan.children().is_empty();
        let memory = if has_operators { Weak::clone(&self.memory) } else { Weak::new() };
        Ok(Box::new(Scan { batches, filter, memory, expected: rows.unwrap_or(0), taken: 0 }))
    }

    fn batches(&self, request: &ScanRequest) -> Result<(Batches, Option<RuntimeFilter>)> {
        let Self { plan, partition, context, .. } = self;
        if let Some(partition) = partition {
            return Ok((plan.execute(*partition, Arc::clone(context))?.boxed(), None));
        }
        let (plan, filter) = push_down(plan, request, context.session_config().options())?;
        let partitions = (0..plan.output_partitioning().partition_count())
            .map(|partition| Ok(plan.execute(partition, Arc::clone(context))?.boxed()))
            .collect::<Result<Vec<_>>>()?;
        let batches = match memory_source(plan.as_ref()) {
            // Passing a batch between threads would cost more than fetching it.
            Some(_) => stream::iter(partitions).flatten().boxed(),
            None => merge(plan.schema(), partitions, context.session_config().target_partitions()),
        };
        Ok((batches, filter))
    }
}

struct Scan {
    batches: Batches,
    filter: Option<RuntimeFilter>,
    memory: Weak<Memory>,
    expected: usize,
    taken: usize,
}

impl Splits for Scan {
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<sigla::Result<Option<Box<dyn Split>>>> {
        if let Some(memory) = self.memory.upgrade() {
            memory.leave_room();
        }
        let Some(batch) = ready!(self.batches.poll_next_unpin(cx)) else {
            return Poll::Ready(Ok(None));
        };
        let batch = batch.map_err(source_error)?;
        if let Some(filter) = &mut self.filter {
            filter.tighten(self.taken).map_err(source_error)?;
        }
        self.taken += batch.num_rows();
        Poll::Ready(Ok(Some(Box::new(Batch(batch)))))
    }

    /// Past its estimate, a stream is taken to be halfway.
    fn backlog(&self) -> usize {
        self.expected.checked_sub(self.taken).unwrap_or(self.taken)
    }
}

struct Batch(RecordBatch);

impl Split for Batch {
    fn rows(&self) -> usize {
        self.0.num_rows()
    }

    fn poll_column(
        &mut self,
        _: &mut Context<'_>,
        request: &ColumnRequest<'_>,
    ) -> Poll<sigla::Result<ColumnData>> {
        Poll::Ready(Ok(Arc::clone(self.0.column(request.column)).into()))
    }
}

/// [`host_error`](crate::run::host_error) takes it out again.
pub(crate) fn source_error(error: DataFusionError) -> sigla::Error {
    ArrowError::ExternalError(Box::new(error)).into()
}

/// The batches that `plan` only hands out, if it does no more than that.
pub(crate) fn memory_source(plan: &dyn ExecutionPlan) -> Option<&MemorySourceConfig> {
    plan.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}
