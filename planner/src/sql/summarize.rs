//! Binds `SUMMARIZE`: one pass computes every figure, and its one row is then spread over many.

use arrow_schema::DataType;

use super::binder::{Binder, Enclosing};
use super::block::{Block, Clause};
use super::parser::Parsed;
use super::scope::{Entry, Scope};
use super::tokens::Tokens;
use crate::builder::Relation;
use crate::expr::{Comparison, Expr};
use crate::logical::{JoinKind, SortKey};
use crate::{Error, Result, Scalar, types};

/// A figure's name, the types that have it, and its expression of the column `x`.
type Figure = (&'static str, fn(&DataType) -> bool, &'static str);

const FIGURES: [Figure; 10] = [
    ("min", types::is_comparable, "min(x)::VARCHAR"),
    ("max", types::is_comparable, "max(x)::VARCHAR"),
    ("approx_unique", types::is_comparable, "approx_count_distinct(x)"),
    ("avg", types::is_number, "avg(x)::VARCHAR"),
    ("std", types::is_number, "stddev_samp(x)::VARCHAR"),
    ("q25", has_quartiles, "quantile_disc(x, 0.25)::VARCHAR"),
    ("q50", has_quartiles, "quantile_disc(x, 0.5)::VARCHAR"),
    ("q75", has_quartiles, "quantile_disc(x, 0.75)::VARCHAR"),
    ("count", |_| true, "count(*)"),
    ("null_percentage", |_| true, "(100 - 100 * count(x) / nullif(count(*), 0))::DECIMAL(9, 2)"),
];

fn has_quartiles(data_type: &DataType) -> bool {
    types::is_number(data_type) || matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

impl<'b> Binder<'b> {
    pub(super) fn summarize(&self, rows: Relation<'b>, scope: &Scope) -> Result<Relation<'b>> {
        let labels = scope.entries.iter().zip(0_i32..).map(|(Entry { name, value, .. }, place)| {
            let data_type = types::name(&value.data_type).to_string();
            vec![Expr::literal(place), Expr::literal(&**name), Expr::literal(data_type.as_str())]
        });
        let text = |name| (name, DataType::Utf8View);
        let names = [("place", DataType::Int32), text("column_name"), text("column_type")];
        let labels = self.plans.values(names.clone(), labels.collect())?;
        let mut columns = Vec::new();
        for (name, _) in names {
            columns.push((name, labels.column(name)?));
        }
        let (place, order) = (columns.remove(0).1, SortKey::ascending(labels.columns()[0].id));

        let mut aggregates = Vec::new();
        for (name, applies, text) in FIGURES {
            // A place in this text is none in the statement's.
            let unplaced = |error: Error| Error::new(error.kind(), error.to_string());
            let figure = Tokens::new(text)?.parse(|parser| parser.parse_expr().parsed())?;
            let mut branches = Vec::new();
            for (Entry { value, .. }, own) in scope.entries.iter().zip(0_i32..) {
                if !applies(&value.data_type) {
                    continue;
                }
                let x =
                    Entry { table: None, name: "x".into(), value: value.clone(), merged: false };
                let scope = Scope { entries: vec![x] };
                let mut block = Block::new(self, Enclosing::default(), &scope, Clause::Select);
                let is_own = Expr::compare(Comparison::Equal, place.clone(), Expr::literal(own))?;
                branches.push((is_own, block.expr(&figure).map_err(unplaced)?));
                aggregates.append(&mut block.aggregates);
            }
            let none = Expr::literal(Scalar::null(DataType::Utf8View));
            columns
                .push((name, if branches.is_empty() { none } else { Expr::case(branches, None)? }));
        }
        let totals = rows.aggregate_as(Vec::new(), aggregates)?;
        labels.join(totals, JoinKind::Inner, Vec::new())?.sort(vec![order])?.project(columns)
    }
}
