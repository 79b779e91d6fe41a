//! Tables in memory: segments, versions, global dictionaries, primary keys and writes.
//!
//! ```text
//! encode, load     batches -> segments
//! store, index     the latest rows, and their keys
//! version, cache   what a query holds, and its global dictionaries
//! state, handle    the locks around those
//! view, scan, probe  reading
//! dict_merge       a dictionary as StarRocks' text
//! stage, write     writing
//! compact          reclaiming space
//! ```

mod cache;
mod compact;
mod config;
mod dict_merge;
mod encode;
mod handle;
mod index;
mod live;
mod load;
mod probe;
mod scan;
mod stage;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod version;
mod view;
mod write;

pub(crate) use cache::DictionaryCache;
pub(crate) use config::{Config, DictionaryLimits};
pub(crate) use handle::Table;
pub(crate) use load::Part;
pub(crate) use probe::Probed;
pub(crate) use state::{NewRows, OnDuplicate};
pub(crate) use view::View;
pub(crate) use write::Writer;
