//! Splits text into records and fields.
//!
//! Arrow's CSV reader and the tokenizer beneath it forget which fields were quoted, and let a stray
//! quote swallow the rest of a file.
//!
//! Delimiters, quotes and line ends are found 64 bytes at a time, as bits of a word. A record is only
//! the bounds of its fields, so a column that nobody reads costs no more than that.

use std::borrow::Cow;

use memchr::memchr2;

/// The ASCII characters that divide a text.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub delimiter: u8,
    pub quote: u8,
    /// What stands before a quote inside quotes, which may be a quote too.
    pub escape: u8,
    /// Whether the delimiter was found by looking at the text.
    pub is_guessed: bool,
}

impl Dialect {
    #[inline]
    fn ends_field(self, byte: u8) -> bool {
        (byte == self.delimiter) | (byte == b'\n') | (byte == b'\r')
    }

    #[inline]
    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }

    /// Whether a quote that is not inside quotes has only spaces before it in its field.
    #[inline]
    pub fn opens(self, bytes: &[u8], quote: usize) -> bool {
        let before = bytes[..quote].iter().rfind(|byte| !self.is_padding(**byte));
        before.is_none_or(|byte| self.ends_field(*byte))
    }

    /// The first quote or escape. Most are so near that a call of `memchr2` would take longer.
    #[inline(always)]
    fn find_quote(self, bytes: &[u8]) -> Option<usize> {
        const EACH: u128 = u128::MAX / 0xff;
        let Some(near) = bytes.first_chunk().map(|near| u128::from_le_bytes(*near)) else {
            return bytes.iter().position(|byte| [self.quote, self.escape].contains(byte));
        };
        // The lowest bit that is set is in the first byte that is equal.
        let equal = |mark: u8| {
            let rest = near ^ (EACH * u128::from(mark));
            rest.wrapping_sub(EACH) & !rest & (EACH * 0x80)
        };
        match equal(self.quote) | equal(self.escape) {
            0 => memchr2(self.quote, self.escape, bytes),
            found => Some(found.trailing_zeros() as usize / 8),
        }
    }

    /// The end of the field that a quote opens, or else where it goes wrong.
    #[inline]
    pub fn quoted_end(self, bytes: &[u8], quote: usize) -> Result<usize, usize> {
        let mut next = quote + 1;
        loop {
            let at = next + self.find_quote(&bytes[next..]).ok_or(bytes.len())?;
            let (is_quote, rest) = (bytes[at] == self.quote, &bytes[at + 1..]);
            if rest.first().is_some_and(|second| !is_quote || *second == self.quote) {
                next = at + 2;
                continue;
            }
            let end = at + 1 + rest.iter().take_while(|byte| self.is_padding(**byte)).count();
            let is_closed = is_quote && bytes.get(end).is_none_or(|byte| self.ends_field(*byte));
            return if is_closed { Ok(end) } else { Err(end) };
        }
    }

    /// A bit for each delimiter, quote and line end among the first 64 bytes.
    #[inline]
    fn marks(self, bytes: &[u8]) -> u64 {
        /// Gathers the lowest bits of eight bytes in the highest byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let is_mark = |byte: u8| self.ends_field(byte) | (byte == self.quote);
        let Some(chunk) = bytes.first_chunk::<64>() else {
            return bytes.iter().rfold(0, |bits, byte| bits << 1 | u64::from(is_mark(*byte)));
        };
        // The compiler makes vector comparisons of this.
        let flags: [u8; 64] = std::array::from_fn(|at| u8::from(is_mark(chunk[at])));
        let words = flags.as_chunks::<8>().0.iter().map(|word| u64::from_le_bytes(*word));
        words.rfold(0, |bits, word| bits << 8 | word.wrapping_mul(GATHER) >> 56)
    }
}

/// Goes through the records of a text. An empty line has one empty field.
pub(super) struct Records<'a> {
    dialect: Dialect,
    bytes: &'a [u8],
    /// Where the next record starts.
    pub start: usize,
    /// The marks that are still to come among the 64 bytes from `base` on.
    marks: u64,
    base: usize,
}

/// The start of a field whose quotes do not match.
pub(super) struct StrayQuote(pub usize);

impl<'a> Records<'a> {
    pub fn new(dialect: Dialect, text: &'a str) -> Self {
        let bytes = text.as_bytes();
        Self { dialect, bytes, start: 0, marks: dialect.marks(bytes), base: 0 }
    }

