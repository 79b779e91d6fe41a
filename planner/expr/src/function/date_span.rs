//! How far apart two moments are, and buckets of a given length.

use arrow_array::ArrayRef;
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::DataType::{self, Date32, Int64, Timestamp, Utf8View};
use chrono::Datelike;

use sigla_kernels::numbers::division::Division;

use super::builtin::{Builtin, takes};
use super::date_part::check_field;
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use super::temporal::fixed_ticks;
use super::temporal::{interval_array, intervals, moved};
use crate::Result;
use crate::call::Call;
use crate::expr::Steps;
use crate::types::calendar::{self, DAY, Day};
use crate::types::{DatePart, INTERVAL, TIME, TIMESTAMP, zoned_timestamp_type};

/// Buckets of months start from January 2000, and others from its first Monday.
const ORIGIN: i128 = 10_959 * DAY;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["date_diff", "datediff"], span_signature, |call| span(call, boundaries))
        .checked_by(check_field)
        .fallible()
        .about("unit, start, end", "How many boundaries of the unit lie between them"),
    Builtin::new(&["date_sub", "datesub"], span_signature, |call| span(call, whole_units))
        .checked_by(check_field)
        .fallible()
        .about("unit, start, end", "How many whole units lie between them"),
    Builtin::new(
        &["age"],
        |args| takes(args, &[TIMESTAMP, TIMESTAMP], &[], INTERVAL),
        |call| {
            let (end, start) = (instants(&call.args[0])?, instants(&call.args[1])?);
            interval_array(call, |row| match (start(row), end(row)) {
                (start, end) if start <= end => age(start, end),
                (start, end) => age(end, start)?.checked_neg(),
            })
        },
    )
    .about(
        "[end, ]start",
        "The difference in years, months, days and time. `end` is today by default.",
    ),
    Builtin::new(&["time_bucket"], bucket_signature, bucket)
        .fallible()
        .in_steps(bucket_steps)
        .about(
            "width, t[, offset or origin]",
            "The start of its bucket, counted from the year 2000",
        ),
];

/// Reads dates, times or timestamps by row, in nanoseconds.
pub(super) fn instants(operand: &Operand) -> Result<impl Fn(usize) -> i128> {
    let (ticks, tick) = (operand.exact()?, calendar::tick(operand.data_type()));
    Ok(move |row| ticks(row) * tick)
}

fn span_signature(args: &[Argument]) -> Option<Signature> {
    [Date32, TIME, TIMESTAMP]
        .into_iter()
        .find_map(|own| takes(args, &[Utf8View, own.clone(), own], &[], Int64))
}

/// `count` gets the unit, which is a length of time or some months, and the two instants.
fn span(call: &Call, count: fn(DatePart, i128, i128) -> i128) -> Result<ArrayRef> {
    let unit = match DatePart::of(&call.args[0])? {
        DatePart::DayOfWeek | DatePart::IsoDayOfWeek | DatePart::DayOfYear => DatePart::Day,
        DatePart::Epoch => DatePart::Second,
        unit => unit,
    };
    let (start, end) = (instants(&call.args[1])?, instants(&call.args[2])?);
    call.exact_values(|row| Some(count(unit, start(row), end(row))))
}

/// The months since the year 0 began.
fn month_number(day: Day) -> i128 {
    i128::from(day.year()) * 12 + i128::from(day.in_cycle.month0())
}

fn boundaries(unit: DatePart, start: i128, end: i128) -> i128 {
    let number = |instant: i128| match unit.length() {
        Some((0, length)) => instant.div_euclid(length.min(DAY)),
        Some((months @ ..12, _)) => month_number(calendar::split(instant).0).div_euclid(months),
        Some((months, _)) => i128::from(calendar::split(instant).0.year()) / (months / 12),
        None => unit.read(calendar::split(instant).0, 0).into(),
    };
    // As in DuckDB, weeks are any seven days.
    (number(end) - number(start)) / if unit == DatePart::Week { 7 } else { 1 }
}

