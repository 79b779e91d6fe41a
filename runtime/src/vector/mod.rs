//! Columns in memory, as tables store them and as operators pass them on.

mod batch;
mod column;
mod dictionary;
mod domain;
mod integers;
mod intern;
mod lists;
mod segment;

pub(crate) use batch::{Batch, Rows};
pub(crate) use column::Vector;
pub(crate) use dictionary::{Dictionary, Entry};
pub(crate) use domain::{ByDictionary, Domain, Translator};
<<<<<<< HEAD
pub(crate) use integers::{Integers, hull};
=======
pub(crate) use integers::Integers;
pub(crate) use lists::for_elements;
>>>>>>> 50a2810 (Pick and flatten short arrays without a branch for each length)
pub(crate) use segment::{LiveSegment, Segment, SegmentColumn};
