//! From a file, or a folder of them, to a table.
//!
//! A reader first locates a file's rows, as chunks. The chunks of all the files are then gathered
//! into parts of about a segment each, which the pool decodes and encodes side by side.

use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use super::chunk::{BATCH_ROWS, Cause, Chunk, OpenFile, guarded};
use super::convert::Converter;
use super::format::Format;
use super::options::{LoadOptions, LoadProgress};
use super::{listing, partitions, schema};
use crate::table::Part;
use crate::{Database, LoadError, Result};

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
        let path = path.as_ref();
        let (format, paths) = listing::list(path)?;
        let load = |files: Vec<OpenFile>| {
            self.load_files(name, partitions::add_columns(path, files)?, options)
        };
        match format {
            #[cfg(feature = "parquet")]
            Format::Parquet => load(self.open_each(&paths, super::parquet::open)?),
            #[cfg(feature = "ipc")]
            Format::Arrow => load(self.open_each(&paths, super::ipc::open)?),
            #[cfg(feature = "csv")]
            Format::Csv => {
                super::csv::with_open_files(&paths, &options.csv, &self.config.threads, load)
            }
            #[allow(unreachable_patterns, reason = "a feature may be off")]
            _ => Err(LoadError::new(path, format.left_out()).into()),
        }
    }

    fn open_each<'a>(
        &self,
        paths: &'a [PathBuf],
        open: fn(&Path) -> Result<OpenFile<'_>, Cause>,
    ) -> Result<Vec<OpenFile<'a>>> {
        self.config.threads.map(paths, |path| Ok(guarded(path, || open(path))?))
    }

    fn load_files(&self, name: &str, files: Vec<OpenFile>, options: &LoadOptions) -> Result<()> {
        let schema = schema::unify(&files)?;
        let converters: Vec<_> = files.iter().map(|file| Converter::new(file, &schema)).collect();

        let chunks = files.iter().flat_map(|file| &file.chunks);
        let total_rows = chunks.map(|chunk| chunk.rows).fold(0, usize::saturating_add);
        let progress = Mutex::new(LoadProgress { rows: 0, total_rows });
        let advance = &|rows| {
            if let Some(report) = &options.progress {
                let mut progress = progress.lock();
                progress.rows += rows;
                report(*progress);
            }
        };

        let chunks = files.iter().zip(&converters).flat_map(|(file, converter)| {
            file.chunks.iter().map(move |chunk| (chunk, (file.path, converter)))
        });
        let parts = gather(chunks).into_iter().map(|chunks| -> Part {
            Box::new(move || {
                Ok(Box::new(chunks.into_iter().flat_map(move |(chunk, (path, converter))| {
                    chunk.read(path).map(move |batch| {
                        let batch = converter.batch(&batch?)?;
                        advance(batch.num_rows());
                        Ok(batch)
                    })
                })))
            })
        });
        self.create_table_from_parts(name, &schema, parts.collect(), &options.table)
    }
}

/// Puts neighbouring chunks together while they fit in a batch, so that rows are encoded once.
fn gather<'a, 'b, T>(
    chunks: impl Iterator<Item = (&'a Chunk<'b>, T)>,
) -> Vec<Vec<(&'a Chunk<'b>, T)>> {
    let mut parts: Vec<Vec<_>> = Vec::new();
    let mut room = 0;
    for (chunk, source) in chunks {
        let rows = chunk.rows;
        match parts.last_mut() {
            Some(part) if rows <= room => part.push((chunk, source)),
            _ => {
                parts.push(vec![(chunk, source)]);
                room = BATCH_ROWS;
            }
        }
        room = room.saturating_sub(rows);
    }
    parts
}
