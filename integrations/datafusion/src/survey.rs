//! Finds, from the leaves up, which nodes of a plan sigla could run, and whether that would gain.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::{LexOrdering, conjunction, split_conjunction};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use sigla::Database;

use crate::exec::SiglaExec;
use crate::parquet::Scan;
use crate::query::{Origin, TableScan};
use crate::run::memory_source;
use crate::translate::{Step, Translator};
use crate::types::has_dictionaries;

/// A node of DataFusion's plan, and what sigla could make of it.
pub(crate) struct Survey {
    pub node: Arc<dyn ExecutionPlan>,
    pub children: Vec<Self>,
    pub role: Role,
    /// Of the largest subtree under this node that sigla could run.
    contents: Contents,
    order: Order,
}

pub(crate) enum Role {
    /// sigla can run it. If it has a half, that is its child, and the inputs are below that.
    Step { has_half: bool },
    /// The scan of a sigla table.
    Table(TableScan),
    /// A Parquet scan, and the one that gives dictionary arrays in its place.
    Parquet(Arc<dyn ExecutionPlan>),
    /// DataFusion runs it, and sigla can only read its batches.
    Foreign,
}

/// What a subtree reads and does.
#[derive(Clone, Copy, Default)]
struct Contents {
    tables: bool,
    dictionaries: bool,
    /// Whether some rows are decoded or computed by DataFusion, and not just held in memory.
    streams: bool,
    aggregates: bool,
    joins: bool,
    sorts: bool,
}

/// Where the order of a node's rows comes from.
#[derive(Clone)]
enum Order {
    /// Nothing promises one.
    Arbitrary,
    /// A sort by sigla, whose keys are known until a step may have changed the columns.
    Sorted(Option<LexOrdering>),
    /// Whatever DataFusion does below, which sigla's reading does not keep.
    Foreign,
}

impl Contents {
    fn union(self, other: Self) -> Self {
        Self {
            tables: self.tables | other.tables,
            dictionaries: self.dictionaries | other.dictionaries,
            streams: self.streams | other.streams,
            aggregates: self.aggregates | other.aggregates,
            joins: self.joins | other.joins,
            sorts: self.sorts | other.sorts,
        }
    }

    /// DataFusion's dictionaries must be merged first, which a filter alone does not pay for.
    ///
    /// Over files, DataFusion's joins and top-N sorts tell the scan what to skip, and its filters
    /// run beside the decoding. sigla would lose that, and makes up for it only in an aggregate.
    fn gain(self) -> bool {
        match self {
            Self { tables: true, .. } => true,
            Self { dictionaries: false, .. } => false,
            Self { streams: true, .. } => self.aggregates && !self.joins,
            Self { streams: false, .. } => self.aggregates || self.joins || self.sorts,
        }
    }
}

impl Survey {
    /// The inputs of a step.
    pub fn inputs(&self) -> &[Self] {
        match self.role {
            Role::Step { has_half: true } => &self.children[0].children,
            _ => &self.children,
        }
    }

    /// Whether a sigla plan should end at this node.
    pub fn is_worth_taking(&self) -> bool {
        // DataFusion would not keep an order that it cannot be told of.
        let hides_order = matches!(self.order, Order::Sorted(None));
        matches!(self.role, Role::Step { .. }) && self.contents.gain() && !hides_order
    }

    pub fn ordering(&self) -> Option<LexOrdering> {
        if let Order::Sorted(keys) = &self.order { keys.clone() } else { None }
    }

    /// Whether every leaf gives the same rows when it is read again.
    pub fn is_repeatable(&self) -> bool {
        match &self.children[..] {
            [] => self.node.is::<DataSourceExec>() || self.node.is::<SiglaExec>(),
            children => children.iter().all(Self::is_repeatable),
        }
    }
}

/// Surveys plans for one database.
#[derive(Debug)]
pub(crate) struct Surveyor {
    pub database: Database,
    pub runtime: Arc<RuntimeEnv>,
}

