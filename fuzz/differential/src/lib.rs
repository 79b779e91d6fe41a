//! Random tests of the whole library, each against a second opinion.
//!
//! A seed gives a [`Scenario`]. [`check`] runs it in every set-up, and [`export`] writes it out
//! for `compare.py`. The other checks take their choices from a seed or from a fuzzer.

mod answer;
mod damaged;
mod data;
mod export;
mod garbled;
mod layouts;
mod parquet;
mod random;
mod scenario;
mod setups;
mod sql;
mod writes;

pub use answer::Answer;
pub use damaged::{Damaged, Fate};
pub use export::export;
pub use garbled::Garbled;
pub use layouts::check_layouts;
pub use parquet::check_parquet;
pub use random::Random;
pub use scenario::{Scenario, Step};
pub use setups::{Report, check};
pub use sql::Query;
pub use writes::check_writes;

/// A result with any error.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
