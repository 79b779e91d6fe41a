//! Writes CSV. Arrow's writer cannot quote the empty string and leave NULL bare.

use std::io::{self, Write};

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{ArrowError, DataType, Schema};
use itertools::Itertools;
use sigla_planner::types::cast;

use crate::Result;

#[derive(Clone, Copy, Debug)]
pub(super) struct Style {
    /// Never a character of a number, so that numbers need no quotes.
    pub delimiter: char,
    pub header: bool,
    /// Whether text that looks like a formula is written as it is.
    pub exact: bool,
}

enum Cell<'a> {
    Null,
    Number(&'a str),
    Text(&'a str),
}

impl Style {
    pub const GUARDED: Self = Self { delimiter: ',', header: true, exact: false };

    pub fn can_delimit(character: char) -> bool {
        matches!(character, ' ' | '\t')
            || character.is_ascii_punctuation()
                && !matches!(character, '"' | '\'' | '.' | '+' | '-')
    }

    pub fn write(
        self,
        out: &mut dyn Write,
        schema: &Schema,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
    ) -> Result<()> {
        let fields = schema.fields();
        if self.header {
            let names = fields.iter().map(|field| Cell::Text(field.name()));
            self.write_row(out, names).map_err(ArrowError::from)?;
        }
        for batch in batches {
            let batch = batch?;
            let as_text = |column| cast(column, &DataType::Utf8View);
            let texts: Vec<_> = batch.columns().iter().map(as_text).try_collect()?;
            let texts = texts.iter().map(|text| text.as_string_view()).collect_vec();
            for row in 0..batch.num_rows() {
                let cells = texts.iter().zip(fields).map(|(text, field)| match text.value(row) {
                    _ if text.is_null(row) => Cell::Null,
                    number if field.data_type().is_numeric() => Cell::Number(number),
                    other => Cell::Text(other),
                });
                self.write_row(out, cells).map_err(ArrowError::from)?;
            }
        }
        Ok(())
    }

    fn write_row<'a>(
        self,
        out: &mut dyn Write,
        cells: impl Iterator<Item = Cell<'a>>,
    ) -> io::Result<()> {
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                out.write_all(&[self.delimiter as u8])?;
            }
            match cell {
                Cell::Null => {}
                Cell::Number(number) => out.write_all(number.as_bytes())?,
                Cell::Text(text) => self.write_text(out, text)?,
            }
        }
        out.write_all(b"\n")
    }

    fn write_text(self, out: &mut dyn Write, text: &str) -> io::Result<()> {
        let guard = if !self.exact && starts_a_formula(text) { "'" } else { "" };
        // A spreadsheet may split on any usual delimiter, and could find a formula after one.
        if text.trim().is_empty()
            || text.contains([self.delimiter, ',', ';', '\t', '"', '\n', '\r'])
        {
            write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))
        } else {
            write!(out, "{guard}{text}")
        }
    }
}

fn starts_a_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}
