//! Finds the table in a file: its header, and its rows.

use std::ops::Range;
use std::path::Path;

use super::dialect::{self, USUAL_DELIMITERS};
use super::options::CsvOptions;
use super::records::{Field, Source, line_starts};
use crate::LoadError;
use crate::files::chunk::BATCH_ROWS;

/// How many records from the top a header is looked for.
pub(super) const MOST_TITLES: usize = 20;

pub(super) struct Sheet<'a> {
    pub source: Source<'a>,
    /// Where the header starts.
    pub start: usize,
    /// Where a title starts that could be a header too: one word, right above the header.
    pub word_above: Option<usize>,
    /// Whether the header quotes every field, so that a row of `""` may be an empty row.
    is_header_quoted: bool,
    /// The header's fields, or empty names if there is none.
    header: Vec<String>,
    pub columns: Vec<Column>,
    pub stretches: Vec<Stretch>,
    /// Whether some field has no quotes, so that `""` says something else than an empty field.
    pub quotes_matter: bool,
    /// Whether the header has spaces after its delimiters, so that the rows' spaces are padding.
    pub is_padded: bool,
}

pub(super) struct Column {
    pub name: String,
    pub position: usize,
}

/// Up to a batch of rows.
pub(super) struct Stretch {
    pub bytes: Range<usize>,
    pub rows: usize,
}

impl<'a> Sheet<'a> {
    pub fn find(path: &'a Path, text: &'a str, options: &CsvOptions) -> Result<Self, LoadError> {
        let end = match options.footer {
            Some(lines @ 1..) => line_starts(text.trim_end()).nth_back(lines - 1).unwrap_or(0),
            _ => text.len(),
        };
        let start = line_starts(text).nth(options.skip.unwrap_or(0)).unwrap_or(end).min(end);
        let source = dialect::source(path, text, &text[start..end], options)?;

        let has_header = options.header != Some(false);
        let (titles, Row { bytes, fields }) = first_rows(&source, start..end, options)?;
        if fields.iter().any(|field| field.text.contains('\0')) {
            let error = source.error(bytes.start, "it has NUL characters, as UTF-16 text would");
            return Err(error.settled_by(&["encoding"]));
        }
        let is_padded = fields.len() > 1 && fields[1..].iter().all(|f| f.text.starts_with(' '));
        let name = |field: &Field| if has_header { field.text.trim() } else { "" }.to_owned();
        let is_word = |title: &Row| !title.fields[0].text.trim().contains(' ');
        let mut sheet = Self {
            word_above: match &titles[..] {
                [title] if title.bytes.end == bytes.start && is_word(title) => {
                    Some(title.bytes.start)
                }
                _ => None,
            },
            is_header_quoted: fields.iter().all(|field| field.is_quoted),
            header: fields.iter().map(name).collect(),
            source,
            start: bytes.start,

            columns: Vec::new(),
            stretches: Vec::new(),
            quotes_matter: false,
            is_padded,
        };
        let is_filled =
            sheet.divide(if has_header { bytes.end } else { bytes.start }..end, options)?;
        sheet.name_columns(&is_filled, options)?;
        Ok(sheet)
    }

    /// Calls `visit` with the bytes and the fields of each row in `bytes`.
    pub fn for_each_row(
        &self,
        bytes: Range<usize>,
        mut visit: impl FnMut(Range<usize>, &[Field]) -> Result<(), LoadError>,
    ) -> Result<(), LoadError> {
        let width = self.header.len();
        let last_named = self.header.iter().rposition(|name| !name.is_empty());
        let (mut records, mut fields) = (self.source.records(bytes), Vec::new());
        while let Some(bytes) = records.read(&mut fields)? {
            // With one column, an empty line is the only way to write NULL. Files that were joined
            // end to end repeat their header.
            let is_header = || fields.iter().map(|field| field.text.trim()).eq(&self.header);
            let is_empty =
                |field: &Field| field.is_blank() && (self.is_header_quoted || !field.is_quoted);
            if width > 1 && (fields.iter().all(is_empty) || is_header()) {
                continue;
            }
            let is_short = fields.len() < last_named.map_or(width, |last| last + 1);
            if is_short || !fields.iter().skip(width).all(Field::is_blank) {
                let first = self.source.line(self.start);
                let cause = format!(
                    "its count of fields is {}, but line {first} has {width}",
                    fields.len()
                );
                let error = self.source.error(bytes.start, cause);
                return Err(error.settled_by(&["delimiter", "skip", "footer"]));
            }
            fields.resize(width, Field::default());
            visit(bytes, &fields)?;
        }
        Ok(())
    }

