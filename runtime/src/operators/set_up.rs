//! One run of a graph: setting up each stage's pipelines, and passing its outcome on.
//!
//! A [`Run`] has a slot for each stage's outcome and for each runtime filter. A stage opens its
//! nodes from the leaves up, which gives a [`Stream`], and drains that into its goal. A slot is
//! emptied by its last reader, so memory is given back as early as it can be.

use std::sync::Arc;

use parking_lot::Mutex;
use sigla_planner::expr::Expr;
use sigla_planner::logical::WithTableId;
use sigla_planner::physical::{Join, Operator, Unnest};

use super::aggregate::Aggregated;
use super::filter::{Condition, RuntimeFilter};
use super::graph::{BuildFilters, FilterId, Goal, Graph, Node, NodeId, RecursiveTerm};
use super::join::BuildSide;
use super::materialize::Spool;
use super::sort::Sort;
use super::{Results, Tables, aggregate, decode, expand, filter, limit, project, recursive, scan};
use super::{union, unnest, values, window};
use crate::exec::{Context, Field, Layout, Meter, Profile, Query, StageId, Stream};
use crate::exec::{boxed, run_stages};
use crate::{Error, Result};

/// What a stage leaves for the nodes that read it.
enum Outcome {
    Rows(Stream),
    Groups(Aggregated),
    Built(BuildSide),
    Shared(Spool, Layout),
}

impl Outcome {
    /// A copy, if it can have several readers.
    fn shared(&self) -> Option<Self> {
        match self {
            Self::Shared(rows, layout) => Some(Self::Shared(rows.clone(), layout.clone())),
            Self::Rows(_) | Self::Groups(_) | Self::Built(_) => None,
        }
    }
}

/// A value, which is dropped once all of its readers have had it.
struct Slot<T> {
    value: Option<T>,
    readers: usize,
}

impl<T> Slot<T> {
    fn read(&mut self, copy: impl FnOnce(&T) -> Option<T>) -> Option<T> {
        self.readers -= 1;
        if self.readers == 0 { self.value.take() } else { copy(self.value.as_ref()?) }
    }
}

/// What the stages of one run share. Only its jobs hold it, so it is gone when they are.
pub(crate) struct Run {
    graph: Arc<Graph>,
    tables: Arc<dyn Tables>,
    results: Arc<Results>,
    meters: Arc<[Meter]>,
    /// In a recursion's round: the tables that come from outside the graph, by their ids.
    given: Vec<(WithTableId, Spool, Layout)>,
    outcomes: Mutex<Vec<Slot<Outcome>>>,
    filters: Mutex<Vec<Slot<Condition>>>,
}

impl Graph {
    /// A meter for each node, or none if it is not profiled.
    pub fn meters(&self) -> Arc<[Meter]> {
        self.lines.iter().map(|_| Meter::on()).collect()
    }

    /// What a run has done so far.
    pub fn profile(&self, meters: &[Meter], query: &Query) -> Option<Profile> {
        let operators: Vec<_> =
            meters.iter().zip(&self.lines).filter_map(|(it, line)| it.profile(line)).collect();
        (!operators.is_empty()).then(|| Profile { operators, stages: query.stage_profiles() })
    }
}

impl Run {
    /// Queues the work, which is done as `query` is stepped.
    pub fn start(
        graph: &Arc<Graph>,
        tables: Arc<dyn Tables>,
        results: Arc<Results>,
        meters: Arc<[Meter]>,
        query: &Arc<Query>,
    ) {
        let run = Arc::new(Self::new(graph, tables, results, meters));
        Context::start(query, |context| async move {
            // A host may not end one input before another has been read, so then no stage waits by choice.
            let may_wait = !run.tables.has_inputs();
            let stages = run.graph.stages.iter();
            let needs =
                stages.map(|it| &(if may_wait { &it.awaits } else { &it.needs })[..]).collect();
            run_stages(needs, &context, |stage, context| {
                Box::pin(run.clone().stage(stage, context))
            })
            .await
        });
    }

    fn new(
        graph: &Arc<Graph>,
        tables: Arc<dyn Tables>,
        results: Arc<Results>,
        meters: Arc<[Meter]>,
    ) -> Self {
        let outcomes = Mutex::new(
            graph.stages.iter().map(|it| Slot { value: None, readers: it.readers }).collect(),
        );
        let filters = Mutex::new(
            graph.filter_readers.iter().map(|it| Slot { value: None, readers: *it }).collect(),
        );
        Self { graph: graph.clone(), tables, results, meters, given: Vec::new(), outcomes, filters }
    }

