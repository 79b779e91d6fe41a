//! Writes results to standard output.

mod csv;
mod json;
mod table;
mod text;

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Schema;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, abbreviated at a terminal
    Table,
    /// A header, then a line for each row
    Csv,
    /// An array of objects for each result
    Json,
    /// An Arrow IPC stream for each result
    Arrow,
}

pub struct Printer {
    out: BufWriter<Stdout>,
    format: Format,
    at_terminal: bool,
    exact_csv: bool,
}

impl Printer {
    pub fn new(format: Format, exact_csv: bool) -> Result<Self> {
        let at_terminal = io::stdout().is_terminal();
        if at_terminal && format == Format::Arrow {
            return Err(Error::BinaryAtTerminal);
        }
        Ok(Self { out: BufWriter::new(io::stdout()), format, at_terminal, exact_csv })
    }

    /// Writes one result, and flushes it.
    pub fn print(&mut self, schema: &Schema, batches: &[RecordBatch]) -> Result<()> {
        let Self { ref mut out, format, at_terminal, exact_csv } = *self;
        match format {
            Format::Table => table::write(out, schema, batches, at_terminal)?,
            Format::Csv => {
                csv::Style { exact: exact_csv, at_terminal }.write(out, schema, batches)?
            }
            Format::Json => json::write(out, schema, batches)?,
            Format::Arrow => {
                let mut writer = StreamWriter::try_new(&mut *out, schema)?;
                batches.iter().try_for_each(|batch| writer.write(batch))?;
                writer.finish()?;
            }
        }
        Ok(out.flush()?)
    }

    /// Writes a line for a person to read, where it cannot spoil a format that programs read.
    pub fn remark(&mut self, text: &str) -> Result<()> {
        match self.format {
            Format::Table => writeln!(self.out, "{text}")?,
            _ => writeln!(io::stderr(), "{text}")?,
        }
        Ok(self.out.flush()?)
    }
}
