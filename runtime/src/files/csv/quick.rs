//! Short cuts for the values that programs write: plain numbers, dates in digits, and words.
//!
//! [`Spelling::read`] tries many spellings, and is the rule. Each function here declines, or agrees
//! with it.

use chrono::{Datelike, NaiveDate};

use super::value::{FieldKind, LONGEST, Spelling};

/// Digits, perhaps with a `-` before them and a point or a comma among them.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub is_negative: bool,
    /// The digits without the mark, if there are at most 19.
    pub mantissa: u64,
    /// How many digits stand before the mark, and after it.
    pub digits: [usize; 2],
    pub mark: Option<u8>,
}

impl Number {
    #[inline(always)]
    pub fn read(word: &str) -> Option<Self> {
        let unsigned = word.as_bytes().strip_prefix(b"-").unwrap_or(word.as_bytes());
        let (is_negative, mut rest, mut mantissa) = (unsigned.len() < word.len(), unsigned, 0);
        let whole = digits(&mut rest, &mut mantissa);
        let (mark, scale) = match rest {
            [] if whole > 0 => (None, 0),
            [mark @ (b'.' | b','), after @ ..] if whole > 0 && !after.is_empty() => {
                rest = after;
                (Some(*mark), digits(&mut rest, &mut mantissa))
            }
            _ => return None,
        };
        rest.is_empty().then_some(Self { is_negative, mantissa, digits: [whole, scale], mark })
    }

    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let fits = self.mark.is_none() && self.digits[0] <= 19;
        let magnitude = i64::try_from(self.mantissa).ok().filter(|_| fits)?;
        Some(if self.is_negative { -magnitude } else { magnitude })
    }

    /// Both the digits and the power of ten are exact as floats, so their quotient is the nearest.
    #[inline(always)]
    pub fn float(self, decimal: char) -> Option<f64> {
        const POWERS: [f64; 15] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
        let [whole, scale] = self.digits;
        (whole + scale <= POWERS.len() && self.mark.is_none_or(|mark| char::from(mark) == decimal))
            .then(|| self.mantissa as f64 / POWERS[scale])
            .map(|magnitude| if self.is_negative { -magnitude } else { magnitude })
    }
}

/// Takes the digits off the front of `rest`, appends them to `number`, and counts them.
#[inline(always)]
fn digits(rest: &mut &[u8], number: &mut u64) -> usize {
    let length = rest.len();
    while let [digit @ b'0'..=b'9', after @ ..] = rest {
        *number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        *rest = after;
    }
    length - rest.len()
}

/// A date in digits, perhaps with a time and an offset, in nanoseconds since 1970.
#[inline]
pub(super) fn moment(word: &str, is_day_first: bool) -> Option<(FieldKind, i64)> {
    /// The days from the year 1 to 1970.
    const EPOCH: i32 = 719_163;
    const BILLION: i64 = 1_000_000_000;

    let mut rest = word.as_bytes();
    let part = |rest: &mut &[u8]| {
        let mut number = 0;
        (digits(rest, &mut number), number as u32)
    };
    let after = |rest: &mut &[u8], mark: u8| {
        *rest = rest.strip_prefix(&[mark])?;
        Some(part(rest))
    };
    let first = part(&mut rest);
    let mark = *rest.first().filter(|mark| matches!(mark, b'-' | b'/' | b'.'))?;
    let (year, month, day) = match (first, after(&mut rest, mark)?, after(&mut rest, mark)?) {
        ((4, year), (1..=2, month), (1..=2, day)) => (year, month, day),
        ((1..=2, a), (1..=2, b), (4, year)) if is_day_first || mark == b'.' => (year, b, a),
        ((1..=2, a), (1..=2, b), (4, year)) => (year, a, b),
        _ => return None,
    };
    // Nanoseconds hold these years.
    let year = Some(year as i32).filter(|year| (1678..=2261).contains(year))?;
    let days = NaiveDate::from_ymd_opt(year, month, day)?.num_days_from_ce() - EPOCH;
    let midnight = i64::from(days) * 86_400 * BILLION;
    let Some(&mark @ (b' ' | b'T')) = rest.first() else {
        return rest.is_empty().then_some((FieldKind::Date, midnight));
    };

    let below =
        |(count, number), bound| (count == 2 && number < bound).then_some(i64::from(number));
    let clock = |rest: &mut &[u8], mark| {
        Some(below(after(rest, mark)?, 24)? * 3600 + below(after(rest, b':')?, 60)? * 60)
    };
    let mut nanos = midnight + clock(&mut rest, mark)? * BILLION;
    if let Some(seconds) = after(&mut rest, b':') {
        nanos += below(seconds, 60)? * BILLION;
        match after(&mut rest, b'.') {
            Some((count @ 1..=9, part)) => nanos += i64::from(part) * 10_i64.pow(9 - count as u32),
            Some(_) => return None,
            None => {}
        }
    }
    let (sign, offset) = match *rest {
        [] => return Some((FieldKind::Timestamp, nanos)),
        [b'Z'] => (b'+', 0),
        [sign @ (b'+' | b'-'), _, _] => (sign, below(after(&mut rest, sign)?, 24)? * 3600),
        [sign @ (b'+' | b'-'), _, _, _, _, _] => (sign, clock(&mut rest, sign)?),
        _ => return None,
    };
    Some((FieldKind::Instant, nanos - if sign == b'-' { -offset } else { offset } * BILLION))
}

