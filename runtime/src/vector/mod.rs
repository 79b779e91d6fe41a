//! Columns in memory, as tables store them and as operators pass them on.

mod batch;
mod cells;
mod column;
mod decode;
mod dictionary;
mod distinct;
mod domain;
mod entry;
mod footprint;
mod integers;
mod intern;
mod interner;
mod lists;
mod nulls;
mod order;
mod partitioning;
mod ranks;
mod repeats;
mod retain;
mod row;
mod row_encoder;
mod selection;
mod translate;
mod value_index;
mod value_ref;
mod zone_map;

pub(crate) use batch::Batch;
pub(crate) use cells::Cells;
pub use column::ColumnData;
pub(crate) use column::Vector;
pub(crate) use dictionary::Dictionary;
pub(crate) use domain::Domain;
pub(crate) use entry::Entry;
pub(crate) use integers::{Integers, hull};
pub(crate) use interner::{Interner, InternerCache};
pub(crate) use lists::for_elements;
pub(crate) use order::compare_scalars;
pub(crate) use partitioning::Partitioning;
pub(crate) use repeats::{
    affordable_rows, affordable_stretch, copied_bytes, most_values, unshared_bytes,
};
pub(crate) use retain::Retainer;
pub use row::Row;
pub(crate) use row_encoder::RowEncoder;
pub(crate) use selection::Selection;
pub(crate) use translate::{Amortized, ByDictionary, Translator};
pub use value_ref::ValueRef;
pub use zone_map::ZoneMap;
