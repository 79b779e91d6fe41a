//! Writes batches as Parquet, CSV or Arrow IPC, one at a time. Threads share out a batch's columns.

mod copy;
#[cfg(feature = "csv")]
pub(super) mod csv;
#[cfg(feature = "ipc")]
mod ipc;
mod options;
#[cfg(feature = "parquet")]
mod parquet;
mod replace;

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_schema::{ArrowError, Field, SchemaRef};
use sigla_kernels::Isa;

pub(crate) use self::replace::replace_file;
use super::chunk::Cause;
use crate::exec::{Control, Threads};
use crate::{Error, IntoBatch, Result};

/// One of the formats that `COPY … TO` writes, for a host that has its own place to write to.
///
/// What it writes holds the batches' values, and nothing else that their buffers may have.
#[derive(Clone, Copy, Debug)]
pub struct OutputFormat(Writer);

#[derive(Clone, Copy, Debug)]
enum Writer {
    #[cfg(feature = "csv")]
    Csv(csv::Style, Option<super::compression::Compression>),
    #[cfg(feature = "parquet")]
    Parquet(::parquet::basic::Compression),
    #[cfg(feature = "ipc")]
    ArrowFile,
    #[cfg(feature = "ipc")]
    ArrowStream,
}

impl OutputFormat {
    /// CSV with a header. NULL is an empty field, and the empty string is `""`. Text that a
    /// spreadsheet would run as a formula, or that starts with `'`, gets a `'` in front.
    #[cfg(feature = "csv")]
    pub const CSV: Self = Self(Writer::Csv(csv::Style::GUARDED, None));

    /// Parquet, compressed with Snappy.
    #[cfg(feature = "parquet")]
    pub const PARQUET: Self = Self(Writer::Parquet(::parquet::basic::Compression::SNAPPY));

    /// An Arrow IPC file. A column with a dictionary is written plain.
    #[cfg(feature = "ipc")]
    pub const ARROW_FILE: Self = Self(Writer::ArrowFile);

    /// An Arrow IPC stream, in which each batch carries only its own strings.
    #[cfg(feature = "ipc")]
    pub const ARROW_STREAM: Self = Self(Writer::ArrowStream);

    /// Whether CSV has all text as it is, with no `'` in front of a formula. Other formats always do.
    #[must_use]
    pub const fn exact_csv(self, exact: bool) -> Self {
        match self.0 {
            #[cfg(feature = "csv")]
            Writer::Csv(style, codec) => Self(Writer::Csv(csv::Style { exact, ..style }, codec)),
            _ => self,
        }
    }

    /// Writes the batches as they come, up to the first error, and flushes `out`. A failure of
    /// `out` is an [`Error::Arrow`](crate::Error::Arrow).
    pub fn write(
        self,
        mut out: impl Write + Send,
        schema: &SchemaRef,
        batches: impl IntoIterator<Item: IntoBatch>,
    ) -> Result<()> {
        let batches = &mut batches.into_iter().map(IntoBatch::into_batch);
        let (isa, control) = (Isa::from_env()?, &Control::default());
        self.write_dyn(&mut out, schema, batches, isa, &Threads::Caller, control)?;
        // A buffer that is dropped here would hide its last error.
        Ok(out.flush().map_err(ArrowError::from)?)
    }

    /// Not generic, so that a host does not compile the writers again.
    fn write_dyn(
        self,
        out: &mut (dyn Write + Send),
        schema: &SchemaRef,
        batches: &mut dyn Iterator<Item = Result<RecordBatch>>,
        isa: Isa,
        threads: &Threads,
        control: &Control,
    ) -> Result<()> {
        let batches = &mut batches.map(|batch| check_width(batch?, schema));
        match self.0 {
            #[cfg(feature = "csv")]
            Writer::Csv(style, None) => style.write(out, schema, batches, threads),
            #[cfg(feature = "csv")]
            Writer::Csv(style, Some(codec)) => {
                codec.write(out, |out| style.write(out, schema, batches, threads))
            }
            #[cfg(feature = "parquet")]
            Writer::Parquet(compression) => {
                parquet::write(out, compression, schema, batches, threads, control)
            }
            #[cfg(feature = "ipc")]
            Writer::ArrowFile => ipc::write_file(out, schema, batches, isa, threads),
            #[cfg(feature = "ipc")]
            Writer::ArrowStream => ipc::write_stream(out, schema, batches, isa, threads),
        }
    }
}

fn check_width(batch: RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (given, wanted) = (batch.num_columns(), schema.fields().len());
    match given == wanted {
        true => Ok(batch),
        false => {
            Err(Error::value(format!("a batch has {given} columns, but the schema has {wanted}")))
        }
    }
}

/// A value that the format cannot hold.
fn unwritable(field: &Field, cause: Cause) -> Error {
    Error::value(format!("cannot write the column \"{}\": {cause}", field.name()))
}
