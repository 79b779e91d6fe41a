//! What a host uses to stop a statement.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sigla_kernels::Isa;

use super::kernel::Forced;
use super::memory::{Account, MemoryBudget, Reservation};
use super::meter::Meter;
use super::scheduler::Scheduler;
use super::spill::{Spill, push_weak};
use crate::{Error, Result};

/// How long a job keeps its thread. A switch of jobs costs well under a hundredth of this.
const TIME_SLICE: Duration = Duration::from_micros(500);

/// Stops the statements of the sessions that it is given to. Clones share one switch.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<Switch>);

#[derive(Debug, Default)]
struct Switch {
    is_cancelled: AtomicBool,
    /// Queries may be waiting for their inputs, and so would not look.
    queries: Mutex<Vec<Weak<Scheduler>>>,
}

impl Cancellation {
    /// Makes running and later statements fail with [`Error::Cancelled`]. Any thread may call it.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
        let queries = std::mem::take(&mut *self.0.queries.lock());
        queries.iter().filter_map(Weak::upgrade).for_each(|query| query.fail(Error::Cancelled));
    }

    /// Lets later statements run again.
    pub fn reset(&self) {
        self.0.is_cancelled.store(false, Relaxed);
    }

    /// Whether it is cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.0.is_cancelled.load(Relaxed)
    }
}

/// A session's controls.
#[derive(Clone, Debug, Default)]
pub(crate) struct Controls {
    pub cancellation: Option<Cancellation>,
    pub timeout: Option<Duration>,
    pub budget: Option<Arc<dyn MemoryBudget>>,
    pub spill: Option<Spill>,
    pub time_slice: Option<Duration>,
    pub profiling: bool,
    pub forced: Forced,
}

/// The controls of a statement that has started. The default never stops it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Control {
    controls: Controls,
    deadline: Option<Instant>,
}

impl Controls {
    pub fn start(&self) -> Control {
        let deadline = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        Control { controls: self.clone(), deadline }
    }

    #[inline]
    pub fn check_cancellation(&self) -> Result<()> {
        match &self.cancellation {
            Some(cancellation) if cancellation.is_cancelled() => Err(Error::Cancelled),
            _ => Ok(()),
        }
    }
}

impl Control {
    /// Fails if the statement must stop.
    pub fn check(&self) -> Result<()> {
        self.controls.check_cancellation()?;
        match self.deadline.zip(self.controls.timeout) {
            Some((deadline, timeout)) if Instant::now() >= deadline => {
                Err(Error::TimedOut(timeout))
            }
            _ => Ok(()),
        }
    }

    /// Has a cancellation stop this query at once.
    pub(super) fn watch(&self, query: &Arc<Scheduler>) {
        let Some(Cancellation(switch)) = &self.controls.cancellation else { return };
        push_weak(&mut switch.queries.lock(), query);
    }

    pub fn time_slice(&self) -> Duration {
        self.controls.time_slice.unwrap_or(TIME_SLICE)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The same, for a statement that is profiled whatever its session says.
    pub fn profiled(&self) -> Self {
        Self { controls: Controls { profiling: true, ..self.controls.clone() }, ..*self }
    }

    pub(super) fn account(&self, isa: Isa) -> Arc<Account> {
        Account::new(self.controls.budget.clone(), self.controls.spill.clone(), isa)
    }

    /// No bytes yet, for work that belongs to no operator and so has no chunk.
    pub fn reservation(&self) -> Reservation {
        Reservation::new(&self.account(Isa::SCALAR), &Meter::default())
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut memory = self.reservation();
        memory.grow(bytes).map(|()| memory)
    }

    pub fn forced(&self) -> Forced {
        self.controls.forced
    }

    pub fn is_profiling(&self) -> bool {
        self.controls.profiling
    }
}
