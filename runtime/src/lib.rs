//! An embeddable query runtime that runs whole queries on dictionary codes.

mod error;
mod exec;
mod vector;

pub use error::{Error, Result};
