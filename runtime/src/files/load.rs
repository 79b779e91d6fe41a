//! From a file, or a folder of them, to a table.
//!
//! A reader first locates a file's rows, as chunks. The chunks of all the files are then gathered
//! into parts of about a segment each, which the pool decodes and encodes side by side.

use std::path::{Path, PathBuf};

use sigla_planner::IfExists;

use super::chunk::{BATCH_ROWS, Cause, Chunk, Loading, OpenFile, guarded};
use super::convert::Converter;
use super::format::Format;
use super::options::LoadOptions;
use super::progress::Progress;
use super::{listing, partitions, schema};
use crate::exec::{Control, Controls};
use crate::table::{Part, Table};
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
        let mut controls = Controls::default();
        controls.cancellation.clone_from(&options.cancellation);
        let loading = Loading { budget: self.config.budget_of(name), control: controls.start() };
        // A decoder that is stopped reports that in its own terms, as if the file were at fault.
        self.load_path(name, path.as_ref(), options, &loading)
            .or_else(|error| loading.control.check().and(Err(error)))
    }

    fn load_path(
        &self,
        name: &str,
        path: &Path,
        options: &LoadOptions,
        loading: &Loading,
    ) -> Result<()> {
        let control = &loading.control;
        let (format, paths) = listing::list(path, control)?;
        let load = |files: Vec<OpenFile>| {
            self.load_files(name, partitions::add_columns(path, files, control)?, options, control)
        };
        match format {
            #[cfg(feature = "parquet")]
            Format::Parquet => load(self.open_each(&paths, loading, super::parquet::open)?),
            #[cfg(feature = "ipc")]
            Format::Arrow => load(self.open_each(&paths, loading, super::ipc::open)?),
            #[cfg(feature = "csv")]
            Format::Csv => super::csv::with_open_files(
                &paths,
                &options.csv,
                &self.config.threads,
                loading,
                load,
            ),
            #[allow(unreachable_patterns, reason = "a feature may be off")]
            _ => Err(LoadError::new(path, format.left_out()).into()),
        }
    }

    fn open_each<'a>(
        &self,
        paths: &'a [PathBuf],
        loading: &'a Loading,
        open: fn(&'a Path, &'a Loading) -> Result<OpenFile<'a>, Cause>,
    ) -> Result<Vec<OpenFile<'a>>> {
        self.config.threads.map(paths, |path| {
            loading.control.check()?;
            guarded(path, || open(path, loading))
        })
    }

    fn load_files(
        &self,
        name: &str,
        files: Vec<OpenFile>,
        options: &LoadOptions,
        control: &Control,
    ) -> Result<()> {
        let schema = schema::unify(&files, control)?;
        let converter = |file| control.check().map(|()| Converter::new(file, &schema));
        let converters = files.iter().map(converter).collect::<Result<Vec<_>>>()?;

        let chunks = files.iter().flat_map(|file| &file.chunks);
        let total_rows = chunks.map(|chunk| chunk.rows).fold(0, usize::saturating_add);
        let progress = &Progress::new(options.progress.as_deref(), total_rows);

        let chunks = files.iter().zip(&converters).flat_map(|(file, converter)| {
            file.chunks.iter().map(move |chunk| (chunk, (file.path, converter)))
        });
        let parts = gather(chunks).into_iter().map(|chunks| -> Part {
            Box::new(move || {
                Ok(Box::new(chunks.into_iter().flat_map(move |(chunk, (path, converter))| {
                    chunk.read(path).map(move |batch| {
                        let batch = converter.batch(&batch?, control)?;
                        progress.advance(batch.num_rows());
                        Ok(batch)
                    })
                })))
            })
        });
        let rows = |table: &Table| {
            table.stage_parts(parts.collect(), control).inspect(|_| progress.report())
        };
        self.create(options.table.definition(name, &schema)?, IfExists::Fail, control, rows)
            .map(drop)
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
