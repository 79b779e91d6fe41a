//! Joins and unions.

use arrow_schema::DataType;

use super::relation::{Inputs, Relation};
use crate::expr::{Comparison, Expr, Op};
use crate::logical::{JoinKind, LogicalPlan};
use crate::{Column, Error, Result, limits, types};

impl Relation<'_> {
    /// Joins with `right` where all of `conditions` are true.
    pub fn join(self, right: Self, kind: JoinKind, conditions: Vec<Expr>) -> Result<Self> {
        self.check_same_builder(&right)?;
        let joined = self.joined + right.joined;
        limits::JOINED_TABLES.check(joined)?;
        let inputs = Inputs::of(self.columns.iter().chain(&right.columns));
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
        Self { columns, depth, joined, ..self }.wrap(|left| LogicalPlan::Join {
            left,
            right,
            kind,
            conditions,
        })
    }

    /// These rows and all the rows of `others`, under this relation's names. Columns match by
    /// position, and are cast to a common type.
    pub fn union_all(self, others: Vec<Self>) -> Result<Self> {
        if others.is_empty() {
            return Ok(self);
        }
        let builder = self.builder;
        let mut columns: Vec<_> = (self.columns.iter())
            .map(|column| builder.new_column(column.name.clone(), column.data_type.clone()))
            .collect();
        for other in &others {
            self.check_same_builder(other)?;
            if other.columns.len() != columns.len() {
                let (left, right) = (columns.len(), other.columns.len());
                return Err(Error::bind(format!(
                    "the sides of a UNION have {left} and {right} columns, and must have as many"
                )));
            }
            for (column, other) in columns.iter_mut().zip(&other.columns) {
                column.data_type = union_type(&column.data_type, &other.data_type)?;
            }
        }
        let inputs = std::iter::once(self).chain(others).map(|input| input.cast_to(&columns));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let depth = inputs.iter().map(|input| input.depth).fold(0, usize::max) + 1;
        limits::PLAN_DEPTH.check(depth)?;
        let inputs = inputs.into_iter().map(|input| input.plan).collect();
        Ok(Self { depth, ..Self::leaf(builder, LogicalPlan::Union { inputs, columns }) })
    }

    fn cast_to(self, targets: &[Column]) -> Result<Self> {
        let casts = self.columns.iter().zip(targets).map(|(column, target)| {
            Ok((column.name.clone(), Expr::column(column).cast(&target.data_type)?))
        });
        let casts = casts.collect::<Result<Vec<_>>>()?;
        self.project(casts)
    }

    fn check_same_builder(&self, other: &Self) -> Result<()> {
        if std::ptr::eq(self.builder, other.builder) {
            return Ok(());
        }
        Err(Error::bind("relations that are combined must come from the same PlanBuilder"))
    }

    fn check_in_condition(&self, right: &Self, conditions: &[Expr]) -> Result<()> {
        let reads = |side: &Self, expr| Inputs::of(&side.columns).check(expr).is_ok();
        match conditions {
            [Expr { op: Op::Compare(Comparison::Equal), args, .. }] if matches!(&args[..], [a, b] if reads(self, a) && reads(right, b)) => {
                Ok(())
            }
            _ => Err(Error::bind("an In join takes one equality, of its left and its right side")),
        }
    }
}

/// Unlike a comparison, a union turns any value into a string to match a string.
fn union_type(a: &DataType, b: &DataType) -> Result<DataType> {
    if *a == DataType::Utf8View || *b == DataType::Utf8View {
        return Ok(DataType::Utf8View);
    }
    types::common_type(a, b)
}
