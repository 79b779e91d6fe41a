//! Reads CSV as people save it, and refuses where a reading would be a guess.
//!
//! The text is never in memory as a whole. It is passed over twice, in blocks that threads work on
//! side by side. The type pass looks at every value, and leaves the columns' types and where each block
//! lies. A scan reads the blocks again, and converts only the columns and rows that it wants.

mod blocks;
mod column;
mod dialect;
mod inference;
mod options;
mod quick;
mod records;
mod scan;
mod sheet;
mod text;
mod type_pass;
mod value;

use std::collections::VecDeque;
use std::fmt;
use std::path::PathBuf;
use std::time::Instant;

use parking_lot::Mutex;

use self::blocks::BLOCK_BYTES;
pub use self::options::CsvOptions;
pub(super) use self::sheet::{NULL_MARKERS, QUOTED_ANYWAY, TOTALS};
pub(super) use self::value::{FieldKind, Spelling};
use super::chunk::{OpenFile, guarded};
use super::disk::DiskFile;
use super::open::Opener;
use super::set::Counts;
use crate::Result;

/// Why a scan would find other rows than the type pass did.
const CHANGED: &str = "it changed while it was being read";

/// What the last few type passes found. It is to CSV what a footer is to Parquet, and holds no rows.
#[derive(Default)]
pub(crate) struct TypeCache(Mutex<VecDeque<Typed>>);

struct Typed {
    files: Vec<DiskFile>,
    options: CsvOptions,
    opened: Vec<OpenFile>,
}

/// The files that are not empty, whose columns have the types that fit them all, and what it took to
/// find those.
pub(super) fn open(
    paths: &[PathBuf],
    options: &CsvOptions,
    opener: &Opener,
) -> Result<(Vec<OpenFile>, Counts)> {
    /// Enough for the tables of a schema.
    const MOST_KEPT: usize = 64;

    let Opener { config, control, cache } = *opener;
    let find = |path: &PathBuf| guarded(path, || DiskFile::new(path, control));
    let files = paths.iter().map(find).collect::<Result<Vec<_>>>()?;
    let cache = files.iter().all(DiskFile::is_settled).then_some(&cache.csv.0);
    let is_same = |typed: &&Typed| typed.files == files && typed.options == *options;
    if let Some(opened) = cache.and_then(|it| Some(it.lock().iter().find(is_same)?.opened.clone()))
    {
        return Ok((opened, vec![("type_pass_us", 0)]));
    }
    let start = Instant::now();
    let opened = type_pass::run(&files, options, &config.threads, control)?;
    let counts = vec![("type_pass_us", start.elapsed().as_micros() as u64)];
    if let Some(mut cache) = cache.map(Mutex::lock) {
        let is_stale = |typed: &Typed| {
            typed.options == *options && typed.files.iter().map(|file| &file.path).eq(paths)
        };
        cache.retain(|typed| !is_stale(typed));
        cache.push_front(Typed { files, options: options.clone(), opened: opened.clone() });
        cache.truncate(MOST_KEPT);
    }
    Ok((opened, counts))
}

impl fmt::Debug for TypeCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TypeCache").finish_non_exhaustive()
    }
}
