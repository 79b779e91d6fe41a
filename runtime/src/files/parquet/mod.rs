//! Parquet files as sources. A scan prunes each row `group`, walks through the `pages` of its columns,
//! and leaves their values to sigla's own `decoder` or, if that declines, to the `library`.

pub(super) mod annotation;
mod bytes;
mod cache;
mod column;
mod decoder;
mod file;
mod footer;
mod group;
pub(super) mod interval;
mod kind;
mod library;
mod pages;
mod prune;
mod schema;
mod statistics;

pub use self::bytes::{PendingBytes, RangeReader};
pub(crate) use self::cache::FooterCache;
pub use self::file::ParquetFile;

/// A key in the metadata of a leaf that sigla stored as another Arrow type than its own: an
/// interval as bytes, or a timestamp in seconds as milliseconds.
pub(super) const ORIGINAL_TYPE: &str = "sigla.type";
