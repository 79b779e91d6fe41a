//! From paths to one source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sigla_planner::{FileFormat, Files};

use super::arguments::ReadOptions;
use super::chunk::OpenFile;
use super::listing::{self, Listing};
use super::set::{Counts, FileSet};
use super::{format, partitions};
use crate::config::Config;
use crate::exec::Control;
use crate::source::TableSource;
use crate::{LoadError, Result};

/// What a database remembers of files between statements: never their rows.
#[derive(Debug, Default)]
pub(crate) struct FileCache {
    #[cfg(feature = "parquet")]
    footers: super::parquet::FooterCache,
    #[cfg(feature = "csv")]
    pub(super) csv: super::csv::TypeCache,
}

/// Opens files for one statement or one load.
#[derive(Clone, Copy)]
pub(crate) struct Opener<'a> {
    pub config: &'a Config,
    pub control: &'a Control,
    pub cache: &'a FileCache,
}

impl Opener<'_> {
    /// The files that a query names.
    pub fn files(&self, files: &Files, options: &ReadOptions) -> Result<Arc<dyn TableSource>> {
        self.unless_stopped(|| {
            let listing = listing::list_all(&files.paths, files.format, self.control)?;
            self.listed(listing, options.has_partitions.then_some(Path::new("")), options)
        })
    }

    /// A file or a folder. Only the folders inside it give columns.
    pub fn path(&self, path: &Path, options: &ReadOptions) -> Result<Arc<dyn TableSource>> {
        self.unless_stopped(|| {
            self.listed(listing::list(path, None, self.control)?, Some(path), options)
        })
    }

    /// A decoder that is stopped reports that in its own terms, as if the file were at fault.
    pub fn unless_stopped<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        work().or_else(|error| self.control.check().and(Err(error)))
    }

    fn listed(
        &self,
        Listing { format, paths }: Listing,
        root: Option<&Path>,
        options: &ReadOptions,
    ) -> Result<Arc<dyn TableSource>> {
        let (files, counts): (Vec<OpenFile>, Counts) = match format {
            #[cfg(feature = "parquet")]
            FileFormat::Parquet => self.each(&paths, |path| {
                Ok(Arc::new(super::ParquetFile::open_cached(path, &self.cache.footers)?))
            })?,
            #[cfg(feature = "ipc")]
            FileFormat::Arrow => self.each(&paths, |path| super::ipc::open(path, self.control))?,
            #[cfg(feature = "csv")]
            FileFormat::Csv => super::csv::open(&paths, &options.csv, self)?,
            #[allow(unreachable_patterns, reason = "a feature may be off")]
            _ => return Err(LoadError::new(&paths[0], format::left_out(format)).into()),
        };
        let name_column = options.name_column.as_deref();
        let constants = partitions::columns(&files, root, name_column, self.control)?;
        FileSet::of(files, constants, counts, self)
    }

    fn each(
        &self,
        paths: &[PathBuf],
        open: impl Fn(&Path) -> Result<Arc<dyn TableSource>> + Sync,
    ) -> Result<(Vec<OpenFile>, Counts)> {
        let files = self.config.threads.map_with_caller(paths.iter(), |path| {
            self.control.check()?;
            Ok(OpenFile { path: path.clone(), source: open(path)? })
        });
        Ok((files?, Counts::new()))
    }
}
