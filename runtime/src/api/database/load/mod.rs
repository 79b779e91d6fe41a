//! From a file, or a folder of them, to a table.
//!
//! A load scans the same source as a query would. Its splits are gathered into parts of about a
//! segment each, which the pool decodes and encodes side by side.

mod options;
mod progress;

use std::iter;
use std::path::Path;

use itertools::Itertools;

pub use self::options::{LoadOptions, LoadProgress};
use self::progress::Progress;
use crate::exec::Controls;
use crate::files::{BATCH_ROWS, FileCache, Opener, Reader};
use crate::table::{Part, Table};
use crate::{Database, Error, Result};

impl Database {
    /// Makes a table of a file, or of the files under a folder in the order of their names.
    ///
    /// The extension gives the format: `.parquet`, `.csv`, `.tsv`, or `.arrow` or `.arrows` for
    /// Arrow IPC. A folder's files must have one format. Their columns match by name, in the
    /// narrowest type that loses nothing, and a subfolder such as `year=2024` gives a column. If
    /// any file cannot be read, the error names it and no table is made.
    ///
    /// ```no_run
    /// use sigla::{Database, LoadOptions, TableOptions};
    ///
    /// let options = LoadOptions::default()
    ///     .table(TableOptions::default().primary_key(["id"]))
    ///     .on_progress(|done| eprintln!("{} of {} rows", done.rows, done.total_rows));
    /// Database::new()?.load("orders", "orders.parquet", &options)?;
    /// # Ok::<(), sigla::Error>(())
    /// ```
    pub fn load(&self, name: &str, path: impl AsRef<Path>, options: &LoadOptions) -> Result<()> {
        let mut controls = Controls::default();
        controls.cancellation.clone_from(&options.cancellation);
        controls.budget = Some(self.config.default_budget.tables.clone());
        // The files are read once, so nothing of them is worth keeping.
        let (control, cache) = (&controls.start(), &FileCache::default());
        let opener = Opener { config: &self.config, control, cache };
        let loaded =
            opener.unless_stopped(|| self.load_path(name, path.as_ref(), options, &opener));
        loaded.map_err(|error| match error {
            Error::OutOfMemory { bytes, reason } => {
                Error::TablesFull { table: name.to_owned(), bytes, reason }
            }
            other => other,
        })
    }

    fn load_path(
        &self,
        name: &str,
        path: &Path,
        options: &LoadOptions,
        opener: &Opener,
    ) -> Result<()> {
        let source = opener.path(path, &options.read)?;
        let (schema, total_rows) = (source.schema(), source.rows().unwrap_or_default());
        let reader = &Reader::new(0..schema.fields().len(), opener);
        let progress = &Progress::new(options.progress.as_deref(), total_rows);
        let parts = gather(reader.splits(&*source)?).map(|splits| -> Part {
            Box::new(move || {
                let batches = splits?.into_iter().flat_map(|split| reader.batches(split));
                Ok(Box::new(batches.map_ok(|batch| {
                    progress.advance(batch.rows);
                    batch
                })))
            })
        });
        let rows =
            |table: &Table| table.stage_parts(parts, opener.control).inspect(|_| progress.report());
        let definition = options.table.definition(name, &schema)?;
        self.create(definition, options.table.if_exists(), opener.control, rows).map(drop)
    }
}

/// Puts neighbouring splits together while their rows fit in a batch, so that those are encoded once.
fn gather<T>(
    splits: impl Iterator<Item = Result<(T, usize)>>,
) -> impl Iterator<Item = Result<Vec<T>>> {
    let mut splits = splits.peekable();
    iter::from_fn(move || {
        Some(splits.next()?.map(|(first, mut rows)| {
            let mut part = vec![first];
            let fits = |next: &Result<(T, usize)>, rows: usize| {
                next.as_ref().is_ok_and(|(_, own)| rows.saturating_add(*own) <= BATCH_ROWS)
            };
            while let Some(Ok((split, own))) = splits.next_if(|next| fits(next, rows)) {
                part.push(split);
                rows += own;
            }
            part
        }))
    })
}
