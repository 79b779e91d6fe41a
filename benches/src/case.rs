//! A named workload, whose data is made only if it runs.

use std::fmt;
use std::hint::black_box;
use std::ops::Range;

use sigla_kernels::Isa;

/// The rows of most workloads: too many for a branch predictor to learn, yet in the cache.
pub(crate) const ROWS: usize = 1 << 18;
/// The rows of one call.
pub(crate) const BATCH: usize = 1 << 13;

/// One workload on one instruction set or peer.
pub struct Case {
    name: String,
    prepare: Box<dyn Fn() -> Run + Send + Sync>,
}

impl Case {
    /// Makes the data.
    pub fn prepare(&self) -> Run {
        (self.prepare)()
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// The part of a workload that is measured.
pub struct Run {
    /// How many rows or keys one pass takes.
    pub rows: usize,
    /// Makes one pass.
    pub pass: Box<dyn FnMut()>,
}

impl Run {
    pub(crate) fn new<T>(rows: usize, mut pass: impl FnMut() -> T + 'static) -> Self {
        Self { rows, pass: Box::new(move || drop(black_box(pass()))) }
    }

    /// A pass that calls `kernel` with each batch of [`ROWS`] rows.
    pub(crate) fn batched<T>(mut kernel: impl FnMut(Range<usize>) -> T + 'static) -> Self {
        Self::new(ROWS, move || {
            for start in (0..ROWS).step_by(BATCH) {
                black_box(kernel(start..start + BATCH));
            }
        })
    }
}

#[derive(Default)]
pub(crate) struct Cases(Vec<Case>);

impl Cases {
    /// Adds `name/isa` for each instruction set.
    pub(crate) fn kernel(
        &mut self,
        name: &str,
        prepare: impl Fn(Isa) -> Run + Copy + Send + Sync + 'static,
    ) {
        for isa in Isa::available() {
            self.single(&format!("{name}/{isa}"), move || prepare(isa));
        }
    }

    /// Adds a peer, or a kernel that is the same on every instruction set.
    pub(crate) fn single(&mut self, name: &str, prepare: impl Fn() -> Run + Send + Sync + 'static) {
        self.0.push(Case { name: name.to_owned(), prepare: Box::new(prepare) });
    }
}

impl From<Cases> for Vec<Case> {
    fn from(cases: Cases) -> Self {
        cases.0
    }
}
