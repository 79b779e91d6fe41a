//! Bulk ingest: the bound batches go into a table, all or none.

use adbc_core::error::{Result, Status};
use adbc_core::options::IngestMode;
use sigla::arrow_array::RecordBatch;
use sigla::planner::types::{to_intervals, with_intervals};
use sigla::{Cancellation, Database, TableOptions};

use crate::error::{convert, error};
use crate::results::Reader;

/// ADBC's status for a table that has other columns.
const OTHER_COLUMNS: Status = Status::AlreadyExists;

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
        let (given, existing, mut rows) = (data.schema(), database.table(table), 0);
        let schema = match (self.mode, &existing) {
            (IngestMode::Append | IngestMode::CreateAppend, Ok(table)) => table.schema.clone(),
            _ => with_intervals(&given),
        };
        let batches = data.map(|batch| {
            if cancellation.is_cancelled() {
                return Err(sigla::Error::Cancelled);
            }
            let batch = batch?;
            rows += batch.num_rows();
            Ok(to_intervals(batch, &schema)?)
        });
        match (self.mode, existing) {
            (IngestMode::Create, Ok(_)) => {
                Err(error(Status::AlreadyExists, format!("table \"{table}\" already exists")))
            }
            (IngestMode::Append, Err(missing)) => Err(error(Status::NotFound, missing)),
            (IngestMode::Append | IngestMode::CreateAppend, Ok(_)) => {
                let refuse = |cause: sigla::Error| match cause.kind() {
                    Some(sigla::ErrorKind::Bind) => error(OTHER_COLUMNS, cause),
                    _ => convert(cause),
                };
                // A stream can be read only once, so its columns are checked before its first batch.
                let empty =
                    to_intervals(RecordBatch::new_empty(given), &schema).map_err(convert)?;
                database.append(table, [empty]).map_err(refuse)?;
                database.append(table, batches).map_err(refuse)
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
