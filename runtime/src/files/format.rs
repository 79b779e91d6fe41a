//! The kinds of file, and their extensions.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Parquet,
    Csv,
    Arrow,
}

const EXTENSIONS: [(&str, Format); 9] = [
    ("parquet", Format::Parquet),
    ("parq", Format::Parquet),
    ("pq", Format::Parquet),
    ("csv", Format::Csv),
    ("tsv", Format::Csv),
    ("arrow", Format::Arrow),
    ("arrows", Format::Arrow),
    ("feather", Format::Arrow),
    ("ipc", Format::Arrow),
];

pub(super) const KNOWN: &str = ".parquet, .csv, .tsv, .arrow or .arrows";

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }

    /// The format that a file's first bytes show. CSV has none.
    pub fn of_contents(path: &Path) -> io::Result<Option<Self>> {
        let mut start = Vec::new();
        File::open(path)?.take(6).read_to_end(&mut start)?;
        Ok(match &start[..] {
            [b'P', b'A', b'R', b'1' | b'E', ..] => Some(Self::Parquet),
            b"ARROW1" | [0xff, 0xff, 0xff, 0xff, ..] => Some(Self::Arrow),
            _ => None,
        })
    }

    pub fn named(extension: &str) -> Option<Self> {
        let known = EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
        known.map(|(_, format)| *format)
    }

    /// Why this format cannot be used when its cargo feature is off.
    pub fn left_out(self) -> String {
        let feature = match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Arrow => "ipc",
        };
        format!("sigla was built without its feature `{feature}`")
    }
}
