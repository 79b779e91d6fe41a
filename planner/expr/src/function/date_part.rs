//! The fields of dates and timestamps.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType::{self, Date32, Float64, Int64, Null, Timestamp, Utf8View};
use arrow_schema::TimeUnit;
use chrono::{Datelike, NaiveDate, Weekday};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::types::calendar::{self, DAY, Day, HOUR, MINUTE, SECOND};
use crate::types::{DatePart as Field, TIMESTAMP, format};
use crate::{Error, ErrorKind, Result};

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["date_part", "datepart"], part_signature, |call| {
        part(Field::of(&call.args[0])?, call)
    })
    .checked_by(check_field),
    Builtin::new(&["date_trunc", "datetrunc"], truncate_signature, truncate)
        .checked_by(check_field)
        .fallible(),
    Builtin::new(&["year"], one_moment, |call| part(Field::Year, call)),
    Builtin::new(&["quarter"], one_moment, |call| part(Field::Quarter, call)),
    Builtin::new(&["month"], one_moment, |call| part(Field::Month, call)),
    Builtin::new(&["day", "dayofmonth"], one_moment, |call| part(Field::Day, call)),
    Builtin::new(&["hour"], one_moment, |call| part(Field::Hour, call)),
    Builtin::new(&["minute"], one_moment, |call| part(Field::Minute, call)),
    Builtin::new(&["second"], one_moment, |call| part(Field::Second, call)),
];

impl Field {
    fn parse(name: &str) -> Result<Self> {
        Self::named(name).ok_or_else(|| {
            let message =
                format!("the date field {} is not supported", format::quoted_excerpt(name));
            Error::new(ErrorKind::Unsupported, message)
        })
    }

    /// The field that a constant argument names.
    fn of(argument: &Operand) -> Result<Self> {
        Self::parse(argument.values().as_string_view().iter().flatten().next().unwrap_or_default())
    }

    /// The field's value, on a day and at `time` nanoseconds after its midnight.
    fn read(self, day: Day, time: i64) -> i64 {
        let (date, year) = (day.in_cycle, day.year());
        // There is no 0th century or millennium.
        let period = |years| if year > 0 { (year - 1) / years + 1 } else { year / years - 1 };
        match self {
            Self::Millennium => period(1000),
            Self::Century => period(100),
            Self::Decade => year / 10,
            Self::Year => year,
            Self::IsoYear => year + i64::from(date.iso_week().year() - date.year()),
            Self::Quarter => date.quarter().into(),
            Self::Month => date.month().into(),
            Self::Week => date.iso_week().week().into(),
            Self::Day => date.day().into(),
            Self::DayOfWeek => date.weekday().num_days_from_sunday().into(),
            Self::IsoDayOfWeek => date.weekday().number_from_monday().into(),
            Self::DayOfYear => date.ordinal().into(),
            Self::Hour => time / HOUR as i64,
            Self::Minute => time % HOUR as i64 / MINUTE as i64,
            Self::Second => time % MINUTE as i64 / SECOND as i64,
            Self::Millisecond => time % MINUTE as i64 / 1_000_000,
            Self::Microsecond => time % MINUTE as i64 / 1_000,
            Self::Epoch => unreachable!("the epoch is a DOUBLE"),
        }
    }

