//! Writes CSV that reads back with every row, and with each value's text.
//!
//! CSV has no types, so these marks say what the text alone does not:
//!
//! - A `'` in front keeps a spreadsheet from running text as a formula. The reader takes it off.
//! - Quotes tell the empty string from NULL, and text such as `1.50` or `NA` from what it looks like.
//! - `""` in the first field keeps a row of NULLs, which would otherwise be an empty row.
//! - An empty line follows a row that would still be taken for one of NULLs, an empty one or the header.
//!
//! Arrow's writer can make none of them.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, StringViewArray};
use arrow_schema::{ArrowError, DataType, FieldRef, Schema};
use itertools::Itertools;
use sigla_planner::types::{cast, normalize};

use crate::exec::{Threads, stretches};
use crate::files::csv::{FieldKind, NULL_MARKERS, QUOTED_ANYWAY, Spelling, TOTALS};
use crate::{CsvOptions, Result};

/// About the most that a thread spells at a time.
const PART_BYTES: usize = 128 << 10;
/// So many parts for each thread are spelled before any is written. That evens out the threads' work,
/// and bounds the text in memory.
const PARTS_PER_THREAD: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    /// Never a character of a number, so that numbers need no quotes.
    pub delimiter: char,
    pub header: bool,
    /// Whether text that looks like a formula is written as it is.
    pub exact: bool,
}

/// Whether a spreadsheet would run this text, or it starts as if it were guarded against that.
pub(in crate::files) fn needs_guard(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\'']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}

