//! How files become a table.

use std::fmt;
use std::sync::Arc;

#[cfg(feature = "csv")]
use crate::files::CsvOptions;
use crate::files::ReadOptions;
use crate::{Cancellation, TableOptions};

/// How [`Database::load`](crate::Database::load) reads files and keeps the table.
#[derive(Clone, Default)]
pub struct LoadOptions {
    pub(super) table: TableOptions,
    pub(super) read: ReadOptions,
    pub(super) progress: Option<Arc<dyn Fn(LoadProgress) + Send + Sync>>,
    pub(super) cancellation: Option<Cancellation>,
}

/// How far a load has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoadProgress {
    /// The rows read so far.
    pub rows: usize,
    /// The rows in all the files.
    pub total_rows: usize,
}

impl LoadOptions {
    /// Sets how the table is kept, such as its primary key.
    pub fn table(mut self, table: TableOptions) -> Self {
        self.table = table;
        self
    }

    /// Settles what CSV files leave open. Other formats have no use for it.
    #[cfg(feature = "csv")]
    pub fn csv(mut self, csv: CsvOptions) -> Self {
        self.read.csv = csv;
        self
    }

    /// Lets any thread stop the load, which then fails with [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn cancellation(mut self, cancellation: Cancellation) -> Self {
        self.cancellation = Some(cancellation);
        self
    }

    /// Calls `report` for each batch of rows that has been read, on the thread that started the load.
    /// It may call the database, where the new table is not yet to be seen.
    pub fn on_progress(mut self, report: impl Fn(LoadProgress) + Send + Sync + 'static) -> Self {
        self.progress = Some(Arc::new(report));
        self
    }
}

impl fmt::Debug for LoadOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("LoadOptions");
        #[cfg(feature = "csv")]
        fields.field("csv", &self.read.csv);
        fields.field("table", &self.table).finish_non_exhaustive()
    }
}
