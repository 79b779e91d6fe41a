//! `CASE`, `coalesce`, `AND` and `OR`, whose later arguments are needed for only some rows.

use sigla_kernels::{Codes, Mask, Scratch};
use sigla_planner::Scalar;
use sigla_planner::expr::{Expr, Op};

use super::evaluated::Evaluated;
use super::pace::Allowance;
use super::{Arguments, Node};
use crate::Result;
use crate::exec::Layout;
use crate::vector::{Batch, Selection};

/// An argument that is evaluated for just the rows that reach it, since it is dear or can fail.
#[derive(Clone)]
pub(super) struct Guarded {
    /// It reads a batch of only these columns.
    pub node: Node,
    columns: Vec<usize>,
    rows: Batch,
}

impl Guarded {
    /// `node` was made for `layout`.
    pub fn new(mut node: Node, expr: &Expr, layout: &Layout) -> Result<Self> {
        let columns: Vec<_> =
            expr.columns().into_iter().map(|id| layout.position(id)).collect::<Result<_>>()?;
        node.move_columns(&|position| {
            columns.iter().position(|own| *own == position).unwrap_or(position)
        });
        Ok(Self { node, columns, rows: Batch::default() })
    }

    pub fn move_columns(&mut self, moved: &dyn Fn(usize) -> usize) {
        self.columns.iter_mut().for_each(|column| *column = moved(*column));
    }

    /// Its value in the `wanted` rows, and any value in the others.
    pub fn value(
        &mut self,
        expr: &Expr,
        batch: &Batch,
        wanted: &Mask,
        scratch: Scratch<'_>,
        allowance: &Allowance,
    ) -> Result<Evaluated> {
        let (rows, kept) = (batch.rows, wanted.count(scratch.isa));
        let selection = match kept {
            0 => return Ok(Evaluated::constant(Scalar::null(expr.data_type.clone()))),
            _ if kept == rows => Selection::Range(0..rows),
            _ => Selection::Mask { start: 0, mask: wanted },
        };
        self.rows
            .fill(kept, self.columns.iter().map(|at| selection.of(scratch, &batch.columns[*at])))?;
        let value = self.node.value(expr, &self.rows, scratch, allowance);
        self.rows.clear();
        let values = match value? {
            Evaluated::Vector(values) if kept < rows => values,
            whole => return Ok(whole),
        };
        let mut positions = scratch.temporary(std::iter::repeat_n(0_u32, rows));
        wanted.rows().zip(0..).for_each(|(row, position)| positions[row] = position);
        let positions = Selection::List(Codes::new(scratch.isa, &positions[..], kept)?);
        positions.of(scratch, &values).map(Evaluated::Vector)
    }
}

pub(super) fn is_conditional(op: &Op) -> bool {
    matches!(op, Op::Case | Op::Coalesce | Op::And | Op::Or)
}

/// The values of the arguments, each at least in the rows that the earlier ones leave to it.
pub(super) fn arguments(
    nodes: &mut [Node],
    expr: &Expr,
    batch: &Batch,
    scratch: Scratch<'_>,
    allowance: &Allowance,
) -> Result<Arguments> {
    let (mut values, count) = (Arguments::new(), nodes.len());
    // The rows that no argument has decided, and those that the last one did.
    let (mut undecided, mut decided) = (scratch.mask(batch.rows), scratch.mask(batch.rows));
    for (index, (node, arg)) in nodes.iter_mut().zip(&expr.args).enumerate() {
        let is_result = expr.op == Op::Case && index % 2 == 1;
        let value = match node {
            Node::Guarded(guarded) => guarded.value(
                arg,
                batch,
                if is_result { &decided } else { &undecided },
                scratch,
                allowance,
            )?,
            _ => node.value(arg, batch, scratch, allowance)?,
        };
        if !is_result && index + 1 < count {
            decided.copy_from(&undecided, 0..batch.rows);
            match expr.op {
                Op::Coalesce => value.keep_valid(scratch, &mut decided),
                _ => value.keep_where(scratch, expr.op != Op::And, &mut decided),
            }?;
            undecided.and_not(&decided)?;
        }
        values.push(value);
    }
    Ok(values)
}
