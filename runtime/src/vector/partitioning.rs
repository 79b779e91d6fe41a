//! Ordering a batch's rows by their partitions, so that each partition is one slice of it.

use std::ops::Range;

use sigla_kernels::aggregate::Groups;
use sigla_kernels::sort::{Order, sort_codes};
use sigla_kernels::{Codes, Indices, Isa, OneThread};

use super::{Batch, affordable_stretch};
use crate::Result;

/// Where each partition's rows lie in a batch that is ordered by them.
pub(crate) struct Partitioning {
    /// And then where the last one ends.
    starts: Vec<u32>,
}

impl Partitioning {
    /// For rows that go to these partitions.
    pub fn count(isa: Isa, partitions: Codes<'_>) -> Result<Self> {
        let mut starts = vec![0; partitions.bound() + 1];
        Groups::new(isa, partitions).count(&mut starts[1..])?;
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        Ok(Self { starts })
    }

    /// The same, and the order to put the rows in.
    pub fn order(isa: Isa, partitions: Codes<'_>) -> Result<(Self, Indices)> {
        let order = sort_codes(isa, &OneThread, partitions, partitions.bound(), Order::default())?;
        let is_before = |row: &u32, start| partitions.get(*row as usize) < Some(start);
        let start = |partition| order.as_slice().partition_point(|row| is_before(row, partition));
        let starts = (0..=partitions.bound()).map(|partition| start(partition) as u32).collect();
        Ok((Self { starts }, order))
    }

    /// Partitions that only bound what is written or read at once. Each has at most `most` rows, and
    /// fewer where those hold long arrays.
    pub fn in_blocks(batch: &Batch, most: usize) -> Self {
        let next = |start: &usize| {
            let rows = *start..batch.rows.min(start.saturating_add(most));
            (!rows.is_empty()).then(|| affordable_stretch(&batch.columns, rows).end)
        };
        Self { starts: std::iter::successors(Some(0), next).map(|row| row as u32).collect() }
    }

    pub fn partitions(&self) -> Range<usize> {
        0..self.starts.len() - 1
    }

    pub fn rows(&self, partitions: Range<usize>) -> Range<usize> {
        self.starts[partitions.start] as usize..self.starts[partitions.end] as usize
    }
}
