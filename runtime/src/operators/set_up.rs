//! One run of a graph: setting up each stage's pipelines, and passing its outcome on.

use std::sync::Arc;

use parking_lot::Mutex;
use sigla_planner::expr::Expr;
use sigla_planner::physical::{Operator, Unnest};

use super::aggregate::Aggregated;
use super::filter::{Condition, RuntimeFilter};
use super::graph::{Goal, Graph, Node, Route, Step};
use super::join::Build;
use super::materialize::Spool;
use super::sort::Sort;
use super::{Results, Tables, aggregate, expand, limit, project, recursive, scan};
use super::{unnest, values, window};
use crate::exec::{Context, Field, Layout, Meter, Profile, Query, Stream, boxed, run_stages};
use crate::{Error, Result};

/// What a stage leaves for the nodes that read it.
enum Outcome {
    Rows(Stream),
    Groups(Aggregated),
    Built(Build),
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
    given: Vec<(u32, Spool, Layout)>,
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
    fn rounds(&self, step: &Step, table: u32) -> recursive::Step {
        let mut given = self.given.clone();
        for (id, stage) in &step.tables {
            if let Some(Outcome::Shared(rows, layout)) =
                self.outcomes.lock()[*stage].read(Outcome::shared)
            {
                given.push((*id, rows, layout));
            }
        }
        let (graph, tables) = (step.graph.clone(), self.tables.clone());
        let (results, meters) = (self.results.clone(), self.meters.clone());
        Arc::new(move |rows, layout, context| {
            let given = given.iter().cloned().chain([(table, rows, layout)]).collect();
            let run = Self::new(&graph, tables.clone(), results.clone(), meters.clone());
            let run = Arc::new(Self { given, ..run });
            Box::pin(async move {
                let last = run.graph.stages.len() - 1;
                for stage in 0..last {
                    run.clone().stage(stage, context.clone()).await?;
                }
                run.rows(last, &context).await
            })
        })
    }

    fn context_of(&self, node: usize, context: &Context) -> Context {
        context.with_meter(self.meters.get(self.graph.nodes[node].line).unwrap_or(&context.meter))
    }

    async fn stage(self: Arc<Self>, id: usize, context: Context) -> Result<()> {
        let (owner, goal) = &self.graph.stages[id].goal;
        let (node, own) = (&self.graph.nodes[*owner], &self.context_of(*owner, &context));
        let sort = match (goal, &node.operator) {
            (Goal::Breaker(filter), Operator::Sort(sort)) => {
                let sort = Sort::new(&sort.keys, values::window(&sort.limit, own)?, own);
                filter.iter().for_each(|filter| {
                    self.give(*filter, sort.cutoff.clone().map(Condition::Cutoff))
                });
                Some(sort)
            }
            _ => None,
        };
        let rows = self.rows(id, &context).await?;
        let outcome = match (goal, &node.operator, sort) {
            (Goal::Result, ..) => return self.results.clone().send(rows, own).await,
            (Goal::Shared, ..) => {
                let fields = rows.layout.fields().to_vec();
                let rows = boxed(Spool::of(rows, own)).await?;
                let layout = rows.layout(&fields, own)?;
                Outcome::Shared(rows, layout)
            }
            (Goal::Build { keys, conditions, emptiness, probe_rows }, Operator::Join(join), _) => {
                let built = boxed(Build::new(rows, own)).await?;
                let is_read = |filter: usize| self.graph.filter_readers[filter] > 0;
                for (filter, key) in keys {
                    if is_read(*filter) {
                        let keys = boxed(built.key_set((join, key), *probe_rows, own)).await?;
                        self.give(*filter, keys.map(Condition::Keys));
                    }
                }
                for (filter, condition) in conditions.iter().filter(|it| is_read(it.0)) {
                    let predicate = built.with_constants(condition, own)?;
                    self.give(*filter, predicate.map(Arc::new).map(Condition::Predicate));
                }
                if let Some(filter) = emptiness.filter(|_| built.is_empty()) {
                    self.give(filter, Some(Condition::Predicate(Arc::new(Expr::literal(false)))));
                }
                Outcome::Built(built)
            }
            (_, Operator::Sort(plan), Some(sort)) => {
                let is_result = plan.limit == Default::default()
                    && self.graph.nodes[..*owner].iter().all(Node::keeps_rows);
                let rows = if is_result { self.results.foresee(rows, own) } else { rows };
                Outcome::Rows(boxed(sort.run(rows, &node.output, own)).await?)
            }
            (_, Operator::Aggregate(aggregation), _) => {
                let limit = node.limit.as_ref().map(|it| values::window(it, own)).transpose()?;
                let wanted = (&node.output[..], limit.map_or(usize::MAX, |rows| rows.end));
                Outcome::Groups(
                    boxed(aggregate::run(rows, aggregation, wanted, &*self.tables, own)).await?,
                )
            }
            (_, Operator::Window(window), _) => Outcome::Rows(
                boxed(window::run(rows, window, &node.output, &*self.tables, own)).await?,
            ),
            (_, other, _) => return Err(cannot_run(other)),
        };
        let slot = &mut self.outcomes.lock()[id];
        slot.value = (slot.readers > 0).then_some(outcome);
        Ok(())
    }

