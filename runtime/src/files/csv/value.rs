//! Reads a field's text as a number, a date or whatever else it spells.

use std::borrow::Cow;
use std::net::Ipv4Addr;
use std::ops::Index;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Datelike, NaiveDate, NaiveTime};

use super::options::CsvOptions;
use super::quick::{self, Number};

/// Nothing but text is longer.
pub(super) const LONGEST: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::files) enum FieldKind {
    Boolean,
    Integer,
    /// An integer with marks between its thousands.
    Grouped,
    Fraction,
    /// A number with an exponent, NaN or an infinity.
    Float,
    /// An integer, or a list or an address: `101,102,103`, `10.100.200.100`.
    DoubtfulInteger,
    /// A float, or a name: `2310009E13`, `Nan`.
    DoubtfulFloat,
    Date,
    Timestamp,
    /// A timestamp that gave its offset from UTC.
    Instant,
    /// A date such as `01/02/03`, in which any part may be the year, or one in the wrong format.
    UnclearDate,
    /// Digits that would lose something as a value: a zero or `+` in front, or their precision.
    Code,
    Text,
}

#[derive(Clone, PartialEq)]
pub(in crate::files) struct ParsedField<'t> {
    pub kind: FieldKind,
    /// A boolean or a number, as a cast reads it.
    pub plain: Cow<'t, str>,
    /// A date or a timestamp, in nanoseconds since 1970.
    pub nanos: i128,
}

impl<'t> ParsedField<'t> {
    pub fn new(kind: FieldKind, plain: impl Into<Cow<'t, str>>) -> Self {
        Self { kind, plain: plain.into(), nanos: 0 }
    }

    /// Whether this value, in a column of its own kind, would be written as `text` again.
    pub fn is_written_as(&self, text: &str) -> bool {
        match self.kind {
            FieldKind::Boolean | FieldKind::Integer => text == self.plain && text != "-0",
            FieldKind::Fraction => {
                text.parse().is_ok_and(|float: f64| format!("{float:?}") == text)
            }
            FieldKind::Date => text.parse().is_ok_and(|date: NaiveDate| date.to_string() == text),
            _ => false,
        }
    }
}