    /// Appends the [bounds](Record) of the next record, and says whether there is one.
    #[inline]
    pub fn next(&mut self, bounds: &mut Vec<u32>) -> Result<bool, StrayQuote> {
        let Self { dialect, bytes, start, mut marks, mut base } = *self;
        if start >= bytes.len() {
            return Ok(false);
        }
        bounds.push(start as u32);
        let end = loop {
            if marks == 0 {
                base += 64;
                let Some(rest) = bytes.get(base..) else { break bytes.len() };
                marks = dialect.marks(rest);
                continue;
            }
            let at = base + marks.trailing_zeros() as usize;
            marks &= marks - 1;
            if bytes[at] == dialect.delimiter {
                bounds.push(at as u32 + 1);
            } else if bytes[at] != dialect.quote {
                // The LF of a CRLF is left over from the last record.
                if at >= start {
                    break at;
                }
            } else if dialect.opens(bytes, at) {
                let end = dialect.quoted_end(bytes, at).map_err(|_| StrayQuote(at))?;
                if end - base < 64 {
                    marks &= u64::MAX << (end - base);
                } else {
                    (base, marks) = (end, dialect.marks(&bytes[end..]));
                }
            }
        };
        bounds.push(end as u32 + 1);
        let start = bytes.len().min(end + 1 + usize::from(bytes[end..].starts_with(b"\r\n")));
        (self.start, self.marks, self.base) = (start, marks, base);
        Ok(true)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub text: &'a str,
    /// Where each field starts, and where one more would.
    pub bounds: &'a [u32],
    pub quote: u8,
}

impl<'a> Record<'a> {
    pub fn start(&self) -> usize {
        self.bounds[0] as usize
    }

    pub fn width(&self) -> usize {
        self.bounds.len() - 1
    }

    /// Past the last field, it is an empty one.
    #[inline(always)]
    pub fn field(&self, position: usize) -> Field<'a> {
        let Some(&[start, next]) = self.bounds.get(position..position + 2) else {
            return Field::default();
        };
        let bare = &self.text[start as usize..next as usize - 1];
        let trimmed = match *bare.as_bytes() {
            [first, ..] if first != self.quote && first != b' ' => "",
            [b' ', ..] | [.., b' '] => bare.trim_matches(' '),
            _ => bare,
        };
        match trimmed.as_bytes().first() == Some(&self.quote) {
            true => Field { raw: &trimmed[1..trimmed.len() - 1], is_quoted: true },
            false => Field { raw: bare, is_quoted: false },
        }
    }

    /// The bytes from a field's start on, and how many are its own.
    #[inline(always)]
    pub fn window<const N: usize>(&self, position: usize) -> Option<(&'a [u8; N], usize)> {
        let &[start, next] = self.bounds.get(position..)?.first_chunk()?;
        let bytes = self.text.as_bytes().get(start as usize..)?.first_chunk()?;
        Some((bytes, (next - start - 1) as usize))
    }

    pub fn fields(self) -> impl Iterator<Item = Field<'a>> + Clone {
        (0..self.width()).map(move |position| self.field(position))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Field<'a> {
    /// The text as the file has it, with its escapes but without its quotes.
    pub raw: &'a str,
    pub is_quoted: bool,
}

impl<'a> Field<'a> {
    /// The raw text without the spaces around it.
    #[inline(always)]
    pub fn word(&self) -> &'a str {
        match self.raw.as_bytes() {
            [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => self.raw,
            _ => self.raw.trim(),
        }
    }

    #[inline]
    pub fn text(&self, dialect: Dialect) -> Cow<'a, str> {
        if !self.is_quoted || dialect.find_quote(self.raw.as_bytes()).is_none() {
            return self.raw.into();
        }
        let (mut rest, marks) = (self.raw.chars(), [dialect.quote, dialect.escape].map(char::from));
        let unescaped =
            || rest.next().and_then(|c| if marks.contains(&c) { rest.next() } else { Some(c) });
        std::iter::from_fn(unescaped).collect()
    }
}

pub(super) fn are_blank<'a>(fields: impl IntoIterator<Item = Field<'a>>) -> bool {
    fields.into_iter().all(|field| field.word().is_empty())
}
