//! Finds the files that a path stands for, and their format.
//!
//! A file that may hold rows is read or refused. Only what is known to hold none is passed over.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::format::{Format, KNOWN};
use crate::exec::Control;
use crate::{LoadError, Result};

/// The extensions of prose, pictures, code, settings and checksums.
const NOT_DATA: [&str; 19] = [
    "md", "rst", "html", "pdf", "png", "jpg", "svg", "py", "r", "ipynb", "sql", "sh", "yaml",
    "yml", "toml", "ini", "crc", "md5", "sha256",
];
/// Files that describe a data set, by the name before their extension.
const DESCRIPTIONS: [&str; 10] = [
    "readme",
    "license",
    "licence",
    "notice",
    "notes",
    "changelog",
    "manifest",
    "metadata",
    "schema",
    "thumbs",
];

/// The file at `path`, or the files under it in the order of their names.
pub(super) fn list(path: &Path, control: &Control) -> Result<(Format, Vec<PathBuf>)> {
    let failed = |error| LoadError::new(path, error);
    if !fs::metadata(path).map_err(failed)?.is_dir() {
        // In a folder a .txt may be anything, but one that is named is a spreadsheet's export.
        let text = is_any(path.extension(), &["txt"]).then_some(Format::Csv);
        let unknown = || LoadError::new(path, format!("its name does not end in {KNOWN}"));
        return Ok((format_of(path)?.or(text).ok_or_else(unknown)?, vec![path.to_owned()]));
    }

    // A table's partition, or its folder of data, has the same stale rows as the whole.
    let whole = fs::canonicalize(path).map_err(failed)?;
    let is_part = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name == "data" || is_partition(name))
    };
    for folder in whole.ancestors().take_while(is_part).filter_map(Path::parent) {
        refuse_table(folder, control)?;
    }

    let (mut all, mut files) = (Vec::new(), Vec::new());
    walk(path, &mut HashSet::new(), &mut all, control)?;
    for file in all {
        control.check()?;
        match format_of(&file)? {
            Some(format) => files.push((file, format)),
            None if holds_no_rows(&file) => {}
            None => {
                let cause = format!(
                    "it may hold rows, but its format is unknown and its name does not end in \
                     {KNOWN}; to leave it out, start its name with _"
                );
                return Err(LoadError::new(&file, cause).into());
            }
        }
    }
    let Some((first, format)) = files.first().cloned() else {
        return Err(LoadError::new(path, format!("no file in it ends in {KNOWN}")).into());
    };
    if let Some((other, _)) = files.iter().find(|(_, own)| *own != format) {
        return Err(LoadError::new(
            other,
            format!("its format is not that of {}", first.display()),
        )
        .into());
    }
    Ok((format, files.into_iter().map(|(file, _)| file).collect()))
}

/// Hive and Athena give their files no extension.
fn format_of(file: &Path) -> Result<Option<Format>, LoadError> {
    match Format::of(file) {
        None if file.is_file() => Format::of_contents(file).map_err(|e| LoadError::new(file, e)),
        named => Ok(named),
    }
}

fn holds_no_rows(file: &Path) -> bool {
    is_any(file.extension(), &NOT_DATA)
        || is_any(file.file_stem(), &DESCRIPTIONS)
        || fs::metadata(file).is_ok_and(|metadata| metadata.is_file() && metadata.len() == 0)
}

fn is_any(name: Option<&OsStr>, known: &[&str]) -> bool {
    name.is_some_and(|name| known.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

fn is_partition(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'=')
}

fn walk(
    folder: &Path,
    seen: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
    control: &Control,
) -> Result<()> {
    let failed = |error| LoadError::new(folder, error);
    // Links may lead to one folder twice, or round in a circle.
    if !seen.insert(fs::canonicalize(folder).map_err(failed)?) {
        return Ok(());
    }
    refuse_table(folder, control)?;
    for name in names_in(folder, control).map_err(failed)? {
        control.check()?;
        let path = folder.join(&name);
        // Writers keep their bookkeeping in names such as `_SUCCESS` and `.part-0.parquet.crc`.
        match name.as_encoded_bytes() {
            [b'.', ..] => {}
            [b'_', ..] if !(is_partition(&name) && path.is_dir()) => {}
            _ if path.is_dir() => walk(&path, seen, files, control)?,
            _ => files.push(path),
        }
    }
    Ok(())
}

fn names_in(folder: &Path, control: &Control) -> io::Result<Vec<OsString>> {
    let names = fs::read_dir(folder)?.map(|entry| {
        control.check().map_err(io::Error::other)?;
        Ok(entry?.file_name())
    });
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// These formats keep deleted and rewritten rows in their files. Only their log says which are live.
fn refuse_table(folder: &Path, control: &Control) -> Result<(), LoadError> {
    let marks = [
        ("a Delta Lake", "_delta_log", ""),
        ("an Iceberg", "metadata", ".metadata.json"),
        ("a Hudi", ".hoodie", ""),
        ("a Paimon", "snapshot", "LATEST"),
    ];
    for (format, log, entry) in marks {
        let has_entry = |names: Vec<OsString>| {
            entry.is_empty() || names.iter().any(|name| name.to_string_lossy().contains(entry))
        };
        if names_in(&folder.join(log), control).is_ok_and(has_entry) {
            let cause = format!(
                "it is {format} table, which is not supported: its files may hold deleted rows"
            );
            return Err(LoadError::new(folder, cause));
        }
    }
    Ok(())
}
