//! A set of tables that threads share.

use arrow_array::RecordBatch;
use arrow_schema::Schema;

use crate::{Error, Result, Session};

/// Batches in the order of their rows.
pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// A stretch of a table that one thread can read by itself, such as a Parquet row group.
pub(crate) type Part<'a> = Box<dyn FnOnce() -> Result<Batches<'a>> + Send + 'a>;

/// Tables in memory. Clones share them.
#[derive(Clone, Debug)]
pub struct Database;

/// Sets up a [`Database`].
#[derive(Debug, Default)]
pub struct DatabaseBuilder;

/// How a new table is kept.
#[derive(Clone, Debug, Default)]
pub struct TableOptions;

impl TableOptions {
    /// Names the columns of the primary key.
    pub fn primary_key(self, _columns: impl IntoIterator<Item: Into<String>>) -> Self {
        self
    }
}

impl DatabaseBuilder {
    /// Runs queries and loads on this many threads.
    pub fn threads(self, _threads: usize) -> Self {
        self
    }

    /// The most distinct strings that a column's dictionary may hold.
    pub fn low_cardinality_threshold(self, _values: usize) -> Self {
        self
    }

    /// Makes the database.
    pub fn build(self) -> Result<Database> {
        Err(Error::invalid_plan("tables are not supported yet"))
    }
}

impl Database {
    /// An empty database with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts to set up a database.
    pub fn builder() -> DatabaseBuilder {
        DatabaseBuilder
    }

    /// A session with the default settings.
    pub fn session(&self) -> Session {
        Session
    }

    /// Makes a table of these batches.
    pub fn create_table(
        &self,
        _name: &str,
        _schema: &Schema,
        _batches: impl IntoIterator<Item = RecordBatch>,
        _options: &TableOptions,
    ) -> Result<()> {
        Err(Error::invalid_plan("tables are not supported yet"))
    }

    /// Makes a table of the rows of all `parts`, in order, unless one fails.
    pub(crate) fn create_table_from_parts(
        &self,
        _name: &str,
        _schema: &Schema,
        _parts: Vec<Part<'_>>,
        _options: &TableOptions,
    ) -> Result<()> {
        Err(Error::invalid_plan("tables are not supported yet"))
    }

    /// Adds rows to a table.
    pub fn append(
        &self,
        _table: &str,
        _batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<()> {
        Err(Error::invalid_plan("tables are not supported yet"))
    }
}