    /// What runs a recursion's rounds, in which `table` is the working table.
    fn rounds(&self, term: &RecursiveTerm, table: WithTableId) -> recursive::RunRound {
        let mut given = self.given.clone();
        for (id, stage) in &term.tables {
            if let Some(Outcome::Shared(rows, layout)) =
                self.outcomes.lock()[stage.0].read(Outcome::shared)
            {
                given.push((*id, rows, layout));
            }
        }
        let (graph, tables) = (term.graph.clone(), self.tables.clone());
        let (results, meters) = (self.results.clone(), self.meters.clone());
        Arc::new(move |rows, layout, context| {
            let given = given.iter().cloned().chain([(table, rows, layout)]).collect();
            let run = Self::new(&graph, tables.clone(), results.clone(), meters.clone());
            let run = Arc::new(Self { given, ..run });
            Box::pin(async move {
                let last = run.graph.stages.len() - 1;
                for stage in 0..last {
                    run.clone().stage(StageId(stage), context.clone()).await?;
                }
                run.open(StageId(last), &context).await
            })
        })
    }

    /// A node, and the context that has its meter.
    fn node(&self, id: NodeId, context: &Context) -> (&Node, Context) {
        let node = &self.graph.nodes[id.0];
        (node, context.with_meter(self.meters.get(node.line).unwrap_or(&context.meter)))
    }

    async fn stage(self: Arc<Self>, id: StageId, context: Context) -> Result<()> {
        let stage = &self.graph.stages[id.0];
        let (node, own) = &self.node(stage.owner, &context);
        let (output, tables) = (&node.output[..], &*self.tables);
        // A top-N's cutoff is there before the scans that test it are opened.
        let mut sort = None;
        if let (Goal::Breaker { cutoff }, Operator::Sort(plan)) = (&stage.goal, &node.operator) {
            let sort = sort.insert(Sort::new(&plan.keys, limit::range(&plan.limit, own)?, own));
            cutoff.inspect(|it| self.give(*it, sort.cutoff.clone().map(Condition::Cutoff)));
        }
        let rows = self.open(id, &context).await?;
        let outcome = match (&stage.goal, &node.operator) {
            (Goal::Result, _) => return self.results.clone().send(rows, own).await,
            (Goal::Shared, _) => {
                let fields = rows.layout.fields().to_vec();
                let rows = boxed(Spool::of(rows, own)).await?;
                let layout = rows.layout(&fields, own)?;
                Outcome::Shared(rows, layout)
            }
            (Goal::Build(filters), Operator::Join(join)) => {
                Outcome::Built(boxed(self.build(join, rows, filters, own)).await?)
            }
            (_, operator @ Operator::Sort(plan)) => {
                let is_result = node.consumer.is_result && plan.limit == Default::default();
                let rows = if is_result { self.results.foresee(rows, own) } else { rows };
                let sort = sort.ok_or_else(|| cannot_run(operator))?;
                Outcome::Rows(boxed(sort.run(rows, output, own)).await?)
            }
            (_, Operator::Aggregate(plan)) => {
                let limit = node.consumer.limit.as_ref().map(|it| limit::range(it, own));
                let wanted = limit.transpose()?.map_or(usize::MAX, |rows| rows.end);
                Outcome::Groups(
                    boxed(aggregate::run(rows, plan, output, wanted, tables, own)).await?,
                )
            }
            (_, Operator::Window(plan)) => {
                Outcome::Rows(boxed(window::run(rows, plan, output, tables, own)).await?)
            }
            (_, other) => return Err(cannot_run(other)),
        };
        let slot = &mut self.outcomes.lock()[id.0];
        slot.value = (slot.readers > 0).then_some(outcome);
        Ok(())
    }

    /// Keeps a join's build side, and gives those of its runtime filters that some node tests.
    async fn build(
        &self,
        join: &Join,
        rows: Stream,
        filters: &BuildFilters,
        context: &Context,
    ) -> Result<BuildSide> {
        let build = BuildSide::new(join, rows, context).await?;
        let is_read = |filter: FilterId| self.graph.filter_readers[filter.0] > 0;
        for (filter, key) in &filters.keys {
            if is_read(*filter) {
                let keys = build.key_set(join, key, filters.probe_rows, context).await?;
                self.give(*filter, keys.map(Condition::Keys));
            }
        }
        for (filter, condition) in filters.conditions.iter().filter(|it| is_read(it.0)) {
            let predicate = build.with_constants(condition, context)?;
            self.give(*filter, predicate.map(Arc::new).map(Condition::Predicate));
        }
        if let Some(filter) = filters.emptiness.filter(|_| build.is_empty()) {
            self.give(filter, Some(Condition::Predicate(Arc::new(Expr::literal(false)))));
        }
        Ok(build)
    }

