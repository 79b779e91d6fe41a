//! A physical plan as a graph of stages. Making one runs nothing, and a prepared plan keeps its own.
//!
//! A stage ends where all rows are needed before any can go on: at an aggregate, a sort, a window,
//! a join's build side, a shared table, or the result. It needs the stages whose rows it reads, and those
//! whose runtime filters its scans test. Its pipelines are set up only once those have finished, so
//! they know their sizes, ranges and keys.
//!
//! A recursion's step is a graph of its own, which is run once for each round.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use itertools::Itertools;
use sigla_planner::ColumnId;
use sigla_planner::expr::{Expr, Op};
use sigla_planner::logical::{JoinKind, Limit, Window};
use sigla_planner::physical::{Aggregation, Join, JoinKey, Operator, Output, PhysicalPlan};

pub(crate) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// Each after those that it needs.
    pub(super) stages: Vec<Stage>,
    /// How many nodes test each runtime filter.
    pub(super) filter_readers: Vec<usize>,
    pub schema: SchemaRef,
    /// The lines of `EXPLAIN`, if runs are to be profiled.
    pub(super) lines: Vec<String>,
}

#[derive(Clone)]
pub(super) struct Node {
    pub operator: Operator,
    pub output: Vec<Output>,
    pub estimated_rows: usize,
    /// Its line of `EXPLAIN`.
    pub line: usize,
    /// How many of its inputs are set up in its own stage.
    pub streamed_inputs: usize,
    /// The stage whose outcome it reads.
    pub reads: Option<usize>,
    /// The runtime filters that it tests.
    pub filters: Vec<Route>,
    /// Whether its rows may reach a reader before all of them have been read.
    pub is_streamed: bool,
    /// The limit that takes its rows as they are, if one does.
    pub limit: Option<Limit>,
    /// Whether an aggregate takes its rows as they are.
    pub is_aggregated: bool,
    pub step: Option<Arc<Step>>,
}

/// What a recursion runs in each round. The rows of its last stage are the round's.
pub(super) struct Step {
    pub graph: Arc<Graph>,
    /// The stage of each table that it reads of the graph around it, by the table's id.
    pub tables: Vec<(u32, usize)>,
}

pub(super) struct Stage {
    pub needs: Vec<usize>,
    /// Those, and the build sides that leave it nothing to do if they are empty.
    pub awaits: Vec<usize>,
    /// Each after its inputs.
    pub nodes: Vec<usize>,
    /// The node that takes their rows, and how.
    pub goal: (usize, Goal),
    /// How many nodes read its outcome.
    pub readers: usize,
}

pub(super) enum Goal {
    /// The node's own rows, which need all of its input. A top-N gives a runtime filter meanwhile.
    Breaker(Option<usize>),
    /// A join's build side, which gives a runtime filter for some keys and conditions.
    Build {
        keys: Vec<(usize, JoinKey)>,
        conditions: Vec<(usize, Expr)>,
        /// The filter that drops every row if there is no build row.
        emptiness: Option<usize>,
        probe_rows: usize,
    },
    Shared,
    Result,
}

/// The way from an operator's runtime filter to some columns below it.
#[derive(Clone)]
pub(super) struct Route {
    pub filter: usize,
    pub columns: Vec<ColumnId>,
    /// As a [`RuntimeFilter`](super::filter::RuntimeFilter) has them.
    pub mappings: Vec<Option<Expr>>,
    origin: Origin,
}

/// What a runtime filter tests, and the stage that gives it.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// It drops every NULL, so it may also drop rows that an outer join would then pad.
    Keys(usize),
    Predicate(usize),
    /// It has no columns, and drops all rows or none. It passes only operators that then give no row
    /// either, since one that saw just some of its rows could fail on them.
    Emptiness(usize),
    /// It stays within its own stage, and works with just the first of its columns too.
    Cutoff,
}

impl Route {
    /// What is left of it below an operator that gives each column under another id, or not at all.
    fn renamed(&self, below: impl Fn(ColumnId) -> Option<ColumnId>) -> Option<Self> {
        let columns = self.columns.iter().map_while(|column| below(*column)).collect_vec();
        let needed = if self.origin == Origin::Cutoff { 1 } else { self.columns.len() };
        (columns.len() >= needed).then(|| Self {
            columns,
            mappings: self.mappings.clone(),
            ..*self
        })
    }

