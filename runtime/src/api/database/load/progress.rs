//! Telling a host how far a load has come.
//!
//! The host's callback may call the database, and so wait for the pool or for a table's writer, which
//! may itself be waiting for the pool. It therefore never runs on a thread that the load has borrowed,
//! and no such thread waits for it: they queue their counts for the thread that started the load.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, ThreadId};

use parking_lot::Mutex;

use super::options::LoadProgress;

type Report = dyn Fn(LoadProgress) + Send + Sync;

pub(super) struct Progress<'a> {
    report: Option<&'a Report>,
    caller: ThreadId,
    counts: Sender<usize>,
    reported: Mutex<(LoadProgress, Receiver<usize>)>,
}

impl<'a> Progress<'a> {
    pub fn new(report: Option<&'a Report>, total_rows: usize) -> Self {
        let (counts, queue) = mpsc::channel();
        let reported = Mutex::new((LoadProgress { rows: 0, total_rows }, queue));
        Self { report, caller: thread::current().id(), counts, reported }
    }

    /// Notes a batch that any thread has read.
    pub fn advance(&self, rows: usize) {
        if self.report.is_some() && self.counts.send(rows).is_ok() {
            self.report();
        }
    }

    /// Reports the batches so far, if this is the caller's thread.
    pub fn report(&self) {
        // A caller that is one of the pool's may take up more of the load while its callback waits.
        if let Some(report) = self.report.filter(|_| thread::current().id() == self.caller)
            && let Some(mut reported) = self.reported.try_lock()
        {
            let (progress, queue) = &mut *reported;
            for rows in queue.try_iter() {
                progress.rows += rows;
                report(*progress);
            }
        }
    }
}
