//! Dates and timestamps as text and back, in a format with DuckDB's specifiers.
//!
//! chrono's formats differ from those in fractions, offsets and missing fields, and cover fewer years.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_schema::DataType::{Date32, Timestamp, Utf8View};
use chrono::{Datelike, NaiveDate, Weekday};

use super::array::{elements, places};
use super::builtin::{Builtin, takes};
use super::date_span::instants;
use super::scalar::{Argument, Signature};
use crate::call::Call;
use crate::types::calendar::{self, DAY, Day, HOUR, MINUTE, SECOND};
use crate::types::parse::Cursor;
use crate::types::short_text::{self, ShortText};
use crate::types::zone::Zone;
use crate::types::{TIMESTAMP, format, string_array_type, zoned_timestamp_type};
use crate::{Error, ErrorKind, Result, Scalar};

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October",
    "November", "December",
];
const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::new(&["dayname"], name_signature, |call| write_all(call, 0, |_| "%A"))
        .daily_if(|_| true)
        .about("t", "The weekday, in English"),
    Builtin::new(&["monthname"], name_signature, |call| write_all(call, 0, |_| "%B"))
        .daily_if(|_| true)
        .about("t", "The month, in English"),
    Builtin::new(&["strftime"], write_signature, |call| {
        let moment = usize::from(*call.args[0].data_type() == Utf8View);
        write_all(call, moment, call.args[1 - moment].texts())
    })
    .fallible()
    .daily_if(|args| args.iter().find_map(Argument::as_str).is_some_and(shows_only_the_day))
    .about("t, format", "`t` as text, in a [format](sql.md#dates-and-times) such as `'%d %b %Y'`"),
    Builtin::new(&["strptime"], read_signature, read_all)
        .checked_by(check_formats)
        .fallible()
        .about(
            "s, format",
            "The timestamp that `s` spells, in a constant format or one of an array of them",
        ),
    Builtin::new(&["try_strptime"], read_signature, |call| {
        Ok(call.attempt((call.args, call.rows), call.result, read_all)?.0)
    })
    .checked_by(check_formats)
    .about("s, format", "The same, or NULL if it spells none"),
];

#[derive(Clone, Copy)]
enum Item<'a> {
    Text(&'a str),
    /// A specifier's letter, and whether its number has leading zeros.
    Field(u8, bool),
}

/// Shows `visit` each item of a format, for as long as it gives some.
fn for_each_item(format: &str, visit: &mut dyn FnMut(Item) -> Option<()>) -> Result<Option<()>> {
    let mut rest = Cursor(format);
    while !rest.0.is_empty() {
        let goes_on = if rest.skip("%") {
            let is_padded = !rest.skip("-");
            let letter =
                rest.0.bytes().next().filter(|it| b"aAwudbhBmyYGHIpMSfgnzZjUWVcxXT%".contains(it));
            let Some(letter) = letter else {
                let message = format!(
                    "the format {} has an unknown specifier",
                    format::quoted_excerpt(format)
                );
                return Err(Error::new(ErrorKind::Value, message));
            };
            rest.0 = &rest.0[1..];
            match letter {
                b'%' => visit(Item::Text("%")),
                b'c' => for_each_item("%x %X", visit)?,
                b'x' => for_each_item("%Y-%m-%d", visit)?,
                b'X' | b'T' => for_each_item("%H:%M:%S", visit)?,
                _ => visit(Item::Field(letter, is_padded)),
            }
        } else {
            visit(Item::Text(rest.take(|c| c != '%')))
        };
        if goes_on.is_none() {
            return Ok(None);
        }
    }
    Ok(Some(()))
}

fn shows_only_the_day(format: &str) -> bool {
    let is_of_clock = |item: Item| matches!(item, Item::Field(it, _) if b"HIpMSfgn".contains(&it));
    for_each_item(format, &mut |item| (!is_of_clock(item)).then_some(()))
        .is_ok_and(|it| it.is_some())
}

fn name_signature(args: &[Argument]) -> Option<Signature> {
    takes(args, &[Date32], &[], Utf8View).or_else(|| takes(args, &[TIMESTAMP], &[], Utf8View))
}

/// The format may come first.
fn write_signature(args: &[Argument]) -> Option<Signature> {
    let own = args.iter().map(|arg| arg.data_type).find(|it| matches!(it, Date32 | Timestamp(..)));
    let own = own.unwrap_or(&TIMESTAMP);
    takes(args, &[Utf8View, own.clone()], &[], Utf8View)
        .filter(|_| args[1].data_type == own)
        .or_else(|| takes(args, &[own.clone(), Utf8View], &[], Utf8View))
}

fn write_all<'a>(
    call: &Call,
    moment: usize,
    format: impl Fn(usize) -> &'a str,
) -> Result<ArrayRef> {
    let (instant, is_zoned) = (
        instants(&call.args[moment])?,
        matches!(call.args[moment].data_type(), Timestamp(_, Some(_))),
    );
    call.limited_strings(|row, out| {
        let ((day, time), mut written) = (calendar::split(instant(row)), Ok(()));
        let visited = for_each_item(format(row), &mut |item| {
            written = match item {
                Item::Text(text) => out.push(text),
                Item::Field(b'Z', _) => out.push(if is_zoned { "UTC" } else { "" }),
                Item::Field(letter, is_padded) => {
                    out.room(24).map(|out| write_field(letter, is_padded, (day, time as i64), out))
                }
            };
            written.is_ok().then_some(())
        });
        visited.map_or_else(|error| call.fail(row, || error), |_| written)
    })
}

