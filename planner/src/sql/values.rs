//! Binds `VALUES`.

use arrow_schema::DataType;
use itertools::Itertools;
use sqlparser::ast;

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::place::Located;
use super::scope::Scope;
use crate::builder::Relation;
use crate::expr::Expr;
use crate::{Error, Result, types};

impl<'b> Binder<'b> {
    pub(super) fn values(
        &self,
        values: &ast::Values,
        enclosing: Enclosing,
    ) -> Result<Relation<'b>> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let names = (0..width).map(|index| format!("col{index}")).collect_vec();
        self.rows(values, &names, enclosing, |block, _, value| block.expr(value))
    }

    /// Binds each value with `bind`, which is also given the position of its column.
    pub(super) fn rows(
        &self,
        ast::Values { explicit_row: _, value_keyword: _, rows }: &ast::Values,
        names: &[impl AsRef<str>],
        enclosing: Enclosing,
        bind: impl Fn(&mut Block, usize, &ast::Expr) -> Result<Expr>,
    ) -> Result<Relation<'b>> {
        let (scope, width) = (Scope::default(), names.len());
        let mut block = Block::new(self, enclosing, &scope, Clause::Other("VALUES"));
        let rows = rows.iter().map(|row| {
            if row.content.len() != width {
                let message =
                    format!("this row has {} values for {width} columns", row.content.len());
                return Err(Error::bind(message)).at(&row.opening_token.0.span);
            }
            let values = row.content.iter().enumerate();
            values.map(|(index, value)| bind(&mut block, index, value).at(value)).collect()
        });
        let rows: Vec<Vec<Expr>> = rows.try_collect()?;
        let columns = names.iter().enumerate().map(|(index, name)| {
            Ok((name.as_ref(), column_type(rows.iter().map(|row| &row[index]))?))
        });
        let columns = columns.collect::<Result<Vec<_>>>()?;

        // Each stretch of constant rows is one node. A row that reads columns is a query of its own.
        let mut parts = Vec::new();
        let stretches = rows.into_iter().chunk_by(|row| row.iter().all(Expr::is_column_free));
        for (is_constant, rows) in &stretches {
            if is_constant {
                parts.push(self.plans.values(columns.clone(), rows.collect())?);
                continue;
            }
            for row in rows {
                let input = block.attach(self.plans.one_row(), &row)?;
                let row = columns.iter().zip(row).map(|((name, to), it)| Ok((*name, it.cast(to)?)));
                parts.push(input.project(row.collect::<Result<Vec<_>>>()?)?);
            }
        }
        let mut parts = parts.into_iter();
        let first = parts.next().ok_or_else(|| Error::bind("VALUES needs a row"))?;
        first.union_all(parts.collect())
    }
}

/// The common type of a column's values. A string literal takes the type of the others.
fn column_type<'e>(values: impl Iterator<Item = &'e Expr>) -> Result<DataType> {
    let (mut common, mut fallback) = (DataType::Null, DataType::Null);
    for value in values {
        if value.is_untyped() {
            if !fallback.is_nested() {
                fallback = value.data_type.clone();
            }
        } else if value.data_type != common {
            common = types::common_type(&common, &value.data_type)?;
        }
    }
    Ok(if common == DataType::Null { fallback } else { common })
}
