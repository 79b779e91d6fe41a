//! Measuring each operator and each stage. Unless the query is profiled, nothing is counted.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::kernel::Kernel;
use super::profile::{OperatorProfile, StageProfile};

/// The figures of one plan node.
#[derive(Clone, Default)]
pub(crate) struct Meter(Option<Arc<Figures>>);

#[derive(Default)]
struct Figures {
    rows: AtomicU64,
    time: Stopwatch,
    memory: AtomicUsize,
    peak_memory: AtomicUsize,
    kernels: Mutex<BTreeSet<&'static str>>,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl Meter {
    pub fn on() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    #[inline]
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        time(self.0.as_ref().map(|figures| &figures.time), work)
    }

    pub async fn timed<F: Future + Unpin>(&self, work: F) -> F::Output {
        timed(self.0.as_ref().map(|figures| &figures.time), work).await
    }

    pub fn add_rows(&self, rows: usize) {
        if let Some(figures) = &self.0 {
            figures.rows.fetch_add(rows as u64, Relaxed);
        }
    }

    pub fn count(&self, name: &'static str, amount: u64) {
        if let Some(figures) = &self.0 {
            let mut counts = figures.counts.lock();
            let count = counts.entry(name).or_default();
            *count = count.saturating_add(amount);
        }
    }

    pub(super) fn took(&self, bytes: usize) {
        if let Some(figures) = &self.0 {
            figures
                .peak_memory
                .fetch_max(figures.memory.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        }
    }

    pub(super) fn gave_back(&self, bytes: usize) {
        if let Some(figures) = &self.0 {
            figures.memory.fetch_sub(bytes, Relaxed);
        }
    }

    pub fn chose(&self, kernel: Kernel) {
        if let Some(figures) = &self.0 {
            figures.kernels.lock().insert(kernel.name());
        }
    }

    /// The figures so far, for the node that has this line of `EXPLAIN`.
    pub fn profile(&self, line: &str) -> Option<OperatorProfile> {
        let (figures, description) = (self.0.as_ref()?, line.trim_start());
        Some(OperatorProfile {
            description: description.to_owned(),
            depth: (line.len() - description.len()) / 2,
            rows: figures.rows.load(Relaxed),
            time: figures.time.total(),
            peak_memory: figures.peak_memory.load(Relaxed),
            kernels: figures.kernels.lock().iter().copied().collect(),
            counts: figures.counts.lock().clone().into_iter().collect(),
        })
    }
}

/// Adds up stretches of time from any thread.
#[derive(Default)]
pub(super) struct Stopwatch(AtomicU64);

impl Stopwatch {
    fn total(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

#[inline]
fn time<T>(stopwatch: Option<&Stopwatch>, work: impl FnOnce() -> T) -> T {
    let start = stopwatch.map(|stopwatch| (stopwatch, Instant::now()));
    let result = work();
    if let Some((Stopwatch(total), start)) = start {
        total.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
    }
    result
}

/// Counts the time that `future` runs for, and not the time that it waits.
pub(super) async fn timed<F: Future + Unpin>(
    stopwatch: Option<&Stopwatch>,
    mut future: F,
) -> F::Output {
    poll_fn(|cx| time(stopwatch, || Pin::new(&mut future).poll(cx))).await
}

/// The figures of one stage.
#[derive(Default)]
pub(super) struct StageMeter {
    needs: Vec<usize>,
    pub total: Stopwatch,
    steps: Mutex<Vec<ParallelTimes>>,
}

impl StageMeter {
    pub fn new(needs: &[super::StageId]) -> Self {
        Self { needs: needs.iter().map(|stage| stage.0).collect(), ..Self::default() }
    }

    pub fn profile(&self) -> StageProfile {
        let steps = self.steps.lock();
        let steps: Vec<_> =
            steps.iter().filter_map(|it| Some(it.0.as_ref()?.lock().clone())).collect();
        let serial = self.total.total().saturating_sub(steps.iter().flatten().sum());
        StageProfile { needs: self.needs.clone(), serial, steps }
    }
}

/// The time of each piece of some work that threads share.
#[derive(Clone)]
pub(super) struct ParallelTimes(Option<Arc<Mutex<Vec<Duration>>>>);

impl ParallelTimes {
    pub fn new(stage: Option<&StageMeter>) -> Self {
        let step = Self(stage.map(|_| Arc::default()));
        stage.inspect(|stage| stage.steps.lock().push(step.clone()));
        step
    }

    pub fn time<T>(&self, piece: impl FnOnce() -> T) -> T {
        let stopwatch = self.0.as_ref().map(|_| Stopwatch::default());
        let result = time(stopwatch.as_ref(), piece);
        self.record(stopwatch);
        result
    }

    pub async fn timed<F: Future + Unpin>(&self, piece: F) -> F::Output {
        let stopwatch = self.0.as_ref().map(|_| Stopwatch::default());
        let result = timed(stopwatch.as_ref(), piece).await;
        self.record(stopwatch);
        result
    }

    fn record(&self, stopwatch: Option<Stopwatch>) {
        if let Some((pieces, stopwatch)) = self.0.as_ref().zip(stopwatch) {
            pieces.lock().push(stopwatch.total());
        }
    }
}
