//! The kinds of file, and their extensions.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sigla_planner::FileFormat::{self, Arrow, Csv, Parquet};

const EXTENSIONS: [(&str, FileFormat); 9] = [
    ("parquet", Parquet),
    ("parq", Parquet),
    ("pq", Parquet),
    ("csv", Csv),
    ("tsv", Csv),
    ("arrow", Arrow),
    ("arrows", Arrow),
    ("feather", Arrow),
    ("ipc", Arrow),
];

/// What may follow the extension of a CSV file.
const COMPRESSED: [&str; 3] = ["gz", "zst", "zstd"];

pub(super) const KNOWN: &str = ".parquet, .csv, .tsv, .arrow or .arrows";

pub(super) fn of_name(path: &Path) -> Option<FileFormat> {
    let extension = path.extension()?.to_str()?;
    match COMPRESSED.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
        true => named(Path::new(path.file_stem()?).extension()?.to_str()?).filter(|it| *it == Csv),
        false => named(extension),
    }
}

/// The format that a file's first bytes show. CSV has none.
pub(super) fn of_contents(path: &Path) -> io::Result<Option<FileFormat>> {
    let mut start = Vec::new();
    File::open(path)?.take(6).read_to_end(&mut start)?;
    Ok(match &start[..] {
        [b'P', b'A', b'R', b'1' | b'E', ..] => Some(Parquet),
        b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => Some(Arrow),
        _ => None,
    })
}

pub(super) fn named(extension: &str) -> Option<FileFormat> {
    let known = EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
    known.map(|(_, format)| *format)
}

/// Why a format cannot be used when its cargo feature is off.
pub(super) fn left_out(format: FileFormat) -> String {
    let feature = match format {
        Parquet => "parquet",
        Csv => "csv",
        Arrow => "ipc",
    };
    format!("sigla was built without its feature `{feature}`")
}
