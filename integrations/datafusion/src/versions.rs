//! Makes a plan read one version of each of sigla's tables.
//!
//! Only the nodes that read a table which is read more than once share a [`TableVersions`]. The
//! others need none, and so can still use a key probe.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use itertools::Itertools;
use sigla::TableVersions;
use sigla::planner::TableDefinition;

use crate::exec::SiglaExec;

type Plan = Arc<dyn ExecutionPlan>;
type TableId = *const TableDefinition;

pub(crate) fn share_versions(plan: Plan) -> Result<Plan> {
    let repeated = reads(&plan).into_iter().duplicates().collect_vec();
    if repeated.is_empty() {
        return Ok(plan);
    }
    share(plan, &repeated)
}

/// Each table, once for each scan of it, and at least twice if a scan runs many times.
fn reads(plan: &Plan) -> Vec<TableId> {
    let own = plan.downcast_ref::<SiglaExec>().into_iter().flat_map(|exec| &exec.query.tables);
    let all = own.map(Arc::as_ptr).chain(plan.children().into_iter().flat_map(reads)).collect_vec();
    if plan.is::<RecursiveQueryExec>() { all.repeat(2) } else { all }
}

fn share(plan: Plan, repeated: &[TableId]) -> Result<Plan> {
    let versions = TableVersions::default();
    plan.transform_up(|node| {
        let Some(exec) = node.downcast_ref::<SiglaExec>() else { return Ok(Transformed::no(node)) };
        let mut exec = exec.clone();
        let query = Arc::make_mut(&mut exec.query);
        let is_shared = query.tables.iter().any(|table| repeated.contains(&Arc::as_ptr(table)));
        query.versions = is_shared.then(|| versions.clone());
        Ok(Transformed::yes(Arc::new(exec) as _))
    })
    .data()
}