    /// The same below a projection. A cutoff goes on through one mapped expression for each key.
    fn projected<'a>(&self, expr_of: impl Fn(ColumnId) -> Option<&'a Expr>) -> Option<Self> {
        if self.origin != Origin::Cutoff {
            return self.renamed(|id| expr_of(id)?.as_column());
        }
        let is_fixed = |expr: &Expr| !expr.any(&mut |it| matches!(it.op, Op::Parameter(_)));
        let keys = self.columns.iter().enumerate().map_while(|(at, id)| {
            match (expr_of(*id)?, self.mappings.get(at).cloned().flatten()) {
                (expr, None) if expr.op == Op::Mapped && expr.is_movable() && is_fixed(expr) => {
                    Some((expr.only_column()?, Some(expr.clone())))
                }
                (expr, mapping) => Some((expr.as_column()?, mapping)),
            }
        });
        let (columns, mappings): (Vec<_>, _) = keys.unzip();
        (!columns.is_empty()).then_some(Self { columns, mappings, ..*self })
    }

    fn new(filter: usize, columns: Vec<ColumnId>, origin: Origin) -> Self {
        Self { filter, columns, mappings: Vec::new(), origin }
    }

    fn is_of_keys(&self) -> bool {
        matches!(self.origin, Origin::Keys(_))
    }

    fn is_of_emptiness(&self) -> bool {
        matches!(self.origin, Origin::Emptiness(_))
    }
}

impl Node {
    /// Whether it gives one row for each of its input's.
    pub fn keeps_rows(&self) -> bool {
        matches!(self.operator, Operator::Project(_) | Operator::Decode(_))
    }

    pub fn is_breaker(operator: &Operator) -> bool {
        matches!(operator, Operator::Aggregate(_) | Operator::Sort(_) | Operator::Window(_))
    }
}

/// The stage that nodes are being added to.
#[derive(Default)]
struct Open {
    needs: Vec<usize>,
    awaits: Vec<usize>,
    nodes: Vec<usize>,
}

struct Builder {
    graph: Graph,
    /// The stage of each `WITH` table, by its id.
    shared: Vec<(u32, usize)>,
    /// The predicates of a filter, while the join right below it is added.
    above: Vec<Expr>,
}

impl Graph {
    /// `plan` has been checked.
    pub fn new(plan: PhysicalPlan, is_profiled: bool) -> Arc<Self> {
        let (schema, lines) = (
            super::result_schema(&plan.output),
            if is_profiled { plan.describe() } else { Vec::new() },
        );
        Self::with_lines((plan, 0), schema, lines)
    }

    fn with_lines(plan: Input, schema: SchemaRef, lines: Vec<String>) -> Arc<Self> {
        let graph = Self {
            nodes: Vec::new(),
            stages: Vec::new(),
            filter_readers: Vec::new(),
            schema,
            lines,
        };
        let mut builder = Builder { graph, shared: Vec::new(), above: Vec::new() };
        builder.stage(plan, Vec::new(), (0, Goal::Result));
        Arc::new(builder.graph)
    }
}

/// A subplan, and its first line of `EXPLAIN`.
type Input = (PhysicalPlan, usize);

fn emptiness(routes: &[Route]) -> impl Iterator<Item = Route> {
    routes.iter().filter(|route| route.is_of_emptiness()).cloned()
}

fn size(plan: &PhysicalPlan) -> usize {
    1 + plan.inputs.iter().map(size).sum::<usize>()
}

fn has_breaker(plan: &PhysicalPlan) -> bool {
    Node::is_breaker(&plan.operator) || plan.inputs.iter().any(has_breaker)
}

fn reads(plan: &PhysicalPlan, table: u32) -> bool {
    matches!(&plan.operator, Operator::WithScan(scan) if scan.table.id == table)
        || plan.inputs.iter().any(|input| reads(input, table))
}

impl Builder {
    fn stage(&mut self, plan: Input, routes: Vec<Route>, goal: (usize, Goal)) -> usize {
        let mut open = Open::default();
        self.add(plan, routes, &mut open, matches!(goal.1, Goal::Result));
        let Open { mut needs, mut awaits, nodes } = open;
        awaits.extend(&needs);
        for stages in [&mut needs, &mut awaits] {
            stages.sort_unstable();
            stages.dedup();
        }
        self.graph.stages.push(Stage { needs, awaits, nodes, goal, readers: 0 });
        self.graph.stages.len() - 1
    }

    fn new_filter(&mut self) -> usize {
        self.graph.filter_readers.push(0);
        self.graph.filter_readers.len() - 1
    }

