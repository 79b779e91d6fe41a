//! Tables in memory: segments, versions, global dictionaries, primary keys and writes.
//!
//! ```text
//! segment, store, index  the latest rows, and their keys
//! state, handle          the change that a write makes to those, and the locks around them
//! version, snapshot      what a query holds
//! cache                  global dictionaries, from one query to the next
//! scan, probe            reading all rows, or some by key
//! sample, live           a sample for the planner, and facts that leave out deleted rows
//! dict_merge             a dictionary as StarRocks' text
//! stage, load, encode    batches -> rows for the tail, or segments
//! write, update, relink  writing, and the key index's part in it
//! compact                sealing the tail, and reclaiming space
//! budget                 the memory that all of these hold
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
mod snapshot;
mod stage;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod update;
mod version;
mod write;

pub(crate) use budget::{Budget, Charge};
pub(crate) use cache::DictionaryCache;
pub(crate) use handle::Table;
pub(crate) use load::Part;
pub(crate) use probe::Probed;
pub(crate) use snapshot::TableSnapshot;
pub(crate) use state::{NewRows, OnDuplicate};
pub(crate) use write::Writer;
