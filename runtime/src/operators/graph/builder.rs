//! Cutting a plan into stages, in one walk from its root.
//!
//! Two things travel down with the walk: the runtime filters of the operators above, and what is
//! known of each node's consumer. A node joins the stage that is open, and an input that must be
//! complete first gets a stage of its own.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;
use sigla_planner::logical::{JoinKind, WithTableId};
use sigla_planner::physical::{Join, Operator, PhysicalPlan};

use super::is_breaker;
use super::routing::{self, Origin, Route};
use super::{BuildFilters, Consumer, FilterId, Goal, Graph, Node, NodeId, RecursiveTerm, Stage};
use crate::exec::StageId;

pub(super) struct Subplan {
    pub plan: PhysicalPlan,
    /// Its first line of `EXPLAIN`.
    pub line: usize,
}

pub(super) struct Builder {
    /// The stages below a node name it, so it has its place before it is complete.
    nodes: Vec<Option<Node>>,
    stages: Vec<Stage>,
    filter_readers: Vec<usize>,
    schema: SchemaRef,
    lines: Vec<String>,
    /// The stage of each `WITH` table, by its id.
    shared: Vec<(WithTableId, StageId)>,
}

impl Builder {
    pub fn build(plan: Subplan, schema: SchemaRef, lines: Vec<String>) -> Arc<Graph> {
        let (nodes, stages, filter_readers, shared) = Default::default();
        let mut builder = Self { nodes, stages, filter_readers, schema, lines, shared };
        let reader = Consumer { is_streamed: true, is_result: true, ..Consumer::default() };
        builder.stage(NodeId(0), Goal::Result, plan, Vec::new(), reader);
        let Self { nodes, stages, filter_readers, schema, lines, .. } = builder;
        let nodes = nodes.into_iter().map_while(|node| node).collect();
        Arc::new(Graph { nodes, stages, filter_readers, schema, lines })
    }

    fn stage(
        &mut self,
        owner: NodeId,
        goal: Goal,
        plan: Subplan,
        routes: Vec<Route>,
        consumer: Consumer,
    ) -> StageId {
        let (needs, awaits, nodes) = Default::default();
        let mut stage = Stage { needs, awaits, nodes, owner, goal, readers: 0 };
        self.add(plan, routes, consumer, &mut stage);
        stage.awaits.extend(&stage.needs);
        for stages in [&mut stage.needs, &mut stage.awaits] {
            stages.sort_unstable();
            stages.dedup();
        }
        self.stages.push(stage);
        StageId(self.stages.len() - 1)
    }

    fn add(&mut self, plan: Subplan, routes: Vec<Route>, consumer: Consumer, open: &mut Stage) {
        let Subplan { plan: PhysicalPlan { operator, inputs, output, estimated_rows, .. }, line } =
            plan;
        let (id, mut inputs) = (NodeId(self.nodes.len()), self.numbered(inputs, line + 1));
        self.nodes.push(None);
        let filters = routing::tested_by(&operator, &output, &routes);
        let below =
            |input: &Subplan| routing::below(&operator, &output, &input.plan.output, &routes);
        let (mut streamed_inputs, mut reads, mut recursive_term) =
            (inputs.len().min(1), None, None);
        match &operator {
            Operator::WithScan(scan) => {
                reads = self.shared.iter().rfind(|(it, _)| *it == scan.table.id).map(|it| it.1);
            }
            Operator::With(tables) => {
                for (table, input) in tables.iter().zip(inputs.drain(..tables.len())) {
                    let stage =
                        self.stage(id, Goal::Shared, input, Vec::new(), Consumer::default());
                    self.shared.push((table.id, stage));
                }
                self.add(inputs.remove(0), routes, consumer.streamed(), open);
            }
            Operator::Recursive(_) => {
                recursive_term = Some(self.recursive_term(inputs.remove(1), open));
                self.add(inputs.remove(0), Vec::new(), Consumer::default(), open);
            }
            Operator::Join(join) => {
                reads = Some(self.join(id, join, inputs, routes, &consumer, open))
            }
            breaker if is_breaker(breaker) => {
                let routes = below(&inputs[0]);
                streamed_inputs = 0;
                reads = Some(self.breaker(id, breaker, inputs.remove(0), routes));
            }
            other => {
                streamed_inputs = inputs.len();
                for input in inputs {
                    let (routes, consumer) = (below(&input), consumer.below(other, &input.plan));
                    self.add(input, routes, consumer, open);
                }
            }
        }
        for route in &filters {
            self.filter_readers[route.filter.0] += 1;
            match route.origin {
                Origin::Keys(stage) | Origin::Predicate(stage) => open.needs.push(stage),
                Origin::Emptiness(stage) => open.awaits.push(stage),
                Origin::Cutoff => {}
            }
        }
        reads.into_iter().for_each(|stage| self.read(stage, open));
        open.nodes.push(id);
        self.nodes[id.0] = Some(Node {
            operator,
            output,
            estimated_rows: estimated_rows as usize,
            line,
            streamed_inputs,
            reads,
            filters,
            consumer,
            recursive_term,
        });
    }

    fn numbered(&self, inputs: Vec<PhysicalPlan>, mut next_line: usize) -> Vec<Subplan> {
        let numbered = inputs.into_iter().map(|plan| {
            let line = next_line;
            next_line += if self.lines.is_empty() { 0 } else { size(&plan) };
            Subplan { plan, line }
        });
        numbered.collect()
    }

    fn read(&mut self, stage: StageId, open: &mut Stage) {
        self.stages[stage.0].readers += 1;
        open.needs.push(stage);
    }

