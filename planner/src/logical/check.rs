//! The check of a logical tree, whose fields are public.

use super::LogicalPlan;
use crate::expr::Expr;
use crate::{Result, limits};

impl LogicalPlan {
    /// Checks what the optimizer takes on trust: the tree's depth, and its expressions' types. A
    /// tree from the builder passes, unless it was changed since.
    pub fn check(&self) -> Result<()> {
        self.check_at(1)
    }

    fn check_at(&self, depth: usize) -> Result<()> {
        limits::PLAN_DEPTH.check_planned(depth)?;
        self.expressions().into_iter().try_for_each(Expr::check)?;
        self.inputs().try_for_each(|input| input.check_at(depth + 1))
    }
}
