//! Joins.

use arrow_schema::DataType;

use super::relation::{Inputs, Relation};
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::{Error, Result, limits};

impl Relation<'_> {
    /// Joins with `right` where all of `conditions` are true. If `right` reads
    /// [columns of this relation](super::PlanBuilder::outer), it gives its own rows for each row.
    pub fn join(self, right: Self, kind: JoinKind, conditions: Vec<Expr>) -> Result<Self> {
        self.check_same_builder(&right)?;
        let joined = self.joined + right.joined;
        limits::JOINED_TABLES.check(joined)?;
        let is_dependent = right.outer_columns().into_iter().any(|id| self.gives(id));
        if is_dependent && !kind.is_driven_by_left() {
            return Err(Error::bind("the right side of a RIGHT or FULL JOIN cannot read the left"));
        }
        let inputs = self.builder.inputs(self.columns.iter().chain(&right.columns));
        conditions.iter().try_for_each(|condition| inputs.check(condition))?;
        if matches!(kind, JoinKind::In(_)) {
            self.check_in_condition(&right, &conditions)?;
        }
        let conditions = conditions
            .into_iter()
            .map(|condition| condition.cast(&DataType::Boolean))
            .collect::<Result<_>>()?;
        let columns = kind.columns(self.columns, right.columns);
        limits::COLUMNS.check(columns.len())?;
        let (depth, right) = (self.depth.max(right.depth), Box::new(right.plan));
        Self { columns, depth, joined, ..self }.wrap(|left| match is_dependent {
            true => LogicalPlan::DependentJoin { left, right, kind, conditions },
            false => LogicalPlan::Join { left, right, kind, conditions },
        })
    }

    pub(super) fn check_same_builder(&self, other: &Self) -> Result<()> {
        if std::ptr::eq(self.builder, other.builder) {
            return Ok(());
        }
        Err(Error::bind("relations that are combined must come from the same PlanBuilder"))
    }

    fn check_in_condition(&self, right: &Self, conditions: &[Expr]) -> Result<()> {
        if right.is_correlated() {
            return Err(Error::bind("the right side of an In join cannot be correlated"));
        }
        let fits = |a: &Expr, b| {
            a.reads_only(&|id| !right.gives(id)) && Inputs::of(&right.columns).check(b).is_ok()
        };
        match conditions {
            [Expr { op: Op::Compare(Comparison::Equal), args, .. }] if matches!(&args[..], [a, b] if fits(a, b)) => {
                Ok(())
            }
            _ => Err(Error::bind("an In join takes one equality, of its left and its right side")),
        }
    }
}