    /// Sets up the pipelines of a stage. That indexes its joins' build sides. A join that must
    /// partition both its sides reads its probe side here.
    async fn open(&self, stage: StageId, context: &Context) -> Result<Stream> {
        let mut streams = Vec::new();
        for id in &self.graph.stages[stage.0].nodes {
            let (node, context) = &self.node(*id, context);
            let inputs = streams.split_off(streams.len() - node.streamed_inputs);
            let rows = match (&node.operator, self.outcome(node)) {
                (Operator::Join(join), Some(Outcome::Built(built))) => {
                    let mut rows =
                        boxed(built.probe(join, only(inputs)?, &node.output, context)).await?;
                    rows.layout.rows = node.estimated_rows;
                    rows
                }
                (_, Some(Outcome::Groups(groups))) => {
                    boxed(groups.stream(&self.filters_of(node), context)).await?
                }
                (_, outcome) => self.stream(node, inputs, outcome, context)?,
            };
            streams.push(project::counted(project::select(rows, &node.output, context)?, context));
        }
        only(streams)
    }

    /// The rows of a node that needs no work before it gives them.
    fn stream(
        &self,
        node: &Node,
        inputs: Vec<Stream>,
        outcome: Option<Outcome>,
        context: &Context,
    ) -> Result<Stream> {
        let (output, tables) = (&node.output[..], &*self.tables);
        let estimated = |mut rows: Stream| {
            rows.layout.rows = node.estimated_rows;
            rows
        };
        match (&node.operator, outcome) {
            (_, Some(Outcome::Rows(rows))) => Ok(rows),
            (Operator::WithScan(scan), Some(Outcome::Shared(rows, all))) => {
                let sources: hashbrown::HashMap<_, _> = scan.columns.iter().copied().collect();
                let positions: Vec<_> = output
                    .iter()
                    .map(|it| all.position(sources[&it.column.id]))
                    .collect::<Result<_>>()?;
                let fields = output.iter().zip(&positions).map(|(it, at)| Field {
                    column: it.column.clone(),
                    ..all.fields()[*at].clone()
                });
                let layout = Layout::new(fields, all.rows);
                let rows = project::pick(rows.stream(&all, context), positions, layout, context);
                filter::stream(rows, &[], self.filters_of(node), output, context)
            }
            (Operator::Scan(table), _) => {
                scan::stream(table, node, self.filters_of(node), tables, context)
            }
            (Operator::KeyProbe(probe), _) => values::key_probe(probe, output, tables, context),
            (Operator::MetaScan(scan), _) => values::metadata(scan, tables, context),
            (Operator::Values(rows), _) => values::literals(rows, output, context),
            (Operator::Filter(all), _) => {
                filter::stream(only(inputs)?, all, Vec::new(), output, context).map(estimated)
            }
            (Operator::Project(exprs), _) => {
                project::compute(only(inputs)?, exprs, output, context)
            }
            (Operator::Union, _) => union::stream(inputs, output, context),
            (Operator::Window(it), _) => Ok(window::stream(only(inputs)?, it, context)),
            (Operator::Unnest(Unnest { array, element, .. }), _) => {
                unnest::stream(only(inputs)?, *array, *element, output, context).map(estimated)
            }
            (Operator::Expand(sets), _) => expand::stream(only(inputs)?, sets, output, context),
            (Operator::Limit(limit), _) => {
                Ok(limit::stream(only(inputs)?, limit::range(limit, context)?, context))
            }
            (Operator::Decode(columns), _) => {
                decode::stream(only(inputs)?, columns.iter().copied(), context)
            }
            (Operator::With(_), _) => only(inputs),
            (operator @ Operator::Recursive(it), _) => {
                let term = node.recursive_term.as_ref().ok_or_else(|| cannot_run(operator))?;
                let (rounds, rows) = (self.rounds(term, it.table.id), node.estimated_rows);
                recursive::stream(only(inputs)?, rounds, it.distinct, output, rows, context)
            }
            (other, _) => Err(cannot_run(other)),
        }
    }

    fn outcome(&self, node: &Node) -> Option<Outcome> {
        if let (Operator::WithScan(scan), None) = (&node.operator, node.reads) {
            let (_, rows, layout) = self.given.iter().rfind(|(id, ..)| *id == scan.table.id)?;
            return Some(Outcome::Shared(rows.clone(), layout.clone()));
        }
        self.outcomes.lock()[node.reads?.0].read(Outcome::shared)
    }

    fn give(&self, filter: FilterId, condition: Option<Condition>) {
        self.filters.lock()[filter.0].value = condition;
    }

    fn filters_of(&self, node: &Node) -> Vec<RuntimeFilter> {
        let filters = node.filters.iter().filter_map(|route| {
            let condition =
                self.filters.lock()[route.filter.0].read(|condition| Some(condition.clone()))?;
            Some(RuntimeFilter { columns: route.columns.clone(), condition })
        });
        filters.collect()
    }
}

fn only(mut inputs: Vec<Stream>) -> Result<Stream> {
    inputs.pop().ok_or_else(|| Error::invalid_plan("a node has no input"))
}

fn cannot_run(operator: &Operator) -> Error {
    Error::invalid_plan(format!("the runtime cannot run {operator:?}"))
}
