//! Ctrl-C and progress, for work that runs without the GIL.
//!
//! Python runs a signal's handler only when its main thread asks. So the calling thread asks at
//! each tick: between steps of the work if that has any, and otherwise while another thread does it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread, ThreadId};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use sigla::arrow_array::RecordBatch;
use sigla::{Cancellation, ResultStream};

use crate::error::{Class, Error, Result, catching};

pub const TICK: Duration = Duration::from_millis(50);
/// Shorter work shows no progress.
const QUIET: Duration = Duration::from_secs(2);
/// As much as a main thread has, which sigla's limits on nesting allow for.
const STACK_BYTES: usize = 8 << 20;

/// Watches one call from Python.
pub struct Watch {
    /// Only this thread is known to be Python's, and so safe to take the GIL on.
    caller: ThreadId,
    start: Instant,
    last_tick: Instant,
    shows_progress: bool,
    has_shown: bool,
}

impl Watch {
    pub fn new(shows_progress: bool) -> Self {
        let (caller, start) = (thread::current().id(), Instant::now());
        Self { caller, start, last_tick: start, shows_progress, has_shown: false }
    }

    /// Gives what a signal's handler raised, if a tick is due. The work has got through `rows` rows.
    pub fn tick(&mut self, rows: usize) -> PyResult<()> {
        if self.last_tick.elapsed() < TICK || thread::current().id() != self.caller {
            return Ok(());
        }
        let asked = Python::try_attach(|py| {
            py.check_signals()?;
            if self.shows_progress && self.start.elapsed() >= QUIET {
                self.has_shown = true;
                let seconds = self.start.elapsed().as_secs_f64();
                py.import("sigla._progress")?.call_method1("show", (seconds, rows))?;
            }
            Ok(())
        });
        self.last_tick = Instant::now();
        asked.unwrap_or(Ok(()))
    }

    /// Does `work` without the GIL, whether or not this thread has it: a library that reads a result may.
    pub fn detached<T: Send>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T> + Send,
    ) -> Result<T> {
        if thread::current().id() != self.caller {
            return work(self);
        }
        let outcome = Python::try_attach(|py| py.detach(|| work(self)));
        outcome.unwrap_or_else(|| Err(sigla::Error::Cancelled.into()))
    }

    /// The stream's next batch. This thread takes its share of the work.
    pub fn next(&mut self, stream: &mut ResultStream, rows: usize) -> Result<Option<RecordBatch>> {
        let waker = Waker::from(Arc::new(Unpark(thread::current())));
        loop {
            self.tick(rows)?;
            match stream.poll_next(&mut Context::from_waker(&waker)) {
                Poll::Ready(batch) => return Ok(batch.transpose()?),
                Poll::Pending => thread::park_timeout(TICK),
            }
        }
    }

    /// Does work that only `cancellation` can stop.
    pub fn supervise<T: Send>(
        &mut self,
        cancellation: &Cancellation,
        rows: impl Fn() -> usize,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        thread::scope(|scope| {
            let (sender, outcome) = mpsc::channel();
            let builder = thread::Builder::new().name("sigla".to_owned()).stack_size(STACK_BYTES);
            builder.spawn_scoped(scope, move || _ = sender.send(catching(work))).map_err(
                |error| Error::new(Class::Operational, format!("cannot start a thread: {error}")),
            )?;
            loop {
                match outcome.recv_timeout(TICK) {
                    Ok(outcome) => return outcome,
                    Err(RecvTimeoutError::Timeout) => {
                        self.tick(rows()).inspect_err(|_| cancellation.cancel())?;
                    }
                    Err(error) => return Err(Error::new(Class::Internal, error.to_string())),
                }
            }
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.has_shown {
            Python::try_attach(|py| {
                let cleared = py.import("sigla._progress").and_then(|it| it.call_method0("clear"));
                cleared.map(drop).unwrap_or_else(|error| error.write_unraisable(py, None));
            });
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