impl Surveyor {
    pub fn survey(&self, node: Arc<dyn ExecutionPlan>) -> Result<Survey> {
        let children = node.children().into_iter().map(|child| self.survey(Arc::clone(child)));
        let children = children.collect::<Result<Vec<_>>>()?;
        if let Some((role, contents, order)) = as_step(&node, &children) {
            return Ok(Survey { node, children, role, contents, order });
        }
        if let Some(filter) = node.downcast_ref::<FilterExec>()
            && children[0].contents.tables
            && let Some(split) = split_filter(filter)?
        {
            return self.survey(split);
        }
        let (role, contents, order) = self.as_source(&node);
        let mut source = Survey { node, children, role, contents, order };
        // Where sigla ran out of memory, DataFusion could not start again and spill.
        let is_limited = matches!(self.runtime.memory_pool.memory_limit(), MemoryLimit::Finite(_));
        source.contents.dictionaries &= !is_limited || source.is_repeatable();
        Ok(source)
    }

    fn as_source(&self, node: &Arc<dyn ExecutionPlan>) -> (Role, Contents, Order) {
        let empty = Contents::default();
        if let Some(exec) = node.downcast_ref::<SiglaExec>()
            && let Origin::Table(scan @ TableScan { table, .. }) = &exec.query.origin
            && self.database.table(&table.name).is_ok_and(|own| Arc::ptr_eq(&own, table))
        {
            let contents = Contents { tables: true, ..empty };
            return (Role::Table(scan.clone()), contents, Order::Arbitrary);
        }
        let memory = memory_source(node.as_ref());
        let parquet =
            Scan::of(node.as_ref()).and_then(|scan| scan.with_dictionaries(&self.runtime));
        let schema = memory.map_or_else(|| node.schema(), |memory| memory.original_schema());
        let dictionaries = parquet.is_some() || has_dictionaries(&schema);
        let contents = Contents { dictionaries, streams: memory.is_none(), ..empty };
        (parquet.map_or(Role::Foreign, Role::Parquet), contents, Order::Foreign)
    }
}

fn as_step(node: &Arc<dyn ExecutionPlan>, children: &[Survey]) -> Option<(Role, Contents, Order)> {
    let (step, has_half) = Step::of(node.as_ref())?;
    let inputs = if has_half { &children[0].children } else { children };
    let mut contents = inputs.iter().map(|input| input.contents).reduce(Contents::union)?;
    let is_endless = inputs.iter().any(|input| input.node.boundedness().is_unbounded());
    if is_endless || !(contents.tables || contents.dictionaries) {
        return None;
    }
    let order = match (&step, &inputs[0].order) {
        (Step::Aggregate(..) | Step::Join(_), _) => Order::Arbitrary,
        (Step::Sort(sort), _) => Order::Sorted(Some(sort.expr().clone())),
        (Step::Limit(_), Order::Foreign) => return None,
        (Step::Filter(_) | Step::Project(_), Order::Sorted(_)) => Order::Sorted(None),
        (_, kept) => kept.clone(),
    };
    let trial = Translator::default();
    let stand_ins = inputs.iter().map(|input| trial.stand_in(&input.node.schema()));
    trial.step(&step, stand_ins.collect::<Option<_>>()?)?;

    match step {
        Step::Aggregate(..) => contents.aggregates = true,
        Step::Join(_) => contents.joins = true,
        Step::Sort(_) => contents.sorts = true,
        Step::Filter(_) | Step::Project(_) | Step::Limit(_) => {}
    }
    Some((Role::Step { has_half }, contents, order))
}

/// Two filters in the place of one that sigla can test only in part, so that a key or a range
/// still reaches the table.
fn split_filter(filter: &FilterExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let (trial, schema) = (Translator::default(), filter.input().schema());
    let terms = split_conjunction(filter.predicate()).into_iter().cloned();
    let (early, late): (Vec<_>, Vec<_>) =
        terms.partition(|term| trial.is_safe_filter(term, &schema));
    if early.is_empty() || late.is_empty() {
        return Ok(None);
    }
    let early = FilterExec::try_new(conjunction(early), Arc::clone(filter.input()))?;
    let late = FilterExecBuilder::from(filter).with_predicate(conjunction(late));
    Ok(Some(Arc::new(late.with_input(Arc::new(early)).build()?)))
}