fn write_field(letter: u8, is_padded: bool, (day, time): (Day, i64), out: &mut String) {
    let (date, hour, fraction) = (day.in_cycle, time / HOUR as i64, time % SECOND as i64);
    let weekday = date.weekday().num_days_from_sunday();
    let week_from = |first: Weekday| (date.ordinal0() + 7 - date.weekday().days_since(first)) / 7;
    let (number, width) = match letter {
        b'a' => return out.push_str(&WEEKDAYS[weekday as usize][..3]),
        b'A' => return out.push_str(WEEKDAYS[weekday as usize]),
        b'b' | b'h' => return out.push_str(&MONTHS[date.month0() as usize][..3]),
        b'B' => return out.push_str(MONTHS[date.month0() as usize]),
        b'p' => return out.push_str(if hour < 12 { "AM" } else { "PM" }),
        b'z' => return out.push_str("+00"),
        b'w' => (weekday.into(), 1),
        b'u' => (date.weekday().number_from_monday().into(), 1),
        b'd' => (date.day().into(), 2),
        b'm' => (date.month().into(), 2),
        b'y' => (day.year().abs() % 100, 2),
        b'Y' => (day.year(), 4),
        b'G' => (day.year() + i64::from(date.iso_week().year() - date.year()), 4),
        b'j' => (date.ordinal().into(), 3),
        b'U' => (week_from(Weekday::Sun).into(), 2),
        b'W' => (week_from(Weekday::Mon).into(), 2),
        b'V' => (date.iso_week().week().into(), 2),
        b'H' => (hour, 2),
        b'I' => ((hour + 11) % 12 + 1, 2),
        b'M' => (time / MINUTE as i64 % 60, 2),
        b'S' => (time / SECOND as i64 % 60, 2),
        b'g' => (fraction / 1_000_000, 3),
        b'f' => (fraction / 1000, 6),
        _ => (fraction, 9),
    };
    let (mut digits, width) =
        ([0; short_text::CAPACITY], if is_padded && number >= 0 { width } else { 1 });
    let len = ShortText::write(&mut digits, |text| text.number(number.unsigned_abs(), width));
    out.extend((number < 0).then_some('-'));
    out.extend(digits[..len].iter().copied().map(char::from));
}

/// The formats that a literal holds.
fn formats(literal: &Scalar) -> Vec<String> {
    let given = literal.to_array();
    let all = given.as_list_opt::<i32>().map_or_else(|| given.clone(), |lists| lists.value(0));
    all.as_string_view_opt().into_iter().flatten().flatten().map(str::to_owned).collect()
}

/// Whether a format reads an offset or a zone.
fn is_zoned(format: &str) -> Result<bool> {
    let mut found = false;
    for_each_item(format, &mut |item| {
        found |= matches!(item, Item::Field(b'z' | b'Z', _));
        Some(())
    })
    .map(|_| found)
}

fn read_signature(args: &[Argument]) -> Option<Signature> {
    let all = args.get(1)?.literal.map(formats).unwrap_or_default();
    let is_zoned = all.iter().any(|format| is_zoned(format).unwrap_or(false));
    let result = if is_zoned { zoned_timestamp_type() } else { TIMESTAMP };
    [Utf8View, string_array_type()]
        .into_iter()
        .find_map(|own| takes(args, &[Utf8View, own], &[], result.clone()))
}

fn check_formats(args: &[Argument]) -> Result<()> {
    let literal = args[1]
        .literal
        .ok_or_else(|| Error::unsupported("a format of strptime that is not a constant"))?;
    formats(literal).iter().try_for_each(|format| is_zoned(format).map(drop))
}

fn read_all(call: &Call) -> Result<ArrayRef> {
    let (text, given) = (call.args[0].texts(), &call.args[1]);
    let is_one = *given.data_type() == Utf8View;
    let formats = if is_one { given.values() } else { elements(given) }.as_string_view();
    let moment = |row| {
        let mut own =
            if is_one { given.index(row)..given.index(row) + 1 } else { places(given)(row) };
        own.find_map(|at| {
            call.spend(text(row).len()).ok().and_then(|()| read(text(row), formats.value(at)))
        })
    };
    call.exact_values_or(moment, |row| call.invalid(row, "the text is no timestamp in this format"))
}

/// The fields that have been read, by the letters of their specifiers.
struct Fields([Option<i128>; 128]);

impl Fields {
    fn get(&self, letter: u8) -> Option<i128> {
        self.0[usize::from(letter)]
    }

