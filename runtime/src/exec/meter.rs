//! Measuring each operator.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sigla_planner::physical::PhysicalPlan;

use crate::kernel::Kernel;
use crate::profile::{OperatorProfile, Profile};

/// The figures of one plan node. Unless the query is profiled there are none, and nothing is counted.
#[derive(Clone, Default)]
pub(crate) struct Meter(Option<Arc<Figures>>);

#[derive(Default)]
struct Figures {
    inputs: Vec<Meter>,
    rows: AtomicU64,
    nanoseconds: AtomicU64,
    memory: AtomicUsize,
    peak_memory: AtomicUsize,
    kernels: Mutex<BTreeSet<&'static str>>,
}

impl Meter {
    /// A meter for each node of `plan`.
    pub(super) fn of(plan: &PhysicalPlan) -> Self {
        Self(Some(Arc::new(Figures {
            inputs: plan.inputs.iter().map(Self::of).collect(),
            ..Figures::default()
        })))
    }

    pub(super) fn is_on(&self) -> bool {
        self.0.is_some()
    }

    pub(super) fn input(&self, index: usize) -> &Self {
        self.0.as_ref().and_then(|figures| figures.inputs.get(index)).unwrap_or(self)
    }

    pub(super) fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(figures) = &self.0 else { return work() };
        let start = Instant::now();
        let result = work();
        figures.nanoseconds.fetch_add(start.elapsed().as_nanos() as u64, Relaxed);
        result
    }

    pub(super) fn add_rows(&self, rows: usize) {
        if let Some(figures) = &self.0 {
            figures.rows.fetch_add(rows as u64, Relaxed);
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

    pub(super) fn chose(&self, kernel: Kernel) {
        if let Some(figures) = &self.0 {
            figures.kernels.lock().insert(kernel.name());
        }
    }

    /// The figures so far, if there are any. `plan` is the one that this was made of.
    pub(super) fn profile(&self, plan: &PhysicalPlan) -> Option<Profile> {
        let (mut pending, mut operators) = (vec![(self.0.as_ref()?, 0)], Vec::new());
        for line in plan.describe() {
            let (figures, depth) = pending.pop()?;
            pending.extend(
                figures
                    .inputs
                    .iter()
                    .rev()
                    .filter_map(|input| Some((input.0.as_ref()?, depth + 1))),
            );
            operators.push(OperatorProfile {
                description: line.trim_start().to_owned(),
                depth,
                rows: figures.rows.load(Relaxed),
                time: Duration::from_nanos(figures.nanoseconds.load(Relaxed)),
                peak_memory: figures.peak_memory.load(Relaxed),
                kernels: figures.kernels.lock().iter().copied().collect(),
            });
        }
        Some(Profile { operators })
    }
}
