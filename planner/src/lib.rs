//! Turns SQL, or a tree from the plan builder, into a physical tree that runs on dictionary codes.
//!
//! The planner reads no table data: all it knows comes from a [`Catalog`].
//! Without the feature `sql`, which is on by default, there is only the builder.
//!
//! This crate serves `sigla`. Only the items that `sigla` exports again stay compatible.

// What only the binder uses is still compiled, which keeps `cfg`s out of the core.
#![cfg_attr(not(feature = "sql"), allow(dead_code, unused_imports))]

pub mod builder;
mod catalog;
mod column;
mod error;
pub mod expr;
pub mod function;
pub mod limits;
pub mod logical;
mod optimizer;
pub mod physical;
mod scalar;
#[cfg(feature = "sql")]
pub mod sql;
mod statement;
pub mod types;

pub use catalog::{Catalog, ColumnStatistics, DictionaryStatus, TableDefinition};
pub use column::{Column, ColumnId};
pub use error::{Error, ErrorKind, Position, Result};
pub use optimizer::{Options, explain, plan};
pub use scalar::{Scalar, Value};
pub use statement::{IfExists, Statement};
