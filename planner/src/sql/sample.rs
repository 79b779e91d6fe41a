//! Binds `USING SAMPLE` and `TABLESAMPLE`.
//!
//! Whatever the method, every row has the same chance, independently of its neighbours. Rows
//! arrive in no fixed order, so with a seed a row's draw is a hash of the seed and its values.

use arrow_schema::DataType;
use sqlparser::ast::{self, Select, TableSampleKind};

use super::binder::{Binder, Enclosing};
use super::desugar::Marker;
use super::expr::call_builtin;
use super::place::Located;
use crate::builder::{Relation, WindowCall};
use crate::expr::{Comparison, Expr};
use crate::logical::{Limit, SortKey};
use crate::{Column, Error, Result, Value, types};

#[derive(Clone, Copy)]
pub(super) struct SampleClause<'a> {
    size: &'a ast::Expr,
    is_percent: bool,
    seed: Option<&'a ast::Expr>,
}

impl<'a> SampleClause<'a> {
    fn of(row: &'a ast::Expr) -> Option<Self> {
        let ast::Expr::Tuple(fields) = row else { return None };
        let [marker, size, seed @ ..] = &fields[..] else { return None };
        let is_percent = Marker::of(marker)? == Marker::SamplePercent;
        Some(Self { size, is_percent, seed: seed.first() })
    }

    pub(super) fn of_select(select: &'a Select) -> Option<Self> {
        let [key] = &select.sort_by[..] else { return None };
        Self::of(&key.expr)
    }

    pub(super) fn of_table(clause: &'a TableSampleKind) -> Result<Self> {
        let (TableSampleKind::BeforeTableAlias(clause) | TableSampleKind::AfterTableAlias(clause)) =
            clause;
        let quantity = clause.quantity.as_ref();
        let sample = quantity.filter(|_| clause.seed.is_none() && clause.offset.is_none());
        let sample = sample.and_then(|quantity| Self::of(&quantity.value));
        sample.ok_or_else(|| Error::unsupported("this form of sample"))
    }
}

/// A number from 0 to 1 for each row, which only the seed and the rows decide. Equal rows are
/// numbered, so that each has a draw of its own. Which of them gets which cannot be seen.
fn seeded_draw(rows: Relation, seed: Expr) -> Result<(Relation, Expr)> {
    let value = |column: &Column| match types::is_comparable(&column.data_type) {
        true => Ok(Expr::column(column)),
        false => Expr::column(column).cast(&DataType::Utf8View),
    };
    let values = [seed.cast(&DataType::Int64)].into_iter().chain(rows.columns().iter().map(value));
    let hash = call_builtin("hash", values.collect::<Result<_>>()?)?;
    let (rows, hash) = rows.materialize("hash", hash)?;
    let copy = WindowCall::row_number();
    let rows = rows.window([("copy", copy.partition_by(Expr::column(&hash))?)])?;
    let copy = &rows.columns()[rows.columns().len() - 1];
    let draw = call_builtin("hash", vec![Expr::column(&hash), Expr::column(copy)])?;
    Ok((rows, draw.cast(&DataType::Float64)?.divide(Expr::literal(u64::MAX as f64))?))
}

impl<'b> Binder<'b> {
    pub(super) fn sample(&self, rows: Relation<'b>, sample: SampleClause) -> Result<Relation<'b>> {
        let size = self.constant(sample.size, "a sample's size", Enclosing::default())?;
        let (rows, random) = match sample.seed {
            Some(seed) => {
                seeded_draw(rows, self.constant(seed, "a sample's seed", Enclosing::default())?)?
            }
            None => (rows, call_builtin("random", Vec::new())?),
        };
        if !sample.is_percent {
            let (rows, draw) = rows.materialize("draw", random)?;
            return rows
                .sort(vec![SortKey::ascending(draw.id)])?
                .limit(Limit::new(Some(size), None));
        }
        let size = size.cast(&DataType::Float64)?.fold();
        if matches!(size.literal_value(), Some(Value::Float(size)) if *size > 100.0) {
            return Err(Error::bind("a sample cannot be more than 100%")).at(sample.size);
        }
        rows.filter(Expr::compare(Comparison::Less, random, size.divide(Expr::literal(100))?)?)
    }
}