    fn day(&self) -> Option<Day> {
        let short_year = self.get(b'y').map(|year| year + if year < 69 { 2000 } else { 1900 });
        let year = self.get(b'Y').or(short_year).or(self.get(b'G')).unwrap_or(1900) as i64;
        let (new_year, small) =
            (Day::from_fields(year, 1, 1)?, |letter| self.get(letter).map(|it| it as u32));
        let weekday =
            small(b'w').map(|it| Weekday::try_from(((it + 6) % 7) as u8).unwrap_or(Weekday::Mon));
        let from_week = |week: u32, first: Weekday| {
            let start = first.days_since(new_year.in_cycle.weekday())
                + weekday.unwrap_or(first).days_since(first);
            Some(Day::from_number(new_year.number() + i64::from(start + 7 * week) - 7))
        };
        match (small(b'j'), small(b'V'), small(b'U'), small(b'W')) {
            _ if small(b'm').or(small(b'd')).is_some() => {
                Day::from_fields(year, small(b'm').unwrap_or(1), small(b'd').unwrap_or(1))
            }
            (Some(ordinal), ..) => new_year.map(|it| it.with_ordinal(ordinal)),
            (_, Some(week), ..) => new_year.map(|it| {
                NaiveDate::from_isoywd_opt(it.year(), week, weekday.unwrap_or(Weekday::Mon))
            }),
            (.., Some(week), _) => from_week(week, Weekday::Sun),
            (.., Some(week)) => from_week(week, Weekday::Mon),
            _ => Some(new_year),
        }
    }

    fn time(&self) -> Option<i128> {
        let hour = match (self.get(b'H').or(self.get(b'I')).unwrap_or(0), self.get(b'p')) {
            (hour @ ..=12, Some(half)) => hour % 12 + 12 * half,
            (hour, half) => half.is_none().then_some(hour)?,
        };
        let [minute, second, fraction] =
            [b'M', b'S', b'f'].map(|letter| self.get(letter).unwrap_or(0));
        Some(hour * HOUR + minute * MINUTE + second * SECOND + fraction)
    }
}

/// The microseconds since 1970 that a text spells.
fn read(text: &str, format: &str) -> Option<i128> {
    let (mut rest, mut fields, mut zone) = (Cursor(text.trim_ascii()), Fields([None; 128]), None);
    let mut visit = |item: Item| match item {
        // Any white space stands for any other.
        Item::Text(text) => {
            text.split_inclusive(|_| true).try_for_each(|it| match it.trim_ascii() {
                "" => Some(_ = rest.skip_spaces()),
                other => rest.skip(other).then_some(()),
            })
        }
        Item::Field(b'Z', _) => {
            zone =
                Some(Zone::named(rest.take(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c)))?);
            Some(())
        }
        Item::Field(letter, _) => read_field(letter, &mut rest)
            .map(|(field, value)| fields.0[usize::from(field)] = Some(value)),
    };
    for_each_item(format, &mut visit).ok()??;
    let local =
        i128::from(fields.day().filter(|_| rest.0.is_empty())?.number()) * DAY + fields.time()?;
    let offset = fields.get(b'z').or_else(|| Some(zone?.offset_of(local))).unwrap_or(0);
    Some((local - offset).div_euclid(calendar::tick(&TIMESTAMP)))
}

/// A value, and the letter of the field that it is for.
fn read_field(letter: u8, text: &mut Cursor) -> Option<(u8, i128)> {
    let mut word = |words: &[&str], most: usize| {
        let length = |word: &str| word.len().min(most);
        let starts = |word: &&str| {
            text.0
                .get(..length(word))
                .is_some_and(|it| it.eq_ignore_ascii_case(&word[..length(word)]))
        };
        let found = words.iter().position(starts)?;
        text.0 = &text.0[length(words[found])..];
        Some(found as i128)
    };
    let (digits, range) = match letter {
        b'a' => return Some((b'w', word(&WEEKDAYS, 3)?)),
        b'A' => return Some((b'w', word(&WEEKDAYS, usize::MAX)?)),
        b'b' | b'h' => return Some((b'm', word(&MONTHS, 3)? + 1)),
        b'B' => return Some((b'm', word(&MONTHS, usize::MAX)? + 1)),
        b'p' => return Some((b'p', word(&["AM", "PM"], 2)?)),
        b'z' => return Some((b'z', text.offset()?)),
        b'u' => return Some((b'w', text.number(1).filter(|it| (1..=7).contains(it))?)),
        b'g' | b'f' | b'n' => {
            let before = text.0.len();
            let digits = text.number(if letter == b'g' {
                3
            } else if letter == b'f' {
                6
            } else {
                9
            })?;
            return Some((b'f', digits * SECOND / 10_i128.pow((before - text.0.len()) as u32)));
        }
        b'Y' | b'G' => (4, 0..=9999),
        b'y' => (2, 0..=99),
        b'm' | b'I' => (2, 1..=12),
        b'd' => (2, 1..=31),
        b'j' => (3, 1..=366),
        b'w' => (1, 0..=6),
        b'U' | b'W' | b'V' => (2, 0..=53),
        b'H' => (2, 0..=23),
        _ => (2, 0..=59),
    };
    Some((letter, text.number(digits).filter(|number| range.contains(number))?))
}
