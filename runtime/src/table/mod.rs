//! Tables in memory: segments, versions, global dictionaries, primary keys and writes.
//!
//! ```text
//! budget           the memory that all of these hold
//! encode, load     batches -> segments
//! store, index     the latest rows, and their keys
//! version, cache   what a query holds, and its global dictionaries
//! state, handle    the locks around those
//! view, scan, probe  reading
//! dict_merge       a dictionary as StarRocks' text
//! stage, write, relink  writing
//! compact          reclaiming space
//! ```

mod budget;
mod cache;
mod compact;
mod dict_merge;
mod encode;
mod handle;
mod index;
mod live;
mod load;
mod probe;
mod relink;
mod sample;
mod scan;
mod segment;
mod stage;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod update;
mod version;
mod view;
mod write;

pub(crate) use budget::{Budget, Charge};
pub(crate) use cache::DictionaryCache;
pub(crate) use handle::Table;
pub(crate) use load::Part;
pub(crate) use probe::Probed;
pub(crate) use state::{NewRows, OnDuplicate};
pub(crate) use view::View;
pub(crate) use write::Writer;