    fn add(&mut self, (plan, line): Input, routes: Vec<Route>, open: &mut Open, is_streamed: bool) {
        let PhysicalPlan { operator, inputs, output, estimated_rows, .. } = plan;
        let (is_profiled, mut next_line) = (!self.graph.lines.is_empty(), line + 1);
        let numbered = |input: PhysicalPlan| {
            let own = next_line;
            next_line += if is_profiled { size(&input) } else { 0 };
            (input, own)
        };
        let mut inputs = inputs.into_iter().map(numbered).collect_vec();
        let mut node = Node {
            operator: Operator::Union,
            output: Vec::new(),
            estimated_rows: estimated_rows as usize,
            line,
            streamed_inputs: inputs.len(),
            reads: None,
            filters: Vec::new(),
            is_streamed,
            limit: None,
            is_aggregated: false,
            step: None,
        };
        // The stages below name it, so it gets its place before it is complete.
        let id = self.graph.nodes.len();
        self.graph.nodes.push(node.clone());

        let position = |id| output.iter().position(|output| output.column.id == id);
        let renamed = |below: &dyn Fn(ColumnId) -> Option<ColumnId>| {
            routes.iter().filter_map(|it| it.renamed(below)).collect_vec()
        };
        match &operator {
            Operator::Scan(scan) => {
                node.filters =
                    renamed(&|id| scan.columns.iter().any(|(it, _)| it.id == id).then_some(id));
            }
            Operator::WithScan(scan) => {
                node.filters = renamed(&|id| position(id).map(|_| id));
                node.reads =
                    self.shared.iter().rfind(|(table, _)| *table == scan.table.id).map(|it| it.1);
            }
            Operator::With(tables) => {
                for (table, input) in tables.iter().zip(inputs.drain(..tables.len())) {
                    let stage = self.stage(input, Vec::new(), (id, Goal::Shared));
                    self.shared.push((table.id, stage));
                }
                node.streamed_inputs = 1;
                self.add(inputs.remove(0), routes, open, is_streamed);
            }
            Operator::Recursive(_) => {
                node.streamed_inputs = 1;
                node.step = Some(self.step(inputs.remove(1), open));
                self.add(inputs.remove(0), Vec::new(), open, false);
            }
            Operator::Join(join) => {
                node.streamed_inputs = 1;
                node.reads = Some(self.join((id, join), inputs, routes, open, is_streamed));
            }
            breaker if Node::is_breaker(breaker) => {
                if let Operator::Aggregate(_) = breaker {
                    node.filters = renamed(&|id| position(id).map(|_| id));
                    node.filters.retain(|route| route.origin == Origin::Cutoff);
                    node.filters.iter_mut().for_each(|route| route.columns.truncate(1));
                }
                let (routes, cutoff) = self.below_breaker(breaker, &routes);
                node.streamed_inputs = 0;
                node.reads =
                    Some(self.stage(inputs.remove(0), routes, (id, Goal::Breaker(cutoff))));
                self.graph.nodes[id + 1].is_aggregated = matches!(breaker, Operator::Aggregate(_));
            }
            _ => {
                for input in inputs {
                    if let (Operator::Filter(all), Operator::Join(_)) =
                        (&operator, &input.0.operator)
                    {
                        self.above.clone_from(all);
                    }
                    let routes = match &operator {
                        Operator::Project(exprs) => {
                            let expr_of = |id| exprs.get(position(id)?);
                            routes.iter().filter_map(|it| it.projected(expr_of)).collect()
                        }
                        Operator::Union => {
                            let below = |id| Some(input.0.output[position(id)?].column.id);
                            let routes = routes.iter().filter(|it| !it.is_of_emptiness());
                            routes.filter_map(|it| it.renamed(below)).collect()
                        }
                        Operator::Filter(_) | Operator::Unnest(_) | Operator::Decode(_) => {
                            routes.clone()
                        }
                        Operator::Limit(_) => emptiness(&routes).collect(),
                        _ => Vec::new(),
                    };
                    self.add(
                        input,
                        routes,
                        open,
                        is_streamed || matches!(operator, Operator::Limit(_)),
                    );
                }
            }
        }
        if let Operator::Limit(limit) = &operator {
            // A node's first input has the next place.
            if let Some(below) = self.graph.nodes[id + 1..].iter_mut().find(|it| !it.keeps_rows()) {
                below.limit = Some(limit.clone());
            }
        }
        node.filters.iter().for_each(|route| self.graph.filter_readers[route.filter] += 1);
        node.reads.inspect(|stage| self.graph.stages[*stage].readers += 1);
        for route in &node.filters {
            match route.origin {
                Origin::Keys(stage) | Origin::Predicate(stage) => open.needs.push(stage),
                Origin::Emptiness(stage) => open.awaits.push(stage),
                Origin::Cutoff => {}
            }
        }
        open.needs.extend(node.reads);
        open.nodes.push(id);
        self.graph.nodes[id] = Node { operator, output, ..node };
    }