    /// Sets up the pipelines of a stage.
    async fn rows(&self, stage: usize, context: &Context) -> Result<Stream> {
        let mut streams = Vec::new();
        for id in &self.graph.stages[stage].nodes {
            let (node, context) = (&self.graph.nodes[*id], &self.context_of(*id, context));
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
                project::filter(rows, &[], self.filters_of(node), output, context)
            }
            (Operator::Scan(table), _) => {
                scan::stream(table, node, self.filters_of(node), tables, context)
            }
            (Operator::KeyProbe(probe), _) => values::key_probe(probe, output, tables, context),
            (Operator::MetaScan(scan), _) => values::metadata(scan, tables, context),
            (Operator::Values(rows), _) => values::literals(rows, output, context),
            (Operator::Filter(all), _) => {
                project::filter(only(inputs)?, all, Vec::new(), output, context).map(estimated)
            }
            (Operator::Project(exprs), _) => {
                project::compute(only(inputs)?, exprs, output, context)
            }
            (Operator::Union, _) => project::union(inputs, output, context),
            (Operator::Unnest(Unnest { array, element, .. }), _) => {
                unnest::stream(only(inputs)?, *array, *element, output, context).map(estimated)
            }
            (Operator::Expand(sets), _) => expand::stream(only(inputs)?, sets, output, context),
            (Operator::Limit(limit), _) => {
                Ok(limit::stream(only(inputs)?, values::window(limit, context)?, context))
            }
            (Operator::Decode(columns), _) => {
                project::decode(only(inputs)?, columns.iter().copied(), context)
            }
            (Operator::With(_), _) => only(inputs),
            (operator @ Operator::Recursive(it), _) => {
                let step = node.step.as_ref().ok_or_else(|| cannot_run(operator))?;
                let (step, rows) = (self.rounds(step, it.table.id), node.estimated_rows);
                recursive::stream(only(inputs)?, step, it.distinct, output, rows, context)
            }
            (other, _) => Err(cannot_run(other)),
        }
    }

    fn outcome(&self, node: &Node) -> Option<Outcome> {
        if let (Operator::WithScan(scan), None) = (&node.operator, node.reads) {
            let (_, rows, layout) = self.given.iter().rfind(|(id, ..)| *id == scan.table.id)?;
            return Some(Outcome::Shared(rows.clone(), layout.clone()));
        }
        self.outcomes.lock()[node.reads?].read(Outcome::shared)
    }

    fn give(&self, filter: usize, condition: Option<Condition>) {
        self.filters.lock()[filter].value = condition;
    }

    fn filters_of(&self, node: &Node) -> Vec<RuntimeFilter> {
        let filters = node.filters.iter().filter_map(|route| {
            let condition =
                self.filters.lock()[route.filter].read(|condition| Some(condition.clone()))?;
            let Route { columns, mappings, .. } = route.clone();
            Some(RuntimeFilter { columns, mappings, condition })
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
