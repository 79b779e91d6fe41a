//! An embeddable query runtime that runs whole queries on dictionary codes.
//!
//! A [`Database`] holds tables, and a [`Session`] runs queries on them or on a host's [`Input`]s,
//! from SQL or from the [plan builder](planner::builder). For one row by primary key, see
//! [`Prepared`] and [`Lookup`].
//!
//! The API's Arrow types come from [`arrow_array`], [`arrow_buffer`] and [`arrow_schema`], which are
//! re-exported so that a host need not match their version.
//!
//! The features `sql`, `parquet`, `csv` and `ipc` are on by default, and each can be left out. The
//! feature `serde` lets a [physical plan](planner::physical) be serialized.

// What only the missing features use is still compiled, which keeps `cfg`s out of the core.
#![cfg_attr(
    not(all(feature = "sql", feature = "parquet", feature = "csv", feature = "ipc")),
    allow(unused)
)]

mod aggregates;
mod api;
mod config;
mod error;
mod exec;
mod files;
mod operators;
mod source;
mod table;
mod vector;

pub use aggregates::{Accumulator, GroupedRows, Groups, HostAggregate};
pub use api::{
    Database, DatabaseBuilder, HostFunction, LoadOptions, LoadProgress, Lookup, PreparedPlan,
    QueryResult, ResultStream, Session, Step, TableOptions, TableVersions, Task,
};
#[cfg(feature = "sql")]
pub use api::{Outcome, Prepared, check_source};
pub use arrow_array;
pub use arrow_buffer;
pub use arrow_schema;
pub use error::{Error, LoadError, Result};
pub use exec::{
    Cancellation, Kernel, MemoryBudget, MemoryLimit, OperatorProfile, Profile, Spill, SpillFile,
    SpillStore, StageProfile,
};
#[cfg(feature = "csv")]
pub use files::CsvOptions;
pub use files::OutputFormat;
#[cfg(feature = "parquet")]
pub use files::{ParquetFile, PendingBytes, RangeReader};
pub use rayon;
pub use sigla_kernels::{Isa, Mask};
pub use source::{
    ArrowTable, ColumnRequest, GlobalDictionary, Input, IntoBatch, ScanRequest, Sender, Split,
    Splits, TableSource,
};
pub use vector::{ColumnData, Row, ValueRef, ZoneMap};

pub use sigla_planner::{ColumnStatistics, ErrorKind, Position, Scalar, Value};

/// Every built-in function and aggregate, with those of one topic together.
pub fn builtin_functions() -> impl Iterator<Item = planner::function::Description> {
    aggregates::descriptions().chain(planner::function::Function::descriptions())
}

/// Plans, expressions and types, for a host that builds its queries without SQL.
pub mod planner {
    pub use sigla_planner::{Column, ColumnId, Error, Result, TableDefinition};
    pub use sigla_planner::{FileFormat, FileOption, Files};
    pub use sigla_planner::{builder, expr, function, logical, physical};

    /// SQL types as Arrow types: their names, how they combine, and casts between them.
    ///
    /// A timestamp with a zone is an instant, and is read, written and taken apart in UTC.
    pub mod types {
        pub use sigla_planner::types::{BLOB, INTERVAL, TIME, TIMESTAMP, UUID};
        pub use sigla_planner::types::{cast, common_type, name, normalize};
        pub use sigla_planner::types::{field, list_type, map_type, parts_of, string_array_type};
        pub use sigla_planner::types::{is_comparable, is_integer_like};
        pub use sigla_planner::types::{to_intervals, with_intervals};
    }
}

/// Cutting a script into statements.
#[cfg(feature = "sql")]
pub mod script {
    pub use sigla_planner::sql::{StatementText, is_complete, split};
}

#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Readme;
