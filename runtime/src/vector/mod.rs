//! Columns in memory, as tables store them and as operators pass them on.

mod batch;
mod column;
mod decode;
mod dictionary;
mod domain;
mod entry;
mod integers;
mod intern;
mod interner;
mod lists;
mod order;
mod retain;
mod row;
mod row_encoder;
mod segment;
mod selection;
mod translate;
mod value_index;
mod value_ref;

pub(crate) use batch::Batch;
pub use column::ColumnData;
pub(crate) use column::Vector;
pub(crate) use dictionary::Dictionary;
pub(crate) use domain::Domain;
pub(crate) use entry::Entry;
pub(crate) use integers::{Integers, hull};
pub(crate) use interner::Interner;
pub(crate) use lists::for_elements;
pub(crate) use order::compare_scalars;
pub(crate) use retain::Retainer;
pub use row::Row;
pub(crate) use row_encoder::RowEncoder;
pub(crate) use segment::{LiveSegment, Segment, SegmentColumn, ZoneMap};
pub(crate) use selection::Selection;
pub(crate) use translate::{Amortized, ByDictionary, Translator};
pub use value_ref::ValueRef;
