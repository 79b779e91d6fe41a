//! `sum` and `avg`. Exact sums are kept in the narrowest integers that are proven to hold them.
//!
//! Each batch's bounds say how much it can add at most. While those prove that no `i64` can wrap,
//! rows go through the plain kernel with no check. Only what they cannot prove goes to wider parts,
//! so a sum overflows only if its final value does, whatever the order of its rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, UInt64Type};
use arrow_array::{Decimal128Array, Float64Array};
use arrow_buffer::{NullBuffer, ScalarBuffer, i256};
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType};
use itertools::Itertools;
use sigla_kernels::numbers;
use sigla_planner::function::AggregateFunction;
use sigla_planner::types;

use super::count::{ValueCounts, have_values, integer_part};
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow, ratio};
use crate::exec::Field;
use crate::vector::{ColumnData, Integers, Vector};
use crate::{Error, Result};

/// What one of a state's carry stands for: the least number that its sum cannot hold.
const CARRY: i256 = i256::from_i128(10_i128.pow(DECIMAL128_MAX_PRECISION as u32));

pub(super) fn accumulator(arguments: &[Field]) -> Result<Box<dyn Accumulator>> {
    let argument = arguments[0].data_type();
    let sums = match argument {
        DataType::Interval(_) => return Ok(Box::new(super::spans::SpanSums::default())),
        DataType::Float64 => Sums::Float(Vec::new()),
        _ => Sums::Exact(ExactSums::default()),
    };
    Ok(Box::new(Sum { argument: argument.clone(), counts: ValueCounts::default(), sums }))
}

struct Sum {
    argument: DataType,
    counts: ValueCounts,
    sums: Sums,
}

enum Sums {
    Float(Vec<f64>),
    Exact(ExactSums),
}

/// A group's sum is that of its three parts, so only the final value can overflow.
#[derive(Default)]
struct ExactSums {
    /// Takes batches for as long as `magnitude` proves that no sum wraps.
    narrow: Vec<i64>,
    /// A bound on the sum of the absolute values in `narrow`.
    magnitude: u128,
    wide: Vec<i128>,
    /// For values that do not fit an `i64` themselves.
    huge: Vec<i256>,
}

impl Sums {
    /// The one column has no NULL.
    fn add(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        match self {
            Self::Exact(sums) => sums.add(rows),
            Self::Float(sums) => {
                let array = rows.column(0)?;
                let floats = array.as_primitive_opt::<Float64Type>();
                let floats = floats.ok_or_else(|| Error::invalid_plan("a sum lost its type"))?;
                Ok(rows.fold().sum_floats(floats.values(), grow(sums, rows.ids.bound(), 0.0))?)
            }
        }
    }
}

impl ExactSums {
    fn add(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        let groups = rows.ids.bound();
        // One group's offsets in a range need not be widened first.
        if let (1, Some((codes, dictionary))) = (groups, rows.vector(0)?.codes())
            && let Some(start) = dictionary.range_start()
        {
            let offsets = numbers::total(rows.scratch.isa, codes.codes()) as i128;
            grow(&mut self.wide, groups, 0)[0] +=
                offsets + i128::from(start) * rows.ids.len() as i128;
            return Ok(());
        }
        let Some(Integers { values, bounds, .. }) = rows.vector(0)?.integers(rows.scratch)? else {
            let array = rows.column(0)?;
            match (
                array.as_primitive_opt::<Decimal128Type>(),
                array.as_primitive_opt::<UInt64Type>(),
            ) {
                (Some(all), _) => {
                    self.add_huge(rows, all.values().iter().map(|it| i256::from_i128(*it)))
                }
                (_, Some(all)) => self.add_huge(
                    rows,
                    all.values().iter().map(|it| i256::from_parts((*it).into(), 0)),
                ),
                _ => {
                    return Err(Error::invalid_plan(format!(
                        "{} cannot be summed",
                        array.data_type()
                    )));
                }
            }
            return Ok(());
        };
        let largest = bounds.0.unsigned_abs().max(bounds.1.unsigned_abs());
        let magnitude = self.magnitude + u128::from(largest) * values.len() as u128;
        if magnitude > i64::MAX as u128 {
            return Ok(rows.fold().sum_wide(&values, grow(&mut self.wide, groups, 0))?);
        }
        self.magnitude = magnitude;
        Ok(rows.fold().sum(&values, grow(&mut self.narrow, groups, 0))?)
    }

    fn add_huge(&mut self, rows: &GroupedRows<'_>, values: impl Iterator<Item = i256>) {
        let sums = grow(&mut self.huge, rows.ids.bound(), i256::ZERO);
        rows.groups()
            .zip(values)
            .for_each(|(group, value)| sums[group] = sums[group].wrapping_add(value));
    }

    fn totals(&self, groups: &Groups<'_>) -> Totals {
        if self.wide.is_empty() && self.huge.is_empty() {
            return Totals::Narrow(groups.pick(&self.narrow, 0));
        }
        let total = |group: usize| {
            let narrow = self.narrow.get(group).map(|sum| i256::from(*sum));
            let wide = self.wide.get(group).map(|sum| i256::from_i128(*sum));
            let parts = [narrow, wide, self.huge.get(group).copied()];
            parts.into_iter().flatten().fold(i256::ZERO, i256::wrapping_add)
        };
        Totals::Huge(groups.iter().map(total).collect())
    }
}

