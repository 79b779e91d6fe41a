//! Variance, covariance, regression and the other aggregates whose state is a few floats.
//!
//! A state holds the mean and the sums of powers of the distances from it, and never sums of powers
//! of the values, whose difference would lose every digit for values far from zero. A row is the state
//! of one value, so one formula adds rows (Welford's) and merges states (Chan's and Pébay's).

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, Float64Array};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType::{self, Float64, UInt32};
use sigla_planner::function::Signature;
use sigla_planner::types;

use super::builtin::{Builtin, unordered};
use super::columns::{column, damaged, is_valid};
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::Result;
use crate::vector::ColumnData;

/// An aggregate of `$arguments` doubles, whose result comes from the parts of a `$state`.
macro_rules! statistic {
    ($($name:literal)|+, $state:ident, $result:expr, $summary:literal) => {
        Builtin {
            names: &[$($name),+],
            about: (if $state::ARGUMENTS == 1 { "x" } else { "y, x" }, $summary),
            arguments: unordered,
            constant: None,
            signature: |given| doubles(given, $state::ARGUMENTS, Float64),
            state: |_| $state::PARTS.map(|name| (name, Float64)).into(),
            accumulator: |_| Ok(Box::new(Floats::new($state, $result))),
        }
    };
}

#[rustfmt::skip]
pub(super) const AGGREGATES: &[Builtin] = &[
    statistic!("var_samp" | "variance", Variance,
        |[n, _, xx]| (n > 1.0).then(|| xx / (n - 1.0)), "The variance of a sample"),
    statistic!("var_pop", Variance,
        |[n, _, xx]| (n > 0.0).then(|| xx / n), "The variance of a population"),
    statistic!("stddev_samp" | "stddev", Variance,
        |[n, _, xx]| (n > 1.0).then(|| (xx / (n - 1.0)).sqrt()), "The standard deviation of a sample"),
    statistic!("stddev_pop", Variance,
        |[n, _, xx]| (n > 0.0).then(|| (xx / n).sqrt()), "The standard deviation of a population"),
    statistic!("sem", Variance,
        |[n, _, xx]| (n > 0.0).then(|| (xx / n).sqrt() / n.sqrt()), "The standard error of the mean"),
    statistic!("skewness", Shape, skewness, "The skewness of a sample"),
    statistic!("kurtosis", Shape, kurtosis, "The excess kurtosis of a sample"),
    statistic!("covar_samp", Covariance,
        |[n, .., xy]| (n > 1.0).then(|| xy / (n - 1.0)), "The covariance of a sample"),
    statistic!("covar_pop", Covariance,
        |[n, .., xy]| (n > 0.0).then(|| xy / n), "The covariance of a population"),
    statistic!("corr", Covariance, correlation, "Pearson's correlation"),
    statistic!("regr_slope", Covariance,
        |[n, .., xx, xy]| (n > 0.0).then(|| xy / xx), "The slope of the line of least squares"),
    statistic!("regr_intercept", Covariance,
        |[_, y, x, _, xx, xy]| (xx != 0.0).then(|| y - xy / xx * x), "Its intercept"),
    statistic!("regr_r2", Covariance, determination, "Its coefficient of determination"),
    statistic!("regr_avgx", Covariance, |[n, _, x, ..]| (n > 0.0).then_some(x), "The mean of `x`"),
    statistic!("regr_avgy", Covariance, |[n, y, ..]| (n > 0.0).then_some(y), "The mean of `y`"),
    statistic!("regr_sxx", Covariance,
        |[n, .., xx, _]| (n > 0.0).then_some(xx), "The sum of squares of `x` about its mean"),
    statistic!("regr_syy", Covariance,
        |[n, .., yy, _, _]| (n > 0.0).then_some(yy), "The sum of squares of `y` about its mean"),
    statistic!("regr_sxy", Covariance,
        |[n, .., xy]| (n > 0.0).then_some(xy), "The sum of products about the means"),
    Builtin {
        signature: |given| doubles(given, 2, UInt32),
        ..statistic!("regr_count", Covariance, |[n, ..]| Some(n), "How many rows have both values")
    },
    statistic!("product", Product, |[n, all]| (n > 0.0).then_some(all), "The product, a `DOUBLE`"),
    statistic!("geomean" | "geometric_mean", Logarithms,
        |[n, sum]| (n > 0.0).then(|| (sum / n).exp()), "The geometric mean"),
];

