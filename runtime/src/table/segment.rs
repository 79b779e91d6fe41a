//! Segments: the immutable runs of rows that a table is made of, which other engines call row groups.
//!
//! Each column of a segment has its own encoding, and a zone map by which a scan can skip it. Which
//! rows are deleted is kept beside the segment, so that versions which differ in that still share it.

use std::sync::Arc;

use sigla_kernels::Mask;

use super::budget::{Budget, Charge};
use crate::Result;
use crate::vector::{Dictionary, Vector, ZoneMap};

/// Rows that never change, with every column of their table.
#[derive(Debug)]
pub(crate) struct Segment {
    pub columns: Vec<SegmentColumn>,
    pub rows: usize,
    /// For its mask of live rows too, so that a delete has nothing to ask for.
    _memory: Charge,
}

/// Versions of a segment share the columns that an update has left alone.
#[derive(Clone, Debug)]
pub(crate) struct SegmentColumn {
    pub vector: Vector,
    pub zone_map: ZoneMap,
    pub(super) memory: Arc<Charge>,
    /// All the columns that have one dictionary share its charge.
    pub(super) dictionary_memory: Arc<Charge>,
}

/// A segment as one table version sees it.
#[derive(Clone, Debug)]
pub(crate) struct LiveSegment {
    pub segment: Arc<Segment>,
    /// The rows that are not deleted, if any is.
    pub live: Option<Arc<Mask>>,
}

impl Segment {
    pub(super) fn new(columns: Vec<SegmentColumn>, rows: usize, budget: &Budget) -> Result<Self> {
        let memory = budget.charge(rows.div_ceil(8) + size_of_val(&columns[..]))?;
        Ok(Self { columns, rows, _memory: memory })
    }
}

impl SegmentColumn {
    /// Pays for its vector, which has been replaced.
    pub(super) fn recharge(&mut self, budget: &Budget) -> Result<()> {
        let bytes = self.vector.allocated_bytes();
        match Arc::get_mut(&mut self.memory) {
            Some(own) => budget.resize(own, bytes),
            None => budget.charge(bytes).map(|own| self.memory = Arc::new(own)),
        }
    }
}

/// The charge for a dictionary that no segment has yet.
pub(super) fn charge_dictionary(
    dictionary: Option<&Arc<Dictionary>>,
    budget: &Budget,
) -> Result<Arc<Charge>> {
    let bytes = dictionary.map_or(0, |own| size_of::<Dictionary>() + own.value_bytes());
    budget.charge(bytes).map(Arc::new)
}
