//! Turns SQL, or a tree from the plan builder, into a physical tree that runs on dictionary codes.
//!
//! The planner scans no table: all it knows comes from a [`Catalog`]. That may give it a [`Sample`] of
//! a column, on which it runs predicates to estimate them.
//! Without the feature `sql`, which is on by default, there is only the builder.
//!
//! This crate serves `sigla`. Only the items that `sigla` exports again stay compatible.

// What only the binder uses is still compiled, which keeps `cfg`s out of the core.
#![cfg_attr(not(feature = "sql"), allow(dead_code, unused_imports))]

pub mod builder;
mod catalog;
mod files;
pub mod logical;
mod optimizer;
pub mod physical;
mod sample;
mod special_form;
#[cfg(feature = "sql")]
pub mod sql;
mod statement;

pub use catalog::{Catalog, ColumnStatistics, DictionaryStatus, TableDefinition};
pub use catalog::{View, ViewQuery};
pub use files::{FileFormat, FileOption, Files};
pub use optimizer::{Options, explain, plan};
pub use physical::resolve::resolve;
pub use sample::Sample;
use sigla_expr::ColumnSet;
pub use sigla_expr::{Column, ColumnId, Error, ErrorKind, Position, Result, Scalar, Value};
pub use sigla_expr::{evaluation, expr, function, limits, types};
pub use special_form::is_reserved;
pub use statement::{IfExists, OnConflict, Statement};
