//! Reads a field's text as a number, a date or whatever else it spells.

use std::borrow::Cow;
use std::iter;
use std::net::Ipv4Addr;
use std::sync::Arc;

use arrow_array::temporal_conversions::MICROSECONDS_IN_DAY;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, Int64Array, StringViewArray,
    TimestampMicrosecondArray,
};
use arrow_schema::DataType;
use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveTime};

use super::options::CsvOptions;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value {
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// Microseconds since 1970, as in the next two.
    Date(i64),
    Timestamp(i64),
    /// A timestamp that gave its offset from UTC.
    Instant(i64),
    /// A date such as `01/02/03`, in which any part may be the year.
    ShortDate,
    /// Digits that would lose something as a number: a zero or `+` in front, or their precision.
    Code,
    Text,
}

impl Value {
    fn boolean(self) -> Option<bool> {
        if let Self::Boolean(boolean) = self { Some(boolean) } else { None }
    }

    fn integer(self) -> Option<i64> {
        if let Self::Integer(integer) = self { Some(integer) } else { None }
    }

    fn float(self) -> Option<f64> {
        if let Self::Float(float) = self { Some(float) } else { Some(self.integer()? as f64) }
    }

    fn microseconds(self) -> Option<i64> {
        match self {
            Self::Date(micros) | Self::Timestamp(micros) | Self::Instant(micros) => Some(micros),
            _ => None,
        }
    }

    fn days(self) -> Option<i32> {
        (self.microseconds()? / MICROSECONDS_IN_DAY).try_into().ok()
    }
}

const DATES: [&str; 8] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const TIMES: [&str; 6] =
    ["%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f %#z", "%H:%M %#z", "%I:%M:%S%.f %p", "%I:%M %p"];
/// What stands between thousands, beside whichever of `.` and `,` is not the decimal mark.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// One way to write numbers and dates.
pub(super) struct Spelling<'a> {
    decimal: char,
    /// The options say how numbers are written, so that less likely spellings of them count too.
    is_decimal_given: bool,
    /// The options' format, which goes before numbers: `%Y%m%d`.
    date_format: Option<&'a str>,
    dates: Vec<Vec<Item<'a>>>,
    times: Vec<Vec<Item<'a>>>,
}

impl<'a> Spelling<'a> {
    /// The two that a column is tried in: a decimal point and the month first, and a decimal comma
    /// and the day first. They agree in what the options settle.
    pub fn both(options: &'a CsvOptions) -> [Self; 2] {
        let compile = |format| StrftimeItems::new(format).collect();
        [('.', MONTH_FIRST), (',', DAY_FIRST)].map(|(decimal, order)| {
            let dates: Vec<_> = match options.date_format.as_deref() {
                Some(format) => iter::once(format).chain(DATES).collect(),
                None => DATES.into_iter().chain(order).collect(),
            };
            Self {
                decimal: options.decimal.unwrap_or(decimal),
                is_decimal_given: options.decimal.is_some(),
                date_format: options.date_format.as_deref(),
                dates: dates.into_iter().map(compile).collect(),
                times: TIMES.into_iter().map(compile).collect(),
            }
        })
    }

    /// Reads a column as the type that a survey gave it. What does not fit is a marker for NULL.
    pub fn read_column(&self, texts: StringViewArray, data_type: &DataType) -> ArrayRef {
        let values =
            texts.iter().map(|text| text.map_or(Value::Text, |text| self.read(text.trim())));
        match data_type {
            DataType::Boolean => Arc::new(BooleanArray::from_iter(values.map(Value::boolean))),
            DataType::Int64 => Arc::new(Int64Array::from_iter(values.map(Value::integer))),
            DataType::Float64 => Arc::new(Float64Array::from_iter(values.map(Value::float))),
            DataType::Date32 => Arc::new(Date32Array::from_iter(values.map(Value::days))),
            DataType::Timestamp(_, zone) => {
                let times = TimestampMicrosecondArray::from_iter(values.map(Value::microseconds));
                Arc::new(times.with_timezone_opt(zone.clone()))
            }
            _ => Arc::new(texts),
        }
    }

