//! Dates, times and intervals from numbers, timestamps as numbers, and time zones.

use arrow_array::ArrayRef;
use arrow_buffer::IntervalMonthDayNano as Interval;
use arrow_schema::DataType::{Date32, Float64, Int64, Time64, Timestamp, Utf8View};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use super::temporal::interval_array;
use crate::call::Call;
use crate::types::calendar::{self, DAY, Day, HOUR, MICROSECOND, MINUTE};
use crate::types::zone::Zone;
use crate::types::{self, DatePart, INTERVAL, TIME, TIMESTAMP, format, zoned_timestamp_type};
use crate::{Error, ErrorKind, Result};

/// An interval of some number of one unit.
macro_rules! of_unit {
    ($name:literal, $unit:ident, $amount:ident) => {
        Builtin::new(
            &[$name],
            |args| takes(args, &[$amount], &[], INTERVAL),
            |call| interval(call, DatePart::$unit),
        )
        .fallible()
        .about("n", "An interval of that many")
    };
}

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["make_date"], date_signature, from_fields)
        .fallible()
        .about("year, month, day", "A `DATE`. One argument counts days from 1970."),
    Builtin::new(
        &["make_time"],
        |args| takes(args, &[Int64, Int64, Float64], &[], TIME),
        from_fields,
    )
    .fallible()
    .about("hour, minute, seconds", "A `TIME`"),
    Builtin::new(&["make_timestamp"], timestamp_signature, from_fields).fallible().about(
        "year, month, day, hour, minute, seconds",
        "A `TIMESTAMP`. One argument counts microseconds from 1970.",
    ),
    Builtin::new(
        &["to_timestamp"],
        |args| takes(args, &[Float64], &[], zoned_timestamp_type()),
        |call| {
            let seconds = call.args[0].doubles();
            call.exact_values(|row| whole(seconds(row) * 1e6))
        },
    )
    .fallible()
    .about("seconds", "The `TIMESTAMPTZ` that long after 1970 began"),
    Builtin::new(
        &["epoch_ms"],
        |args| epoch_signature(args).or_else(|| takes(args, &[Int64], &[], TIMESTAMP)),
        |call| match call.args[0].data_type() {
            Int64 => super::number::map_exact(call, |_, millis| Some(millis * 1000)),
            _ => epoch(call, 1_000_000),
        },
    )
    .fallible()
    .about("t", "Milliseconds since 1970; or of such a number, the `TIMESTAMP`"),
    Builtin::new(&["epoch_us"], epoch_signature, |call| epoch(call, MICROSECOND))
        .fallible()
        .about("t", "Microseconds since 1970"),
    Builtin::new(&["epoch_ns"], epoch_signature, |call| epoch(call, 1))
        .fallible()
        .about("t", "Nanoseconds since 1970"),
    Builtin::new(&["timezone"], zone_signature, in_zone).fallible().about(
        "zone, t",
        "`t AT TIME ZONE zone`: the local `TIMESTAMP` of a `TIMESTAMPTZ`, or the other way round",
    ),
    of_unit!("to_millennia", Millennium, Int64),
    of_unit!("to_centuries", Century, Int64),
    of_unit!("to_decades", Decade, Int64),
    of_unit!("to_years", Year, Int64),
    of_unit!("to_quarters", Quarter, Int64),
    of_unit!("to_months", Month, Int64),
    of_unit!("to_weeks", Week, Int64),
    of_unit!("to_days", Day, Int64),
    of_unit!("to_hours", Hour, Int64),
    of_unit!("to_minutes", Minute, Int64),
    of_unit!("to_seconds", Second, Float64),
    of_unit!("to_milliseconds", Millisecond, Float64),
    of_unit!("to_microseconds", Microsecond, Int64),
];

fn date_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Int64], &[], Date32).or_else(|| takes(args, &[Int64, Int64, Int64], &[], Date32))
}

fn timestamp_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Int64], &[], TIMESTAMP)
        .or_else(|| takes(args, &[Int64, Int64, Int64, Int64, Int64, Float64], &[], TIMESTAMP))
}

/// The nearest integer, which saturates far beyond any date.
fn whole(value: f64) -> Option<i128> {
    (!value.is_nan()).then(|| value.round().clamp(-1e30, 1e30) as i128)
}

