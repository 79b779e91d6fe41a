//! The node that stands for sigla in DataFusion's plans.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;

use crate::partitions::Distributor;
use crate::query::Query;
use crate::run::Run;

/// Runs one sigla plan, which reads sigla's tables and this node's children.
///
/// `EXPLAIN` prints that plan below the node's name. Beside the usual metrics, `sigla_runs` counts
/// the times that it started, and `sigla_files` the Parquet files that sigla read in the place of a
/// child.
#[derive(Clone, Debug)]
pub struct SiglaExec {
    pub(crate) query: Arc<Query>,
    children: Vec<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
    spread: Spread,
    distributor: Arc<Distributor>,
    metrics: ExecutionPlanMetricsSet,
}

/// How a node's rows come out.
pub(crate) struct Output {
    /// Their order, and which columns are constant or equal.
    pub equivalences: EquivalenceProperties,
    pub partitioning: Partitioning,
    pub spread: Spread,
    pub statistics: Statistics,
}

/// Which rows each of a node's partitions gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Spread {
    /// Any rows of one run, which reads every partition of the children.
    Shared,
    /// Those of a run of its own, which reads the children's partition of the same number.
    ByPartition,
}

impl SiglaExec {
    pub(crate) fn new(query: Query, children: Vec<Arc<dyn ExecutionPlan>>, output: Output) -> Self {
        let properties = PlanProperties::new(
            output.equivalences,
            output.partitioning,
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
            spread: output.spread,
            distributor: Arc::default(),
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
        write!(f, "SiglaExec: partitions={}", self.properties.partitioning.partition_count())?;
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
        let (distributor, metrics) = Default::default();
        Ok(Arc::new(Self { children, distributor, metrics, ..Arc::unwrap_or_clone(self) }))
    }

    fn repartitioned(
        &self,
        partitions: usize,
        _: &ConfigOptions,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        // A sort's rows would only have to be merged again.
        if self.spread != Spread::Shared || self.properties.output_ordering().is_some() {
            return Ok(None);
        }
        let partitioning = Partitioning::UnknownPartitioning(partitions);
        let properties = PlanProperties::clone(&self.properties).with_partitioning(partitioning);
        let (properties, (distributor, metrics)) = (Arc::new(properties), Default::default());
        Ok(Some(Arc::new(Self { properties, distributor, metrics, ..self.clone() })))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let count = self.properties.partitioning.partition_count();
        if partition >= count {
            return internal_err!("SiglaExec has no partition {partition}");
        }
        let start = |own| {
            let counter = |name| MetricBuilder::new(&self.metrics).counter(name, partition);
            counter("sigla_runs").add(1);
            let (query, children) = (Arc::clone(&self.query), self.children.clone());
            let own_files = counter("sigla_files");
            Run { query, children, partition: own, context, own_files }.into_stream()
        };
        let batches = match self.spread {
            Spread::Shared => {
                self.distributor.partition((partition, count), self.schema(), || start(None))
            }
            Spread::ByPartition => start(Some(partition)),
        };
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let batches = batches.map_ok(move |batch| batch.record_output(&baseline));
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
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
