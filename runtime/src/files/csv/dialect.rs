//! A file's text, and the characters that divide it.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use csv_nose::{Dialect, Quote, Sniffer};
use encoding_rs::{Encoding, UTF_8};

use super::options::CsvOptions;
use super::records::Source;
use crate::LoadError;

pub(super) const USUAL_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// How much of a file its dialect is judged by.
const SAMPLE_BYTES: usize = 1 << 18;

pub(super) fn read_text(path: &Path, options: &CsvOptions) -> Result<String, LoadError> {
    let refuse = |cause: String| LoadError::new(path, cause).settled_by(&["encoding"]);
    let encoding = options.encoding.as_ref().map_or(Ok(UTF_8), |label| {
        Encoding::for_label(label.as_bytes())
            .ok_or_else(|| refuse(format!("unknown encoding {label:?}")))
    })?;
    let bytes = fs::read(path).map_err(|error| LoadError::new(path, error))?;
    decode(bytes, encoding).map_err(|tried| refuse(format!("it is not {} text", tried.name())))
}

/// Text that needs no decoding stays in its buffer, since a file may fill much of the memory.
fn decode(mut bytes: Vec<u8>, encoding: &'static Encoding) -> Result<String, &'static Encoding> {
    match encoding.decode(&bytes) {
        (_, tried, true) => Err(tried),
        (Cow::Owned(text), ..) => Ok(text),
        (Cow::Borrowed(text), tried, _) => {
            let byte_order_mark = bytes.len() - text.len();
            bytes.drain(..byte_order_mark);
            String::from_utf8(bytes).map_err(|_| tried)
        }
    }
}

/// Takes the delimiter from csv-nose, which judges by the lines in `table`.
///
/// Its other findings would lose data: it sees no header over columns of text, takes a header that
/// starts with `#` for a comment, and takes a few apostrophes for quotes.
pub(super) fn source<'a>(
    path: &'a Path,
    text: &'a str,
    table: &str,
    options: &CsvOptions,
) -> Result<Source<'a>, LoadError> {
    // To csv-nose, a blank line is a ragged row that counts against the right delimiter.
    let lines = table[..table.floor_char_boundary(SAMPLE_BYTES)].split_inclusive(['\n', '\r']);
    let sample: String = lines.filter(|line| !line.trim().is_empty()).collect();
    let found = match (options.delimiter, Sniffer::new().sniff_bytes(sample.as_bytes())) {
        (None, Ok(found)) => found.dialect,
        _ => Dialect::default(),
    };
    // It splits a lone column of dates at '/', so an unusual delimiter must fit the header too.
    let found_delimiter = Some(char::from(found.delimiter))
        .filter(|c| USUAL_DELIMITERS.contains(c) || (c.is_ascii() && !found.flexible));
    let delimiter = options.delimiter.or(found_delimiter).unwrap_or(',');

    if options.quote.is_none() && found.quote == Quote::Some(b'\'') {
        let is_enclosed =
            |field: &str| field.len() > 1 && field.starts_with('\'') && field.ends_with('\'');
        if let Some(field) = sample.split([delimiter, '\n', '\r']).find(|field| is_enclosed(field))
        {
            let cause = format!("the apostrophes in {field:.40} may be quotes or text");
            return Err(LoadError::new(path, cause).settled_by(&["quote"]));
        }
    }

    let quote = options.quote.unwrap_or('"');
    let byte = |character: char| match character.is_ascii() && !matches!(character, '\n' | '\r') {
        true if delimiter != quote => Ok(character as u8),
        _ => {
            let cause = "the delimiter and the quote must differ, and be ASCII characters";
            Err(LoadError::new(path, cause).settled_by(&["delimiter", "quote", "escape"]))
        }
    };
    let escape = options.escape.filter(|escape| *escape != quote).map(byte).transpose()?;
    Ok(Source { path, text, delimiter: byte(delimiter)?, quote: byte(quote)?, escape })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf_8_stays_in_its_buffer() {
        for file in ["città", "\u{feff}città"] {
            let bytes = Vec::from(file);
            let address = bytes.as_ptr();
            let text = decode(bytes, UTF_8).unwrap();
            assert_eq!((&*text, text.as_ptr()), ("città", address));
        }
    }
}
