//! The characters that divide a file's text.

use std::path::Path;

use csv_nose::{Dialect, Quote, Sniffer};

use super::options::CsvOptions;
use super::records;
use crate::LoadError;

pub(super) const USUAL_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

/// How much of a file its dialect is judged by.
pub(super) const SAMPLE_BYTES: usize = 1 << 18;

/// The delimiter that a first line such as `sep=;` declares, as it does for Excel.
pub(super) fn declared_delimiter(text: &str) -> Option<char> {
    let line = text.split(['\n', '\r']).next()?.trim_matches('"');
    let (key, value) = line.split_once('=')?;
    value.parse().ok().filter(|_| key.eq_ignore_ascii_case("sep"))
}

/// Takes the delimiter from csv-nose, which judges by the lines in `table`.
///
/// Its other findings would lose data: it sees no header over columns of text, takes a header that
/// starts with `#` for a comment, and takes a few apostrophes for quotes.
pub(super) fn find(
    path: &Path,
    table: &str,
    declared: Option<char>,
    options: &CsvOptions,
) -> Result<records::Dialect, LoadError> {
    // To csv-nose, a blank line is a ragged row that counts against the right delimiter.
    let lines = table[..table.floor_char_boundary(SAMPLE_BYTES)].split_inclusive(['\n', '\r']);
    let sample: String = lines.filter(|line| !line.trim().is_empty()).collect();
    let given = options.delimiter.or(declared);
    let found = given.is_none().then(|| Sniffer::new().sniff_bytes(sample.as_bytes()).ok());
    let found = found.flatten().map_or_else(Dialect::default, |found| found.dialect);
    // It splits a lone column of dates at '/', so an unusual delimiter must fit the header too.
    let found_delimiter = Some(char::from(found.delimiter))
        .filter(|c| USUAL_DELIMITERS.contains(c) || (c.is_ascii() && !found.flexible));
    let delimiter = given.or(found_delimiter).unwrap_or(',');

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
    let marks = [delimiter, quote, options.escape.unwrap_or(quote)];
    let is_unfit = |mark: &char| !mark.is_ascii() || "\n\r".contains(*mark);
    if marks[1..].contains(&delimiter) || marks[1..].contains(&' ') || marks.iter().any(is_unfit) {
        let cause = "the delimiter and the quote must differ, and be ASCII characters";
        return Err(LoadError::new(path, cause).settled_by(&["delimiter", "quote", "escape"]));
    }
    let [delimiter, quote, escape] = marks.map(|mark| mark as u8);
    Ok(records::Dialect { delimiter, quote, escape, is_guessed: given.is_none() })
}
