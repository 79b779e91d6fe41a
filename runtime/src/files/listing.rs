//! Finds the files that a path stands for, and their format.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::format::{Format, KNOWN};
use crate::LoadError;

/// The file at `path`, or the files under it in the order of their names.
pub(super) fn list(path: &Path) -> Result<(Format, Vec<PathBuf>), LoadError> {
    let mut files = Vec::new();
    walk(path, &mut HashSet::new(), &mut files)?;
    if !path.is_dir() {
        // A folder's .txt is its README, but one that is named is a spreadsheet's export.
        let is_text = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("txt"));
        let format = Format::of(path).or(is_text.then_some(Format::Csv));
        let unknown = || LoadError::new(path, format!("its name does not end in {KNOWN}"));
        return Ok((format.ok_or_else(unknown)?, files));
    }

    let Some((first, format)) = files.iter().find_map(|file| Some((file, Format::of(file)?)))
    else {
        return Err(LoadError::new(path, format!("no file in it ends in {KNOWN}")));
    };
    // In `part.csv.gz` the format is not the last extension. To pass over it would lose rows.
    let is_wrapped = |file: &Path| file.file_stem().and_then(|s| Format::of(s.as_ref())).is_some();
    let differs = |file: &&PathBuf| Format::of(file).map_or(is_wrapped(file), |f| f != format);
    if let Some(other) = files.iter().find(differs) {
        let cause = format!("its format is not that of {}", first.display());
        return Err(LoadError::new(other, cause));
    }
    files.retain(|file| Format::of(file).is_some());
    Ok((format, files))
}

fn walk(
    path: &Path,
    seen: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
) -> Result<(), LoadError> {
    let failed = |error| LoadError::new(path, error);
    if !fs::metadata(path).map_err(failed)?.is_dir() {
        files.push(path.to_owned());
        return Ok(());
    }
    // Links may lead to one folder twice, or round in a circle.
    if !seen.insert(fs::canonicalize(path).map_err(failed)?) {
        return Ok(());
    }
    let entries = fs::read_dir(path).map_err(failed)?.map(|entry| Ok(entry?.file_name()));
    let mut names = entries.collect::<Result<Vec<_>, _>>().map_err(failed)?;
    // Writers keep their bookkeeping in names such as `_SUCCESS` and `.part-0.parquet.crc`.
    names.retain(|name| !matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]));
    names.sort();
    names.iter().try_for_each(|name| walk(&path.join(name), seen, files))
}
