//! A host's own streams of batches, read as if they were tables.

mod ingest;
mod input;
mod keyed;
mod tables;

pub use input::Input;
pub(crate) use tables::Hosted;
