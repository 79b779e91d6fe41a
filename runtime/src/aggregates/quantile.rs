//! The median, quantiles, the mode and the entropy, all exact, from a [`Distribution`].

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use arrow_array::{Array, ArrayRef, Decimal128Array, Float64Array, Int64Array};
use arrow_schema::DataType::{self, *};
use itertools::Itertools;
use sigla_planner::function::Signature;
use sigla_planner::types::{self, INTERVAL, TIMESTAMP};

use super::builtin::{Builtin, as_given, unordered};
use super::columns::{Constant, column, lists, spread};
use super::distribution::{self, Distribution};
use super::{Accumulator, GroupedRows, Groups};
use crate::exec::Field;
use crate::vector::ColumnData;
use crate::{Error, Result};

const MEDIAN: Builtin = Builtin {
    names: &["median"],
    about: ("x", "`quantile_cont(x, 0.5)`, or `quantile_disc` where nothing lies between values"),
    arguments: unordered,
    constant: Some(1),
    signature: |given| match given {
        [value] => one(value, continuous(value).or_else(|| discrete(value))?),
        _ => None,
    },
    state: |given| {
        let fraction = given.get(1).map(|fraction| ("fraction", fraction.clone()));
        given.iter().take(1).flat_map(distribution::state).chain(fraction).collect()
    },
    accumulator: |given| match continuous(given[0].data_type()) {
        Some(_) => Statistic::boxed(given, Kind::Continuous),
        None => Statistic::boxed(given, Kind::Discrete),
    },
};

pub(super) const AGGREGATES: &[Builtin] = &[
    MEDIAN,
    Builtin {
        names: &["quantile_cont", "percentile_cont"],
        about: ("x, fraction", "The quantile, interpolated. An array of fractions gives an array."),
        signature: |given| with_fraction(given, continuous),
        ..MEDIAN
    },
    Builtin {
        names: &["quantile_disc", "quantile", "approx_quantile", "percentile_disc"],
        about: ("x, fraction", "The least value that at least that fraction of them do not exceed"),
        signature: |given| with_fraction(given, discrete),
        accumulator: |given| Statistic::boxed(given, Kind::Discrete),
        ..MEDIAN
    },
    Builtin {
        names: &["mode"],
        about: ("x", "The commonest value, or the least of those that tie"),
        arguments: |written, order| order.is_none().then_some(written),
        signature: |given| match given {
            [value] => one(value, discrete(value)?),
            _ => None,
        },
        accumulator: |given| Statistic::boxed(given, Kind::Mode),
        ..MEDIAN
    },
    Builtin {
        names: &["entropy"],
        about: ("x", "The entropy of the values in bits, or 0 if there are none"),
        signature: |given| match given {
            [value] => one(value, discrete(value).and(Some(Float64))?),
            _ => None,
        },
        accumulator: |given| Statistic::boxed(given, Kind::Entropy),
        ..MEDIAN
    },
];

/// The type of what lies between two values of this type.
fn continuous(value: &DataType) -> Option<DataType> {
    match value {
        Date32 => Some(TIMESTAMP),
        Float32 | Float64 | Decimal128(..) | Timestamp(..) | Time64(_) | Interval(_) => {
            Some(value.clone())
        }
        _ => (value.is_integer() || value.is_null()).then_some(Float64),
    }
}

fn discrete(value: &DataType) -> Option<DataType> {
    types::is_comparable(value).then(|| as_given(value))
}

fn one(value: &DataType, result: DataType) -> Option<Signature> {
    Some(Signature::new(vec![as_given(value)], result))
}

fn with_fraction(
    given: &[DataType],
    result: fn(&DataType) -> Option<DataType>,
) -> Option<Signature> {
    let [value, fraction] = given else { return None };
    let (fraction, result) = match types::element_type(fraction) {
        Some(each) if types::is_number(each) => {
            (types::list_type(Float64), types::list_type(result(value)?))
        }
        None if types::is_number(fraction) || fraction.is_null() => (Float64, result(value)?),
        _ => return None,
    };
    Some(Signature::new(vec![as_given(value), fraction], result))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Continuous,
    Discrete,
    Mode,
    Entropy,
}

struct Statistic {
    kind: Kind,
    distribution: Distribution,
    fraction: Option<Constant>,
}

impl Statistic {
    fn boxed(given: &[Field], kind: Kind) -> Result<Box<dyn Accumulator>> {
        let fraction = given.get(1).map(|field| Constant::new(field.data_type()));
        Ok(Box::new(Self { kind, distribution: Distribution::new(&given[0])?, fraction }))
    }

