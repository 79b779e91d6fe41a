//! The dictionary rewrite: runs strings and arrays of strings as codes, and decodes them last.
//!
//! [`candidates`] finds the columns that can and should be encoded. [`encode`] then marks them, maps
//! the expressions that read them over their dictionaries, and inserts `Decode`.

mod candidates;
mod elements;
mod encode;
mod expressions;

use super::context::Context;
use super::options::Options;
use crate::physical::PhysicalPlan;

/// Rewrites `plan`, and adds to `notes` why each column is not encoded or is decoded where it is.
pub(super) fn rewrite(
    mut plan: PhysicalPlan,
    context: &Context,
    options: &Options,
    notes: &mut Vec<String>,
) -> PhysicalPlan {
    if !options.cbo_enable_low_cardinality_optimize {
        notes.push("No column is encoded: cbo_enable_low_cardinality_optimize is off.".to_owned());
        return plan;
    }
    if options.low_cardinality_optimize_v2 && options.array_low_cardinality_optimize {
        plan = elements::lift_predicates(plan);
    }
    let candidates = candidates::Candidates::of(&mut plan, context.catalog, options, notes);
    encode::Encoder { candidates, context, notes, shared: Default::default() }.encode_query(plan)
}
