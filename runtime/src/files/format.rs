//! The kinds of file, and their extensions.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sigla_planner::FileFormat::{self, Arrow, Csv, Parquet};

/// Every extension, for a message.
pub(super) fn known_endings() -> String {
    let [others @ .., last] = FileFormat::EXTENSIONS.map(|(extension, _)| format!(".{extension}"));
    format!("{} or {last}", others.join(", "))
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

/// Why a format cannot be used when its cargo feature is off.
pub(super) fn left_out(format: FileFormat) -> String {
    let feature = match format {
        Parquet => "parquet",
        Csv => "csv",
        Arrow => "ipc",
    };
    format!("sigla was built without its feature `{feature}`")
}
