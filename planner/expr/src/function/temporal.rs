//! `+`, `-`, `*` and `/` on dates, times, timestamps and intervals.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::IntervalMonthDayNanoType;
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::DataType::{self, Date32, Float64, Int64, Null, Timestamp};
use arrow_schema::TimeUnit;

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::expr::Steps;
use crate::types::calendar::{self, DAY};
use crate::types::{self, INTERVAL, TIME, TIMESTAMP};
use crate::{Result, Scalar};

pub(crate) const ADD: Builtin = Builtin::new(
    &["date_add"],
    |args| shift_signature(args).or_else(|| takes(args, &[Date32, TIME], &[], TIMESTAMP)),
    |call| shift(call, 1),
)
.fallible()
.in_steps(|args, _| shift_steps(args, 1))
.about("t, interval", "`t + interval`");

pub(crate) const SUBTRACT: Builtin = Builtin::new(
    &["date_subtract"],
    |args| shift_signature(args).or_else(|| difference_signature(args)),
    |call| match types::is_date_or_timestamp(call.args[1].data_type()) {
        true => difference(call),
        false => shift(call, -1),
    },
)
.fallible_if(|args| *args[1].data_type != Date32)
.in_steps(|args, _| shift_steps(args, -1));

pub(crate) const MULTIPLY: Builtin = Builtin::new(
    &["interval_multiply"],
    |args| takes(args, &[INTERVAL, Int64], &[], INTERVAL).or_else(|| scale_signature(args)),
    |call| {
        if *call.args[1].data_type() == Float64 {
            return scale(call, |part, factor| part * factor);
        }
        let (span, factor) = (intervals(&call.args[0]), call.args[1].integers());
        interval_array(call, |row| add_multiple(Interval::ZERO, span(row), factor(row)))
    },
)
.fallible();

pub(crate) const DIVIDE: Builtin =
    Builtin::new(&["interval_divide"], scale_signature, |call| scale(call, |part, by| part / by))
        .fallible();

pub(super) const FUNCTIONS: &[Builtin] = &[ADD];

fn scale_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[INTERVAL, Float64], &[], INTERVAL)
}

/// Scales each part. A fraction of a month becomes days, and one of a day becomes time. As in
/// PostgreSQL and DuckDB, each of those is rounded to six places.
fn scale(call: &Call, apply: impl Fn(f64, f64) -> f64) -> Result<ArrayRef> {
    const DAY_SECONDS: f64 = 86_400.0;
    let (span, factor) = (intervals(&call.args[0]), call.args[1].doubles());
    let rounded = |value: f64| (value * 1e6).round_ties_even() / 1e6;
    interval_array(call, |row| {
        let (span, scaled) = (span(row), |part: f64| apply(part, factor(row)));
        let (months, days) = (scaled(span.months.into()), scaled(span.days.into()));
        let spare_days = rounded(months.fract() * 30.0);
        let seconds = rounded((days.fract() + spare_days.fract()) * DAY_SECONDS);
        let days = days.trunc() + spare_days.trunc() + (seconds / DAY_SECONDS).trunc();
        let micros = scaled((span.nanoseconds / 1000) as f64) + seconds % DAY_SECONDS * 1e6;
        let whole = |value: f64| value.is_finite().then_some(value as i128);
        Some(Interval::new(
            whole(months)?.try_into().ok()?,
            whole(days)?.try_into().ok()?,
            whole(micros.round_ties_even())?.checked_mul(1000)?.try_into().ok()?,
        ))
    })
}

/// An instant in nanoseconds, moved by an interval in the direction of `sign`.
pub(super) fn moved(instant: i128, step: Interval, sign: i64) -> Option<i128> {
    let (day, time) = calendar::split(instant);
    let day = day.add_months(sign * i64::from(step.months))?.number();
    let span = i128::from(step.days) * DAY + i128::from(step.nanoseconds);
    Some(i128::from(day) * DAY + time + i128::from(sign) * span)
}

