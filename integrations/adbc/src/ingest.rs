//! Bulk ingest: the bound batches go into a table, all or none.

use std::sync::Arc;

use adbc_core::error::{Result, Status};
use adbc_core::options::IngestMode;
use arrow_select::concat::concat;
use arrow_select::take::take;
use sigla::arrow_array::cast::AsArray;
use sigla::arrow_array::{ArrayRef, RecordBatch};
use sigla::arrow_schema::{ArrowError, DataType};
use sigla::{Cancellation, Database, TableOptions};

use crate::error::{convert, error};
use crate::results::Reader;

/// A statement's options for ingest.
pub struct Ingest {
    pub table: Option<String>,
    pub mode: IngestMode,
    /// Column names, with commas between them.
    pub primary_key: String,
}

impl Ingest {
    /// Gives the number of rows.
    pub fn run(
        &self,
        database: &Database,
        table: &str,
        data: Reader,
        cancellation: &Cancellation,
    ) -> Result<usize> {
        let (schema, mut rows) = (data.schema(), 0);
        let batches = data.map(|batch| {
            if cancellation.is_cancelled() {
                return Err(sigla::Error::Cancelled);
            }
            let batch = batch?;
            rows += batch.num_rows();
            let names = schema.fields().iter().map(|field| field.name());
            let columns = batch.columns().iter().map(copy).collect::<sigla::Result<Vec<_>, _>>()?;
            Ok(RecordBatch::try_from_iter(names.zip(columns))?)
        });
        match (self.mode, database.table(table)) {
            (IngestMode::Create, Ok(_)) => {
                Err(error(Status::AlreadyExists, format!("table \"{table}\" already exists")))
            }
            (IngestMode::Append, Err(missing)) => Err(error(Status::NotFound, missing)),
            (IngestMode::Append | IngestMode::CreateAppend, Ok(_)) => {
                database.append(table, batches).map_err(|cause| match cause.kind() {
                    // ADBC's status for a table that has other columns.
                    Some(sigla::ErrorKind::Bind) => error(Status::AlreadyExists, cause),
                    _ => convert(cause),
                })
            }
            (mode, _) => {
                let key = self.primary_key.split(',').map(str::trim).filter(|it| !it.is_empty());
                let options =
                    TableOptions::default().primary_key(key).replace(mode == IngestMode::Replace);
                database.create_table(table, &schema, batches, &options).map_err(convert)?;
                Ok(rows)
            }
        }
    }
}

/// A table may keep an array as it is, but a host expects its memory back once the ingest has ended.
fn copy(array: &ArrayRef) -> sigla::Result<ArrayRef, ArrowError> {
    match (array.data_type(), array.as_any_dictionary_opt()) {
        (_, Some(keyed)) if keyed.values().len() > array.len() => {
            copy(&take(keyed.values(), keyed.keys(), None)?)
        }
        // Keys are always encoded afresh.
        (_, Some(keyed)) => Ok(keyed.with_values(copy(keyed.values())?)),
        (DataType::Utf8View, _) => Ok(Arc::new(array.as_string_view().gc())),
        (DataType::BinaryView, _) => Ok(Arc::new(array.as_binary_view().gc())),
        // Of one array, `concat` makes no copy.
        _ => concat(&[array, &array.slice(0, 0)]),
    }
}
