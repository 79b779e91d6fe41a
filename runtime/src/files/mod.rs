//! Parquet, CSV and Arrow IPC files: `load` makes tables of them, and `write` writes them.
//!
//! Reading has four steps, and none of them knows of tables. `listing` finds the files. A format's
//! reader opens each as `chunk`s, to which `partitions` adds the columns in its folders' names.
//! `schema` unifies their columns, and `convert` brings each file's batches into those.

mod chunk;
mod convert;
#[cfg(feature = "csv")]
mod csv;
mod format;
#[cfg(feature = "ipc")]
mod ipc;
mod listing;
mod load;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod partitions;
mod progress;
mod schema;
pub(crate) mod switch;
#[cfg(feature = "csv")]
mod text;
mod validate;
mod write;

#[cfg(feature = "csv")]
pub use csv::CsvOptions;
pub use options::{LoadOptions, LoadProgress};
#[cfg(feature = "parquet")]
pub use parquet::{ParquetFile, PendingBytes, RangeReader};
pub use write::OutputFormat;
pub(crate) use write::replace_file;
