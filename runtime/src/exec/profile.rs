//! What each operator of a query did.

use std::fmt::{self, Display};
use std::time::Duration;

/// A query's operators, in the order of `EXPLAIN`. It prints as `EXPLAIN ANALYZE` does.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The root first, and after each operator its inputs.
    pub operators: Vec<OperatorProfile>,
    /// How the same time divides among the query's stages. The last gives the result.
    pub stages: Vec<StageProfile>,
}

/// How much of one stage's work could be shared among threads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageProfile {
    /// The stages that must finish before it starts.
    pub needs: Vec<usize>,
    /// The time of the work that one thread does alone, between the steps.
    pub serial: Duration,
    /// The steps, one after another. Each is the times of pieces that may all run at once, such as
    /// the morsels of a scan or the partitions of a merge.
    pub steps: Vec<Vec<Duration>>,
}

/// What one operator did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorProfile {
    /// Its line of `EXPLAIN`, without the indent.
    pub description: String,
    /// How many operators are above it.
    pub depth: usize,
    /// How many rows it gave.
    pub rows: u64,
    /// The time of its own work, added up over the threads.
    pub time: Duration,
    /// The most bytes of the memory budget that it held.
    pub peak_memory: usize,
    /// The kernels that it chose. These names are for people, and may change.
    pub kernels: Vec<&'static str>,
    /// What a scan's source [counted](crate::ScanRequest::count), such as the bytes that it read.
    pub counts: Vec<(&'static str, u64)>,
}

impl Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for OperatorProfile { description, depth, rows, time, peak_memory, kernels, counts } in
            &self.operators
        {
            let (indent, milliseconds) = ("  ".repeat(*depth), time.as_secs_f64() * 1e3);
            write!(
                f,
                "{indent}{description} rows={rows} time={milliseconds:.3}ms memory={peak_memory}B"
            )?;
            counts.iter().try_for_each(|(name, count)| write!(f, " {name}={count}"))?;
            if !kernels.is_empty() {
                write!(f, " kernels=[{}]", kernels.join(", "))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
