//! What sigla's planner and runtime both compute with: SQL types, single values, typed expressions,
//! casts, and the bodies of scalar functions.
//!
//! This crate serves `sigla`. Only the items that `sigla` exports again stay compatible.

mod call;
mod column;
mod error;
pub mod evaluation;
pub mod expr;
pub mod function;
pub mod limits;
mod scalar;
#[cfg(feature = "serde")]
pub mod serial;
pub mod types;

pub use column::{Column, ColumnId, ColumnSet};
pub use error::{Error, ErrorKind, Position, Result};
pub use scalar::{Scalar, Value};