/// A date moves by days. Anything moves by an interval, and a date is then a timestamp.
fn shift_signature(args: &[Argument]) -> Option<Signature> {
    let [start, step] = args else { return None };
    let (step, result) = match (start.data_type, step.data_type) {
        (Date32, step) if step.is_integer() || step.is_null() => (Int64, Date32),
        (_, own) if *own != INTERVAL && !own.is_null() && step.as_str().is_none() => return None,
        // After a date, a string could as well be another date.
        (Date32 | Null, _) if step.as_str().is_some() => return None,
        (Date32 | Null, _) => (INTERVAL, TIMESTAMP),
        (Timestamp(unit, zone), _) => {
            (INTERVAL, Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone()))
        }
        (start, _) if *start == INTERVAL || *start == TIME => (INTERVAL, start.clone()),
        _ => return None,
    };
    Some(Signature::new(vec![result.clone(), step], result))
}

/// A move by a constant that has no months.
fn shift_steps(args: &[Argument], sign: i128) -> Option<Steps> {
    let ticks = match (args[0].data_type, args[1].data_type) {
        (Date32, Int64) => args[1].as_integer()?,
        (moment @ Timestamp(..), _) => fixed_ticks(&args[1], moment)?,
        _ => return None,
    };
    Steps::of(0).plus(sign * ticks)
}

/// The length of a constant interval that has no months, if it is whole in the units of `moment`.
pub(super) fn fixed_ticks(step: &Argument, moment: &DataType) -> Option<i128> {
    let step = step.literal.filter(|it| !it.is_null()).map(Scalar::to_array)?;
    let (step, tick) =
        (step.as_primitive_opt::<IntervalMonthDayNanoType>()?.value(0), calendar::tick(moment));
    let span = i128::from(step.days) * DAY + i128::from(step.nanoseconds);
    (step.months == 0 && span % tick == 0).then_some(span / tick)
}

fn shift(call: &Call, sign: i64) -> Result<ArrayRef> {
    let data_type = call.args[0].data_type();
    if *data_type == INTERVAL {
        let (start, step) = (intervals(&call.args[0]), intervals(&call.args[1]));
        return interval_array(call, |row| add_multiple(start(row), step(row), sign));
    }
    let start = call.args[0].exact()?;
    if *call.args[1].data_type() == TIME {
        let (time, units) = (call.args[1].exact()?, DAY / calendar::tick(&TIME));
        return call.exact_values(|row| Some(start(row) * units + time(row)));
    } else if *data_type == Date32 {
        let days = call.args[1].exact()?;
        let compute = |row| Some(start(row) + i128::from(sign) * days(row));
        return call.exact_values(compute);
    }
    let (step, tick) = (intervals(&call.args[1]), calendar::tick(data_type));
    let compute = |row| {
        let later = moved(start(row) * tick, step(row), sign)?;
        Some(if *data_type == TIME { later.rem_euclid(DAY) } else { later }.div_euclid(tick))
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
    let ticks_in_day = (DAY / tick) as u64;
    interval_array(call, |row| {
        // The size of any difference fits 64 bits, which divide much faster than 128.
        let span = end(row) - start(row);
        let (size, sign) = (span.unsigned_abs() as u64, span.signum() as i64);
        let days = i32::try_from(size / ticks_in_day).ok()? * sign as i32;
        Some(Interval::new(0, days, sign * (size % ticks_in_day) as i64 * tick as i64))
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

pub(super) fn intervals(operand: &Operand) -> impl Fn(usize) -> Interval {
    operand.reader(operand.values().as_primitive::<IntervalMonthDayNanoType>())
}

pub(super) fn interval_array(
    call: &Call,
    compute: impl Fn(usize) -> Option<Interval>,
) -> Result<ArrayRef> {
    call.values_or::<IntervalMonthDayNanoType>(compute, |row| call.overflow(row))
}