    /// Checks the rows' shape and divides them into stretches. Says which columns have values.
    fn divide(&mut self, body: Range<usize>, options: &CsvOptions) -> Result<Vec<bool>, LoadError> {
        let mut is_filled = vec![false; self.header.len()];
        let (mut stretches, mut quotes_matter) = (Vec::<Stretch>::new(), !self.is_header_quoted);
        let mut last = None;
        self.for_each_row(body, |bytes, fields| {
            for (is_filled, field) in is_filled.iter_mut().zip(fields) {
                *is_filled = *is_filled || !field.is_blank();
                quotes_matter |= !field.is_quoted;
            }
            last = Some(bytes.clone());
            match stretches.last_mut().filter(|stretch| stretch.rows < BATCH_ROWS) {
                Some(stretch) => (stretch.bytes.end, stretch.rows) = (bytes.end, stretch.rows + 1),
                None => stretches.push(Stretch { bytes, rows: 1 }),
            }
            Ok(())
        })?;
        (self.stretches, self.quotes_matter) = (stretches, quotes_matter);
        if let Some(last) = last {
            self.for_each_row(last, |bytes, fields| {
                self.check_last_row(bytes.start, fields, options)
            })?;
        }
        Ok(is_filled)
    }

    fn check_last_row(
        &self,
        offset: usize,
        row: &[Field],
        options: &CsvOptions,
    ) -> Result<(), LoadError> {
        if let ([only], None) = (row, options.delimiter)
            && let Some(other) =
                only.text.matches(USUAL_DELIMITERS).next().filter(|_| !only.is_quoted)
        {
            let cause = format!("{other:?} may divide fields, or be text in the only column");
            return Err(self.source.error(offset, cause).settled_by(&["delimiter"]));
        }
        let label =
            row.iter().find(|field| !field.is_blank()).map_or("", |field| field.text.trim());
        let is_total =
            ["total", "totals", "grand total"].iter().any(|t| label.eq_ignore_ascii_case(t));
        if is_total && row.len() > 1 && options.footer.is_none() {
            let cause = format!("the last row, {label:?}, may be data or a sum of the others");
            return Err(self.source.error(offset, cause).settled_by(&["footer"]));
        }
        Ok(())
    }

    /// Leaves out the columns with neither name nor values, which spreadsheets add.
    fn name_columns(&mut self, is_filled: &[bool], options: &CsvOptions) -> Result<(), LoadError> {
        for (position, name) in self.header.iter().enumerate() {
            let name = match name.is_empty() {
                false => name.clone(),
                true if !is_filled[position] && options.header != Some(false) => continue,
                // pandas and R give their row labels no name.
                true if position == 0 || options.header.is_some() => format!("column{position}"),
                true => {
                    let cause = format!(
                        "column {} has no name, so this may not be the header",
                        position + 1
                    );
                    return Err(self
                        .source
                        .error(self.start, cause)
                        .settled_by(&["skip", "header"]));
                }
            };
            self.columns.push(Column { name, position });
        }
        Ok(())
    }
}

struct Row<'a> {
    bytes: Range<usize>,
    fields: Vec<Field<'a>>,
}

/// The titles, and the first row after them that is not blank. A title fills only its first field,
/// and has under it a row that fills more, and then another.
fn first_rows<'a>(
    source: &Source<'a>,
    bytes: Range<usize>,
    options: &CsvOptions,
) -> Result<(Vec<Row<'a>>, Row<'a>), LoadError> {
    let (mut records, mut fields) = (source.records(bytes), Vec::new());
    let mut rows = Vec::new();
    while rows.len() < MOST_TITLES
        && let Some(bytes) = records.read(&mut fields)?
    {
        if !fields.iter().all(Field::is_blank) {
            rows.push(Row { bytes, fields: fields.clone() });
        }
    }
    let skip_titles = options.header != Some(false) && options.skip.is_none();
    let is_wide = |row: &Row| !row.fields[1..].iter().all(Field::is_blank);
    let header =
        rows.iter().position(is_wide).filter(|header| skip_titles && header + 1 < rows.len());
    rows.truncate(header.unwrap_or(0) + 1);
    let first = rows.pop().ok_or_else(|| LoadError::new(source.path, "it is empty"))?;

    // Under the wrong delimiter, the real header has one field and looks like a title.
    let holds = |row: &[Field], other| row.iter().any(|f| !f.is_quoted && f.text.contains(other));
    for title in &rows {
        let shared = USUAL_DELIMITERS
            .into_iter()
            .find(|c| holds(&title.fields, *c) && holds(&first.fields, *c));
        if let (Some(other), None) = (shared, options.delimiter) {
            let cause = format!("it may be a title, or a header whose fields {other:?} divides");
            return Err(source.error(title.bytes.start, cause).settled_by(&["delimiter", "skip"]));
        }
    }
    Ok((rows, first))
}
