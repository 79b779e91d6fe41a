//! An embeddable query runtime that runs whole queries on dictionary codes.

mod config;
mod database;
mod error;
mod exec;
mod files;
mod row;
mod session;
mod table;
mod vector;

pub use database::{Database, DatabaseBuilder, Lookup, TableOptions};
pub use error::{Error, FileError, Result};
pub use files::{CsvOptions, LoadOptions, Progress};
pub use row::{Row, ValueRef};
pub use session::{Prepared, QueryResult, Session};
pub use sigla_kernels::Isa;
pub use sigla_planner as planner;
pub use sigla_planner::sql::{Piece, is_complete, split};
pub use sigla_planner::{ErrorKind, Position, Scalar, Value};
