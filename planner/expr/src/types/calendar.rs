//! The proleptic Gregorian calendar, over the whole range of dates and timestamps.
//!
//! chrono covers fewer years than `Date32` does. The calendar and its weekdays repeat every 400
//! years, so a day is moved into one such cycle and its year is moved back.

use arrow_schema::{DataType, TimeUnit};
use chrono::{Datelike, Months, NaiveDate};

/// Lengths of time, in nanoseconds.
pub(crate) const MICROSECOND: i128 = 1_000;
pub(crate) const SECOND: i128 = 1_000_000_000;
pub(crate) const MINUTE: i128 = 60 * SECOND;
pub(crate) const HOUR: i128 = 60 * MINUTE;
pub(crate) const DAY: i128 = 24 * HOUR;

const CYCLE_YEARS: i64 = 400;
const CYCLE_DAYS: i64 = 146_097;

/// The nanoseconds in one unit of a date, time or timestamp type.
pub(crate) fn tick(data_type: &DataType) -> i128 {
    use DataType::{Duration, Time64, Timestamp};
    let (Timestamp(unit, _) | Time64(unit) | Duration(unit)) = data_type else { return DAY };
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => MICROSECOND,
        TimeUnit::Nanosecond => 1,
    }
}

/// The year, month and day that many days after 1970-01-01, in a third of the time that a [`Day`] takes.
///
/// Years that start in March end on their leap day, so each part is one division of what is left.
#[inline]
pub(crate) fn fields(days: i64) -> (i64, u32, u32) {
    const MARCH_OF_YEAR_0: i64 = -719_468;
    let days = days - MARCH_OF_YEAR_0;
    let (cycles, quarters) =
        (days.div_euclid(CYCLE_DAYS), 4 * days.rem_euclid(CYCLE_DAYS) as u32 + 3);
    let (century, quarters) = (quarters / CYCLE_DAYS as u32, (quarters % CYCLE_DAYS as u32) | 3);
    let (year, fifths) = (100 * century + quarters / 1461, 5 * (quarters % 1461 / 4) + 2);
    // Every five months have 153 days.
    let (month, day) = (fifths / 153 + 2, fifths % 153 / 5 + 1);
    (cycles * CYCLE_YEARS + i64::from(year + month / 12), month % 12 + 1, day)
}

/// One day of the calendar.
#[derive(Clone, Copy)]
pub(crate) struct Day {
    cycles: i64,
    /// The day at the same place in the cycle that starts in 1970.
    pub(crate) in_cycle: NaiveDate,
}

impl Day {
    /// The day that many days after 1970-01-01.
    pub(crate) fn from_number(days: i64) -> Self {
        let in_cycle = NaiveDate::from_epoch_days(days.rem_euclid(CYCLE_DAYS) as i32);
        Self { cycles: days.div_euclid(CYCLE_DAYS), in_cycle: in_cycle.unwrap_or_default() }
    }

    /// The day with these fields, if there is one. Year 0 is 1 BC.
    pub(crate) fn from_fields(year: i64, month: u32, day: u32) -> Option<Self> {
        let years = year - 1970;
        let year = 1970 + years.rem_euclid(CYCLE_YEARS) as i32;
        let in_cycle = NaiveDate::from_ymd_opt(year, month, day)?;
        Some(Self { cycles: years.div_euclid(CYCLE_YEARS), in_cycle })
    }

    /// The days since 1970-01-01.
    pub(crate) fn number(self) -> i64 {
        self.cycles * CYCLE_DAYS + i64::from(self.in_cycle.to_epoch_days())
    }

    pub(crate) fn year(self) -> i64 {
        self.cycles * CYCLE_YEARS + i64::from(self.in_cycle.year())
    }

    /// Another day near this one, found within the cycle.
    pub(crate) fn map(self, find: impl FnOnce(NaiveDate) -> Option<NaiveDate>) -> Option<Self> {
        Some(Self { in_cycle: find(self.in_cycle)?, ..self })
    }

    /// The same day of a later month, or that month's last day if it is shorter.
    pub(crate) fn add_months(self, months: i64) -> Option<Self> {
        let rest = Months::new(months.rem_euclid(12 * CYCLE_YEARS) as u32);
        Some(Self {
            cycles: self.cycles + months.div_euclid(12 * CYCLE_YEARS),
            in_cycle: self.in_cycle.checked_add_months(rest)?,
        })
    }
}

/// Splits nanoseconds since 1970 into the day and the nanoseconds since its midnight.
pub(crate) fn split(instant: i128) -> (Day, i128) {
    // Dividing 128-bit numbers is slow, and 64 bits hold five centuries.
    let (day, time) = match i64::try_from(instant) {
        Ok(near) => (near.div_euclid(DAY as i64), near.rem_euclid(DAY as i64).into()),
        Err(_) => (instant.div_euclid(DAY) as i64, instant.rem_euclid(DAY)),
    };
    (Day::from_number(day), time)
}