fn doubles(given: &[DataType], count: usize, result: DataType) -> Option<Signature> {
    let fits = given.len() == count && given.iter().all(|it| types::is_number(it) || it.is_null());
    fits.then(|| Signature::new(vec![Float64; count], result))
}

fn correlation([n, _, _, yy, xx, xy]: [f64; 6]) -> Option<f64> {
    let spread = (yy / n).sqrt() * (xx / n).sqrt();
    (n > 0.0).then(|| if spread == 0.0 { f64::NAN } else { xy / n / spread })
}

fn determination(state @ [_, _, _, yy, xx, _]: [f64; 6]) -> Option<f64> {
    let correlation = correlation(state).filter(|_| xx != 0.0)?;
    Some(if yy == 0.0 { 1.0 } else { correlation * correlation })
}

fn skewness([n, _, m2, m3, _]: [f64; 5]) -> Option<f64> {
    (n > 2.0).then(|| (n * (n - 1.0)).sqrt() / (n - 2.0) * (m3 / n) / (m2 / n).powf(1.5))
}

fn kurtosis([n, _, m2, _, m4]: [f64; 5]) -> Option<f64> {
    let excess = (n + 1.0) * n * m4 / (m2 * m2) - 3.0 * (n - 1.0);
    (n > 3.0 && m2 != 0.0).then(|| (n - 1.0) * excess / ((n - 2.0) * (n - 3.0)))
}

/// A state of `N` floats, the first of which counts its rows.
trait State<const N: usize>: Send + Sync + 'static {
    const ARGUMENTS: usize = 1;
    const PARTS: [&'static str; N];

    /// The state of one row, from its first and its last argument.
    fn of_row(first: f64, last: f64) -> [f64; N];

    /// Both have had a row.
    fn merged(a: [f64; N], b: [f64; N]) -> [f64; N];
}

struct Variance;

