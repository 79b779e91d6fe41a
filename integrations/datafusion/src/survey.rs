//! Finds, from the leaves up, which nodes of a plan sigla could run, and whether that would gain.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_expr::{
    AcrossPartitions, EquivalenceProperties, LexOrdering, conjunction, split_conjunction,
};
use datafusion::physical_plan::filter::{FilterExec, FilterExecBuilder};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use sigla::Database;

use crate::exec::SiglaExec;
use crate::feed::memory_source;
use crate::memory::may_refuse;
use crate::parquet::Scan;
use crate::query::TableScan;
use crate::translate::{Phase, Step, Translator};
use crate::types::has_dictionaries;

/// A node of DataFusion's plan, and what sigla could make of it.
pub(crate) struct Candidate {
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
    aggregates: bool,
    joins: bool,
    /// A window sorts too.
    sorts: bool,
    /// Whether the rows of a union come out with no aggregate, join or sort above it.
    bare_union: bool,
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
            aggregates: self.aggregates | other.aggregates,
            joins: self.joins | other.joins,
            sorts: self.sorts | other.sorts,
            bare_union: self.bare_union | other.bare_union,
            partition_constants: self.partition_constants | other.partition_constants,
        }
    }

    /// DataFusion's dictionaries must be merged first, which a filter alone does not pay for. Its union
    /// costs nothing, so sigla's gains only by keeping the codes for a step above.
    fn gain(self) -> bool {
        !self.bare_union && (self.tables || (self.dictionaries && self.holds_rows()))
    }

    fn holds_rows(self) -> bool {
        self.aggregates || self.joins || self.sorts
    }
}

impl Candidate {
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

    /// What sigla reads from DataFusion must end, and have a column.
    fn is_readable(&self) -> bool {
        let is_fed = matches!(self.role, Role::Parquet(_) | Role::Foreign);
        let has_no_column = is_fed && self.node.schema().fields().is_empty();
        !self.node.boundedness().is_unbounded() && !has_no_column
    }

    pub fn has_joins(&self) -> bool {
        self.contents.joins
    }

    /// Whether sigla could have to spill here.
    pub fn holds_rows(&self) -> bool {
        self.contents.holds_rows()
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
}

/// Surveys plans for one database.
pub(crate) struct Surveyor {
    pub database: Database,
    pub runtime: Arc<RuntimeEnv>,
    /// Whether the plans are finished, and so split into partitions.
    pub is_stage: bool,
}

impl Surveyor {
    pub fn survey(&self, node: Arc<dyn ExecutionPlan>) -> Result<Candidate> {
        let children = node.children().into_iter().map(|child| self.survey(Arc::clone(child)));
        let children = children.collect::<Result<Vec<_>>>()?;
        if let Some((role, contents, order)) = self.as_step(&node, &children) {
            return Ok(Candidate { node, children, role, contents, order });
        }
        if let Some(filter) = node.downcast_ref::<FilterExec>()
            && children[0].contents.tables
            && let Some(split) = split_filter(filter, &self.database)?
        {
            return self.survey(split);
        }
        let (role, contents, order) = self.as_source(&node);
        Ok(Candidate { node, children, role, contents, order })
    }

    fn as_source(&self, node: &Arc<dyn ExecutionPlan>) -> (Role, Contents, Order) {
        let empty = Contents::default();
        if let Some(exec) = node.downcast_ref::<SiglaExec>()
            && let Some(scan @ TableScan { table, .. }) = &exec.query.scan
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
        let contents = Contents { dictionaries, partition_constants, ..empty };
        (parquet.map_or(Role::Foreign, Role::Parquet), contents, Order::Foreign)
    }

    fn as_step(
        &self,
        node: &Arc<dyn ExecutionPlan>,
        children: &[Candidate],
    ) -> Option<(Role, Contents, Order)> {
        let (step, has_half) = Step::of(node.as_ref())?;
        let inputs = if has_half { &children[0].children } else { children };
        let mut contents = inputs.iter().map(|input| input.contents).reduce(Contents::union)?;
        if !inputs.iter().all(Candidate::is_readable) {
            return None;
        }
        let order = match (&step, &inputs[0].order) {
            // In a stage they work on partitions, which are not those that sigla reads.
            (Step::Window(_) | Step::Union, _) if self.is_stage => return None,
            // sigla must hold a whole partition, where DataFusion may spill a sort and then stream it.
            (Step::Window(_), _) if may_refuse(self.runtime.memory_pool.as_ref()) => return None,
            // DataFusion may have no need to sort such rows, and then keeps their order.
            (Step::Window(_), Order::Sorted(_) | Order::Foreign)
                if inputs[0].node.output_ordering().is_some() =>
            {
                return None;
            }
            (Step::Aggregate(..) | Step::Join(_) | Step::Window(_), _) => Order::Arbitrary,
            (Step::Union, _) => Order::Foreign,
            // DataFusion drops a sort of sorted rows, which is faster still.
            (Step::Sort(sort), _) if inputs[0].is_sorted_by(sort.expr())? => return None,
            (Step::Sort(sort), _) => Order::Sorted(Some(sort.expr().clone())),
            (Step::Limit(_), Order::Foreign) => return None,
            (Step::Filter(_) | Step::Project(_), Order::Sorted(_)) => Order::Sorted(None),
            (_, kept) => kept.clone(),
        };
        let trial = Translator::new(&self.database);
        let stand_ins = inputs.iter().map(|input| trial.stand_in(&input.node.schema()));
        trial.step(&step, stand_ins.collect::<Option<_>>()?)?;

        contents.bare_union &= matches!(step, Step::Filter(_) | Step::Project(_) | Step::Limit(_));
        match step {
            Step::Aggregate(_, phase) => {
                contents.aggregates = true;
                contents.partition_constants |= phase == Phase::Partial;
            }
            Step::Join(_) => contents.joins = true,
            Step::Sort(_) | Step::Window(_) => contents.sorts = true,
            Step::Union => (contents.bare_union, contents.partition_constants) = (true, true),
            Step::Filter(_) | Step::Project(_) | Step::Limit(_) => {}
        }
        Some((Role::Step { has_half }, contents, order))
    }
}

/// Two filters in the place of one that sigla can test only in part, so that a key or a range
/// still reaches the table.
fn split_filter(
    filter: &FilterExec,
    database: &Database,
) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let (trial, schema) = (Translator::new(database), filter.input().schema());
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