#[derive(Clone, Copy)]
enum Cell<'a> {
    Null,
    Number(&'a str),
    Text { text: &'a str, is_guarded: bool, is_quoted: bool },
}

impl Style {
    pub const GUARDED: Self = Self { delimiter: ',', header: true, exact: false };

    pub fn can_delimit(character: char) -> bool {
        matches!(character, ' ' | '\t')
            || character.is_ascii_punctuation()
                && !matches!(character, '"' | '\'' | '.' | '+' | '-')
    }

    /// Each batch is flushed, for a reader at the other end of a pipe.
    pub fn write(
        self,
        out: &mut dyn Write,
        schema: &Schema,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        threads: &Threads,
    ) -> Result<()> {
        let (fields, options) = (schema.fields(), CsvOptions::default());
        let spellings = &Spelling::both(&options);
        // A name such as `2024` is marked as text, unless all are: then quotes would mark nothing.
        let is_typed = |field: &FieldRef| spellings[0].read(field.name()).kind != FieldKind::Text;
        let may_mark = !fields.iter().all(is_typed);
        let names =
            fields.iter().map(|f| self.text(f.name(), !self.exact, may_mark && is_typed(f)));
        let (mut names, mut needs_header) = (names.collect_vec(), self.header);
        let mut columns = fields.iter().map(|field| Column::new(field.data_type())).collect_vec();
        let header = |names: &[Cell], out: &mut dyn Write| {
            let mut line = Vec::new();
            self.spell(names, &mut line);
            out.write_all(&line).map_err(ArrowError::from)
        };
        for batch in batches {
            let batch = batch?;
            let as_text = |column| Ok(cast(column, &DataType::Utf8View)?);
            let texts = threads.map_with_caller(batch.columns().iter(), as_text)?;
            let texts = texts.iter().map(|texts| texts.as_string_view()).collect_vec();
            let cells = threads
                .map_with_caller(columns.iter_mut().zip(&texts), |(column, texts)| {
                    Ok(column.cells(self, spellings, texts))
                })?;
            if batch.num_rows() > 0 && std::mem::take(&mut needs_header) {
                if !cells.iter().flatten().any(Cell::is_bare)
                    && cells.iter().any(|it| it[0].is_marked())
                {
                    show_choice(&mut names);
                }
                header(&names, out)?;
            }
            // Rows may share a long string, so the lines can be far larger than the batch.
            let widest: usize =
                texts.iter().filter_map(|it| it.lengths().max()).map(|it| it as usize + 1).sum();
            let parts =
                stretches(batch.num_rows(), (PART_BYTES / widest.max(1)).max(1)).collect_vec();
            let at_once = if widest > PART_BYTES { 1 } else { PARTS_PER_THREAD * threads.count() };
            for round in parts.chunks(at_once) {
                let lines = |rows: &Range<usize>| Ok(self.lines(&cells, rows.clone(), &names));
                for lines in threads.map_with_caller(round.iter(), lines)? {
                    out.write_all(&lines).map_err(ArrowError::from)?;
                }
            }
            out.flush().map_err(ArrowError::from)?;
        }
        if needs_header {
            header(&names, out)?;
        }
        Ok(())
    }

    fn lines(self, columns: &[Vec<Cell>], rows: Range<usize>, names: &[Cell]) -> Vec<u8> {
        let (mut lines, mut cells) = (Vec::new(), Vec::new());
        for row in rows {
            cells.clear();
            cells.extend(columns.iter().map(|column| column[row]));
            self.spell_row(&mut cells, names, &mut lines);
        }
        lines
    }

    fn text(self, text: &str, may_guard: bool, is_marked: bool) -> Cell<'_> {
        // A spreadsheet may split on any usual delimiter, and could find a formula after one.
        let is_quoted = is_marked
            || text.chars().all(char::is_whitespace)
            || text.bytes().fold(false, |found, b| {
                found | (b == self.delimiter as u8) | matches!(b, b',' | b';' | b'\t' | b'|' | b'"' | b'\n' | b'\r')
            })
            // An apostrophe at each end would look like quotes of another kind.
            || (text.ends_with('\'') && needs_guard(text));
        Cell::Text { text, is_guarded: may_guard && needs_guard(text), is_quoted }
    }

    /// [`spell`](Self::spell), so that the reader does not take the row for an empty one or a header.
    fn spell_row(self, cells: &mut [Cell], names: &[Cell], line: &mut Vec<u8>) {
        // With one column, an empty line is NULL and no line is taken for the header.
        let [first, rest @ ..] = cells else { return };
        let has_only_first = !rest.is_empty() && rest.iter().all(|cell| cell.text().is_none());
        let mut needs_gap = has_only_first && first.text() == Some("");
        let has_several = !rest.is_empty();
        // Under a header that is all in quotes, or under none, a row's quotes may show nothing.
        let quotes_may_not_show = || !self.header || !names.iter().any(Cell::is_bare);
        if has_only_first && first.text().is_none() {
            *first = self.text("", false, true);
        } else if has_several && cells.iter().zip(names).all(|(cell, name)| cell.is_like(name)) {
            cells.iter_mut().for_each(Cell::quote);
            needs_gap |= quotes_may_not_show();
        } else if has_several && cells.iter().all(Cell::is_blank_text) {
            needs_gap |= quotes_may_not_show();
        }
        self.spell(cells, line);
        line.extend(needs_gap.then_some(b'\n'));
    }

    /// Adds a line of the cells' text.
    fn spell(self, cells: &[Cell], line: &mut Vec<u8>) {
        for (index, cell) in cells.iter().enumerate() {
            line.extend((index > 0).then_some(self.delimiter as u8));
            match *cell {
                Cell::Null => {}
                Cell::Number(number) => line.extend(number.as_bytes()),
                Cell::Text { text, is_guarded, is_quoted } => {
                    line.extend(is_quoted.then_some(b'"'));
                    line.extend(is_guarded.then_some(b'\''));
                    match is_quoted {
                        true => line.extend(text.replace('"', "\"\"").bytes().chain([b'"'])),
                        false => line.extend(text.as_bytes()),
                    }
                }
            }
        }
        line.push(b'\n');
    }
}

impl<'a> Cell<'a> {
    fn text(&self) -> Option<&'a str> {
        match self {
            Self::Null => None,
            Self::Number(text) | Self::Text { text, .. } => Some(text),
        }
    }

    fn is_like(&self, name: &Cell) -> bool {
        self.text().unwrap_or_default().trim() == name.text().unwrap_or_default().trim()
    }

    fn is_blank_text(&self) -> bool {
        matches!(self, Self::Text { text, .. } if text.trim_start().is_empty())
    }

    fn is_bare(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Text { is_quoted: false, .. })
    }

    /// Whether it has quotes that nothing in its text calls for.
    fn is_marked(&self) -> bool {
        let is_plain = |text: &str| !text.is_empty() && !text.contains(QUOTED_ANYWAY);
        !self.is_bare() && self.text().is_some_and(is_plain)
    }

    fn quote(&mut self) {
        match self {
            Self::Null => {}
            Self::Number(text) => *self = Self::Text { text, is_guarded: false, is_quoted: true },
            Self::Text { is_quoted, .. } => *is_quoted = true,
        }
    }
}

