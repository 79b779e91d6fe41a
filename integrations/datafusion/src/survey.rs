//! Finds, from the leaves up, which nodes of a plan sigla could run, and whether that would gain.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::{
    AcrossPartitions, DynamicFilterTracking, EquivalenceProperties, LexOrdering, conjunction,
    split_conjunction,
};
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use sigla::Database;

use crate::exec::SiglaExec;
use crate::feed::memory_source;
use crate::memory::may_refuse;
use crate::parquet::Scan;
use crate::query::{Origin, TableScan};
use crate::translate::{Phase, Step, Translator};
use crate::types::has_dictionaries;

/// A node of DataFusion's plan, and what sigla could make of it.
pub(crate) struct Survey {
    pub node: Arc<dyn ExecutionPlan>,
    pub children: Vec<Self>,
    pub role: Role,
    /// Of the largest subtree under this node that sigla could run.
    contents: Contents,
    order: Order,
    /// The pool may refuse sigla, and DataFusion could not then start this node again and spill.
    bars_sigla: bool,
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
    top_n: bool,
    /// Whether some column has one value in each partition, but not the same in all.
    partition_constants: bool,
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
            top_n: self.top_n | other.top_n,
            partition_constants: self.partition_constants | other.partition_constants,
        }
    }

    /// DataFusion's dictionaries must be merged first, which a filter alone does not pay for.
    /// Over files, a whole sort stays with DataFusion too, since it may have to spill.
    fn gain(self) -> bool {
        match self {
            Self { tables: true, .. } => true,
            Self { dictionaries: false, .. } => false,
            Self { streams: true, .. } => self.aggregates || self.joins || self.top_n,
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

    pub fn has_joins(&self) -> bool {
        self.contents.joins
    }

    /// What is known of the rows when sigla gives them, in its own partitions and order.
    pub fn equivalences(&self) -> EquivalenceProperties {
        let mut known = self.node.equivalence_properties().clone();
        known.clear_orderings();
        if self.contents.partition_constants {
            known.clear_per_partition_constants();
        }
        if let Order::Sorted(keys) = &self.order {
            known.add_orderings(keys.clone());
        }
        known
    }

    /// Whether DataFusion will know that these rows have this order, whoever gives them.
    fn is_sorted_by(&self, keys: &LexOrdering) -> Option<bool> {
        let known = match self.is_worth_taking() {
            true => &self.equivalences(),
            false => self.node.equivalence_properties(),
        };
        known.ordering_satisfy(keys.clone()).ok()
    }

    /// Whether every leaf gives the same rows when it is read again.
    pub fn is_repeatable(&self) -> bool {
        match &self.children[..] {
            [] => is_repeatable_leaf(self.node.as_ref()),
            children => children.iter().all(Self::is_repeatable),
        }
    }

    /// A join of DataFusion's keeps its build side reserved for as long as the plan lives, so a
    /// second run would have less of the pool than the first.
    fn keeps_memory(&self) -> bool {
        let node = &self.node;
        let is_join = node.is::<HashJoinExec>()
            || node.is::<NestedLoopJoinExec>()
            || node.is::<CrossJoinExec>();
        (is_join && !self.is_worth_taking()) || self.children.iter().any(Self::keeps_memory)
    }
}

/// A host's own kind of source may give its rows only once, and a run spends a scan's dynamic filter.
pub(crate) fn is_repeatable_leaf(node: &dyn ExecutionPlan) -> bool {
    let Some(exec) = node.downcast_ref::<DataSourceExec>() else {
        return node.is::<SiglaExec>()
            || node.is::<EmptyExec>()
            || node.is::<PlaceholderRowExec>()
            || node.is::<LazyMemoryExec>();
    };
    match exec.data_source().downcast_ref::<FileScanConfig>() {
        Some(files) => !files
            .file_source()
            .filter()
            .is_some_and(|it| DynamicFilterTracking::classify(&it).contains_dynamic_filter()),
        None => memory_source(node).is_some(),
    }
}

/// Surveys plans for one database.
pub(crate) struct Surveyor {
    pub database: Database,
    pub runtime: Arc<RuntimeEnv>,
}

impl Surveyor {
    pub fn survey(&self, node: Arc<dyn ExecutionPlan>) -> Result<Survey> {
        let children = node.children().into_iter().map(|child| self.survey(Arc::clone(child)));
        let children = children.collect::<Result<Vec<_>>>()?;
        if let Some((role, contents, order)) = as_step(&node, &children) {
            return Ok(Survey { node, children, role, contents, order, bars_sigla: false });
        }
        if let Some(filter) = node.downcast_ref::<FilterExec>()
            && children[0].contents.tables
            && let Some(split) = split_filter(filter)?
        {
            return self.survey(split);
        }
        let (role, contents, order) = self.as_source(&node);
        let mut source = Survey { node, children, role, contents, order, bars_sigla: false };
        source.bars_sigla = may_refuse(self.runtime.memory_pool.as_ref())
            && (!source.is_repeatable() || source.keeps_memory());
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
        let constants = node.equivalence_properties().constants();
        let partition_constants =
            constants.iter().any(|it| it.across_partitions == AcrossPartitions::Heterogeneous);
        let contents =
            Contents { dictionaries, streams: memory.is_none(), partition_constants, ..empty };
        (parquet.map_or(Role::Foreign, Role::Parquet), contents, Order::Foreign)
    }
}

fn as_step(node: &Arc<dyn ExecutionPlan>, children: &[Survey]) -> Option<(Role, Contents, Order)> {
    let (step, has_half) = Step::of(node.as_ref())?;
    let inputs = if has_half { &children[0].children } else { children };
    let mut contents = inputs.iter().map(|input| input.contents).reduce(Contents::union)?;
    let is_endless = inputs.iter().any(|input| input.node.boundedness().is_unbounded());
    let is_barred = inputs.iter().any(|input| input.bars_sigla);
    if is_endless || is_barred {
        return None;
    }
    let order = match (&step, &inputs[0].order) {
        (Step::Aggregate(..) | Step::Join(_), _) => Order::Arbitrary,
        // DataFusion drops a sort of sorted rows, which is faster still.
        (Step::Sort(sort), _) if inputs[0].is_sorted_by(sort.expr())? => return None,
        (Step::Sort(sort), _) => Order::Sorted(Some(sort.expr().clone())),
        (Step::Limit(_), Order::Foreign) => return None,
        (Step::Filter(_) | Step::Project(_), Order::Sorted(_)) => Order::Sorted(None),
        (_, kept) => kept.clone(),
    };
    let trial = Translator::default();
    let stand_ins = inputs.iter().map(|input| trial.stand_in(&input.node.schema()));
    trial.step(&step, stand_ins.collect::<Option<_>>()?, true)?;

    match step {
        Step::Aggregate(_, phase) => {
            contents.aggregates = true;
            contents.partition_constants |= phase == Phase::Partial;
        }
        Step::Join(_) => contents.joins = true,
        Step::Sort(sort) => {
            contents.sorts = true;
            contents.top_n |= sort.fetch().is_some();
        }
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
