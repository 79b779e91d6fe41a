//! The node that stands for sigla in DataFusion's plans.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, EmptyRecordBatchStream, ExecutionPlan, Partitioning,
    PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;

use crate::query::Query;
use crate::run::Run;

/// Runs one sigla plan, which reads sigla's tables and every partition of this node's children.
///
/// `EXPLAIN` prints that plan below the node's name. Beside the usual metrics, `sigla_runs` counts
/// the times that it started, and `sigla_fallbacks` those in which DataFusion had to take over.
#[derive(Clone, Debug)]
pub struct SiglaExec {
    pub(crate) query: Arc<Query>,
    children: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
    metrics: ExecutionPlanMetricsSet,
}

/// How a node's rows come out.
pub(crate) struct Output {
    /// Their order, and which columns are constant or equal.
    pub equivalences: EquivalenceProperties,
    /// sigla has its own threads, so the first partition gets every row.
    pub partitions: usize,
    pub statistics: Statistics,
}

impl SiglaExec {
    pub(crate) fn new(query: Query, children: Vec<Arc<dyn ExecutionPlan>>, output: Output) -> Self {
        let properties = PlanProperties::new(
            output.equivalences,
            Partitioning::UnknownPartitioning(output.partitions),
            EmissionType::Both,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative)
        .with_evaluation_type(EvaluationType::Eager);
        Self {
            query: Arc::new(query),
            children,
            properties: Arc::new(properties),
            statistics: Arc::new(output.statistics.to_inexact()),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl DisplayAs for SiglaExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = self.query.explain().unwrap_or_else(|error| error.to_string());
        if format == DisplayFormatType::TreeRender {
            // A box is narrow, and has room for the operators' names alone.
            let names = plan.lines().filter_map(|line| line.split_whitespace().next());
            return writeln!(f, "operators={}", names.collect::<Vec<_>>().join(", "));
        }
        write!(f, "SiglaExec:")?;
        plan.lines().try_for_each(|line| write!(f, "\n  : {line}"))
    }
}

impl ExecutionPlan for SiglaExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.children.iter().collect()
    }

    /// Dealing a child's batches out to more partitions would only be undone here.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let metrics = ExecutionPlanMetricsSet::new();
        Ok(Arc::new(Self { children, metrics, ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if partition > 0 {
            return Ok(Box::pin(EmptyRecordBatchStream::new(self.schema())));
        }
        let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
        counter("sigla_runs").add(1);
        let run = Run {
            query: Arc::clone(&self.query),
            children: self.children.clone(),
            context,
            fallbacks: counter("sigla_fallbacks"),
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = run.into_stream().map_ok(move |batch| batch.record_output(&baseline));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::clone(&self.statistics))
    }
}
