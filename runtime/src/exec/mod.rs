//! Runs a query's work as short steps, on whichever threads offer. It knows no operator.
//!
//! A query is a graph of [stages](stage). A stage pushes the batches of a [`Stream`] into a
//! [`Sink`], and may then merge, sort or index what that holds. Both kinds of work are forked into
//! jobs, which are ordinary futures: one gives its thread back by awaiting, when its time slice ends
//! or it needs something that is not there yet. The [scheduler] has the queue of jobs that can go on,
//! and any thread that calls its `step` runs the next. The reader of the result, sigla's
//! [pool] and a host's own scheduler are three such callers.
//!
//! ```text
//! scheduler, query, pool        jobs, and the threads that step them
//! stage, context, fork          what a job knows, and how it starts others
//! layout, pipeline              the parts of a pipeline
//! driver, workers               the loop that runs them, and one job's share of it
//! channel, ordered              batches in order, with back-pressure
//! control, kernel               a session's limits and overrides
//! memory, machine, spill        the budget, its default, and what happens when it refuses
//! room                          how operators plan their use of it
//! meter, profile                measuring
//! threads                       plain parallel loops, for loads and writes
//! ```

mod channel;
mod context;
mod control;
mod driver;
mod fork;
mod kernel;
mod layout;
mod machine;
mod memory;
mod meter;
#[cfg(test)]
mod model;
mod ordered;
mod park;
mod pipeline;
mod pool;
mod profile;
mod query;
mod room;
mod scheduler;
mod spill;
mod stage;
mod threads;
mod workers;

/// What the scheduler and the channel lock with. Their model test puts shuttle's in its place.
mod sync {
    pub use std::sync::atomic;

    pub use parking_lot::Mutex;
}

pub(crate) use self::channel::Channel;
pub(crate) use self::context::Context;
pub use self::control::Cancellation;
pub(crate) use self::control::{Control, Controls};
pub(crate) use self::driver::drain;
pub(crate) use self::fork::reclaim;
pub(crate) use self::kernel::Forced;
pub use self::kernel::Kernel;
pub(crate) use self::layout::{Field, Layout};
pub(crate) use self::machine::DefaultBudget;
pub(crate) use self::memory::Reservation;
pub use self::memory::{MemoryBudget, MemoryLimit};
pub(crate) use self::meter::Meter;
pub(crate) use self::ordered::{InOrder, rows_ahead, send_all};
pub(crate) use self::park::Parker;
pub(crate) use self::pipeline::{Flow, Morsel, Sink, Source, Stream, Worker};
pub(crate) use self::pool::Pool;
pub use self::profile::{OperatorProfile, Profile, StageProfile};
pub(crate) use self::query::{Query, Resources};
pub(crate) use self::scheduler::{BoxFuture, Job, Turn, boxed};
pub(crate) use self::spill::Chunk;
pub use self::spill::{Spill, SpillFile, SpillStore};
pub(crate) use self::stage::{StageId, run_stages};
pub(crate) use self::threads::{Threads, stretches};
pub(crate) use self::workers::Nested;
