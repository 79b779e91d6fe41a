//! The fields of dates, times, timestamps and intervals.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType::{self, Date32, Float64, Int64, Null, Time64, Timestamp, Utf8View};
use arrow_schema::TimeUnit;
use chrono::{Datelike, NaiveDate, Weekday};
use sigla_kernels::numbers::division::Division::{Floor, Modulo};

use super::builtin::{Builtin, takes};
use super::operand::Operand;
use super::scalar::{Argument, Signature};
use super::temporal::intervals;
use crate::call::Call;
use crate::expr::Steps;
use crate::types::calendar::{self, DAY, Day, HOUR, MINUTE, SECOND};
use crate::types::{DatePart as Field, INTERVAL, TIMESTAMP, format};
use crate::{Error, ErrorKind, Result};

/// The function that reads one field.
macro_rules! field {
    ($($name:literal)|+, $field:ident, $summary:literal) => {
        Builtin::new(&[$($name),+], |args| field_signature(Field::$field, args), |call| part(Field::$field, call))
            .in_steps(|args, _| Field::$field.steps(args))
            .daily_if(|_| Field::$field.is_daily())
            .about("t", $summary)
    };
}

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["date_part", "datepart"], part_signature, |call| {
        part(Field::of(&call.args[0])?, call)
    })
    .checked_by(check_field)
    .in_steps(|args, _| Field::first_of(args)?.steps(args))
    .daily_if(|args| Field::first_of(args).is_some_and(Field::is_daily))
    .about("field, t", "One of the fields below, as is `extract(field FROM t)`"),
    field!("millennium", Millennium, "The millennium"),
    field!("century", Century, "The century"),
    field!("decade", Decade, "The year divided by ten"),
    field!("year", Year, "The year"),
    field!("isoyear", IsoYear, "The year of the ISO week"),
    field!("quarter", Quarter, "From 1 to 4"),
    field!("month", Month, "From 1 to 12"),
    field!("week" | "weekofyear", Week, "The ISO week"),
    field!("yearweek", YearWeek, "Its year times 100, plus the week"),
    field!("day" | "dayofmonth", Day, "The day of the month"),
    field!(
        "dayofweek" | "weekday",
        DayOfWeek,
        "From 0 for Sunday. The field is also called `dow`."
    ),
    field!("isodow", IsoDayOfWeek, "From 1 for Monday"),
    field!("dayofyear", DayOfYear, "From 1. The field is also called `doy`."),
    field!("hour", Hour, "The hour"),
    field!("minute", Minute, "The minute"),
    field!("second", Second, "The whole seconds"),
    field!("millisecond", Millisecond, "The milliseconds since the minute began"),
    field!("microsecond", Microsecond, "The microseconds since the minute began"),
    field!("epoch", Epoch, "The seconds since 1970 or in an interval, as a `DOUBLE`"),
    Builtin::new(&["date_trunc", "datetrunc"], truncate_signature, truncate)
        .checked_by(check_field)
        .fallible()
        .in_steps(truncation_steps)
        .daily_if(|args| Field::first_of(args).is_some_and(Field::is_daily))
        .about("field, t", "The start of that year, month, week and so on"),
    Builtin::new(
        &["last_day"],
        |args| takes(args, &[moment_type(args.first()?)?], &[], Date32),
        last_day,
    )
    .fallible()
    .daily_if(|_| true)
    .about("t", "The last day of its month"),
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
    pub(super) fn of(argument: &Operand) -> Result<Self> {
        Self::parse(argument.values().as_string_view().iter().flatten().next().unwrap_or_default())
    }

    fn first_of(args: &[Argument]) -> Option<Self> {
        Self::named(args.first()?.as_str()?)
    }

    /// Whether it is a field of the calendar, and not of the clock.
    fn is_daily(self) -> bool {
        self != Self::Epoch && !matches!(self.length(), Some((0, ..DAY)))
    }

    /// How a field of the clock follows from the last argument.
    fn steps(self, args: &[Argument]) -> Option<Steps> {
        let (moment @ Timestamp(..), Some((0, unit @ ..DAY))) =
            (args.last()?.data_type, self.length())
        else {
            return None;
        };
        let cycle = [DAY, HOUR].get(usize::from(self != Self::Hour)).filter(|_| unit >= MINUTE);
        let (cycle, tick) = (*cycle.unwrap_or(&MINUTE), calendar::tick(moment));
        Steps::of(args.len() - 1).divided(Modulo, cycle / tick)?.rescaled(Floor, tick, unit)
    }

    /// The field's value, on a day and at `time` nanoseconds after its midnight.
    pub(super) fn read(self, day: Day, time: i64) -> i64 {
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
            Self::YearWeek => {
                let (year, week) = (Self::IsoYear.read(day, 0), Self::Week.read(day, 0));
                year * 100 + if year > 0 { week } else { -week }
            }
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

    /// The field's value in an interval, whose parts are not carried into each other.
    fn read_interval(self, span: arrow_buffer::IntervalMonthDayNano) -> i64 {
        let months = i64::from(span.months);
        match (self, self.length()) {
            (Self::Quarter, _) => months % 12 / 3 + 1,
            (Self::Month, _) => months % 12,
            (Self::Day, _) => span.days.into(),
            (_, Some((each @ 1.., _))) => months / each as i64,
            _ => self.read(Day::from_number(0), span.nanoseconds),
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
            Self::Week | Self::YearWeek => {
                (day.map(|date| monday(date, date.iso_week().week()))?, DAY)
            }
            Self::Day | Self::DayOfWeek | Self::IsoDayOfWeek | Self::DayOfYear => (day, DAY),
            Self::Hour => (day, HOUR),
            Self::Minute => (day, MINUTE),
            Self::Second | Self::Epoch => (day, SECOND),
            Self::Millisecond => (day, 1_000_000),
            Self::Microsecond => (day, 1_000),
        })
    }
}

