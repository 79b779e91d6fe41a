//! The kinds of file, and their extensions.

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
