//! The columns of a join's output.

use std::ops::Range;

use arrow_array::new_null_array;
use sigla_kernels::{CodeBuffer, Indices, Isa, Scratch};
use sigla_planner::ColumnId;

use crate::exec::{Field, Layout};
use crate::vector::{Batch, Selection, Vector, affordable_rows};
use crate::{Error, Result};

/// Where a column of a join's output, or of its residual's input, comes from.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Probe(usize),
    Build(usize),
    Mark,
}

impl Side {
    /// Where a column is, given the probe side's layout and the build side's.
    pub fn locate(id: ColumnId, (probe, build): (&Layout, &Layout)) -> Option<(Self, Field)> {
        match (probe.find(id), build.find(id)) {
            (Some(at), _) => Some((Self::Probe(at), probe.fields()[at].clone())),
            (_, Some(at)) => Some((Self::Build(at), build.fields()[at].clone())),
            _ => None,
        }
    }
}

/// Rows of a batch of the probe side, each with one of the build side.
#[derive(Clone, Default)]
pub(super) struct Pairs {
    pub probe: Indices,
    pub build: Indices,
}

impl Pairs {
    pub fn len(&self) -> usize {
        self.probe.len()
    }

    pub fn slice(&self, isa: Isa, pairs: Range<usize>) -> Self {
        let slice = |rows: &Indices| Indices::widened(isa, rows.codes().slice(pairs.clone()));
        Self { probe: slice(&self.probe), build: slice(&self.build) }
    }

    /// How many of them, from `first` on, can have these columns gathered into one batch.
    pub fn affordable(
        &self,
        first: usize,
        sides: impl Iterator<Item = Side>,
        (probe, build): (&Batch, &Batch),
    ) -> usize {
        sides.fold(self.len() - first, |most, side| match side {
            Side::Probe(at) => {
                let fitting = &self.probe.as_slice()[first..][..most];
                let fitting = affordable_rows(&probe.columns[at], fitting);
                if fitting < most && first == 0 && self.are_in_place(probe) {
                    most
                } else {
                    fitting
                }
            }
            Side::Build(at) => {
                affordable_rows(&build.columns[at], &self.build.as_slice()[first..][..most])
            }
            Side::Mark => most,
        })
    }

    /// A join to a key that every row has leaves the probe side's columns as they are.
    fn are_in_place(&self, probe: &Batch) -> bool {
        let rows = self.probe.as_slice().iter().zip(0..);
        self.len() == probe.rows && rows.fold(true, |all, (row, expected)| all & (*row == expected))
    }

    /// Puts these of their columns in `out`.
    pub fn gather(
        &self,
        sides: impl Iterator<Item = Side>,
        (probe, build): (&Batch, &Batch),
        out: &mut Batch,
        scratch: Scratch<'_>,
    ) -> Result<()> {
        let in_place = self.are_in_place(probe);
        let columns = sides.map(|side| match side {
            Side::Probe(at) if in_place => Ok(probe.columns[at].clone()),
            Side::Probe(at) => Selection::List(self.probe.codes()).of(scratch, &probe.columns[at]),
            Side::Build(at) => Selection::List(self.build.codes()).of(scratch, &build.columns[at]),
            Side::Mark => Err(Error::invalid_plan("a join gives a column that neither side has")),
        });
        out.fill(self.probe.len(), columns)
    }
}

/// Puts these rows of one side's columns in `out`, with NULL for the other side's.
pub(super) fn padded(
    output: &[(Side, Field)],
    rows: &Selection<'_>,
    own: impl Fn(Side) -> Option<Vector>,
    out: &mut Batch,
    scratch: Scratch<'_>,
) -> Result<()> {
    let len = rows.len(scratch.isa);
    if len == 0 {
        return Ok(());
    }
    let columns = output.iter().map(|(side, field)| match (own(*side), &field.domain) {
        (Some(vector), _) => rows.of(scratch, &vector),
        (None, Some(domain)) if domain.has_codes() && !field.data_type().is_nested() => {
            Ok(domain.vector(CodeBuffer::repeat_in(scratch, domain.dictionary.len() as u32, len)?))
        }
        (None, _) => Ok(Vector::Plain(new_null_array(field.data_type(), len))),
    });
    out.fill(len, columns)
}