/// The exact sums of some groups.
enum Totals {
    Narrow(ScalarBuffer<i64>),
    Huge(Vec<i256>),
}

impl Totals {
    /// The sums as `BIGINT` or `DECIMAL`.
    fn into_column(
        self,
        groups: &Groups<'_>,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ColumnData> {
        let sums = match self {
            Self::Narrow(sums) => {
                let sums = Integers::new(groups.scratch, data_type.clone(), sums, nulls);
                return Ok(ColumnData::own(Vector::Integers(sums)));
            }
            Self::Huge(sums) => sums,
        };
        let (least, greatest) = Integers::type_bounds(data_type).unwrap_or_default();
        let fitted = sums.into_iter().map(|sum| {
            let overflow = || Error::value(format!("a sum overflows {}", types::name(data_type)));
            if matches!(groups.function, AggregateFunction::WrappingSum) {
                return Ok(sum.as_i128());
            }
            sum.to_i128().filter(|sum| (least..=greatest).contains(sum)).ok_or_else(overflow)
        });
        let sums: Vec<i128> = fitted.try_collect()?;
        match sums.iter().map(|sum| i64::try_from(*sum)).try_collect() {
            Ok(narrow) => Self::Narrow(narrow).into_column(groups, data_type, nulls),
            Err(_) => {
                let sums =
                    Decimal128Array::new(sums.into(), nulls).with_data_type(data_type.clone());
                Ok(ColumnData::own(Vector::Plain(Arc::new(sums))))
            }
        }
    }

    fn get(&self, position: usize) -> i256 {
        match self {
            Self::Narrow(sums) => sums[position].into(),
            Self::Huge(sums) => sums[position],
        }
    }
}

fn floats(values: ScalarBuffer<f64>, nulls: Option<NullBuffer>) -> ColumnData {
    ColumnData::own(Vector::Plain(Arc::new(Float64Array::new(values, nulls))))
}

impl Accumulator for Sum {
    fn grow(&mut self, _: usize) {}

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        self.counts.with_values(rows, 0, |rows| self.sums.add(rows))
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.counts.merge(states)?;
        ValueCounts::default().with_values(states, 1, |rows| self.sums.add(rows))?;
        if let (Sums::Exact(sums), [_, _, _]) = (&mut self.sums, states.columns) {
            let carries = integer_part(states, 2)?;
            if carries.bounds != (0, 0) {
                sums.add_huge(
                    states,
                    carries.values.iter().map(|it| CARRY.wrapping_mul((*it).into())),
                );
            }
        }
        Ok(())
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let mut parts = self.counts.states(groups)?;
        let mut totals = match &self.sums {
            Sums::Exact(sums) => sums.totals(groups),
            Sums::Float(sums) => {
                parts.push(floats(groups.pick(sums, 0.0), None));
                return Ok(parts);
            }
        };
        let fields = groups.function.state(std::slice::from_ref(&self.argument));
        let carries = (fields.len() > 2).then(|| {
            groups.scratch.buffer_with(0, groups.ids.len(), |carries| {
                let Totals::Huge(sums) = &mut totals else { return };
                for (carry, sum) in carries.iter_mut().zip(sums) {
                    (*carry, *sum) =
                        (sum.wrapping_div(CARRY).as_i128() as i64, sum.wrapping_rem(CARRY));
                }
            })
        });
        parts.push(totals.into_column(groups, fields[1].data_type(), None)?);
        let carries =
            carries.map(|it| Totals::Narrow(it).into_column(groups, &DataType::Int64, None));
        parts.extend(carries.transpose()?);
        Ok(parts)
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let (counts, scratch) = (self.counts.of(groups), groups.scratch);
        let nulls = have_values(groups, &counts)?;
        Ok(match (&self.sums, groups.function) {
            (Sums::Float(sums), AggregateFunction::Sum) => floats(groups.pick(sums, 0.0), nulls),
            (Sums::Exact(sums), AggregateFunction::Sum | AggregateFunction::WrappingSum) => {
                sums.totals(groups).into_column(groups, groups.result, nulls)?
            }
            (Sums::Float(sums), _) => {
                let sums = groups.pick(sums, 0.0);
                floats(
                    scratch
                        .buffer(sums.iter().zip(&counts).map(|(sum, count)| sum / *count as f64)),
                    nulls,
                )
            }
            (Sums::Exact(sums), _) => {
                let scale =
                    if let DataType::Decimal128(_, scale) = self.argument { scale } else { 0 };
                let (totals, unit) =
                    (sums.totals(groups), i256::from_i128(10_i128.pow(scale as u32)));
                let mean = |(position, count): (usize, &i64)| {
                    ratio::nearest(totals.get(position), unit.wrapping_mul((*count).max(1).into()))
                };
                floats(scratch.buffer(counts.iter().enumerate().map(mean)), nulls)
            }
        })
    }

    fn bytes(&self) -> usize {
        self.counts.bytes()
            + match &self.sums {
                Sums::Float(sums) => bytes_of(sums),
                Sums::Exact(sums) => {
                    bytes_of(&sums.narrow) + bytes_of(&sums.wide) + bytes_of(&sums.huge)
                }
            }
    }
}
