//! An embeddable query runtime that runs whole queries on dictionary codes.

mod config;
mod control;
mod database;
mod error;
mod exec;
mod files;
mod host;
mod profile;
mod row;
mod session;
mod table;
mod vector;

pub use control::{Cancellation, MemoryBudget, MemoryLimit};
pub use database::{Database, DatabaseBuilder, Lookup, TableOptions};
pub use error::{Error, FileError, Result};
pub use files::{CsvOptions, LoadOptions, Progress};
pub use host::Input;
pub use profile::{OperatorProfile, Profile};
pub use row::{Row, ValueRef};
pub use session::{Prepared, QueryResult, ResultStream, Session};
pub use sigla_kernels::Isa;
pub use sigla_planner as planner;
pub use sigla_planner::sql::{Piece, is_complete, split};
pub use sigla_planner::{ErrorKind, Position, Scalar, Value};

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
