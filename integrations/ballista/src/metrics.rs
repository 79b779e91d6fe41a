//! Reports a rewritten stage's metrics in the shape of the scheduler's plan.
//!
//! The scheduler matches metrics to its own nodes by position, and refuses a task whose list is not
//! as long as the other tasks' of its stage.

use std::sync::Arc;

use ballista_core::utils::collect_plan_metrics;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::MetricsSet;
use sigla_datafusion::SiglaExec;

/// `reported` has a set for each node of `rewritten` that has metrics, parents first. sigla's go to
/// the highest node that it replaced, and the other replaced nodes get empty sets.
pub(crate) fn as_planned(
    planned: &Arc<dyn ExecutionPlan>,
    rewritten: &Arc<dyn ExecutionPlan>,
    reported: Vec<MetricsSet>,
) -> Vec<MetricsSet> {
    let (mut reported, mut sets) = (reported.into_iter(), Vec::new());
    let mut pending = vec![(planned, rewritten)];
    while let Some((planned, rewritten)) = pending.pop() {
        if rewritten.is::<SiglaExec>() {
            let [wanted, given] = [planned, rewritten].map(|it| collect_plan_metrics(&**it).len());
            sets.extend(reported.next());
            sets.extend((given..wanted).map(|_| MetricsSet::new()));
            sets.extend(reported.by_ref().take(given - 1));
        } else {
            sets.extend(rewritten.metrics().and_then(|_| reported.next()));
            pending.extend(planned.children().into_iter().zip(rewritten.children()).rev());
        }
    }
    sets
}
