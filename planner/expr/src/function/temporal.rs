//! `+`, `-` and `*` on dates, timestamps and intervals.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_array::{ArrayRef, IntervalMonthDayNanoArray};
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::DataType::{Date32, Int64, Null, Timestamp};
use arrow_schema::TimeUnit;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::output::{exact_values, overflow};
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::types::calendar::{self, DAY};
use crate::types::{self, INTERVAL, TIMESTAMP, exact};

pub(crate) const ADD: Builtin =
    Builtin::new(&["date_add"], shift_signature, |args, rows| shift(args, rows, 1)).fallible();

pub(crate) const SUBTRACT: Builtin = Builtin::new(
    &["date_subtract"],
    |args| shift_signature(args).or_else(|| difference_signature(args)),
    |args, rows| match types::is_date_or_timestamp(args[1].data_type()) {
        true => difference(args, rows),
        false => shift(args, rows, -1),
    },
)
.fallible_if(|args| *args[1].data_type != Date32);

pub(crate) const MULTIPLY: Builtin = Builtin::new(
    &["interval_multiply"],
    |args| takes(args, &[INTERVAL, Int64], &[], INTERVAL),
    |args, rows| {
        let (span, factor) = (intervals(&args[0]), args[1].integers());
        interval_array(args, rows, |row| add_multiple(Interval::ZERO, span(row), factor(row)))
    },
)
.fallible();

pub(super) const FUNCTIONS: &[Builtin] = &[ADD];

/// A date moves by days. Anything moves by an interval, and a date is then a timestamp.
fn shift_signature(args: &[Argument]) -> Option<Signature> {
    let [start, step] = args else { return None };
    let (step, result) = match (start.data_type, step.data_type) {
        (Date32, step) if step.is_integer() || step.is_null() => (Int64, Date32),
        (_, step) if *step != INTERVAL && !step.is_null() => return None,
        (Date32 | Null, _) => (INTERVAL, TIMESTAMP),
        (Timestamp(unit, zone), _) => {
            (INTERVAL, Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone()))
        }
        (start, _) if *start == INTERVAL => (INTERVAL, INTERVAL),
        _ => return None,
    };
    Some(Signature::new(vec![result.clone(), step], result))
}

fn shift(args: &[Operand], rows: usize, sign: i64) -> Result<ArrayRef> {
    let data_type = args[0].data_type();
    if *data_type == INTERVAL {
        let (start, step) = (intervals(&args[0]), intervals(&args[1]));
        return interval_array(args, rows, |row| add_multiple(start(row), step(row), sign));
    }
    let start = args[0].exact()?;
    if *data_type == Date32 {
        let days = args[1].exact()?;
        let compute = |row| Some(start(row) + i128::from(sign) * days(row));
        return exact_values(args, rows, data_type, compute);
    }
    let (step, tick) = (intervals(&args[1]), calendar::tick(data_type));
    let compute = |row| {
        let (step, (day, time)) = (step(row), calendar::split(start(row) * tick));
        let day = day.add_months(sign * i64::from(step.months))?.number();
        let span = i128::from(step.days) * DAY + i128::from(step.nanoseconds);
        Some((i128::from(day) * DAY + time + i128::from(sign) * span).div_euclid(tick))
    };
    exact_values(args, rows, data_type, compute)
}

fn difference_signature(args: &[Argument]) -> Option<Signature> {
    let [end, start] = args else { return None };
    let common = types::common_type(end.data_type, start.data_type).ok()?;
    let result = if common == Date32 { Int64 } else { INTERVAL };
    types::is_date_or_timestamp(&common).then(|| Signature::new(vec![common; 2], result))
}

fn difference(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let (end, start) = (args[0].exact()?, args[1].exact()?);
    if *args[0].data_type() == Date32 {
        let days: Vec<_> = (0..rows).map(|row| end(row) - start(row)).collect();
        return exact::array(&Int64, &days, Operand::nulls(args, rows));
    }
    let tick = calendar::tick(args[0].data_type());
    interval_array(args, rows, |row| {
        let span = (end(row) - start(row)) * tick;
        Some(Interval::new(0, (span / DAY).try_into().ok()?, (span % DAY) as i64))
    })
}

pub(super) fn negate_intervals(args: &[Operand], rows: usize) -> Result<ArrayRef> {
    let span = intervals(&args[0]);
    interval_array(args, rows, |row| span(row).checked_neg())
}

fn add_multiple(start: Interval, step: Interval, factor: i64) -> Option<Interval> {
    let add = |start: i64, step: i64| start.checked_add(step.checked_mul(factor)?);
    Some(Interval::new(
        add(start.months.into(), step.months.into())?.try_into().ok()?,
        add(start.days.into(), step.days.into())?.try_into().ok()?,
        add(start.nanoseconds, step.nanoseconds)?,
    ))
}

fn intervals(operand: &Operand) -> impl Fn(usize) -> Interval {
    operand.reader(operand.values().as_primitive::<IntervalMonthDayNanoType>())
}

fn interval_array(
    args: &[Operand],
    rows: usize,
    compute: impl Fn(usize) -> Option<Interval>,
) -> Result<ArrayRef> {
    let nulls = Operand::nulls(args, rows);
    let values = (0..rows).map(|row| match &nulls {
        Some(nulls) if nulls.is_null(row) => Ok(Interval::ZERO),
        _ => compute(row).ok_or_else(|| overflow(args, row, &INTERVAL)),
    });
    let values = values.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(IntervalMonthDayNanoArray::new(values.into(), nulls)))
}
