//! Values from text, in the forms that a cast from `VARCHAR` takes.

use std::borrow::Cow;
use std::str::FromStr;

use arrow_buffer::IntervalMonthDayNano;

use super::DatePart;
use super::calendar::{DAY, Day, HOUR, MICROSECOND, MINUTE, SECOND};
use super::exact::divide_rounding;
use super::zone::Zone;

pub(super) fn boolean(text: &str) -> Option<bool> {
    let is_any = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = is_any(["true", "t", "yes", "y", "1"]);
    (is_true || is_any(["false", "f", "no", "n", "0"])).then_some(is_true)
}

pub(super) fn float<F: FromStr>(text: &str) -> Option<F> {
    bare_number(text)?.parse().ok()
}

/// An integer, which may also be hexadecimal or binary. A fraction is rounded.
pub(super) fn integer(text: &str) -> Option<i128> {
    let text = text.trim_ascii();
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', b'0'..=b'f', ..] => 16,
        [b'0', b'b' | b'B', b'0'..=b'f', ..] => 2,
        _ => return text.parse().ok().or_else(|| decimal(text, 0)),
    };
    i128::from_str_radix(&text[2..], radix).ok()
}

/// A number times ten to the power of `scale`, with halves rounded away from zero.
pub(super) fn decimal(text: &str, scale: u8) -> Option<i128> {
    let text = bare_number(text)?;
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i16>().ok()?),
        None => (&*text, 0),
    };
    let mut cursor = Cursor(mantissa);
    let sign = cursor.sign().unwrap_or(1);
    let whole = cursor.digits();
    let fraction = if cursor.skip(".") { cursor.digits() } else { "" };
    if !cursor.0.is_empty() || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut digits = whole.bytes().chain(fraction.bytes()).map(|digit| i128::from(digit - b'0'));
    let mut value = 0_i128;
    for _ in 0..kept {
        value = value.checked_mul(10)?.checked_add(digits.next().unwrap_or(0))?;
    }
    let rounds_up = kept >= 0 && digits.next() >= Some(5);
    Some(sign * value.checked_add(rounds_up.into())?)
}

/// A number without the spaces around it and the underscores between its digits.
fn bare_number(text: &str) -> Option<Cow<'_, str>> {
    let text = text.trim_ascii();
    if !text.contains('_') {
        return Some(text.into());
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let is_between =
        |at: usize| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    text.match_indices('_').all(|(at, _)| is_between(at)).then(|| text.replace('_', "").into())
}

/// A date and time as written, with its offset from UTC. Times are in nanoseconds.
pub(super) struct Moment {
    pub(super) day: i128,
    pub(super) time: i128,
    pub(super) offset: i128,
}

pub(super) fn moment(text: &str) -> Option<Moment> {
    let mut cursor = Cursor(text.trim_ascii());
    if cursor.0.eq_ignore_ascii_case("epoch") {
        return Some(Moment { day: 0, time: 0, offset: 0 });
    }
    let mut moment = Moment { day: cursor.date()?.number().into(), time: 0, offset: 0 };
    if cursor.skip("T") || cursor.skip_spaces() {
        moment.time = cursor.clock().filter(|time| *time <= DAY)?;
        cursor.skip_spaces();
        if let Some(offset) = cursor.offset() {
            moment.offset = offset;
        } else if cursor.0.starts_with(char::is_alphabetic) {
            moment.offset =
                Zone::named(cursor.take(|_| true))?.offset_of(moment.day * DAY + moment.time);
        }
    }
    cursor.0.is_empty().then_some(moment)
}

/// A time of day in nanoseconds, which may be that of a timestamp. An offset is ignored.
pub(super) fn time(text: &str) -> Option<i128> {
    let mut cursor = Cursor(text.trim_ascii());
    let Some(time) = cursor.clock() else { return Some(moment(text)?.time % DAY) };
    cursor.skip_spaces();
    cursor.offset();
    (cursor.0.is_empty() && time <= DAY).then_some(time)
}