/// A number below [`ValueClass::COUNT`]. Values of one class are alike in all that type inference notes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ValueClass(pub usize);

impl ValueClass {
    pub const COUNT: usize = 1 << 13;
    /// Classes below this are not numbers, which have a digit before any mark.
    const FIRST_NUMBER: usize = 1 << 8;
    const TEXT: Self = Self(0);
    const BOOLEAN: Self = Self(1);
    const FIRST_MOMENT: usize = 1 << 7;
    /// For text that its quotes mark as such.
    const MARKED: Self = Self(2);

    /// A long number has none if it might be the first that a `DOUBLE` does not hold, which it cannot
    /// be once the column `is_lossy`.
    #[inline(always)]
    pub fn of(word: &str, is_marked: bool, spelling: &Spelling, is_lossy: bool) -> Option<Self> {
        if is_marked {
            return is_text(word, spelling).then_some(Self::MARKED);
        }
        if let Some(number) = Number::read(word) {
            return Self::of_number(word, number, is_lossy).filter(|_| !spelling.has_numeric_dates);
        }
        if is_text(word, spelling) {
            return Some(Self::TEXT);
        }
        if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") {
            return Some(Self::BOOLEAN);
        }
        Self::of_moment(word).filter(|_| !spelling.has_date_format())
    }

    #[inline(always)]
    fn of_number(word: &str, number: Number, is_lossy: bool) -> Option<Self> {
        let ([whole, scale], unsigned) = (number.digits, &word[number.is_negative.into()..]);
        let is_comma = number.mark == Some(b',');
        if unsigned.len() > f64::DIGITS as usize {
            let fits = whole < 32 && scale < 32 && (scale > 0 || number.integer().is_some());
            if !fits || is_comma || !(is_lossy || is_shortest(unsigned)) {
                return None;
            }
        }
        Some(Self::of_digits(number.digits, is_comma, unsigned.starts_with('0')))
    }

    #[inline(always)]
    fn of_digits([whole, scale]: [usize; 2], is_comma: bool, has_zero: bool) -> Self {
        let flags = usize::from(is_comma) << 1 | usize::from(has_zero);
        Self(whole * Self::FIRST_NUMBER + (scale << 2 | flags))
    }

    /// The class of the first `length` of these bytes, if they are only digits and perhaps a point.
    /// All are tested at once, since a loop would end at a place that the CPU cannot foresee.
    #[inline(always)]
    pub fn of_short_number(bytes: &[u8; 16], length: usize) -> Option<Self> {
        const EACH: u128 = u128::MAX / 0xff;
        if !bytes[0].is_ascii_digit() || !(1..bytes.len()).contains(&length) {
            return None;
        }
        let values = u128::from_le_bytes(*bytes) ^ (EACH * u128::from(b'0'));
        // A byte's top bit is set if its value is above 9.
        let others = (((values & (EACH * 0x7f)) + EACH * 0x76) | values) & (EACH * 0x80);
        let others = others & ((1 << (8 * length)) - 1);
        let (whole, has_zero) = (others.trailing_zeros() as usize / 8, bytes[0] == b'0');
        if others == 0 {
            return Some(Self::of_digits([length, 0], false, has_zero));
        }
        (others & (others - 1) == 0 && whole + 1 < length && bytes[whole] == b'.')
            .then(|| Self::of_digits([whole, length - whole - 1], false, has_zero))
    }

    fn of_moment(word: &str) -> Option<Self> {
        let month_first = moment(word, false);
        let is_year_first = word.as_bytes().get(..4)?.iter().all(u8::is_ascii_digit);
        let day_first = if is_year_first { month_first } else { moment(word, true) };
        let (kind, nanos) = month_first.or(day_first)?;
        let facts = [
            kind == FieldKind::Date,
            kind == FieldKind::Instant,
            nanos % 1000 != 0,
            month_first.is_some(),
            day_first.is_some(),
            month_first == day_first,
        ];
        Some(Self(Self::FIRST_MOMENT + facts.iter().fold(0, |all, it| all << 1 | usize::from(*it))))
    }
}

