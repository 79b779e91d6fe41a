//! Exact numbers, dates, times, intervals and UUIDs as text, with no allocation and none of `fmt`'s
//! machinery, which would take ten times as long.

use arrow_buffer::IntervalMonthDayNano;
use arrow_schema::DataType;

use super::calendar::{self, DAY, SECOND};

/// The two digits of each number below 100.
const PAIRS: [[u8; 2]; 100] = {
    let (mut pairs, mut at) = ([[0; 2]; 100], 0);
    while at < 100 {
        pairs[at] = [b'0' + at as u8 / 10, b'0' + at as u8 % 10];
        at += 1;
    }
    pairs
};

/// No value's text is longer.
pub(crate) const CAPACITY: usize = 80;

/// The ASCII text of one value. It is written where it will stay: a copy would wait for each byte.
pub(crate) struct ShortText<'a> {
    bytes: &'a mut [u8; CAPACITY],
    len: usize,
}

impl ShortText<'_> {
    /// Writes over the start of `bytes`, and gives the length.
    #[inline]
    pub fn write(bytes: &mut [u8; CAPACITY], write: impl FnOnce(&mut ShortText)) -> usize {
        let mut text = ShortText { bytes, len: 0 };
        write(&mut text);
        text.len
    }

    /// The text that `write` makes.
    pub fn string(write: impl FnOnce(&mut ShortText)) -> String {
        let mut bytes = [0; CAPACITY];
        let len = Self::write(&mut bytes, write);
        String::from_utf8_lossy(&bytes[..len]).into_owned()
    }

    /// An integer, a decimal, a date or a timestamp.
    #[inline]
    pub fn integer_like(&mut self, value: i128, data_type: &DataType) {
        match *data_type {
            DataType::Date32 => self.date(value as i64),
            DataType::Timestamp(_, ref zone) => {
                let (ticks, tick) = (value as i64, calendar::tick(data_type) as i64);
                let ticks_in_day = DAY as i64 / tick;
                self.date(ticks.div_euclid(ticks_in_day));
                self.push(b" ");
                let nanoseconds = ticks.rem_euclid(ticks_in_day) * tick;
                self.clock(nanoseconds / SECOND as i64, nanoseconds % SECOND as i64);
                if zone.is_some() {
                    self.push(b"+00");
                }
            }
            _ => {
                self.sign(value);
                let DataType::Decimal128(precision, scale @ 1..) = *data_type else {
                    return self.wide_number(value.unsigned_abs(), 1);
                };
                let scale = scale as usize;
                self.wide_number(value.unsigned_abs(), usize::from(precision).min(scale + 1));
                let point = self.len - scale;
                self.bytes.copy_within(point..self.len, point + 1);
                (self.bytes[point], self.len) = (b'.', self.len + 1);
            }
        }
    }

    pub fn uuid(&mut self, bytes: &[u8]) {
        for (at, byte) in bytes.iter().enumerate() {
            if matches!(at, 4 | 6 | 8 | 10) {
                self.push(b"-");
            }
            self.push(&[byte >> 4, byte & 15].map(|it| b"0123456789abcdef"[usize::from(it)]));
        }
    }

    pub fn interval(&mut self, value: IntervalMonthDayNano) {
        let counts =
            [(value.months / 12, " year"), (value.months % 12, " month"), (value.days, " day")];
        for (count, unit) in counts.into_iter().filter(|(count, _)| *count != 0) {
            self.sign(count.into());
            self.number(count.unsigned_abs().into(), 1);
            self.push(unit.as_bytes());
            self.push(if count.unsigned_abs() == 1 { b" " } else { b"s " });
        }
        match value.nanoseconds {
            0 if self.len > 0 => self.len -= 1,
            time => self.signed_clock(time.into()),
        }
    }

    /// A time that may be negative, or longer than a day.
    pub fn signed_clock(&mut self, nanoseconds: i128) {
        self.sign(nanoseconds);
        let size = nanoseconds.abs();
        if let Ok(size) = i64::try_from(size) {
            return self.clock(size / SECOND as i64, size % SECOND as i64);
        }
        self.clock((size / SECOND).try_into().unwrap_or(i64::MAX), (size % SECOND) as i64);
    }

    #[inline]
    fn sign(&mut self, value: i128) {
        self.bytes[self.len] = b'-';
        self.len += usize::from(value < 0);
    }

    #[inline]
    fn date(&mut self, days: i64) {
        let (year, month, day) = calendar::fields(days);
        let ([m0, m1], [d0, d1]) = (PAIRS[month as usize], PAIRS[day as usize]);
        match year {
            1..10_000 => {
                self.push([PAIRS[year as usize / 100], PAIRS[year as usize % 100]].as_flattened())
            }
            _ => self.number(year.max(1 - year) as u64, 4),
        }
        self.push(&[b'-', m0, m1, b'-', d0, d1]);
        if year <= 0 {
            self.push(b" (BC)");
        }
    }

    #[inline]
    fn clock(&mut self, seconds: i64, nanoseconds: i64) {
        let ([m0, m1], [s0, s1]) =
            (PAIRS[(seconds as u64 / 60 % 60) as usize], PAIRS[(seconds as u64 % 60) as usize]);
        match PAIRS.get(seconds as usize / 3600) {
            Some(hours) => self.push(hours),
            None => self.number(seconds as u64 / 3600, 2),
        }
        self.push(&[b':', m0, m1, b':', s0, s1]);
        if nanoseconds != 0 {
            self.push(b".");
            match nanoseconds % 1000 {
                0 => self.number(nanoseconds as u64 / 1000, 6),
                _ => self.number(nanoseconds as u64, 9),
            }
            while self.bytes[self.len - 1] == b'0' {
                self.len -= 1;
            }
        }
    }

    #[inline]
    fn wide_number(&mut self, value: u128, width: usize) {
        const LOW_DIGITS: u32 = 19;
        match u64::try_from(value) {
            Ok(value) => self.number(value, width),
            Err(_) => {
                let unit = 10_u128.pow(LOW_DIGITS);
                self.number((value / unit) as u64, width.saturating_sub(LOW_DIGITS as usize));
                self.number((value % unit) as u64, LOW_DIGITS as usize);
            }
        }
    }

    /// At least `width` digits.
    #[inline(always)]
    pub fn number(&mut self, mut value: u64, width: usize) {
        let fits = 10_u64.checked_pow(width as u32).is_none_or(|limit| value < limit);
        let count = if fits { width } else { value.ilog10() as usize + 1 };
        let (first, pairs) = self.bytes[self.len..][..count].as_rchunks_mut::<2>();
        for pair in pairs.iter_mut().rev() {
            (*pair, value) = (PAIRS[(value % 100) as usize], value / 100);
        }
        first.iter_mut().for_each(|digit| *digit = b'0' + (value % 10) as u8);
        self.len += count;
    }

    #[inline(always)]
    fn push(&mut self, text: &[u8]) {
        self.bytes[self.len..][..text.len()].copy_from_slice(text);
        self.len += text.len();
    }
}
