//! Runs statements under one caller's settings.

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

use crate::{Error, Result};

/// Runs statements on a database, and holds the settings that `SET` changes.
#[derive(Clone, Debug)]
pub struct Session;

/// The rows that a query gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueryResult {
    /// The columns, which every batch has.
    pub schema: SchemaRef,
    /// The rows.
    pub batches: Vec<RecordBatch>,
}

impl Session {
    /// Runs one statement. One that gives no rows, such as `INSERT`, has no result.
    pub fn execute(&mut self, _sql: &str) -> Result<Option<QueryResult>> {
        Err(Error::invalid_plan("statements are not supported yet"))
    }

    /// Whether encoded strings come out as `Dictionary<Int32, Utf8View>` arrays.
    pub fn set_keep_dictionaries(&mut self, _keep: bool) {}
}
