//! `sum` and `avg` of intervals, whose months, days and time are added up apart.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, IntervalMonthDayNanoType};
use arrow_array::{Array, Decimal128Array, IntervalMonthDayNanoArray};
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::{DECIMAL128_MAX_PRECISION, DataType};
use sigla_planner::function::AggregateFunction;

use super::columns::{column, damaged};
use super::count::ValueCounts;
use super::{Accumulator, GroupedRows, Groups, bytes_of, grow};
use crate::vector::ColumnData;
use crate::{Error, Result};

const DAY_NANOSECONDS: i128 = 86_400_000_000_000;

#[derive(Default)]
pub(super) struct SpanSums {
    counts: ValueCounts,
    sums: Vec<[i128; 3]>,
}

/// What a division leaves of the months becomes days, and of the days, time.
fn divided([months, days, nanoseconds]: [i128; 3], count: i128) -> Option<Interval> {
    let spare_days = months % count * 30;
    let spare_time = (spare_days % count + days % count) * DAY_NANOSECONDS;
    let micros = nanoseconds.checked_add(spare_time)? / 1000 / count;
    Some(Interval::new(
        (months / count).try_into().ok()?,
        (days / count).checked_add(spare_days / count)?.try_into().ok()?,
        micros.checked_mul(1000)?.try_into().ok()?,
    ))
}

impl Accumulator for SpanSums {
    fn grow(&mut self, groups: usize) {
        grow(&mut self.sums, groups, [0; 3]);
    }

    fn update(&mut self, rows: &GroupedRows<'_>) -> Result<()> {
        self.counts.with_values(rows, 0, |rows| {
            let spans = rows.column(0)?;
            let spans = spans.as_primitive_opt::<IntervalMonthDayNanoType>().ok_or_else(damaged)?;
            for (group, span) in rows.groups().zip(spans.values()) {
                let parts = [span.months.into(), span.days.into(), span.nanoseconds];
                self.sums[group]
                    .iter_mut()
                    .zip(parts)
                    .for_each(|(sum, it)| *sum = sum.wrapping_add(it.into()));
            }
            Ok(())
        })
    }

    fn merge(&mut self, states: &GroupedRows<'_>) -> Result<()> {
        self.counts.merge(states)?;
        for part in 0..3 {
            let sums = states.column(part + 1)?;
            let sums = sums.as_primitive_opt::<Decimal128Type>().filter(|it| it.null_count() == 0);
            for (group, sum) in states.groups().zip(sums.ok_or_else(damaged)?.values()) {
                self.sums[group][part] = self.sums[group][part].wrapping_add(*sum);
            }
        }
        Ok(())
    }

    fn states(&self, groups: &Groups<'_>) -> Result<Vec<ColumnData>> {
        let mut parts = self.counts.states(groups)?;
        parts.extend((0..3).map(|part| {
            let sums =
                Decimal128Array::from_iter_values(groups.iter().map(|it| self.sums[it][part]));
            column(Arc::new(sums.with_data_type(DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0))))
        }));
        Ok(parts)
    }

    fn finish(&self, groups: &Groups<'_>) -> Result<ColumnData> {
        let (counts, is_sum) = (self.counts.of(groups), *groups.function == AggregateFunction::Sum);
        let results = groups.iter().zip(&counts).map(|(group, count)| {
            let overflow = || Error::value("a sum overflows INTERVAL");
            let result = || divided(self.sums[group], if is_sum { 1 } else { (*count).into() });
            (*count > 0).then(|| result().ok_or_else(overflow)).transpose()
        });
        Ok(column(Arc::new(results.collect::<Result<IntervalMonthDayNanoArray>>()?)))
    }

    fn bytes(&self) -> usize {
        self.counts.bytes() + bytes_of(&self.sums)
    }
}
