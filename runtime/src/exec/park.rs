//! Blocking a thread until a waker is called.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Most waits are for another thread's last morsel, and end sooner than a sleeping core wakes.
const SPIN: Duration = Duration::from_micros(50);

/// Waits on the thread that made it.
#[derive(Default)]
pub(crate) struct Parker(Option<(Arc<Signal>, Waker)>);

struct Signal {
    thread: Thread,
    is_set: AtomicBool,
}

impl Parker {
    /// Until the first [`park`](Self::park), it does nothing, so that work which never waits
    /// allocates nothing.
    pub fn waker(&self) -> &Waker {
        self.0.as_ref().map_or(Waker::noop(), |(_, waker)| waker)
    }

    /// Waits for the waker or the deadline. It may return sooner.
    pub fn park(&mut self, deadline: Option<Instant>) {
        let Some((signal, _)) = &self.0 else {
            let signal = Arc::new(Signal { thread: thread::current(), is_set: false.into() });
            self.0 = Some((signal.clone(), signal.into()));
            return;
        };
        let start = Instant::now();
        while !signal.is_set.swap(false, Acquire) {
            let now = Instant::now();
            match deadline {
                Some(deadline) if now >= deadline => return,
                _ if now - start < SPIN => thread::yield_now(),
                Some(deadline) => thread::park_timeout(deadline - now),
                None => thread::park(),
            }
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.is_set.store(true, Release);
        self.thread.unpark();
    }
}