    fn step(&mut self, plan: Input, open: &mut Open) -> Arc<Step> {
        let tables = self.shared.iter().filter(|(table, _)| reads(&plan.0, *table));
        let tables = tables.copied().collect_vec();
        for (_, stage) in &tables {
            self.graph.stages[*stage].readers += 1;
            open.needs.push(*stage);
        }
        let graph = Graph::with_lines(plan, self.graph.schema.clone(), self.graph.lines.clone());
        Arc::new(Step { graph, tables })
    }

    fn below_breaker(
        &mut self,
        operator: &Operator,
        routes: &[Route],
    ) -> (Vec<Route>, Option<usize>) {
        match operator {
            Operator::Aggregate(Aggregation { keys, .. })
            | Operator::Window(Window { partition_by: keys, .. }) => {
                let of_keys = routes.iter().filter(|route| route.is_of_keys());
                let below =
                    of_keys.filter_map(|it| it.renamed(|id| keys.contains(&id).then_some(id)));
                let is_total = matches!(operator, Operator::Aggregate(_)) && keys.is_empty();
                (below.chain(emptiness(routes).filter(|_| !is_total)).collect(), None)
            }
            Operator::Sort(sort) if sort.limit.count.is_some() && !sort.keys.is_empty() => {
                let (filter, columns) =
                    (self.new_filter(), sort.keys.iter().map(|key| key.column).collect());
                let cutoff = Route::new(filter, columns, Origin::Cutoff);
                (emptiness(routes).chain([cutoff]).collect(), Some(filter))
            }
            _ => (emptiness(routes).collect(), None),
        }
    }

    /// Adds both sides, and gives the build side's stage.
    fn join(
        &mut self,
        (id, join): (usize, &Join),
        mut inputs: Vec<Input>,
        mut routes: Vec<Route>,
        open: &mut Open,
        is_streamed: bool,
    ) -> usize {
        use JoinKind::*;
        let (build, probe) = (inputs.remove(1), inputs.remove(0));
        let keys = join.keys.iter().chain(join.alternatives.first().into_iter().flatten());
        let keys = keys.filter(|_| join.kind.drops_unmatched_left());
        let keys = keys.map(|key| (self.new_filter(), *key)).collect_vec();

        // One build row, as a scalar subquery has, makes constants of its columns.
        let mut conditions = std::mem::take(&mut self.above);
        match join.kind {
            _ if !keys.is_empty() || !join.keys.is_empty() => conditions.clear(),
            Inner | Semi => conditions.clone_from(&join.residual),
            Single if join.residual.is_empty() => {}
            _ => conditions.clear(),
        }
        let probed = |condition: &Expr| {
            let is_probed = |id: &ColumnId| probe.0.output.iter().any(|it| it.column.id == *id);
            condition.columns().into_iter().filter(is_probed).collect_vec()
        };
        conditions.retain(|it| it.is_deterministic() && !probed(it).is_empty());
        let conditions = conditions.into_iter().map(|it| (self.new_filter(), it)).collect_vec();
        let columns = conditions.iter().map(|(filter, it)| (*filter, probed(it))).collect_vec();

        // Dropping a build row can only turn a row that a filter would discard into one with NULL keys,
        // which it discards too. But `IN` looks at all build rows, and a cutoff may keep NULLs.
        let own = routes.iter().filter(|route| route.is_of_keys() && !matches!(join.kind, In(_)));
        let through_keys = own.clone().cartesian_product(&join.keys).filter_map(|(route, key)| {
            route.renamed(|id| (id == key.left && !key.null_safe).then_some(key.right))
        });
        let predicates = routes.iter().filter(|it| matches!(it.origin, Origin::Predicate(_)));
        let own = own.chain(predicates.filter(|_| join.kind == Inner)).cloned();
        let own = own.chain(emptiness(&routes).filter(|_| join.kind.needs_right_row()));
        // A probe side that only streams stops by itself, but a sort or a window would run first.
        let is_skippable = join.kind.drops_unmatched_left() && has_breaker(&probe.0);
        let emptiness = is_skippable.then(|| self.new_filter());
        let probe_rows = probe.0.estimated_rows as usize;
        let goal = Goal::Build { keys: keys.clone(), conditions, emptiness, probe_rows };
        let stage = self.stage(build, through_keys.chain(own).collect(), (id, goal));

        if !join.kind.is_driven_by_left() {
            routes.retain(Route::is_of_keys);
        }
        let route = Route::new;
        routes.extend(keys.iter().map(|(it, key)| route(*it, vec![key.left], Origin::Keys(stage))));
        routes
            .extend(columns.into_iter().map(|(it, all)| route(it, all, Origin::Predicate(stage))));
        routes.extend(emptiness.map(|it| route(it, Vec::new(), Origin::Emptiness(stage))));
        self.add(probe, routes, open, is_streamed);
        stage
    }
}