pub(super) fn check_field(args: &[Argument]) -> Result<()> {
    let varies = || Error::new(ErrorKind::Unsupported, "a date field must be a constant string");
    Field::parse(args[0].as_str().ok_or_else(varies)?).map(drop)
}

fn moment_type(argument: &Argument) -> Option<DataType> {
    match argument.data_type {
        Null => Some(TIMESTAMP),
        Utf8View if argument.literal.is_some() => Some(TIMESTAMP),
        same @ (Date32 | Timestamp(..)) => Some(same.clone()),
        _ => None,
    }
}

/// A time has only the fields within a day, and an interval only those that are units.
fn field_signature(field: Field, args: &[Argument]) -> Option<Signature> {
    let (moment, is_epoch) = (args.first()?, field == Field::Epoch);
    let has_it = match moment.data_type {
        Time64(_) => is_epoch || matches!(field.length(), Some((0, ..DAY))),
        own => *own == INTERVAL && (is_epoch || field.length().is_some() && field != Field::Week),
    };
    let own = if has_it { moment.data_type.clone() } else { moment_type(moment)? };
    takes(args, &[own], &[], if is_epoch { Float64 } else { Int64 })
}

fn part_signature(args: &[Argument]) -> Option<Signature> {
    let (name, moment) = args.split_first()?;
    // The check says what is wrong with any other name.
    let own = field_signature(name.as_str().and_then(Field::named).unwrap_or(Field::Hour), moment)?;
    takes(args, &[Utf8View, own.parameters[0].clone()], &[], own.result)
}

fn interval_part(field: Field, call: &Call, spans: &Operand) -> Result<ArrayRef> {
    let span = intervals(spans);
    if field != Field::Epoch {
        return call.integers(|row| field.read_interval(span(row)));
    }
    call.values::<Float64Type>(|row| {
        let (months, days) = (span(row).months, f64::from(span(row).days));
        let days = f64::from(months / 12) * 365.25 + f64::from(months % 12 * 30) + days;
        days * 86_400.0 + span(row).nanoseconds as f64 / 1e9
    })
}

fn last_day(call: &Call) -> Result<ArrayRef> {
    let instant = super::date_span::instants(&call.args[0])?;
    call.exact_values(|row| {
        let day = calendar::split(instant(row)).0;
        Some(day.map(|date| date.with_day(date.num_days_in_month().into()))?.number().into())
    })
}

/// Reads a field of the last argument.
fn part(field: Field, call: &Call) -> Result<ArrayRef> {
    let moment = &call.args[call.args.len() - 1];
    if *moment.data_type() == INTERVAL {
        return interval_part(field, call, moment);
    }
    let (value, tick) = (moment.exact()?, calendar::tick(moment.data_type()));
    if field != Field::Epoch && matches!(moment.data_type(), Time64(_)) {
        return call.integers(|row| field.read(Day::from_number(0), (value(row) * tick) as i64));
    }
    if field == Field::Epoch {
        let (up, down) = ((tick / SECOND).max(1) as f64, (SECOND / tick).max(1) as f64);
        return call.values::<Float64Type>(|row| value(row) as f64 * up / down);
    }
    if *moment.data_type() == Date32 {
        return call.integers(|row| field.read(Day::from_number(value(row) as i64), 0));
    }
    let ticks_in_day = (DAY / tick) as i64;
    if matches!(field, Field::Hour | Field::Minute | Field::Second) {
        // These need no calendar, which is most of the work.
        let (any_day, tick) = (Day::from_number(0), tick as i64);
        let time = |row| (value(row) as i64).rem_euclid(ticks_in_day) * tick;
        return call.integers(|row| field.read(any_day, time(row)));
    }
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
    let is_unit = args.first()?.as_str().and_then(Field::named).and_then(Field::length).is_some();
    if is_unit && *args.get(1)?.data_type == INTERVAL {
        return takes(args, &[Utf8View, INTERVAL], &[], INTERVAL);
    }
    let moment = moment_type(args.get(1)?)?;
    let result = truncated_type(&moment);
    takes(args, &[Utf8View, moment], &[], result)
}

fn truncation_steps(args: &[Argument], result: &DataType) -> Option<Steps> {
    let (moment @ Timestamp(..), Some((0, unit @ ..=DAY))) =
        (args[1].data_type, Field::first_of(args)?.length())
    else {
        return None;
    };
    Steps::of(1).rescaled(Floor, calendar::tick(moment), unit)?.times(unit / calendar::tick(result))
}

/// Cuts the part that the unit belongs to toward zero, and drops the finer parts.
fn truncate_intervals(call: &Call) -> Result<ArrayRef> {
    let (unit, span) =
        (Field::of(&call.args[0])?.length().unwrap_or_default(), intervals(&call.args[1]));
    super::temporal::interval_array(call, |row| {
        let mut span = span(row);
        match unit {
            (0, length @ ..DAY) => {
                span.nanoseconds -= span.nanoseconds.checked_rem(length as i64)?
            }
            (0, length) => {
                (span.days, span.nanoseconds) = (span.days - span.days % (length / DAY) as i32, 0)
            }
            (months, _) => {
                (span.months, span.days, span.nanoseconds) =
                    (span.months - span.months % months as i32, 0, 0)
            }
        }
        Some(span)
    })
}

fn truncate(call: &Call) -> Result<ArrayRef> {
    if *call.result == INTERVAL {
        return truncate_intervals(call);
    }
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
