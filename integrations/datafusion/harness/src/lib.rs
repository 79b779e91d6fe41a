//! Runs the yardstick's queries through DataFusion with and without sigla, for tests and benchmarks.

mod answer;
mod data;
mod sessions;
mod suite;
mod timing;

pub use answer::Answer;
pub use data::generate;
pub use sessions::{Sessions, Source, in_memory, register_files};
pub use suite::{Query, Suite};
pub use timing::Flags;

/// Any error ends a test or a benchmark.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
