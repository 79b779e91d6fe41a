//! Makes room for mapping the array elements that a scan's predicates read.

use std::mem;

use super::expressions::for_each_use_as_strings;
use crate::ColumnSet;
use crate::physical::{Operator, PhysicalPlan};
use crate::types::is_string_array;

/// Moves predicates such as `tags[1] LIKE 'a%'` out of scans and into filters, below which the
/// element can become a column. Those that can fail move along, and so stay last.
pub(super) fn lift_predicates(mut plan: PhysicalPlan) -> PhysicalPlan {
    plan.inputs = plan.inputs.into_iter().map(lift_predicates).collect();
    let Operator::Scan(scan) = &mut plan.operator else { return plan };
    let arrays = scan.columns.iter().filter(|(column, _)| is_string_array(&column.data_type));
    let arrays: ColumnSet = arrays.map(|(column, _)| column.id).collect();
    let mut has_lifted = false;
    let lifted = scan.predicates.extract_if(.., |predicate| {
        let mut reads_strings = false;
        for_each_use_as_strings(predicate, &mut |_, id| reads_strings |= arrays.contains(&id));
        has_lifted |= reads_strings;
        reads_strings || has_lifted && !predicate.is_movable()
    });
    let lifted: Vec<_> = lifted.collect();
    if lifted.is_empty() {
        return plan;
    }
    let read = scan.columns.iter().map(|(column, _)| column.clone().into()).collect();
    let output = mem::replace(&mut plan.output, read);
    PhysicalPlan { output, ..plan.under(Operator::Filter(lifted)) }
}