/// Writes the bytes of ASCII text, in which `\xFF` stands for any byte.
pub(super) fn blob(text: &str, out: &mut Vec<u8>) -> Option<()> {
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        out.push(match byte {
            b'\\' if bytes.next()? == b'x' => nibble(bytes.next()?)? << 4 | nibble(bytes.next()?)?,
            b'\\' | 0x80.. => return None,
            plain => plain,
        });
    }
    Some(())
}

/// The value of a hexadecimal digit.
pub(crate) fn nibble(digit: u8) -> Option<u8> {
    /// A lookup, since a branch between digits and letters cannot be predicted.
    const VALUES: [u8; 256] = {
        let (mut values, mut byte) = ([u8::MAX; 256], 0);
        while byte < 256 {
            if let Some(value) = (byte as u8 as char).to_digit(16) {
                values[byte] = value as u8;
            }
            byte += 1;
        }
        values
    };
    Some(VALUES[usize::from(digit)]).filter(|value| *value < 16)
}

/// 32 hexadecimal digits, with any hyphens among them, and perhaps in braces.
pub(super) fn uuid(text: &str) -> Option<[u8; 16]> {
    let bare = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let mut digits = bare.bytes().filter(|byte| *byte != b'-');
    let value =
        (0..32).try_fold(0_u128, |all, _| Some(all << 4 | u128::from(nibble(digits.next()?)?)))?;
    digits.next().is_none().then(|| value.to_be_bytes())
}

/// An interval such as `1 year 2.5 days 03:00:00 ago`, to the microsecond. A number alone counts
/// seconds.
pub(super) fn interval(text: &str) -> Option<IntervalMonthDayNano> {
    let mut cursor = Cursor(text.trim_ascii());
    if cursor.skip("@") {
        cursor.skip_spaces();
    }
    let (mut months, mut days, mut time) = (0_i128, 0_i128, 0_i128);
    let length = cursor.0.len();
    loop {
        let is_first = cursor.0.len() == length;
        let sign = cursor.sign().unwrap_or(1);
        if cursor.0.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(':') {
            time += sign * cursor.clock()? / MICROSECOND * MICROSECOND;
        } else {
            let billionths = sign * (cursor.number(18)? * SECOND + cursor.fraction());
            cursor.skip_spaces();
            let (unit_months, unit_time) = match cursor.take(|c| c.is_ascii_alphabetic()) {
                "" if cursor.0.is_empty() && is_first => (0, SECOND),
                word => DatePart::named(word)?.length()?,
            };
            // As in DuckDB, a fraction of a year is rounded to months and one of a quarter to days.
            let (own_months, mut span) = (billionths * unit_months, 0);
            let spare_days = own_months % SECOND * 30;
            months += if unit_months < 12 {
                own_months / SECOND
            } else {
                divide_rounding(own_months, SECOND)
            };
            match (unit_months, unit_time) {
                (3, _) => days += divide_rounding(spare_days, SECOND),
                (1, _) => {
                    days += spare_days / SECOND;
                    span = spare_days % SECOND * DAY / SECOND;
                }
                (_, MICROSECOND) => span = billionths / SECOND * MICROSECOND,
                _ => span = billionths.checked_mul(unit_time)? / SECOND,
            }
            let whole_days = if unit_time >= DAY { span / DAY } else { 0 };
            days += whole_days;
            time = time.checked_add(span - whole_days * DAY)?;
        }
        cursor.skip_spaces();
        let sign = if cursor.0.eq_ignore_ascii_case("ago") { -1 } else { 1 };
        if sign < 0 || cursor.0.is_empty() {
            return Some(IntervalMonthDayNano::new(
                (sign * months).try_into().ok()?,
                (sign * days).try_into().ok()?,
                (sign * divide_rounding(time, MICROSECOND) * MICROSECOND).try_into().ok()?,
            ));
        }
    }
}

