//! `+`, `-` and `*` on dates, timestamps and intervals.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::DataType::{Date32, Int64, Null, Timestamp};
use arrow_schema::TimeUnit;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::Result;
use crate::call::Call;
use crate::types::calendar::{self, DAY};
use crate::types::{self, INTERVAL, TIMESTAMP};

pub(crate) const ADD: Builtin =
    Builtin::new(&["date_add"], shift_signature, |call| shift(call, 1)).fallible();

pub(crate) const SUBTRACT: Builtin = Builtin::new(
    &["date_subtract"],
    |args| shift_signature(args).or_else(|| difference_signature(args)),
    |call| match types::is_date_or_timestamp(call.args[1].data_type()) {
        true => difference(call),
        false => shift(call, -1),
    },
)
.fallible_if(|args| *args[1].data_type != Date32);

pub(crate) const MULTIPLY: Builtin = Builtin::new(
    &["interval_multiply"],
    |args| takes(args, &[INTERVAL, Int64], &[], INTERVAL),
    |call| {
        let (span, factor) = (intervals(&call.args[0]), call.args[1].integers());
        interval_array(call, |row| add_multiple(Interval::ZERO, span(row), factor(row)))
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

fn shift(call: &Call, sign: i64) -> Result<ArrayRef> {
    let data_type = call.args[0].data_type();
    if *data_type == INTERVAL {
        let (start, step) = (intervals(&call.args[0]), intervals(&call.args[1]));
        return interval_array(call, |row| add_multiple(start(row), step(row), sign));
    }
    let start = call.args[0].exact()?;
    if *data_type == Date32 {
        let days = call.args[1].exact()?;
        let compute = |row| Some(start(row) + i128::from(sign) * days(row));
        return call.exact_values(compute);
    }
    let (step, tick) = (intervals(&call.args[1]), calendar::tick(data_type));
    let compute = |row| {
        let (step, (day, time)) = (step(row), calendar::split(start(row) * tick));
        let day = day.add_months(sign * i64::from(step.months))?.number();
        let span = i128::from(step.days) * DAY + i128::from(step.nanoseconds);
        Some((i128::from(day) * DAY + time + i128::from(sign) * span).div_euclid(tick))
    };
    call.exact_values(compute)
}

fn difference_signature(args: &[Argument]) -> Option<Signature> {
    let [end, start] = args else { return None };
    let common = types::common_type(end.data_type, start.data_type).ok()?;
    let result = if common == Date32 { Int64 } else { INTERVAL };
    types::is_date_or_timestamp(&common).then(|| Signature::new(vec![common; 2], result))
}

fn difference(call: &Call) -> Result<ArrayRef> {
    let (end, start) = (call.args[0].exact()?, call.args[1].exact()?);
    if *call.args[0].data_type() == Date32 {
        return call.integers(|row| (end(row) - start(row)) as i64);
    }
    let tick = calendar::tick(call.args[0].data_type());
    interval_array(call, |row| {
        let span = (end(row) - start(row)) * tick;
        Some(Interval::new(0, (span / DAY).try_into().ok()?, (span % DAY) as i64))
    })
}

pub(super) fn negate_intervals(call: &Call) -> Result<ArrayRef> {
    let span = intervals(&call.args[0]);
    interval_array(call, |row| span(row).checked_neg())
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

fn interval_array(call: &Call, compute: impl Fn(usize) -> Option<Interval>) -> Result<ArrayRef> {
    call.values_or::<IntervalMonthDayNanoType>(compute, |row| call.overflow(row))
}