const YEAR_FIRST: [&str; 3] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"];
const YEAR_LAST: [&str; 5] = ["%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%B %d, %Y", "%B %d %Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const TIMES: [&str; 6] =
    ["%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f %#z", "%H:%M %#z", "%I:%M:%S%.f %p", "%I:%M %p"];
/// What may stand between thousands.
const GROUP_MARKS: [char; 7] = ['.', ',', ' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// Which of [`Spelling::both`] is meant. It indexes any pair that has an item for each.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    /// A decimal point, and the month first.
    Point,
    /// A decimal comma, and the day first.
    Comma,
}

impl<T> Index<Convention> for [T] {
    type Output = T;

    #[inline(always)]
    fn index(&self, convention: Convention) -> &T {
        &self[convention as usize]
    }
}

/// One way to write numbers and dates.
pub(in crate::files) struct Spelling {
    pub(super) decimal: char,
    is_day_first: bool,
    /// Whether the options give the decimal mark.
    is_decimal_given: bool,
    date_format: Option<String>,
    /// Whether that format writes what could be a number.
    pub(super) has_numeric_dates: bool,
    /// Each format, and whether the options rule it out.
    dates: Vec<(Vec<Item<'static>>, bool)>,
    times: [Vec<Item<'static>>; TIMES.len()],
}

impl Spelling {
    /// The two that a column is tried in: a decimal point and the month first, and a decimal comma
    /// and the day first. They agree in what the options settle.
    pub fn both(options: &CsvOptions) -> [Self; 2] {
        let compile = |format| StrftimeItems::new(format).map(Item::to_owned).collect();
        let (given, mut sample) = (options.date_format.as_deref(), String::new());
        let has_numeric_dates = given.is_some_and(|format| {
            NaiveDate::default().format(format).write_to(&mut sample).is_ok()
                && Number::read(sample.trim()).is_some()
        });
        [('.', MONTH_FIRST), (',', DAY_FIRST)].map(|(decimal, order)| {
            let clear = given.into_iter().chain(YEAR_FIRST).chain(YEAR_LAST);
            let mut dates: Vec<_> = clear.map(|format| (compile(format), false)).collect();
            let orders = if given.is_some() { &[MONTH_FIRST, DAY_FIRST][..] } else { &[order] };
            dates.extend(orders.iter().flatten().map(|format| (compile(format), given.is_some())));
            Self {
                decimal: options.decimal.unwrap_or(decimal),
                is_day_first: order == DAY_FIRST,
                is_decimal_given: options.decimal.is_some(),
                date_format: options.date_format.clone(),
                has_numeric_dates,
                dates,
                times: TIMES.map(compile),
            }
        })
    }

    pub(super) fn has_date_format(&self) -> bool {
        self.date_format.is_some()
    }

    /// [`read`](Self::read) for the usual dates and timestamps.
    #[inline]
    pub(super) fn quick_moment(&self, text: &str) -> Option<(FieldKind, i64)> {
        self.date_format.is_none().then(|| quick::moment(text, self.is_day_first))?
    }

    /// A text that is known to be a number, as a cast reads it.
    pub(super) fn plain<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() | b"+-.".contains(&byte);
        match self.decimal == '.' && text.bytes().all(is_plain) {
            true => text.into(),
            false => self.read(text).plain,
        }
    }

    /// Reads text in both spellings. Without one of these marks, they cannot differ.
    pub fn read_both<'t>([first, second]: &[Self; 2], text: &'t str) -> [ParsedField<'t>; 2] {
        let value = first.read(text);
        let may_differ = text.bytes().any(|byte| matches!(byte, b'.' | b',' | b'/' | b'-'));
        let other = if may_differ { second.read(text) } else { value.clone() };
        [value, other]
    }

    /// Reads text that has no spaces around it.
    pub fn read<'t>(&self, text: &'t str) -> ParsedField<'t> {
        let value = if text.len() > LONGEST {
            None
        } else if text.bytes().any(|byte| byte.is_ascii_digit()) {
            // Most text is spared the formats.
            let moment = || {
                (self.has_date_format() || quick::may_be_date(text)).then(|| self.moment(text))?
            };
            self.number(text).filter(|_| !self.is_given_date(text)).or_else(moment)
        } else if text.parse::<f64>().is_ok() {
            let is_usual = ["NaN", "nan", "Inf", "inf"].contains(&text.trim_start_matches('-'));
            Some(ParsedField::new(self.unless_doubtful(FieldKind::Float, !is_usual), text))
        } else {
            let word = ["true", "false"].into_iter().find(|word| text.eq_ignore_ascii_case(word));
            word.map(|word| ParsedField::new(FieldKind::Boolean, word))
        };
        value.unwrap_or(ParsedField::new(FieldKind::Text, ""))
    }

    /// Options that say how numbers are written leave no doubt.
    fn unless_doubtful(&self, kind: FieldKind, is_doubtful: bool) -> FieldKind {
        match kind {
            _ if !is_doubtful || self.is_decimal_given => kind,
            FieldKind::Float => FieldKind::DoubtfulFloat,
            _ => FieldKind::DoubtfulInteger,
        }
    }

    /// The options' format goes before numbers: `%Y%m%d`.
    fn is_given_date(&self, text: &str) -> bool {
        self.date_format.as_deref().is_some_and(|format| {
            let mut written = String::new();
            NaiveDate::parse_from_str(text, format).is_ok_and(|date| {
                date.format(format).write_to(&mut written).is_ok() && written == text
            })
        })
    }

    fn number<'t>(&self, text: &'t str) -> Option<ParsedField<'t>> {
        let unsigned = text.strip_prefix(['-', '−', '+']).unwrap_or(text);
        unsigned.chars().next().filter(|first| first.is_ascii_digit() || *first == self.decimal)?;
        let (whole, rest) =
            unsigned.split_at(unsigned.find([self.decimal, 'e', 'E']).unwrap_or(unsigned.len()));
        let digits = ungrouped(whole)?;
        let is_grouped = digits.len() < whole.len();
        let plain: Cow<str> = if is_grouped || rest.starts_with(',') || text.starts_with('−') {
            let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
            format!("{sign}{digits}{}", rest.replacen(self.decimal, ".", 1)).into()
        } else {
            text.into()
        };
        let is_whole = |plain: &str| plain.parse::<i64>().is_ok() && !text.starts_with('+');
        let kind = match rest {
            "" if !is_whole(&plain) => FieldKind::Code,
            _ if !rest.is_empty() && !plain.parse::<f64>().ok()?.is_finite() => FieldKind::Code,
            _ if digits.len() > 1 && digits.starts_with('0') => FieldKind::Code,
            "" if is_grouped => {
                let is_list = digits.len() % 3 == 0 && digits.len() > 6;
                self.unless_doubtful(
                    FieldKind::Grouped,
                    is_list || text.parse::<Ipv4Addr>().is_ok(),
                )
            }
            "" => FieldKind::Integer,
            // Programs write an exponent with a sign, or after a fraction.
            _ if rest.contains(['e', 'E']) => {
                self.unless_doubtful(FieldKind::Float, !rest.contains([self.decimal, '+', '-']))
            }
            _ => FieldKind::Fraction,
        };
        Some(ParsedField::new(kind, plain))
    }

    pub(super) fn moment(&self, text: &str) -> Option<ParsedField<'static>> {
        self.dates.iter().find_map(|(format, is_ruled_out)| {
            let mut parsed = Parsed::new();
            let rest = parse_and_remainder(&mut parsed, text, format.iter()).ok()?;
            let date = parsed.to_naive_date().ok()?;
            if !rest.is_empty() {
                parsed = self.time(&parsed, rest.strip_prefix([' ', 'T'])?)?;
            }
            // `%Y` reads any number of digits.
            let is_short = date.year() < 1000 && !text.contains(&format!("{:04}", date.year()));
            if is_short || *is_ruled_out {
                // Not the likes of version 1.2.10.
                let is_date = text.contains('/') || text.len() >= 8;
                return is_date.then_some(ParsedField::new(FieldKind::UnclearDate, ""));
            }
            let time = parsed.hour_mod_12().map(|_| parsed.to_naive_time()).transpose().ok()?;
            let places = rest.rsplit('.').next()?.bytes().take_while(u8::is_ascii_digit).count();
            let kind = match (time, parsed.offset()) {
                // No timestamp holds a leap second.
                _ if places > 9 || parsed.second() == Some(60) => FieldKind::Code,
                (None, _) => FieldKind::Date,
                (_, None) => FieldKind::Timestamp,
                (_, Some(_)) => FieldKind::Instant,
            };
            let local = date.and_time(time.unwrap_or(NaiveTime::MIN)).and_utc().timestamp();
            let seconds = i128::from(local) - i128::from(parsed.offset().unwrap_or(0));
            let nanos = seconds * 1_000_000_000 + i128::from(parsed.nanosecond().unwrap_or(0));
            Some(ParsedField { nanos, ..ParsedField::new(kind, "") })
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

/// The digits of a number's whole part, if it has only digits or well-formed thousands.
fn ungrouped(whole: &str) -> Option<Cow<'_, str>> {
    let are_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    if are_digits(whole) {
        return Some(whole.into());
    }
    let mut groups = whole.split(GROUP_MARKS);
    let first = groups.next()?;
    let is_sound = matches!(first.as_bytes(), [b'1'..=b'9', ..] if first.len() <= 3)
        && are_digits(first)
        && groups.all(|group| group.len() == 3 && are_digits(group));
    is_sound.then(|| whole.chars().filter(char::is_ascii_digit).collect())
}
