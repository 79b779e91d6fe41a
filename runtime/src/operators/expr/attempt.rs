//! `Try` and `Early`, whose argument's failures go no further.
//!
//! The fast paths can only raise the first failure. A batch tries them as usual, and if they raise one,
//! goes to the general evaluator, which can tell the failing rows apart.

use sigla_kernels::Scratch;
use sigla_planner::ColumnId;
use sigla_planner::expr::Expr;

use super::Node;
use super::evaluated::Evaluated;
use super::pace::Allowance;
use crate::exec::Layout;
use crate::vector::Batch;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Attempt {
    pub node: Node,
    columns: Vec<(ColumnId, usize)>,
}

impl Attempt {
    /// `node` computes the argument of `expr`.
    pub fn new(node: Node, expr: &Expr, layout: &Layout) -> Result<Self> {
        let columns = expr.columns().into_iter().map(|id| Ok((id, layout.position(id)?)));
        Ok(Self { node, columns: columns.collect::<Result<_>>()? })
    }

    pub fn move_columns(&mut self, moved: &dyn Fn(usize) -> usize) {
        self.node.move_columns(moved);
        self.columns.iter_mut().for_each(|(_, position)| *position = moved(*position));
    }

    pub fn value(
        &mut self,
        expr: &Expr,
        batch: &Batch,
        scratch: Scratch<'_>,
        allowance: &Allowance,
    ) -> Result<Evaluated> {
        match self.node.value(&expr.args[0], batch, scratch, allowance) {
            Err(Error::Query(_)) if !allowance.has_refused() => {}
            outcome => return outcome,
        }
        let arrays =
            self.columns.iter().map(|(id, at)| Ok((*id, batch.columns[*at].to_array(scratch)?)));
        let arrays: hashbrown::HashMap<_, _> = arrays.collect::<Result<_>>()?;
        let values =
            allowance.raising().evaluate(expr, &|id| Ok(arrays[&id].clone()), batch.rows)?;
        Evaluated::from_operand(values, allowance)
    }
}
