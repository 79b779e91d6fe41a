//! Parquet, CSV and Arrow IPC files: `load` makes tables of them, and `write` writes them.

mod chunk;
mod columns;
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
mod write;

#[cfg(feature = "csv")]
pub use csv::CsvOptions;
pub use options::{LoadOptions, LoadProgress};
pub use write::OutputFormat;
pub(crate) use write::replace_file;
