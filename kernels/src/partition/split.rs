//! A counting sort of rows by their partitions.

use std::num::NonZeroUsize;

use super::RowHashes;
use crate::aggregate::Groups;
use crate::error::{fits_u32, same_length};
use crate::isa::with_lanes;
use crate::memory::{exclusive_prefix_sum, refill};
use crate::{CodeBuffer, Codes, Error, Indices, Isa, Result, filter};

/// Each batch pays for a counter for each partition, so there are fewer than `1 << COUNT_BITS`.
const COUNT_BITS: u32 = 20;

/// The rows of one batch, by partition. It keeps its memory from one batch to the next.
#[derive(Clone, Debug)]
pub struct Partitions {
    /// Each row's partition.
    targets: Indices,
    /// The rows of the first partition, then those of the second, and so on.
    rows: Indices,
    /// Where each partition ends in `rows`.
    ends: Vec<u32>,
}

impl Partitions {
    /// `count` empty partitions, which must be fewer than 2^20.
    pub fn new(count: NonZeroUsize) -> Result<Self> {
        if count.ilog2() >= COUNT_BITS {
            return Err(Error::TooLarge { what: "the number of partitions", bits: COUNT_BITS });
        }
        let (targets, rows) = Default::default();
        Ok(Self { targets, rows, ends: vec![0; count.get()] })
    }

    /// How many partitions there are.
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// The partition that a row with this hash goes to.
    pub fn of_hash(&self, hash: u64) -> usize {
        target(hash, self.count() as u32) as usize
    }

    /// Splits a batch, in place of the last one.
    pub fn split(&mut self, isa: Isa, hashes: &RowHashes) -> Result<()> {
        let (hashes, count) = (hashes.as_slice(), self.count() as u32);
        fits_u32("a batch's length", hashes.len())?;
        // SAFETY: a target is `count` times a fraction below 1, rounded down.
        let targets = unsafe { self.targets.reset(count as usize) };
        with_lanes!(isa, |_| refill(targets, hashes.iter().map(move |hash| target(*hash, count))));

        let cursors = &mut self.ends[..];
        cursors.fill(0);
        Groups::new(isa, self.targets.codes()).count(cursors)?;
        exclusive_prefix_sum(cursors);

        // SAFETY: only row numbers are written, and 0 is one unless there is no row at all.
        let rows = unsafe { self.rows.reset(hashes.len()) };
        rows.resize(hashes.len(), 0);
        // Each cursor moves from its partition's start to its end.
        for (row, target) in self.targets.as_slice().iter().enumerate() {
            let cursor = &mut cursors[*target as usize];
            rows[*cursor as usize] = row as u32;
            *cursor += 1;
        }
        Ok(())
    }

    /// The rows of a partition, in their order; none if there is no such partition.
    /// [`filter::lookup`] fetches a plain column's values by them.
    pub fn rows(&self, partition: usize) -> Codes<'_> {
        let end = |partition: usize| self.ends.get(partition).map_or(0, |end| *end as usize);
        self.rows.codes().slice(partition.checked_sub(1).map_or(0, end)..end(partition))
    }

    /// A partition's share of any column of codes of the batch. They keep their width and their
    /// dictionary, which must travel with them.
    pub fn codes(&self, isa: Isa, partition: usize, column: Codes<'_>) -> Result<CodeBuffer> {
        same_length(self.rows.len(), column.len())?;
        filter::remap(isa, column, self.rows(partition))
    }
}

#[inline(always)]
fn target(hash: u64, count: u32) -> u32 {
    (((hash >> 32) * u64::from(count)) >> 32) as u32
}
