//! Unions, intersections and differences. In all of them, NULL equals NULL.
//!
//! Only `UNION ALL` has a node of its own. `INTERSECT` is a semi join and `EXCEPT` an anti join, on all
//! columns, of the left side's distinct rows. With `ALL`, each side first numbers the copies of each
//! row, and the number is one more key: the third copy on the left then meets only a third on the right.

use arrow_schema::DataType;
use hashbrown::HashMap;

use super::WindowCall;
use super::relation::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::{JoinKind, LogicalPlan};
use crate::{Column, Error, Result, Scalar, limits, types};

/// What a set operation does with equal rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duplicates {
    /// It gives each row once.
    Remove,
    /// Each copy counts as a row of its own: `ALL`.
    Keep,
}

impl Relation<'_> {
    /// These rows and all the rows of `others`, under this relation's names. Columns match by
    /// position, and are cast to a common type.
    pub fn union_all(self, others: Vec<Self>) -> Result<Self> {
        if others.is_empty() {
            return Ok(self);
        }
        let (builder, columns) = (self.builder, self.common_columns(&others, "a UNION")?);
        let inputs = std::iter::once(self).chain(others).map(|input| input.cast_to(&columns));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let depth = inputs.iter().map(|input| input.depth).fold(0, usize::max) + 1;
        limits::PLAN_DEPTH.check(depth)?;
        let inputs = inputs.into_iter().map(|input| input.plan).collect();
        Ok(Self { depth, ..Self::leaf(builder, LogicalPlan::Union { inputs, columns }) })
    }

    /// The same, but columns match by name. One that a relation lacks is NULL in its rows.
    pub fn union_all_by_name(self, others: Vec<Self>) -> Result<Self> {
        let (mut names, mut positions) = (Vec::new(), HashMap::new());
        for column in self.columns.iter().chain(others.iter().flat_map(|other| &other.columns)) {
            positions.entry(column.name.to_ascii_lowercase()).or_insert_with(|| {
                names.push(column.name.clone());
                names.len() - 1
            });
        }
        let align = |relation: Self| {
            let mut values = vec![None; names.len()];
            for column @ Column { name, .. } in &relation.columns {
                let value = &mut values[positions[&name.to_ascii_lowercase()]];
                if value.replace(Expr::column(column)).is_some() {
                    let message = format!("a side of UNION BY NAME has two columns \"{name}\"");
                    return Err(Error::bind(message));
                }
            }
            relation.builder.count_copy(names.len())?;
            let null = || Expr::literal(Scalar::null(DataType::Null));
            let values = values.into_iter().map(|value| value.unwrap_or_else(null));
            relation.project(names.iter().cloned().zip(values))
        };
        align(self)?.union_all(others.into_iter().map(align).collect::<Result<_>>()?)
    }

    /// The rows that `other` has too. Columns match as in [`union_all`](Self::union_all).
    pub fn intersect(self, other: Self, duplicates: Duplicates) -> Result<Self> {
        self.compare_rows(other, (JoinKind::Semi, "an INTERSECT"), duplicates)
    }

    /// The rows that `other` lacks. Columns match as in [`union_all`](Self::union_all).
    pub fn except(self, other: Self, duplicates: Duplicates) -> Result<Self> {
        self.compare_rows(other, (JoinKind::Anti, "an EXCEPT"), duplicates)
    }

    fn compare_rows(
        self,
        other: Self,
        (kind, operation): (JoinKind, &str),
        duplicates: Duplicates,
    ) -> Result<Self> {
        let columns = self.common_columns(std::slice::from_ref(&other), operation)?;
        let (left, right) = (self.cast_to(&columns)?, other.cast_to(&columns)?);
        let shown: Vec<_> =
            left.columns.iter().map(|column| (column.name.clone(), Expr::column(column))).collect();
        let (left, right) = match duplicates {
            Duplicates::Remove => (left.distinct()?, right),
            Duplicates::Keep => (left.number_copies()?, right.number_copies()?),
        };
        let same =
            left.columns.iter().zip(&right.columns).map(|(a, b)| {
                Expr::compare(Comparison::NotDistinct, Expr::column(a), Expr::column(b))
            });
        let same = same.collect::<Result<_>>()?;
        left.join(right, kind, same)?.project(shown)
    }

    /// Tells equal rows apart by a last column, which counts them.
    fn number_copies(self) -> Result<Self> {
        let number = WindowCall::row_number();
        let number =
            self.columns.iter().map(Expr::column).try_fold(number, WindowCall::partition_by)?;
        self.window([("copy", number)])
    }

    /// New columns with this relation's names, and types that hold the values of all.
    fn common_columns(&self, others: &[Self], operation: &str) -> Result<Vec<Column>> {
        let mut columns: Vec<_> =
            self.columns.iter().map(|column| column.with_id(self.builder.new_id())).collect();
        for other in others {
            self.check_fits(other, operation)?;
            for (column, other) in columns.iter_mut().zip(&other.columns) {
                column.data_type = union_type(&column.data_type, &other.data_type)?;
            }
        }
        Ok(columns)
    }

    pub(super) fn check_fits(&self, other: &Self, operation: &str) -> Result<()> {
        self.check_same_builder(other)?;
        match (self.columns.len(), other.columns.len()) {
            (left, right) if left == right => Ok(()),
            (left, right) => Err(Error::bind(format!(
                "the sides of {operation} have {left} and {right} columns, and must have as many"
            ))),
        }
    }

    pub(super) fn cast_to(self, targets: &[Column]) -> Result<Self> {
        let casts = self.columns.iter().zip(targets).map(|(column, target)| {
            Ok((column.name.clone(), Expr::column(column).cast(&target.data_type)?))
        });
        let casts = casts.collect::<Result<Vec<_>>>()?;
        self.project(casts)
    }
}

/// Unlike a comparison, a union turns any value into a string to match a string.
fn union_type(a: &DataType, b: &DataType) -> Result<DataType> {
    if *a == DataType::Utf8View || *b == DataType::Utf8View {
        return Ok(DataType::Utf8View);
    }
    types::common_type(a, b)
}
