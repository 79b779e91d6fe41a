//! Named time zones, from the IANA database that `chrono-tz` holds.

use chrono::{Datelike, MappedLocalTime, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::calendar::{self, DAY, SECOND};

/// No zone has a change before the first of these years. After the last, each repeats its rules.
const FIRST_YEAR: i32 = 1800;
const LAST_YEAR: i32 = 2099;

#[derive(Clone, Copy)]
pub(crate) struct Zone(Tz);

impl Zone {
    /// The zone with this name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let any_case =
            || TZ_VARIANTS.iter().copied().find(|it| it.name().eq_ignore_ascii_case(name));
        name.parse().ok().or_else(any_case).map(Self)
    }

    /// How many nanoseconds its clocks are ahead of UTC at an instant.
    pub(crate) fn offset_at(self, instant: i128) -> i128 {
        nanoseconds(self.0.offset_from_utc_datetime(&with_same_rules(instant)))
    }

    /// The same when its clocks show this time. If they show it twice, the later counts. If they skip
    /// it, they are taken not to have changed yet.
    pub(crate) fn offset_of(self, local: i128) -> i128 {
        match self.0.offset_from_local_datetime(&with_same_rules(local)) {
            MappedLocalTime::Single(it) | MappedLocalTime::Ambiguous(_, it) => nanoseconds(it),
            MappedLocalTime::None => self.offset_at(local - DAY),
        }
    }
}

fn nanoseconds(offset: impl Offset) -> i128 {
    i128::from(offset.fix().local_minus_utc()) * SECOND
}

/// The same time of a year that the database lists, and that has the same rules and weekdays.
fn with_same_rules(moment: i128) -> NaiveDateTime {
    let (day, time) = calendar::split(moment);
    let own = day.in_cycle;
    let date = match day.year() {
        year if year > LAST_YEAR.into() => (FIRST_YEAR..=LAST_YEAR)
            .rev()
            .filter_map(|year| own.with_year(year))
            .find(|it| it.weekday() == own.weekday() && it.leap_year() == own.leap_year()),
        year if year >= FIRST_YEAR.into() => own.with_year(year as i32),
        _ => NaiveDate::from_yo_opt(FIRST_YEAR, 1),
    };
    NaiveDateTime::from(date.unwrap_or(own)) + TimeDelta::seconds((time / SECOND) as i64)
}
