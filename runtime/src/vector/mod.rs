//! Columns in memory, as tables store them and as operators pass them on.

mod batch;
mod column;
mod decode;
mod dictionary;
mod domain;
mod integers;
mod intern;
mod lists;
mod rows;
mod segment;

pub(crate) use batch::Batch;
pub(crate) use column::Vector;
pub(crate) use dictionary::{Dictionary, Entry};
pub(crate) use domain::{ByDictionary, Domain, Translator};
pub(crate) use integers::{Integers, hull};
pub(crate) use lists::for_elements;
pub(crate) use rows::Rows;
pub(crate) use segment::{LiveSegment, Segment, SegmentColumn};
