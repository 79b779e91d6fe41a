//! Finds the files that paths and glob patterns stand for, and their format.
//!
//! A file that may hold rows is read or refused. Only what is known to hold none is passed over.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern};
use sigla_planner::FileFormat;

use super::format::{self, known_endings};
use crate::exec::Control;
use crate::{Error, LoadError, Result};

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

/// At least one file.
pub(super) struct Listing {
    pub format: FileFormat,
    pub paths: Vec<PathBuf>,
}

impl Listing {
    /// Fails with `none` if there are no files, or else if their formats differ.
    fn of(files: Vec<(PathBuf, FileFormat)>, none: Error) -> Result<Self> {
        let (first, format) = files.first().cloned().ok_or(none)?;
        if let Some((other, _)) = files.iter().find(|(_, own)| *own != format) {
            let cause = format!("its format is not that of {}", first.display());
            return Err(LoadError::new(other, cause).into());
        }
        Ok(Self { format, paths: files.into_iter().map(|(file, _)| file).collect() })
    }
}

/// The files of each path in turn. One that has `*`, `?` or `[` and names no file is a pattern.
pub(super) fn list_all(
    paths: &[String],
    given: Option<FileFormat>,
    control: &Control,
) -> Result<Listing> {
    let mut files = Vec::new();
    for path in paths.iter().map(Path::new) {
        let Listing { format, paths } = match is_pattern(path.as_os_str()) && !path.exists() {
            true => list_matches(path, given, control)?,
            false => list(path, given, control)?,
        };
        files.extend(paths.into_iter().map(|path| (path, format)));
    }
    Listing::of(files, Error::bind("the list of paths is empty"))
}

/// The file at `path`, or the files under it in the order of their names.
pub(super) fn list(path: &Path, given: Option<FileFormat>, control: &Control) -> Result<Listing> {
    if !fs::metadata(path).map_err(|error| LoadError::new(path, error))?.is_dir() {
        return Ok(Listing { format: format_of_named(path, given)?, paths: vec![path.to_owned()] });
    }
    let files = data_among(files_under(path, &[], control)?, given, control)?;
    Listing::of(
        files,
        LoadError::new(path, format!("no file in it ends in {}", known_endings())).into(),
    )
}

fn is_pattern(name: &OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|byte| b"*?[".contains(byte))
}

fn list_matches(pattern: &Path, given: Option<FileFormat>, control: &Control) -> Result<Listing> {
    let root: PathBuf = pattern.iter().take_while(|name| !is_pattern(name)).collect();
    let compile = |part: &OsStr| {
        Pattern::new(&part.to_string_lossy()).map_err(|error| LoadError::new(pattern, error.msg))
    };
    let rest: PathBuf = pattern.strip_prefix(&root).unwrap_or(pattern).components().collect();
    let (parts, whole) =
        (rest.iter().map(compile).collect::<Result<Vec<_>, _>>()?, compile(rest.as_os_str())?);
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let mut found = match listable(&root).is_dir() {
        true => files_under(&root, &parts, control)?,
        false => Vec::new(),
    };
    found.retain(|file| {
        file.strip_prefix(&root).is_ok_and(|it| whole.matches_path_with(it, options))
    });
    // A pattern that leaves the end of a name open finds whatever a folder may hold.
    let files = match whole.as_str().ends_with('*') {
        true => data_among(found, given, control)?,
        false => {
            let named = |file: PathBuf| format_of_named(&file, given).map(|format| (file, format));
            found.into_iter().map(named).collect::<Result<_>>()?
        }
    };
    Listing::of(files, LoadError::new(pattern, "no file matches the pattern").into())
}

/// The empty path is the working folder, whose files' paths have nothing in front.
fn listable(folder: &Path) -> &Path {
    if folder.as_os_str().is_empty() { Path::new(".") } else { folder }
}

/// At any depth. Given a pattern's parts, it leaves out what plainly cannot match them.
fn files_under(folder: &Path, parts: &[Pattern], control: &Control) -> Result<Vec<PathBuf>> {
    // A table's partition, or its folder of data, has the same stale rows as the whole.
    let whole =
        fs::canonicalize(listable(folder)).map_err(|error| LoadError::new(folder, error))?;
    let is_part = |folder: &&Path| {
        folder.file_name().is_some_and(|name| name == "data" || is_partition(name))
    };
    for folder in whole.ancestors().take_while(is_part).filter_map(Path::parent) {
        refuse_table(folder, control)?;
    }
    let mut files = Vec::new();
    walk(folder, parts, &mut HashSet::new(), &mut files, control).map(|()| files)
}