    fn modes(&self, groups: &Groups<'_>) -> Result<ArrayRef> {
        let ranks = &self.distribution.ranks;
        let mode = |group| {
            let counted = self.distribution.counted(group).into_iter();
            counted.min_by(|a, b| b.1.cmp(&a.1).then_with(|| ranks.order(a.0, b.0))).map(|it| it.0)
        };
        let modes = groups.iter().map(mode).collect_vec();
        let values = ranks.values(groups.scratch, modes.iter().flatten().copied().collect())?;
        spread(in_days(values), modes.iter().map(Option::is_some))
    }

    fn entropies(&self, groups: &Groups<'_>) -> ArrayRef {
        let entropy = |group| {
            let all = self.distribution.len(group) as f64;
            let counts =
                self.distribution.counted(group).into_iter().map(|(_, count)| count as f64);
            counts.fold(0.0, |sum, count| sum + count / all * (all / count).log2())
        };
        Arc::new(Float64Array::from_iter_values(groups.iter().map(entropy)))
    }

    fn quantiles(&self, groups: &Groups<'_>) -> Result<ArrayRef> {
        let (ids, mut ranks) = (groups.ids.as_slice(), Vec::new());
        let lengths = groups.iter().map(|group| self.distribution.len(group)).collect();
        let select = |at: usize, places: &[u64]| {
            self.distribution.select(ids[at] as usize, places, &mut ranks);
        };
        let fraction = self.fraction.as_ref().map(Constant::value);
        let chosen = Quantiles(self.kind).choose(fraction, lengths, select)?;
        chosen.results(self.distribution.ranks.values(groups.scratch, ranks)?)
    }
}

/// How a median or a quantile follows from the values at some places of a group's order.
#[derive(Clone, Copy)]
pub(crate) struct Quantiles(Kind);

/// The places that have been chosen in some groups.
pub(crate) struct Chosen {
    kind: Kind,
    lengths: Vec<u64>,
    weights: Vec<f64>,
    /// How many results a group has, if they make an array.
    listed: Option<usize>,
}

impl Quantiles {
    /// Nothing, unless the built-in aggregate of this name is one.
    pub(super) fn of(name: &str, given: &[DataType]) -> Option<Self> {
        match name {
            "median" | "quantile_cont" if continuous(given.first()?).is_some() => {
                Some(Self(Kind::Continuous))
            }
            "median" | "quantile_disc" => Some(Self(Kind::Discrete)),
            _ => None,
        }
    }

    /// Asks `select` for some places in each group that has values. Groups have these `lengths`.
    pub fn choose(
        self,
        fraction: Option<&ArrayRef>,
        lengths: Vec<u64>,
        mut select: impl FnMut(usize, &[u64]),
    ) -> Result<Chosen> {
        let has_any = lengths.iter().any(|length| *length > 0);
        let fractions = if has_any { fractions(fraction)? } else { Vec::new() };
        let (mut weights, mut positions) = (Vec::new(), Vec::new());
        for (group, length) in lengths.iter().enumerate().filter(|(_, length)| **length > 0) {
            let (count, last) = (*length as f64, length - 1);
            positions.clear();
            for fraction in &fractions {
                let place = |at: f64| match (at as u64).min(last) {
                    at if fraction.is_sign_negative() => last - at,
                    at => at,
                };
                if self.0 == Kind::Discrete {
                    positions.push(place(count - (count - count * fraction.abs()).floor() - 1.0));
                } else {
                    let at = last as f64 * fraction.abs();
                    positions.extend([place(at.floor()), place(at.ceil())]);
                    weights.push(at.fract());
                }
            }
            select(group, &positions);
        }
        let is_list = matches!(fraction.map(|it| it.data_type()), Some(List(_)));
        Ok(Chosen { kind: self.0, lengths, weights, listed: is_list.then_some(fractions.len()) })
    }
}

impl Chosen {
    /// Each group's result, from the values at all the places.
    pub fn results(self, mut values: ArrayRef) -> Result<ArrayRef> {
        if let Some(result) =
            continuous(values.data_type()).filter(|_| self.kind == Kind::Continuous)
        {
            values = interpolate(&types::cast(&values, &result)?, &self.weights)?;
        }
        let present = self.lengths.iter().map(|length| *length > 0);
        match self.listed {
            Some(each) => {
                lists(in_days(values), &present.map(|has| has.then_some(each)).collect_vec())
            }
            None => spread(in_days(values), present),
        }
    }
}

/// A negative one counts from the greatest value.
fn fractions(given: Option<&ArrayRef>) -> Result<Vec<f64>> {
    let Some(given) = given else { return Ok(vec![0.5]) };
    let invalid = || Error::value("a quantile's fraction must be from -1 to 1, and not NULL");
    let all = match given.as_list_opt::<i32>() {
        _ if given.is_null(0) => return Err(invalid()),
        Some(lists) => lists.value(0),
        None => given.clone(),
    };
    let all = all.as_primitive::<Float64Type>().iter();
    all.map(|fraction| fraction.filter(|it| it.abs() <= 1.0).ok_or_else(invalid)).collect()
}

