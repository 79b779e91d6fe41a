//! Results as aligned columns.
//!
//! The first rows set the columns' widths. At a terminal only those and the last rows are kept;
//! elsewhere the later rows are written as they come.

use std::borrow::Cow;
use std::io::Write;
use std::iter::repeat_n;
use std::ops::Range;
use std::slice::from_ref;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::Schema;
use indicatif::HumanCount;
use unicode_width::UnicodeWidthStr;

use super::Batches;
use super::text::for_each_row;
use crate::error::Result;
use crate::printable::printable;

/// The columns are made wide enough for at least this many rows.
const MEASURED_ROWS: usize = 1000;
/// The measured rows are held all at once, so they are fewer if their strings pass this size.
const MEASURED_BYTES: usize = 16 << 20;
/// A terminal shows a result of up to this many rows whole.
const MOST_ROWS: usize = 100;
/// Of a longer result, it shows this many rows from each end.
const END_ROWS: usize = 20;
/// A terminal shows this many characters of a value.
const MOST_CHARACTERS: usize = 1000;
/// A longer value runs past its column, so that it does not widen every other row.
const MOST_WIDTH: usize = 80;

pub fn write(
    out: &mut impl Write,
    schema: &Schema,
    batches: Batches,
    at_terminal: bool,
) -> Result<()> {
    let (mut head, mut tail, mut rows) = (Vec::new(), Vec::new(), 0);
    let mut bytes = 0;
    while rows < MEASURED_ROWS
        && (bytes < MEASURED_BYTES || at_terminal && rows <= MOST_ROWS)
        && let Some(batch) = batches.next().transpose()?
    {
        rows += batch.num_rows();
        let strings = batch.columns().iter().filter_map(|column| column.as_string_view_opt());
        bytes += strings.map(|strings| strings.total_buffer_bytes_used()).sum::<usize>();
        head.push(batch);
    }
    let is_abbreviated = at_terminal && rows > MOST_ROWS;
    if is_abbreviated {
        tail = last_rows(&head);
        head = slice(&head, 0..END_ROWS);
        for batch in &mut *batches {
            tail.push(batch?);
            rows += tail[tail.len() - 1].num_rows();
            tail = last_rows(&tail);
        }
    }

    let names: Vec<_> = schema.fields().iter().map(|field| Some(field.name().as_str())).collect();
    let mut layout = Layout::new(schema, at_terminal);
    layout.fit(&names);
    for part in [&head, &tail] {
        for_each_row(part, |row| {
            layout.fit(row);
            Ok(())
        })?;
    }

    layout.write_row(out, &names)?;
    let rules: Vec<_> = layout.widths.iter().map(|width| "─".repeat(*width)).collect();
    writeln!(out, "{}", rules.join("─┼─"))?;
    for_each_row(&head, |row| layout.write_row(out, row))?;
    if is_abbreviated {
        layout.write_row(out, &vec![Some("…"); names.len()])?;
    }
    for_each_row(&tail, |row| layout.write_row(out, row))?;
    out.flush()?;
    for batch in batches {
        let batch = batch?;
        rows += batch.num_rows();
        for_each_row(from_ref(&batch), |row| layout.write_row(out, row))?;
        out.flush()?;
    }

    let noun = if rows == 1 { "row" } else { "rows" };
    let shown = if is_abbreviated { format!(", {} shown", 2 * END_ROWS) } else { String::new() };
    Ok(writeln!(out, "({} {noun}{shown})", HumanCount(rows as u64))?)
}

fn last_rows(batches: &[RecordBatch]) -> Vec<RecordBatch> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    slice(batches, rows - END_ROWS..rows)
}

fn slice(batches: &[RecordBatch], rows: Range<usize>) -> Vec<RecordBatch> {
    let mut offset = 0;
    let overlap = |batch: &RecordBatch| {
        let within = |row: usize| row.saturating_sub(offset).min(batch.num_rows());
        let (start, end) = (within(rows.start), within(rows.end));
        offset += batch.num_rows();
        (start < end).then(|| batch.slice(start, end - start))
    };
    batches.iter().filter_map(overlap).collect()
}

struct Layout {
    widths: Vec<usize>,
    are_numbers: Vec<bool>,
    at_terminal: bool,
}

impl Layout {
    fn new(schema: &Schema, at_terminal: bool) -> Self {
        let are_numbers = schema.fields().iter().map(|f| f.data_type().is_numeric()).collect();
        Self { widths: vec![1; schema.fields().len()], are_numbers, at_terminal }
    }

    fn fit(&mut self, row: &[Option<&str>]) {
        for (column, cell) in row.iter().enumerate() {
            self.widths[column] = self.show(*cell).width().clamp(self.widths[column], MOST_WIDTH);
        }
    }

    fn show<'a>(&self, cell: Option<&'a str>) -> Cow<'a, str> {
        let text = cell.unwrap_or("NULL");
        match text.char_indices().nth(MOST_CHARACTERS) {
            Some((end, _)) if self.at_terminal => format!("{}…", printable(&text[..end])).into(),
            _ => printable(text),
        }
    }

    fn write_row(&self, out: &mut impl Write, row: &[Option<&str>]) -> Result<()> {
        let mut line = String::new();
        for (column, cell) in row.iter().enumerate() {
            let text = self.show(*cell);
            let padding = repeat_n(" ", self.widths[column].saturating_sub(text.width()));
            line.push_str(if column > 0 { " │ " } else { "" });
            if self.are_numbers[column] {
                line.extend(padding.chain([&*text]));
            } else if column + 1 < row.len() {
                line.extend([&*text].into_iter().chain(padding));
            } else {
                line.push_str(&text);
            }
        }
        Ok(writeln!(out, "{line}")?)
    }
}
