//! An embeddable query runtime that runs whole queries on dictionary codes.
//!
//! A [`Database`] holds tables, and a [`Session`] runs queries on them or on a host's [`Input`]s,
//! from SQL or from the [plan builder](planner::builder). For one row by primary key, see
//! [`Prepared`] and [`Lookup`].
//!
//! The features `sql`, `parquet`, `csv` and `ipc` are on by default, and each can be left out.

// What only the missing features use is still compiled, which keeps `cfg`s out of the core.
#![cfg_attr(
    not(all(feature = "sql", feature = "parquet", feature = "csv", feature = "ipc")),
    allow(unused)
)]

mod config;
mod control;
mod database;
mod error;
mod exec;
mod files;
mod function;
mod host;
mod into_batch;
mod kernel;
mod profile;
mod row;
mod session;
mod switch;
mod table;
mod threads;
mod value_ref;
mod vector;

pub use control::{Cancellation, MemoryBudget, MemoryLimit};
pub use database::{Database, DatabaseBuilder, Lookup, TableOptions, TableVersions};
pub use error::{Error, LoadError, Result};
#[cfg(feature = "csv")]
pub use files::CsvOptions;
pub use files::{LoadOptions, LoadProgress, OutputFormat};
pub use function::HostFunction;
pub use host::Input;
pub use into_batch::IntoBatch;
#[doc(hidden)]
pub use kernel::Kernel;
pub use profile::{OperatorProfile, Profile};
pub use rayon;
pub use row::Row;
#[cfg(feature = "sql")]
pub use session::{Outcome, Prepared};
pub use session::{QueryResult, ResultStream, Session};
pub use sigla_kernels::Isa;
pub use value_ref::ValueRef;

pub use sigla_planner::{ErrorKind, Position, Scalar, Value};

/// Plans, expressions and types, for a host that builds its queries without SQL.
pub mod planner {
    pub use sigla_planner::{Column, ColumnId, Error, Result, TableDefinition};
    pub use sigla_planner::{builder, expr, function, logical, physical, types};
}

/// Cutting a script into statements.
#[cfg(feature = "sql")]
pub mod script {
    pub use sigla_planner::sql::{StatementText, is_complete, split};
}

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