    /// Reads text that has no spaces around it.
    pub fn read(&self, text: &str) -> Value {
        /// Nothing but text is longer.
        const LONGEST: usize = 64;

        let is = |word| text.eq_ignore_ascii_case(word);
        if is("true") || is("false") {
            Value::Boolean(is("true"))
        } else if text.len() > LONGEST {
            Value::Text
        } else if text.bytes().any(|byte| byte.is_ascii_digit()) {
            let number = self.number(text).filter(|_| !self.is_given_date(text));
            number.or_else(|| self.moment(text)).unwrap_or(Value::Text)
        } else {
            // NaN and the infinities.
            text.parse().map_or(Value::Text, Value::Float)
        }
    }

    fn is_given_date(&self, text: &str) -> bool {
        self.date_format.is_some_and(|format| {
            let mut written = String::new();
            NaiveDate::parse_from_str(text, format).is_ok_and(|date| {
                date.format(format).write_to(&mut written).is_ok() && written == text
            })
        })
    }

    fn number(&self, text: &str) -> Option<Value> {
        let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        let is_negative = text.starts_with(['-', '−']);
        let (whole, rest) =
            unsigned.split_at(unsigned.find([self.decimal, 'e', 'E']).unwrap_or(unsigned.len()));
        // `192.168.100.200` is more often an address, and `123 456 789` a telephone number.
        let is_unlikely =
            whole.contains(' ') && rest.is_empty() || text.parse::<Ipv4Addr>().is_ok();
        let whole = self.ungrouped(whole).filter(|_| self.is_decimal_given || !is_unlikely)?;
        let has_leading_zero = whole.len() > 1 && whole.starts_with('0');
        if rest.is_empty() {
            let integer = whole.parse::<u64>().ok().map(i128::from);
            let integer =
                integer.and_then(|n| i64::try_from(if is_negative { -n } else { n }).ok());
            let integer = integer.filter(|_| !has_leading_zero && !text.starts_with('+'));
            return Some(integer.map_or(Value::Code, Value::Integer));
        }
        let float: f64 = match (self.decimal, &whole) {
            ('.', Cow::Borrowed(_)) => unsigned.parse(),
            _ => format!("{whole}{}", rest.replacen(self.decimal, ".", 1)).parse(),
        }
        .ok()?;
        Some(match float.is_finite() && !has_leading_zero {
            true => Value::Float(if is_negative { -float } else { float }),
            false => Value::Code,
        })
    }

    /// The digits of a number's whole part, if it has only digits or well-formed thousands.
    fn ungrouped<'t>(&self, whole: &'t str) -> Option<Cow<'t, str>> {
        let are_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if are_digits(whole) {
            return Some(whole.into());
        }
        let mut groups = whole.split(|c| matches!(c, '.' | ',') || GROUP_MARKS.contains(&c));
        let first = groups.next()?;
        let is_sound = matches!(first.as_bytes(), [b'1'..=b'9', ..] if first.len() <= 3)
            && are_digits(first)
            && groups.all(|group| group.len() == 3 && are_digits(group));
        is_sound.then(|| whole.chars().filter(char::is_ascii_digit).collect())
    }

    fn moment(&self, text: &str) -> Option<Value> {
        self.dates.iter().find_map(|format| {
            let mut parsed = Parsed::new();
            let rest = parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
            let date = parsed.to_naive_date().ok()?;
            if !rest.is_empty() {
                parsed = self.time(&parsed, rest.strip_prefix([' ', 'T'])?)?;
            }
            let has_whole_year = date.year() >= 1000 || text.contains(&format_year(date));
            if !has_whole_year {
                // Not the likes of version 1.2.10.
                return (text.contains('/') || text.len() >= 8).then_some(Value::ShortDate);
            }
            let time = parsed.hour_mod_12().map(|_| parsed.to_naive_time()).transpose().ok()?;
            let micros = date.and_time(time.unwrap_or(NaiveTime::MIN)).and_utc().timestamp_micros();
            Some(match (time, parsed.offset()) {
                (None, _) => Value::Date(micros),
                (_, None) => Value::Timestamp(micros),
                (_, Some(seconds)) => Value::Instant(micros - i64::from(seconds) * 1_000_000),
            })
        })
    }

    /// Adds a time of day to a date.
    fn time(&self, date: &Parsed, text: &str) -> Option<Parsed> {
        self.times.iter().find_map(|format| {
            let mut parsed = date.clone();
            let rest = parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
            (rest.is_empty() || rest == " UTC" && parsed.set_offset(0).is_ok()).then_some(parsed)
        })
    }
}

/// `%Y` reads any number of digits, so a year counts as whole if it was written like this.
fn format_year(date: NaiveDate) -> String {
    format!("{:04}", date.year())
}
