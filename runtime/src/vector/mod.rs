//! Columns in memory, as tables store them and as operators pass them on.

mod batch;
mod column;
mod decode;
mod dictionary;
mod domain;
mod entry;
mod integers;
mod intern;
mod lists;
mod order;
mod segment;
mod selection;
mod translate;
mod value_index;

pub(crate) use batch::Batch;
pub(crate) use column::Vector;
pub(crate) use dictionary::Dictionary;
pub(crate) use domain::Domain;
pub(crate) use entry::Entry;
pub(crate) use integers::{Integers, hull};
pub(crate) use lists::for_elements;
pub(crate) use order::compare_scalars;
pub(crate) use segment::{LiveSegment, Segment, SegmentColumn};
pub(crate) use selection::Selection;
pub(crate) use translate::{ByDictionary, Translator};
