//! Parquet, CSV and Arrow IPC files as sources, and as what `write` writes.
//!
//! `open` has four steps. `listing` finds the files. A format's reader makes a source of each, in its
//! own columns. `partitions` finds the columns in their folders' names, and `schema` unifies all
//! those. A `set` is then one source over the files, which `convert`s what differs.

mod arguments;
mod chunk;
#[cfg(feature = "csv")]
mod compression;
mod convert;
#[cfg(feature = "csv")]
mod csv;
mod disk;
mod format;
#[cfg(feature = "ipc")]
mod ipc;
mod listing;
mod open;
mod option;
#[cfg(feature = "parquet")]
mod parquet;
mod partitions;
mod reader;
mod schema;
mod set;
mod validate;
mod write;

pub(crate) use arguments::ReadOptions;
pub(crate) use chunk::BATCH_ROWS;
#[cfg(feature = "csv")]
pub use csv::CsvOptions;
pub(crate) use open::{FileCache, Opener};
pub(crate) use option::switch;
#[cfg(feature = "parquet")]
pub use parquet::{ParquetFile, PendingBytes, RangeReader};
pub(crate) use reader::Reader;
pub use write::OutputFormat;
pub(crate) use write::replace_file;
