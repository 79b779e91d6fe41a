//! Columns in memory, as tables store them and as operators pass them on.

mod batch;
mod column;
mod concat;
mod decode;
mod dictionary;
mod domain;
mod integers;
mod intern;
mod lists;
mod order;
mod rows;
mod segment;
mod translate;
mod value_index;

pub(crate) use batch::Batch;
pub(crate) use column::Vector;
pub(crate) use concat::concat;
pub(crate) use dictionary::{Dictionary, Entry};
pub(crate) use domain::Domain;
pub(crate) use integers::{Integers, hull};
pub(crate) use lists::for_elements;
pub(crate) use order::compare_scalars;
pub(crate) use rows::Rows;
pub(crate) use segment::{LiveSegment, Segment, SegmentColumn};
pub(crate) use translate::{ByDictionary, Translator};
