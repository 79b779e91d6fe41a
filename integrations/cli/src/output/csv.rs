//! Results as CSV. Arrow's writer cannot quote the empty string and leave NULL bare.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use super::text::for_each_row;
use crate::error::Result;
use crate::printable::printable;

#[derive(Clone, Copy)]
pub struct Style {
    /// Whether text that looks like a formula is written as it is.
    pub exact: bool,
    pub at_terminal: bool,
}

impl Style {
    pub fn write(
        self,
        out: &mut impl Write,
        schema: &Schema,
        batches: &[RecordBatch],
    ) -> Result<()> {
        let fields = schema.fields();
        self.write_row(out, fields.iter().map(|field| (Some(field.name().as_str()), false)))?;
        let are_numbers = fields.iter().map(|field| field.data_type().is_numeric());
        for_each_row(batches, |row| {
            self.write_row(out, row.iter().copied().zip(are_numbers.clone()))
        })
    }

    /// Writes cells, each of which comes with whether it is a number.
    fn write_row<'a>(
        self,
        out: &mut impl Write,
        cells: impl Iterator<Item = (Option<&'a str>, bool)>,
    ) -> Result<()> {
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                out.write_all(b",")?;
            }
            match cell {
                (None, _) => {}
                (Some(number), true) => out.write_all(number.as_bytes())?,
                (Some(text), false) => self.write_text(out, text)?,
            }
        }
        Ok(out.write_all(b"\n")?)
    }

    fn write_text(self, out: &mut impl Write, text: &str) -> Result<()> {
        let guard = if !self.exact && starts_a_formula(text) { "'" } else { "" };
        let text = if self.at_terminal { printable(text) } else { text.into() };
        // Some spreadsheets split on ';' or a tab, and could find a formula after one.
        if text.is_empty() || text.contains([',', ';', '\t', '"', '\n', '\r']) {
            write!(out, "\"{guard}{}\"", text.replace('"', "\"\""))?;
        } else {
            write!(out, "{guard}{text}")?;
        }
        Ok(())
    }
}

fn starts_a_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r']) || text.trim_start().starts_with(['=', '+', '-', '@'])
}
