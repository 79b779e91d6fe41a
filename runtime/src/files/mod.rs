//! Parquet, CSV and Arrow IPC files as sources, as tables that `load` makes of those, and as what
//! `write` writes.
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
mod load;
mod open;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod partitions;
mod progress;
mod reader;
mod schema;
mod set;
pub(crate) mod switch;
mod validate;
mod write;

#[cfg(feature = "csv")]
pub use csv::CsvOptions;
pub(crate) use open::{FileCache, Opener};
pub use options::{LoadOptions, LoadProgress};
#[cfg(feature = "parquet")]
pub use parquet::{ParquetFile, PendingBytes, RangeReader};
pub use write::OutputFormat;
pub(crate) use write::replace_file;