/// A date, a time or a timestamp, from the three fields of a date and then the three of a time.
fn from_fields(call: &Call) -> Result<ArrayRef> {
    if call.args.len() == 1 {
        return super::number::map_exact(call, |_, ticks| Some(ticks));
    }
    let date_fields = if *call.result == TIME { 0 } else { 3 };
    let integers = call.args.iter().filter(|arg| *arg.data_type() == Int64);
    let integers: Vec<_> = integers.map(Operand::integers).collect();
    let seconds = call.args.last().filter(|_| *call.result != Date32).map(Operand::doubles);
    let moment = |row| {
        let field = |at: usize| i32::try_from(integers[at](row)).ok();
        let small = |at| u32::try_from(field(at)?).ok();
        let day = match date_fields {
            0 => 0,
            _ => Day::from_fields(field(0)?.into(), small(1)?, small(2)?)?.number(),
        };
        let Some(seconds) = &seconds else { return Some(day.into()) };
        let (hour, minute) = (i128::from(small(date_fields)?), i128::from(small(date_fields + 1)?));
        let micros = whole(seconds(row) * 1e6).filter(|it| (0..61_000_000).contains(it))?;
        let time = hour * HOUR + minute * MINUTE + micros * MICROSECOND;
        (minute < 60 && time <= DAY).then(|| (i128::from(day) * DAY + time) / MICROSECOND)
    };
    call.exact_values_or(moment, |row| call.invalid(row, "no date or time has these fields"))
}

fn epoch_signature(args: &[Argument]) -> Option<Signature> {
    match args.first()?.data_type {
        own @ (Date32 | Timestamp(..) | Time64(_)) => {
            takes(args, std::slice::from_ref(own), &[], Int64)
        }
        _ => takes(args, &[TIMESTAMP], &[], Int64).or_else(|| takes(args, &[INTERVAL], &[], Int64)),
    }
}

fn epoch(call: &Call, unit: i128) -> Result<ArrayRef> {
    let is_interval = *call.args[0].data_type() == INTERVAL;
    let ticks = call.args[0].map(|values| Ok(types::comparison_key(values)))?;
    let (value, tick) =
        (ticks.exact()?, if is_interval { 1 } else { calendar::tick(ticks.data_type()) });
    call.exact_values(|row| Some(types::exact::divide_rounding(value(row) * tick, unit)))
}

fn interval(call: &Call, unit: DatePart) -> Result<ArrayRef> {
    let (months, length) = unit.length().unwrap_or_default();
    if *call.args[0].data_type() == Float64 {
        let (amount, micros) = (call.args[0].doubles(), (length / MICROSECOND) as f64);
        let nanoseconds = |row| (whole(amount(row) * micros)? * MICROSECOND).try_into().ok();
        return interval_array(call, |row| Some(Interval::new(0, 0, nanoseconds(row)?)));
    }
    let (amount, days, rest) = (call.args[0].exact()?, length / DAY, length % DAY);
    interval_array(call, |row| {
        let [months, days, rest] = [months, days, rest].map(|each| each * amount(row));
        Some(Interval::new(months.try_into().ok()?, days.try_into().ok()?, rest.try_into().ok()?))
    })
}

fn zone_signature(args: &[Argument]) -> Option<Signature> {
    let local = takes(args, &[Utf8View, TIMESTAMP], &[], zoned_timestamp_type())?;
    Some(match args[1].data_type {
        Timestamp(_, Some(_)) => Signature::new(vec![Utf8View, local.result], TIMESTAMP),
        _ => local,
    })
}

fn in_zone(call: &Call) -> Result<ArrayRef> {
    let (name, moment) = (call.args[0].texts(), call.args[1].exact()?);
    let (gives_local, mut last) = (*call.result == TIMESTAMP, ("", None));
    let convert = |row| {
        if last.0 != name(row) {
            last = (name(row), Zone::named(name(row)));
        }
        let (zone, given) = (last.1?, moment(row) * MICROSECOND);
        Some(
            (given + if gives_local { zone.offset_at(given) } else { -zone.offset_of(given) })
                / MICROSECOND,
        )
    };
    call.exact_values_or(convert, |row| match Zone::named(name(row)) {
        Some(_) => call.overflow(row),
        None => Error::new(
            ErrorKind::Value,
            format!("unknown time zone {}", format::quoted_excerpt(name(row))),
        ),
    })
}
