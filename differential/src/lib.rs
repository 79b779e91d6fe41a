//! Random tables and queries, for comparing sigla with itself and with DuckDB.
//!
//! A seed gives a [`Scenario`]. [`check`] runs it in every set-up, and [`export`] writes it out
//! for `compare.py`.

mod data;
mod export;
mod random;
mod scenario;
mod setups;
mod sql;

pub use export::export;
pub use scenario::Scenario;
pub use setups::{Report, check};

/// A result with any error.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