/// Whether a number is just what a program writes for its nearest `DOUBLE`.
fn is_shortest(number: &str) -> bool {
    let mut buffer = ryu::Buffer::new();
    let shortest = buffer.format(number.parse::<f64>().unwrap_or_default());
    shortest == number || shortest.strip_suffix(".0") == Some(number)
}

/// Whether its start shows that a word is text in any spelling.
#[inline(always)]
fn is_text(word: &str, spelling: &Spelling) -> bool {
    let bytes = word.as_bytes();
    match bytes {
        _ if bytes.len() > LONGEST => true,
        _ if spelling.has_date_format() && bytes.iter().any(u8::is_ascii_digit) => false,
        // The last is how a minus sign starts.
        [] | [b'+' | b'-' | b'.' | b',' | 0xe2, ..] => false,
        [b'0'..=b'9', ..] => {
            let other = bytes.iter().find(|it| !it.is_ascii_digit() && !b".,' ".contains(it));
            other.is_some_and(|it| it.is_ascii() && it | 0x20 != b'e') && !may_be_date(word)
        }
        _ => !is_month(bytes) && !matches!(&start(bytes), b"nan" | b"inf" | b"tru" | b"fal"),
    }
}

/// Whether a word starts as a date does in any of the formats that need no option.
#[inline]
pub(super) fn may_be_date(word: &str) -> bool {
    fn after_digits(text: &str) -> (usize, &str) {
        let count = text.bytes().take_while(u8::is_ascii_digit).count();
        (count, &text[count..])
    }
    let (_, rest) = after_digits(word.trim_start_matches(['+', '-']));
    let Some(mark) = rest.chars().next().filter(|mark| ['-', '/', '.'].contains(mark)) else {
        return is_month(rest.trim_start().as_bytes());
    };
    match after_digits(rest[1..].trim_start()) {
        (0, name) => is_month(name.as_bytes()),
        // An address has a fourth part.
        (1..=2, rest) => {
            rest.strip_prefix(mark).is_some_and(|it| !after_digits(it).1.starts_with(mark))
        }
        _ => false,
    }
}

/// The first three letters, in lower case.
#[inline(always)]
fn start(bytes: &[u8]) -> [u8; 3] {
    bytes.first_chunk().map_or([0; 3], |letters: &[u8; 3]| letters.map(|letter| letter | 0x20))
}

