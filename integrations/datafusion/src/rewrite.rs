//! Puts a [`SiglaExec`] in the place of each largest subtree that is worth it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::Partitioning::{RoundRobinBatch, UnknownPartitioning};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, StatisticsArgs, StatisticsContext,
};
use sigla::Database;
use sigla::planner::TableDefinition;

use crate::exec::{Output, SiglaExec, Spread};
use crate::feed::Feed;
use crate::memory::only_datafusion_can_spill;
use crate::parquet::Scan;
use crate::query::Query;
use crate::state::CurrentRuntime;
use crate::survey::{Candidate, Role, Surveyor};
use crate::translate::{Rows, Step, Translator};
use crate::versions::share_versions;

/// The physical optimizer rule.
pub(crate) struct SiglaRule {
    database: Database,
    runtime: CurrentRuntime,
}

impl SiglaRule {
    pub fn new(database: &Database, runtime: CurrentRuntime) -> Self {
        Self { database: database.clone(), runtime }
    }
}

impl fmt::Debug for SiglaRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SiglaRule").field("database", &self.database).finish_non_exhaustive()
    }
}

impl PhysicalOptimizerRule for SiglaRule {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (database, runtime) = (self.database.clone(), (self.runtime)());
        let surveyor = Surveyor { database, runtime, is_stage: false };
        // DataFusion asks for more partitions later, where it has a use for them.
        let partitions = |_: &Candidate| Some((UnknownPartitioning(1), Spread::Shared));
        let rewrite = Rewrite { surveyor: &surveyor, partitions };
        share_versions(rewrite.apply(&surveyor.survey(plan)?)?)
    }

    fn name(&self) -> &str {
        "sigla"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Gives sigla the aggregates that read Parquet or dictionary arrays in one stage of a distributed
/// plan.
///
/// This is for a plan that has been optimized and will not be again. It keeps its schema and its
/// partitioning. A partial aggregate still gives DataFusion's own state, and a final one takes it.
/// All of the plan's partitions must be run by this process.
pub async fn rewrite_stage(
    plan: Arc<dyn ExecutionPlan>,
    database: &Database,
    runtime: &Arc<RuntimeEnv>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let mut pending = vec![&plan];
    while let Some(node) = pending.pop() {
        pending.extend(node.children());
        if let Some(scan) = Scan::of(node.as_ref()) {
            // A scan whose footer is missing stays as it is, and gives its own error.
            _ = scan.fetch_footer(runtime).await;
        }
    }
    let surveyor =
        Surveyor { database: database.clone(), runtime: Arc::clone(runtime), is_stage: true };
    Rewrite { surveyor: &surveyor, partitions: partitions_in_stage }.apply(&surveyor.survey(plan)?)
}

/// The nodes above an aggregate may count on its order or on its hash partitions. If it has
/// neither, any partition may give any of its states.
fn partitions_in_stage(candidate: &Candidate) -> Option<(Partitioning, Spread)> {
    let (node, partitioning) = (&candidate.node, candidate.node.output_partitioning());
    let is_free = *node.downcast_ref::<AggregateExec>()?.mode() == AggregateMode::Partial
        && matches!(partitioning, UnknownPartitioning(_) | RoundRobinBatch(_));
    let is_shared = is_free || partitioning.partition_count() == 1;
    let spread = if is_shared { Spread::Shared } else { Spread::ByPartition };
    // A finished plan's joins have their own dynamic filters, and may share a side among partitions.
    (node.output_ordering().is_none() && !candidate.has_joins())
        .then(|| (partitioning.clone(), spread))
}

struct Rewrite<'a> {
    surveyor: &'a Surveyor,
    /// The partitions that the node in this one's place must have, if one may take its place.
    partitions: fn(&Candidate) -> Option<(Partitioning, Spread)>,
}

impl Rewrite<'_> {
    fn apply(&self, candidate: &Candidate) -> Result<Arc<dyn ExecutionPlan>> {
        if candidate.is_worth_taking()
            && let Some(partitions) = (self.partitions)(candidate)
            && let Some(taken) = self.take(candidate, partitions)?
        {
            return Ok(Arc::new(taken));
        }
        let children = candidate.children.iter().map(|child| self.apply(child));
        replace_children_if_necessary(Arc::clone(&candidate.node), children.collect::<Result<_>>()?)
    }

    /// Gives none if the steps, which sigla can run one by one, together pass one of its limits, or
    /// could need to spill where it cannot.
    fn take(
        &self,
        root: &Candidate,
        (partitioning, spread): (Partitioning, Spread),
    ) -> Result<Option<SiglaExec>> {
        if root.holds_rows() && only_datafusion_can_spill(&self.surveyor.runtime) {
            return Ok(None);
        }
        let translator = Translator::new(&self.surveyor.database);
        let mut sources = Sources::default();
        let Some(Ok(plan)) = sources.translate(&translator, root).map(Rows::into_plan) else {
            return Ok(None);
        };
        let children = sources.candidates.into_iter().map(|source| match &source.role {
            Role::Parquet(scan) => Ok(Arc::clone(scan)),
            _ => self.apply(source),
        });
        let query = Query {
            database: self.surveyor.database.clone(),
            plan,
            tables: sources.tables,
            versions: None,
            feeds: sources.feeds,
            schema: root.node.schema(),
            scan: None,
        };
        let statistics = sources.statistics.compute(root.node.as_ref(), &StatisticsArgs::new())?;
        let statistics = Arc::unwrap_or_clone(statistics);
        let output = Output { equivalences: root.equivalences(), partitioning, spread, statistics };
        Ok(Some(SiglaExec::new(query, children.collect::<Result<_>>()?, output)))
    }
}

/// What one sigla plan reads: its tables, and the nodes that DataFusion runs for it.
#[derive(Default)]
struct Sources<'s> {
    tables: Vec<Arc<TableDefinition>>,
    candidates: Vec<&'s Candidate>,
    feeds: Vec<Feed>,
    statistics: StatisticsContext,
}

impl<'s> Sources<'s> {
    fn translate<'b>(&mut self, translator: &'b Translator, at: &'s Candidate) -> Option<Rows<'b>> {
        let source = match &at.role {
            Role::Step { .. } => {
                let (step, _) = Step::of(at.node.as_ref())?;
                let inputs = at.inputs().iter().map(|input| self.translate(translator, input));
                return translator.step(&step, inputs.collect::<Option<_>>()?);
            }
            Role::Table(scan) => {
                self.tables.push(Arc::clone(&scan.table));
                return Some(translator.table(scan));
            }
            Role::Parquet(scan) => scan,
            Role::Foreign => &at.node,
        };
        let statistics = self.statistics.compute(at.node.as_ref(), &StatisticsArgs::new()).ok()?;
        let feed = Feed::new(self.feeds.len(), &source.schema(), statistics);
        let rows = translator.feed(&feed);
        self.candidates.push(at);
        self.feeds.push(feed);
        rows
    }
}
