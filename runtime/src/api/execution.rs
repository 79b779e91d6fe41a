//! One run of a plan, which ends when the last of its tasks is dropped.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use sigla_planner::Scalar;

use super::task::Task;
use crate::config::Config;
use crate::exec::{Control, Meter, Parker, Query, Turn};
use crate::operators::{Graph, Results, Run, Tables};
use crate::{Input, Profile};

pub(super) struct Execution {
    pub query: Arc<Query>,
    graph: Arc<Graph>,
    meters: Arc<[Meter]>,
}

/// What a run needs beside its plan.
pub(super) struct Launch<'a> {
    pub config: &'a Config,
    pub tables: Arc<dyn Tables>,
    pub inputs: Vec<Input>,
    pub parameters: Vec<Scalar>,
    pub control: Control,
    /// Whether the result is read whole.
    pub is_collected: bool,
}

impl Launch<'_> {
    /// The task that gives the result. Nothing runs until it or another is stepped.
    pub fn start(self, graph: Arc<Graph>) -> Task {
        let query = Query::new(self.config.resources(), self.parameters, self.control);
        let (results, meters) = (
            Arc::new(Results::new(graph.schema.clone(), self.is_collected, &query)),
            graph.meters(),
        );
        Run::start(&graph, self.tables, results.clone(), meters.clone(), &query);
        let pullers = self.inputs.into_iter().filter_map(|input| input.attach(&query)).collect();
        Task::reading(Arc::new(Execution { query, graph, meters }), results, pullers)
    }
}

impl Execution {
    pub fn schema(&self) -> SchemaRef {
        self.graph.schema.clone()
    }

    pub fn profile(&self) -> Option<Profile> {
        self.graph.profile(&self.meters, &self.query)
    }
}

/// Waits for the batches that other threads have in hand, so that all memory is back on return.
impl Drop for Execution {
    fn drop(&mut self) {
        let (scheduler, seat, mut parker) =
            (&self.query.scheduler, self.query.seat(), Parker::default());
        scheduler.stop();
        loop {
            match scheduler.step(seat, parker.waker()) {
                Turn::Progress => {}
                Turn::Blocked => parker.park(None),
                Turn::Done => return,
            }
        }
    }
}
