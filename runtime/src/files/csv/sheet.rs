//! Finds the table in a file: its header, its rows, and what each of their fields stands for.

use std::ops::Range;
use std::path::Path;

use itertools::Itertools;

use super::dialect::{self, USUAL_DELIMITERS};
use super::options::CsvOptions;
use super::records::{Field, Parsed, Record, Source, are_blank, line_starts};
use crate::exec::Control;
use crate::files::chunk::BATCH_ROWS;
use crate::files::schema::distinct_names;
use crate::files::write::csv::needs_guard;
use crate::{LoadError, Result};

/// How many records from the top a header is looked for.
pub(super) const MOST_TITLES: usize = 20;
/// What programs and people write for a missing value.
pub(in crate::files) const NULL_MARKERS: [&str; 7] =
    ["NA", "N/A", "n/a", "#N/A", "NULL", "null", r"\N"];
/// What a spreadsheet calls the sum below its rows.
pub(in crate::files) const TOTALS: [&str; 3] = ["total", "totals", "grand total"];
/// What some writer always puts in quotes. Around other text, quotes mark it as text.
pub(in crate::files) const QUOTED_ANYWAY: [char; 8] = [',', ';', '\t', '|', ' ', '"', '\n', '\r'];

pub(super) struct Sheet<'a> {
    pub source: Source<'a>,
    /// Its fields are empty if the first row is data.
    pub header: Record<'a>,
    /// Where a title starts that could be a header too: one word, right above the header.
    pub word_above: Option<usize>,
    /// Each column's name, and the position of its field.
    pub columns: Vec<(String, usize)>,
    /// The bytes of each batch of rows, and their count.
    pub stretches: Vec<(Range<usize>, usize)>,
    /// Whether the header quotes every field, so that the file's writer may quote anything.
    is_header_quoted: bool,
    /// Whether some field has no quotes, so that `""` says something else than an empty field.
    quotes_matter: bool,
    /// Whether some value has no quotes, or there is no other column to have one.
    has_bare_value: bool,
    /// Whether the header has spaces after its delimiters, so that the rows' spaces are padding.
    is_padded: bool,
}

impl<'a> Sheet<'a> {
    /// Gives none for a file that has nothing but blanks.
    pub fn find(
        path: &'a Path,
        text: &'a str,
        options: &'a CsvOptions,
        control: &'a Control,
    ) -> Result<Option<Self>> {
        let end = match options.footer {
            Some(lines @ 1..) => line_starts(text.trim_end()).nth_back(lines - 1).unwrap_or(0),
            _ => text.len(),
        };
        let skip = options.skip.unwrap_or(dialect::declared_delimiter(text).is_some().into());
        let start = line_starts(text).nth(skip).unwrap_or(end).min(end);
        let source = dialect::source(path, text, &text[start..end], options, control)?;

        let mut titles = first_rows(&source, start..end)?;
        let Some(header) = titles.pop() else { return Ok(None) };
        let (Record { bytes, fields }, width) = (&header, header.fields.len());
        if fields.iter().any(|field| field.text.contains('\0')) {
            let cause = "it has NUL characters, as UTF-16 text would";
            return Err(source.error(bytes.start, cause, &["encoding"]).into());
        }
        let is_word = |t: &&Record| t.bytes.end == bytes.start && !t.fields[0].word.contains(' ');
        let is_header_quoted = fields.iter().all(|field| field.is_quoted);
        let mut sheet = Self {
            source,
            word_above: titles.first().filter(is_word).map(|word| word.bytes.start),
            columns: Vec::new(),
            stretches: Vec::new(),
            is_header_quoted,
            quotes_matter: !is_header_quoted,
            has_bare_value: width == 1,
            is_padded: width > 1 && fields[1..].iter().all(|field| field.text.starts_with(' ')),
            header,
        };
        if options.header == Some(false) {
            sheet.header.fields.fill(Field::default());
            sheet.header.bytes.end = sheet.header.bytes.start;
        }
        sheet.divide(sheet.header.bytes.end..end)?;
        Ok(Some(sheet))
    }