/// For each pair of values, the one that lies its weight of the way from the first to the second.
fn interpolate(pairs: &ArrayRef, weights: &[f64]) -> Result<ArrayRef> {
    let own = pairs.data_type();
    let each = |values: &Decimal128Array, between: fn(i128, i128, f64) -> i128| {
        let pairs = values.values().iter().tuples().zip(weights);
        Decimal128Array::from_iter_values(pairs.map(|((from, to), it)| between(*from, *to, *it)))
    };
    Ok(match own {
        Float32 | Float64 => {
            let wide = types::cast(pairs, &Float64)?;
            let values = wide.as_primitive::<Float64Type>().values().iter().tuples().zip(weights);
            let between =
                values.map(
                    |((from, to), weight)| {
                        if from == to { *from } else { from * (1.0 - weight) + to * weight }
                    },
                );
            types::cast(&(Arc::new(Float64Array::from_iter_values(between)) as _), own)?
        }
        // As in DuckDB, a decimal is cut toward zero, and a time is rounded.
        Decimal128(..) => {
            Arc::new(each(pairs.as_primitive(), decimal_between).with_data_type(own.clone()))
        }
        Interval(_) => {
            let micros = types::interval_lengths(pairs.as_primitive()).unary(|it| it / 1000);
            let between = |from, to, weight| step(from, to, weight, |_, rest| rest >= 0.5);
            let lengths = each(&micros, between).unary(|it| it * 1000);
            Arc::new(types::intervals_of_lengths(&lengths))
        }
        _ => {
            let ticks = arrow_cast::cast(pairs, &Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
            let between = |from, to, weight| {
                step(from, to, weight, |below, rest| rest > 0.5 || (rest == 0.5 && below >= 0))
            };
            let ticks: Int64Array = each(&ticks, between).unary(|it| it as i64);
            arrow_cast::cast(&ticks, own)?
        }
    })
}

/// Goes `weight` of the way, rounded down. `is_more` says from that value and the fraction that it
/// leaves out whether the result is one more.
fn step(from: i128, to: i128, weight: f64, is_more: fn(i128, f64) -> bool) -> i128 {
    let (least, weight) = if from <= to { (from, weight) } else { (to, 1.0 - weight) };
    let distance = from.abs_diff(to);
    let step = distance as f64 * weight;
    let below = least.wrapping_add_unsigned((step as u128).min(distance));
    below + i128::from(is_more(below, step.fract()))
}

/// A weight such as 0.7 is a float just beside it, so a step that is cut by itself often falls one
/// unit short. DuckDB first rounds the whole sum to a float, which mostly takes that error away.
fn decimal_between(from: i128, to: i128, weight: f64) -> i128 {
    let is_exact_as_float = |value: i128| value.unsigned_abs() < 1 << (f64::MANTISSA_DIGITS - 1);
    if is_exact_as_float(from) && is_exact_as_float(to) {
        return ((to - from) as f64).mul_add(weight, from as f64) as i128;
    }
    step(from, to, weight, |below, rest| below < 0 && rest > 0.0)
}

/// Only an interval's length is known by now. It is given in days, as a difference of timestamps is.
fn in_days(values: ArrayRef) -> ArrayRef {
    if *values.data_type() != INTERVAL {
        return values;
    }
    let spans = values.as_primitive::<IntervalMonthDayNanoType>();
    Arc::new(spans.unary::<_, IntervalMonthDayNanoType>(|span| {
        let days = span.months.checked_mul(30).and_then(|days| days.checked_add(span.days));
        days.map_or(span, |days| arrow_buffer::IntervalMonthDayNano { months: 0, days, ..span })
    }))
}

impl Accumulator for Statistic {
    fn grow(&mut self, groups: usize) {
        self.distribution.grow(groups);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        self.fraction.iter_mut().try_for_each(|fraction| fraction.learn(rows, 1))?;
        self.distribution.update(rows)
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.fraction.iter_mut().try_for_each(|fraction| fraction.learn(states, 2))?;
        self.distribution.merge(states)
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let mut parts = self.distribution.states(groups)?;
        parts.extend(self.fraction.as_ref().map(|fraction| fraction.part(groups)).transpose()?);
        Ok(parts)
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        Ok(column(match self.kind {
            Kind::Mode => self.modes(groups)?,
            Kind::Entropy => self.entropies(groups),
            Kind::Continuous | Kind::Discrete => self.quantiles(groups)?,
        }))
    }

    /// Each group will have a result for each fraction.
    fn bytes(&self) -> usize {
        let results = self.fraction.as_ref().map_or(0, Constant::bytes);
        self.distribution.bytes() + results.saturating_mul(self.distribution.groups())
    }
}