/// The elements of an array such as `[a, 'b, c', NULL]`. Where the text stops being one, the item is
/// `None`, and those after it mean nothing.
pub(super) fn string_array(text: &str) -> impl Iterator<Item = Option<Option<Cow<'_, str>>>> {
    let inner = text.trim_ascii().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let (mut cursor, mut is_first) = (Cursor(inner.unwrap_or_default().trim_ascii()), true);
    std::iter::from_fn(move || match inner {
        None => Some(None),
        Some(_) if cursor.0.is_empty() => None,
        Some(_) if std::mem::take(&mut is_first) || cursor.skip(",") => Some(cursor.element()),
        Some(_) => Some(None),
    })
}

/// The text that is still to be read.
pub(crate) struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    pub fn skip_spaces(&mut self) -> bool {
        !self.take(|c| c.is_ascii_whitespace()).is_empty()
    }

    pub fn take(&mut self, accept: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|c| !accept(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn digits(&mut self) -> &'a str {
        self.take(|c| c.is_ascii_digit())
    }

    fn sign(&mut self) -> Option<i128> {
        if self.skip("-") { Some(-1) } else { self.skip("+").then_some(1) }
    }

    /// An offset from UTC such as `Z`, `+02` or `-05:30`, in nanoseconds. Nothing else is consumed.
    pub fn offset(&mut self) -> Option<i128> {
        let mut rest = Self(self.0);
        let offset = match rest.sign() {
            Some(sign) => {
                let hours = rest.number(2)?;
                let minutes =
                    if rest.skip(":") { rest.number(2)? } else { rest.number(2).unwrap_or(0) };
                sign * (hours * HOUR + minutes * MINUTE)
            }
            None => (rest.skip("Z") && !rest.0.starts_with(char::is_alphabetic)).then_some(0)?,
        };
        *self = rest;
        Some(offset)
    }

    pub fn number(&mut self, most_digits: usize) -> Option<i128> {
        let length = self.0.bytes().take(most_digits).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.0.split_at(length);
        self.0 = rest;
        digits.parse().ok()
    }

    /// The billionths after a decimal point, if there is one.
    fn fraction(&mut self) -> i128 {
        let digits = if self.skip(".") { self.digits() } else { "" };
        let padded = digits.bytes().chain(std::iter::repeat(b'0')).take(9);
        padded.fold(0, |value, digit| value * 10 + i128::from(digit - b'0'))
    }

    fn date(&mut self) -> Option<Day> {
        let sign = if self.skip("-") { -1 } else { 1 };
        let year = sign * self.number(9)? as i64;
        let separator = ["-", "/", "\\", " "].into_iter().find(|separator| self.skip(separator))?;
        let month = self.number(2)?;
        let day = self.skip(separator).then(|| self.number(2))??;
        let year = if year > 0 && self.skip(" (BC)") { 1 - year } else { year };
        Day::from_fields(year, month as u32, day as u32)
    }

    fn clock(&mut self) -> Option<i128> {
        let sixtieths = |cursor: &mut Self| cursor.number(2).filter(|count| *count < 60);
        let hours = self.number(9)?;
        let minutes = self.skip(":").then(|| sixtieths(self))??;
        let rest = if self.skip(":") { sixtieths(self)? * SECOND + self.fraction() } else { 0 };
        Some(hours * HOUR + minutes * MINUTE + rest)
    }

    fn element(&mut self) -> Option<Option<Cow<'a, str>>> {
        self.skip_spaces();
        let element = if self.0.starts_with(['\'', '"']) {
            Some(self.quoted()?.into())
        } else {
            // A comma inside brackets belongs to an inner array.
            let depth = std::cell::Cell::new(0_usize);
            let bare = self.take(|c| {
                depth.set((depth.get() + usize::from(c == '[')).saturating_sub((c == ']').into()));
                c != ',' || depth.get() > 0
            });
            let bare = bare.trim_ascii();
            (!bare.eq_ignore_ascii_case("null")).then(|| bare.into())
        };
        self.skip_spaces();
        Some(element)
    }

    fn quoted(&mut self) -> Option<String> {
        let mut chars = self.0.chars();
        let quote = chars.next()?;
        let mut text = String::new();
        loop {
            match chars.next()? {
                '\\' => text.push(chars.next()?),
                c if c == quote => break,
                c => text.push(c),
            }
        }
        self.0 = chars.as_str();
        Some(text)
    }
}
