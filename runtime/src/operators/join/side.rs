//! The columns of a join's output.

use arrow_array::new_null_array;
use sigla_kernels::{CodeBuffer, Scratch};
use sigla_planner::ColumnId;

use crate::Result;
use crate::exec::{Field, Layout};
use crate::vector::{Batch, Selection, Vector};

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
