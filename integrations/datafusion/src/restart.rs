//! Lets a nested-loop join read its left side twice, as it does in order to spill.
//!
//! DataFusion's `RepartitionExec` panics if it is executed again. DataFusion puts one above sigla
//! where it would put none above a small table of its own, whose size it knows exactly.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{DynamicFilterTracking, PhysicalExprRef};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::{replace_children_if_necessary, reset_plan_states};
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::exec::SiglaExec;
use crate::feed::memory_source;

type Plan = Arc<dyn ExecutionPlan>;

/// The last of the optimizer's rules, which sees the scans' dynamic filters.
#[derive(Debug)]
pub(crate) struct RestartRule;

impl PhysicalOptimizerRule for RestartRule {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(|node| {
            let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() else {
                return Ok(Transformed::no(node));
            };
            let (input, right) = (Arc::clone(join.left()), Arc::clone(join.right()));
            let is_spent = |it: &Plan| Ok(it.children().is_empty() && !is_repeatable_leaf(&**it));
            if !input.exists(|it| Ok(it.is::<SiglaExec>()))? || input.exists(is_spent)? {
                return Ok(Transformed::no(node));
            }
            let left = Arc::new(RestartExec { input, has_run: false.into() });
            replace_children_if_necessary(node, vec![left, right]).map(Transformed::yes)
        })
        .data()
    }

    fn name(&self) -> &str {
        "sigla_restart"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// A host's own kind of source may give its rows only once, and a run spends a scan's dynamic filter.
fn is_repeatable_leaf(node: &dyn ExecutionPlan) -> bool {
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

/// Gives the one partition of its input, which is made afresh for each run but the first.
#[derive(Debug)]
struct RestartExec {
    input: Plan,
    has_run: AtomicBool,
}

impl DisplayAs for RestartExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format == DisplayFormatType::TreeRender { Ok(()) } else { f.write_str(self.name()) }
    }
}

impl ExecutionPlan for RestartExec {
    fn name(&self) -> &str {
        Self::static_name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&PhysicalExprRef) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.pop().unwrap_or_else(|| Arc::clone(&self.input));
        Ok(Arc::new(Self { input, has_run: false.into() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        match self.has_run.swap(true, Relaxed) {
            true => reset_plan_states(Arc::clone(&self.input))?.execute(partition, context),
            false => self.input.execute(partition, context),
        }
    }
}
