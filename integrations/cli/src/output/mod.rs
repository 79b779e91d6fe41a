//! Writes results to standard output, a batch at a time as they are computed.

mod json;
mod table;
mod text;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use sigla::{Cancellation, OutputFormat};

use crate::arguments::Format;
use crate::error::{Error, Result};

/// A result's rows. An error is the last item.
pub type Batches<'a> = &'a mut dyn Iterator<Item = sigla::Result<RecordBatch>>;

pub struct Printer {
    format: Format,
    at_terminal: bool,
    csv: OutputFormat,
}

/// Standard output, until the user has seen enough.
struct Stoppable<'a>(&'a Cancellation);

impl Write for Stoppable<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.is_cancelled() {
            return Err(io::ErrorKind::Other.into());
        }
        while_writing(|| io::stdout().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        flush()
    }
}

pub fn flush() -> io::Result<()> {
    while_writing(|| io::stdout().flush())
}

static IS_WRITING: AtomicBool = AtomicBool::new(false);

fn while_writing<T>(write: impl FnOnce() -> T) -> T {
    IS_WRITING.store(true, Relaxed);
    let outcome = write();
    IS_WRITING.store(false, Relaxed);
    outcome
}

/// Whether a write to a pipe is under way. Nothing stops one that its reader leaves waiting.
pub fn is_writing_to_pipe() -> bool {
    IS_WRITING.load(Relaxed) && !io::stdout().is_terminal()
}

impl Printer {
    pub fn new(format: Format) -> Result<Self> {
        let at_terminal = io::stdout().is_terminal();
        if at_terminal && format == Format::Arrow {
            return Err(Error::BinaryAtTerminal);
        }
        Ok(Self { format, at_terminal, csv: OutputFormat::CSV })
    }

    pub fn set_exact_csv(&mut self, exact: bool) {
        self.csv = self.csv.exact_csv(exact);
    }

    /// Writes one result, and flushes it.
    pub fn print(&self, schema: &SchemaRef, batches: Batches, stop: &Cancellation) -> Result<()> {
        let out = &mut BufWriter::new(Stoppable(stop));
        match self.write(out, schema, batches) {
            Err(_) if stop.is_cancelled() => Err(sigla::Error::Cancelled.into()),
            outcome => outcome,
        }
    }

    fn write(
        &self,
        out: &mut (impl Write + Send),
        schema: &SchemaRef,
        batches: Batches,
    ) -> Result<()> {
        let Self { format, at_terminal, csv } = *self;
        match format {
            Format::Table => table::write(out, schema, batches, at_terminal)?,
            Format::Csv if at_terminal => {
                let header = text::printable_batch(&RecordBatch::new_empty(schema.clone()))?;
                csv.write(
                    &mut *out,
                    header.schema_ref(),
                    batches.map(|batch| text::printable_batch(&batch?)),
                )?
            }
            Format::Csv => csv.write(&mut *out, schema, batches)?,
            Format::Json => json::write(out, schema, batches)?,
            Format::Arrow => OutputFormat::ARROW_STREAM.write(&mut *out, schema, batches)?,
        }
        Ok(out.flush()?)
    }

    /// Writes a line for a person to read, where it cannot spoil a format that programs read.
    pub fn remark(&self, text: &str) -> Result<()> {
        match self.format {
            Format::Table => writeln!(io::stdout(), "{text}")?,
            _ => writeln!(io::stderr(), "{text}")?,
        }
        Ok(())
    }
}
