//! Filters: predicates as tests that narrow a selection mask.
//!
//! A filter is a [`Conjunction`] of tests. Each predicate becomes a range of codes, a set of them, or
//! a general evaluation, and later tests read only the rows that earlier ones kept. Tests are
//! reordered by their cost and measured selectivity, but those that can fail keep their written order.
//! A zone map may rule a test out for a whole chunk, or prove it. A [runtime filter](RuntimeFilter) is
//! one more test, which is given up if it drops little.

mod between;
mod computed;
mod conjunction;
mod cutoff;
mod member;
mod predicate;
mod runtime;
mod selector;
mod verdict;

use sigla_planner::expr::Expr;
use sigla_planner::physical::Output;

pub(super) use self::conjunction::Conjunction;
pub(super) use self::cutoff::Cutoff;
pub(super) use self::member::KeySet;
pub(super) use self::runtime::{Condition, FilterColumn, RuntimeFilter};
pub(super) use self::selector::Selector;
pub(super) use self::verdict::Verdict;
use crate::Result;
use crate::exec::{Context, Stream};

/// The rows that pass all the predicates and runtime filters.
pub(super) fn stream(
    input: Stream,
    predicates: &[Expr],
    filters: Vec<RuntimeFilter>,
    output: &[Output],
    context: &Context,
) -> Result<Stream> {
    if predicates.is_empty() && filters.is_empty() {
        return Ok(input);
    }
    let mut filter = Conjunction::new(predicates, &filters, &input.layout, context)?;
    let positions = input.layout.positions_of(output)?;
    let (layout, mut selector, own) =
        (input.layout.pick(&positions), Selector::default(), context.clone());
    Ok(input.map(layout, context, move |batch, out, scratch| {
        selector.mask.reset(batch.rows);
        filter.refine(batch, &mut selector.mask, scratch, &own)?;
        selector.start(scratch.isa)?;
        selector.next((batch, &positions), usize::MAX, out, scratch).map(drop)
    }))
}
