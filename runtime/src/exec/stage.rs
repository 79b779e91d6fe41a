//! Running a graph of stages, each once those that it needs have finished.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use super::context::Context;
use super::meter::{StageMeter, timed};
use super::scheduler::{BoxFuture, Job};
use crate::Result;

/// A stage's position in its graph.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StageId(pub usize);

/// Runs every stage. `needs` lists, for each, the stages that must finish first.
///
/// Stages that are ready together run together, but a further one starts only when a thread would
/// otherwise be idle: each holds memory until it ends.
pub(crate) async fn run_stages(
    needs: Vec<&[StageId]>,
    context: &Context,
    start: impl Fn(StageId, Context) -> BoxFuture<()>,
) -> Result<()> {
    if context.control.is_profiling() {
        *context.stages.lock() = needs.iter().map(|it| Arc::new(StageMeter::new(it))).collect();
    }
    let mut missing: Vec<_> = needs.iter().map(|needs| needs.len()).collect();
    let mut ready: Vec<_> = (0..needs.len()).filter(|stage| missing[*stage] == 0).collect();
    let mut running: Vec<(usize, Job<()>)> = Vec::new();
    let context_of = |stage: usize| {
        let mut context = context.clone();
        context.stage = context.query.stages.lock().get(stage).cloned();
        context
    };
    while !ready.is_empty() || !running.is_empty() {
        let finished = if let ([stage], []) = (&ready[..], &running[..]) {
            // A chain of stages needs no job of its own.
            let (stage, context) = (*stage, context_of(*stage));
            let meter = context.stage.clone();
            timed(meter.as_ref().map(|meter| &meter.total), start(StageId(stage), context)).await?;
            ready.clear();
            stage
        } else {
            running.extend(ready.drain(..).map(|stage| {
                let job = context_of(stage).job(|context| start(StageId(stage), context));
                (stage, context.scheduler.defer(job))
            }));
            first_to_finish(&mut running).await
        };
        for stage in (0..needs.len()).filter(|stage| needs[*stage].contains(&StageId(finished))) {
            missing[stage] -= 1;
            ready.extend((missing[stage] == 0).then_some(stage));
        }
    }
    Ok(())
}

async fn first_to_finish(running: &mut Vec<(usize, Job<()>)>) -> usize {
    poll_fn(|cx| {
        let finished = running.iter_mut().position(|(_, job)| Pin::new(job).poll(cx).is_ready());
        finished.map_or(Poll::Pending, |position| Poll::Ready(running.swap_remove(position).0))
    })
    .await
}