#[inline(always)]
fn is_month(bytes: &[u8]) -> bool {
    matches!(
        &start(bytes),
        b"jan"
            | b"feb"
            | b"mar"
            | b"apr"
            | b"may"
            | b"jun"
            | b"jul"
            | b"aug"
            | b"sep"
            | b"oct"
            | b"nov"
            | b"dec"
    )
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::super::CsvOptions;
    use super::super::inference::notes_of;
    use super::*;

    fn word(random: &mut fastrand::Rng) -> String {
        const PATTERNS: [&str; 22] = [
            "#",
            "-#",
            "#.#",
            "-#,#",
            "0.#",
            "#.ddd",
            "L",
            "L.L",
            "d.L",
            "Y-n-n",
            "n/n/Y",
            "n.n.Y",
            "n-n-Y t",
            "Y/n/nTt.#",
            "Y-n-n tZ",
            "Y-n-nTt+h:h",
            "Y-n-n h:h-h",
            "n M Y",
            "M n, Y",
            "n-M-Y",
            "M",
            "#x#x#",
        ];
        const MARKS: [&str; 14] =
            ["-", "/", ".", ",", " ", "e", "'", "\u{a0}", "−", "+", ":", "- ", "x", ""];
        const WORDS: [&str; 8] = ["Jan", "march", "SEP", "nan", "Infinity", "true", "Falsely", "é"];
        let pattern = PATTERNS[random.usize(..PATTERNS.len())];
        let mut piece = |symbol| match if random.u8(..24) == 0 { 'x' } else { symbol } {
            '#' => random.u32(..).to_string().chars().take(random.usize(1..11)).collect(),
            'L' => (random.u64(..) >> random.u8(..14)).to_string(),
            'd' => random.u8(..10).to_string(),
            'Y' => random.u32(1600..2300).to_string(),
            'n' => format!("{:01$}", random.u8(..33) >> random.u8(..2), random.usize(1..3)),
            'h' => format!("{:02}", random.u8(..26)),
            't' => format!("{:02}:{:02}:{:02}", random.u8(..25), random.u8(..61), random.u8(..61)),
            'M' => WORDS[random.usize(..WORDS.len())].to_owned(),
            'x' => MARKS[random.usize(..MARKS.len())].to_owned(),
            other => other.to_string(),
        };
        pattern.chars().map(&mut piece).collect::<String>().trim().to_owned()
    }

    #[test]
    fn a_short_number_has_its_shape_whatever_follows_it() {
        let ([spelling, _], mut random) =
            (Spelling::both(&CsvOptions::default()), fastrand::Rng::with_seed(2));
        let found = (0..20_000).filter(|_| {
            let (word, next) = (word(&mut random), word(&mut random));
            let bytes = format!("{word}{next:16}").into_bytes();
            let class = ValueClass::of_short_number(bytes.first_chunk().unwrap(), word.len());
            assert!(
                class.is_none() || class == ValueClass::of(&word, false, &spelling, false),
                "{word}"
            );
            class.is_some()
        });
        assert!(found.count() > 1000);
    }

    #[test]
    fn short_cuts_agree_with_the_rule() {
        for date_format in [None, Some("%Y%m%d"), Some("%d/%m/%Y")] {
            let date_format = date_format.map(str::to_owned);
            let options = CsvOptions { date_format, ..CsvOptions::default() };
            let (spellings, mut random) = (Spelling::both(&options), fastrand::Rng::with_seed(1));
            let mut classes = HashMap::new();
            for word in std::iter::repeat_with(|| word(&mut random)).take(20_000) {
                for spelling in &spellings {
                    let (value, number) = (spelling.read(&word), Number::read(&word));
                    let is_date = spelling.moment(&word).is_some();
                    assert!(!is_date || may_be_date(&word) || spelling.has_date_format(), "{word}");
                    if let Some((kind, nanos)) = spelling.quick_moment(&word) {
                        assert_eq!((kind, nanos.into()), (value.kind, value.nanos), "{word}");
                    }
                    if value.kind == FieldKind::Integer || value.kind == FieldKind::Fraction {
                        let integer = number.and_then(Number::integer);
                        assert!(integer.is_none_or(|it| Ok(it) == value.plain.parse()), "{word}");
                        let float = number.and_then(|it| it.float(spelling.decimal));
                        assert!(float.is_none_or(|it| Ok(it) == value.plain.parse()), "{word}");
                    }
                }
                if let Some(ValueClass(class)) = ValueClass::of(&word, false, &spellings[0], false)
                {
                    let notes = notes_of(&word, &spellings);
                    let (first, known) =
                        classes.entry(class).or_insert((word.clone(), notes.clone()));
                    assert_eq!(*known, notes, "{first} and {word}");
                }
            }
            assert!(classes.len() > 1 && classes.keys().all(|class| *class < ValueClass::COUNT));
        }
    }
}
