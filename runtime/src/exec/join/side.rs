//! The columns of a join's output.

use arrow_array::new_null_array;
use sigla_kernels::{CodeBuffer, Isa};

use crate::Result;
use crate::exec::layout::Field;
use crate::vector::{Batch, Selection, Vector};

/// Where a column of a join's output, or of its residual's input, comes from.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Probe(usize),
    Build(usize),
    Mark,
}

/// These rows of one side's columns, with NULL for the other side's.
pub(super) fn padded(
    isa: Isa,
    output: &[(Side, Field)],
    rows: &Selection<'_>,
    own: impl Fn(Side) -> Option<Vector>,
) -> Result<Batch> {
    let len = rows.len(isa);
    let columns = output.iter().map(|(side, field)| match (own(*side), &field.domain) {
        (Some(vector), _) => rows.of(isa, &vector),
        (None, Some(domain)) if domain.has_codes() && !field.data_type().is_nested() => {
            Ok(domain.vector(CodeBuffer::repeat(domain.dictionary.len() as u32, len)?))
        }
        (None, _) => Ok(Vector::Plain(new_null_array(field.data_type(), len))),
    });
    Ok(Batch { columns: columns.collect::<Result<_>>()?, rows: len })
}