    /// A field's text, unless it is NULL in a column of any type.
    pub fn text<'f>(&self, field: &'f Field) -> Option<&'f str> {
        let CsvOptions { null, exact, .. } = self.source.options;
        let text = if self.is_padded && !field.is_quoted { field.word } else { &field.text };
        let is_null = match text {
            "" => !(field.is_quoted && self.quotes_matter),
            _ => null.iter().any(|null| null == field.word),
        };
        let unguarded = text.strip_prefix('\'').filter(|rest| !exact && needs_guard(rest));
        (!is_null).then_some(unguarded.unwrap_or(text))
    }

    /// Whether a field may stand for NULL, though no option says so.
    pub fn is_marker(&self, field: &Field) -> bool {
        let is_bare = !(field.is_quoted && self.quotes_matter);
        is_bare && self.source.options.null.is_empty() && NULL_MARKERS.contains(&field.word)
    }

    /// Whether a field's quotes mark it as text: its writer does not quote without a reason.
    pub fn is_marked(&self, field: &Field) -> bool {
        let has_reasons = self.has_bare_value && !self.is_header_quoted;
        field.is_quoted && has_reasons && !field.word.contains(QUOTED_ANYWAY)
    }

    /// The records in `bytes` that are rows, each with as many fields as the header.
    pub fn rows(&self, bytes: Range<usize>) -> impl Iterator<Item = Result<Record<'a>>> {
        self.source.records(bytes).filter_map(|record| self.row(record).transpose())
    }

    fn row(&self, record: Parsed<'a>) -> Result<Option<Record<'a>>> {
        let (Record { bytes, mut fields }, names) = (record?, &self.header.fields);
        let look = |field: &Field<'a>| (field.word, field.is_quoted);
        // With one column, an empty line is the only way to write NULL.
        if names.len() > 1 && are_blank(&fields) {
            let quoted = fields.iter().filter(|field| field.is_quoted).count();
            if quoted == 0 || (self.is_header_quoted && quoted == fields.len()) {
                return Ok(None);
            }
            // A lone `""` in front only keeps a row of NULLs, unless an empty line follows.
            let is_literal = self.source.text[bytes.end..].starts_with(['\n', '\r']);
            fields[0].is_quoted &= quoted > 1 || is_literal || !fields[0].text.is_empty();
        } else if names.len() > 1 && fields.iter().map(look).eq(names.iter().map(look)) {
            // Files that were joined end to end repeat their header.
            return Ok(None);
        }
        let (count, width) = (fields.len(), names.len());
        let is_short = count < width && (are_blank(names) || !are_blank(&names[count..]));
        if is_short || !are_blank(&fields[width.min(count)..]) {
            let first = self.source.line(self.header.bytes.start);
            let cause = format!("its count of fields is {count}, but line {first} has {width}");
            let options = &["delimiter", "skip", "footer"];
            return Err(self.source.error(bytes.start, &cause, options).into());
        }
        fields.resize(width, Field::default());
        Ok(Some(Record { bytes, fields }))
    }

    /// Checks the rows' shape, divides them into stretches, and names the columns.
    fn divide(&mut self, body: Range<usize>) -> Result<()> {
        let (mut is_filled, mut last) = (vec![false; self.header.fields.len()], None);
        for record in self.source.records(body) {
            let Some(row) = self.row(record)? else { continue };
            for (is_filled, field) in is_filled.iter_mut().zip(&row.fields) {
                *is_filled |= !field.word.is_empty();
                self.quotes_matter |= !field.is_quoted;
                self.has_bare_value |= !field.is_quoted && !field.word.is_empty();
            }
            match self.stretches.last_mut().filter(|(_, rows)| *rows < BATCH_ROWS) {
                Some((bytes, rows)) => (bytes.end, *rows) = (row.bytes.end, *rows + 1),
                None => self.stretches.push((row.bytes.clone(), 1)),
            }
            last = Some(row);
        }
        last.map_or(Ok(()), |last| self.check_last_row(&last))?;
        Ok(self.name_columns(&is_filled)?)
    }

    fn check_last_row(&self, Record { bytes, fields }: &Record) -> Result<(), LoadError> {
        let Some(label) = fields.iter().find(|field| !field.word.is_empty()) else { return Ok(()) };
        if let (1, false, true) = (fields.len(), label.is_quoted, self.source.is_guessed)
            && let Some(other) = label.text.matches(USUAL_DELIMITERS).next()
        {
            let cause = format!("{other:?} may divide fields, or be text in the only column");
            return Err(self.source.error(bytes.start, &cause, &["delimiter"]));
        }
        let is_total = TOTALS.contains(&&*label.word.to_lowercase()) && !self.is_marked(label);
        if is_total && fields.len() > 1 && self.source.options.footer.is_none() {
            let cause =
                format!("the last row, {:?}, may be data or a sum of the others", label.word);
            return Err(self.source.error(bytes.start, &cause, &["footer"]));
        }
        Ok(())
    }

    /// Leaves out the columns with neither name nor values, which spreadsheets add.
    fn name_columns(&mut self, is_filled: &[bool]) -> Result<(), LoadError> {
        let (mut names, mut positions) = (Vec::new(), Vec::new());
        for (position, field) in self.header.fields.iter().enumerate() {
            let name = self.text(field).unwrap_or(field.word).trim();
            names.push(match (name, self.source.options.header) {
                ("", None | Some(true)) if !is_filled[position] => continue,
                // pandas and R give their row labels no name.
                ("", None) if position > 0 => {
                    let cause = format!("column {} has no name, so it may be data", position + 1);
                    return Err(self.source.error(
                        self.header.bytes.start,
                        &cause,
                        &["skip", "header"],
                    ));
                }
                ("", _) => format!("column{position}"),
                _ => name.to_owned(),
            });
            positions.push(position);
        }
        self.columns = distinct_names(&names).into_iter().zip(positions).collect();
        Ok(())
    }
}

/// The titles, and the first row after them that is not blank. A title fills only its first field,
/// and has under it a row that fills more, and then another.
fn first_rows<'a>(source: &Source<'a>, bytes: Range<usize>) -> Result<Vec<Record<'a>>, LoadError> {
    let filled = source.records(bytes).filter_ok(|record| !are_blank(&record.fields));
    let mut rows: Vec<_> = filled.take(MOST_TITLES).try_collect()?;
    let skip_titles = source.options.header != Some(false) && source.options.skip.is_none();
    let wide = rows.iter().position(|row| !are_blank(&row.fields[1..]));
    let header = wide.filter(|header| skip_titles && header + 1 < rows.len()).unwrap_or(0);
    rows.truncate(header + 1);

    // Under the wrong delimiter, the real header has one field and looks like a title.
    let holds = |row: &Record, c| row.fields.iter().any(|f| !f.is_quoted && f.text.contains(c));
    for (title, other) in rows[..header].iter().cartesian_product(USUAL_DELIMITERS) {
        if source.is_guessed && holds(title, other) && holds(&rows[header], other) {
            let cause = format!("it may be a title, or a header whose fields {other:?} divides");
            return Err(source.error(title.bytes.start, &cause, &["delimiter", "skip"]));
        }
    }
    Ok(rows)
}
