//! Files that a query reads in place, as a statement or a plan names them.

use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::path::Path;

use arrow_schema::SchemaRef;
use itertools::Itertools;

use crate::types;

/// Files that are read as one table: the builder's form of `'path'`, `read_parquet` and `read_csv`.
///
/// It prints as that SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize, serde::Deserialize),
    serde(deny_unknown_fields)
)]
#[non_exhaustive]
pub struct Files {
    /// Each is a file, a folder or a glob pattern.
    pub paths: Vec<String>,
    /// By default, the files' names or first bytes give it.
    pub format: Option<FileFormat>,
    /// The named arguments of `read_parquet` or `read_csv`, with their names in lower case.
    pub options: Vec<(String, FileOption)>,
}

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum FileFormat {
    /// Apache Parquet.
    Parquet,
    /// Delimited text.
    Csv,
    /// Arrow IPC, in its file or its stream format.
    Arrow,
}

/// The value of an option of [`Files`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum FileOption {
    /// A string, or the text of a number or a boolean.
    Text(String),
    /// A list of those.
    List(Vec<String>),
    /// Names with types, which SQL writes `{'id': 'INTEGER'}`.
    Columns(#[cfg_attr(feature = "serde", serde(with = "sigla_expr::serial"))] SchemaRef),
}

impl Files {
    /// These files, folders or glob patterns, with no option.
    pub fn new(paths: impl IntoIterator<Item: Into<String>>) -> Self {
        let paths = paths.into_iter().map(Into::into).collect();
        Self { paths, format: None, options: Vec::new() }
    }

    /// Reads them in this format, whatever their names are.
    pub fn format(mut self, format: FileFormat) -> Self {
        self.format = Some(format);
        self
    }

    /// Adds an option, such as `("delim", ";")` or `("header", false)`.
    pub fn option(mut self, name: &str, value: impl Into<FileOption>) -> Self {
        self.options.push((name.to_ascii_lowercase(), value.into()));
        self
    }
}

/// What may follow the extension of a CSV file, each with the codec that it stands for.
const CODECS: [(&str, &str); 3] = [("gz", "gzip"), ("zst", "zstd"), ("zstd", "zstd")];

impl FileFormat {
    /// Every extension, with the format that it shows.
    pub const EXTENSIONS: [(&str, Self); 9] = [
        ("parquet", Self::Parquet),
        ("parq", Self::Parquet),
        ("pq", Self::Parquet),
        ("csv", Self::Csv),
        ("tsv", Self::Csv),
        ("arrow", Self::Arrow),
        ("arrows", Self::Arrow),
        ("feather", Self::Arrow),
        ("ipc", Self::Arrow),
    ];

    /// The codec that the end of a file's name shows: `gzip` or `zstd`.
    pub fn codec(path: &Path) -> Option<&'static str> {
        let last = path.extension()?;
        CODECS.iter().find(|(known, _)| last.eq_ignore_ascii_case(known)).map(|(_, codec)| *codec)
    }

    /// The format that a file's name shows.
    pub fn of_name(path: &Path) -> Option<Self> {
        Self::named(Self::extension(path)?.to_str()?)
    }

    /// A name's last extension, or the one before it if that is CSV's and the last is a codec's.
    pub fn extension(path: &Path) -> Option<&OsStr> {
        let (last, is_codec) = (path.extension()?, Self::codec(path).is_some());
        let is_csv = |inner: &&OsStr| inner.to_str().and_then(Self::named) == Some(Self::Csv);
        Path::new(path.file_stem()?).extension().filter(|it| is_codec && is_csv(it)).or(Some(last))
    }

    /// The format with this name or extension.
    pub fn named(extension: &str) -> Option<Self> {
        let known =
            Self::EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
        known.map(|(_, format)| *format)
    }

    /// Every format, with the table function that reads it.
    pub(crate) const FUNCTIONS: [(&str, Self); 5] = [
        ("read_parquet", Self::Parquet),
        ("read_csv", Self::Csv),
        ("read_arrow", Self::Arrow),
        ("parquet_scan", Self::Parquet),
        ("read_csv_auto", Self::Csv),
    ];
}

impl From<&str> for FileOption {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<bool> for FileOption {
    fn from(switch: bool) -> Self {
        Self::Text(switch.to_string())
    }
}

impl From<usize> for FileOption {
    fn from(count: usize) -> Self {
        Self::Text(count.to_string())
    }
}

impl<const N: usize> From<[&str; N]> for FileOption {
    fn from(items: [&str; N]) -> Self {
        Self::List(items.map(str::to_owned).into())
    }
}

impl From<SchemaRef> for FileOption {
    fn from(columns: SchemaRef) -> Self {
        Self::Columns(columns)
    }
}

fn quoted(text: impl AsRef<str>) -> String {
    format!("'{}'", text.as_ref().replace('\'', "''"))
}

impl Display for FileOption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(&quoted(text)),
            Self::List(items) => write!(f, "[{}]", items.iter().map(quoted).join(", ")),
            Self::Columns(columns) => {
                let mut pairs = columns.fields().iter().map(|column| {
                    format!(
                        "{}: {}",
                        quoted(column.name()),
                        quoted(types::name(column.data_type()))
                    )
                });
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}

impl Display for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths = match &self.paths[..] {
            [path] => quoted(path),
            paths => FileOption::List(paths.to_vec()).to_string(),
        };
        let options = self.options.iter().map(|(name, value)| format!(", {name} = {value}"));
        let arguments = paths + &options.collect::<String>();
        match FileFormat::FUNCTIONS.iter().find(|(_, format)| Some(*format) == self.format) {
            Some((function, _)) => write!(f, "{function}({arguments})"),
            None => f.write_str(&arguments),
        }
    }
}
