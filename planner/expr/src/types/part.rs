//! The parts of dates and times, and every spelling of their names.

use super::calendar::{DAY, HOUR, MINUTE, SECOND};

/// A field of a date or a timestamp. Some are also the units of intervals.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "each is the field of that name")]
pub enum DatePart {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    YearWeek,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Epoch,
}

/// Each part's singular, its plural if it has one, and then its other names.
const NAMES: &[(DatePart, &[&str])] = {
    use DatePart::*;
    &[
        (Millennium, &["millennium", "millennia", "millenniums", "millenium", "mil", "mils"]),
        (Century, &["century", "centuries", "cent", "c"]),
        (Decade, &["decade", "decades", "dec", "decs"]),
        (Year, &["year", "years", "yr", "yrs", "y"]),
        (IsoYear, &["isoyear"]),
        (Quarter, &["quarter", "quarters"]),
        (Month, &["month", "months", "mon", "mons"]),
        (Week, &["week", "weeks", "weekofyear", "w"]),
        (YearWeek, &["yearweek"]),
        (Day, &["day", "days", "dayofmonth", "d"]),
        (DayOfWeek, &["dow", "dayofweek", "weekday"]),
        (IsoDayOfWeek, &["isodow"]),
        (DayOfYear, &["doy", "dayofyear"]),
        (Hour, &["hour", "hours", "hr", "hrs", "h"]),
        (Minute, &["minute", "minutes", "min", "mins", "m"]),
        (Second, &["second", "seconds", "sec", "secs", "s"]),
        (
            Millisecond,
            &["millisecond", "milliseconds", "msecond", "mseconds", "msec", "msecs", "ms"],
        ),
        (
            Microsecond,
            &["microsecond", "microseconds", "usecond", "useconds", "usec", "usecs", "us"],
        ),
        (Epoch, &["epoch"]),
    ]
};

impl DatePart {
    /// The part with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        let is_it = |known: &&str| known.eq_ignore_ascii_case(name);
        NAMES.iter().find(|(_, names)| names.iter().any(is_it)).map(|(part, _)| *part)
    }

    /// The unit that this word is in `INTERVAL 2 word`, where only full names count.
    pub fn unit_keyword(word: &str) -> Option<Self> {
        let unit = Self::named(word).filter(|part| part.length().is_some())?;
        unit.names()[..2].iter().any(|name| name.eq_ignore_ascii_case(word)).then_some(unit)
    }

    /// A unit's name in the plural.
    pub fn plural(self) -> &'static str {
        self.names()[1]
    }

    /// The months or the nanoseconds in one, if it is a unit.
    pub(crate) fn length(self) -> Option<(i128, i128)> {
        Some(match self {
            Self::Millennium => (12_000, 0),
            Self::Century => (1_200, 0),
            Self::Decade => (120, 0),
            Self::Year => (12, 0),
            Self::Quarter => (3, 0),
            Self::Month => (1, 0),
            Self::Week => (0, 7 * DAY),
            Self::Day => (0, DAY),
            Self::Hour => (0, HOUR),
            Self::Minute => (0, MINUTE),
            Self::Second => (0, SECOND),
            Self::Millisecond => (0, 1_000_000),
            Self::Microsecond => (0, 1_000),
            _ => return None,
        })
    }

    fn names(self) -> &'static [&'static str] {
        NAMES.iter().find(|(part, _)| *part == self).map_or(&[], |(_, names)| names)
    }
}