    /// The first day of the field's period that holds `day`, and that period's length within a day.
    fn start(self, day: Day) -> Option<(Day, i128)> {
        let first_of = |years: i64, month| Day::from_fields(day.year() / years * years, month, 1);
        let monday = |date: NaiveDate, week| {
            NaiveDate::from_isoywd_opt(date.iso_week().year(), week, Weekday::Mon)
        };
        Some(match self {
            Self::Millennium => (first_of(1000, 1)?, DAY),
            Self::Century => (first_of(100, 1)?, DAY),
            Self::Decade => (first_of(10, 1)?, DAY),
            Self::Year => (first_of(1, 1)?, DAY),
            Self::IsoYear => (day.map(|date| monday(date, 1))?, DAY),
            Self::Quarter => (first_of(1, day.in_cycle.quarter() * 3 - 2)?, DAY),
            Self::Month => (first_of(1, day.in_cycle.month())?, DAY),
            Self::Week => (day.map(|date| monday(date, date.iso_week().week()))?, DAY),
            Self::Day | Self::DayOfWeek | Self::IsoDayOfWeek | Self::DayOfYear => (day, DAY),
            Self::Hour => (day, HOUR),
            Self::Minute => (day, MINUTE),
            Self::Second | Self::Epoch => (day, SECOND),
            Self::Millisecond => (day, 1_000_000),
            Self::Microsecond => (day, 1_000),
        })
    }
}

fn check_field(args: &[Argument]) -> Result<()> {
    let varies = || Error::new(ErrorKind::Unsupported, "a date field must be a constant string");
    Field::parse(args[0].as_str().ok_or_else(varies)?).map(drop)
}

fn moment_type(argument: &Argument) -> Option<DataType> {
    match argument.data_type {
        Null => Some(TIMESTAMP),
        same @ (Date32 | Timestamp(..)) => Some(same.clone()),
        _ => None,
    }
}

fn one_moment(args: &[Argument]) -> Option<Signature> {
    takes(args, &[moment_type(args.first()?)?], &[], Int64)
}

fn part_signature(args: &[Argument]) -> Option<Signature> {
    let is_epoch =
        args.first()?.as_str().is_some_and(|name| Field::named(name) == Some(Field::Epoch));
    takes(
        args,
        &[Utf8View, moment_type(args.get(1)?)?],
        &[],
        if is_epoch { Float64 } else { Int64 },
    )
}

/// Reads a field of the last argument.
fn part(field: Field, call: &Call) -> Result<ArrayRef> {
    let moment = &call.args[call.args.len() - 1];
    let (value, tick) = (moment.exact()?, calendar::tick(moment.data_type()));
    if field == Field::Epoch {
        let (up, down) = ((tick / SECOND).max(1) as f64, (SECOND / tick).max(1) as f64);
        return call.values::<Float64Type>(|row| value(row) as f64 * up / down);
    }
    if *moment.data_type() == Date32 {
        return call.integers(|row| field.read(Day::from_number(value(row) as i64), 0));
    }
    let ticks_in_day = (DAY / tick) as i64;
    call.integers(|row| {
        let ticks = value(row) as i64;
        let day = Day::from_number(ticks.div_euclid(ticks_in_day));
        field.read(day, ticks.rem_euclid(ticks_in_day) * tick as i64)
    })
}

fn truncated_type(moment: &DataType) -> DataType {
    match moment {
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.clone()),
        _ => TIMESTAMP,
    }
}

fn truncate_signature(args: &[Argument]) -> Option<Signature> {
    let moment = moment_type(args.get(1)?)?;
    let result = truncated_type(&moment);
    takes(args, &[Utf8View, moment], &[], result)
}

fn truncate(call: &Call) -> Result<ArrayRef> {
    let (field, value) = (Field::of(&call.args[0])?, call.args[1].exact()?);
    let tick = calendar::tick(call.args[1].data_type());
    // Dividing 128-bit numbers would take most of the time.
    let (ticks_in_day, unit) = ((DAY / tick) as i64, calendar::tick(call.result) as i64);
    let units_in_day = i128::from(DAY as i64 / unit);
    let compute = |row| {
        let ticks = value(row) as i64;
        let (day, step) = field.start(Day::from_number(ticks.div_euclid(ticks_in_day)))?;
        let time = ticks.rem_euclid(ticks_in_day) * tick as i64;
        let time = if step == DAY { 0 } else { (time - time % step as i64) / unit };
        Some(i128::from(day.number()) * units_in_day + i128::from(time))
    };
    call.exact_values(compute)
}