fn whole_units(unit: DatePart, start: i128, end: i128) -> i128 {
    let months = match unit.length() {
        Some((0, length)) => return (end - start) / length,
        _ if start > end => return -whole_units(unit, end, start),
        Some((months, _)) => months,
        None => 12,
    };
    let ((first, from), (last, to)) = (calendar::split(start), calendar::split(end));
    // A month that starts on a 31st is whole on the last day of a shorter one.
    let due = first.in_cycle.day().min(last.in_cycle.num_days_in_month().into());
    let is_short = (last.in_cycle.day(), to) < (due, from);
    (month_number(last) - month_number(first) - i128::from(is_short)) / months
}

/// Subtracts field by field. A borrowed month is as long as the one that `start` is in.
fn age(start: i128, end: i128) -> Option<Interval> {
    let ((first, from), (last, to)) = (calendar::split(start), calendar::split(end));
    let days = last.in_cycle.day() as i32 - first.in_cycle.day() as i32 - i32::from(to < from);
    let months = month_number(last) - month_number(first) - i128::from(days < 0);
    let days = days + if days < 0 { first.in_cycle.num_days_in_month().into() } else { 0 };
    Some(Interval::new(months.try_into().ok()?, days, (to - from).rem_euclid(DAY) as i64))
}

fn bucket_signature(args: &[Argument]) -> Option<Signature> {
    let is_interval = |arg: &Argument| *arg.data_type == INTERVAL || arg.data_type.is_null();
    let (width, rest) = args.split_first()?;
    let (moments, offset) = match rest {
        [_, last] if is_interval(last) => (&rest[..1], Some(INTERVAL)),
        _ => (rest, None),
    };
    takes(moments, &[TIMESTAMP], &[TIMESTAMP], TIMESTAMP)
        .filter(|_| is_interval(width) || width.as_str().is_some())?;
    let own = match moments[0].data_type {
        Timestamp(_, Some(_)) => zoned_timestamp_type(),
        Date32 if moments.iter().all(|it| *it.data_type == Date32 || it.as_str().is_some()) => {
            Date32
        }
        _ => TIMESTAMP,
    };
    let parameters = [INTERVAL].into_iter().chain(vec![own.clone(); moments.len()]).chain(offset);
    Some(Signature::new(parameters.collect(), own))
}

fn bucket_steps(args: &[Argument], result: &DataType) -> Option<Steps> {
    let [width, _] = args else { return None };
    let (width, origin) = (fixed_ticks(width, result)?, ORIGIN / calendar::tick(result));
    let origin = origin.checked_rem(width)?;
    Steps::of(1).plus(-origin)?.divided(Division::Floor, width)?.times(width)?.plus(origin)
}

fn bucket(call: &Call) -> Result<ArrayRef> {
    let (width, moment) = (intervals(&call.args[0]), instants(&call.args[1])?);
    let third =
        |is_offset| call.args.get(2).filter(|it| (*it.data_type() == INTERVAL) == is_offset);
    let (offset, origin) = (third(true).map(intervals), third(false).map(instants).transpose()?);
    let lengths = |row| {
        let Interval { months, days, nanoseconds } = width(row);
        let both = (i128::from(months), i128::from(days) * DAY + i128::from(nanoseconds));
        Some(both).filter(|both| matches!(both, (0, 1..) | (1.., 0)))
    };
    let start = |row| {
        let shifted = |instant, sign| {
            offset.as_ref().map_or(Some(instant), |it| moved(instant, it(row), sign))
        };
        let (instant, origin) =
            (shifted(moment(row), -1)?, origin.as_ref().map_or(ORIGIN, |it| it(row)));
        let start = match lengths(row)? {
            (0, length) => instant - (instant - origin).rem_euclid(length),
            (months, _) => {
                let [own, first] = [instant, origin].map(|it| month_number(calendar::split(it).0));
                let month = own - (own - first).rem_euclid(months);
                let day = Day::from_fields(
                    month.div_euclid(12) as i64,
                    month.rem_euclid(12) as u32 + 1,
                    1,
                )?;
                i128::from(day.number()) * DAY
            }
        };
        Some(shifted(start, 1)?.div_euclid(calendar::tick(call.result)))
    };
    call.exact_values_or(start, |row| match lengths(row) {
        Some(_) => call.overflow(row),
        None => call.invalid(
            row,
            "a bucket must be some months or else some days and time, and above zero",
        ),
    })
}
