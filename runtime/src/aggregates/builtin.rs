//! The one shape of the built-in aggregates that the planner knows only by their signatures.

use std::fmt;
use std::sync::Arc;

use arrow_schema::DataType;
use itertools::Itertools;
use sigla_planner::expr::Expr;
use sigla_planner::function::{AggregateSignature, Description, Signature};
use sigla_planner::{Error, types};

use super::{Accumulator, AggregateBody, bits, collect, moments, pick, quantile};
use crate::Result;
use crate::exec::Field;

const TOPIC: &str = "Aggregates";

/// Those that are variants of `AggregateFunction`, or that the binder turns into one.
const CORE: [Description; 7] = {
    const fn core(names: &'static [&'static str], summary: &'static str) -> Description {
        Description::new(TOPIC, names, "x", summary)
    }
    [
        core(&["count"], "How many values there are. `count(*)` counts rows."),
        core(&["approx_count_distinct"], "The same as `count(DISTINCT x)`"),
        core(
            &["sum"],
            "A `BIGINT` of integers, a `DECIMAL(38, s)` of decimals, a `DOUBLE` or an `INTERVAL`",
        ),
        core(&["avg", "mean"], "The mean, a `DOUBLE` or an `INTERVAL`"),
        core(&["min"], "The least value"),
        core(&["max"], "The greatest value"),
        core(&["any_value"], "One of the values; with `ORDER BY`, the first"),
    ]
};

const FAMILIES: &[&[Builtin]] = &[
    pick::AGGREGATES,
    collect::AGGREGATES,
    bits::AGGREGATES,
    quantile::AGGREGATES,
    moments::AGGREGATES,
];

#[derive(Clone, Copy)]
pub(super) struct Builtin {
    /// The name, and then the aliases.
    pub names: &'static [&'static str],
    /// The parameters and the summary that the manual shows.
    pub about: (&'static str, &'static str),
    /// See [`AggregateSignature::arguments`]. Those that it gives none for are refused.
    pub arguments: fn(Vec<Expr>, Option<Expr>) -> Option<Vec<Expr>>,
    /// The position of the argument that must be the same in all rows.
    pub constant: Option<usize>,
    pub signature: fn(&[DataType]) -> Option<Signature>,
    pub state: fn(&[DataType]) -> Vec<(&'static str, DataType)>,
    pub accumulator: fn(&[Field]) -> Result<Box<dyn Accumulator>>,
}

/// The arguments of a function whose result no order changes.
pub(super) fn unordered(written: Vec<Expr>, _: Option<Expr>) -> Option<Vec<Expr>> {
    Some(written)
}

/// The type of an argument that is taken as it is.
pub(super) fn as_given(data_type: &DataType) -> DataType {
    if data_type.is_null() { DataType::Int32 } else { data_type.clone() }
}

fn all() -> impl Iterator<Item = &'static Builtin> {
    FAMILIES.iter().copied().flatten()
}

/// The aggregate with this name or alias, in any letter case.
pub(crate) fn builtin(name: &str) -> Option<Arc<dyn AggregateBody>> {
    let found = all().find(|it| it.names.iter().any(|own| own.eq_ignore_ascii_case(name)))?;
    Some(Arc::new(*found))
}

pub(crate) fn descriptions() -> impl Iterator<Item = Description> {
    let own = all().map(|it| Description::new(TOPIC, it.names, it.about.0, it.about.1));
    CORE.into_iter().chain(own)
}

impl Builtin {
    fn refuses(&self, given: &[DataType]) -> Error {
        let given = given.iter().map(types::name).join(", ");
        Error::bind(format!("{} does not take ({given})", self.name()))
    }
}

impl AggregateSignature for Builtin {
    fn name(&self) -> &str {
        self.names[0]
    }

    fn signature(&self, arguments: &[DataType]) -> sigla_planner::Result<Signature> {
        (self.signature)(arguments).ok_or_else(|| self.refuses(arguments))
    }

    fn state(&self, arguments: &[DataType]) -> Vec<(String, DataType)> {
        (self.state)(arguments).into_iter().map(|(name, it)| (name.to_owned(), it)).collect()
    }

    fn arguments(
        &self,
        written: Vec<Expr>,
        order: Option<Expr>,
    ) -> sigla_planner::Result<Vec<Expr>> {
        let constant = self.constant.and_then(|position| written.get(position));
        if constant.is_some_and(|it| !it.is_column_free() || !it.is_deterministic()) {
            return Err(Error::bind(format!(
                "the last argument of {} must be a constant",
                self.name()
            )));
        }
        let given = written.iter().map(|it| it.data_type.clone()).collect_vec();
        let takes = |all: &Vec<Expr>| {
            (self.signature)(&all.iter().map(|it| it.data_type.clone()).collect_vec()).is_some()
        };
        let prepared = |order| (self.arguments)(written.clone(), order).filter(takes);
        let is_ordered = order.is_some();
        prepared(order).ok_or_else(|| match is_ordered && prepared(None).is_some() {
            true => Error::unsupported(format!("ORDER BY in {}", self.name())),
            false => self.refuses(&given),
        })
    }
}

impl AggregateBody for Builtin {
    fn accumulator(&self, arguments: &[Field]) -> Result<Box<dyn Accumulator>> {
        (self.accumulator)(arguments)
    }

    fn quantiles(&self, arguments: &[DataType]) -> Option<quantile::Quantiles> {
        quantile::Quantiles::of(self.name(), arguments)
    }
}

impl fmt::Debug for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