/// The files that hold rows, each with its format.
fn data_among(
    all: Vec<PathBuf>,
    given: Option<FileFormat>,
    control: &Control,
) -> Result<Vec<(PathBuf, FileFormat)>> {
    let mut files = Vec::new();
    let first_csv = all.iter().find(|file| FileFormat::of_name(file) == Some(FileFormat::Csv));
    let header = first_csv.and_then(|file| first_line(file));
    // A file that starts as the data does is data, whatever it is called.
    let holds_no_rows =
        |file: &Path| holds_no_rows(file) && (header.is_none() || first_line(file) != header);
    for file in all {
        control.check()?;
        match format_of(&file)?.or(given.filter(|_| !holds_no_rows(&file))) {
            Some(format) if given.is_some_and(|given| given != format) => {
                return Err(
                    LoadError::new(&file, "its format is not the one that is asked for").into()
                );
            }
            Some(format) => files.push((file, format)),
            None if holds_no_rows(&file) => {}
            None => {
                let cause = format!(
                    "it may hold rows, but its format is unknown and its name does not end in \
                     {}; to leave it out, start its name with _",
                    known_endings()
                );
                return Err(LoadError::new(&file, cause).into());
            }
        }
    }
    Ok(files)
}

/// The format of a file that was asked for by its name.
fn format_of_named(file: &Path, given: Option<FileFormat>) -> Result<FileFormat> {
    // In a folder a .txt may be anything, but one that is named is a spreadsheet's export.
    let text = is_any(file.extension(), &["txt"]).then_some(FileFormat::Csv);
    let unknown =
        || LoadError::new(file, format!("its name does not end in {}", known_endings())).into();
    given.map_or_else(|| format_of(file)?.or(text).ok_or_else(unknown), Ok)
}

/// Hive and Athena give their files no extension.
fn format_of(file: &Path) -> Result<Option<FileFormat>, LoadError> {
    match FileFormat::of_name(file) {
        None if file.is_file() => format::of_contents(file).map_err(|e| LoadError::new(file, e)),
        named => Ok(named),
    }
}

fn first_line(file: &Path) -> Option<Vec<u8>> {
    let start = fs::File::open(file.is_file().then_some(file)?).ok()?.take(1 << 16);
    BufReader::new(start).split(b'\n').next()?.ok()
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
    parts: &[Pattern],
    seen: &mut HashSet<PathBuf>,
    files: &mut Vec<PathBuf>,
    control: &Control,
) -> Result<()> {
    let failed = |error| LoadError::new(folder, error);
    // Links may lead to one folder twice, or round in a circle. A pattern may want either name.
    let real = fs::canonicalize(listable(folder)).map_err(failed)?;
    if !seen.insert(real.clone()) {
        return Ok(());
    }
    refuse_table(folder, control)?;
    // Past a `**`, any part may be the next.
    let (here, below) = match parts {
        [first, rest @ ..] if first.as_str() != "**" => (&parts[..1], rest),
        _ => (parts, parts),
    };
    let is_last = here.len() == 1 && below.is_empty();
    for name in names_in(listable(folder), control).map_err(failed)? {
        control.check()?;
        let (path, text) = (folder.join(&name), name.to_string_lossy());
        let mut fitting = here.iter().filter(|part| part.matches(&text)).peekable();
        if !here.is_empty() && fitting.peek().is_none() {
            continue;
        }
        // Writers keep their bookkeeping in names such as `_SUCCESS` and `.part-0.parquet.crc`.
        let is_meant = fitting.any(|part| part.as_str().starts_with(['.', '_']));
        match name.as_encoded_bytes() {
            [b'.', ..] if !is_meant => {}
            [b'_', ..] if !(is_meant || is_partition(&name) && path.is_dir()) => {}
            _ if !path.is_dir() => files.push(path),
            _ if is_last => {}
            _ => walk(&path, below, seen, files, control)?,
        }
    }
    if !parts.is_empty() {
        seen.remove(&real);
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
