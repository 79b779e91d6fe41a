//! A physical plan as a graph of stages. Making one runs nothing, and a prepared plan keeps its own.
//!
//! A stage ends where all rows are needed before any can go on: at an aggregate, a sort, a window,
//! a join's build side, a shared table, or the result. It needs the stages whose rows it reads, and those
//! whose runtime filters its scans test. Its pipelines are set up only once those have finished, so
//! they know their sizes, ranges and keys.
//!
//! A recursion's recursive term is a graph of its own, which is run once for each round.

mod builder;
mod routing;

use std::sync::Arc;

use arrow_schema::SchemaRef;
use sigla_planner::expr::Expr;
use sigla_planner::logical::{Limit, WithTableId};
use sigla_planner::physical::{JoinKey, Operator, Output, PhysicalPlan};

use self::builder::{Builder, Subplan};
pub(super) use self::routing::Route;
use super::window;
use crate::exec::StageId;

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

#[derive(Clone, Copy)]
pub(super) struct NodeId(pub usize);

#[derive(Clone, Copy)]
pub(super) struct FilterId(pub usize);

pub(super) struct Node {
    pub operator: Operator,
    pub output: Vec<Output>,
    pub estimated_rows: usize,
    /// Its line of `EXPLAIN`.
    pub line: usize,
    /// How many of its inputs are set up in its own stage.
    pub streamed_inputs: usize,
    /// The stage whose outcome it reads.
    pub reads: Option<StageId>,
    /// The runtime filters that it tests.
    pub filters: Vec<Route>,
    pub consumer: Consumer,
    pub recursive_term: Option<Arc<RecursiveTerm>>,
}

/// What becomes of a node's rows.
#[derive(Clone, Default)]
pub(super) struct Consumer {
    /// Whether they may reach a reader before all of them have been read.
    pub is_streamed: bool,
    /// Whether each of them is a row of the result.
    pub is_result: bool,
    /// The limit that takes all of them, if one does.
    pub limit: Option<Limit>,
    /// Whether an aggregate takes them as they are.
    pub is_aggregate: bool,
    /// If the node is a join: those of a filter right above it.
    predicates: Vec<Expr>,
}

/// What a recursion runs in each round. The rows of its last stage are the round's.
pub(super) struct RecursiveTerm {
    pub graph: Arc<Graph>,
    /// The stage of each table that it reads of the graph around it, by the table's id.
    pub tables: Vec<(WithTableId, StageId)>,
}

pub(super) struct Stage {
    pub needs: Vec<StageId>,
    /// Those, and the build sides that leave it nothing to do if they are empty.
    pub awaits: Vec<StageId>,
    /// Each after its inputs.
    pub nodes: Vec<NodeId>,
    /// The node that takes their rows.
    pub owner: NodeId,
    pub goal: Goal,
    /// How many nodes read its outcome.
    pub readers: usize,
}

pub(super) enum Goal {
    /// The node's own rows, which need all of its input. A top-N gives a cutoff meanwhile.
    Breaker {
        cutoff: Option<FilterId>,
    },
    Build(BuildFilters),
    Shared,
    Result,
}

/// The runtime filters that a join's build side gives.
#[derive(Clone)]
pub(super) struct BuildFilters {
    pub keys: Vec<(FilterId, JoinKey)>,
    /// These become filters if there is one build row.
    pub conditions: Vec<(FilterId, Expr)>,
    /// This drops every row if there is no build row.
    pub emptiness: Option<FilterId>,
    /// About how many rows they will test.
    pub probe_rows: usize,
}

impl Graph {
    /// `plan` has been checked.
    pub fn new(plan: PhysicalPlan, is_profiled: bool) -> Arc<Self> {
        let schema = super::result_schema(&plan.output);
        let lines = if is_profiled { plan.describe() } else { Vec::new() };
        Builder::build(Subplan { plan, line: 0 }, schema, lines)
    }
}

/// Whether it is a pipeline breaker with one input: all of that is needed before it gives a row.
pub(super) fn is_breaker(operator: &Operator) -> bool {
    match operator {
        Operator::Window(it) => !window::is_streaming(it),
        other => matches!(other, Operator::Aggregate(_) | Operator::Sort(_)),
    }
}