impl State<3> for Variance {
    const PARTS: [&'static str; 3] = ["count", "mean", "m2"];

    fn of_row(x: f64, _: f64) -> [f64; 3] {
        [1.0, x, 0.0]
    }

    #[inline(always)]
    fn merged([na, a, aa]: [f64; 3], [nb, b, bb]: [f64; 3]) -> [f64; 3] {
        let mean = a + (b - a) * nb / (na + nb);
        [na + nb, mean, aa + bb + (b - a) * (b - mean) * nb]
    }
}

struct Covariance;

impl State<6> for Covariance {
    const ARGUMENTS: usize = 2;
    const PARTS: [&'static str; 6] = ["count", "mean_y", "mean_x", "m2_y", "m2_x", "comoment"];

    fn of_row(y: f64, x: f64) -> [f64; 6] {
        [1.0, y, x, 0.0, 0.0, 0.0]
    }

    #[inline(always)]
    fn merged(a: [f64; 6], b: [f64; 6]) -> [f64; 6] {
        let [n, y, yy] = Variance::merged([a[0], a[1], a[3]], [b[0], b[1], b[3]]);
        let [_, x, xx] = Variance::merged([a[0], a[2], a[4]], [b[0], b[2], b[4]]);
        [n, y, x, yy, xx, a[5] + b[5] + (b[2] - a[2]) * (b[1] - y) * b[0]]
    }
}

struct Shape;

impl State<5> for Shape {
    const PARTS: [&'static str; 5] = ["count", "mean", "m2", "m3", "m4"];

    fn of_row(x: f64, _: f64) -> [f64; 5] {
        [1.0, x, 0.0, 0.0, 0.0]
    }

    #[inline(always)]
    fn merged([na, a, a2, a3, a4]: [f64; 5], [nb, b, b2, b3, b4]: [f64; 5]) -> [f64; 5] {
        let [n, mean, m2] = Variance::merged([na, a, a2], [nb, b, b2]);
        let step = (b - a) / n;
        let between = (b - a) * step * na * nb;
        let m3 = between * step * (na - nb) + 3.0 * step * (na * b2 - nb * a2);
        let m4 = between * step * step * (na * na - na * nb + nb * nb)
            + 6.0 * step * step * (na * na * b2 + nb * nb * a2)
            + 4.0 * step * (na * b3 - nb * a3);
        [n, mean, m2, a3 + b3 + m3, a4 + b4 + m4]
    }
}

struct Product;

impl State<2> for Product {
    const PARTS: [&'static str; 2] = ["count", "product"];

    fn of_row(x: f64, _: f64) -> [f64; 2] {
        [1.0, x]
    }

    fn merged([na, a]: [f64; 2], [nb, b]: [f64; 2]) -> [f64; 2] {
        [na + nb, a * b]
    }
}

struct Logarithms;

impl State<2> for Logarithms {
    const PARTS: [&'static str; 2] = ["count", "sum"];

    fn of_row(x: f64, _: f64) -> [f64; 2] {
        [1.0, x.ln()]
    }

    fn merged([na, a]: [f64; 2], [nb, b]: [f64; 2]) -> [f64; 2] {
        [na + nb, a + b]
    }
}

struct Floats<S, const N: usize> {
    _kind: S,
    states: Vec<[f64; N]>,
    result: fn([f64; N]) -> Option<f64>,
}

impl<S: State<N>, const N: usize> Floats<S, N> {
    fn new(kind: S, result: fn([f64; N]) -> Option<f64>) -> Self {
        Self { _kind: kind, states: Vec::new(), result }
    }

    #[inline(always)]
    fn add(&mut self, group: usize, more: [f64; N]) {
        let state = &mut self.states[group];
        *state = if state[0] == 0.0 { more } else { S::merged(*state, more) };
    }
}

fn floats(rows: &GroupedRows<'_>, position: usize) -> Result<Float64Array> {
    rows.column(position)?.as_primitive_opt::<Float64Type>().cloned().ok_or_else(damaged)
}

impl<S: State<N>, const N: usize> Accumulator for Floats<S, N> {
    fn grow(&mut self, groups: usize) {
        grow(&mut self.states, groups, [0.0; N]);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        let (first, last) = (floats(rows, 0)?, floats(rows, S::ARGUMENTS - 1)?);
        let nulls = NullBuffer::union(first.nulls(), last.nulls());
        for (row, group) in rows.groups().enumerate().filter(|(row, _)| is_valid(&nulls, *row)) {
            self.add(group, S::of_row(first.value(row), last.value(row)));
        }
        Ok(())
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        let parts = (0..N).map(|part| floats(states, part)).collect::<Result<Vec<_>>>()?;
        if parts.iter().any(|part| part.null_count() > 0) {
            return Err(damaged());
        }
        for (row, group) in
            states.groups().enumerate().filter(|(row, _)| parts[0].value(*row) > 0.0)
        {
            self.add(group, std::array::from_fn(|part| parts[part].value(row)));
        }
        Ok(())
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let part = |part: usize| groups.iter().map(move |group| self.states[group][part]);
        Ok((0..N).map(|at| column(Arc::new(Float64Array::from_iter_values(part(at))))).collect())
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let results = groups.iter().map(|group| (self.result)(self.states[group]));
        let results: ArrayRef = Arc::new(results.collect::<Float64Array>());
        Ok(column(types::cast(&results, groups.result)?))
    }

    fn bytes(&self) -> usize {
        bytes_of(&self.states)
    }
}