    fn new_filter(&mut self) -> FilterId {
        self.filter_readers.push(0);
        FilterId(self.filter_readers.len() - 1)
    }

    fn recursive_term(&mut self, term: Subplan, open: &mut Stage) -> Arc<RecursiveTerm> {
        let tables = self.shared.iter().filter(|(table, _)| scans(&term.plan, *table));
        let tables = tables.copied().collect_vec();
        tables.iter().for_each(|(_, stage)| self.read(*stage, open));
        let graph = Self::build(term, self.schema.clone(), self.lines.clone());
        Arc::new(RecursiveTerm { graph, tables })
    }

    /// Adds a breaker's input, and gives its stage.
    fn breaker(
        &mut self,
        id: NodeId,
        operator: &Operator,
        input: Subplan,
        mut routes: Vec<Route>,
    ) -> StageId {
        let cutoff = match operator {
            Operator::Sort(sort) if sort.limit.count.is_some() && !sort.keys.is_empty() => {
                let (filter, keys) = (self.new_filter(), sort.keys.iter().map(|key| key.column));
                routes.push(Route::new(filter, keys, Origin::Cutoff));
                Some(filter)
            }
            _ => None,
        };
        let is_aggregate = matches!(operator, Operator::Aggregate(_));
        let consumer = Consumer { is_aggregate, ..Consumer::default() };
        self.stage(id, Goal::Breaker { cutoff }, input, routes, consumer)
    }

    /// Adds both sides, and gives the build side's stage.
    fn join(
        &mut self,
        id: NodeId,
        join: &Join,
        mut inputs: Vec<Subplan>,
        routes: Vec<Route>,
        consumer: &Consumer,
        open: &mut Stage,
    ) -> StageId {
        let (build, probe) = (inputs.remove(1), inputs.remove(0));
        let filters = self.build_filters(join, &consumer.predicates, &probe.plan);
        let stage = self.stage(
            id,
            Goal::Build(filters.clone()),
            build,
            routing::to_build_side(join, &routes),
            Consumer::default(),
        );
        let mut routes = routing::to_probe_side(join, routes);
        for (filter, key) in &filters.keys {
            routes.push(Route::new(*filter, [key.left], Origin::Keys(stage)));
        }
        for (filter, condition) in &filters.conditions {
            let columns = columns_in(condition, &probe.plan);
            routes.push(Route::new(*filter, columns, Origin::Predicate(stage)));
        }
        routes.extend(filters.emptiness.map(|it| Route::new(it, [], Origin::Emptiness(stage))));
        self.add(probe, routes, consumer.streamed(), open);
        stage
    }

    fn build_filters(&mut self, join: &Join, above: &[Expr], probe: &PhysicalPlan) -> BuildFilters {
        let keys = join.keys.iter().chain(join.alternatives.first().into_iter().flatten());
        let keys = keys.filter(|_| join.kind.drops_unmatched_left());
        let keys = keys.map(|key| (self.new_filter(), *key)).collect_vec();

        // One build row, as a scalar subquery has, makes constants of its columns.
        let conditions = match join.kind {
            _ if !keys.is_empty() || !join.keys.is_empty() => &[],
            JoinKind::Inner | JoinKind::Semi => &join.residual[..],
            JoinKind::Single if join.residual.is_empty() => above,
            _ => &[],
        };
        let conditions = conditions
            .iter()
            .filter(|it| it.is_deterministic() && !columns_in(it, probe).is_empty())
            .map(|it| (self.new_filter(), it.clone()))
            .collect();

        // A probe side that only streams stops by itself, but a sort or a window would run first.
        let is_skippable = join.kind.drops_unmatched_left() && has_breaker(probe);
        let emptiness = is_skippable.then(|| self.new_filter());
        BuildFilters { keys, conditions, emptiness, probe_rows: probe.estimated_rows as usize }
    }
}

impl Consumer {
    /// That of an input whose rows an operator passes on as they come, though not one for one.
    fn streamed(&self) -> Self {
        Self { is_streamed: self.is_streamed, ..Self::default() }
    }

    /// That of `input`, below an operator that is no breaker and has this one.
    fn below(&self, operator: &Operator, input: &PhysicalPlan) -> Self {
        match (operator, &input.operator) {
            (Operator::Project(_) | Operator::Decode(_), _) => {
                Self { is_result: self.is_result, limit: self.limit.clone(), ..self.streamed() }
            }
            (Operator::Limit(limit), _) => {
                Self { is_streamed: true, limit: Some(limit.clone()), ..Self::default() }
            }
            (Operator::Filter(predicates), Operator::Join(_)) => {
                Self { predicates: predicates.clone(), ..self.streamed() }
            }
            _ => self.streamed(),
        }
    }
}

/// The columns that `condition` reads of `plan`.
fn columns_in(condition: &Expr, plan: &PhysicalPlan) -> Vec<ColumnId> {
    let is_own = |id: &ColumnId| plan.output.iter().any(|it| it.column.id == *id);
    condition.columns().into_iter().filter(is_own).collect()
}

fn size(plan: &PhysicalPlan) -> usize {
    1 + plan.inputs.iter().map(size).sum::<usize>()
}

fn has_breaker(plan: &PhysicalPlan) -> bool {
    is_breaker(&plan.operator) || plan.inputs.iter().any(has_breaker)
}

fn scans(plan: &PhysicalPlan, table: WithTableId) -> bool {
    matches!(&plan.operator, Operator::WithScan(scan) if scan.table.id == table)
        || plan.inputs.iter().any(|input| scans(input, table))
}