/// Quotes one name of several. Rows in which every value has quotes would otherwise look like those
/// of a writer that quotes them all, and so marks nothing.
fn show_choice(names: &mut [Cell]) {
    let is_plain = |name: &&mut Cell| name.text().is_some_and(|it| !it.contains(QUOTED_ANYWAY));
    if names.iter().filter(|name| name.is_bare()).count() > 1 {
        names.iter_mut().find(is_plain).into_iter().for_each(Cell::quote);
    }
}

/// Decides which of a column's values are marked as text by quotes.
///
/// Most text needs no mark: the reader keeps a column as text unless most of its values look like
/// another type. Nor does text that is all integers, say, which reads back with the same text.
struct Column {
    data_type: DataType,
    /// How many values there have been, and how many of them look like another type.
    values: usize,
    lookalikes: usize,
    /// Whether one of those leaves no doubt. Values such as `1E5` are text among themselves.
    is_typed: bool,
    /// What the reader will take the first value for.
    first: Option<FieldKind>,
    /// Whether, read as another type, some value would get another text or be refused.
    is_irregular: bool,
    /// Whether it has a value such as `007`, which alone makes the reader keep it as text.
    has_code: bool,
}

impl Column {
    fn new(data_type: &DataType) -> Self {
        let data_type = normalize(data_type);
        Self {
            data_type,
            values: 0,
            lookalikes: 0,
            is_typed: false,
            first: None,
            is_irregular: false,
            has_code: false,
        }
    }

    fn cells<'a>(
        &mut self,
        style: Style,
        spellings: &[Spelling; 2],
        texts: &'a StringViewArray,
    ) -> Vec<Cell<'a>> {
        self.survey(style, spellings, texts);
        match self.data_type.is_numeric() {
            true => texts.iter().map(|text| text.map_or(Cell::Null, Cell::Number)).collect(),
            false => texts
                .iter()
                .map(|text| text.map_or(Cell::Null, |text| self.cell(style, text)))
                .collect(),
        }
    }

    /// Takes note of a batch's values, before any of them is written.
    fn survey(&mut self, style: Style, spellings: &[Spelling; 2], texts: &StringViewArray) {
        let mut texts = texts.iter().flatten();
        if self.data_type == DataType::Date32 {
            // To the reader a date before the year 1 or after 9999 is text, so the others must be.
            self.is_irregular |= texts.any(|date| date.len() != "2024-01-31".len());
        } else if !self.data_type.is_numeric() && !self.data_type.is_temporal() && !self.has_code {
            // Guarded text is plain text, whatever follows its guard.
            texts.for_each(|text| {
                self.add(if !style.exact && needs_guard(text) { "'" } else { text }, spellings)
            });
        }
    }

    fn cell<'a>(&self, style: Style, text: &'a str) -> Cell<'a> {
        if self.data_type.is_temporal() {
            return style.text(text, false, self.is_irregular);
        }
        let word = text.trim();
        let is_reserved = NULL_MARKERS.contains(&word)
            || TOTALS.iter().any(|total| word.eq_ignore_ascii_case(total));
        let looks_typed = self.is_typed && !self.has_code && 2 * self.lookalikes > self.values;
        let needs_mark = looks_typed && self.is_irregular && !word.contains(QUOTED_ANYWAY);
        style.text(text, !style.exact, is_reserved || needs_mark)
    }

    /// Takes note of what the reader would make of this text without quotes.
    fn add(&mut self, text: &str, spellings: &[Spelling; 2]) {
        let word = text.trim();
        let values = Spelling::read_both(spellings, word);
        let typed =
            values.iter().find(|value| !matches!(value.kind, FieldKind::Text | FieldKind::Code));
        let kind = typed.map_or(FieldKind::Text, |value| value.kind);
        self.has_code |= values.iter().all(|value| value.kind == FieldKind::Code);
        self.values += usize::from(!word.is_empty());
        self.lookalikes += usize::from(typed.is_some());
        self.is_typed |= !matches!(
            kind,
            FieldKind::Text | FieldKind::DoubtfulInteger | FieldKind::DoubtfulFloat
        );
        self.is_irregular |= *self.first.get_or_insert(kind) != kind
            || typed.is_some_and(|value| !value.is_written_as(text));
    }
}
